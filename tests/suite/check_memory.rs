//! `CLMUX_CHECK`: what a launch's arguments have become, mappings, SVM and USM, contexts and `fork`.

use crate::support::*;

/// The messages of a strict run, without their callers, and whether it has passed.
#[track_caller]
fn heard(machine: &Machine, program: impl FnOnce(Session)) -> (Vec<String>, bool) {
    let outcome = machine.with("CLMUX_CHECK", "strict").run(|| {
        let session = Session::first();
        program(session);
        session.release();
    });
    assert!(matches!(outcome.status.code(), Some(0 | 1)), "{outcome:?}");
    let messages = outcome.stderr.lines().filter_map(|line| line.strip_prefix("clmux: check: "));
    (messages.map(String::from).collect(), outcome.status.success())
}

#[track_caller]
fn assert_heard((messages, has_passed): (Vec<String>, bool), wanted: &[&[&str]], passes: bool) {
    assert_eq!((messages.len(), has_passed), (wanted.len(), passes), "{messages:#?}");
    for (message, parts) in messages.iter().zip(wanted) {
        parts.iter().for_each(|part| assert_has(message, part));
    }
}

fn launch(session: Session) -> i32 {
    status!(clEnqueueNDRangeKernel(session.queue, session.kernel, 1, 0, &16usize, 0, 0, 0, 0))
}

fn map(session: Session, buffer: usize, flags: u64, size: usize) -> usize {
    create!(clEnqueueMapBuffer(session.queue, buffer, 1, flags, 0, size, 0, 0, 0)).unwrap()
}

fn unmap(session: Session, buffer: usize, address: usize) {
    must!(clEnqueueUnmapMemObject(session.queue, buffer, address, 0, 0, 0));
    must!(clFinish(session.queue));
}

#[test]
#[ignore = "needs real drivers"]
fn a_launch_whose_argument_has_been_released_is_refused_until_it_is_set_again() {
    let program = |session: Session| {
        let buffer = create!(clCreateBuffer(session.context, 0, 256, 0)).unwrap();
        must!(clSetKernelArg(session.kernel, 0, WORD, &buffer));
        assert_eq!((launch(session), status!(clFinish(session.queue))), (0, 0));
        must!(clReleaseMemObject(buffer));
        assert_eq!([launch(session), launch(session)], [CL_INVALID_KERNEL_ARGS; 2]);
        session.compute();
    };
    let refusal =
        &["argument 0 (global int* x) of kernel#1 \"triple\" is buffer#2 (", "has been released"][..];
    assert_heard(heard(&pocl(), program), &[refusal, refusal, &["calls refused: 2"]], false);
}

#[test]
fn a_number_that_equals_a_released_handle_is_no_argument_to_refuse() {
    let program = |session: Session| {
        let kernel = create!(clCreateKernel(session.program, c"scalar")).unwrap();
        let buffer = create!(clCreateBuffer(session.context, 0, 256, 0)).unwrap();
        must!(clSetKernelArg(kernel, 0, WORD, &buffer));
        must!(clReleaseMemObject(buffer));
        assert_eq!(launch(Session { kernel, ..session }), 0);
        must!(clReleaseKernel(kernel));
    };
    assert_heard(heard(&Machine::of(&["a"]), program), &[], true);
}

#[test]
#[ignore = "needs real drivers"]
fn another_contexts_object_is_a_finding_only_where_the_driver_takes_it() {
    let program = |session: Session| {
        let other = Session::first();
        assert_eq!(
            status!(clEnqueueCopyBuffer(session.queue, session.buffer, other.buffer, 0, 0, 8, 0, 0, 0)),
            CL_INVALID_CONTEXT
        );
        (0..3).for_each(|_| must!(clSetKernelArg(session.kernel, 0, WORD, &other.buffer)));
        other.release();
    };
    let finding = &[
        "clSetKernelArg: in arg_value, buffer#2",
        "belongs to context#2, but kernel#1 \"triple\" to context#1",
    ];
    assert_heard(heard(&pocl(), program), &[finding, &["other findings: 3"]], false);
}

#[test]
#[ignore = "needs real drivers"]
fn a_command_on_memory_that_is_mapped_for_writing_is_a_finding() {
    let program = |session: Session| {
        let part =
            create!(clCreateSubBuffer(session.buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &[128usize, 128]))
                .unwrap();
        let address = map(session, part, CL_MAP_WRITE, 128);
        let read = |offset: usize| {
            must!(clEnqueueReadBuffer(session.queue, session.buffer, 1, offset, 8, &mut 0u64, 0, 0, 0))
        };
        [0, 120, 124].into_iter().for_each(read);
        must!(clSetKernelArg(session.kernel, 0, WORD, &part));
        assert_eq!(launch(session), 0);
        session.launch();
        unmap(session, part, address);
        let address = map(session, session.buffer, CL_MAP_READ, 256);
        read(128);
        unmap(session, session.buffer, address);
        session.compute();
        must!(clReleaseMemObject(part));
    };
    let wanted: [&[&str]; 4] = [
        &[
            "clEnqueueReadBuffer: buffer is buffer#1, whose bytes 128..256 are mapped for writing by clEnqueueMapBuffer at ",
        ],
        &["argument 0 (global int* x) of kernel#1 \"triple\" is buffer#2, a part of buffer#1, whose bytes"],
        &["warning: clEnqueueNDRangeKernel: argument 0"],
        &["other findings: 2"],
    ];
    assert_heard(heard(&pocl(), program), &wanted, false);
}

#[test]
fn a_command_that_a_user_event_may_hold_back_gets_only_a_warning() {
    let program = |session: Session| {
        let gate = create!(clCreateUserEvent(session.context)).unwrap();
        let address = map(session, session.buffer, CL_MAP_WRITE, 256);
        (0..3).for_each(|_| session.launch());
        unmap(session, session.buffer, address);
        must!(clSetUserEventStatus(gate, 0));
        must!(clReleaseEvent(gate));
    };
    assert_heard(heard(&Machine::of(&["a"]), program), &[&["warning: ", "mapped for writing"]], true);
}

#[test]
#[ignore = "needs real drivers"]
fn svm_that_is_mapped_freed_or_leaked_is_found() {
    let program = |session: Session| {
        let [svm, _] = [256, 1000].map(|size| call!(clSVMAlloc(session.context, CL_MEM_READ_WRITE, size, 0)));
        must!(clSetKernelArgSVMPointer(session.kernel, 0, svm + 64));
        must!(clEnqueueSVMMap(session.queue, 1, CL_MAP_WRITE, svm, 256, 0, 0, 0));
        assert_eq!(launch(session), 0);
        must!(clEnqueueSVMUnmap(session.queue, svm, 0, 0, 0));
        assert_eq!((launch(session), status!(clFinish(session.queue))), (0, 0));
        [svm + 8, svm, svm].into_iter().for_each(|address| _ = call!(clSVMFree(session.context, address)));
        assert_eq!(launch(session), CL_INVALID_KERNEL_ARGS);
    };
    let wanted: [&[&str]; 6] = [
        &["points into svm#1, whose bytes 0..256 are mapped for writing by clEnqueueSVMMap"],
        &["clSVMFree at ", "is 8 bytes past the start of svm#1 (256 bytes, made by clSVMAlloc at "],
        &["clSVMFree at ", "which has been freed by clSVMFree at "],
        &["argument 0 (global int* x) of kernel#1 \"triple\" points into svm#1", "has been freed"],
        &["leaked svm#2, 1000 bytes (driver pocl, made by clSVMAlloc at "],
        &["calls refused: 3; objects leaked: 1; other findings: 1"],
    ];
    assert_heard(heard(&pocl(), program), &wanted, false);
}

#[test]
fn usm_and_mappings_are_leaks_like_any_other() {
    let machine = Machine::one(Mock::new().line("extension clHostMemAllocINTEL"));
    let program = |session: Session| {
        let address =
            call!(clGetExtensionFunctionAddressForPlatform(session.platform, c"clHostMemAllocINTEL"));
        invoke_at(address, Function::clHostMemAllocINTEL, &[session.context as u64, 0, 8, 0, 0]);
        let addresses = [0; 3].map(|_| map(session, session.buffer, CL_MAP_READ, 8));
        unmap(session, session.buffer, addresses[0]);
    };
    let wanted: [&[&str]; 3] = [
        &["leaked usm#1, 8 bytes"],
        &[
            "leaked 2 mappings, from that of buffer#1 on, never unmapped (driver ",
            "made by clEnqueueMapBuffer",
        ],
        &["objects leaked: 3"],
    ];
    assert_heard(heard(&machine, program), &wanted, false);
    assert_eq!(
        machine.with("CLMUX_CHECK", "strict,!leaks").run(|| program(Session::first())).ok().stderr,
        ""
    );
}

#[test]
fn a_forked_child_is_warned_and_its_parents_queue_is_a_finding() {
    let program = |session: Session| {
        assert!(wait(spawn(|| session.release())).success());
        assert!(wait(spawn(|| Session::first().release())).success());
        assert_eq!(wait(spawn(|| _ = launch(session))).code(), Some(1));
    };
    let wanted: [&[&str]; 3] = [
        &["warning: ", "OpenCL is used after a fork"],
        &["clEnqueueNDRangeKernel: queue#1 (", "was made before a fork"],
        &["other findings: 1"],
    ];
    assert_heard(heard(&Machine::of(&["a"]), program), &wanted, true);
}
