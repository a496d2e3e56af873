//! The examination on Unix.
//!
//! The loader that programs get says what happens, and tries each fix. clmux, standing in for it, says why.

mod access;
mod alone;
mod devices;
mod environment;
mod fixes;
mod loader;
mod machine;
mod nearby;
mod opening;
mod programs;
mod surroundings;
mod together;
mod trial;
mod unseen;

use super::{findings, in_parallel, kernels, no_device, progress};
use crate::pattern::{self, Selection};
use crate::probe::{Depth, Prober, Report, Through, Verdict};
use crate::run::Variables;
use crate::settings;
use anyhow::Result;
use findings::{Diagnosis, Driver};
use loader::{Loader, Rules};
use machine::Machine;
use std::path::PathBuf;

pub const GET_A_DRIVER: &str = "sudo apt install pocl-opencl-icd   # a CPU driver; or your GPU vendor's";

/// Examines the machine as one loader sees it.
#[derive(Clone)]
struct Doctor<'a> {
    prober: &'a Prober,
    rules: Rules,
    through: Through,
    /// The folder that the loader reads when no variable says otherwise.
    own_folder: Option<PathBuf>,
}

fn usable(drivers: &[Driver]) -> Vec<&Driver> {
    drivers.iter().filter(|driver| driver.is_usable()).collect()
}

impl Doctor<'_> {
    /// The same machine as `clmux run` shows it.
    fn under_clmux(&self) -> Self {
        Self { rules: Rules::Clmux, through: Through::Clmux, ..self.clone() }
    }

    /// A driver's place in `CLMUX_DRIVERS`, if this loader obeys that, or `None` if it is dropped.
    fn rank(&self, verdict: &Verdict) -> Option<usize> {
        let list = settings::CLMUX_DRIVERS.text().filter(|_| self.rules == Rules::Clmux);
        Selection::parse(&list.unwrap_or_default()).rank(|term| pattern::matches(term, &verdict.name))
    }

    /// Whether the loader opens the library of an entry in the census.
    fn would_open(&self, verdict: &Verdict) -> bool {
        verdict.outcome == "deselected" && self.rank(verdict).is_some()
    }

    /// The folders and manifests that the loader reads. With every driver dropped, nobody's code runs.
    fn census(&self, variables: Variables) -> Result<Report> {
        let survey = self.ask_clmux(Depth::List, "!*", variables)?;
        if let Some(death) = survey.death {
            anyhow::bail!("clmux itself {}: {}", death.text, survey.output.trim());
        }
        let mut report = survey.report;
        report.folders.retain(|folder| !Rules::is_stand_in(&folder.path));
        report.drivers.sort_by_key(|verdict| self.rank(verdict).unwrap_or(usize::MAX));
        Ok(report)
    }
}

fn examine(prober: &Prober) -> Result<Diagnosis> {
    let loaders = match &prober.program {
        Some(program) => Vec::from_iter(program.loader.clone().map(Loader::at)),
        None => Loader::installed(),
    };
    let clmux = Doctor { prober, rules: Rules::Clmux, through: Through::Clmux, own_folder: None };
    let as_it_is = |through| prober.look(through, Depth::Kernels, &trial::quiet());

    progress("Trying the loader that programs get...");
    let seen = as_it_is(if loaders.is_empty() { Through::Clmux } else { Through::OwnLoader })?;
    let census = clmux.census(Variables::new())?;
    let Machine { folders, drivers, mut findings } = match loaders.first() {
        Some(loader) if loader.rules == Rules::Unknown || !seen.has_opened_loader => {
            let mut machine = clmux.examine_machine(&census, &as_it_is(Through::Clmux)?)?;
            machine.findings.push(loader::untried(&seen, &census));
            machine
        }
        Some(loader) => Doctor { rules: loader.rules, through: Through::OwnLoader, ..clmux }
            .examine_machine(&census, &seen)?,
        None => clmux.examine_machine(&census, &seen)?,
    };
    findings.extend(no_device(&drivers, &findings, &seen));
    findings.extend(surroundings::conda(loaders.first()));
    findings.extend(loader::about(loaders.first()));
    Ok(Diagnosis::new(loaders, folders, surroundings::variables(), seen, drivers, findings))
}

pub fn diagnose(prober: &Prober) -> Result<Diagnosis> {
    let own_variables = prober.program.as_ref().map(environment::own_variables).unwrap_or_default();
    if let Some(program) = &prober.program {
        // SAFETY: the first thread is started by the first probe.
        unsafe { environment::adopt(program)? };
    }
    let mut diagnosis = examine(prober)?;
    let of_drivers = diagnosis.drivers.iter_mut().flat_map(|driver| &mut driver.findings);
    of_drivers
        .chain(&mut diagnosis.findings)
        .for_each(|finding| environment::qualify(finding, &own_variables));
    Ok(diagnosis)
}
