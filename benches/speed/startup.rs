//! Start-up as a whole process, and the command beside `clinfo`.

use crate::support::*;
use crate::{Options, header, median, row};
use std::process::{Command, Stdio};
use std::time::Instant;

/// Milliseconds, and the peak memory in MB. Not a number if the command fails.
pub fn once(command: &mut Command) -> [f64; 2] {
    let start = Instant::now();
    let Ok(child) = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn() else { return [f64::NAN; 2] };
    // SAFETY: the zeroed usage is only integers, and both outputs are writable.
    let (status, usage) = unsafe {
        let (mut status, mut usage) = (0, std::mem::zeroed::<libc::rusage>());
        libc::wait4(child.id() as i32, &mut status, 0, &mut usage);
        (status, usage)
    };
    if status == 0 {
        [start.elapsed().as_secs_f64() * 1e3, usage.ru_maxrss as f64 / 1024.0]
    } else {
        [f64::NAN; 2]
    }
}

/// Each command's median time and memory, over rounds in which they take turns.
fn in_turn(commands: &mut [Command], rounds: usize) -> [Vec<f64>; 2] {
    let runs: Vec<Vec<_>> = (0..=rounds).map(|_| commands.iter_mut().map(once).collect()).skip(1).collect();
    [0, 1].map(|figure| {
        (0..commands.len())
            .map(|index| median(runs.iter().map(|round| round[index][figure]).collect()))
            .collect()
    })
}

fn peak(memory: Vec<f64>) {
    row(
        "the same, peak MB over the least",
        memory.iter().map(|own| own - memory.iter().copied().fold(f64::INFINITY, f64::min)),
    );
}

pub fn run(options: &Options) {
    let under_each = |machine: &Machine, program: &dyn Fn(&Machine) -> Command, rounds| {
        let machine = machine.with("OCL_ICD_VENDORS", machine.path("system"));
        in_turn(
            &mut options
                .loaders
                .iter()
                .map(|(_, loader)| program(&machine.under(loader)))
                .collect::<Vec<_>>(),
            rounds,
        )
    };
    let clinfo = |machine: &Machine, args: &[&str]| {
        let mut command = machine.command("clinfo");
        command.args(args);
        command
    };
    header(
        "Start-up, as a whole process",
        ["Case"].into_iter().chain(options.loaders.iter().map(|(name, _)| name.as_str())),
    );
    let real = four_drivers();
    let client = real.compile("list.c", "list", &[]);
    let [times, memory] = under_each(&real, &|machine| clinfo(machine, &["-l"]), 41);
    row("`clinfo -l`, four real drivers, ms", times);
    peak(memory);
    let [times, memory] = under_each(&real, &|machine| machine.command(&client), 41);
    row("platforms only, four real drivers, ms", times);
    peak(memory);
    let [times, memory] =
        under_each(&real.with("OCL_ICD_PLATFORM_SORT", "none"), &|machine| machine.command(&client), 41);
    row("platforms only, `OCL_ICD_PLATFORM_SORT=none`, ms", times);
    peak(memory);
    for count in [0, 200, 2000] {
        let machine = Machine::of(&["a"]);
        for index in 0..count {
            let library =
                if index % 2 == 0 { "lib/liba.so".into() } else { format!("lib/missing{index}.so") };
            machine.manifest(&format!("system/m{index}.icd"), &machine.path(library));
        }
        let [times, _] = under_each(&machine, &|machine| machine.command(&client), 21);
        row(&format!("one mock and {count} more manifests, ms"), times);
    }

    header(
        "The command beside `clinfo`, four real drivers",
        ["Case", "clmux, ms", "clinfo, ms", "clmux / clinfo"],
    );
    for (subcommand, args, rounds) in [("list", &["-l"][..], 41), ("doctor", &[], 5)] {
        let real = real.with("OCL_ICD_VENDORS", real.path("system"));
        let [times, _] =
            in_turn(&mut [real.clmux(&[subcommand]), clinfo(&real.under(ocl_icd()), args)], rounds);
        row(&format!("`clmux {subcommand}`"), [times[0], times[1], times[0] / times[1]]);
    }
}
