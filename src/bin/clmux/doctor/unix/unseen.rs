//! Drivers that are on the machine, but that no loader is told about.

use super::findings::{Driver, Finding, Level};
use super::fixes::{self, Named};
use super::trial::{self, Content, Entry};
use super::{Doctor, access, devices};
use crate::known::{KNOWN, Known};
use crate::libraries;
use crate::manifest;
use crate::probe::{Depth, Verdict};
use crate::run::Variables;
use crate::settings::{self, Setting};
use anyhow::Result;
use std::path::{Path, PathBuf};

fn file_of(verdict: &Verdict) -> Option<PathBuf> {
    libraries::find(verdict.path.as_ref().or(verdict.library.as_ref())?)
}

/// `name`, unless a driver has it.
fn free_name(name: &str, drivers: &[Driver]) -> String {
    let is_taken = drivers.iter().any(|driver| driver.verdict.name == name);
    if is_taken { format!("{name}-system") } else { name.into() }
}

/// The name that a file was probably meant to have. One that was put aside on purpose has none.
fn intended_name(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?.to_str()?;
    let lower = name.trim().to_ascii_lowercase();
    let is_put_aside = name.starts_with('.')
        || ["~", ".disabled", ".off", ".bak", ".old", ".orig", ".rpmsave", ".rpmnew"]
            .iter()
            .any(|end| lower.ends_with(end))
        || lower.contains(".dpkg-");
    let names_library =
        || manifest::read(path).is_ok_and(|library| library.to_str().and_then(libraries::stem).is_some());
    let stem =
        lower.rfind(".icd").or_else(|| names_library().then(|| lower.rfind('.').unwrap_or(lower.len())));
    stem.filter(|_| !is_put_aside && !name.ends_with(".icd"))
        .map(|stem| path.with_file_name(format!("{}.icd", &name.trim()[..stem])))
}

impl Doctor<'_> {
    /// Whether programs would have a working device if this variable were unset.
    pub(super) fn works_without(&self, setting: &Setting) -> Result<bool> {
        let variables = [trial::quiet(), vec![(setting.name, "".into())]].concat();
        let survey = self.prober.look(self.through, Depth::Kernels, &variables)?;
        Ok(survey.death.is_none() && survey.devices().any(|device| device.works()))
    }

    /// The drivers that a variable hides by taking the place of their folder, and what to do about it.
    fn hidden(&self, drivers: &[Driver], registered: &[PathBuf]) -> Result<(Vec<Verdict>, Option<Finding>)> {
        // A folder of manifests in OPENCL_VENDOR_PATH simply is the system's folder.
        let hides = |setting: &&Setting| {
            setting.name == settings::OCL_ICD_VENDORS.name
                || !setting
                    .paths()
                    .unwrap_or_default()
                    .iter()
                    .any(|path| fixes::is_for_manifests(path.as_ref()))
        };
        let Some(setting) = self.rules.overriding_variable().filter(hides) else {
            return Ok(Default::default());
        };
        let mut hidden = self.census(vec![(setting.name, "".into())])?.drivers;
        hidden.retain(|it| {
            self.would_open(it) && drivers.iter().all(|driver| !driver.verdict.has_source_of(it))
        });
        hidden.retain(|it| file_of(it).is_none_or(|file| !registered.contains(&file)));
        let is_closed = setting.raw().is_some_and(|path| access::unreadable("", path.as_ref()).is_some());
        if hidden.is_empty() || is_closed || self.rules.misread_variable().is_some() {
            return Ok((hidden, None));
        }
        let names = hidden.iter().map(|verdict| &*verdict.name).collect::<Vec<_>>().join(", ");
        let value = setting.text().unwrap_or_default();
        let message =
            format!("{}={value} takes the place of the usual folders, and so hides {names}", setting.name);
        let kept = super::usable(drivers);
        let finding = if drivers.iter().any(Driver::has_working_device) {
            let mut added: Vec<Named> = Vec::new();
            for verdict in &hidden {
                let named =
                    (free_name(&verdict.name, drivers), verdict.library.clone().unwrap_or_default().into());
                let survey =
                    self.try_out(Depth::List, &[Entry::library(&named.0, &named.1)], Variables::new())?;
                added.extend(devices::names(&survey).map(|_| named));
            }
            let entries: Vec<_> = added.iter().map(|(name, library)| Entry::library(name, library)).collect();
            let joins = !added.is_empty() && self.joins(&kept, &entries)?;
            Finding {
                fix: joins.then(|| self.register(&added, &kept)).flatten(),
                ..Finding::remark("hidden", message)
            }
        } else if self.works_without(setting)? {
            Finding::problem("hidden", message).fixed_by(format!("unset {}", setting.name))
        } else {
            Finding::remark(
                "hidden",
                format!("{message}; but programs have no working device without it either"),
            )
        };
        Ok((hidden, Some(finding)))
    }

    /// A known driver that is installed and has no manifest, if it has a device.
    fn unregistered(&self, known: &Known, library: &str, drivers: &[Driver]) -> Result<Option<Finding>> {
        super::progress(&format!("Trying {library}..."));
        let (name, kept) = (free_name(known.name, drivers), super::usable(drivers));
        let entry = [Entry::library(&name, library)];
        let survey = self.try_out(Depth::List, &entry, Variables::new())?;
        // Through the loader's own RPATH, a bare name can lead to a driver that has a manifest.
        if drivers.iter().filter_map(|driver| file_of(&driver.verdict)).any(|file| survey.has_loaded(&file)) {
            return Ok(None);
        }
        let (what, can_add) = match (devices::names(&survey), devices::closed_nodes(known).first()) {
            (Some(devices), _) if self.joins(&kept, &entry)? => (devices, true),
            (Some(devices), _) => (format!("{devices}; it does not work beside the other drivers"), false),
            (None, Some(node)) if survey.death.is_none() => {
                (format!("it; nor may you open {}", node.display()), true)
            }
            (None, _) => return Ok(None),
        };
        let message = format!(
            "the {} driver ({library}) is installed, but has no manifest where {} looks, so programs do not see {what}",
            known.name,
            self.rules.name()
        );
        let fix = can_add.then(|| self.register(&[(name, library.into())], &kept)).flatten();
        Ok(Some(Finding { fix, ..Finding::remark("unregistered", message) }))
    }

    /// The drivers that a variable hides, and the known ones that have no manifest. Programs get
    /// `drivers`, and only `clmux run` has `others`.
    pub(super) fn unseen(&self, drivers: &[Driver], others: &[Driver]) -> Result<Vec<Finding>> {
        let mut registered: Vec<PathBuf> =
            drivers.iter().chain(others).filter_map(|driver| file_of(&driver.verdict)).collect();
        let (hidden, finding) = self.hidden(drivers, &registered)?;
        // A fix that builds on the variable's present value would undo the one that mends it.
        if finding.as_ref().is_some_and(|it| it.level == Level::Problem)
            || self.rules.misread_variable().is_some()
        {
            return Ok(Vec::from_iter(finding));
        }
        registered.extend(hidden.iter().filter_map(file_of));
        let is_mentioned = |known: &Known| {
            let is_it = |verdict: &Verdict| {
                verdict.name == known.name
                    || verdict
                        .library
                        .as_deref()
                        .and_then(Known::of_library)
                        .is_some_and(|it| it.name == known.name)
            };
            drivers.iter().chain(others).any(|driver| is_it(&driver.verdict) && !driver.verdict.is_loaded())
        };
        let strays = KNOWN
            .iter()
            .filter(|known| !is_mentioned(known))
            .filter_map(|known| Some((known, known.installed()?)))
            .filter(|(_, library)| libraries::find(library).is_some_and(|path| !registered.contains(&path)));
        let found = super::in_parallel(strays.collect(), |(known, library)| {
            self.unregistered(known, &library, drivers)
        })?;
        Ok(finding.into_iter().chain(found.into_iter().flatten()).collect())
    }

    /// The files in `folder` that were probably meant to be manifests.
    pub(super) fn near_misses(&self, folder: &Path, kept: &[&Driver]) -> Result<Vec<Finding>> {
        let mut files: Vec<_> =
            std::fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path()).collect();
        files.sort();
        let near_miss = |(path, intended): (PathBuf, PathBuf)| {
            let name = intended.file_stem().unwrap_or_default().to_string_lossy().into();
            let entry = Entry { name, content: Content::Manifest(path.clone()) };
            let message =
                format!("{} is not read, because a manifest's name must end in .icd", path.display());
            Ok(if !crate::files::exists(&intended) && self.joins(kept, &[entry])? {
                Finding::remark("near-miss", message).fixed_by(fixes::rename(&path, &intended))
            } else {
                Finding::remark(
                    "near-miss",
                    format!("{message}; renaming it would not by itself add a device"),
                )
            })
        };
        files
            .into_iter()
            .filter_map(|path| Some((path.clone(), intended_name(&path)?)))
            .map(near_miss)
            .collect()
    }
}
