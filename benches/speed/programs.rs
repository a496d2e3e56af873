//! Real programs on a real driver, with tracing off and under each view.

use crate::startup::once;
use crate::support::*;
use crate::{Options, figures, header, median, row};
use std::time::Instant;

/// Each view's median figure, over rounds in which they take turns. The first is with tracing off.
fn under_each_view(machine: &Machine, rounds: usize, measure: impl Fn(&Machine) -> f64) -> Vec<f64> {
    let views: Vec<&str> = ["off"].into_iter().chain(VIEWS).collect();
    let run = |view: &&str| {
        let _ = std::fs::remove_file(machine.path("trace"));
        measure(&machine.with("CLMUX_TRACE", view).with("CLMUX_TRACE_FILE", machine.path("trace")))
    };
    let runs: Vec<Vec<f64>> = (0..rounds).map(|_| views.iter().map(run).collect()).collect();
    (0..views.len()).map(|view| median(runs.iter().map(|round| round[view]).collect())).collect()
}

pub fn run(_: &Options) {
    header("Real programs on PoCL", ["Program", "off"].into_iter().chain(VIEWS));
    let machine = pocl();
    let last_number = |outcome: Outcome| {
        outcome.ok().stdout.split_whitespace().rev().find_map(|word| word.parse().ok()).unwrap_or(f64::NAN)
    };
    let clpeak = |machine: &Machine| last_number(outcome(machine.command("clpeak").arg("--kernel-latency")));
    row("clpeak's launch latency, us", under_each_view(&machine, 5, clpeak));
    let python = |machine: &Machine| {
        last_number(outcome(
            machine.command("/usr/bin/python3").arg(client_source("kernels.py")).args(["20000", "--time"]),
        ))
    };
    row("PyOpenCL, small kernels, us each", under_each_view(&machine, 5, python));
    once(&mut hashcat(&machine));
    row("hashcat, ms", under_each_view(&machine, 3, |machine| once(&mut hashcat(machine))[0]));
}

/// What `view` adds to a launch on the first device, and the launch's own time, in nanoseconds.
///
/// A driver's speed differs from process to process by more than a view costs. One process therefore takes turns
/// between the traced loader and a copy of it that traces nothing.
fn added_by(machine: &Machine, view: &str) -> Vec<f64> {
    const LAUNCHES: usize = 4000;
    let outcome = machine.tracing(view).run(|| {
        let session = Session::first();
        session.compute();
        // SAFETY: the driver's threads do not read the environment.
        unsafe { libc::unsetenv(c"CLMUX_TRACE".as_ptr()) };
        let copy = open_library(machine.write("copy.so", std::fs::read(loader_path()).unwrap()), 0);
        invoke_at(symbol(copy, "clGetPlatformIDs"), F::clGetPlatformIDs, &[0, 0, (&mut 0u32).word()]);
        let args = [session.queue as u64, session.kernel as u64, 1, 0, (&64usize).word(), 0, 0, 0, 0];
        let time = |address| {
            let start = Instant::now();
            (0..LAUNCHES)
                .for_each(|_| assert_eq!(invoke_at(address, F::clEnqueueNDRangeKernel, &args) as i32, 0));
            must!(clFinish(session.queue));
            start.elapsed().as_nanos() as f64 / LAUNCHES as f64
        };
        let addresses = [symbol(copy, "clEnqueueNDRangeKernel"), export(F::clEnqueueNDRangeKernel)];
        let rounds: Vec<_> = (0..61).map(|_| addresses.map(time)).collect();
        say!("{}", median(rounds.iter().map(|[plain, traced]| traced - plain).collect()));
        say!("{}", median(rounds.iter().map(|[plain, _]| *plain).collect()));
    });
    figures(outcome.ok())
}

/// Launches on the first device of this machine's own drivers.
pub fn launches(options: &Options) {
    let machine = Machine::new()
        .with("OPENCL_VENDOR_PATH", "")
        .with("OCL_ICD_VENDORS", std::env::var_os("OCL_ICD_VENDORS").unwrap_or_default());
    let name = machine.run(|| say!("{}", device_name(Session::first().device))).ok().stdout;
    header(&format!("Launches on {}", name.trim()), ["View", "A launch, ns", "Added, ns", "Added, %"]);
    for view in ["off"].into_iter().chain(VIEWS).filter(|view| view.contains(&options.only)) {
        let runs: Vec<_> = (0..3).map(|_| added_by(&machine, view)).collect();
        let [added, plain] = [0, 1].map(|figure| median(runs.iter().map(|run| run[figure]).collect()));
        row(view, [plain, added, 100.0 * added / plain]);
    }
}
