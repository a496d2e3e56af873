//! A trace file that is emptied, rotated or shared while it is being written.

use crate::support::*;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

fn empty_trace() {
    std::fs::File::create("trace").unwrap();
}

fn calls(session: Session, numbers: std::ops::Range<usize>) {
    numbers.for_each(|number| _ = status!(clSetKernelArg(session.buffer, number, 0, 0)));
}

/// The numbers of the calls in a trace, which has to parse.
fn numbers(view: &str, trace: &str) -> Vec<usize> {
    let records = if view == "json" { json_lines(trace) } else { serde_json::from_str(trace).unwrap() };
    let mut numbers: Vec<_> = records_of(&records, "clSetKernelArg")
        .iter()
        .map(|record| record["args"]["arg_index"].as_u64().unwrap() as usize)
        .collect();
    numbers.sort();
    numbers
}

fn block_signals() {
    // SAFETY: the set is valid.
    unsafe {
        let mut all = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::sigdelset(&mut all, libc::SIGALRM);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, std::ptr::null_mut());
    }
}

#[test]
fn it_can_be_emptied_under_any_signal_mask_or_handler() {
    extern "C" fn die(_: i32) {
        std::process::abort();
    }
    // SAFETY: the handler is one of this program's, or none.
    let changes: [fn(); 3] = unsafe {
        [
            block_signals,
            || _ = libc::signal(libc::SIGBUS, die as *const () as usize),
            || _ = libc::signal(libc::SIGBUS, libc::SIG_IGN),
        ]
    };
    for (change, view) in
        changes.into_iter().flat_map(|change| ["json", "timeline"].map(|view| (change, view)))
    {
        let trace = Machine::of(&["a"]).trace(view, || {
            let session = Session::first();
            calls(session, 5000..8000);
            change();
            let mask = || {
                std::fs::read_to_string("/proc/thread-self/status")
                    .unwrap()
                    .lines()
                    .find(|line| line.starts_with("SigBlk"))
                    .map(String::from)
            };
            let before = mask();
            empty_trace();
            calls(session, 0..2000);
            assert_eq!(mask(), before);
        });
        assert_eq!(numbers(view, &trace), Vec::from_iter(0..2000));
    }
}

#[test]
fn it_can_be_emptied_again_and_again_by_another_thread() {
    for view in ["json", "timeline"] {
        let trace = Machine::of(&["a"]).trace(view, || {
            let (session, is_over) = (Session::first(), AtomicBool::new(false));
            block_signals();
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    for pause in 0..300 {
                        std::thread::sleep(std::time::Duration::from_micros(pause * 3));
                        empty_trace();
                    }
                    is_over.store(true, Relaxed);
                });
                while !is_over.load(Relaxed) {
                    must!(clFlush(session.queue));
                }
            });
            calls(session, 0..1000);
        });
        assert_eq!(numbers(view, &trace), Vec::from_iter(0..1000));
    }
}

#[test]
fn a_shared_file_that_is_emptied_and_filled_again_loses_no_later_record() {
    let trace = Machine::of(&["a"]).trace("json", || {
        let session = Session::first();
        calls(session, 90_000..93_000);
        empty_trace();
        // The child makes the file longer than the parent knew it, so the parent meets no fault.
        assert!(wait(spawn(|| calls(session, 0..20_000))).success());
        calls(session, 20_000..20_040);
    });
    assert_eq!(numbers("json", &trace), Vec::from_iter(0..20_040));
}

#[test]
fn a_rotated_file_is_left_whole_and_the_new_one_is_taken_up() {
    let machine = Machine::of(&["a"]);
    let trace = machine.trace("json", || {
        let session = Session::first();
        calls(session, 0..1000);
        std::fs::rename("trace", "old").unwrap();
        empty_trace();
        calls(session, 1000..5000);
    });
    let (old, new) = (numbers("json", &machine.read("old")), numbers("json", &trace));
    assert!(new.len() > 3000);
    assert_eq!([old, new].concat(), Vec::from_iter(0..5000));
}

#[test]
fn a_view_is_never_mixed_into_anothers_file() {
    let machine = Machine::of(&["a"]).tracing("timeline");
    let run = |view| machine.with("CLMUX_TRACE", view).run(|| calls(Session::first(), 0..3)).ok().stderr;
    assert_eq!(run("timeline"), "");
    assert_has(&run("json"), "so the trace goes to ");
    assert_has(&run("summary"), "trace.txt");
    assert_eq!(
        [numbers("timeline", &machine.read("trace")), numbers("json", &machine.read("trace.jsonl"))],
        [[0, 1, 2]; 2]
    );
    assert_eq!(calls_in_summary(&machine.read("trace.txt"), "clSetKernelArg"), 3);
}

#[test]
fn the_summary_goes_beside_any_view() {
    let machine = Machine::of(&["a"]);
    let program = || calls(Session::first(), 0..3);
    for view in ["calls", "errors"] {
        let trace = machine.trace(&format!("{view},summary"), program);
        assert_eq!(
            (trace.matches("clSetKernelArg(").count(), calls_in_summary(&trace, "clSetKernelArg")),
            (3, 3)
        );
    }
    for view in ["json", "timeline"] {
        let stderr = machine.tracing(&format!("Summary, {view}")).run(program).ok().stderr;
        assert_eq!(
            (numbers(view, &machine.read("trace")).len(), calls_in_summary(&stderr, "clSetKernelArg")),
            (3, 3)
        );
        let stderr = machine.with("CLMUX_TRACE", format!("{view},summary")).run(program).ok().stderr;
        assert!(numbers(view, &stderr).len() == 3 && stderr.contains("(summary)"), "{stderr}");
    }
}
