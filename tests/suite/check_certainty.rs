//! The checks refuse only what is certain, whoever else makes, retains or releases objects.

use crate::support::*;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Calls the driver past the loader.
fn directly(function: Function, args: &[u64]) -> usize {
    // SAFETY: an object starts with its table.
    invoke_at(unsafe { *(*(args[0] as *const *const usize)).add(function.slot()) }, function, args)
}

/// Uses buffers that `make` gives, at addresses where the loader has seen others released.
fn use_strangers(session: Session, make: impl Fn() -> usize, release: impl Fn(usize)) {
    let mut reuses = 0;
    for _ in 0..20 {
        let own = create!(clCreateBuffer(session.context, 0, 64, 0)).unwrap();
        must!(clReleaseMemObject(own));
        let stranger = make();
        reuses += usize::from(stranger == own);
        must!(clEnqueueWriteBuffer(session.queue, stranger, 1, 0, 4, &0, 0, 0, 0));
        must!(clFinish(session.queue));
        release(stranger);
    }
    assert!(reuses > 0);
    session.release();
}

#[test]
fn an_object_from_a_function_that_no_row_describes_is_not_taken_for_a_released_one() {
    let machine = Machine::one(Mock::new().line("work idle").line("extension clConvertImageAMD"))
        .with("CLMUX_CHECK", "strict");
    let outcome = machine.run(|| {
        let session = Session::first();
        assert_ne!(
            call!(clGetExtensionFunctionAddressForPlatform(session.platform, c"clConvertImageAMD")),
            0
        );
        let make = || directly(Function::clCreateBuffer, &[session.context as u64, 0, 64, 0, 0]);
        use_strangers(session, make, |buffer| must!(clReleaseMemObject(buffer)));
    });
    assert_eq!(outcome.ok().stderr, "");
}

#[test]
#[ignore = "needs Debian's ocl-icd"]
fn an_object_from_a_second_loader_is_not_taken_for_a_released_one() {
    let outcome = Machine::one(Mock::new().line("work idle")).with("CLMUX_CHECK", "strict").run(|| {
        let (session, other) = (Session::first(), open_library(ocl_icd(), 0));
        let through =
            |function: Function, args: &[u64]| invoke_at(symbol(other, function.name()), function, args);
        let make = || through(Function::clCreateBuffer, &[session.context as u64, 0, 64, 0, 0]);
        let release = |buffer| _ = through(Function::clReleaseMemObject, &[buffer as u64]);
        release(create!(clCreateBuffer(session.context, 0, 64, 0)).unwrap());
        use_strangers(session, make, release);
    });
    assert_eq!(outcome.ok().stderr, "");
}

#[test]
#[ignore = "needs real drivers"]
fn what_a_links_callback_retains_or_releases_is_counted() {
    static KEPT: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn keep(program: usize, _: usize) {
        (0..2).for_each(|_| must!(clRetainProgram(program)));
        must!(clReleaseProgram(program));
        KEPT.store(program, Relaxed);
    }
    let outcome = pocl().with("CLMUX_CHECK", "strict").run(|| {
        let session = Session::first();
        let part = create!(clCreateProgramWithSource(session.context, 1, &c"kernel void k() {}".as_ptr(), 0))
            .unwrap();
        must!(clCompileProgram(part, 0, 0, 0, 0, 0, 0, 0, 0));
        for _ in 0..6 {
            let linked =
                create!(clLinkProgram(session.context, 0, 0, 0, 1, &part, keep as *const () as usize, 0))
                    .unwrap();
            must!(clReleaseProgram(linked));
            must!(clReleaseKernel(create!(clCreateKernel(KEPT.load(Relaxed), c"k")).unwrap()));
            must!(clReleaseProgram(linked));
        }
        must!(clReleaseProgram(part));
        session.release();
    });
    assert_eq!(outcome.ok().stderr, "");
}

#[test]
fn leaks_reach_the_trace_file_too_and_can_be_left_out() {
    let machine = Machine::of(&["a"]);
    for view in VIEWS {
        let outcome = machine.tracing(view).with("CLMUX_CHECK", "1").run(|| _ = Session::first()).ok();
        [outcome.stderr, machine.read("trace")]
            .iter()
            .for_each(|text| assert_eq!(text.matches("leaked buffer#1").count(), 1, "{view}"));
    }
    assert_eq!(machine.with("CLMUX_CHECK", "strict, !leaks").run(|| _ = Session::first()).ok().stderr, "");
}

#[test]
fn a_released_object_is_remembered_for_65536_later_releases() {
    let outcome = Machine::of(&["a"]).with("CLMUX_CHECK", "!leaks").run(|| {
        let session = Session::first();
        let buffers: Vec<usize> =
            (0..65_537).map(|_| create!(clCreateBuffer(session.context, 0, 8, 0)).unwrap()).collect();
        buffers.iter().for_each(|buffer| must!(clReleaseMemObject(*buffer)));
        buffers[..2]
            .iter()
            .for_each(|buffer| _ = status!(clEnqueueCopyBuffer(session.queue, *buffer, 0, 0, 0, 0, 0, 0, 0)));
    });
    let stderr = outcome.ok().stderr;
    assert!(!stderr.contains("buffer#2 ") && stderr.contains("buffer#3 "), "{stderr}");
}
