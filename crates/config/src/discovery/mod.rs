//! From variables and folders to an ordered list of libraries to try. Nothing is opened here.

pub mod folders;
pub mod manifest;
pub mod registered;

use crate::settings::{self, Setting};
use crate::text::shown;
use crate::verdict::Skip;
use itertools::Itertools;
use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub enum Source {
    Manifest(PathBuf),
    /// The library was named in this variable.
    Variable(&'static str),
    /// Windows has the library's name in this place.
    Registered(&'static str),
    /// Under `clmux run`, the program asked for this library as its `libOpenCL`.
    Program,
}

/// What decides the drivers where the user's settings do not.
pub enum Origin {
    /// clmux is the program's loader, in this prefix.
    Installed { prefix: Option<PathBuf> },
    /// It stands in for a loader that reads these folders.
    Loader { folders: Vec<PathBuf> },
    /// It stands in for this library, which is itself the driver.
    Driver(PathBuf),
}

impl Origin {
    /// The displaced loader's folders, unless `setting` has a value which that loader did not follow.
    fn folders_under(&self, setting: &Setting) -> Option<&[PathBuf]> {
        let Self::Loader { folders } = self else { return None };
        // Some loaders try any value as a folder. One that is missing is a common way to hide the system's drivers.
        let is_folder = |value: &Path| {
            value.is_dir()
                || !(value.to_string_lossy().contains(clmux_os::LIST_SEPARATOR)
                    || setting.name == settings::OCL_ICD_VENDORS.name)
        };
        let is_followed = |value: OsString| is_folder(value.as_ref()) && folders.contains(&value.into());
        setting.raw().is_none_or(is_followed).then_some(folders)
    }
}

/// A driver or a layer that may be loaded.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// What labels it everywhere.
    pub name: String,
    pub source: Source,
    pub library: Option<OsString>,
    /// Why it will not be opened, if that is known already.
    pub skip: Option<Skip>,
    /// Whether it keeps its place at the front when platforms are sorted.
    pub is_pinned: bool,
}

/// A folder that was searched.
#[derive(Clone, Debug)]
pub struct Folder {
    pub path: PathBuf,
    pub problem: Option<String>,
}

#[derive(Default)]
pub struct Found {
    pub folders: Vec<Folder>,
    pub candidates: Vec<Candidate>,
}

fn file_name(path: &Path) -> &OsStr {
    path.file_name().unwrap_or(path.as_os_str())
}

impl Candidate {
    fn from_manifest(path: PathBuf) -> Self {
        let name = shown(path.file_stem().unwrap_or_default()).to_string();
        let (library, skip) = match manifest::read(&path) {
            Ok(library) => (Some(library), None),
            Err(problem) => (None, Some(Skip::Manifest(problem))),
        };
        Self { name, source: Source::Manifest(path), library, skip, is_pinned: false }
    }

    fn from_library(library: OsString, source: Source) -> Self {
        let name = manifest::name_of_library(&library);
        Self { name, source, library: Some(library), skip: None, is_pinned: false }
    }

    /// The manifest's file name, or else the library's: what breaks ties in the order.
    pub fn file_name(&self) -> &OsStr {
        match &self.source {
            Source::Manifest(path) => file_name(path),
            _ => file_name(Path::new(self.library.as_deref().unwrap_or_default())),
        }
    }
}

impl Found {
    fn add_folder(&mut self, path: &Path, suffix: &str) {
        let listing = folders::scan(path, suffix);
        self.folders
            .push(Folder { path: path.into(), problem: listing.as_ref().err().map(ToString::to_string) });
        self.candidates.extend(listing.into_iter().flatten().map(Candidate::from_manifest));
    }

    /// Skips each manifest from `first` on whose name an earlier one has, if `hides` accepts that one.
    fn hide_namesakes(&mut self, first: usize, hides: impl Fn(&Candidate, &Path) -> bool) {
        let mut earlier = HashMap::new();
        for candidate in &mut self.candidates[first..] {
            let Source::Manifest(path) = &candidate.source else { continue };
            if let Some(replacement) = earlier.get(file_name(path)) {
                candidate.skip = Some(Skip::Replaced(PathBuf::clone(replacement)));
            } else if hides(candidate, path) {
                earlier.insert(file_name(path).to_owned(), path.clone());
            }
        }
    }

    /// Adds a folder that is not the system's. `top` is that folder, or the one that links to it.
    fn add_if_trusted(&mut self, folder: &Path, top: &Path, user: u32) {
        let first = self.candidates.len();
        self.add_folder(folder, ".icd");
        for candidate in &mut self.candidates[first..] {
            let Source::Manifest(path) = &candidate.source else { continue };
            let owner = [folder, path].into_iter().find_map(|path| folders::foreign_owner(path, user));
            if let Some(owner) = folders::foreign_folder_owner(top, user).or(owner) {
                candidate.skip = Some(Skip::ForeignOwner(owner));
            }
        }
    }

    fn add_prefix(&mut self, prefix: &Path, user: u32) {
        let Some(top) = folders::prefix_vendors(prefix) else { return };
        let system = folders::system_vendors().iter().flat_map(|folder| folder.canonicalize()).collect_vec();
        for folder in [top.clone()].into_iter().chain(folders::linked_folders(&top)) {
            if folder.canonicalize().is_ok_and(|real| !system.contains(&real)) {
                self.add_if_trusted(&folder, &top, user);
            }
        }
    }

    fn add_default_folders(&mut self, origin: &Origin, user: u32) {
        let first = self.candidates.len();
        let user_folder = folders::user_vendors();
        user_folder.iter().for_each(|folder| self.add_if_trusted(folder, folder, user));
        if let Origin::Installed { prefix: Some(prefix) } = origin {
            self.add_prefix(prefix, user);
        }
        let own = origin.folders_under(&settings::OPENCL_VENDOR_PATH);
        let system = match origin {
            Origin::Driver(_) if settings::OPENCL_VENDOR_PATH.raw().is_none() => Vec::new(),
            _ => own.map_or_else(folders::system_vendors, Vec::from),
        };
        system.iter().for_each(|folder| self.add_folder(folder, ".icd"));
        // A folder or a pipe that happens to be called `x.icd` is not the user's choice of a driver. In the
        // folders of another loader, no file hides its namesake.
        self.hide_namesakes(first, |candidate, path| {
            matches!(candidate.skip, None | Some(Skip::Manifest(manifest::Problem::Empty)))
                && (own.is_none() || path.parent() == user_folder.as_deref())
        });
        let merged = self
            .candidates
            .split_off(first)
            .into_iter()
            .sorted_by_cached_key(|candidate| candidate.file_name().to_owned())
            .collect_vec();
        self.candidates.extend(merged);
        if settings::OPENCL_VENDOR_PATH.raw().is_none() {
            self.candidates.extend(registered::drivers(clmux_os::registered::drivers()));
        }
    }

    /// Adds a folder, a manifest or a library. A manifest's bare name is looked up in the default folders first.
    fn add_entry(&mut self, entry: OsString, variable: &Setting, origin: &Origin, user: u32) {
        let path = Path::new(&entry);
        if path.is_dir() || entry.to_string_lossy().ends_with(std::path::is_separator) {
            self.add_folder(path, ".icd");
        } else if folders::is_manifest(&entry) {
            let look_up = |origin: &Origin| {
                let mut defaults = Found::default();
                defaults.add_default_folders(origin, user);
                let namesakes =
                    defaults.candidates.into_iter().filter(|candidate| candidate.file_name() == entry);
                namesakes.min_by_key(|candidate| candidate.skip.is_some())
            };
            // A loader that takes the name for a folder never shows which are its default ones.
            let known = (file_name(path) == entry)
                .then(|| look_up(origin).or_else(|| look_up(&Origin::Installed { prefix: None })))
                .flatten();
            self.candidates.push(known.unwrap_or_else(|| Candidate::from_manifest(path.into())));
        } else {
            self.candidates.push(Candidate::from_library(entry, Source::Variable(variable.name)));
        }
    }

    /// Gives the second `pocl` the name `pocl-2`. A file that will not be opened keeps its name.
    fn make_names_unique(&mut self) {
        let usable = || self.candidates.iter().filter(|candidate| candidate.skip.is_none());
        let mut taken: HashSet<String> =
            usable().map(|candidate| candidate.name.to_ascii_lowercase()).collect();
        let mut counts = HashMap::new();
        for candidate in self.candidates.iter_mut().filter(|candidate| candidate.skip.is_none()) {
            let count = counts
                .entry(candidate.name.to_ascii_lowercase())
                .and_modify(|count| *count += 1)
                .or_insert(1);
            while *count > 1 {
                let name = format!("{}-{count}", candidate.name);
                if taken.insert(name.to_ascii_lowercase()) {
                    candidate.name = name;
                    break;
                }
                *count += 1;
            }
        }
    }
}

/// The drivers to try, in order. `user` is the effective user id.
pub fn drivers(origin: &Origin, user: u32) -> Found {
    let mut found = Found::default();
    let add_all = |found: &mut Found, variable: &Setting| {
        variable
            .paths()
            .into_iter()
            .flatten()
            .for_each(|entry| found.add_entry(entry, variable, origin, user));
    };
    add_all(&mut found, &settings::OCL_ICD_FILENAMES);
    let has_list = settings::OCL_ICD_VENDORS.paths().is_some();
    if let (Origin::Driver(library), false) = (origin, has_list) {
        found.candidates.push(Candidate::from_library(library.into(), Source::Program));
    }
    found.candidates.iter_mut().for_each(|candidate| candidate.is_pinned = true);
    let first = found.candidates.len();
    if !has_list {
        found.add_default_folders(origin, user);
    } else if let Some(own) = origin.folders_under(&settings::OCL_ICD_VENDORS) {
        own.iter().for_each(|folder| found.add_folder(folder, ".icd"));
    } else {
        add_all(&mut found, &settings::OCL_ICD_VENDORS);
        // The user listed every one of these, so only a file that switches a driver off hides another.
        found.hide_namesakes(first, |candidate, _| {
            candidate.skip == Some(Skip::Manifest(manifest::Problem::Empty))
        });
    }
    found.make_names_unique();
    found
}

/// The layers to try, from the one nearest the drivers to the one nearest the program.
pub fn layers() -> Found {
    let mut found = Found::default();
    folders::layers().iter().for_each(|folder| found.add_folder(folder, ".lay"));
    found.candidates.extend(registered::layers(clmux_os::registered::layers()));
    let named = settings::OPENCL_LAYERS.paths().unwrap_or_default();
    found.candidates.extend(
        named
            .into_iter()
            .map(|library| Candidate::from_library(library, Source::Variable(settings::OPENCL_LAYERS.name))),
    );
    found.make_names_unique();
    found
}
