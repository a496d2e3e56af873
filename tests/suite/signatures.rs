//! A kernel's arguments have their names and typed values in the trace.

use crate::support::*;
use serde_json::json;
use std::ffi::CStr;

fn set_arguments(session: Session, options: &CStr) {
    let source =
        c"kernel void scale(global const float *from, float factor, short3 steps, local int *room) {}";
    let program = create!(clCreateProgramWithSource(session.context, 1, &source.as_ptr(), 0)).unwrap();
    must!(clBuildProgram(program, 0, 0, options, 0, 0));
    let mut kernel = 0usize;
    must!(clCreateKernelsInProgram(program, 1, &mut kernel, 0));
    must!(clSetKernelArg(kernel, 0, 8, &session.buffer));
    [0.1f32, f32::NAN].iter().for_each(|factor| must!(clSetKernelArg(kernel, 1, 4, factor)));
    must!(clSetKernelArg(kernel, 2, 8, &[-1i16, 2, 3, 4]));
    must!(clSetKernelArg(kernel, 3, 64, 0));
    assert_eq!(status!(clSetKernelArg(kernel, 1, 8, &0.1f64)), CL_INVALID_ARG_SIZE);
}

#[test]
#[ignore = "needs real drivers"]
fn arguments_are_named_whether_the_driver_or_the_source_tells() {
    let trace = four_drivers().trace("calls", || {
        for session in Session::all() {
            [c"-w", c"-cl-kernel-arg-info"].iter().for_each(|options| set_arguments(session, options));
        }
    });
    for shown in [
        " (global const float* from))",
        "arg_value=0x3dcccccd (float factor = 0.1))",
        " (short3 steps = [-1, 2, 3]))",
        "arg_value=NULL (local int* room))",
        " (float factor)) = CL_INVALID_ARG_SIZE",
    ] {
        assert_eq!(trace.matches(shown).count(), 8, "{shown} in {trace}");
    }
}

#[test]
#[ignore = "needs real drivers"]
fn json_has_them_as_further_members_and_a_failure_has_them_alone() {
    let program = || set_arguments(Session::first(), c"-w");
    assert_has(&pocl().trace("errors", program), "(float factor)) = CL_INVALID_ARG_SIZE");
    let records = json_lines(&pocl().trace("json", program));
    let args: Vec<_> = records_of(&records, "clSetKernelArg").iter().map(|record| &record["args"]).collect();
    assert_eq!(
        [&args[1]["arg_name"], &args[1]["arg_type"], &args[1]["arg_value"]],
        ["factor", "float", "0x3dcccccd"]
    );
    let values: Vec<_> = args.iter().map(|args| &args["typed_value"]).collect();
    assert_eq!(json!(values), json!([null, 0.1, "NaN", [-1, 2, 3], null, null]));
}
