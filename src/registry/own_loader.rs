//! Under `clmux run`: the loader that the program would have had, whose drivers and order clmux adopts.

use crate::discovery::{Candidate, Origin, Source, folders};
use crate::driver::{INTERCEPT_LAYER_MARK, Platform, is_loader};
use crate::sys::{audit::Audit, dry_run, elf, library::Library, search};
use crate::text::{Shown, shown};
use crate::{log, settings, supervisor};
use clmux_audit::protocol::{LIBRARY, OWN_MARK};
use itertools::Itertools;
use std::path::{Path, PathBuf};

/// Every other loader in use is one of these two, or a patched copy.
#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    OclIcd,
    Khronos,
}

pub struct OwnLoader {
    pub family: Family,
    findings: dry_run::Findings,
}

/// Where the program's own loader has a driver.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Listed(usize),
    /// Nowhere, but the user's settings name it.
    Added,
    /// Nowhere, though it is in that loader's folders.
    Missed,
}

/// The file that the program would have got.
fn displaced(audit: &Audit) -> Option<PathBuf> {
    let (name, asker) = audit.request()?;
    // A program that finds no `libOpenCL.so` tries the soname next, and so does the Intercept Layer, which has no
    // drivers of its own.
    let mut files = [name, LIBRARY.as_ref()].into_iter().flat_map(|name| search::find(name, asker));
    let file =
        files.find(|file| elf::has_mark(file, OWN_MARK) || !elf::has_mark(file, INTERCEPT_LAYER_MARK))?;
    std::path::absolute(file).ok()
}

/// Where drivers are to be looked for, and the loader whose order they are to have.
pub fn find(audit: Option<&Audit>) -> (Origin, Option<OwnLoader>) {
    let installed =
        |library: Option<&Path>| (Origin::Installed { prefix: library.and_then(search::prefix_of) }, None);
    let Some(audit) = audit else { return installed(Library::own().map(Library::path).as_deref()) };
    let file = displaced(audit);
    supervisor::stop_if_asked(file.as_deref());
    let Some(file) = file.as_deref().filter(|file| !elf::has_mark(file, OWN_MARK)) else {
        return installed(file.as_deref());
    };
    let _step = tracing::debug_span!("asking the program's own loader", path = %shown(file)).entered();
    if !is_loader(file) {
        return (Origin::Driver(file.into()), None);
    }
    match dry_run::of(file) {
        Ok(mut findings) => {
            findings
                .folders
                .retain(|folder| !folder.ends_with("OpenCL/layers") && !folders::layers().contains(folder));
            let sorts = elf::has_mark(file, settings::OCL_ICD_PLATFORM_SORT.name);
            let family = if sorts { Family::OclIcd } else { Family::Khronos };
            (Origin::Loader { folders: findings.folders.clone() }, Some(OwnLoader { family, findings }))
        }
        Err(reason) => {
            let (file, reason) = (shown(file), Shown(&reason));
            log::say(format_args!(
                "cannot learn which drivers {file} has, so the default ones are used: {reason}"
            ));
            installed(None)
        }
    }
}

impl OwnLoader {
    fn has_read(&self, candidate: &Candidate) -> bool {
        matches!(&candidate.source, Source::Manifest(path)
            if self.findings.folders.iter().any(|folder| path.parent() == Some(folder)))
    }

    /// The place of each candidate. A user's manifest takes that of the one that it replaces.
    pub fn places(&self, all: &[Candidate]) -> Vec<Place> {
        // Each time that the loader names a library counts for one manifest.
        let mut named = self.findings.libraries.iter().map(Some).collect_vec();
        let mut claim = |candidate: &Candidate| {
            let position = named
                .iter()
                .position(|library| library.is_some() && *library == candidate.library.as_ref())?;
            named[position].take().map(|_| position)
        };
        let positions =
            all.iter().map(|candidate| self.has_read(candidate).then(|| claim(candidate))?).collect_vec();
        let place = |(candidate, position): (&Candidate, &Option<usize>)| {
            if self.has_read(candidate) {
                return position.map_or(Place::Missed, Place::Listed);
            }
            let namesakes =
                all.iter().zip(&positions).filter(|(other, _)| other.file_name() == candidate.file_name());
            namesakes.filter_map(|(_, position)| *position).min().map_or(Place::Added, Place::Listed)
        };
        all.iter().zip(&positions).map(place).collect()
    }

    /// Spells out a bare name that only that loader's `RPATH` leads to.
    pub fn resolve(&self, candidate: &mut Candidate) {
        let Some(name) = candidate.library.as_mut().filter(|name| Path::new(name).file_name() == Some(name))
        else {
            return;
        };
        let ours = Library::own().map(|own| search::folders(own).0).unwrap_or_default();
        let folder = self.findings.library_path.iter().find(|folder| folder.join(&name).exists());
        if let Some(folder) = folder.filter(|folder| !ours.contains(folder)) {
            *name = folder.join(&name).into();
        }
    }

    /// Each loader refuses some drivers that the other takes.
    pub fn accepts(&self, platform: &Platform) -> bool {
        match self.family {
            Family::Khronos => platform.driver.extension(c"clIcdGetPlatformIDsKHR") != 0,
            Family::OclIcd => {
                settings::OCL_ICD_ASSUME_ICD_EXTENSION.raw().is_some()
                    || (platform.names_icd_extension
                        && platform.driver.entry_point(c"clGetPlatformInfo").is_ok())
            }
        }
    }
}
