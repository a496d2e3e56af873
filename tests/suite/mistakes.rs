//! The classic mistakes of an OpenCL program are each named, on a real driver, and the mended program draws no word.

use crate::support::*;

/// By the argument of `tests/clients/mistakes.c`.
const MISTAKES: [(&str, &str); 24] = [
    ("syntax-error", "out[at + shift] = in[at] * facter;"),
    ("unbuilt-program", "has not been built"),
    ("kernel-name", "no kernel \"scael\"; program#1 has \"scale\""),
    ("host-pointer", "host_ptr"),
    ("misaligned-part", "origin 4 is not a multiple of"),
    ("unset-argument", "argument 2 (float factor) of \"scale\" was never set"),
    ("argument-size", "float factor"),
    ("local-size", "local size 48 does not divide global size 1000 in dimension 0"),
    ("group-too-large", "1048576"),
    ("read-too-long", "bytes 0..4200 lie outside buffer#2, which has 4000"),
    ("other-context", "belongs to context#"),
    ("released-argument", "is buffer#1"),
    ("double-release", "clReleaseMemObject at"),
    ("still-mapped", "mapped for writing"),
    ("leak", "leaked buffer#2"),
    (
        "overflow",
        "past the end of argument 1 (global float* out) of kernel#1 \"scale\": it changed bytes 4000..409",
    ),
    (
        "underflow",
        "before the start of argument 1 (global float* out) of kernel#1 \"scale\": it changed bytes -4..0",
    ),
    ("wild-write", "crashed during a launch of kernel#1 \"scale\""),
    ("unwritten-input", "can only be read, but nothing has written bytes 0..4000 of buffer#1"),
    ("unwritten-output", "it reads bytes 4..4000 of buffer#2, which nothing has written"),
    ("read-only", "which is read-only and is argument 1"),
    ("race", "nothing orders the two, so add event#1"),
    ("hasty-host", "the host changed or freed its source"),
    ("unawaited-read", "the program ended without waiting for it"),
];

#[test]
#[ignore = "needs real drivers"]
fn each_classic_mistake_is_named() {
    let machine = pocl().with("CLMUX_CHECK", "deep").with("CLMUX_TRACE", "errors");
    let program = machine.compile("mistakes.c", "mistakes", &[]);
    let correct = outcome(&mut machine.command(&program)).ok();
    assert_eq!(correct.stdout, "2997\n");
    assert_eq!(correct.stderr, "");
    let miss = |(mistake, wanted): (&str, &str)| {
        let said = outcome(machine.command(&program).arg(mistake)).stderr;
        (!said.contains(wanted)).then(|| format!("{mistake}:\n{said}\n"))
    };
    let missed: String = MISTAKES.into_iter().filter_map(miss).collect();
    assert!(missed.is_empty(), "{missed}");
}
