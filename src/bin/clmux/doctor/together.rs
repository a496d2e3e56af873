//! All drivers in one process, as programs have them, and then the layers on top.

use super::findings::{Finding, Patient};
use super::opening::switch_off;
use super::{Doctor, term};
use crate::probe::{Depth, Platform, Sight};
use crate::run::Variables;
use crate::settings::{self, Setting};
use crate::style::quoted;
use anyhow::Result;
use itertools::Itertools;

fn working<'a>(platforms: impl IntoIterator<Item = &'a Platform>) -> usize {
    platforms
        .into_iter()
        .flat_map(|platform| &platform.devices)
        .filter(|device| device.kernel == Some(Ok(())))
        .count()
}

/// How these drivers fall short together of what each did alone.
fn shortfall(drivers: &[&Patient], sight: &Sight) -> Option<String> {
    if let Some(death) = &sight.death {
        return Some(format!("the process {}", death.text));
    }
    drivers.iter().find_map(|driver| {
        let name = &driver.verdict.name;
        let platforms: Vec<_> = sight.platforms.iter().filter(|platform| platform.driver == *name).collect();
        let reason = sight
            .report
            .drivers
            .iter()
            .find(|verdict| verdict.name == *name)
            .and_then(|verdict| verdict.reason.clone());
        let is_short =
            platforms.len() < driver.platforms.len() || working(platforms) < working(&driver.platforms);
        is_short.then(|| {
            reason.map_or(format!("a device of {name} is missing or fails its kernel"), |reason| {
                format!("{name} is dropped ({reason})")
            })
        })
    })
}

impl Doctor {
    fn trial(&self, drivers: &[&Patient], variables: Variables) -> Result<(Option<String>, Sight)> {
        let names: Vec<&str> = drivers.iter().map(|driver| driver.verdict.name.as_str()).collect();
        self.progress(&format!("Trying {} together...", names.join(", ")));
        let sight = self.look(Depth::Kernels, &names, variables)?;
        Ok((shortfall(drivers, &sight), sight))
    }

    /// The first cure under which all of `drivers` work.
    fn cure(&self, drivers: &[&Patient], pair: [&Patient; 2]) -> Result<Option<String>> {
        let isolate = &settings::CLMUX_ISOLATE;
        for (driver, mode) in ["", ":deep"].iter().flat_map(|mode| pair.map(|driver| (driver, mode))) {
            let value = isolate
                .text()
                .into_iter()
                .chain([term(&driver.verdict.name) + mode])
                .collect::<Vec<_>>()
                .join(",");
            if self.trial(drivers, vec![(isolate.name, value.clone().into())])?.0.is_none() {
                return Ok(Some(format!("export {}={}", isolate.name, quoted(value))));
            }
        }
        let reordered = drivers
            .iter()
            .copied()
            .sorted_by_cached_key(|driver| !std::ptr::eq(*driver, pair[1]))
            .collect_vec();
        let rest = settings::CLMUX_DRIVERS.text().unwrap_or("*".into());
        Ok(self.trial(&reordered, Variables::new())?.0.is_none().then(|| {
            format!("export CLMUX_DRIVERS={}", quoted(format!("{},{rest}", term(&pair[1].verdict.name))))
        }))
    }

    fn clash(&self, drivers: &[&Patient], symptom: &str, output: &str) -> Result<Finding> {
        for pair in drivers
            .iter()
            .enumerate()
            .flat_map(|(index, first)| drivers[index + 1..].iter().map(|second| [*first, *second]))
        {
            let own_symptom = if drivers.len() == 2 {
                Some(symptom.to_string())
            } else {
                self.trial(&pair, Variables::new())?.0
            };
            let Some(symptom) = own_symptom else { continue };
            let message = format!(
                "{} and {} each work alone, but clash in one process: {symptom}",
                pair[0].verdict.name, pair[1].verdict.name
            );
            if let Some(cure) = self.cure(drivers, pair)? {
                return Ok(Finding::problem(
                    "clash",
                    format!("{message}. The fix was tried, and all drivers work with it"),
                )
                .fixed_by(cure));
            }
            let others: Vec<_> =
                drivers.iter().copied().filter(|driver| !std::ptr::eq(*driver, pair[1])).collect();
            let rest = if self.trial(&others, Variables::new())?.0.is_none() {
                "the others work"
            } else {
                "there is another clash"
            };
            return Ok(Finding::problem(
                "clash",
                format!(
                    "{message}. Isolation was tried and does not help; without {}, {rest}",
                    pair[1].verdict.name
                ),
            )
            .fixed_by(switch_off(&pair[1].verdict)));
        }
        Ok(Finding::problem("clash", format!("each pair of drivers works, but not all together: {symptom}"))
            .with_details(output)
            .fixed_by(switch_off(&drivers[drivers.len() - 1].verdict)))
    }

    /// What the layers and the device selection make of drivers that work.
    fn as_programs_see_it(&self, drivers: &[&Patient]) -> Result<Vec<Finding>> {
        let own = |settings: &[&'static Setting]| {
            settings
                .iter()
                .map(|setting| (setting.name, setting.raw().unwrap_or_default()))
                .collect::<Variables>()
        };
        let mut findings = Vec::new();
        let has_files = crate::folders::layers()
            .iter()
            .any(|folder| crate::folders::scan(folder, ".lay").is_ok_and(|files| !files.is_empty()));
        if has_files || settings::OPENCL_LAYERS.raw().is_some() {
            let (symptom, sight) =
                self.trial(drivers, own(&[&settings::OPENCL_LAYERS, &settings::OPENCL_LAYER_PATH]))?;
            let without = "export OPENCL_LAYERS= OPENCL_LAYER_PATH=/dev/null";
            findings.extend(sight.report.layers.iter().map(|layer| {
                match (layer.outcome.as_str(), &layer.reason) {
                    (_, None) => {
                        Finding::ok("layer", format!("the layer {} loads ({})", layer.name, layer.origin()))
                    }
                    ("off" | "duplicate", Some(reason)) => {
                        Finding::remark("layer", format!("the layer {} is not used: {reason}", layer.name))
                    }
                    (_, Some(reason)) => {
                        Finding::problem("layer", format!("the layer {} does not load: {reason}", layer.name))
                            .fixed_by(without)
                    }
                }
            }));
            findings.extend(symptom.map(|symptom| {
                Finding::problem("layer", format!("the drivers work without layers, but with them {symptom}"))
                    .with_details(&sight.output)
                    .fixed_by(without)
            }));
        }
        if settings::CLMUX_DEVICES.raw().is_some() {
            let names: Vec<&str> = drivers.iter().map(|driver| driver.verdict.name.as_str()).collect();
            let sight = self.look(Depth::List, &names, own(&[&settings::CLMUX_DEVICES]))?;
            findings.extend(sight.platforms.is_empty().then(|| {
                Finding::problem("selection", "CLMUX_DEVICES hides every device")
                    .with_details(&sight.output)
                    .fixed_by("unset CLMUX_DEVICES")
            }));
        }
        Ok(findings)
    }

    pub(super) fn examine_together(&self, drivers: &[Patient]) -> Result<Vec<Finding>> {
        // A driver that has no hardware is loaded into every program all the same.
        let survives =
            |driver: &&Patient| driver.verdict.outcome == "no-platform" || !driver.platforms.is_empty();
        let drivers: Vec<&Patient> = drivers.iter().filter(survives).collect();
        let mut findings = Vec::new();
        if drivers.len() > 1 {
            match self.trial(&drivers, Variables::new())? {
                (Some(symptom), sight) => return Ok(vec![self.clash(&drivers, &symptom, &sight.output)?]),
                (None, _) => findings.push(Finding::ok(
                    "together",
                    format!("the {} drivers that load also work together", drivers.len()),
                )),
            }
        }
        findings.extend(self.as_programs_see_it(&drivers)?);
        Ok(findings)
    }
}
