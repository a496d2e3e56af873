//! Where explanations appear, when there is none, and the suspects of a late error.

use crate::support::*;

fn failing(function: &str, status: i32) -> Machine {
    Machine::one(Mock::new().line(&format!("on {function} fail {status}")))
}

#[test]
fn an_explanation_follows_its_call_in_every_view() {
    let machine = Machine::of(&["a"]);
    let program = || (0..2).for_each(|_| _ = call!(clFinish(0)));
    for view in ["calls", "errors"] {
        assert_has(
            &machine.trace(view, program),
            "loader (why) function=\"clFinish\"\n    | command_queue is NULL\n",
        );
    }
    let records = json_lines(&machine.trace("json", program));
    assert_eq!(records_of(&records, "(why)")[0]["args"]["text"], "command_queue is NULL");
    assert_eq!(records_of(&machine.timeline(program), "(why)").len(), 2);
    assert_has(&machine.trace("summary", program), "calls  why\n    2  clFinish: command_queue is NULL");
}

#[test]
fn a_broken_rule_with_another_status_an_unbroken_one_and_an_injected_error_get_none() {
    let program = |size: usize| {
        move || {
            _ = call!(clCreateBuffer(
                create!(clCreateContextFromType(0, CL_DEVICE_TYPE_ALL, 0, 0)).unwrap(),
                0,
                size,
                0,
                0
            ))
        }
    };
    let refusing = failing("clCreateBuffer", CL_INVALID_BUFFER_SIZE);
    assert_has(&refusing.trace("errors", program(0)), "| size is 0");
    let injecting = Machine::of(&["a"]).with("CLMUX_FAIL", "clCreateBuffer=CL_INVALID_BUFFER_SIZE");
    for (machine, size) in
        [(failing("clCreateBuffer", CL_OUT_OF_HOST_MEMORY), 0), (refusing, 4), (injecting, 0)]
    {
        let trace = machine.trace("errors", program(size));
        assert_has(&trace, "clCreateBuffer(");
        assert_lacks(&trace, "(why)");
    }
}

#[test]
fn a_late_error_names_the_launches_that_are_not_known_to_be_over() {
    let mock = Mock::new().line("on clEnqueueReadBuffer fail -5").line("on clEnqueueTask fail -6");
    let trace = Machine::one(mock).trace("errors", || {
        let (session, elsewhere) = (Session::first(), Session::first());
        let read = || call!(clEnqueueReadBuffer(session.queue, session.buffer, 1, 0, 4, &mut 0, 0, 0, 0));
        session.launch();
        elsewhere.launch();
        must!(clFinish(session.queue));
        assert_ne!(status!(clEnqueueTask(session.queue, session.kernel, 0, 0, 0)), 0);
        read();
        (0..10).for_each(|_| session.launch());
        read();
    });
    assert_eq!(trace.matches("finished well").count(), 1, "{trace}");
    assert!(
        trace.contains("finished well:\n    | on queue#1, 2 earlier ones and \"triple\" 8 times\n"),
        "{trace}"
    );
}

#[test]
#[ignore = "needs real drivers"]
fn a_kernel_that_crashes_the_process_is_named() {
    for (view, file) in [("errors", "/dev/stderr"), ("json", "trace")] {
        let machine = pocl().with("CLMUX_TRACE", view).with("CLMUX_TRACE_FILE", file);
        let outcome = machine.run(|| {
            let session = Session::first();
            must!(clSetKernelArg(session.kernel, 0, 8, 0));
            must!(clEnqueueTask(session.queue, session.kernel, 0, 0, 0));
            must!(clFinish(session.queue));
        });
        let trace = if file == "trace" { machine.read(file) } else { outcome.stderr };
        assert_has(&trace, "(suspects)");
        assert_has(&trace.replace('\\', ""), "on queue#1, \"triple\"");
    }
}

#[test]
#[ignore = "needs real drivers"]
fn a_launch_that_a_user_event_has_cancelled_is_no_suspect() {
    let outcome = pocl().with("CLMUX_TRACE", "errors").run(|| {
        let (session, mut launch) = (Session::first(), 0usize);
        let gate = create!(clCreateUserEvent(session.context)).unwrap();
        must!(clSetKernelArg(session.kernel, 0, 8, &session.buffer));
        must!(clEnqueueTask(session.queue, session.kernel, 1, &gate, &mut launch));
        must!(clSetUserEventStatus(gate, -7));
        call!(clWaitForEvents(1, &launch));
    });
    let stderr = outcome.ok().stderr;
    assert_has(
        &stderr,
        "status -1; the program has set event#1 to -7, which fails the commands that wait for it\n",
    );
    assert_lacks(&stderr, "finished well");
}

#[test]
fn an_abort_is_not_blamed_on_a_kernel() {
    let outcome = Machine::of(&["a"]).with("CLMUX_TRACE", "errors").with("CLMUX_CHECK", "deep").run(|| {
        Session::first().launch();
        std::process::abort();
    });
    assert_eq!((outcome.status.code(), outcome.stderr.as_str()), (None, ""));
}
