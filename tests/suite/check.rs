//! `CLMUX_CHECK`: misuse is refused, leaks are reported, and correct programs hear nothing.

use crate::support::*;

fn checked(machine: &Machine) -> Machine {
    machine.with("CLMUX_CHECK", "1")
}

fn refusals(stderr: &str) -> Vec<&str> {
    stderr.lines().filter(|line| line.contains("is refused")).collect()
}

fn event_of(session: Session) -> usize {
    create!(clCreateUserEvent(session.context)).unwrap()
}

#[test]
fn an_object_of_another_platform_is_refused_before_the_driver_sees_it() {
    let siblings = Machine::one(Mock::new().line("platform").line("device"));
    for (machine, trace) in
        [(Machine::of(&["a", "b"]), "off"), (Machine::of(&["a", "b"]), "json"), (siblings, "errors")]
    {
        let outcome = checked(&machine)
            .tracing(trace)
            .run(|| {
                let [a, b] = Session::all()[..] else { panic!() };
                let (own, foreign, sampler) =
                    (event_of(a), event_of(b), create!(clCreateSampler(b.context, 0, 0, 0)).unwrap());
                assert_eq!(status!(clSetKernelArg(a.kernel, 0, WORD, &b.buffer)), CL_INVALID_MEM_OBJECT);
                assert_eq!(status!(clSetKernelArg(a.kernel, 0, WORD, &sampler)), CL_INVALID_SAMPLER);
                assert_eq!(
                    status!(clEnqueueCopyBuffer(a.queue, a.buffer, b.buffer, 0, 0, 8, 0, 0, 0)),
                    CL_INVALID_CONTEXT
                );
                assert_eq!(
                    status!(clEnqueueBarrierWithWaitList(a.queue, 2, &[own, foreign], 0)),
                    CL_INVALID_CONTEXT
                );
                assert_eq!(status!(clWaitForEvents(2, &[own, foreign])), CL_INVALID_CONTEXT);
                assert_eq!(
                    create!(clCreateCommandQueueWithProperties(a.context, b.device, 0)),
                    Err(CL_INVALID_DEVICE)
                );
                let on_device = [CL_MEM_DEVICE_HANDLE_LIST_KHR.into(), b.device as u64, 0, 0];
                assert_eq!(
                    create!(clCreateBufferWithProperties(a.context, &on_device, 0, 8, 0)),
                    Err(CL_INVALID_DEVICE)
                );
                assert_eq!(
                    create!(clCreateImage(
                        a.context,
                        0,
                        0,
                        &image_description([0, 0, 0, 0, 0, 0, 0, 0, b.buffer])[..],
                        0
                    )),
                    Err(CL_INVALID_IMAGE_DESCRIPTOR)
                );
                let seen = [
                    Function::clSetKernelArg,
                    Function::clEnqueueCopyBuffer,
                    Function::clWaitForEvents,
                    Function::clCreateImage,
                ]
                .map(|function| Spy::on("a").unwrap().count(function));
                assert_eq!(seen, [0; 4]);
            })
            .ok();
        let refusals = refusals(&outcome.stderr);
        assert_eq!(refusals.len(), 8, "{}", outcome.stderr);
        for part in [
            "clSetKernelArg at ",
            "buffer#2 (driver ",
            "made by clCreateBuffer at ",
            "another platform than kernel#1 \"triple\" (driver a, made by clCreateKernel at ",
        ] {
            assert_has(refusals[0], part);
        }
        if trace == "json" {
            assert_eq!(
                json_lines(&machine.read("trace")).iter().filter(|record| record["refused"] == true).count(),
                8
            );
        }
    }
}

#[test]
fn a_released_object_one_of_the_wrong_type_and_a_stray_pointer_are_refused() {
    let outcome = checked(&Machine::of(&["a"]))
        .run(|| {
            let session = Session::first();
            let event = event_of(session);
            must!(clRetainMemObject(session.buffer));
            (0..2).for_each(|_| must!(clReleaseMemObject(session.buffer)));
            must!(clReleaseEvent(event));
            assert_eq!(status!(clReleaseMemObject(session.buffer)), CL_INVALID_MEM_OBJECT);
            assert_eq!(
                status!(clSetKernelArg(session.kernel, 0, WORD, &session.buffer)),
                CL_INVALID_MEM_OBJECT
            );
            assert_eq!(
                status!(clEnqueueMarkerWithWaitList(session.queue, 1, &event, 0)),
                CL_INVALID_EVENT_WAIT_LIST
            );
            assert_eq!(status!(clFinish(session.context)), CL_INVALID_COMMAND_QUEUE);
            assert_eq!(status!(clFinish(0xdead_0000usize)), CL_INVALID_COMMAND_QUEUE);
            // The queue keeps the context alive, but the program has no reference left to give up.
            must!(clReleaseContext(session.context));
            assert_eq!(status!(clReleaseContext(session.context)), CL_INVALID_CONTEXT);
        })
        .ok();
    let reasons: Vec<_> =
        refusals(&outcome.stderr).iter().map(|line| line.rsplit([')', '0']).next().unwrap().trim()).collect();
    let released = "has been released";
    assert_eq!(
        reasons,
        [released, released, released, "is not of type queue", "is not an OpenCL object", released]
    );
}

#[test]
fn a_correct_program_hears_nothing() {
    extern "C" fn use_event(event: usize, _: i32, _: usize) {
        must!(clReleaseEvent(event));
        number::<i32>(Function::clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS).unwrap_or(0);
    }
    let machine = Machine::of(&["b"]);
    machine.driver("a", Mock::new().line("extension clCreateBufferWithPropertiesINTEL"));
    let outcome = machine.with("CLMUX_CHECK", "strict").run(|| {
        let [a, b] = Session::all()[..] else { panic!() };
        let scalar = create!(clCreateKernel(a.program, c"scalar")).unwrap();
        [b.buffer, b.context, 12345].iter().for_each(|value| must!(clSetKernelArg(scalar, 0, WORD, value)));
        must!(clReleaseKernel(scalar));

        let mut part = 0usize;
        must!(clCreateSubDevices(a.device, 0, 1, &mut part, 0));
        (0..2).for_each(|_| must!(clReleaseDevice(a.device)));
        must!(clReleaseDevice(part));

        let address =
            call!(clGetExtensionFunctionAddressForPlatform(a.platform, c"clCreateBufferWithPropertiesINTEL"));
        let from_extension = invoke_at(
            address,
            Function::clCreateBufferWithPropertiesINTEL,
            &[a.context as u64, 0, 0, 8, 0, 0],
        );
        must!(clSetKernelArg(a.kernel, 0, WORD, &from_extension));
        must!(clReleaseMemObject(from_extension));

        must!(clRetainKernel(a.kernel));
        a.release();
        let context = number::<usize>(Function::clGetKernelInfo, a.kernel, CL_KERNEL_CONTEXT).unwrap();
        must!(clRetainContext(context));
        must!(clReleaseKernel(a.kernel));
        must!(clReleaseMemObject(create!(clCreateBuffer(context, 0, 8, 0)).unwrap()));
        must!(clReleaseContext(context));

        // The driver holds the event while its callback runs.
        let event = event_of(b);
        // SAFETY: an object starts with its table, and this is the driver's own function.
        invoke_at(
            unsafe { *(*(event as *const *const usize)).add(Function::clRetainEvent.slot()) },
            Function::clRetainEvent,
            &[event as u64],
        );
        must!(clSetEventCallback(event, 0, use_event as *const () as usize, 0));
        b.release();
    });
    assert_eq!(outcome.ok().stderr, "");
}

#[test]
fn leaks_are_grouped_with_type_size_driver_and_call_site() {
    let machine = checked(&Machine::of(&["a"]));
    let client = machine.compile("leak.c", "leak", &[]);
    let stderr = outcome(&mut machine.command(&client)).ok().stderr;
    let lines: Vec<_> = stderr.lines().collect();
    assert_has(lines[0], "leaked context#1 (driver a, made by clCreateContext at ");
    assert_has(
        lines[1],
        "leaked 3 buffers, from buffer#1 on, 3000 bytes (driver a, made by clCreateBuffer at ",
    );
    assert_eq!(lines[2..], ["clmux: check: calls refused: 0; objects leaked: 4"]);
    let offset = lines[1].rsplit('+').next().unwrap().trim_end_matches(')');
    assert_has(
        &outcome(machine.plain_command("addr2line").arg("-e").arg(&client).arg(offset)).ok().stdout,
        "leak.c:10",
    );
}

#[test]
fn strict_fails_a_process_that_would_have_passed() {
    let strict = Machine::of(&["a"]).with("CLMUX_CHECK", " Strict");
    let leak = strict.compile("leak.c", "leak", &[]);
    let leaky = outcome(&mut strict.command(leak));
    assert_eq!((leaky.status.code(), leaky.lines()), (Some(1), vec!["done"]));
    assert_eq!(strict.run(|| _ = status!(clFinish(platforms()[0]))).status.code(), Some(1));
    assert_eq!(
        strict
            .run(|| {
                Session::first();
                std::process::exit(5)
            })
            .status
            .code(),
        Some(5)
    );
    strict
        .run(|| {
            let session = Session::first();
            assert!(wait(spawn(|| {})).success());
            session.release();
        })
        .ok();
}

#[test]
fn what_a_librarys_destructor_releases_has_not_leaked() {
    let machine = Machine::of(&["a"]).with("CLMUX_CHECK", "strict");
    let plugin = machine.compile("plugin.c", "libplugin.so", &["-shared", "-fPIC"]);
    let outcome = machine
        .run(|| {
            platforms();
            assert_ne!(open_library(&plugin, 0), 0);
        })
        .ok();
    assert_eq!((outcome.lines(), outcome.stderr.as_str()), (vec!["constructor: 0", "destructor: 0"], ""));
}

#[test]
fn a_function_newer_than_the_device_gets_one_warning_and_goes_through() {
    let outcome = checked(&Machine::one(Mock::new().says(CL_DEVICE_VERSION, "OpenCL 1.2 old"))).run(|| {
        let session = Session::first();
        (0..3).for_each(|_| must!(clSetKernelArgSVMPointer(session.kernel, 0, 0)));
        must!(clEnqueueBarrierWithWaitList(session.queue, 0, 0, 0));
        session.release();
    });
    let stderr = outcome.ok().stderr;
    assert!(
        stderr.lines().count() == 1
            && stderr.contains("clSetKernelArgSVMPointer is from OpenCL 2.0")
            && stderr.contains("has OpenCL 1.2"),
        "{stderr}"
    );
}

#[test]
#[ignore = "needs real drivers"]
fn every_pair_of_real_drivers_has_its_mix_up_refused_but_not_its_numbers() {
    let outcome = checked(&four_drivers()).run(|| {
        let sessions = Session::all();
        for own in &sessions {
            let source = c"kernel void number(ulong x) {}";
            let program = create!(clCreateProgramWithSource(own.context, 1, &source.as_ptr(), 0)).unwrap();
            must!(clBuildProgram(program, 0, 0, 0, 0, 0));
            let kernel = create!(clCreateKernel(program, c"number")).unwrap();
            for other in sessions.iter().filter(|other| other.platform != own.platform) {
                assert_eq!(
                    status!(clSetKernelArg(own.kernel, 0, WORD, &other.buffer)),
                    CL_INVALID_MEM_OBJECT
                );
                must!(clSetKernelArg(kernel, 0, WORD, &other.buffer));
            }
            own.compute();
        }
    });
    assert_eq!(refusals(&outcome.ok().stderr).len(), 12);
}

#[test]
#[ignore = "needs real drivers"]
fn the_context_that_pocl_gives_with_an_error_is_a_failure_and_no_leak() {
    let trace = pocl().with("CLMUX_CHECK", "strict").trace("errors", || {
        assert_ne!(call!(clCreateContextFromType(0, CL_DEVICE_TYPE_GPU, 0, 0, 0)), 0);
    });
    assert_has(&trace, "= context#1, CL_DEVICE_NOT_FOUND");
}
