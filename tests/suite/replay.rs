//! `clmux replay`.

use crate::support::*;
use serde_json::Value;

/// PoCL defines this macro, and the other drivers do not.
pub const ELSEWHERE: &str =
    "#ifdef POCL_DEVICE_ADDRESS_BITS\n#define ELSEWHERE 0\n#else\n#define ELSEWHERE 1\n#endif\n";

/// Records one of the clients on PoCL, as the file `run`.
pub fn record(machine: &Machine, client: &str, args: &[&str]) {
    machine.compile(&format!("{client}.c"), client, &[]);
    let program = format!("./{client}");
    outcome(
        machine.clmux(&["record", "--force", "--drivers", "pocl", "-o", "run", "--", &program]).args(args),
    )
    .ok();
}

/// A machine with a recording of these launches.
pub fn launches(source: &str, kernels: &[&str]) -> Machine {
    let machine = four_drivers();
    let source = format!("{ELSEWHERE}#define I get_global_id(0)\n{source}");
    record(&machine, "launches", &[&[&*source], kernels].concat());
    machine
}

#[track_caller]
pub fn ends_with(status: i32, machine: &Machine, args: &[&str]) -> Outcome {
    let outcome = outcome(&mut machine.clmux(args));
    assert_eq!(outcome.status.code(), Some(status), "{}{}", outcome.stdout, outcome.stderr);
    outcome
}

#[track_caller]
pub fn json(status: i32, machine: &Machine, args: &[&str]) -> Value {
    serde_json::from_str(&ends_with(status, machine, &[args, &["--json"]].concat()).stdout).unwrap()
}

#[test]
#[ignore = "needs real drivers"]
fn every_kind_of_memory_and_program_replays_exactly() {
    let machine = pocl();
    record(
        &machine,
        "features",
        &["maps", "parts", "images", "threads", "svm", "links", "binaries", "commands"],
    );
    let outcome = ends_with(0, &machine, &["replay", "run"]);
    assert_has(&outcome.stdout, "Replayed 8 launches on pocl");
    assert_has(&outcome.stdout, "10 reads, all exactly as recorded");
    assert_eq!(outcome.stderr, "");
}

#[test]
#[ignore = "needs real drivers"]
fn another_driver_replays_them_or_says_what_it_lacks() {
    let machine = four_drivers();
    record(&machine, "features", &["maps", "parts", "images", "threads", "binaries"]);
    assert_has(
        &ends_with(0, &machine, &["replay", "--drivers", "rusticl", "run"]).stdout,
        "5 launches on rusticl",
    );
    record(&machine, "features", &["svm"]);
    assert_has(
        &ends_with(2, &machine, &["replay", "--drivers", "oclgrind", "run"]).stderr,
        "no shared virtual memory",
    );
}

#[test]
#[ignore = "needs real drivers"]
fn a_read_that_differs_is_named_and_unwritten_memory_is_not() {
    let machine =
        launches("kernel void k(global float *x, global int *y) { x[I] += ELSEWHERE && I == 64; }", &["k"]);
    assert_eq!(json(0, &machine, &["replay", "run"])["agrees"], true);
    let result = json(1, &machine, &["replay", "--drivers", "oclgrind", "run"]);
    let [read] = &result["differences"].as_array().unwrap()[..] else { panic!("{result}") };
    assert_eq!((&read["launch"], &read["kernel"], &read["differing"]), (&1.into(), &"k".into(), &1.into()));
    assert_eq!(read["first"], serde_json::json!({ "index": 64, "expected": "1.0", "actual": "2.0" }));
}

#[test]
#[ignore = "needs real drivers"]
fn headers_and_child_processes_come_with_the_recording() {
    let machine = pocl();
    let header = machine.write("step.h", "#define STEP 3\n");
    machine.compile("launches.c", "launches", &[]);
    machine.write(
        "k.cl",
        "#include \"step.h\"\nkernel void k(global float *x, global int *y) { y[get_global_id(0)] = STEP; }",
    );
    machine.shell(r#"clmux record -o run -- sh -c './launches "$(cat k.cl)" k & ./launches "$(cat k.cl)" k k; wait'"#).ok();
    std::fs::remove_file(header).unwrap();
    assert_has(&ends_with(0, &machine, &["replay", "run"]).stdout, "3 launches");
}

#[test]
#[ignore = "needs real drivers"]
fn what_the_recording_does_not_follow_is_named_by_every_command() {
    let machine = pocl();
    record(&machine, "features", &["maps", "native"]);
    for command in ["replay", "compare"] {
        let stderr = ends_with(2, &machine, &[command, "run"]).stderr;
        assert_has(&stderr, "does not follow native kernels");
        assert_has(&stderr, "cannot replay clEnqueueNativeKernel");
    }
    assert_has(
        &ends_with(0, &machine, &["extract", "run", "--launch=1", "-o", "case"]).stderr,
        "native kernels",
    );
}

/// A recording of the mock, which computes nothing.
fn of_the_mock(flags: &str) -> Machine {
    let machine = Machine::of(&["a"]);
    machine.compile("leak.c", "leak", &[]);
    machine.shell(&format!("clmux record {flags} -o run -- ./leak")).ok();
    machine
}

#[test]
fn a_replay_can_be_traced_and_checked() {
    let machine = of_the_mock("");
    assert_has(&ends_with(0, &machine, &["replay", "--trace", "run"]).stderr, "clCreateContext(");
    assert_has(&ends_with(1, &machine, &["replay", "--check=strict", "run"]).stderr, "leaked");
}

#[test]
fn a_replay_that_cannot_run_says_why() {
    assert_has(&ends_with(2, &of_the_mock("--no-data"), &["replay", "run"]).stderr, "not its data");
    let machine = of_the_mock("");
    assert_has(&ends_with(2, &machine, &["replay", "leak"]).stderr, "not a recording");
    let failing = machine.with("CLMUX_FAIL", "clCreateContext=CL_OUT_OF_HOST_MEMORY");
    assert_has(
        &ends_with(2, &failing, &["replay", "run"]).stderr,
        "clCreateContext returned CL_OUT_OF_HOST_MEMORY",
    );
    let elsewhere = Machine::of(&["b"]);
    let file = machine.path("run");
    assert_has(&ends_with(2, &elsewhere, &["replay", file.to_str().unwrap()]).stderr, "which is not here");
    ends_with(0, &elsewhere, &["replay", "--drivers", "b", file.to_str().unwrap()]);
}

#[test]
fn a_damaged_file_never_breaks_the_command() {
    let machine = Machine::of(&["a"]);
    machine.compile("compute.c", "compute", &[]);
    machine.shell("clmux record -o run -- ./compute").ok();
    let whole = std::fs::read(machine.path("run")).unwrap();
    let used: Vec<usize> = (0..whole.len()).filter(|at| whole[*at] != 0).collect();
    for at in used.iter().copied().step_by(used.len() / 16) {
        let mut bytes = whole.clone();
        bytes[at] ^= 0x55;
        machine.write("damaged", if at % 4 == 0 { &bytes[..at] } else { &bytes });
        let outcome = outcome(&mut machine.clmux(&["replay", "damaged"]));
        assert!(matches!(outcome.status.code(), Some(0..=2)), "{at}: {outcome:?}");
        ["panicked", "crashed"].iter().for_each(|word| assert_lacks(&outcome.stderr, word));
    }
}

#[test]
#[ignore = "needs real drivers"]
fn an_edited_kernel_is_replayed() {
    let machine = launches("kernel void k(global float *x, global int *y) { y[I] = 41; }", &["k"]);
    ends_with(0, &machine, &["replay", "--programs", "kernels", "run"]);
    machine.shell("sed -i s/41/42/ kernels/*.cl").ok();
    assert_has(
        &ends_with(1, &machine, &["replay", "--programs", "kernels", "run"]).stdout,
        "41 recorded, 42 now",
    );
}

/// The file has `features parts images threads`, built for i686 and run on PoCL for that processor.
#[test]
#[ignore = "needs real drivers"]
fn a_recording_of_a_32_bit_program_replays_exactly() {
    let (machine, file) = (pocl(), project_file("tests/fixtures/32-bit.clmux"));
    let file = file.to_str().unwrap();
    assert_has(
        &ends_with(0, &machine, &["replay", "--drivers", "pocl", file]).stdout,
        "5 reads, all exactly",
    );
    let shown = ends_with(0, &machine, &["show", file]).stdout;
    for wanted in ["{origin=32768, size=32768}", "region=[16, 5, 1]", "row_pitch=128", "arg_value=sampler#1"]
    {
        assert_has(&shown, wanted);
    }
}
