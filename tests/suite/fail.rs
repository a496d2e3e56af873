//! `CLMUX_FAIL`: injected errors.

use crate::support::*;

fn failing(rules: &str) -> Machine {
    Machine::of(&["a", "b"]).with("CLMUX_FAIL", rules)
}

#[test]
fn the_nth_call_fails_without_reaching_the_driver_and_is_marked() {
    let trace = failing("clCreateBuffer@2=CL_OUT_OF_RESOURCES").trace("errors", || {
        let context = Session::first().context;
        let results = [(); 2].map(|()| create!(clCreateBuffer(context, 0, 8, 0)).err());
        assert_eq!(
            (results, Spy::on("a").unwrap().count(Function::clCreateBuffer)),
            ([Some(CL_OUT_OF_RESOURCES), None], 2)
        );
    });
    assert!(
        matches!(&stable_lines(&trace)[..], [line] if line.ends_with("= NULL, CL_OUT_OF_RESOURCES (injected)")),
        "{trace}"
    );
}

#[test]
fn rules_take_lists_globs_drivers_and_loose_spelling() {
    let outcome = failing(" B : clf* = out_of_host_memory , clFlush @ 1=-9999,clSVMAlloc=-5").run(|| {
        let statuses = |session: &Session| {
            [
                status!(clFlush(session.queue)),
                status!(clFlush(session.queue)),
                status!(clFinish(session.queue)),
            ]
        };
        let sessions = Session::all();
        assert_eq!(
            sessions.iter().map(statuses).collect::<Vec<_>>(),
            [[-9999, 0, 0], [CL_OUT_OF_HOST_MEMORY; 3]]
        );
        assert_eq!(call!(clSVMAlloc(sessions[0].context, 0, 8, 0)), 0);
    });
    assert_eq!(outcome.ok().stderr, "");
}

#[test]
fn outputs_are_left_as_a_real_failure_leaves_them() {
    extern "C" fn built(_: usize, data: usize) {
        say!("built {data}");
    }
    let rules = "clEnqueue*=CL_OUT_OF_RESOURCES,clBuildProgram@2=CL_BUILD_PROGRAM_FAILURE,b:clGetDeviceIDs=CL_DEVICE_NOT_FOUND,clReleaseKernel@1=-6";
    let outcome = failing(rules)
        .with("CLMUX_CHECK", "strict")
        .run(|| {
            let (session, mut event, mut count) = (Session::first(), 77usize, 9u32);
            assert_eq!(
                (status!(clEnqueueMarker(session.queue, &mut event)), event),
                (CL_OUT_OF_RESOURCES, 77)
            );
            assert_eq!(
                (status!(clGetDeviceIDs(platforms()[1], CL_DEVICE_TYPE_ALL, 0, 0, &mut count)), count),
                (CL_DEVICE_NOT_FOUND, 0)
            );
            assert_eq!(
                status!(clBuildProgram(session.program, 0, 0, 0, built as *const () as usize, 5)),
                CL_BUILD_PROGRAM_FAILURE
            );
            assert_eq!(status!(clReleaseKernel(session.kernel)), CL_OUT_OF_HOST_MEMORY);
            session.release();
        })
        .ok();
    assert_eq!((outcome.stdout.as_str(), outcome.stderr.as_str()), ("built 5\n", ""));
}

#[test]
fn a_rule_that_never_fired_or_makes_no_sense_is_reported() {
    let stderr = failing("clCreateBuffer@5=-5,clCreateBufer=-5,clFinish@0=-5,clFinish=CL_SUCCESS")
        .run(|| _ = Session::all())
        .ok()
        .stderr;
    assert_eq!(stderr.matches("ignoring").count(), 3, "{stderr}");
    assert!(
        stderr.ends_with("clmux: CLMUX_FAIL: \"clCreateBuffer@5=-5\" never fired; matching calls: 2\n"),
        "{stderr}"
    );
}
