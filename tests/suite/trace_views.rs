//! The views, the filter, and where a trace goes.

use crate::support::*;
use std::io::Read;
use std::os::fd::FromRawFd;
use std::os::unix::fs::PermissionsExt;

fn one_failure() {
    let session = Session::first();
    session.launch();
    assert_eq!(status!(clFinish(session.kernel)), CL_INVALID_COMMAND_QUEUE);
}

#[test]
fn errors_shows_only_failures_in_full() {
    let lines = stable_lines(&Machine::of(&["a"]).trace("errors", || {
        one_failure();
        call!(clCreateKernel(0, c"k", 0));
    }));
    let wanted = [
        "a clFinish(command_queue=kernel#1 \"triple\") = CL_INVALID_COMMAND_QUEUE",
        "loader clCreateKernel(program=NULL, kernel_name=\"k\", errcode_ret=NULL) = NULL, CL_INVALID_PROGRAM",
    ];
    assert_eq!(lines, wanted);
}

#[test]
fn summary_counts_calls_errors_time_and_bytes_over_all_threads() {
    let machine = Machine::of(&["a"]);
    machine.driver("b", Mock::new().line("on clFinish sleep 20"));
    let trace = machine.trace("summary", || {
        let [a, b] = Session::all()[..] else { panic!() };
        for _ in 0..3 {
            std::thread::spawn(move || must!(clEnqueueReadBuffer(a.queue, a.buffer, 1, 0, 100, 1, 0, 0, 0)))
                .join()
                .unwrap();
        }
        status!(clEnqueueReadBuffer(a.buffer, a.buffer, 1, 0, 100, 1, 0, 0, 0));
        must!(clEnqueueReadImage(b.queue, b.buffer, 1, &[0usize; 3], &[5usize, 6, 1], 0, 0, 1, 0, 0, 0));
        (0..2).for_each(|_| must!(clFinish(b.queue)));
    });
    let row = |start: [&str; 2]| {
        trace
            .lines()
            .map(|line| line.split_whitespace().collect::<Vec<_>>())
            .find(|row| row.starts_with(&start))
            .unwrap()
    };
    assert_eq!(
        row(["driver", "function"])[2..],
        ["calls", "errors", "total", "mean", "longest", "bytes", "share"]
    );
    let counts = |row: Vec<&str>| [row[2], row[3], row[10]].map(String::from);
    assert_eq!(
        [counts(row(["a", "clEnqueueReadBuffer"])), counts(row(["b", "clEnqueueReadImage"]))],
        [["4", "1", "300"], ["1", "0", "120"]]
    );
    let finish = row(["b", "clFinish"]);
    let [total, mean, longest] = [4, 6, 8].map(|column| finish[column].parse::<f64>().unwrap());
    assert!(
        finish[5] == "ms"
            && mean >= 20.0
            && (mean..=total).contains(&longest)
            && (total / 2.0 - mean).abs() < 0.11,
        "{finish:?}"
    );
}

#[test]
fn errors_and_summary_agree_with_calls_on_every_function() {
    let machine =
        Machine::one(Mock::new().line("on clCreateSampler fail -30").line("on clReleaseSampler fail -5"));
    let program = || {
        for (function, has_errcode) in
            Function::exported().flat_map(|function| [(function, true), (function, false)])
        {
            let mut args = Session::first().plain_arguments(function);
            function.errcode().filter(|_| !has_errcode).inspect(|at| args[*at] = 0);
            invoke(function, &args);
            // A failure shows how many objects of each type have been numbered.
            let last = Session::first();
            for object in
                [last.launch_with_event(), last.context, last.queue, last.buffer, last.program, last.kernel]
            {
                assert_eq!(status!(clUnloadPlatformCompiler(object)), CL_INVALID_PLATFORM);
            }
        }
    };
    let calls = stable_lines(&machine.trace("calls", program));
    let result = |line: &str| line.rsplit_once(") = ").map_or(String::new(), |parts| parts.1.into());
    let failures: Vec<_> =
        calls.iter().filter(|line| result(line).contains("CL_") && result(line) != "CL_SUCCESS").collect();
    assert!(failures.len() > 12 * 134);
    // Addresses differ from run to run.
    let plain = |line: &String| {
        line.split("0x")
            .map(|part| part.trim_start_matches(|c: char| c.is_ascii_hexdigit()))
            .collect::<String>()
    };
    let errors = stable_lines(&machine.trace("errors", program));
    assert_eq!(
        errors.iter().map(plain).collect::<Vec<_>>(),
        failures.into_iter().map(plain).collect::<Vec<_>>()
    );
    let summary = machine.trace("summary", program);
    for function in Function::exported() {
        let made = calls.iter().filter(|line| line.contains(&format!(" {}(", function.name()))).count();
        assert_eq!(calls_in_summary(&summary, function.name()), made, "{function:?}");
    }
}

#[test]
fn times_are_those_of_the_monotonic_clock() {
    let now = || {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the time is writable.
        unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
        time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
    };
    let machine = Machine::of(&["a"]).tracing("json");
    let outcome = machine.run(|| {
        let queue = Session::first().queue;
        let brackets: Vec<_> = (0..20_000).map(|_| (now(), status!(clFlush(queue)), now())).collect();
        brackets.iter().for_each(|(before, _, after)| say!("[{before},{after}]"));
    });
    let records = json_lines(&machine.read("trace"));
    let (records, brackets) = (records_of(&records, "clFlush"), json_lines(&outcome.ok().stdout));
    assert_eq!([records.len(), brackets.len()], [20_000; 2]);
    for (record, bracket) in records.iter().zip(brackets) {
        let [start, length, before, after] =
            [&record["start_ns"], &record["duration_ns"], &bracket[0], &bracket[1]]
                .map(|time| time.as_u64().unwrap());
        assert!(before <= start + 1000 && start + length <= after + 1000, "{record} {bracket}");
    }
}

#[test]
fn a_timeline_has_a_named_track_for_each_thread() {
    let events = Machine::of(&["a"]).timeline(|| {
        let session = Session::first();
        std::thread::Builder::new()
            .name("worker".into())
            .spawn(move || session.launch())
            .unwrap()
            .join()
            .unwrap();
    });
    let (launch, build) =
        (records_of(&events, "clEnqueueNDRangeKernel")[0], records_of(&events, "clBuildProgram")[0]);
    assert_eq!([&launch["ph"], &launch["cat"], &launch["args"]["status"]], ["X", "a", "CL_SUCCESS"]);
    assert!(
        launch["tid"] != build["tid"]
            && launch["ts"].as_f64().unwrap()
                >= build["ts"].as_f64().unwrap() + build["dur"].as_f64().unwrap()
    );
    assert!(
        records_of(&events, "thread_name")
            .iter()
            .any(|name| name["tid"] == launch["tid"] && name["args"]["name"] == "worker")
    );
}

#[test]
fn a_timeline_on_stderr_is_whole_json_too() {
    let stderr = Machine::of(&["a"]).with("CLMUX_TRACE", "timeline").run(one_failure).ok().stderr;
    assert_eq!(records_of(&serde_json::from_str::<Vec<_>>(&stderr).unwrap(), "clFinish").len(), 1);
}

#[test]
fn the_filter_takes_functions_and_drivers() {
    let machine = Machine::of(&["clover", "pocl"]);
    let seen = |filter: &str| {
        let records = json_lines(
            &machine
                .with("CLMUX_TRACE_ONLY", filter)
                .trace("json", || Session::all().iter().for_each(|session| session.launch())),
        );
        records
            .iter()
            .map(|record| {
                format!("{} {}", record["driver"].as_str().unwrap(), record["call"].as_str().unwrap())
            })
            .collect::<Vec<_>>()
    };
    assert_eq!(seen("clset*"), ["clover clSetKernelArg", "pocl clSetKernelArg"]);
    assert_eq!(
        seen(" Clover , *Kernel*, !clCreate*"),
        ["clover clSetKernelArg", "clover clEnqueueNDRangeKernel"]
    );
    assert_eq!(seen("!clover,!p*"), ["loader clGetPlatformIDs"; 2]);
    let stderr = machine.tracing("calls").with("CLMUX_TRACE_ONLY", "clFinnish").look().1;
    assert!(
        stderr.contains("nothing matches \"clFinnish\"")
            && stderr.contains("clover, pocl")
            && stderr.lines().count() == 1,
        "{stderr}"
    );
}

/// What a program writes to the terminal that is its stderr.
fn on_a_terminal(machine: &Machine) -> String {
    let outcome = machine.run(|| {
        let (mut master, mut terminal) = (0, 0);
        // SAFETY: the two new descriptors get one owner each.
        let (mut master, terminal) = unsafe {
            assert_eq!(
                libc::openpty(
                    &mut master,
                    &mut terminal,
                    std::ptr::null_mut(),
                    std::ptr::null(),
                    std::ptr::null()
                ),
                0
            );
            (std::fs::File::from_raw_fd(master), std::fs::File::from_raw_fd(terminal))
        };
        let child = spawn(|| {
            redirect(2, &terminal);
            Session::all();
            one_failure();
        });
        drop(terminal);
        // A terminal with no writer left ends in an error.
        let mut text = Vec::new();
        master.read_to_end(&mut text).unwrap_err();
        assert!(wait(child).success());
        say!("{}", String::from_utf8(text).unwrap());
    });
    outcome.ok().stdout
}

#[test]
fn a_terminal_gets_a_colour_for_each_driver_and_red_errors() {
    let machine = Machine::of(&["a", "b"]).with("CLMUX_TRACE", "Calls");
    let coloured = on_a_terminal(&machine);
    let colour_of =
        |driver| coloured.split_once(&format!("m{driver}\x1b[0m")).unwrap().0.rsplit('[').next().unwrap();
    assert_ne!(colour_of("a"), colour_of("b"));
    assert_has(&coloured, "\x1b[1;31mCL_INVALID_COMMAND_QUEUE\x1b[0m");
    assert_has(&on_a_terminal(&machine.with("CLMUX_TRACE_FILE", "/dev/stderr")), "\x1b[1;31m");
    assert_lacks(&on_a_terminal(&machine.with("NO_COLOR", "1")), "\x1b");
    assert_lacks(&machine.run(one_failure).ok().stderr, "\x1b");
}

#[test]
fn the_file_is_private_tidy_and_named_by_its_pattern() {
    let machine = Machine::of(&["a"]).with("CLMUX_TRACE", "calls");
    let outcome = machine.with("CLMUX_TRACE_FILE", "t-%p-100%%").run(|| {
        platforms();
        std::env::set_current_dir("lib").unwrap();
        let child = spawn(one_failure);
        assert!(wait(child).success());
        say!("{} {child}", std::process::id());
    });
    let outcome = outcome.ok();
    for (process, last) in outcome.stdout.split_whitespace().zip(["clGetPlatformIDs", "clFinish"]) {
        let name = format!("t-{process}-100%");
        assert_eq!(machine.path(&name).metadata().unwrap().permissions().mode() & 0o777, 0o600);
        let trace = machine.read(name);
        let mut calls = trace.lines().filter(|line| !line.starts_with("    | ") && !follows_failure(line));
        assert!(
            trace.ends_with('\n')
                && !trace.ends_with(" \n")
                && calls.all(|line| line.contains(&format!(" {process}:")) && line.ends_with('>')),
            "{trace:?}"
        );
        assert_has(stable_lines(&trace).last().unwrap(), last);
    }
}

#[test]
fn a_file_that_is_the_programs_own_output_keeps_both_in_order() {
    let outcome =
        Machine::of(&["a"]).with("CLMUX_TRACE", "errors").with("CLMUX_TRACE_FILE", "/dev/stdout").run(|| {
            say!("before");
            one_failure();
            say!("after");
        });
    assert_eq!(
        stable_lines(&outcome.ok().stdout),
        ["before", "a clFinish(command_queue=kernel#1 \"triple\") = CL_INVALID_COMMAND_QUEUE", "after"]
    );
}

#[test]
fn a_named_pipe_works_as_the_file() {
    let machine = Machine::of(&["a"]).tracing("json");
    outcome(machine.plain_command("mkfifo").arg("trace")).ok();
    let path = machine.path("trace");
    let reader = std::thread::spawn(|| std::fs::read_to_string(path).unwrap());
    assert_eq!(machine.run(one_failure).ok().stderr, "");
    assert_eq!(records_of(&json_lines(&reader.join().unwrap()), "clFinish").len(), 1);
}

#[test]
fn ocl_icds_call_bit_switches_tracing_on() {
    assert_has(&Machine::of(&["a"]).with("OCL_ICD_DEBUG", "4").look().1, "loader clGetPlatformIDs(");
}
