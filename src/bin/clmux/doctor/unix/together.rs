//! All drivers in one process, as programs have them, and then the layers on top.

use super::findings::{Driver, Finding};
use super::loader::Rules;
use super::trial::{self, shortfall};
use super::{Doctor, fixes};
use crate::folders;
use crate::probe::{Depth, Survey};
use crate::run::Variables;
use crate::settings::{self, Setting};
use crate::style::term;
use anyhow::Result;

/// These settings as the user has them.
fn as_set(settings: &[&'static Setting]) -> Variables {
    settings.iter().map(|setting| (setting.name, setting.raw().unwrap_or_default())).collect()
}

impl Doctor<'_> {
    /// What goes wrong with these drivers in one process.
    fn symptom(&self, drivers: &[&Driver], variables: Variables) -> Result<(Option<String>, Survey)> {
        let names: Vec<&str> = drivers.iter().map(|driver| driver.verdict.name.as_str()).collect();
        super::progress(&format!("Trying {} together...", names.join(", ")));
        let survey = self.try_out(Depth::Kernels, &trial::entries(drivers), variables)?;
        Ok((shortfall(drivers, &survey), survey))
    }

    /// The settings that this loader obeys and that may keep a pair apart, in the order to try them.
    fn cures(&self, pair: [&Driver; 2]) -> Vec<(&'static str, String)> {
        let terms = pair.map(|driver| term(&driver.verdict.name));
        match self.rules {
            Rules::Clmux => {
                let (isolate, drivers) = (&settings::CLMUX_ISOLATE, &settings::CLMUX_DRIVERS);
                let before = isolate.text().map(|text| text + ",").unwrap_or_default();
                let modes = ["", ":deep"].into_iter().flat_map(|mode| terms.clone().map(|term| term + mode));
                let order = format!("{},{}", terms[1], drivers.text().unwrap_or("*".into()));
                modes
                    .map(|mode| (isolate.name, before.clone() + &mode))
                    .chain([(drivers.name, order)])
                    .collect()
            }
            // It binds lazily, so a driver can end up in another's copy of LLVM.
            Rules::OclIcd => vec![("LD_BIND_NOW", "1".into())],
            Rules::Khronos | Rules::Unknown => Vec::new(),
        }
    }

    /// The first cure under which all of `drivers` work.
    fn cure(&self, drivers: &[&Driver], pair: [&Driver; 2]) -> Result<Option<String>> {
        for (variable, value) in self.cures(pair) {
            if self.symptom(drivers, vec![(variable, value.clone().into())])?.0.is_none() {
                return Ok(Some(fixes::export(variable, value)));
            }
        }
        Ok(None)
    }

    fn clash_of_pair(&self, drivers: &[&Driver], mut pair: [&Driver; 2], symptom: &str) -> Result<Finding> {
        if self.rules != Rules::Clmux {
            // Their order is the file system's, which would make the advice differ between equal machines.
            pair.sort_by_key(|driver| &driver.verdict.name);
        }
        let [first, second] = pair.map(|driver| &driver.verdict.name);
        let message = format!("{first} and {second} each work alone, but clash in one process: {symptom}");
        if let Some(cure) = self.cure(drivers, pair)? {
            let message = format!("{message}. The fix was tried, and all drivers work with it");
            return Ok(Finding::problem("clash", message).fixed_by(cure));
        }
        let others: Vec<_> =
            drivers.iter().copied().filter(|driver| !std::ptr::eq(*driver, pair[1])).collect();
        let rest = match self.symptom(&others, Variables::new())?.0 {
            None => "the others work",
            Some(_) => "there is another clash",
        };
        let isolation = match self.rules {
            Rules::Clmux => "Isolation was tried and does not help".into(),
            rules => match self.under_clmux().cure(drivers, pair)? {
                Some(cure) => format!(
                    "All of them work under `clmux run` after `{cure}`, which {} ignores",
                    rules.name()
                ),
                None => "Isolation under clmux was tried and does not help".into(),
            },
        };
        let message = format!("{message}. {isolation}; without {second}, {rest}");
        Ok(Finding::problem("clash", message).fixed_by(self.switch_off(&pair[1].verdict)))
    }

    /// The clash among drivers that each work alone, if there is one.
    pub(super) fn clash(&self, drivers: &[&Driver]) -> Result<Option<Finding>> {
        let [_, .., last] = drivers else { return Ok(None) };
        let (Some(symptom), survey) = self.symptom(drivers, Variables::new())? else { return Ok(None) };
        for (index, first) in drivers.iter().enumerate() {
            for pair in drivers[index + 1..].iter().map(|second| [*first, *second]) {
                let own = if drivers.len() == 2 {
                    Some(symptom.clone())
                } else {
                    self.symptom(&pair, Variables::new())?.0
                };
                if let Some(symptom) = own {
                    return self.clash_of_pair(drivers, pair, &symptom).map(Some);
                }
            }
        }
        let helps = self.symptom(&drivers[..drivers.len() - 1], Variables::new())?.0.is_none();
        let finding =
            Finding::problem("clash", format!("each pair of drivers works, but not all together: {symptom}"));
        Ok(Some(Finding {
            fix: helps.then(|| self.switch_off(&last.verdict)),
            ..finding.with_details(&survey.output)
        }))
    }

    /// What the layers make of drivers that work together.
    pub(super) fn layers(&self, drivers: &[&Driver]) -> Result<Vec<Finding>> {
        let has_files = |folder: &_| folders::scan(folder, ".lay").is_ok_and(|files| !files.is_empty());
        if !folders::layers().iter().any(|folder| has_files(folder))
            && settings::OPENCL_LAYERS.raw().is_none()
        {
            return Ok(Vec::new());
        }
        let layers = as_set(&[&settings::OPENCL_LAYERS, &settings::OPENCL_LAYER_PATH]);
        let without = "export OPENCL_LAYERS= OPENCL_LAYER_PATH=/dev/null";
        let verdicts =
            self.under_clmux().try_out(Depth::List, &trial::entries(drivers), layers.clone())?.report.layers;
        let (symptom, survey) = self.symptom(drivers, layers)?;
        let mut findings = Vec::new();
        for layer in verdicts {
            let (name, is_loaded) =
                (&layer.name, layer.path.as_ref().is_some_and(|path| survey.has_loaded(path.as_ref())));
            findings.push(match (layer.outcome.as_str(), &layer.reason) {
                (_, None) if is_loaded || symptom.is_some() => {
                    Finding::ok("layer", format!("the layer {name} loads ({})", layer.origin()))
                }
                (_, None) => Finding::remark(
                    "layer",
                    format!("{} does not load the layer {name}, but `clmux run` does", self.rules.name()),
                ),
                ("off" | "duplicate", Some(reason)) => {
                    Finding::remark("layer", format!("the layer {name} is not used: {reason}"))
                }
                (_, Some(reason)) => {
                    Finding::problem("layer", format!("the layer {name} does not load: {reason}"))
                        .fixed_by(without)
                }
            });
        }
        findings.extend(symptom.map(|symptom| {
            Finding::problem("layer", format!("the drivers work without layers, but with them {symptom}"))
                .with_details(&survey.output)
                .fixed_by(without)
        }));
        Ok(findings)
    }

    /// Whether `CLMUX_DEVICES` leaves nothing of these drivers.
    pub(super) fn selection(&self, drivers: &[&Driver]) -> Result<Option<Finding>> {
        let has_device = drivers.iter().flat_map(|driver| &driver.platforms).any(|it| !it.devices.is_empty());
        if self.rules != Rules::Clmux || settings::CLMUX_DEVICES.raw().is_none() || !has_device {
            return Ok(None);
        }
        let survey =
            self.try_out(Depth::List, &trial::entries(drivers), as_set(&[&settings::CLMUX_DEVICES]))?;
        Ok((survey.platforms.is_empty() && survey.death.is_none()).then(|| {
            Finding::problem("selection", "CLMUX_DEVICES hides every device")
                .with_details(&survey.output)
                .fixed_by("unset CLMUX_DEVICES")
        }))
    }
}
