//! What `CLMUX_CHECK=deep` costs: in real programs, on tiny launches beside Oclgrind, and as the work grows.

use crate::startup::once;
use crate::support::*;
use crate::{Options, figures, header, median, row};
use std::process::Command;
use std::time::Instant;

fn deep(machine: &Machine) -> Machine {
    machine.with("CLMUX_CHECK", "deep,!leaks")
}

fn usage(whose: i32) -> libc::rusage {
    // SAFETY: the zeroed usage is only integers, and it is writable.
    unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(whose, &mut usage);
        usage
    }
}

/// The seconds that `work` takes: on all processors together, and by the clock.
fn seconds(whose: i32, work: impl FnOnce()) -> [f64; 2] {
    let used = || {
        let usage = usage(whose);
        [usage.ru_utime, usage.ru_stime]
            .map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6)
            .iter()
            .sum::<f64>()
    };
    let (before, start) = (used(), Instant::now());
    work();
    [used() - before, start.elapsed().as_secs_f64()]
}

/// The median of each figure on each machine, over rounds in which they take turns. A first round fills the caches.
fn in_turn<const N: usize>(
    machines: [&Machine; N],
    rounds: usize,
    measure: impl Fn(&Machine) -> [f64; 2],
) -> [[f64; 2]; N] {
    let runs = Vec::from_iter((0..=rounds).map(|_| machines.map(&measure)));
    std::array::from_fn(|at| {
        [0, 1].map(|figure| median(runs[1..].iter().map(|run| run[at][figure]).collect()))
    })
}

fn line(machine: &Machine, words: &str) -> Command {
    let mut words = words.split_whitespace();
    let mut command = machine.command(words.next().unwrap());
    command.args(words);
    command
}

type Program = fn(&Machine) -> Command;

const PROGRAMS: [(&str, Program); 5] = [
    ("hashcat", hashcat),
    ("ffmpeg", |machine| {
        line(
            machine,
            "ffmpeg -init_hw_device opencl=d:0.0 -filter_hw_device d -f lavfi -i testsrc=s=640x360:d=2
             -vf format=yuv420p,hwupload,avgblur_opencl=3,hwdownload,format=yuv420p -f null -",
        )
    }),
    ("CLBlast", |machine| line(machine, "clblast_test_xgemv -q")),
    ("clpeak", |machine| line(machine, "clpeak --global-bandwidth")),
    ("PyOpenCL", |machine| {
        let mut command =
            machine.with("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR")).command("/usr/bin/python3");
        command.arg(client_source("algorithms.py"));
        command
    }),
];

fn programs(options: &Options) {
    header("Real programs on PoCL", ["Program", "CPU, s", "Under deep", "Added, %", "Added by the clock, %"]);
    let (machine, mut added) = (pocl(), Vec::new());
    for (name, program) in PROGRAMS.into_iter().filter(|(name, _)| name.contains(&options.only)) {
        let [plain, watched] = in_turn([&machine, &deep(&machine)], 3, |machine| {
            seconds(libc::RUSAGE_CHILDREN, || {
                assert!(once(&mut program(machine))[0].is_finite(), "{name} failed")
            })
        });
        let percent = [0, 1].map(|figure| 100.0 * (watched[figure] / plain[figure] - 1.0));
        row(name, [plain[0], watched[0], percent[0], percent[1]]);
        added.push(percent);
    }
    let mean = |figure: usize| added.iter().map(|percent| percent[figure]).sum::<f64>() / added.len() as f64;
    row("Mean", [f64::NAN, f64::NAN, mean(0), mean(1)]);
}

/// For launches of `items` work-items that go round the buffers, with a wait after every thousand: the microseconds
/// of each as `seconds` gives them, and the peak memory in MB.
fn launch(machine: &Machine, launches: usize, items: usize, buffers: usize) -> Vec<f64> {
    let outcome = machine.run(|| {
        let (session, data) = (Session::first(), vec![1u32; items]);
        let make =
            |_| create!(clCreateBuffer(session.context, CL_MEM_COPY_HOST_PTR, 4 * items, &data[..])).unwrap();
        let buffers = Vec::from_iter((0..buffers).map(make));
        let run = |count| {
            for (done, buffer) in (1..=count).zip(buffers.iter().cycle()) {
                must!(clSetKernelArg(session.kernel, 0, 8, buffer));
                must!(clEnqueueNDRangeKernel(session.queue, session.kernel, 1, 0, &items, &64usize, 0, 0, 0));
                if done % 1000 == 0 || done == count {
                    must!(clFinish(session.queue));
                }
            }
        };
        run(1);
        seconds(libc::RUSAGE_SELF, || run(launches))
            .iter()
            .for_each(|all| say!("{}", all * 1e6 / launches as f64));
        say!("{}", usage(libc::RUSAGE_SELF).ru_maxrss as f64 / 1024.0);
    });
    figures(outcome.ok())
}

fn launches() {
    header(
        "Launches on PoCL: microseconds of CPU each",
        ["Launch", "Plain", "Under deep", "Factor", "Factor by the clock", "Oclgrind", "Factor"],
    );
    let (machine, oclgrind) = (pocl(), oclgrind());
    let cases = [
        ("64 work-items, the same buffer", 20_000, 64, 1),
        ("64 work-items, two buffers in turn", 20_000, 64, 2),
        ("65,536 work-items, two buffers in turn", 2000, 1 << 16, 2),
    ];
    for (name, count, items, buffers) in cases {
        let times = |machine: &Machine, count| *launch(machine, count, items, buffers).first_chunk().unwrap();
        let [plain, watched] = in_turn([&machine, &deep(&machine)], 7, |machine| times(machine, count));
        let [simulated, _] = times(&oclgrind, count / 200);
        row(
            name,
            [
                plain[0],
                watched[0],
                watched[0] / plain[0],
                watched[1] / plain[1],
                simulated,
                simulated / plain[0],
            ],
        );
    }
}

fn growth() {
    header("Growth on PoCL", ["Launches, buffers", "Added CPU for each launch, us", "Added peak memory, MB"]);
    let machine = pocl();
    for (launches, buffers) in [(20_000, 1000), (200_000, 1000), (20_000, 10_000), (200_000, 10_000)] {
        let [plain, watched] = in_turn([&machine, &deep(&machine)], 3, |machine| {
            let figures = launch(machine, launches, 64, buffers);
            [figures[0], figures[2]]
        });
        row(&format!("{launches}, {buffers}"), [0, 1].map(|figure| watched[figure] - plain[figure]));
    }
}

pub fn run(options: &Options) {
    if "launches".contains(&options.only) {
        launches();
    }
    if "growth".contains(&options.only) {
        growth();
    }
    if PROGRAMS.iter().any(|(name, _)| name.contains(&options.only)) {
        programs(options);
    }
}
