//! `CLMUX_TRACE_DEVICE`: the time of commands, measured unseen.

use crate::support::*;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

fn timed(machine: &Machine) -> Machine {
    machine.with("CLMUX_TRACE_DEVICE", "1")
}

#[test]
fn the_summary_has_each_kernels_time_even_if_the_program_never_waits() {
    let trace = timed(&Machine::of(&["a"])).trace("summary", || {
        let session = Session::first();
        (0..500).for_each(|_| session.launch());
        must!(clSetCommandQueueProperty(session.queue, CL_QUEUE_PROFILING_ENABLE, 0, 0));
        (0..500).for_each(|_| session.launch());
        must!(clEnqueueReadBuffer(session.queue, session.buffer, 0, 0, 100, 1, 0, 0, &mut 0usize));
    });
    let rows: Vec<String> = trace
        .lines()
        .skip_while(|line| !line.contains("device time"))
        .skip(2)
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    assert_eq!(
        rows,
        [
            "a triple 1000 0 1000.0 us 1000 ns 1000 ns 0 99.9% device#1 \"a device 0\"",
            "a clEnqueueReadBuffer 1 0 1.0 us 1000 ns 1000 ns 100 0.1% device#1 \"a device 0\""
        ]
    );
}

fn has_a_track_for_each_queue_linked_to_the_calls(machine: &Machine) {
    let events = timed(machine).timeline(|| {
        for session in [Session::first(), Session::first()] {
            (0..3).for_each(|_| session.launch());
            must!(clFinish(session.queue));
        }
    });
    let (kernels, calls, arrows) = (
        records_of(&events, "triple"),
        records_of(&events, "clEnqueueNDRangeKernel"),
        records_of(&events, "enqueue"),
    );
    assert_eq!([kernels.len(), calls.len(), arrows.len()], [6, 6, 12]);
    for (index, ((kernel, call), arrow)) in kernels.iter().zip(calls).zip(arrows.chunks(2)).enumerate() {
        let track =
            records_of(&events, "thread_name").into_iter().find(|name| name["tid"] == kernel["tid"]).unwrap();
        assert_has(track["args"]["name"].as_str().unwrap(), &format!("queue#{} ", index / 3 + 1));
        assert_has(track["args"]["name"].as_str().unwrap(), " on device#1 \"");
        assert_eq!(kernel["args"]["launch"], index + 1);
        let place = |event: &serde_json::Value| (event["tid"].as_u64(), event["ts"].as_f64());
        assert_eq!(
            (place(arrow[0]), place(arrow[1]), &arrow[0]["id"]),
            (place(call), place(kernel), &arrow[1]["id"])
        );
        assert!(
            kernel["ts"].as_f64() >= call["ts"].as_f64() && kernel["dur"].as_f64() > Some(0.0),
            "{kernel} {call}"
        );
    }
}

/// Everything that a program could notice, as text.
fn observations() {
    let session = Session::first();
    let with = |list: &[u64]| {
        create!(clCreateCommandQueueWithProperties(
            session.context,
            session.device,
            if list.is_empty() { 0 } else { list.word() }
        ))
        .unwrap()
    };
    let key = CL_QUEUE_PROPERTIES.into();
    let queues = [
        session.queue,
        with(&[]),
        with(&[0]),
        with(&[key, 0, 0]),
        with(&[key, CL_QUEUE_PROFILING_ENABLE, 0]),
    ];
    // OpenCL 1.0 can switch profiling on and off later, and NVIDIA's driver still does.
    let switches = [0, 4].into_iter().flat_map(|at| [0, 1, 0].map(|enable| (queues[at], Some(enable))));
    for (queue, enable) in
        queues.map(|queue| (queue, None)).into_iter().chain(switches).chain([(queues[1], Some(1))])
    {
        let mut old = 0u64;
        let switch = |enable: u32| {
            status!(clSetCommandQueueProperty(queue, CL_QUEUE_PROFILING_ENABLE, enable, &mut old))
        };
        say!("{:?}", (enable.map(switch), old));
        let session = Session { queue, ..session };
        session.launch();
        let event = session.launch_with_event();
        must!(clFinish(queue));
        // A real driver's own thread lets go of its references a little later.
        std::thread::sleep(Duration::from_millis(50));
        say!(
            "{:?}",
            [CL_QUEUE_PROPERTIES, CL_QUEUE_PROPERTIES_ARRAY, CL_QUEUE_REFERENCE_COUNT].map(|name| info(
                Function::clGetCommandQueueInfo,
                queue,
                name
            ))
        );
        say!(
            "{:?}",
            [
                number::<u32>(Function::clGetEventInfo, event, CL_EVENT_REFERENCE_COUNT),
                number(Function::clGetContextInfo, session.context, CL_CONTEXT_REFERENCE_COUNT)
            ]
        );
        say!(
            "{:?} {}",
            number::<u64>(Function::clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_END).err(),
            status!(clEnqueueMarker(queue, 0))
        );
    }
}

fn cannot_be_noticed(machine: &Machine) {
    let plain = machine.run(observations).ok().stdout;
    for view in VIEWS {
        assert_eq!(timed(machine).tracing(view).run(observations).ok().stdout, plain, "{view}");
    }
}

#[test]
fn a_timeline_has_a_track_for_each_queue_linked_to_the_calls() {
    has_a_track_for_each_queue_linked_to_the_calls(&Machine::of(&["a"]));
}

#[test]
fn the_program_cannot_notice() {
    cannot_be_noticed(&Machine::of(&["a"]));
}

#[test]
#[ignore = "needs real drivers"]
fn both_hold_on_pocl_and_for_a_command_that_is_still_waiting() {
    has_a_track_for_each_queue_linked_to_the_calls(&pocl());
    cannot_be_noticed(&pocl());
    let waiting = || {
        let (session, mut event) = (Session::first(), 0usize);
        let gate = create!(clCreateUserEvent(session.context)).unwrap();
        must!(clEnqueueMarkerWithWaitList(session.queue, 1, &gate, &mut event));
        say!("{:?}", number::<u32>(Function::clGetEventInfo, event, CL_EVENT_REFERENCE_COUNT));
        must!(clSetUserEventStatus(gate, 0));
        must!(clFinish(session.queue));
    };
    assert_eq!(timed(&pocl()).tracing("summary").run(waiting).ok().stdout, pocl().run(waiting).ok().stdout);
}

#[test]
fn a_record_names_its_device_and_its_launch() {
    let records = json_lines(&timed(&Machine::of(&["a"])).trace("json", || {
        let session = Session::first();
        (0..2).for_each(|_| session.launch());
    }));
    let (args, call) = (
        &records_of(&records, "(device time)")[1]["args"],
        records_of(&records, "clEnqueueNDRangeKernel")[1],
    );
    assert_eq!(
        [&args["device"], &args["launch"], &args["call_start"]],
        [&"device#1 \"a device 0\"".into(), &2.into(), &call["start_ns"]]
    );
}

#[test]
fn no_event_is_asked_about_from_inside_a_callback() {
    extern "C" fn release(_: usize, _: i32, buffer: usize) {
        must!(clReleaseMemObject(buffer));
    }
    timed(&Machine::of(&["a"])).trace("summary", || {
        let session = Session::first();
        must!(clSetEventCallback(
            session.launch_with_event(),
            CL_COMPLETE,
            release as *const () as usize,
            session.buffer
        ));
        assert_eq!(Spy::on("a").unwrap().count(Function::clGetEventInfo), 0);
    });
}

fn fill(session: Session, buffer: usize, size: usize, after: Option<&usize>) -> usize {
    let mut event = 0usize;
    must!(clEnqueueFillBuffer(
        session.queue,
        buffer,
        &1,
        4,
        0,
        size,
        usize::from(after.is_some()),
        after.map_or(0, Word::word),
        &mut event
    ));
    event
}

#[test]
#[ignore = "needs real drivers"]
fn a_callback_may_release_and_a_destructor_comes_without_another_call() {
    static HAS_ENDED: AtomicBool = AtomicBool::new(false);
    extern "C" fn release(_: usize, _: i32, buffer: usize) {
        must!(clReleaseMemObject(buffer));
    }
    extern "C" fn ended(_: usize, _: usize) {
        HAS_ENDED.store(true, Relaxed);
    }
    for driver in ["rusticl", "pocl"] {
        timed(&four_drivers()).with("CLMUX_DRIVERS", driver).trace("summary", || {
            let session = Session::first();
            let event = fill(session, session.buffer, 64, None);
            must!(clSetEventCallback(event, CL_COMPLETE, release as *const () as usize, session.buffer));
            must!(clFlush(session.queue));
            std::thread::sleep(Duration::from_millis(20));
            must!(clWaitForEvents(1, &event));

            let buffer = create!(clCreateBuffer(session.context, 0, 64 << 20, 0)).unwrap();
            must!(clSetMemObjectDestructorCallback(buffer, ended as *const () as usize, 0));
            must!(clEnqueueFillBuffer(session.queue, buffer, &1, 4, 0, 64 << 20, 0, 0, 0));
            must!(clFlush(session.queue));
            must!(clReleaseMemObject(buffer));
            while !HAS_ENDED.load(Relaxed) {
                std::thread::sleep(Duration::from_millis(5));
            }
        });
    }
}

#[test]
#[ignore = "needs real drivers"]
fn nothing_is_held_behind_a_command_that_waits() {
    let records = json_lines(&timed(&pocl()).trace("json", || {
        let session = Session::first();
        let queue = create!(clCreateCommandQueue(
            session.context,
            session.device,
            CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE
        ))
        .unwrap();
        let (session, gate) =
            (Session { queue, ..session }, create!(clCreateUserEvent(session.context)).unwrap());
        fill(session, session.buffer, 64, Some(&gate));
        for _ in 0..20 {
            must!(clWaitForEvents(
                1,
                &fill(session, create!(clCreateBuffer(session.context, 0, 64, 0)).unwrap(), 64, None)
            ));
        }
        must!(clSetUserEventStatus(gate, 0));
        must!(clFinish(queue));
    }));
    let before_the_gate = records.iter().take_while(|record| record["call"] != "clSetUserEventStatus");
    assert_eq!(before_the_gate.filter(|record| record["call"] == "(device time)").count(), 20);
}

#[test]
#[ignore = "needs real drivers"]
fn a_command_that_fails_later_shows_as_failed_and_has_no_time() {
    let program = || {
        let session = Session::first();
        let gate = create!(clCreateUserEvent(session.context)).unwrap();
        fill(session, session.buffer, 64, Some(&gate));
        must!(clSetUserEventStatus(gate, -5));
        status!(clFinish(session.queue));
    };
    let errors = timed(&pocl()).trace("errors", program);
    assert_has(&errors, "(failed command) queue=queue#1, command=\"clEnqueueFillBuffer\", status=");
    let summary = timed(&pocl()).trace("summary", program).split_whitespace().collect::<Vec<_>>().join(" ");
    assert_has(&summary, "pocl clEnqueueFillBuffer 1 1 - ns - ns - ns 0");
}

#[test]
#[ignore = "needs real drivers"]
fn a_command_buffers_event_hides_profiling_too() {
    timed(&pocl()).trace("summary", || {
        let (session, mut event) = (Session::first(), 0usize);
        let run = |function: Function, args: &[u64]| {
            invoke_at(
                call!(clGetExtensionFunctionAddressForPlatform(
                    session.platform,
                    &*c_string(function.name())
                )),
                function,
                args,
            ) as u64
        };
        let commands = run(Function::clCreateCommandBufferKHR, &[1, (&session.queue).word(), 0, 0]);
        run(
            Function::clCommandFillBufferKHR_older,
            &[commands, 0, session.buffer as u64, (&7).word(), 4, 0, 256, 0, 0, 0, 0],
        );
        run(Function::clFinalizeCommandBufferKHR, &[commands]);
        assert_eq!(
            run(Function::clEnqueueCommandBufferKHR, &[0, 0, commands, 0, 0, (&mut event).word()]) as i32,
            0
        );
        must!(clFinish(session.queue));
        assert_eq!(
            number::<u64>(Function::clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_END),
            Err(CL_PROFILING_INFO_NOT_AVAILABLE)
        );
    });
}
