//! Watching changes nothing: seeded programs run on real drivers, plain and under the observers.
//!
//! `CLMUX_TEST_SEED` is the first seed, and `CLMUX_TEST_CASES` says how many programs each test runs.

mod actor;
mod faults;
mod objects;
mod steps;

use crate::support::*;
use actor::Actor;
use faults::{Fault, Moment};
use objects::{Random, Touch, World};
use std::sync::Arc;

const ROUNDS: usize = 4;
const STEPS_IN_A_ROUND: usize = 40;

fn seeds(usual_count: u64) -> std::ops::Range<u64> {
    let number = |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let first = number("CLMUX_TEST_SEED", 1);
    first..first + number("CLMUX_TEST_CASES", usual_count)
}

fn shares_arguments(seed: u64) -> bool {
    seed.is_multiple_of(3)
}

/// Runs the program of a seed, which prints all that it sees. `between` is called with the number of each round that has
/// ended, and once more when all memory has been read and released.
fn program(seed: u64, rounds: usize, mut between: impl FnMut(usize, &mut [Actor])) {
    let mut random = Random(seed);
    // Forks would take most of a long program's time.
    let world =
        Arc::new(World { forks: rounds <= ROUNDS, ..World::new(&mut random, shares_arguments(seed)) });
    let mut actors: Vec<_> = (0..1 + seed % 4).map(|_| Actor::new(&world, Random(random.next()))).collect();
    for round in 0..rounds {
        std::thread::scope(|scope| {
            for actor in &mut actors {
                let thread = scope.spawn(|| {
                    (0..STEPS_IN_A_ROUND).for_each(|_| actor.step());
                    actor.come_to_rest();
                });
                // rusticl keeps a queue locked while a thread waits for it, so another may never reach its user event.
                (!world.is_pocl).then(|| thread.join().unwrap());
            }
        });
        // Each hands a memory on to the next, with its commands in flight.
        let mut handed: Vec<_> = actors.iter_mut().map(|actor| actor.memories.remove(0)).collect();
        handed.rotate_left(1);
        actors.iter_mut().zip(handed).for_each(|(actor, memory)| actor.memories.push(memory));
        between(round, &mut actors);
        actors.iter_mut().for_each(|actor| say!("{}", std::mem::take(&mut actor.log).join("\n")));
    }
    for actor in &mut actors {
        while let Some(last) = actor.memories.len().checked_sub(1) {
            actor.transfer(Touch {
                memory: last,
                part: 0..actor.memories[last].numbers.len(),
                writes: false,
            });
            actor.remove_memory(last);
        }
        actor.wait_for_all();
        say!("{}", actor.log.join("\n"));
    }
    between(rounds, &mut actors);
}

type Setting = (&'static str, &'static str);

const DEEP: Setting = ("CLMUX_CHECK", "deep,strict");
const DEVICE_TIME: Setting = ("CLMUX_TRACE_DEVICE", "1");
const RECORD: Setting = ("CLMUX_RECORD", "recording");
const EVERYTHING: [Setting; 4] = [("CLMUX_TRACE", "calls,summary"), DEVICE_TIME, DEEP, RECORD];

/// Each observer alone, all of them together, and some mixtures.
fn ways_of_watching(seed: u64) -> Vec<Vec<Setting>> {
    let mut ways: Vec<_> = VIEWS.map(|view| vec![("CLMUX_TRACE", view)]).into();
    ways.extend([vec![("CLMUX_CHECK", "strict")], vec![DEEP], vec![RECORD], EVERYTHING.into()]);
    let mut random = Random(!seed);
    for _ in 0..2 {
        let view = ("CLMUX_TRACE", VIEWS[random.below(VIEWS.len())]);
        let check = [DEEP, ("CLMUX_CHECK", "strict")][random.below(2)];
        ways.push([view, check, RECORD, DEVICE_TIME].into_iter().filter(|_| !random.one_in(3)).collect());
    }
    ways
}

fn watching(machine: &Machine, way: &[Setting]) -> Machine {
    ["trace", "recording"].into_iter().for_each(|file| _ = std::fs::remove_file(machine.path(file)));
    let machine = machine.with("CLMUX_TRACE_FILE", "trace");
    way.iter().fold(machine, |machine, (variable, value)| machine.with(variable, value))
}

/// The first lines of clmux's messages, except for the warnings that the program of this seed may draw.
fn messages(outcome: &Outcome, seed: u64) -> Vec<&str> {
    let is_excused = |line: &&str| {
        shares_arguments(seed)
            && line.starts_with("clmux: check: warning: ")
            && line.contains("nothing orders the two")
    };
    outcome.stderr.lines().filter(|line| line.starts_with("clmux: ") && !is_excused(line)).collect()
}

fn assert_watching_changes_nothing(machine: &Machine, seed: u64) {
    let run = |way: &[Setting]| {
        let outcome = watching(machine, way).run(|| program(seed, ROUNDS, |_, _| {}));
        let is_clean = outcome.status.success() && messages(&outcome, seed).is_empty();
        assert!(is_clean, "seed {seed} under {way:?}: {}\n{}", outcome.status, outcome.stderr);
        outcome
    };
    let plain = run(&[]);
    assert!(plain.stdout.matches("numbers: ").count() > ROUNDS, "{}", plain.stdout);
    for way in ways_of_watching(seed) {
        let watched = run(&way);
        let difference = plain.stdout.lines().zip(watched.stdout.lines()).find(|(one, other)| one != other);
        assert_eq!(
            (difference, plain.lines().len()),
            (None, watched.lines().len()),
            "seed {seed} under {way:?}"
        );
        if way.contains(&RECORD) {
            let replay = outcome(&mut machine.clmux(&["replay", "recording"]));
            let is_exact = replay.status.success() && replay.stdout.contains("all exactly as recorded");
            if !is_exact {
                let kept = format!("{}/generated-{seed}.clmux", env!("CARGO_TARGET_TMPDIR"));
                std::fs::copy(machine.path("recording"), &kept).unwrap();
                println!("the recording is in {kept}");
            }
            assert!(is_exact && replay.stderr.is_empty(), "seed {seed} under {way:?}: {replay:?}");
        }
    }
}

fn assert_is_found(machine: &Machine, seed: u64, fault: &Fault) {
    let outcome = watching(machine, [&[DEEP][..], &EVERYTHING][seed as usize / 4 % 2]).run(|| {
        program(seed, 2, |round, actors| {
            if round == if fault.moment == Moment::End { 2 } else { 0 } {
                actors.iter_mut().filter(|_| fault.moment == Moment::Rest).for_each(Actor::wait_for_all);
                (fault.make)(&mut actors[0]);
            }
        })
    });
    let is_found = matches!(messages(&outcome, seed)[..], [finding, total]
        if finding.contains(fault.finding) && !finding.contains("warning") && total.contains("calls refused"));
    assert!(
        is_found && outcome.status.code() == Some(1),
        "seed {seed}, {:?}: {}\n{}",
        fault.finding,
        outcome.status,
        outcome.stderr
    );
}

#[test]
#[ignore = "needs real drivers"]
fn watching_changes_nothing_on_pocl() {
    seeds(3).for_each(|seed| assert_watching_changes_nothing(&pocl(), seed));
}

#[test]
#[ignore = "needs real drivers"]
fn watching_changes_nothing_on_rusticl() {
    seeds(1).for_each(|seed| assert_watching_changes_nothing(&rusticl(), seed));
}

#[test]
#[ignore = "needs real drivers"]
fn a_planted_fault_draws_its_finding_and_no_other() {
    for seed in seeds(faults::ALL.len() as u64) {
        assert_is_found(&pocl(), seed, &faults::ALL[seed as usize % faults::ALL.len()]);
    }
}

/// The observers remember the latest released objects, freed SVM and recorded blocks. This makes more of each than they keep.
fn fill_what_is_remembered(actor: &Actor) {
    let context = actor.world.context.0;
    let events: Vec<_> = (0..70_000).map(|_| actor.world.user_event()).collect();
    events.iter().for_each(|event| must!(clSetUserEventStatus(event.0, CL_COMPLETE)));
    let allocations: Vec<_> =
        (0..70_000).map(|_| call!(clSVMAlloc(context, CL_MEM_READ_WRITE, 4, 0))).collect();
    allocations.into_iter().for_each(|address| _ = call!(clSVMFree(context, address)));
    for number in 0..240_000u64 {
        must!(clReleaseMemObject(
            create!(clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, 8, &number)).unwrap()
        ));
    }
}

#[test]
#[ignore = "slow: runs a long program"]
fn slow_the_observers_memory_stops_growing() {
    const ROUNDS: usize = 240;
    let growth = |way: &[Setting]| {
        let outcome = watching(&pocl(), way).with("CLMUX_TRACE_FILE", "/dev/null").run(|| {
            // SAFETY: it takes a number. The usual limit is too short on a busy machine.
            unsafe { libc::alarm(900) };
            program(7, ROUNDS + 1, |round, actors| {
                if round == 0 {
                    fill_what_is_remembered(&actors[0]);
                }
                if round % (ROUNDS / 2) == 0 {
                    actors.iter_mut().for_each(Actor::wait_for_all);
                    // SAFETY: it has no arguments.
                    let heap = unsafe { libc::mallinfo2() };
                    say!("heap {}", heap.uordblks + heap.hblkhd);
                }
            })
        });
        assert!(outcome.status.success(), "{way:?}: {}\n{}", outcome.status, outcome.stderr);
        let sizes = outcome.stdout.lines().filter_map(|line| line.strip_prefix("heap ")?.parse().ok());
        let [_, middle, end] = sizes.collect::<Vec<i64>>()[..] else { panic!("{}", outcome.stderr) };
        end - middle
    };
    let plain = growth(&[]);
    for way in [&EVERYTHING[..3], &[RECORD]] {
        let more = growth(way) - plain;
        println!("{way:?}: {more} bytes more than the plain run's {plain}");
        assert!(more < 512 << 10, "{way:?}: {more} bytes");
    }
}
