//! Nothing is lost: crashes, threads, other processes, and outputs that fail.

use crate::support::*;
use serde_json::Value;
use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Numbered calls, all of which fail so that every view has them.
fn numbered_calls(session: Session, count: usize) {
    (0..count).for_each(|index| {
        assert_eq!(status!(clSetKernelArg(session.buffer, index, 0, 0)), CL_INVALID_KERNEL)
    });
}

/// For each thread, the numbers of its finished calls. It parses the whole trace strictly.
fn numbers(view: &str, trace: &str) -> Vec<Vec<u64>> {
    let from_json = |records: Vec<Value>| {
        let finished = records_of(&records, "clSetKernelArg")
            .into_iter()
            .filter(|record| record.get("dur").is_some() || record["duration_ns"].is_u64());
        finished
            .map(|record| {
                (
                    format!("{} {}", record["thread"], record["tid"]),
                    record["args"]["arg_index"].as_u64().unwrap(),
                )
            })
            .collect()
    };
    let calls: Vec<(String, u64)> = match view {
        "json" => from_json(json_lines(trace)),
        "timeline" => from_json(serde_json::from_str(trace).unwrap()),
        _ => {
            let is_callers = |line: &str| line.starts_with("    | ") || follows_failure(line);
            assert!(
                trace.lines().all(|line| line.matches(") = ").count() == usize::from(!is_callers(line))),
                "{trace}"
            );
            let finished = trace.lines().filter(|line| line.contains("CL_INVALID_KERNEL"));
            let number = |line: &str| {
                line.split("arg_index=").nth(1).unwrap().split(',').next().unwrap().parse().unwrap()
            };
            finished.map(|line| (line.split(' ').nth(1).unwrap().into(), number(line))).collect()
        }
    };
    let mut by_thread = HashMap::<_, Vec<u64>>::new();
    calls.into_iter().for_each(|(thread, number)| by_thread.entry(thread).or_default().push(number));
    by_thread.into_values().collect()
}

fn complete(threads: usize, count: u64) -> Vec<Vec<u64>> {
    vec![(0..count).collect(); threads]
}

const RECORDING: [&str; 4] = ["calls", "errors", "json", "timeline"];

/// Without the line that an emulator adds when its guest crashes.
fn own_lines(stderr: &str) -> String {
    stderr.split_inclusive('\n').filter(|line| !line.starts_with("qemu:")).collect()
}

fn exit_at_once(status: i32) {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}

#[test]
fn every_finished_call_outlives_the_process() {
    let machine = Machine::of(&["a"]);
    let ends: [fn(); 4] = [
        || kill(std::process::id(), libc::SIGSEGV),
        || std::process::abort(),
        || exit_at_once(3),
        || kill(std::process::id(), libc::SIGKILL),
    ];
    for (end, wanted) in ends.into_iter().zip([libc::SIGSEGV, libc::SIGABRT, 3 << 8, libc::SIGKILL]) {
        let program = || {
            numbered_calls(Session::first(), 3000);
            end();
        };
        for view in RECORDING {
            assert_eq!(machine.tracing(view).run(program).status.into_raw() & !0x80, wanted);
            assert_eq!(numbers(view, &machine.read("trace")), complete(1, 3000), "{view}");
        }
        let stderr = own_lines(&machine.with("CLMUX_TRACE", "json").run(program).stderr);
        assert_eq!(numbers("json", &stderr), complete(1, 3000));
    }
}

/// A crash in `clFinish`: the trace's last line, and the wait status.
fn crash(action: &str, view: &str, to_file: bool, prepare: impl FnOnce(Session)) -> (String, Outcome) {
    let machine = Machine::one(Mock::new().line(&format!("on clFinish {action}")));
    let outcome = if to_file { machine.tracing(view) } else { machine.with("CLMUX_TRACE", view) }.run(|| {
        let session = Session::first();
        prepare(session);
        status!(clFinish(session.queue));
    });
    let trace = if to_file { machine.read("trace") } else { outcome.stderr.clone() };
    assert_eq!(trace.matches("clFinish").count(), 1, "{trace}");
    (own_lines(&trace).lines().last().unwrap().into(), outcome)
}

#[test]
fn a_crash_inside_a_driver_shows_the_call_in_flight() {
    let cases =
        [("crash", libc::SIGSEGV), ("abort", libc::SIGABRT), ("exit", 7 << 8), ("kill", libc::SIGKILL)];
    for ((action, wanted), to_file) in cases
        .into_iter()
        .flat_map(|case| [(case, true), (case, false)])
        .filter(|(case, to_file)| *to_file || case.0 != "kill")
    {
        let (line, outcome) = crash(action, "calls", to_file, |_| {});
        assert_eq!(stable_lines(&line), ["a clFinish(command_queue=queue#1) = ? (in flight)"]);
        assert_eq!(outcome.status.into_raw() & !0x80, wanted);
        let record = &json_lines(&crash(action, "json", to_file, |_| {}).0)[0];
        assert!(
            record["in_flight"] == true
                && record["status"].is_null()
                && record["args"]["command_queue"] == "queue#1",
            "{record}"
        );
    }
}

#[test]
fn the_programs_own_handlers_run_as_they_would_untraced() {
    static EARLIER: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn exits(_: i32) {
        write_to(1, "handler\n");
        exit_at_once(42);
    }
    extern "C" fn passes_on(signal: i32) {
        write_to(1, "handler\n");
        install(signal, EARLIER.load(Relaxed));
    }
    fn install(signal: i32, handler: usize) -> usize {
        // SAFETY: the handler is one of the two above, or what this returned before.
        unsafe { libc::signal(signal, handler) }
    }
    for to_file in [false, true] {
        let (_, outcome) =
            crash("crash", "calls", to_file, |_| _ = install(libc::SIGSEGV, exits as *const () as usize));
        assert_eq!((outcome.status.code(), outcome.lines()), (Some(42), vec!["handler"]));
        let (_, outcome) = crash("crash", "calls", to_file, |_| {
            EARLIER.store(install(libc::SIGSEGV, passes_on as *const () as usize), Relaxed)
        });
        assert_eq!((outcome.status.signal(), outcome.lines()), (Some(libc::SIGSEGV), vec!["handler"]));
        let (_, outcome) = crash("crash", "calls", to_file, |session| {
            let earlier = install(libc::SIGSEGV, exits as *const () as usize);
            session.launch();
            install(libc::SIGSEGV, earlier);
        });
        assert_eq!((outcome.status.signal(), outcome.lines()), (Some(libc::SIGSEGV), vec![]));
    }
}

#[test]
fn threads_never_tear_or_lose_a_record() {
    let machine = Machine::one(Mock::new().says(CL_DEVICE_EXTENSIONS, "long ".repeat(400)));
    let program = || {
        let session = Session::first();
        std::thread::scope(|scope| {
            (0..4).for_each(|_| _ = scope.spawn(|| numbered_calls(session, 3000)));
            // These outgrow the room that was kept for them.
            (0..300).for_each(|_| _ = info(Function::clGetDeviceInfo, session.device, CL_DEVICE_EXTENSIONS));
        });
    };
    for view in RECORDING {
        let trace = machine.trace(view, program);
        assert_eq!(numbers(view, &trace), complete(4, 3000), "{view}");
        assert_eq!(
            (trace.matches("CL_DEVICE_EXTENSIONS").count(), trace.contains("flight")),
            (if view == "errors" { 0 } else { 600 }, false),
            "{view}"
        );
    }
    assert_eq!(
        numbers("calls", &machine.with("CLMUX_TRACE", "calls").run(program).ok().stderr),
        complete(4, 3000)
    );
}

/// Only x86-64 copies a piece of a record with one instruction.
#[test]
#[cfg(target_arch = "x86_64")]
fn json_is_valid_wherever_a_kill_lands() {
    // A record with this name in it is copied in several pieces.
    let machine = Machine::new();
    machine.driver(&"long".repeat(50), Mock::new().line("work idle"));
    let rounds = std::env::var("CLMUX_TEST_KILLS").map_or(16, |rounds| rounds.parse().unwrap());
    for (round, view) in (0..rounds).zip(["json", "timeline"].into_iter().cycle()) {
        let outcome = machine.tracing(view).run(|| {
            let session = Session::first();
            std::thread::spawn(move || {
                loop {
                    session.launch()
                }
            });
            std::thread::sleep(std::time::Duration::from_micros(2000 + 37 * (round % 100)));
            kill(std::process::id(), libc::SIGKILL);
        });
        assert_eq!(outcome.status.signal(), Some(libc::SIGKILL));
        numbers(view, &machine.read("trace"));
        machine.with("CLMUX_TRACE", view).with("CLMUX_TRACE_FILE", "trace").run(|| _ = platforms()).ok();
        numbers(view, &machine.read("trace"));
        assert_has(&machine.read("trace"), &format!(":\"{}\"", "long".repeat(50)));
    }
}

#[test]
fn processes_share_a_file_without_loss_or_repeats() {
    for view in RECORDING {
        let machine = Machine::of(&["a"]).tracing(view);
        // One that crashes, one with forked ranks, and one more, as in a script.
        machine.run(|| {
            numbered_calls(Session::first(), 2000);
            std::process::abort();
        });
        machine
            .run(|| {
                let session = Session::first();
                let ranks: Vec<_> = (0..3).map(|_| spawn(|| numbered_calls(session, 2000))).collect();
                numbered_calls(session, 2000);
                assert!(ranks.into_iter().all(|rank| wait(rank).success()));
            })
            .ok();
        machine.run(|| numbered_calls(Session::first(), 2000)).ok();
        let trace = machine.read("trace");
        assert_eq!(numbers(view, &trace), complete(6, 2000), "{view}");
        assert_eq!(trace.matches("clBuildProgram").count(), if view == "errors" { 0 } else { 3 });
    }
}

#[test]
fn a_forked_childs_summary_has_only_its_own_calls() {
    let trace = Machine::of(&["a"]).trace("summary", || {
        let session = Session::first();
        assert!(wait(spawn(|| numbered_calls(session, 5))).success() && wait(spawn(|| {})).success());
    });
    assert_eq!(
        ["clmux: calls of", "clBuildProgram", "clSetKernelArg "].map(|text| trace.matches(text).count()),
        [2, 1, 1],
        "{trace}"
    );
}

#[test]
fn a_file_that_cannot_be_written_gets_one_message() {
    let machine = Machine::of(&["a"]);
    let work = || numbered_calls(Session::first(), 2000);
    let one_message = |outcome: Outcome, cause: &str| {
        let stderr = outcome.ok().stderr;
        assert!(
            stderr.lines().count() == 1
                && stderr.contains("cannot write the trace")
                && stderr.contains(cause),
            "{stderr}"
        );
    };
    for view in VIEWS {
        let to = |path| machine.with("CLMUX_TRACE", view).with("CLMUX_TRACE_FILE", path);
        one_message(to("nowhere/trace").run(work), "No such file");
        one_message(to("lib").run(work), "Is a directory");
        one_message(to("/dev/full").run(work), "No space left");
        let closed_pipe = || {
            let (reader, writer) = std::io::pipe().unwrap();
            redirect(99, &writer);
            platforms();
            drop(reader);
            work();
        };
        one_message(to("/dev/fd/99").run(closed_pipe), "Broken pipe");
    }
    for view in RECORDING {
        let over_quota = || {
            // SAFETY: the limit is valid.
            unsafe {
                libc::setrlimit(libc::RLIMIT_FSIZE, &libc::rlimit { rlim_cur: 50_000, rlim_max: 50_000 })
            };
            work();
        };
        one_message(machine.tracing(view).run(over_quota), "File too large");
        assert!(numbers(view, &machine.read("trace"))[0].len() > 20);
    }
}

#[test]
fn the_program_outlives_a_trace_file_that_is_emptied_or_closed_under_it() {
    let machine = Machine::of(&["a"]);
    let trace = machine.trace("json", || {
        let session = Session::first();
        (0..500).for_each(|_| must!(clFinish(session.queue)));
        std::fs::File::create("trace").unwrap();
        (0..50).for_each(|_| must!(clFinish(session.queue)));
        numbered_calls(session, 2000);
    });
    assert_eq!(numbers("json", &trace), complete(1, 2000));

    let trace = machine.trace("json", || {
        let (session, own) = (Session::first(), std::fs::File::create("own").unwrap());
        (600..800).for_each(|fd| redirect(fd, &own));
        numbered_calls(session, 2000);
    });
    assert_eq!((numbers("json", &trace), machine.read("own")), (complete(1, 2000), String::new()));
}

#[test]
fn a_long_trace_is_whole_and_takes_no_more_of_the_disk_than_its_size() {
    let machine = Machine::of(&["a"]);
    let trace = machine.trace("calls", || numbered_calls(Session::first(), 80_000));
    assert!(trace.len() > 9 << 20 && numbers("calls", &trace) == complete(1, 80_000));
    let used = 512 * machine.path("trace").metadata().unwrap().blocks();
    assert!(used < trace.len() as u64 + (256 << 10), "{used} for {}", trace.len());
}

#[test]
fn a_trace_moves_to_a_new_file_of_its_name_once_the_old_one_is_closed() {
    let trace = Machine::of(&["a"]).trace("json", || {
        let session = Session::first();
        std::fs::rename("trace", "old").unwrap();
        let own = std::fs::File::create("own").unwrap();
        (600..800).for_each(|fd| redirect(fd, &own));
        (0..50).for_each(|_| must!(clFinish(session.queue)));
        numbered_calls(session, 2000);
    });
    assert_eq!(numbers("json", &trace), complete(1, 2000));
}

#[test]
fn calls_from_callbacks_thread_destructors_and_exit_handlers_are_traced() {
    static QUEUE: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn flush() {
        must!(clFlush(QUEUE.load(Relaxed)));
    }
    extern "C" fn at_thread_end(_: *mut libc::c_void) {
        flush();
    }
    let machine = Machine::of(&["a"]);
    for view in ["calls", "json", "timeline", "summary"] {
        let trace = machine.trace(view, || {
            at_exit(flush);
            let session = Session::first();
            QUEUE.store(session.queue, Relaxed);
            must!(clSetEventCallback(
                create!(clCreateUserEvent(session.context)).unwrap(),
                0,
                flush as *const () as usize,
                0
            ));
            let worker = std::thread::spawn(move || {
                session.launch();
                let mut key = 0;
                // SAFETY: the key is writable; its value only has to be other than NULL.
                unsafe {
                    _ = (
                        libc::pthread_key_create(&mut key, Some(at_thread_end)),
                        libc::pthread_setspecific(key, std::ptr::dangling()),
                    )
                };
            });
            worker.join().unwrap();
        });
        assert_eq!(
            if view == "summary" {
                calls_in_summary(&trace, "clFlush")
            } else {
                trace.matches("clFlush").count()
            },
            3,
            "{trace}"
        );
    }
}
