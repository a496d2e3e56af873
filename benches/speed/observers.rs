//! The trace views and the checks beside the Intercept Layer, into drivers that do nothing.

use crate::support::*;
use crate::{Options, figures, header, median, row};
use std::sync::Barrier;
use std::time::{Duration, Instant};

/// Our variables, and the Intercept Layer's for the same job.
const MODES: [(&str, &str, &str); 7] = [
    ("`calls` to a file", "CLMUX_TRACE=calls CLMUX_TRACE_FILE=trace", "CLI_CallLogging=1 CLI_LogToFile=1"),
    ("`calls` to stderr", "CLMUX_TRACE=calls", "CLI_CallLogging=1"),
    ("`json`", "CLMUX_TRACE=json CLMUX_TRACE_FILE=trace", "CLI_ChromeCallLogging=1"),
    ("`timeline`", "CLMUX_TRACE=timeline CLMUX_TRACE_FILE=trace", "CLI_ChromeCallLogging=1"),
    ("`summary`", "CLMUX_TRACE=summary", "CLI_HostPerformanceTiming=1"),
    ("`errors`", "CLMUX_TRACE=errors", "CLI_ErrorLogging=1"),
    ("check", "CLMUX_CHECK=1", "CLI_LeakChecking=1"),
];

/// A typed call, since `call!` costs as much as the quickest views.
macro_rules! quick {
    ($address:expr, $($arg:expr),*) => {{
        // SAFETY: each use passes the arguments of the function at that address.
        let function = unsafe { std::mem::transmute::<usize, extern "C" fn($(quick!(@word $arg)),*) -> usize>($address) };
        function($(Word::word($arg)),*)
    }};
    (@word $arg:expr) => { u64 };
}

/// Prepares one thread's work on one platform, and gives a step of it that makes two calls.
type Workload = fn(Session, usize) -> Box<dyn FnMut()>;

pub fn launches(session: Session, _: usize) -> Box<dyn FnMut()> {
    let (set, launch) = (export(Function::clSetKernelArg), export(Function::clEnqueueNDRangeKernel));
    Box::new(move || {
        quick!(set, session.kernel, 0, 8, &session.buffer);
        quick!(launch, session.queue, session.kernel, 1, 0, &1024usize, &64usize, 0, 0, 0);
    })
}

fn queries(session: Session, _: usize) -> Box<dyn FnMut()> {
    let (device, queue, mut answer) =
        (export(Function::clGetDeviceInfo), export(Function::clGetCommandQueueInfo), [0u8; 64]);
    Box::new(move || {
        quick!(device, session.device, CL_DEVICE_VERSION, 64, &mut answer, 0);
        quick!(queue, session.queue, CL_QUEUE_CONTEXT, 8, &mut answer, 0);
    })
}

fn churn(session: Session, _: usize) -> Box<dyn FnMut()> {
    let (create, release) = (export(Function::clCreateBuffer), export(Function::clReleaseMemObject));
    Box::new(move || {
        _ = quick!(release, quick!(create, session.context, CL_MEM_READ_WRITE, 4096, 0, &mut 0i32))
    })
}

/// Each launch gives an event, which is released `size` launches later.
fn events(session: Session, size: usize) -> Box<dyn FnMut()> {
    let mut events: Vec<usize> = (0..size).map(|_| session.launch_with_event()).collect();
    let (launch, release, mut next) =
        (export(Function::clEnqueueNDRangeKernel), export(Function::clReleaseEvent), (0..size).cycle());
    Box::new(move || {
        let event = &mut events[next.next().unwrap_or(0)];
        quick!(release, *event);
        quick!(launch, session.queue, session.kernel, 1, 0, &1024usize, &64usize, 0, 0, event);
    })
}

fn wait_lists(session: Session, size: usize) -> Box<dyn FnMut()> {
    let events: Vec<usize> =
        (0..size).map(|_| create!(clCreateUserEvent(session.context)).unwrap()).collect();
    let (barrier, wait) = (export(Function::clEnqueueBarrierWithWaitList), export(Function::clWaitForEvents));
    Box::new(move || {
        quick!(barrier, session.queue, size, &events[..], 0);
        quick!(wait, size, &events[..]);
    })
}

fn sources(session: Session, size: usize) -> Box<dyn FnMut()> {
    let source =
        c_string("kernel void f(global int *x) {\n  x[get_global_id(0)] += 1;\n}\n".repeat(size / 60));
    let (create, release) = (export(Function::clCreateProgramWithSource), export(Function::clReleaseProgram));
    Box::new(move || _ = quick!(release, quick!(create, session.context, 1, &source.as_ptr(), 0, &mut 0i32)))
}

fn many_objects(session: Session, size: usize) -> Box<dyn FnMut()> {
    let buffers: Vec<usize> =
        (0..size / 2).map(|_| create!(clCreateBuffer(session.context, 1, 64, 0)).unwrap()).collect();
    let (set, mut next) = (export(Function::clSetKernelArg), (0..buffers.len()).cycle());
    Box::new(move || {
        (0..2).for_each(|index| _ = quick!(set, session.kernel, index, 8, &buffers[next.next().unwrap_or(0)]))
    })
}

/// Nanoseconds of wall time for each call of one thread, while it alternates between two platforms.
fn time(machine: &Machine, workload: Workload, size: usize, threads: usize) -> f64 {
    time_from(false, machine, workload, size, threads)
}

/// With `starts_empty`, the trace is emptied after the preparation. A large one uses up the memory that a virtual
/// machine has at hand, and the kernel then spends half of the run on new pages.
fn time_from(starts_empty: bool, machine: &Machine, workload: Workload, size: usize, threads: usize) -> f64 {
    let outcome = machine.run(|| {
        // Output to stderr goes to a file, which the harness need not read back.
        redirect(2, &std::fs::File::create("stderr").unwrap());
        let (platforms, barrier) = (platforms(), Barrier::new(threads));
        let work = || {
            let [mut one, mut other] = [0, 1].map(|index| workload(Session::on(platforms[index]), size));
            let mut run_for = |length: Duration| {
                barrier.wait();
                let (start, mut calls) = (Instant::now(), 0);
                while start.elapsed() < length {
                    (0..64).for_each(|_| _ = (one(), other()));
                    calls += 4 * 64;
                }
                (start, Instant::now(), calls)
            };
            if starts_empty {
                std::fs::File::create("trace").unwrap();
            }
            run_for(Duration::from_millis(10));
            run_for(Duration::from_millis(100))
        };
        let runs: Vec<_> = std::thread::scope(|scope| {
            (0..threads)
                .map(|_| scope.spawn(work))
                .collect::<Vec<_>>()
                .into_iter()
                .map(|thread| thread.join().unwrap())
                .collect()
        });
        let wall = runs.iter().map(|run| run.1).max().unwrap() - runs.iter().map(|run| run.0).min().unwrap();
        say!(
            "{}",
            wall.as_nanos() as f64 * threads as f64 / runs.iter().map(|run| run.2).sum::<usize>() as f64
        );
    });
    figures(outcome).first().copied().unwrap_or(f64::NAN)
}

pub fn machine(variables: &str) -> Machine {
    let machine = Machine::new();
    let mock = Mock::new().says(CL_DEVICE_VERSION, "OpenCL 3.1 mock").line("work idle");
    ["one", "two"].iter().for_each(|name| _ = machine.driver(name, mock.clone()));
    let machine = machine.with("OCL_ICD_VENDORS", machine.path("system")).with("HOME", machine.path(""));
    variables
        .split(' ')
        .filter_map(|pair| pair.split_once('='))
        .fold(machine, |machine, (name, value)| machine.with(name, value))
}

/// Ours, the Intercept Layer's over the last loader given, and the ratio: medians of runs made in turn.
pub fn compare(
    options: &Options,
    (_, ours, theirs): (&str, &str, &str),
    workload: Workload,
    size: usize,
    threads: usize,
    rounds: usize,
) -> [f64; 3] {
    let below = &options.loaders[options.loaders.len() - 1].1;
    let peer = |intercept| {
        time(&machine(theirs).with("CLI_OpenCLFileName", below).under(intercept), workload, size, threads)
    };
    let runs: Vec<_> = (0..rounds)
        .map(|_| {
            (time(&machine(ours), workload, size, threads), options.intercept.as_ref().map_or(f64::NAN, peer))
        })
        .collect();
    let (ours, theirs) =
        (median(runs.iter().map(|run| run.0).collect()), median(runs.iter().map(|run| run.1).collect()));
    [ours, theirs, theirs / ours]
}

fn modes(options: &Options) -> impl Iterator<Item = (&str, &str, &str)> {
    MODES.into_iter().filter(|mode| mode.0.contains(&options.only))
}

pub fn views(options: &Options) {
    header(
        "Views: nanoseconds per call",
        ["View", "clmux", "Intercept", "Ratio", "clmux, 2 threads", "Intercept, 2 threads", "Ratio"],
    );
    for mode in modes(options) {
        row(mode.0, [1, 2].into_iter().flat_map(|threads| compare(options, mode, launches, 0, threads, 7)));
    }
}

pub fn workloads(options: &Options) {
    let cases: [(&str, Workload, usize, usize); 8] = [
        ("Queries", queries, 0, 1),
        ("Create and release", churn, 0, 1),
        ("The same, 2 threads", churn, 0, 2),
        ("Launches with events", events, 1000, 1),
        ("Waiting for 100 events", wait_lists, 100, 1),
        ("1 MB source", sources, 1 << 20, 1),
        ("10^6 objects", many_objects, 1_000_000, 1),
        ("16 threads", launches, 0, 16),
    ];
    header(
        "Other calls: clmux's nanoseconds per call (Intercept / clmux)",
        ["View"].into_iter().chain(cases.map(|case| case.0)),
    );
    row("off", cases.map(|(_, workload, size, threads)| time(&machine(""), workload, size, threads)));
    for mode in modes(options) {
        let cells =
            cases.map(|(_, workload, size, threads)| compare(options, mode, workload, size, threads, 5));
        println!(
            "| {} | {} |",
            mode.0,
            cells
                .map(|[ours, _, ratio]| format!("{} ({})", crate::cell(ours), crate::cell(ratio)))
                .join(" | ")
        );
    }
}

pub fn growth(options: &Options) {
    let cases: [(&str, Workload, usize); 3] = [
        ("100 to 1,000 events", wait_lists, 100),
        ("1 to 10 MB source", sources, 1 << 20),
        ("10^5 to 10^6 objects", many_objects, 100_000),
    ];
    header(
        "Cost per call at ten times the size, as a factor",
        ["View"].into_iter().chain(cases.map(|case| case.0)),
    );
    for (name, variables, _) in modes(options) {
        let cost = |workload, size| {
            (0..5)
                .map(|_| time_from(true, &machine(variables), workload, size, 1))
                .fold(f64::INFINITY, f64::min)
        };
        row(name, cases.map(|(_, workload, size)| cost(workload, 10 * size) / cost(workload, size)));
    }
}
