//! Failures and findings say where in the program they come from.

use crate::support::*;
use std::time::{Duration, Instant};

#[test]
fn a_failed_call_is_followed_by_its_callers_in_every_view() {
    let (machine, fail) = (Machine::of(&["a"]), || _ = status!(clFinish(0)));
    let program = std::env::current_exe().unwrap().display().to_string();
    for view in ["calls", "errors"] {
        assert_has(&machine.trace(view, fail), &format!(" (caller)\n    | {program}+0x"));
    }
    for records in [json_lines(&machine.trace("json", fail)), machine.timeline(fail)] {
        assert_has(records_of(&records, "(caller)")[0]["args"]["text"].as_str().unwrap(), &program);
    }
}

#[test]
fn a_recording_has_the_lines_of_its_failed_calls() {
    let machine = Machine::of(&["a"]).with("CLMUX_FAIL", "clCreateBuffer=CL_OUT_OF_RESOURCES");
    machine.compile("leak.c", "leak", &[]);
    outcome(&mut machine.clmux(&["record", "-o", "run", "--", "./leak"]));
    assert_has(&outcome(&mut machine.clmux(&["show", "run"])).ok().stdout, "/leak.c:10 in main\n");
}

#[test]
fn under_the_command_a_place_is_a_line_of_source_and_the_helper_leaves_no_trace() {
    let machine = Machine::of(&["a"]);
    machine.compile("leak.c", "leak", &[]);
    for mode in ["1", "strict,!leaks"] {
        let script = r#"read -r children < /proc/$$/task/$$/children; echo "$CLMUX_RUN_SYMBOLS:$children"; CLMUX_CHECK=1 ./leak"#;
        let outcome =
            outcome(&mut machine.clmux(&["run", &format!("--check={mode}"), "--", "sh", "-c", script]));
        assert_has(&outcome.stderr, "/leak.c:10 in main)\n");
        let socket = std::path::Path::new(outcome.lines()[0].strip_suffix(':').expect("it has no child"));
        let start = Instant::now();
        while socket.parent().unwrap().exists() {
            assert!(start.elapsed() < Duration::from_secs(20), "the helper is still there");
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

#[test]
fn a_helper_that_does_not_answer_costs_one_wait() {
    let machine = Machine::of(&["a"]).with("CLMUX_CHECK", "1").with("CLMUX_RUN_SYMBOLS", "socket");
    let client = machine.compile("leak.c", "leak", &[]);
    let listener = std::os::unix::net::UnixListener::bind(machine.path("socket")).unwrap();
    assert_has(&outcome(&mut machine.command(client)).ok().stderr, "/leak+0x");
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.incoming().map_while(Result::ok).count(), 1);
}

#[test]
#[ignore = "needs the C++ bindings"]
fn the_callers_get_past_the_cpp_bindings_and_tell_leaks_apart() {
    let machine = Machine::of(&["a"]);
    machine.compile("callers.cpp", "callers", &["-lstdc++"]);
    let stderr =
        outcome(&mut machine.clmux(&["run", "--check", "--trace=errors", "--", "./callers"])).ok().stderr;
    let stderr = stderr.replace(client_source("").to_str().unwrap(), "");
    assert_has(&stderr, "(caller)\n    | callers.cpp:8 in app::make\n    | callers.cpp:14 in main\n");
    for line in [15, 16] {
        assert_has(
            &stderr,
            &format!("at callers.cpp:8 in app::make)\n    called from callers.cpp:{line} in main\n"),
        );
    }
}
