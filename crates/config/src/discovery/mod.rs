//! From variables and folders to an ordered list of libraries to try. Nothing is opened here.

pub mod folders;
pub mod manifest;

use crate::settings::{self, Setting};
use crate::text::shown;
use crate::verdict::Skip;
use itertools::Itertools;
use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub enum Source {
    Manifest(PathBuf),
    /// The library was named in this variable.
    Variable(&'static str),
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

    fn from_library(library: OsString, variable: &Setting) -> Self {
        let (name, source) = (manifest::name_of_library(&library), Source::Variable(variable.name));
        Self { name, source, library: Some(library), skip: None, is_pinned: false }
    }

    /// The manifest's file name, or else the library's: what breaks ties in the order.
    pub fn file_name(&self) -> &OsStr {
        match &self.source {
            Source::Manifest(path) => file_name(path),
            Source::Variable(_) => file_name(Path::new(self.library.as_deref().unwrap_or_default())),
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
    fn hide_namesakes(&mut self, first: usize, hides: impl Fn(&Candidate) -> bool) {
        let mut earlier = HashMap::new();
        for candidate in &mut self.candidates[first..] {
            let Source::Manifest(path) = &candidate.source else { continue };
            if let Some(replacement) = earlier.get(file_name(path)) {
                candidate.skip = Some(Skip::Replaced(PathBuf::clone(replacement)));
            } else if hides(candidate) {
                earlier.insert(file_name(path).to_owned(), path.clone());
            }
        }
    }

    fn add_default_folders(&mut self, user: u32) {
        let first = self.candidates.len();
        if let Some(folder) = folders::user_vendors() {
            self.add_folder(&folder, ".icd");
            let folder_owner = folders::foreign_folder_owner(&folder, user);
            for candidate in &mut self.candidates[first..] {
                let Source::Manifest(path) = &candidate.source else { continue };
                if let Some(owner) = folder_owner.or_else(|| folders::foreign_owner(path, user)) {
                    candidate.skip = Some(Skip::ForeignOwner(owner));
                }
            }
        }
        folders::system_vendors().iter().for_each(|folder| self.add_folder(folder, ".icd"));
        // A folder or a pipe that happens to be called `x.icd` is not the user's choice of a driver.
        self.hide_namesakes(first, |candidate| {
            matches!(candidate.skip, None | Some(Skip::Manifest(manifest::Problem::Empty)))
        });
        let merged = self
            .candidates
            .split_off(first)
            .into_iter()
            .sorted_by_cached_key(|candidate| candidate.file_name().to_owned())
            .collect_vec();
        self.candidates.extend(merged);
    }

    /// Adds a folder, a manifest or a library. A manifest's bare name is looked up in the default folders first.
    fn add_entry(&mut self, entry: OsString, variable: &Setting, user: u32) {
        let path = Path::new(&entry);
        if path.is_dir() || entry.as_bytes().ends_with(b"/") {
            self.add_folder(path, ".icd");
        } else if folders::is_manifest(&entry) {
            let mut defaults = Found::default();
            if !entry.as_bytes().contains(&b'/') {
                defaults.add_default_folders(user);
            }
            let namesakes =
                defaults.candidates.into_iter().filter(|candidate| candidate.file_name() == entry);
            let known = namesakes.min_by_key(|candidate| candidate.skip.is_some());
            self.candidates.push(known.unwrap_or_else(|| Candidate::from_manifest(path.into())));
        } else {
            self.candidates.push(Candidate::from_library(entry, variable));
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
pub fn drivers(user: u32) -> Found {
    let mut found = Found::default();
    let add_all = |found: &mut Found, variable: &Setting| {
        let entries = variable.paths()?;
        entries.into_iter().for_each(|entry| found.add_entry(entry, variable, user));
        Some(())
    };
    add_all(&mut found, &settings::OCL_ICD_FILENAMES);
    found.candidates.iter_mut().for_each(|candidate| candidate.is_pinned = true);
    let first = found.candidates.len();
    match add_all(&mut found, &settings::OCL_ICD_VENDORS) {
        // The user listed every one of these, so only a file that switches a driver off hides another.
        Some(()) => found.hide_namesakes(first, |candidate| {
            candidate.skip == Some(Skip::Manifest(manifest::Problem::Empty))
        }),
        None => found.add_default_folders(user),
    }
    found.make_names_unique();
    found
}

/// The layers to try, from the one nearest the drivers to the one nearest the program.
pub fn layers() -> Found {
    let mut found = Found::default();
    folders::layers().iter().for_each(|folder| found.add_folder(folder, ".lay"));
    let named = settings::OPENCL_LAYERS.paths().unwrap_or_default();
    found
        .candidates
        .extend(named.into_iter().map(|library| Candidate::from_library(library, &settings::OPENCL_LAYERS)));
    found.make_names_unique();
    found
}
