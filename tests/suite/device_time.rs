//! `CLMUX_TRACE_DEVICE`: the time of commands, measured unseen.

use crate::support::*;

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
            "a triple 1000 0 1000.0 us 1000 ns 1000 ns 0",
            "a clEnqueueReadBuffer 1 0 1000 ns 1000 ns 1000 ns 100"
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
        std::thread::sleep(std::time::Duration::from_millis(50));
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
