//! `clmux doctor`: what programs get, and a verdict for each manifest, with the cause and the cure.
//!
//! The loader that programs get says what happens, and tries each fix. clmux, standing in for it, says why.

mod access;
mod alone;
mod devices;
mod environment;
mod findings;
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

use crate::pattern::{self, Selection};
use crate::probe::{Depth, Prober, Report, Subject, Survey, Through, Verdict};
use crate::run::Variables;
use crate::settings;
use crate::style;
use anyhow::Result;
use clap::Args;
use findings::{Diagnosis, Driver, Finding, Level};
use loader::{Loader, Rules};
use machine::Machine;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Mutex;

/// Find out why a platform or a device is missing or broken, and how to fix it
///
/// The loader that programs get is tried in a child process with a time limit, and so is each driver by itself. The exit status is 0 if a device works and nothing is broken, and 1 otherwise.
#[derive(Args)]
#[command(after_help = "Examples:
  clmux doctor
  clmux doctor -- python -c 'import pyopencl; pyopencl.get_platforms()'
  clmux doctor --json | jq '.drivers[].findings[] | select(.level == \"problem\")'")]
pub struct Options {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    subject: Subject,
}

/// Examines the machine as one loader sees it.
#[derive(Clone)]
struct Doctor<'a> {
    prober: &'a Prober,
    rules: Rules,
    through: Through,
    /// The folder that the loader reads when no variable says otherwise.
    own_folder: Option<PathBuf>,
}

fn progress(text: &str) {
    if std::io::stderr().is_terminal() {
        crate::output::progress(text);
    }
}

/// Runs `examine` on each item, as many at once as there are processors.
fn in_parallel<T: Send, R: Send>(items: Vec<T>, examine: impl Fn(T) -> Result<R> + Sync) -> Result<Vec<R>> {
    let queue = Mutex::new(items.into_iter().enumerate());
    let work = || {
        std::iter::from_fn(|| queue.lock().ok()?.next())
            .map(|(index, item)| (index, examine(item)))
            .collect::<Vec<_>>()
    };
    let mut results: Vec<_> = std::thread::scope(|scope| {
        let count = std::thread::available_parallelism().map_or(2, usize::from).min(8);
        let workers: Vec<_> = (0..count).map(|_| scope.spawn(work)).collect();
        workers
            .into_iter()
            .flat_map(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });
    results.sort_by_key(|result| result.0);
    results.into_iter().map(|result| result.1).collect()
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

/// Says so if programs are left with no device that works.
fn no_device(drivers: &[Driver], findings: &[Finding], seen: &Survey) -> Option<Finding> {
    let works = match seen.death {
        Some(_) => drivers.iter().any(|driver| driver.is_usable() && driver.has_working_device()),
        None => seen.devices().any(|device| device.works()),
    };
    let is_hidden =
        findings.iter().any(|finding| matches!(finding.kind, "hidden" | "variable" | "unreadable"));
    let cause = match seen.status {
        Some(status) if drivers.is_empty() && !is_hidden => {
            format!("no driver is registered, so clGetPlatformIDs returns {status}")
        }
        Some(status) => format!("programs get no device, because clGetPlatformIDs returns {status}"),
        None => "no device runs a kernel".into(),
    };
    let mut all = findings.iter().chain(drivers.iter().flat_map(|driver| &driver.findings));
    let is_curable = all.any(|finding| finding.fix.is_some());
    let fix = (!is_curable)
        .then(|| "sudo apt install pocl-opencl-icd   # a CPU driver; or your GPU vendor's".into());
    (!works).then(|| Finding { fix, ..Finding::problem("no-device", cause) })
}

fn diagnose(prober: &Prober) -> Result<Diagnosis> {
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

    let mut all = findings.iter().chain(drivers.iter().flat_map(|driver| &driver.findings));
    Ok(Diagnosis {
        healthy: all.all(|finding| finding.level != Level::Problem),
        loaders,
        folders,
        variables: surroundings::variables(),
        platforms: if seen.death.is_some() { Vec::new() } else { seen.platforms },
        failure: seen.death.map(|death| death.text),
        drivers,
        findings,
    })
}

pub fn main(options: Options) -> Result<ExitCode> {
    let prober = options.subject.prober(&Variables::new())?;
    let own_variables = prober.program.as_ref().map(environment::own_variables).unwrap_or_default();
    if let Some(program) = &prober.program {
        // SAFETY: the first thread is started by the first probe.
        unsafe { environment::adopt(program)? };
    }
    let diagnosis = diagnose(&prober);
    progress("");
    let mut diagnosis = diagnosis?;
    let of_drivers = diagnosis.drivers.iter_mut().flat_map(|driver| &mut driver.findings);
    of_drivers
        .chain(&mut diagnosis.findings)
        .for_each(|finding| environment::qualify(finding, &own_variables));
    crate::output::print(if options.json { style::json(&diagnosis)? } else { diagnosis.to_string() })?;
    Ok(u8::from(!diagnosis.healthy).into())
}
