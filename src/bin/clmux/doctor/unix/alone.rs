//! One driver, by itself, under clmux.

use super::findings::{Driver, Finding, Level};
use super::{Doctor, kernels};
use crate::probe::{Depth, Survey, Verdict};
use crate::run::Variables;
use crate::style::term;
use anyhow::Result;
use std::os::unix::fs::MetadataExt;

/// A start that takes longer than this is worth a remark: every OpenCL program pays for it.
const SLOW_MICROSECONDS: u64 = 1_000_000;

impl Doctor<'_> {
    /// Whether it works, and why not.
    fn outcome(&self, verdict: &Verdict, survey: &Survey) -> Result<Vec<Finding>> {
        let printed = survey.printed_by_drivers();
        let mut findings = kernels::outcomes(survey, &self.switch_off(verdict));
        if survey.death.is_none() && !matches!(&*verdict.outcome, "loaded" | "no-platform") {
            let finding = self.why_not_loaded(verdict)?;
            return Ok(vec![if finding.details.is_none() {
                finding.with_details(&printed)
            } else {
                finding
            }]);
        }
        let is_failing = survey.death.is_some()
            || findings.is_empty()
            || findings.iter().any(|it| it.level == Level::Problem);
        if is_failing && let Some(finding) = self.bad_cache(verdict)? {
            return Ok(vec![finding.with_details(&printed)]);
        }
        if let Some(death) = &survey.death {
            findings.push(kernels::death(death, &printed).fixed_by(self.switch_off(verdict)));
        } else if findings.is_empty() {
            findings.push(self.without_device(verdict, &printed)?);
        }
        Ok(findings)
    }

    /// What it costs the programs that load it.
    fn side_effects(&self, verdict: &Verdict, survey: &Survey) -> Vec<Finding> {
        let mut findings: Vec<_> =
            verdict.remarks.iter().map(|remark| Finding::remark("loader-remark", remark)).collect();
        if verdict.microseconds > SLOW_MICROSECONDS {
            let seconds = verdict.microseconds as f64 / 1e6;
            let message =
                format!("the driver takes {seconds:.1} s to start, which every OpenCL program waits for");
            findings.push(Finding::remark("slow-start", message).fixed_by(self.switch_off(verdict)));
        }
        if !survey.caught_signals.is_empty() {
            let message = format!(
                "the driver replaces a program's signal handlers for {}; a program that needs its own can set them again afterwards",
                survey.caught_signals.join(", ")
            );
            findings.push(Finding::remark("signal-handlers", message));
        }
        findings
    }

    pub(super) fn examine(&self, listed: Verdict) -> Result<Driver> {
        if !self.would_open(&listed) {
            return Ok(Driver::new(vec![self.why_not_loaded(&listed)?], listed, Vec::new()));
        }
        super::progress(&format!("Trying {}...", listed.name));
        let survey = self.ask_clmux(Depth::Kernels, &term(&listed.name), Variables::new())?;
        let verdict = survey.report.drivers.iter().find(|verdict| verdict.has_source_of(&listed)).cloned();
        let verdict = verdict.unwrap_or(Verdict { outcome: "died".into(), reason: None, ..listed });
        let findings = [self.outcome(&verdict, &survey)?, self.side_effects(&verdict, &survey)].concat();
        let is_fatal = survey.death.is_some();
        Ok(Driver {
            is_fatal,
            ..Driver::new(findings, verdict, if is_fatal { Vec::new() } else { survey.platforms })
        })
    }

    /// Each driver was tried alone, so the library could not tell which are one and the same.
    pub(super) fn mark_duplicates(&self, drivers: &mut [Driver]) {
        let mut first = std::collections::HashMap::new();
        for driver in drivers.iter_mut().filter(|driver| driver.is_usable()) {
            let Some(file) = driver.verdict.path.as_ref().and_then(|path| std::fs::metadata(path).ok())
            else {
                continue;
            };
            let name = first.entry((file.dev(), file.ino())).or_insert_with(|| driver.verdict.name.clone());
            if *name != driver.verdict.name {
                let message = format!(
                    "a duplicate of {name}: it names the same library, which clmux lists once and ocl-icd twice"
                );
                driver.findings =
                    vec![Finding::remark("duplicate", message).fixed_by(self.switch_off(&driver.verdict))];
                driver.platforms.clear();
                driver.verdict.outcome = "duplicate".into();
            }
        }
    }
}
