//! The order of an examination: each driver, all of them together, and then what is around them.

use super::findings::{Driver, Finding, Level, Searched};
use super::loader::Rules;
use super::{Doctor, in_parallel, surroundings, trial, usable};
use crate::probe::{Report, Survey, Verdict};
use crate::run::Variables;
use crate::settings;
use anyhow::Result;
use std::path::Path;

pub struct Machine {
    pub folders: Vec<Searched>,
    pub drivers: Vec<Driver>,
    /// What is not about one manifest.
    pub findings: Vec<Finding>,
}

impl Doctor<'_> {
    /// Examines the drivers in one process. `seen` is what programs get.
    fn examine_together(&self, drivers: &[Driver], seen: &Survey) -> Result<Vec<Finding>> {
        let (all, is_short) = (usable(drivers), trial::shortfall(&usable(drivers), seen).is_some());
        if is_short && let Some(clash) = self.clash(&all)? {
            return Ok(vec![clash]);
        }
        let message = format!("the {} drivers that load also work together", all.len());
        let mut findings = Vec::from_iter((all.len() > 1).then(|| Finding::ok("together", message)));
        findings.extend(self.layers(&all)?);
        let is_explained = findings.iter().any(|finding| finding.level == Level::Problem)
            || seen.death.is_some() && drivers.iter().any(|driver| driver.is_fatal);
        if !is_explained && let Some(symptom) = trial::shortfall(&all, seen) {
            let message =
                format!("the drivers work when the doctor lists them, but as programs get them, {symptom}");
            findings = vec![Finding::problem("programs", message).with_details(&seen.output)];
        }
        findings.extend(self.selection(&all)?);
        Ok(findings)
    }

    /// Adds what only `clmux run` has, lacks or suffers from, where programs get another loader.
    fn examine_clmux_run(&self, census: Vec<Verdict>, drivers: &mut Vec<Driver>) -> Result<Vec<Finding>> {
        let (clmux, loader) = (self.under_clmux(), self.rules.name());
        let (mut shared, mut own) = (Vec::new(), Vec::new());
        for verdict in census {
            match drivers.iter().position(|driver| driver.verdict.has_source_of(&verdict)) {
                Some(index) if clmux.would_open(&verdict) => shared.push(index),
                Some(index) if matches!(&*verdict.outcome, "replaced" | "deselected") => {
                    let reason = verdict.reason.unwrap_or_default();
                    let message = format!("only clmux leaves this driver out ({reason}); {loader} does not");
                    drivers[index].findings.push(Finding::remark("only-clmux", message));
                }
                Some(_) => {}
                None => own.push(verdict),
            }
        }
        let mut own = in_parallel(own, |verdict| clmux.examine(verdict))?;
        clmux.mark_duplicates(&mut own);
        let misread = self.misread_variable(&usable(&own), &usable(drivers))?;
        for driver in own.iter_mut().filter(|driver| driver.verdict.library.is_some() && misread.is_none()) {
            let finding = self.not_read(driver, &usable(drivers))?;
            driver.findings.push(finding);
        }
        let shared = shared.iter().map(|index| &drivers[*index]).filter(|driver| driver.is_usable());
        let all: Vec<&Driver> = shared.chain(usable(&own)).collect();
        let differs = !usable(&own).is_empty() || settings::CLMUX_ISOLATE.raw().is_some();
        let clash = if differs { clmux.clash(&all)? } else { None };
        let faults = clash.into_iter().chain(clmux.selection(&all)?);
        let faults =
            faults.map(|fault| Finding { message: format!("under `clmux run`, {}", fault.message), ..fault });
        let findings = misread.into_iter().chain(faults).collect();
        drivers.extend(own);
        Ok(findings)
    }

    /// `census` is what `clmux run` reads, and `seen` is what programs get.
    pub(super) fn examine_machine(&self, census: &Report, seen: &Survey) -> Result<Machine> {
        let mut read =
            if self.rules == Rules::Clmux { census.clone() } else { self.census(Variables::new())? };
        if let Some((setting, _)) = self.rules.misread_variable() {
            read.folders.clear();
            read.drivers.retain(|verdict| verdict.variable.as_ref().is_some_and(|name| name != setting.name));
        }
        let doctor = Self {
            own_folder: read.folders.first().map(|folder| folder.path.clone().into()),
            ..self.clone()
        };
        let mut drivers = in_parallel(read.drivers, |verdict| doctor.examine(verdict))?;
        doctor.compare(&mut drivers, seen)?;
        doctor.mark_duplicates(&mut drivers);
        let mut findings = doctor.examine_together(&drivers, seen)?;
        findings.extend(doctor.without_root(&drivers)?);
        findings.extend(doctor.default_platform(seen));
        findings.extend(surroundings::namesakes(&usable(&drivers)));
        let mut folders: Vec<Searched> = Vec::new();
        for folder in census.folders.iter().chain(&read.folders) {
            if folders.iter().any(|other| other.folder.path == folder.path) {
                continue;
            }
            let only_clmux = read.folders.iter().all(|other| other.path != folder.path);
            let reader = if only_clmux { doctor.under_clmux() } else { doctor.clone() };
            findings.extend(reader.near_misses(Path::new(&folder.path), &usable(&drivers))?);
            findings.extend(surroundings::closed_folder(folder));
            folders.push(Searched { folder: folder.clone(), only_clmux });
        }
        let count = drivers.len();
        if self.rules != Rules::Clmux {
            findings.extend(doctor.examine_clmux_run(census.drivers.clone(), &mut drivers)?);
        }
        if let Some(own) = drivers.iter_mut().find(|driver| driver.verdict.is_programs_own()) {
            // A loader that is itself the driver reads no manifest, so none can be added or switched off.
            own.findings.iter_mut().for_each(|finding| finding.fix = None);
        } else {
            findings.extend(doctor.unseen(&drivers[..count], &drivers[count..])?);
        }
        Ok(Machine { folders, drivers, findings })
    }
}
