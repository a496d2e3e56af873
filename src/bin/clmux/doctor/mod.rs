//! `clmux doctor`: what programs get, and a verdict for each driver, with the cause and the cure.

mod findings;
mod kernels;
mod kinds;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
use unix as system;
#[cfg(windows)]
use windows as system;

use crate::probe::{Subject, Survey};
use crate::run::Variables;
use crate::style;
use anyhow::Result;
use clap::Args;
use findings::{Driver, Finding};
use std::io::IsTerminal;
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
    let fix = (!is_curable).then(|| system::GET_A_DRIVER.into());
    (!works).then(|| Finding { fix, ..Finding::problem("no-device", cause) })
}

pub fn main(options: Options) -> Result<ExitCode> {
    let diagnosis = system::diagnose(&options.subject.prober(&Variables::new())?);
    progress("");
    let diagnosis = diagnosis?;
    crate::output::print(if options.json { style::json(&diagnosis)? } else { diagnosis.to_string() })?;
    Ok(u8::from(!diagnosis.healthy).into())
}
