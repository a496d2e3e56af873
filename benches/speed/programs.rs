//! Real programs on a real driver, with tracing off and under each view.

use crate::startup::once;
use crate::support::*;
use crate::{Options, figures, header, median, row};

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

/// Launches on the first device of this machine's own drivers.
pub fn launches() {
    const LAUNCHES: usize = 10_000;
    let machine = Machine::new()
        .with("OPENCL_VENDOR_PATH", "")
        .with("OCL_ICD_VENDORS", std::env::var_os("OCL_ICD_VENDORS").unwrap_or_default());
    let name = machine.run(|| say!("{}", device_name(Session::first().device))).ok().stdout;
    header(&format!("Launches on {}", name.trim()), ["Step", "off"].into_iter().chain(VIEWS));
    for (step, sets_argument) in [("a launch", false), ("an argument and a launch", true)] {
        let times = under_each_view(&machine, 5, |machine| {
            let outcome = machine.run(|| {
                let session = Session::first();
                session.compute();
                let launch = || {
                    must!(clEnqueueNDRangeKernel(session.queue, session.kernel, 1, 0, &64usize, 0, 0, 0, 0))
                };
                let time = crate::best_time(LAUNCHES, |count| {
                    (0..count).for_each(|_| if sets_argument { session.launch() } else { launch() });
                    must!(clFinish(session.queue));
                });
                say!("{time}");
            });
            figures(outcome.ok())[0]
        });
        row(&format!("{step}, ns"), times.clone());
        row("% added", times.iter().map(|time| (time / times[0] - 1.0) * 100.0));
    }
}
