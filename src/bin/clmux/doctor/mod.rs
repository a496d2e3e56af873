//! `clmux doctor`: a verdict for each manifest, with the cause and the cure.

mod alone;
mod findings;
mod opening;
mod surroundings;
mod together;

use crate::pattern::{self, Selection};
use crate::probe::{Depth, Limit, Prober, Sight, Verdict};
use crate::run::Variables;
use crate::{settings, style};
use anyhow::Result;
use clap::Args;
use findings::{Diagnosis, Finding, Level, Patient};
use itertools::Itertools;
use std::io::IsTerminal;
use std::process::ExitCode;
use std::sync::Mutex;

/// Find out why a platform or a device is missing or broken, and how to fix it
///
/// Each driver is tried in a child process with a time limit, then all of them together. The exit status is 0 if a device works and nothing is broken, and 1 otherwise.
#[derive(Args)]
#[command(after_help = "Examples:
  clmux doctor
  clmux doctor --json | jq '.drivers[].findings[] | select(.level == \"problem\")'")]
pub struct Options {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    limit: Limit,
}

struct Doctor {
    prober: Prober,
    shows_progress: bool,
}

/// A driver's name as a term of a selection: any character with a meaning there stands for itself by `?`.
fn term(name: &str) -> String {
    name.replace([',', '*', '(', ')', '!', ' ', ':'], "?")
}

impl Doctor {
    fn progress(&self, text: &str) {
        if self.shows_progress {
            crate::output::progress(text);
        }
    }

    /// Probes these drivers, in this order, with no layer and every device unless `more` says otherwise.
    fn look(&self, depth: Depth, drivers: &[&str], more: Variables) -> Result<Sight> {
        let terms = if drivers.is_empty() {
            "!*".into()
        } else {
            drivers.iter().map(|name| term(name)).collect::<Vec<_>>().join(",")
        };
        let quiet = [
            &settings::CLMUX_DEVICES,
            &settings::CLMUX_TRACE,
            &settings::CLMUX_LOG,
            &settings::OCL_ICD_DEBUG,
            &settings::OCL_ICD_ENABLE_TRACE,
            &settings::OPENCL_LAYERS,
        ];
        let mut variables: Variables = quiet.map(|setting| (setting.name, "".into())).into();
        variables.extend([
            (settings::OPENCL_LAYER_PATH.name, "/dev/null".into()),
            (settings::CLMUX_DRIVERS.name, terms.into()),
        ]);
        variables.extend(more);
        self.prober.look(depth, &variables)
    }

    /// Runs `examine` on each item, as many at once as there are processors.
    fn each<T: Send, R: Send>(items: Vec<T>, examine: impl Fn(T) -> Result<R> + Sync) -> Result<Vec<R>> {
        let queue = Mutex::new(items.into_iter().enumerate());
        let work = || {
            std::iter::from_fn(|| queue.lock().ok()?.next())
                .map(|(index, item)| (index, examine(item)))
                .collect::<Vec<_>>()
        };
        let results: Vec<_> = std::thread::scope(|scope| {
            let count = std::thread::available_parallelism().map_or(2, usize::from).min(8);
            let workers: Vec<_> = (0..count).map(|_| scope.spawn(work)).collect();
            workers
                .into_iter()
                .flat_map(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        });
        results.into_iter().sorted_by_cached_key(|result| result.0).map(|result| result.1).collect()
    }

    fn diagnose(&self) -> Result<Diagnosis> {
        // With every driver dropped, the library lists the manifests and runs nobody's code.
        let census = self.look(Depth::List, &[], Vec::new())?;
        if let Some(death) = census.death {
            anyhow::bail!("the loader itself {}: {}", death.text, census.output.trim());
        }
        let selection = Selection::parse(&settings::CLMUX_DRIVERS.text().unwrap_or_default());
        let rank = |verdict: &Verdict| selection.rank(|term| pattern::matches(term, &verdict.name));
        let verdicts = census
            .report
            .drivers
            .iter()
            .cloned()
            .sorted_by_cached_key(|verdict| rank(verdict).unwrap_or(usize::MAX))
            .collect_vec();
        let mut drivers = Self::each(verdicts, |verdict| {
            let is_candidate = verdict.outcome == "deselected" && rank(&verdict).is_some();
            if is_candidate { self.examine(verdict) } else { Ok(Patient::new(verdict, opening::explain)) }
        })?;
        alone::mark_duplicates(&mut drivers);

        let mut findings = self.examine_together(&drivers)?;
        findings.extend(self.unregistered(&drivers)?);
        findings.extend(surroundings::near_misses(&census.report.folders));
        let loaders = surroundings::loaders();
        findings.extend(surroundings::about_loader(&loaders));
        if !drivers.iter().any(Patient::has_working_device) {
            let cause = if drivers.is_empty() {
                "no driver is registered, so clGetPlatformIDs returns -1001"
            } else {
                "no device runs a kernel"
            };
            let is_curable = findings
                .iter()
                .chain(drivers.iter().flat_map(|driver| &driver.findings))
                .any(|finding| finding.fix.is_some() && finding.kind != "other-loader");
            let fix = (!is_curable)
                .then(|| "sudo apt install pocl-opencl-icd   # a CPU driver; or your GPU vendor's".into());
            findings.push(Finding { fix, ..Finding::problem("no-device", cause) });
        }
        let is_healthy = !findings
            .iter()
            .chain(drivers.iter().flat_map(|driver| &driver.findings))
            .any(|finding| finding.level == Level::Problem);
        Ok(Diagnosis {
            healthy: is_healthy,
            loaders,
            folders: census.report.folders,
            variables: surroundings::variables(),
            drivers,
            findings,
        })
    }
}

pub fn main(options: Options) -> Result<ExitCode> {
    let doctor =
        Doctor { prober: Prober::new(options.limit)?, shows_progress: std::io::stderr().is_terminal() };
    let diagnosis = doctor.diagnose();
    doctor.progress("");
    let diagnosis = diagnosis?;
    crate::output::print(if options.json { style::json(&diagnosis)? } else { diagnosis.to_string() })?;
    Ok(u8::from(!diagnosis.healthy).into())
}
