//! `clmux compare`, on kernels with planted faults.

use crate::replay::{ELSEWHERE, ends_with, json, launches, record};
use crate::support::*;
use serde_json::Value;

const WITH_OCLGRIND: [&str; 6] = ["compare", "--on", "pocl", "--on", "oclgrind", "run"];

/// Each finding's launch, kernel and kind.
fn findings(result: &Value) -> Vec<String> {
    let line = |finding: &Value| {
        format!("{} {} {}", finding["launch"], finding["kernel"], finding["kind"]).replace('"', "")
    };
    assert_eq!(result["incidents"], serde_json::json!([]));
    result["findings"].as_array().unwrap().iter().map(line).collect()
}

#[test]
#[ignore = "needs real drivers"]
fn the_faulty_launches_are_named_and_those_after_them_are_not() {
    let source = "
        kernel void good(global float *x, global float *y) { y[I] = x[I] = x[I] + 1; }
        kernel void bad(global float *x, global float *y) { x[I] += ELSEWHERE && I % 4096 == 64 ? I : 0; }
        kernel void off_by_one(const global float *x, global int *y) { y[I] = 0x40000000 + (ELSEWHERE && I == 5); }";
    let machine = launches(source, &["good", "bad", "good", "hold", "good", "off_by_one", "bad", "good"]);
    assert_eq!(findings(&json(1, &machine, &WITH_OCLGRIND)), ["2 bad differs", "5 off_by_one differs"]);
    let text = ends_with(1, &machine, &["compare", "--on", "oclgrind:0", "run"]).stdout;
    for wanted in [
        "launch 2, kernel bad, differs on oclgrind:0",
        "global size 8192, local size left to the driver",
        "argument 0 (float* x): 2 of 8192 values differ",
        "first at 64: 2.0 on the recorded device, 66.0 on oclgrind:0",
        "worst at 4160: 66.0 on the recorded device, 4226.0 on oclgrind:0",
        "2 launches of this kernel differ",
        "launch 5, kernel off_by_one, differs on oclgrind:0 (1 launch)",
        "extract run --launch 2",
    ] {
        assert_has(&text, wanted);
    }
}

#[test]
#[ignore = "needs real drivers"]
fn two_kernels_of_one_name_are_kept_apart() {
    let machine = four_drivers();
    machine.compile("launches.c", "launches", &[]);
    let line = |value| {
        format!(
            "./launches '{ELSEWHERE}kernel void k(global int *x, global int *y) {{ x[1] = {value}; }}' k\n"
        )
    };
    machine.write("both", line("(ulong)x >> 12") + &line("ELSEWHERE"));
    machine.shell("clmux record --drivers pocl -o run -- sh both").ok();
    assert_eq!(findings(&json(1, &machine, &WITH_OCLGRIND)), ["1 k varies", "2 k differs"]);
}

#[test]
#[ignore = "needs real drivers"]
fn rounding_is_no_finding_whatever_the_type_is_called() {
    let source = "
        typedef float real;
        typedef uint word;
        typedef struct { float value; int count; } pair;
        #define NUDGED(x) ((x) * (1 + ELSEWHERE * 1e-6f))
        kernel void waves(global float *x, global real *y) { y[I] = NUDGED(sin(x[I]) * exp(-x[I] / 50)); }
        kernel void pairs(global float *x, global pair *y) { if (I < 99) y[I] = (pair){ NUDGED(x[I]), I }; }
        kernel void bytes(global float *x, global uchar *y) { ((global float *)y)[I] = NUDGED(x[I] / 3); }
        kernel void words(global float *x, global word *y) { y[I] = as_uint(NUDGED(x[I])); }
        kernel void counts(global float *x, global void *y) { if (I < 4096) ((global int2 *)y)[I] = (int2)(I + ELSEWHERE, as_int(1.0f)); }";
    let machine = launches(source, &["waves", "pairs", "bytes", "words", "counts"]);
    assert_eq!(findings(&json(1, &machine, &WITH_OCLGRIND)), ["4 words differs", "5 counts differs"]);
    let exact = [&WITH_OCLGRIND[..], &["--absolute=0", "--relative=0"]].concat();
    assert_eq!(findings(&json(1, &machine, &exact)).len(), 5);
}

#[test]
#[ignore = "needs real drivers"]
fn tiny_values_are_compared_at_their_own_scale_unless_they_are_what_cancelling_has_left() {
    let source = "
        kernel void residual(global float *x, global float *y) { y[I] = x[I] * (1 + (1 + ELSEWHERE) * 1e-7f) / 128 - x[I] / 128 + ELSEWHERE * 1e-7f; }
        kernel void shrink(global float *x, global float *y) { y[I] = x[I] *= 1e-12f; }
        kernel void wrong(global float *x, global float *y) { y[I] = x[I] * (1 + ELSEWHERE); }";
    let machine = launches(source, &["residual", "shrink", "wrong"]);
    assert_eq!(findings(&json(1, &machine, &WITH_OCLGRIND)), ["3 wrong differs"]);
}

#[test]
#[ignore = "needs real drivers"]
fn the_programs_own_faults_are_told_apart() {
    let source = "
        kernel void some(global float *x, global int *y) { if (I % 2) y[I] = 1; }
        kernel void adds(global float *x, global int *y) { y[I] += 1; }
        kernel void group(global float *x, global int *y) { y[I] = get_local_size(0) == 1; }
        kernel void chance(global float *x, global uint *y) { y[I] = (ulong)y >> 12; }";
    let machine = launches(source, &["some", "adds", "chance", "group"]);
    let result = json(1, &machine, &WITH_OCLGRIND);
    assert_eq!(findings(&result), ["2 adds unwritten_memory", "3 chance varies", "4 group work_group_size"]);
    assert_eq!(result["findings"][0]["differing"], 8192 / 2);
    // PoCL's groups are larger than any that Oclgrind takes.
    let trial = &result["findings"][2]["work_groups"];
    assert_eq!([&trial["is_cured"], &trial["changes_reference"]], [&Value::Null, &true.into()]);
    let reversed =
        ends_with(1, &machine, &["compare", "--on", "oclgrind", "--on", "pocl", "run", "--json"]).stdout;
    assert_has(&reversed, r#""is_cured": true"#);
}

#[test]
#[ignore = "needs real drivers"]
fn an_image_gets_a_picture() {
    let machine = four_drivers().with("FAULT", "1");
    machine.compile("features.c", "features", &[]);
    let line =
        ["compare", "--on=pocl", "--on=rusticl", "--pictures=out", "--", "./features", "maps", "images"];
    let outcome = ends_with(1, &machine.with("TMPDIR", machine.path("")), &line);
    assert_has(&outcome.stdout, "launch 2, kernel shade, differs on rusticl:0");
    assert_has(&outcome.stdout, "first at pixel 12,4, channel 1: 100 on pocl:0, 0 on rusticl:0");
    assert_has(&outcome.stdout, "    ................\n    ............####\n");
    assert_has(&outcome.stderr, "the recording is kept as");
    assert!(std::fs::read(machine.path("out/rusticl-0-launch-2.png")).unwrap().starts_with(b"\x89PNG"));
}

#[test]
#[ignore = "needs real drivers"]
fn every_kind_of_memory_compares_clean_with_each_other_device() {
    let machine = pocl().with("POCL_DEVICES", "basic pthread");
    record(&machine, "features", &["maps", "parts", "images", "svm", "links", "binaries"]);
    let result = json(0, &machine, &["compare", "run"]);
    assert_eq!((&result["compared"], &result["launches"]), (&serde_json::json!(["pocl:1"]), &6.into()));
    assert_eq!(result["notes"], serde_json::json!([]));
}

#[test]
#[ignore = "needs real drivers"]
fn a_failed_build_a_crash_and_a_hang_are_results() {
    let machine = launches(
        "#if ELSEWHERE\n#error not\x1b[2J here\n#endif\nkernel void k(global float *x, global int *y) {}",
        &["k"],
    );
    let text = ends_with(1, &machine, &WITH_OCLGRIND).stdout;
    assert_has(&text, "clBuildProgram returned CL_BUILD_PROGRAM_FAILURE");
    assert_has(&text, "here");
    assert_lacks(&text, "\x1b");

    for (fault, wanted) in
        [("crash", "crashed with SIGSEGV at launch 1 (k)"), ("sleep 60000", "hung for 4 s at launch 1 (k)")]
    {
        machine.driver("broken", Mock::new().line(&format!("on clEnqueueNDRangeKernel {fault}")));
        assert_has(
            &ends_with(1, &machine, &["compare", "--on=pocl", "--on=broken", "--timeout=4", "run"]).stdout,
            wanted,
        );
    }
    assert_has(
        &ends_with(2, &machine, &["compare", "--on=nothing", "run"]).stderr,
        "no driver or device matches",
    );
}
