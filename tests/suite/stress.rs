//! Soaks, sanitizers and memory.

use crate::support::*;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The process's memory that is not backed by a file, in KiB.
fn own_memory() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    status.split_once("RssAnon:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
}

/// Makes, uses and releases a few objects, with a callback that calls back in. That is ten calls.
fn cycle(session: Session) {
    extern "C" fn on_event(event: usize, _: i32, _: usize) {
        must!(clRetainEvent(event));
        must!(clReleaseEvent(event));
    }
    let buffer = create!(clCreateBuffer(session.context, 0, 8, 0)).unwrap();
    let event = Session { buffer, ..session }.launch_with_event();
    must!(clSetEventCallback(event, 0, on_event as *const () as usize, 0));
    assert_eq!(status!(clFlush(0)), CL_INVALID_COMMAND_QUEUE);
    must!(clWaitForEvents(1, &event));
    must!(clReleaseEvent(event));
    must!(clReleaseMemObject(buffer));
}

/// Runs `work` with a kernel of its own, since threads cannot share the arguments of one.
fn with_own_kernel(session: Session, work: impl FnOnce(Session)) {
    let kernel = create!(clCreateKernel(session.program, c"triple")).unwrap();
    work(Session { kernel, ..session });
    must!(clReleaseKernel(kernel));
}

fn soak(machine: &Machine, waves: usize, cycles: usize) {
    const THREADS: usize = 8;
    ["a", "b"].iter().for_each(|name| _ = machine.driver(name, Mock::new()));
    machine.driver("c", Mock::new().line("icd2"));
    for view in VIEWS {
        let outcome = machine.tracing(view).run(|| {
            let sessions = Session::all();
            let wave = || {
                let is_over = AtomicBool::new(false);
                std::thread::scope(|scope| {
                    let forker = scope.spawn(|| {
                        while !is_over.load(Relaxed) {
                            assert!(
                                wait(spawn(|| must!(clReleaseEvent(
                                    create!(clCreateUserEvent(sessions[0].context)).unwrap()
                                ))))
                                .success()
                            );
                        }
                    });
                    let workers: Vec<_> = (0..THREADS)
                        .map(|_| {
                            scope.spawn(|| {
                                sessions
                                    .iter()
                                    .cycle()
                                    .take(cycles)
                                    .for_each(|session| with_own_kernel(*session, cycle))
                            })
                        })
                        .collect();
                    workers.into_iter().for_each(|worker| worker.join().unwrap());
                    is_over.store(true, Relaxed);
                    forker.join().unwrap();
                });
                own_memory()
            };
            let memory: Vec<usize> = (0..waves).map(|_| wave()).collect();
            assert!(memory[waves - 1] < memory[waves / 2] + 2048, "{memory:?}");
            sessions.into_iter().for_each(Session::release);
        });
        let (stderr, trace) = (outcome.ok().stderr, machine.read("trace"));
        assert!(
            stderr.lines().all(|line| line.starts_with("    ") || line.contains("used after a fork")),
            "{stderr}"
        );
        let flushes = match view {
            "json" => trace.lines().filter(|line| json_lines(line)[0]["call"] == "clFlush").count(),
            "timeline" => serde_json::from_str::<serde::de::IgnoredAny>(&trace)
                .map(|_| trace.matches("\"name\":\"clFlush\"").count())
                .unwrap(),
            "summary" => calls_in_summary(&trace, "clFlush"),
            _ => trace
                .lines()
                .filter(|line| {
                    line.contains(" loader clFlush(command_queue=NULL) = CL_INVALID_COMMAND_QUEUE")
                })
                .count(),
        };
        assert_eq!(flushes, waves * THREADS * cycles, "{view}");
    }
}

#[test]
fn threads_forks_and_callbacks_under_every_view() {
    soak(&Machine::new(), 4, 60);
}

fn with_checks_and_device_time() -> Machine {
    Machine::new().with("CLMUX_CHECK", "strict").with("CLMUX_TRACE_DEVICE", "1")
}

#[test]
fn the_same_soak_with_checks_and_device_time() {
    soak(&with_checks_and_device_time(), 4, 60);
}

#[test]
fn a_child_can_call_although_a_thread_of_its_parent_was_listing_the_libraries() {
    /// Keeps the dynamic linker's lock from the first meeting to the second.
    unsafe extern "C" fn hold(_: *mut libc::dl_phdr_info, _: usize, _: *mut libc::c_void) -> i32 {
        (0..2).for_each(|_| _ = MEETING.wait());
        1
    }
    static MEETING: std::sync::Barrier = std::sync::Barrier::new(2);

    // Neither slot plainly holds one of the driver's functions, so each is vetted at its first call.
    let machine = Machine::one(Mock::new().line("slot clFlush data").line("slot clFinish sched_yield"));
    let program = || {
        let session = Session::first();
        // SAFETY: `hold` has the callback's type, and uses no argument.
        let lister =
            std::thread::spawn(|| unsafe { libc::dl_iterate_phdr(Some(hold), std::ptr::null_mut()) });
        MEETING.wait();
        let child = spawn(|| {
            assert_eq!(status!(clFlush(session.queue)), CL_INVALID_OPERATION);
            assert_eq!(status!(clFinish(session.queue)), CL_SUCCESS);
        });
        MEETING.wait();
        lister.join().unwrap();
        assert!(wait(child).success());
    };
    machine.run(program).ok();
}

#[test]
fn the_checks_stay_exact_while_threads_reuse_addresses_and_old_objects_are_forgotten() {
    // Together the threads go through twice as many addresses as are remembered.
    const BATCH: usize = 35_000;
    let outcome = Machine::one(Mock::new()).with("CLMUX_CHECK", "1").run(|| {
        let session = Session::first();
        let work = |session: Session| {
            for size in [BATCH, 10, BATCH, 1000, BATCH] {
                let made = |_| create!(clCreateBuffer(session.context, 0, 8, 0)).unwrap();
                for buffer in (0..size).map(made).collect::<Vec<_>>() {
                    must!(clReleaseEvent(Session { buffer, ..session }.launch_with_event()));
                    must!(clReleaseMemObject(buffer));
                }
            }
        };
        std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| with_own_kernel(session, work))));
        create!(clCreateBuffer(session.context, 0, 77, 0)).unwrap();
        let other = Session::first();
        session.release();
        assert_eq!(status!(clFlush(session.queue)), CL_INVALID_COMMAND_QUEUE);
        other.release();
    });
    let stderr = outcome.ok().stderr;
    let buffers = 4 * (3 * BATCH + 1010) + 2;
    assert_has(&stderr, &format!("leaked buffer#{buffers}, 77 bytes"));
    assert_has(&stderr, "calls refused: 1; objects leaked: 1");
}

#[test]
#[ignore = "slow: a longer soak"]
fn slow_a_long_soak() {
    soak(&with_checks_and_device_time(), 24, 500);
}

#[test]
#[ignore = "slow: 100 million calls"]
fn slow_memory_follows_the_live_objects_over_100_million_calls() {
    let machine = Machine::one(Mock::new().line("work idle"));
    let outcome = machine.tracing("calls").run(|| {
        let session = Session::first();
        let (create, release) = (export(Function::clCreateUserEvent), export(Function::clReleaseEvent));
        let mut memory = Vec::new();
        for _ in 0..100 {
            for _ in 0..500_000 {
                let event = invoke_at(create, Function::clCreateUserEvent, &[session.context as u64, 0]);
                invoke_at(release, Function::clReleaseEvent, &[event as u64]);
            }
            memory.push(own_memory());
            // The whole trace would take 11 GB.
            assert!(std::fs::metadata("trace").unwrap().len() > 50_000_000);
            std::fs::File::create("trace").unwrap();
        }
        say!("{} KiB after a million calls, {} KiB after 100 million", memory[0], memory[99]);
        assert!(memory[99] <= memory[0] + 256, "{memory:?}");
    });
    println!("{}", outcome.ok().stdout);
}

/// Runs a threaded C program on mocks, with nothing on and under each view.
fn is_clean(flags: &[&str], prefix: &str) {
    let machine = Machine::of(&["a"]);
    machine.driver("b", Mock::new().line("icd2"));
    machine.compile("compute.c", "compute", flags);
    machine.write("mocks", "called_from_lib:liba.so\ncalled_from_lib:libb.so\n");
    let observed = VIEWS.map(|view| format!("--trace={view} -o trace.{view} --device-time --check=strict"));
    for flags in observed.iter().map(String::as_str).chain(["", "--trace"]) {
        let outcome = machine.shell(&format!("clmux run {flags} {prefix} ./compute 4")).ok();
        assert_eq!(outcome.lines().len(), 8);
        assert_lacks(&outcome.stderr, "==");
    }
}

#[test]
#[ignore = "needs the sanitizers' runtimes"]
fn address_sanitizer_reports_nothing() {
    is_clean(&["-fsanitize=address"], "");
}

#[test]
#[ignore = "needs the sanitizers' runtimes"]
fn thread_sanitizer_reports_nothing() {
    // It cannot see the mock's own atomics. It also needs the address space laid out as older kernels did.
    is_clean(&["-fsanitize=thread"], "setarch -R env TSAN_OPTIONS=suppressions=mocks");
}

#[test]
#[ignore = "slow: needs valgrind"]
fn slow_valgrind_reports_nothing() {
    is_clean(&[], "valgrind -q --error-exitcode=9 --leak-check=full");
}
