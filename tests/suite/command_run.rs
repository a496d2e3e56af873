//! `clmux run`, and the command's help.

use crate::support::*;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;

/// The command becomes the program, except under the strict check, where it stays as its parent.
const BOTH_WAYS: [&str; 2] = ["clmux run", "clmux run --check=strict"];

#[test]
fn arguments_streams_signals_and_status_pass_through() {
    let machine = Machine::new();
    for run in BOTH_WAYS {
        let outcome = machine.shell(&format!(
            r#"echo in | {run} sh -c 'cat; printf "[%s]" "$@"; echo err >&2; exit 7' sh --trace '' 'a b'"#
        ));
        assert_eq!(
            (outcome.status.code(), &*outcome.stdout, &*outcome.stderr),
            (Some(7), "in\n[--trace][][a b]", "err\n")
        );
        for signal in [libc::SIGTERM, libc::SIGKILL, libc::SIGSEGV, libc::SIGPIPE] {
            assert_eq!(
                machine.shell(&format!("exec {run} sh -c 'kill -{signal} $$'")).status.signal(),
                Some(signal)
            );
        }
        let inherited = |run: &str| {
            let start = "env --ignore-signal=HUP,PIPE,CHLD --block-signal=USR1";
            let line = format!(
                "{start} {run} grep 'Sig[IB]' /proc/self/status; {run} ls /proc/self/fd <&- 7</dev/null"
            );
            machine.shell(&line).ok().stdout
        };
        assert_eq!(inherited(run), inherited("env"));
        assert_eq!(
            ["nowhere", "/"].map(|program| machine.shell(&format!("{run} {program}")).status.code()),
            [Some(127), Some(126)]
        );
    }
}

#[test]
fn only_one_variable_of_the_dynamic_linker_is_set() {
    let machine = Machine::new();
    let environment =
        |run: &str| machine.shell(&format!("{run} env | grep -v '^_=\\|^VALGRIND_OPTS=' | sort")).ok().stdout;
    let (plain, nested) = (environment(""), environment("clmux run clmux run"));
    let added: Vec<_> = nested.lines().filter(|line| !plain.lines().any(|other| other == *line)).collect();
    assert!(matches!(added[..], [line] if line.starts_with("LD_AUDIT=") && !line.contains(':')), "{added:?}");
}

#[test]
fn a_program_with_much_thread_local_data_starts() {
    let machine = Machine::of(&["a"]);
    machine.write("big.c", "__thread char big[100000] __attribute__((tls_model(\"initial-exec\"))); char *f(void) { return big; }");
    machine.shell("cc -shared -fPIC big.c -o libbig.so").ok();
    let big = machine.path("libbig.so");
    machine.compile("list.c", "list", &["-Wl,--no-as-needed", big.to_str().unwrap()]);
    assert_eq!(machine.shell("clmux run ./list").ok().stdout, "a\n");

    machine.shell("printf '#!/bin/sh\\necho \"[$1] ${GLIBC_TUNABLES-none}\"' > script; chmod +x script").ok();
    let preloaded = format!("clmux run env LD_PRELOAD={}", big.display());
    assert_eq!(machine.shell(&format!("{preloaded} ./script 'a b'")).ok().stdout, "[a b] none\n");
    let tuned = machine.with("GLIBC_TUNABLES", "glibc.rtld.nns=4");
    assert_eq!(tuned.shell(&format!("{preloaded} ./script ''")).ok().stdout, "[] glibc.rtld.nns=4\n");
    assert_eq!(machine.shell(&format!("{preloaded} cat /proc/self/comm")).ok().stdout, "cat\n");
}

#[test]
fn a_bad_value_is_refused_before_anything_runs() {
    let machine = Machine::new();
    let cases = [
        ("clmux run --fail clCreateBufer=-5", "no function matches \"clCreateBufer\""),
        (
            "clmux run --fail clFinish=-5,clFlush=CL_OUT_OF_RESOURCE",
            "\"CL_OUT_OF_RESOURCE\" is not an OpenCL error",
        ),
        ("clmux run --fail clFinish@0=-5", "\"0\" is not a count"),
        ("clmux run --fail clFinish", "no =error"),
        ("CLMUX_FAIL=clFinnish=-5 clmux run", "CLMUX_FAIL is not valid"),
        ("CLMUX_CHECK=stirct clmux run", "CLMUX_CHECK is not valid"),
        ("clmux run --check=stirct", "\"stirct\" is not one of"),
        ("clmux run --trace=calls,sumary", "\"sumary\" is not one of"),
        ("clmux run --trace=calls,json", "only summary can go with another view"),
        ("clmux run --isolate pocl:depe", "\"depe\" is not one of"),
        ("clmux run --only clFinnish", "no function matches"),
        ("clmux run -o nowhere/trace", "there is no folder nowhere"),
        ("clmux run --trace json", "write --trace=json"),
        ("clmux run --check strict --", "write --check=strict"),
        ("clmux run --log info --", "write --log=info"),
    ];
    for (run, message) in cases {
        let outcome = machine.shell(&format!("{run} echo ran"));
        assert_eq!((outcome.status.code(), &*outcome.stdout), (Some(2), ""), "{run}");
        assert_has(&outcome.stderr, message);
    }
    assert_eq!(
        machine.shell("clmux run --trace=calls,summary printenv CLMUX_TRACE").ok().stdout,
        "calls,summary\n"
    );
}

#[test]
fn a_dash_sends_the_trace_to_stdout() {
    let machine = Machine::of(&["a"]);
    machine.compile("list.c", "list", &[]);
    for line in ["clmux run -o - ./list", "clmux run -o - ./list > out; cat out"] {
        let outcome = machine.shell(line).ok();
        assert_has(&outcome.stdout, "clGetPlatformIDs(");
        assert!(outcome.lines().contains(&"a") && outcome.stderr.is_empty() && !machine.path("-").exists());
    }
}

#[test]
fn each_flag_sets_its_variable() {
    let machine = Machine::new();
    let flags = "--trace=JSON -o t%p --only a --only b --device-time --log --check=strict --fail clFinish=-5 --drivers '!d' --devices e --isolate f";
    let environment = machine.shell(&format!("clmux run {flags} env")).ok().stdout;
    let wanted = [
        "TRACE=JSON",
        "TRACE_ONLY=a,b",
        "TRACE_DEVICE=1",
        "LOG=info",
        "CHECK=strict",
        "FAIL=clFinish=-5",
        "DRIVERS=!d",
        "DEVICES=e",
        "ISOLATE=f",
    ];
    wanted.iter().for_each(|pair| assert_has(&environment, &format!("CLMUX_{pair}\n")));
    assert_has(&environment, &format!("CLMUX_TRACE_FILE={}\n", machine.path("t%p").display()));
    assert_has(&machine.shell("clmux run -o t env").ok().stdout, "CLMUX_TRACE=calls\n");
    assert_lacks(&machine.shell("clmux run env").ok().stdout, "CLMUX_");
}

#[test]
fn it_wins_over_an_rpath_even_in_many_first_runs_at_once() {
    let machine = Machine::of(&["a"]);
    machine.write("bundled/libOpenCL.so.1", fs::read(library()).unwrap());
    machine.compile("list.c", "list", &["-Wl,--disable-new-dtags,-rpath,$ORIGIN/bundled"]);
    assert_lacks(&machine.shell("clmux run ldd ./list").ok().stdout, "bundled");
    let outcome = machine.shell("for i in $(seq 8); do clmux run --trace ./list & done; wait").ok();
    assert_eq!((outcome.lines(), outcome.stderr.matches("clGetPlatformInfo").count()), (vec!["a"; 8], 8));
}

#[test]
fn the_unpacked_library_is_private_and_is_mended() {
    let machine = Machine::new().with("XDG_RUNTIME_DIR", "");
    let place = |machine: &Machine| {
        std::path::PathBuf::from(machine.shell("clmux run printenv LD_AUDIT").ok().stdout.trim())
            .with_file_name("libOpenCL.so.1")
    };
    let first = place(&machine);
    assert!(first.starts_with(machine.path("cache")));
    assert_eq!(first.parent().unwrap().metadata().unwrap().permissions().mode() & 0o766, 0o700);
    fs::write(&first, "damaged").unwrap();
    assert_eq!(fs::read(place(&machine)).unwrap(), fs::read(env!("CLMUX_LIBRARY")).unwrap());

    let spare = machine.with("TMPDIR", machine.path("config"));
    assert!(
        place(&spare.with("XDG_CACHE_HOME", machine.path("with:colon"))).starts_with(machine.path("config"))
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
