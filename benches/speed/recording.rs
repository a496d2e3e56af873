//! Recording beside the Intercept Layer, and `clmux show`.

use crate::observers::{compare, launches, machine};
use crate::startup::once;
use crate::support::*;
use crate::{Options, figures, header, median, row};
use std::path::Path;
use std::time::Instant;

const MIB: usize = 1 << 20;

fn size_of_folder(path: &Path) -> u64 {
    let entries = path.read_dir().into_iter().flatten().flatten();
    entries
        .map(|entry| {
            if entry.path().is_dir() {
                size_of_folder(&entry.path())
            } else {
                entry.metadata().unwrap().len()
            }
        })
        .sum()
}

/// The milliseconds that 100 launches on a buffer of 1 MiB take on PoCL, and the megabytes that they leave in `kept`.
fn hundred_launches(machine: &Machine) -> [f64; 2] {
    std::fs::create_dir(machine.path("kept")).unwrap();
    let outcome = machine.run(|| {
        let (session, mut numbers) = (Session::first(), (0..MIB as u32 / 4).collect::<Vec<_>>());
        session.compute();
        let start = Instant::now();
        let buffer =
            create!(clCreateBuffer(session.context, CL_MEM_COPY_HOST_PTR, MIB, &numbers[..])).unwrap();
        (0..100).for_each(|_| Session { buffer, ..session }.launch());
        must!(clEnqueueReadBuffer(session.queue, buffer, 1, 0, MIB, &mut numbers[..], 0, 0, 0));
        say!("{}", start.elapsed().as_secs_f64() * 1e3);
    });
    [
        figures(outcome).first().copied().unwrap_or(f64::NAN),
        size_of_folder(&machine.path("kept")) as f64 / 1e6,
    ]
}

/// Gigabytes a second of writes over the mock, each of 16 MiB, and the file's share of their size in percent.
fn throughput(word: fn(usize, usize) -> u32) -> [f64; 2] {
    const ROUNDS: usize = 16;
    let machine = machine("").recording();
    let outcome = machine.run(|| {
        let session = Session::first();
        let time = |round| {
            let words: Vec<u32> = (0..4 * MIB).map(|index| word(round, index)).collect();
            let start = Instant::now();
            must!(clEnqueueWriteBuffer(session.queue, session.buffer, 1, 0, 16 * MIB, &words[..], 0, 0, 0));
            start.elapsed().as_nanos() as f64
        };
        say!("{}", (16 * MIB) as f64 / median((0..ROUNDS).map(time).collect()));
    });
    let size = machine.path("recording").metadata().unwrap().len();
    [figures(outcome.ok())[0], 100.0 * size as f64 / (ROUNDS * 16 * MIB) as f64]
}

fn noise(round: usize, index: usize) -> u32 {
    clmux_recording::hash(&(round << 24 | index).to_le_bytes()) as u32
}

/// Millions of calls a second, and the peak of memory in megabytes.
fn show(machine: &Machine, view: &str, calls: usize) -> [f64; 2] {
    let [milliseconds, memory] = once(&mut machine.clmux(&["show", "recording", "--view", view]));
    [calls as f64 / milliseconds / 1e3, memory]
}

pub fn run(options: &Options) {
    header(
        "Recording the launch loop: nanoseconds per call",
        ["Threads", "clmux", "Intercept's buffered log", "Ratio"],
    );
    let mode = ("", "CLMUX_RECORD=recording", "CLI_CallLogging=1 CLI_LogToFile=1");
    [1, 2, 16]
        .into_iter()
        .for_each(|threads| row(&threads.to_string(), compare(options, mode, launches, 0, threads, 5)));

    header("Recording data", ["Data", "GB/s", "Size, %"]);
    row("Noise", throughput(noise));
    row(
        "Floats of a slow wave",
        throughput(|round, index| (((round << 22 | index) as f32 * 1e-6).sin()).to_bits()),
    );
    row("Pixels with little noise", throughput(|round, index| 0xff80_8080 + noise(round, index) % 4));
    row("The same again", throughput(|_, index| noise(0, index)));

    header("100 launches on a buffer of 1 MiB, on PoCL", ["Recorder", "ms", "MB"]);
    row("None", hundred_launches(&pocl()));
    row("clmux", hundred_launches(&pocl().with("CLMUX_RECORD", "kept/recording")));
    if let Some(intercept) = &options.intercept {
        let below = pocl().with("CLI_OpenCLFileName", &options.loaders[options.loaders.len() - 1].1);
        row(
            "Intercept",
            hundred_launches(
                &below.with("CLI_CaptureReplay", "1").with("CLI_DumpDir", "kept").under(intercept),
            ),
        );
    }

    header("`clmux show`", ["View", "Millions of calls a second", "MB", "At ten times the calls", "MB"]);
    let recordings = [400_000, 4_000_000].map(|calls| {
        let machine = machine("").recording();
        machine
            .run(|| (0..calls / 2).fold(launches(Session::first(), 0), |mut step, _| (step(), step).1)())
            .ok();
        (machine, calls)
    });
    VIEWS.iter().for_each(|view| {
        row(view, recordings.iter().flat_map(|(machine, calls)| show(machine, view, *calls)))
    });
}
