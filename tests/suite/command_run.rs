//! `clmux run`, and the command's help.

use crate::support::*;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;

#[test]
fn arguments_streams_signals_and_status_pass_through() {
    let machine = Machine::new();
    let outcome = machine.shell(
        r#"echo in | clmux run sh -c 'cat; printf "[%s]" "$@"; echo err >&2; exit 7' sh --trace '' 'a b'"#,
    );
    assert_eq!(
        (outcome.status.code(), &*outcome.stdout, &*outcome.stderr),
        (Some(7), "in\n[--trace][][a b]", "err\n")
    );
    assert_eq!(
        machine.clmux(&["run", "--", "sh", "-c", "kill -TERM $$"]).status().unwrap().signal(),
        Some(libc::SIGTERM)
    );
    let ignored = "grep SigIgn /proc/self/status";
    assert_eq!(
        machine.shell(&format!("trap '' HUP; clmux run {ignored}")).ok().stdout,
        machine.shell(&format!("trap '' HUP; env {ignored}")).ok().stdout
    );
    assert_eq!(
        ["nowhere", "/"].map(|program| machine.shell(&format!("clmux run {program}")).status.code()),
        [Some(127), Some(126)]
    );
}

#[test]
fn each_flag_sets_its_variable() {
    let machine = Machine::new().with("LD_LIBRARY_PATH", "/mine");
    let flags = "--trace=JSON -o t%p --only a --only b --device-time --log --check=strict --fail c --drivers '!d' --devices e --isolate f";
    let environment = machine.shell(&format!("clmux run {flags} env")).ok().stdout;
    let wanted = [
        "TRACE=JSON",
        "TRACE_ONLY=a,b",
        "TRACE_DEVICE=1",
        "LOG=info",
        "CHECK=strict",
        "FAIL=c",
        "DRIVERS=!d",
        "DEVICES=e",
        "ISOLATE=f",
    ];
    wanted.iter().for_each(|pair| assert_has(&environment, &format!("CLMUX_{pair}\n")));
    assert_has(&environment, &format!("CLMUX_TRACE_FILE={}\n", machine.path("t%p").display()));
    assert_has(&environment, ":/mine\n");
    assert_has(&machine.shell("clmux run -o t env").ok().stdout, "CLMUX_TRACE=calls\n");
    assert_lacks(&machine.shell("clmux run env").ok().stdout, "CLMUX_");
}

#[test]
fn it_wins_over_an_rpath_even_in_many_first_runs_at_once() {
    let machine = Machine::of(&["a"]);
    // If this stood in for the loader, the program would not even start.
    machine.write("bundled/libOpenCL.so.1", fs::read(env!("CLMUX_MOCK")).unwrap());
    machine.compile("list.c", "list", &["-Wl,--disable-new-dtags,-rpath,$ORIGIN/bundled"]);
    assert!(!outcome(&mut machine.command(machine.path("list"))).status.success());
    let outcome = machine.shell("for i in $(seq 8); do clmux run --trace ./list & done; wait").ok();
    assert_eq!((outcome.lines(), outcome.stderr.matches("clGetPlatformInfo").count()), (vec!["a"; 8], 8));
}

#[test]
fn the_unpacked_library_is_private_and_is_mended() {
    let machine = Machine::new().with("XDG_RUNTIME_DIR", "");
    let place = |machine: &Machine| {
        std::path::PathBuf::from(machine.shell("clmux run printenv LD_PRELOAD").ok().stdout.trim())
    };
    let first = place(&machine);
    assert!(first.starts_with(machine.path("cache")));
    assert_eq!(first.parent().unwrap().metadata().unwrap().permissions().mode() & 0o777, 0o700);
    fs::write(&first, "damaged").unwrap();
    assert_eq!(fs::read(place(&machine)).unwrap(), fs::read(env!("CLMUX_LIBRARY")).unwrap());

    let spare = machine.with("TMPDIR", machine.path("config"));
    assert!(
        place(&spare.with("XDG_CACHE_HOME", machine.path("with blank"))).starts_with(machine.path("config"))
    );
    fs::set_permissions(machine.path("cache"), fs::Permissions::from_mode(0o777)).unwrap();
    assert!(place(&spare).starts_with(machine.path("config")));
}

#[test]
fn every_subcommand_has_examples_a_man_page_and_completions() {
    let machine = Machine::new();
    for subcommand in ["run", "list", "doctor", "drivers", "snapshot", "install"] {
        assert_has(
            &machine.shell(&format!("clmux {subcommand} --help")).ok().stdout,
            &format!("\n  clmux {subcommand}"),
        );
        assert_has(
            &machine.shell(&format!("clmux man {subcommand}")).ok().stdout,
            &format!(".TH clmux-{subcommand} 1"),
        );
    }
    let offer = "source <(clmux completions bash); set +u; COMP_WORDS=(clmux d); COMP_CWORD=1; _clmux clmux d clmux; echo ${COMPREPLY[@]}";
    assert_eq!(machine.shell(offer).ok().stdout, "doctor drivers\n");
}
