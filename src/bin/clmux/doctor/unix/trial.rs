//! Tries a machine that differs from the real one, with manifests in a scratch folder.

use super::Doctor;
use super::findings::Driver;
use super::fixes::Named;
use super::loader::{PYOPENCL_HOME, Rules};
use crate::probe::{Depth, Platform, Survey, Through};
use crate::run::Variables;
use crate::style::term;
use crate::{manifest, settings};
use anyhow::Result;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

/// One manifest of a trial.
#[derive(Clone)]
pub struct Entry {
    pub name: String,
    pub content: Content,
}

#[derive(Clone)]
pub enum Content {
    /// A real manifest, with whatever is wrong with it.
    Manifest(PathBuf),
    /// A correct one for this library.
    Library(OsString),
}

impl Driver {
    /// Its name and its library. The manifest has the library's own bytes, which the verdict has only as text.
    pub fn named(&self) -> Named {
        let exact = self.verdict.manifest.as_ref().and_then(|path| manifest::read(path.as_ref()).ok());
        (self.verdict.name.clone(), exact.unwrap_or(self.verdict.library.clone().unwrap_or_default().into()))
    }

    /// For a trial with a correct manifest.
    pub fn clean_entry(&self) -> Entry {
        Entry::library(&self.verdict.name, self.named().1)
    }

    /// For a trial with the manifest as it is.
    pub fn entry(&self) -> Entry {
        match self.verdict.manifest.as_ref().filter(|path| crate::files::exists(path.as_ref())) {
            Some(path) => Entry { name: self.verdict.name.clone(), content: Content::Manifest(path.into()) },
            None => self.clean_entry(),
        }
    }
}

impl Entry {
    pub fn library(name: &str, library: impl Into<OsString>) -> Self {
        Self { name: name.into(), content: Content::Library(library.into()) }
    }

    fn write(&self, path: &Path) -> std::io::Result<()> {
        match &self.content {
            Content::Manifest(manifest) => symlink(std::path::absolute(manifest)?, path),
            Content::Library(library) => fs::write(path, [library.as_encoded_bytes(), b"\n"].concat()),
        }
    }

    /// Where its folder lists it, which is the order in which other loaders open drivers.
    fn place(&self) -> usize {
        let Content::Manifest(path) = &self.content else { return usize::MAX };
        let listing = path.parent().and_then(|folder| fs::read_dir(folder).ok());
        listing.into_iter().flatten().flatten().position(|entry| entry.path() == *path).unwrap_or(usize::MAX)
    }
}

/// Fills `folder` so that it lists the entries in the order in which their own folders do.
fn fill_in_listing_order(folder: &Path, entries: &[Entry]) -> std::io::Result<()> {
    // The file system chooses the order of the names, so they are links whose targets are made afterwards.
    for index in 0..entries.len() {
        symlink(index.to_string(), folder.join(format!("{index}.icd")))?;
    }
    let links = fs::read_dir(folder)?.collect::<Result<Vec<_>, _>>()?;
    let mut entries: Vec<&Entry> = entries.iter().collect();
    entries.sort_by_cached_key(|entry| entry.place());
    links.iter().zip(entries).try_for_each(|(link, entry)| entry.write(&link.path().with_extension("")))
}

/// Fills `folder` so that the drivers keep their names, and gives these as a selection in their order.
fn fill_by_name(folder: &Path, entries: &[Entry]) -> std::io::Result<String> {
    let mut terms = Vec::new();
    for (index, entry) in entries.iter().enumerate() {
        let path = |name: &str| folder.join(format!("{name}.icd"));
        let is_free = path(&entry.name)
            .symlink_metadata()
            .is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound);
        let name = if is_free { entry.name.clone() } else { format!("driver-{index}") };
        entry.write(&path(&name))?;
        terms.push(term(&name));
    }
    Ok(terms.join(","))
}

/// The variables that keep a probe from tracing, logging and hiding devices.
pub fn quiet() -> Variables {
    let noisy = [
        &settings::CLMUX_DEVICES,
        &settings::CLMUX_TRACE,
        &settings::CLMUX_LOG,
        &settings::OCL_ICD_DEBUG,
        &settings::OCL_ICD_ENABLE_TRACE,
    ];
    noisy.map(|setting| (setting.name, "".into())).into()
}

fn no_layers() -> Variables {
    vec![(settings::OPENCL_LAYERS.name, "".into()), (settings::OPENCL_LAYER_PATH.name, "/dev/null".into())]
}

impl Doctor<'_> {
    /// What clmux makes of the drivers that `selection` keeps. It gives reasons, which other loaders do not.
    pub(super) fn ask_clmux(&self, depth: Depth, selection: &str, more: Variables) -> Result<Survey> {
        let selection = vec![(settings::CLMUX_DRIVERS.name, selection.into())];
        let variables = [quiet(), no_layers(), self.rules.imitation(), selection, more].concat();
        self.prober.look(Through::Clmux, depth, &variables)
    }

    /// What programs would get from only these manifests, with no layer unless `more` says otherwise.
    pub(super) fn try_out(&self, depth: Depth, entries: &[Entry], more: Variables) -> Result<Survey> {
        let folder = self.prober.scratch_folder()?;
        let selection = match self.rules {
            Rules::Clmux => fill_by_name(folder.path(), entries)?,
            _ => fill_in_listing_order(folder.path(), entries).map(|()| String::new())?,
        };
        let only = vec![
            (settings::OCL_ICD_VENDORS.name, folder.path().into()),
            (settings::OCL_ICD_FILENAMES.name, "".into()),
            (settings::CLMUX_DRIVERS.name, selection.into()),
            (PYOPENCL_HOME, "".into()),
        ];
        self.prober.look(self.through, depth, &[quiet(), no_layers(), only, more].concat())
    }

    /// Whether programs would get a platform from this manifest.
    pub(super) fn loads(&self, entry: Entry, more: Variables) -> Result<bool> {
        let survey = self.try_out(Depth::List, &[entry], more)?;
        Ok(survey.death.is_none() && !survey.platforms.is_empty())
    }

    /// Whether programs would get more platforms with `added`, and lose nothing of `drivers`.
    pub(super) fn joins(&self, drivers: &[&Driver], added: &[Entry]) -> Result<bool> {
        let survey = self.try_out(Depth::Kernels, &[&entries(drivers), added].concat(), Variables::new())?;
        let before = drivers.iter().flat_map(|driver| &driver.platforms);
        let has_more = survey.platforms.len() > before.clone().count()
            && survey.devices().count() > before.flat_map(|platform| &platform.devices).count();
        if has_more && shortfall(drivers, &survey).is_none() {
            return Ok(true);
        }
        // A clash that is there already is not the newcomer's fault.
        let clash = || self.try_out(Depth::Kernels, &entries(drivers), Variables::new());
        Ok(drivers.len() > 1 && shortfall(drivers, &clash()?).is_some() && self.joins(&[], added)?)
    }
}

pub fn entries(drivers: &[&Driver]) -> Vec<Entry> {
    drivers.iter().map(|driver| driver.entry()).collect()
}

/// Those of `drivers` that have fewer platforms or working devices in `survey` than they had alone.
pub fn missing<'a>(drivers: &[&'a Driver], survey: &Survey) -> Vec<&'a Driver> {
    let mut left: Vec<&Platform> = survey.platforms.iter().collect();
    let mut claim = |alone: &Platform| {
        let is_it = |seen: &&Platform| {
            (&seen.name, &seen.version) == (&alone.name, &alone.version)
                && seen.devices.len() >= alone.devices.len()
                && seen.working_devices() >= alone.working_devices()
        };
        let closest = (0..left.len())
            .filter(|at| is_it(&left[*at]))
            .min_by_key(|at| (left[*at].working_devices(), left[*at].devices.len()));
        closest.map(|at| left.remove(at)).is_some()
    };
    // Other loaders do not say whose a platform is. Of two that look alike, it is the one whose library is loaded.
    let mut drivers = drivers.to_vec();
    drivers.sort_by_key(|driver| {
        !driver.verdict.path.as_ref().is_some_and(|path| survey.has_loaded(Path::new(path)))
    });
    drivers.retain(|driver| !driver.platforms.iter().all(&mut claim));
    drivers
}

/// How these drivers fall short in `survey` of what each did alone.
pub fn shortfall(drivers: &[&Driver], survey: &Survey) -> Option<String> {
    if let Some(death) = &survey.death {
        return Some(format!("the process {}", death.text));
    }
    let name = &missing(drivers, survey).first()?.verdict.name;
    let verdict = survey.report.drivers.iter().find(|verdict| verdict.name == *name);
    Some(match verdict.and_then(|verdict| verdict.reason.as_ref()) {
        Some(reason) => format!("{name} is dropped ({reason})"),
        None => format!("a device of {name} is missing or fails its kernel"),
    })
}
