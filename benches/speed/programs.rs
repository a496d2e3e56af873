//! Real programs on a real driver, with nothing on, under each view, under the checks and while recording.

use crate::startup::once;
use crate::support::*;
use crate::{Options, best_time, figures, header, median, row};
use std::time::Instant;

fn modes() -> impl Iterator<Item = &'static str> {
    ["off"].into_iter().chain(VIEWS).chain(["check", "record"])
}

fn in_mode(machine: &Machine, mode: &str) -> Machine {
    match mode {
        "check" => machine.with("CLMUX_CHECK", "1"),
        "record" => machine.recording(),
        _ => machine.tracing(mode),
    }
}

/// Each mode's median figure, over rounds in which they take turns.
fn in_each_mode(machine: &Machine, rounds: usize, measure: impl Fn(&Machine) -> f64) -> Vec<f64> {
    let round = |_| modes().map(|mode| measure(&in_mode(machine, mode))).collect();
    let runs: Vec<Vec<f64>> = (0..rounds).map(round).collect();
    (0..modes().count()).map(|mode| median(runs.iter().map(|round| round[mode]).collect())).collect()
}

/// Nanoseconds to wait for 100 kernels that have finished: the least that a real driver does with a wait list.
fn wait_list(machine: &Machine) -> f64 {
    let outcome = machine.run(|| {
        let session = Session::first();
        session.compute();
        let events: Vec<usize> = (0..100).map(|_| session.launch_with_event()).collect();
        let wait = |_| must!(clWaitForEvents(events.len(), &events[..]));
        say!("{}", best_time(10_000, |count| (0..count).for_each(wait)));
    });
    figures(outcome.ok())[0]
}

pub fn run(_: &Options) {
    header("Real programs on PoCL", ["Program"].into_iter().chain(modes()));
    let machine = pocl();
    let last_number = |outcome: Outcome| {
        outcome.ok().stdout.split_whitespace().rev().find_map(|word| word.parse().ok()).unwrap_or(f64::NAN)
    };
    let clpeak = |machine: &Machine| last_number(outcome(machine.command("clpeak").arg("--kernel-latency")));
    row("clpeak's launch latency, us", in_each_mode(&machine, 5, clpeak));
    let python = |machine: &Machine| {
        last_number(outcome(
            machine.command("/usr/bin/python3").arg(client_source("kernels.py")).args(["20000", "--time"]),
        ))
    };
    row("PyOpenCL, small kernels, us each", in_each_mode(&machine, 5, python));
    row("A wait for 100 finished events, ns", in_each_mode(&machine, 5, wait_list));
    once(&mut hashcat(&machine));
    row("hashcat, ms", in_each_mode(&machine, 3, |machine| once(&mut hashcat(machine))[0]));
}

/// What `mode` adds to a launch on the first device, and the launch's own time, in nanoseconds.
///
/// A driver's speed differs from process to process by more than a view costs. One process therefore takes turns
/// between the loader and a copy of it that observes nothing.
fn added_by(machine: &Machine, mode: &str) -> Vec<f64> {
    const LAUNCHES: usize = 4000;
    let outcome = in_mode(machine, mode).run(|| {
        let session = Session::first();
        session.compute();
        for name in [c"CLMUX_TRACE", c"CLMUX_CHECK", c"CLMUX_RECORD"] {
            // SAFETY: the driver's threads do not read the environment.
            unsafe { libc::unsetenv(name.as_ptr()) };
        }
        let copy = open_library(machine.write("copy.so", std::fs::read(loader_path()).unwrap()), 0);
        invoke_at(symbol(copy, "clGetPlatformIDs"), Function::clGetPlatformIDs, &[0, 0, (&mut 0u32).word()]);
        let args = [session.queue as u64, session.kernel as u64, 1, 0, (&64usize).word(), 0, 0, 0, 0];
        let time = |address| {
            let start = Instant::now();
            (0..LAUNCHES).for_each(|_| {
                assert_eq!(invoke_at(address, Function::clEnqueueNDRangeKernel, &args) as i32, 0)
            });
            must!(clFinish(session.queue));
            start.elapsed().as_nanos() as f64 / LAUNCHES as f64
        };
        let addresses = [symbol(copy, "clEnqueueNDRangeKernel"), export(Function::clEnqueueNDRangeKernel)];
        let rounds: Vec<_> = (0..61).map(|_| addresses.map(time)).collect();
        say!("{}", median(rounds.iter().map(|[plain, traced]| traced - plain).collect()));
        say!("{}", median(rounds.iter().map(|[plain, _]| *plain).collect()));
    });
    figures(outcome.ok())
}

/// A machine with the drivers that are installed, or that `OCL_ICD_VENDORS` names.
pub fn own_drivers() -> Machine {
    Machine::new()
        .with("OPENCL_VENDOR_PATH", "")
        .with("OCL_ICD_VENDORS", std::env::var_os("OCL_ICD_VENDORS").unwrap_or_default())
}

/// Launches on the first device.
pub fn launches(options: &Options) {
    let machine = own_drivers();
    let name = machine.run(|| say!("{}", device_name(Session::first().device))).ok().stdout;
    header(&format!("Launches on {}", name.trim()), ["View", "A launch, ns", "Added, ns", "Added, %"]);
    for mode in modes().filter(|mode| mode.contains(&options.only)) {
        let runs: Vec<_> = (0..3).map(|_| added_by(&machine, mode)).collect();
        let [added, plain] = [0, 1].map(|figure| median(runs.iter().map(|run| run[figure]).collect()));
        row(mode, [plain, added, 100.0 * added / plain]);
    }
}
