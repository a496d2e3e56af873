//! `clmux show`: the views of a recording, its filters, two recordings side by side, and bad files.

use crate::support::*;
use serde_json::Value;

fn show(machine: &Machine, flags: &[&str]) -> Outcome {
    outcome(machine.clmux(&["show", "recording"]).args(flags))
}

/// Calls every exported function that leaves the session's objects alive, and makes some mistakes.
fn everything() {
    for session in Session::all() {
        session.launch_with_event();
        platform_name(session.platform);
        create!(clCreateContext(&naming(session.platform), 1, &session.device, 0, 0)).unwrap();
        for function in Function::exported().filter(|function| function.reference_change() == 0) {
            invoke(function, &session.plain_arguments(function));
        }
        call!(clFinish(0));
        session.release();
    }
}

#[test]
fn each_view_is_the_one_that_the_same_run_gave_live() {
    let machine = Machine::of(&["a", "b"]).with("CLMUX_FAIL", "b:clFlush=CL_OUT_OF_RESOURCES");
    let both = |view| {
        let live = machine.recording().with("CLMUX_TRACE_DEVICE", "1").trace(view, everything);
        (show(&machine, &["--view", view]).ok().stdout, live)
    };
    for view in ["calls", "errors"] {
        let (shown, live) = both(view);
        let [shown, live] = [shown, live].map(|text| {
            stable_lines(&text)
                .into_iter()
                .map(|line| line.split("call_start").next().unwrap().to_string())
                .collect::<Vec<_>>()
        });
        shown.iter().zip(&live).for_each(|(shown, live)| assert_eq!(shown, live));
        assert!(shown.len() == live.len() && shown.len() > 2);
    }
    let (shown, live) = both("summary");
    assert_eq!(shown, live);
    let calls = |records: Vec<Value>| {
        records.into_iter().filter(|record| record["note"].is_null()).collect::<Vec<_>>()
    };
    let (shown, live) = both("json");
    assert_eq!(calls(json_lines(&shown)), calls(json_lines(&live)));
    let (shown, live) = both("timeline");
    let [shown, live] = [shown, live].map(|text| {
        let events =
            serde_json::from_str::<Vec<Value>>(&text).unwrap().into_iter().filter(|event| event["ph"] != "i");
        events.map(|event| event.to_string()).collect::<std::collections::BTreeSet<_>>()
    });
    assert_eq!(shown, live);
}

#[test]
fn filters_pick_functions_drivers_kernels_and_numbers() {
    let machine = Machine::of(&["a", "b"]);
    machine.recording().run(|| Session::all().iter().for_each(Session::launch)).ok();
    let lines = |flags: &[&str]| stable_lines(&show(&machine, flags).ok().stdout);
    assert!(
        matches!(&lines(&["--only", "clEnqueue*,b"])[..], [one] if one.starts_with("b clEnqueueNDRangeKernel("))
    );
    assert_eq!([lines(&["--kernel", "tri*"]).len(), lines(&["--kernel", "other"]).len()], [6, 0]);
    assert_eq!(lines(&["--calls", "3..5"]), lines(&[])[2..5]);
    assert!(show(&machine, &["--calls", "4", "-n"]).stdout.starts_with("4 0."));
    assert_has(&show(&machine, &["--only", "c"]).stderr, "no function or driver matches \"c\"");
    assert_eq!(show(&machine, &["--calls", "5..3"]).status.code(), Some(2));
}

#[test]
fn two_recordings_part_where_the_program_did_something_else() {
    let machine = Machine::of(&["a", "longer"]);
    let record = |name: &str, platform: usize, value: u32| {
        let program = || {
            let session = Session::on(platforms()[platform]);
            platform_name(session.platform);
            must!(clEnqueueWriteBuffer(
                session.queue,
                session.buffer,
                1,
                0,
                4,
                &vec![0u8; 4 << (8 * platform)][..],
                0,
                0,
                0
            ));
            must!(clSetKernelArg(session.kernel, 1, 4, &value));
        };
        machine.with("CLMUX_RECORD", name).run(program).ok();
    };
    [("recording", 0, 7), ("same", 1, 7), ("other", 1, 8)]
        .into_iter()
        .for_each(|(name, at, value)| record(name, at, value));
    assert_has(&show(&machine, &["same"]).ok().stdout, "calls are the same");
    let parted = show(&machine, &["other"]);
    assert_eq!(parted.status.code(), Some(1));
    assert!(
        parted.lines()[2].contains("arg_value=0x00000007")
            && parted.lines()[4].contains("arg_value=0x00000008")
    );
}

#[test]
fn the_summary_has_hints_and_readable_sycl_names_live_too() {
    let machine = Machine::of(&["a"]).with("CLMUX_TRACE_DEVICE", "1");
    assert_lacks(&machine.trace("summary", || Session::first().launch()), "hint");
    let live = machine.recording().trace("summary", || {
        let [session, _] = [Session::first(), Session::first()];
        let kernel = create!(clCreateKernel(session.program, c"_ZTSN4demo6vectorIfEE")).unwrap();
        for _ in 0..100 {
            Session { kernel, ..session }.launch();
            must!(clEnqueueReadBuffer(session.queue, session.buffer, 1, 0, 4, &mut 0u32, 0, 0, 0));
        }
    });
    for wanted in
        ["demo::vector<float>", "hint: 1 build repeated", "hint: 100 calls of clEnqueueReadBuffer blocked"]
    {
        assert_has(&live, wanted);
    }
    assert_eq!(show(&machine, &["--view", "summary"]).ok().stdout, live);
}

#[test]
#[ignore = "needs real drivers"]
fn a_device_that_waits_for_the_host_is_called_idle_and_a_build_log_is_kept() {
    let machine = pocl().with("CLMUX_TRACE_DEVICE", "1");
    let program = || {
        let session = Session::first();
        for _ in 0..10 {
            session.compute();
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        let broken =
            create!(clCreateProgramWithSource(session.context, 1, &c"nonsense".as_ptr(), 0)).unwrap();
        call!(clBuildProgram(broken, 0, 0, 0, 0, 0));
    };
    machine.recording().run(program).ok();
    let shown = show(&machine, &["--view", "calls,summary"]).ok().stdout;
    ["was idle for ", "(build log)", "(global int* x)"].iter().for_each(|wanted| assert_has(&shown, wanted));
}

#[test]
fn a_file_that_is_cut_foreign_or_newer_is_refused_or_read_as_far_as_it_is_whole() {
    let machine = Machine::of(&["a"]);
    machine.recording().run(|| Session::first().launch()).ok();
    let (whole, all) = (std::fs::read(machine.path("recording")).unwrap(), show(&machine, &[]).ok().stdout);
    let with = |at: usize, byte| [&whole[..at], &[byte], &whole[at + 1..]].concat();
    for (bytes, reason) in [
        (Vec::new(), "not a recording"),
        (with(8, 2), "needs a newer clmux"),
        (with(11, whole[11] ^ 1), "another byte order"),
    ] {
        machine.write("recording", bytes);
        let refused = show(&machine, &[]);
        assert!(refused.status.code() == Some(2) && refused.stderr.contains(reason), "{refused:?}");
    }
    machine.write("recording", &whole[..600]);
    let cut = show(&machine, &[]).ok();
    assert_has(&cut.stderr, "whole only as far as byte 600");
    assert!(cut.lines().len() > 2 && all.starts_with(&cut.lines()[..2].join("\n")));
}
