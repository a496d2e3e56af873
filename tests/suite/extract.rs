//! `clmux extract`, and the C programs that it writes.

use crate::replay::{ELSEWHERE, ends_with, record};
use crate::support::*;

/// Extracts a launch, and builds it against the system's loader.
fn extract(machine: &Machine, launch: u32) {
    let build = "cc -Wall -Wextra -Werror main.c -lOpenCL";
    machine
        .shell(&format!("clmux extract run --launch {launch} -o case{launch} && cd case{launch} && {build}"))
        .ok();
}

fn run(machine: &Machine, launch: u32, platform: &str) -> Outcome {
    machine
        .with("OCL_ICD_VENDORS", machine.path("system"))
        .shell(&format!("cd case{launch} && ./a.out {platform}"))
}

#[test]
#[ignore = "needs real drivers"]
fn a_case_passes_on_the_reference_and_fails_where_the_fault_is() {
    let machine = four_drivers();
    let source = format!(
        "{ELSEWHERE}/* ??/ \"%s\\ */\n#define I get_global_id(0)
        kernel void sine(global float *x, global float *y) {{ y[I] = sin(x[I]) * (1 + ELSEWHERE * 1e-6f); }}
        kernel void bad(global float *x, global float *y) {{ y[I] += x[I] + (ELSEWHERE && I == 9); }}"
    );
    record(&machine, "launches", &[&source, "sine", "hold", "bad", "sine"]);
    [1, 2].iter().for_each(|launch| extract(&machine, *launch));
    assert_eq!(machine.read("case2/kernel.cl"), source);
    run(&machine, 1, "Oclgrind").ok();
    run(&machine, 2, "Portable").ok();
    let outcome = run(&machine, 2, "Oclgrind");
    assert_eq!(outcome.status.code(), Some(1));
    assert_has(&outcome.stdout, "argument 1 y: value 9 is");
    assert_has(&outcome.stdout, "argument 1 y: 1 of 8192 values differ");

    assert_has(
        &ends_with(2, &machine, &["extract", "run", "--launch=4", "-o", "new"]).stderr,
        "only 3 launches",
    );
    assert_has(&ends_with(2, &machine, &["extract", "run", "--launch=1", "-o", "case1"]).stderr, "exists");
    assert!(!machine.path("new").exists());
}

#[test]
#[ignore = "needs real drivers"]
fn sub_buffers_images_samplers_and_svm_are_made_again() {
    let machine = pocl();
    record(&machine, "features", &["parts", "images", "svm"]);
    for launch in 1..=3 {
        extract(&machine, launch);
        assert_has(&run(&machine, launch, "").ok().stdout, ": 0 of");
    }
}

#[test]
#[ignore = "needs real drivers"]
fn a_build_option_stays_text() {
    let machine = pocl();
    machine
        .recording()
        .run(|| {
            let session = Session::first();
            let source = c"kernel void k(global int *x) { *x = 1; }";
            let program =
                create!(clCreateProgramWithSource(session.context, 1, &[source.as_ptr() as usize], 0))
                    .unwrap();
            must!(clBuildProgram(program, 0, 0, c"-DA=\");exit(7);//\" -DB=??/ -DC=*/", 0, 0));
            let kernel = create!(clCreateKernel(program, c"k")).unwrap();
            must!(clSetKernelArg(kernel, 0, 8, &session.buffer));
            must!(clEnqueueTask(session.queue, kernel, 0, 0, 0));
            must!(clFinish(session.queue));
        })
        .ok();
    std::fs::rename(machine.path("recording"), machine.path("run")).unwrap();
    extract(&machine, 1);
    assert_has(&machine.read("case1/main.c"), r#""-DA=\042);exit(7);//\042 -DB=\077\077/ -DC=*/""#);
    run(&machine, 1, "").ok();
}
