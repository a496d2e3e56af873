//! `clmux run --check=strict` answers for every process in the run, and for OpenCL that it could not watch.

use crate::support::*;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::process::Stdio;

fn strict(machine: &Machine, script: &str) -> Outcome {
    outcome(&mut machine.clmux(&["run", "--check=strict", "sh", "-c", script]))
}

#[track_caller]
fn assert_fails(outcome: Outcome, reason: &str) {
    assert_eq!(outcome.status.code(), Some(1), "{outcome:?}");
    assert_has(outcome.stderr.split_once("clmux: check: the run fails, because ").unwrap().1, reason);
}

#[test]
fn a_refusal_in_any_descendant_fails_the_run() {
    let machine = Machine::of(&["a"]);
    machine.compile("misuse.c", "misuse", &[]);
    machine.compile("leak.c", "leak", &[]);
    for end in ["return", "_exit", "kill", "exec"] {
        assert_fails(strict(&machine, &format!("sh -c './misuse {end}'; true")), "clReleaseContext");
    }
    assert_fails(strict(&machine, "./leak; true"), "leaked");
    let nested = format!("{} run --check=strict ./misuse _exit; true", env!("CARGO_BIN_EXE_clmux"));
    assert_fails(strict(&machine, &nested), "clReleaseContext");
    assert_eq!(strict(&machine, "./misuse; exit 7").status.code(), Some(7));
    machine.shell("clmux run --check ./misuse").ok();
}

#[test]
fn a_program_that_never_uses_opencl_passes_and_nothing_is_left() {
    let machine = Machine::of(&["a"]);
    machine.compile("list.c", "list", &[]);
    for script in ["true", "./list"] {
        assert_eq!(strict(&machine, script).ok().stderr, "");
    }
    let path = strict(&machine, "printenv CLMUX_RUN_FAILURES").ok().stdout;
    assert!(!std::path::Path::new(path.trim()).exists());
}

#[test]
fn opencl_that_goes_past_clmux_is_reported() {
    let machine = Machine::of(&["a"]);
    let vendors = format!("-DVENDORS=\"{}\"", machine.path("system").display());
    let loader = client_source("tiny-loader.c");
    machine.compile("list.c", "static", &[loader.to_str().unwrap(), &vendors, "-Wl,--as-needed"]);
    std::fs::rename(
        machine.compile_as_loader("tiny-loader.c", "own", &[&vendors]),
        machine.path("libother.so"),
    )
    .unwrap();
    machine.compile("open.c", "open", &["-Wl,--as-needed"]);
    for program in ["./static", "./open ./libother.so"] {
        let outcome = machine.shell(&format!("clmux run {program}")).ok();
        assert_eq!(
            (&*outcome.stdout, outcome.stderr.matches("uses OpenCL without clmux").count()),
            ("a\n", 1)
        );
        assert_fails(strict(&machine, program), "without clmux");
    }

    // This one is linked to a driver, and binds to it at once, but ends before it calls anything.
    machine.write("idle.c", "int clIcdGetPlatformIDsKHR(); int main(int n, char **v) { return n > 1 && clIcdGetPlatformIDsKHR(); }");
    machine.shell("cc idle.c $PWD/lib/liba.so -Wl,-z,now -o idle").ok();
    assert_eq!(strict(&machine, "./idle").ok().stderr, "");
}

#[test]
fn a_signal_arrives_once_whether_it_is_sent_to_the_command_or_to_its_group() {
    let machine = Machine::new();
    machine.compile("count-signals.c", "count", &["-Wl,--as-needed"]);
    for sign in [1, -1] {
        let mut command = machine.clmux(&["run", "--check=strict", "./count"]);
        let mut child = command.process_group(0).stdout(Stdio::piped()).spawn().unwrap();
        let (mut output, mut text) = (BufReader::new(child.stdout.take().unwrap()), String::new());
        output.read_line(&mut text).unwrap();
        (0..3).for_each(|_| kill((sign * child.id() as i32) as u32, libc::SIGRTMIN()));
        kill(child.id(), libc::SIGRTMIN() + 1);
        output.read_to_string(&mut text).unwrap();
        assert_eq!((child.wait().unwrap().code(), &*text), (Some(0), "ready\n3\n"));
    }
}

#[test]
fn the_program_stops_and_dies_with_the_command() {
    let machine = Machine::new();
    let job =
        "set -m; clmux run --check=strict sh -c 'kill -TSTP $$; echo woken' || echo stopped; fg > /dev/null";
    assert_eq!(machine.shell(job).ok().stdout, "stopped\nwoken\n");

    // The program holds stderr, which `shell` reads to its end.
    let began = std::time::Instant::now();
    machine
        .shell(
            "mkfifo up; clmux run --check=strict sh -c 'echo > up; exec sleep 60' & read < up; kill -KILL $!",
        )
        .ok();
    assert!(began.elapsed().as_secs() < 50);
}

#[test]
#[ignore = "needs root"]
fn root_a_script_that_drops_to_another_user_is_still_watched() {
    let machine = Machine::of(&["a"]);
    machine.compile("misuse.c", "misuse", &[]);
    machine.compile("list.c", "list", &[]);
    // Like root's home, the cache is closed to others.
    machine.shell("chmod 755 .; chmod 700 cache; mkdir tmp").ok();
    let machine = machine.with("TMPDIR", machine.path("tmp")).with("XDG_RUNTIME_DIR", "");
    let drop = "setpriv --reuid 4242 --regid 4242 --clear-groups";
    let outcome = machine.shell(&format!("umask 077; clmux run --trace {drop} ./list")).ok();
    assert_eq!((&*outcome.stdout, outcome.stderr.matches("clGetPlatformIDs(").count()), ("a\n", 1));
    assert_fails(strict(&machine, &format!("{drop} ./misuse _exit")), "clReleaseContext");
}

#[test]
#[ignore = "needs root and ocl-icd"]
fn root_a_set_id_program_is_reported() {
    let machine = Machine::new();
    machine.compile("list.c", "list", &[]);
    machine.shell("cp /bin/true idle; chgrp 4242 list idle; chmod g+s list idle").ok();
    assert_fails(machine.shell("clmux run --check=strict ./list"), "is set-id");
    assert_eq!(machine.shell("clmux run --check=strict ./idle").ok().stderr, "");
}
