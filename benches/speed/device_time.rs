//! What `CLMUX_TRACE_DEVICE` adds to a launch on a real device, beside profiling by hand and the Intercept Layer.

use crate::programs::own_drivers;
use crate::support::*;
use crate::{Options, figures, header, median, row};
use std::time::Instant;

const BATCHES: [usize; 2] = [20, 2000];

/// For each size of batch, the microseconds that a launch takes when the program waits after each batch.
fn time(machine: &Machine, is_by_hand: bool) -> Vec<f64> {
    const LAUNCHES: usize = 2000;
    let outcome = machine.run(|| {
        let mut session = Session::first();
        session.compute();
        if is_by_hand {
            session.queue =
                create!(clCreateCommandQueue(session.context, session.device, CL_QUEUE_PROFILING_ENABLE))
                    .unwrap();
        }
        let batch = |size: usize| {
            let launch =
                |_| if is_by_hand { Some(session.launch_with_event()) } else { (session.launch(), None).1 };
            let events: Vec<usize> = (0..size).filter_map(launch).collect();
            must!(clFinish(session.queue));
            for event in events {
                for name in [CL_PROFILING_COMMAND_START, CL_PROFILING_COMMAND_END] {
                    number::<u64>(Function::clGetEventProfilingInfo, event, name).unwrap();
                }
                must!(clReleaseEvent(event));
            }
        };
        for size in BATCHES {
            let round = |_| {
                let start = Instant::now();
                (0..LAUNCHES / size).for_each(|_| batch(size));
                start.elapsed().as_secs_f64() * 1e6 / LAUNCHES as f64
            };
            say!("{}", median((0..21).map(round).collect()));
        }
    });
    figures(outcome.ok())
}

pub fn run(options: &Options) {
    let machine = own_drivers();
    let ours = machine.with("CLMUX_TRACE", "summary").with("CLMUX_TRACE_DEVICE", "1");
    let mut contenders = vec![(machine.clone(), false), (machine.clone(), true), (ours, false)];
    contenders.extend(options.intercept.iter().map(|intercept| {
        let below = &options.loaders[options.loaders.len() - 1].1;
        let peer = machine.with("CLI_DevicePerformanceTiming", "1").with("CLI_OpenCLFileName", below);
        (peer.with("HOME", machine.path("")).under(intercept), false)
    }));
    let round = |_| contenders.iter().map(|(machine, is_by_hand)| time(machine, *is_by_hand)).collect();
    let rounds: Vec<Vec<Vec<f64>>> = (0..7).map(round).collect();
    header("Device time: microseconds per launch", ["Batch", "Plain", "By hand", "clmux", "Intercept"]);
    for (at, size) in BATCHES.iter().enumerate() {
        let of = |contender: usize| median(rounds.iter().map(|round| round[contender][at]).collect());
        row(&size.to_string(), (0..contenders.len()).map(of));
    }
}
