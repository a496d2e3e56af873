//! The summary of a process that a signal ends.

use crate::support::*;
use std::os::unix::process::ExitStatusExt;

#[test]
fn the_summary_is_printed_and_the_program_ends_as_it_would_have() {
    let machine = Machine::of(&["a"]);
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGSEGV, libc::SIGABRT] {
        let program = || {
            // SAFETY: a shell may have started the tests with this signal ignored.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
            let session = Session::first();
            (0..7).for_each(|_| session.launch());
            // SAFETY: `raise` has no preconditions.
            unsafe { libc::raise(signal) };
        };
        let (to_stderr, to_file) =
            (machine.with("CLMUX_TRACE", "summary").run(program), machine.tracing("summary").run(program));
        assert_eq!([to_stderr.status.signal(), to_file.status.signal()], [Some(signal); 2]);
        assert_eq!(
            [to_stderr.stderr, machine.read("trace")]
                .map(|text| calls_in_summary(&text, "clEnqueueNDRangeKernel")),
            [7; 2]
        );
    }
}

#[test]
fn a_program_that_handles_the_signal_runs_on_and_no_call_is_counted_twice() {
    extern "C" fn handle(_: i32) {
        write_to(1, "handled\n");
    }
    let outcome = Machine::of(&["a"])
        .with("CLMUX_TRACE", "summary")
        .run(|| {
            // SAFETY: the handler is this program's, and its small stack stays. `raise` has no preconditions.
            unsafe {
                let stack = vec![0u8; 16 << 10].leak();
                libc::sigaltstack(
                    &libc::stack_t { ss_sp: stack.as_mut_ptr().cast(), ss_flags: 0, ss_size: stack.len() },
                    std::ptr::null_mut(),
                );
                let action = libc::sigaction {
                    sa_sigaction: handle as *const () as usize,
                    sa_flags: libc::SA_ONSTACK,
                    ..std::mem::zeroed()
                };
                libc::sigaction(libc::SIGINT, &action, std::ptr::null_mut());
                let session = Session::first();
                session.launch();
                libc::raise(libc::SIGINT);
                (0..2).for_each(|_| session.launch());
            }
        })
        .ok();
    assert_eq!(
        (outcome.lines(), calls_in_summary(&outcome.stderr, "clEnqueueNDRangeKernel")),
        (vec!["handled"], 3)
    );
    assert_has(&outcome.stderr, "since the signal");
}

#[test]
fn a_crash_inside_a_driver_gets_the_summary_too() {
    let outcome = Machine::one(Mock::new().line("on clFinish crash"))
        .with("CLMUX_TRACE", "summary")
        .run(|| _ = status!(clFinish(Session::first().queue)));
    assert_eq!(
        (outcome.status.signal(), calls_in_summary(&outcome.stderr, "clBuildProgram")),
        (Some(libc::SIGSEGV), 1)
    );
}
