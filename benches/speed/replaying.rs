//! `clmux replay` and `clmux compare`, beside the programs that they run again.

use crate::startup::once;
use crate::support::*;
use crate::{Options, header, row};

/// The least milliseconds of the program, its recording, its replay and its comparison, and the last two as ratios.
fn measure(machine: &Machine, program: &[&str]) -> [f64; 6] {
    let lines = [
        [&["run", "--"], program].concat(),
        [&["record", "--force", "-o", "run", "--"], program].concat(),
        vec!["replay", "run"],
        vec!["compare", "--on", "pocl", "run"],
    ];
    let rounds: Vec<_> =
        (0..4).map(|_| lines.each_ref().map(|line| once(&mut machine.clmux(line))[0])).collect();
    let [plain, record, replay, compare] =
        [0, 1, 2, 3].map(|at| rounds.iter().map(|round| round[at]).fold(f64::NAN, f64::min));
    // A comparison needs three replays: the reference, the reference with another fill, and the other device.
    [plain, record, replay, compare, replay / plain, compare / (3.0 * replay)]
}

pub fn run(_: &Options) {
    header(
        "Whole processes on PoCL, ms",
        [
            "Program",
            "Alone",
            "`record`",
            "`replay`",
            "`compare`",
            "`replay` / alone",
            "`compare` / 3 replays",
        ],
    );
    let machine = pocl();
    machine.compile("launches.c", "launches", &[]);
    for count in [5_000, 50_000] {
        let source = "kernel void k(global float *x, global float *y) { y[get_global_id(0)] = x[get_global_id(0)] += 1; }";
        row(
            &format!("{count} launches on 64 KiB"),
            measure(&machine, &[vec!["./launches", source], vec!["k"; count]].concat()),
        );
    }
    let ffmpeg = "ffmpeg -v error -init_hw_device opencl=d:0.0 -filter_hw_device d -f lavfi -i testsrc2=s=1280x720:d=1 \
                  -vf format=yuv420p,hwupload,transpose_opencl,hwdownload,format=yuv420p -f null -";
    row("ffmpeg, 25 frames of 720p", measure(&machine, &ffmpeg.split_whitespace().collect::<Vec<_>>()));
}
