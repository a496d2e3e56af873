//! `clmux.exe` under Wine, whose `PATH` has a copy of `OpenCL.dll` as the installed loader.

use crate::support::*;

#[test]
#[ignore = "needs Wine"]
fn run_puts_its_own_loader_before_the_installed_one() {
    let machine = Machine::new().with_dll("a", Mock::new());
    assert_has(&machine.wine(&["windows.exe", "loader"]).stdout.to_lowercase(), r"\installed\opencl.dll");
    let outcome = machine.wine(&["clmux", "run", "--trace", "--", "windows.exe", "loader"]);
    assert_eq!(outcome.status.code(), Some(7));
    assert_has(&outcome.stdout, r"\AppData\Local\clmux\");
    assert_has(&outcome.stderr, "clGetExtensionFunctionAddressForPlatform(");
    assert_eq!(machine.wine(&["clmux", "run", "--check=strict", "compute.exe"]).status.code(), Some(0));
    assert_eq!(
        machine.wine(&["clmux", "run", "--check=strict", "windows.exe", "misuse"]).status.code(),
        Some(1)
    );
    assert_eq!(machine.wine(&["clmux", "run", "nothing-of-this-name"]).status.code(), Some(127));
}

#[test]
#[ignore = "needs Wine"]
fn a_program_with_its_own_loader_fails_a_strict_run() {
    let machine = Machine::new().with_dll("a", Mock::new());
    machine.write("app/compute.exe", std::fs::read(built_for_windows("clients/compute.exe")).unwrap());
    machine
        .write("app/OpenCL.dll", [std::fs::read(built_for_windows("OpenCL.dll")).unwrap(), vec![0]].concat());
    let outcome = machine.wine(&["clmux", "run", "--check=strict", "app/compute.exe"]);
    assert_eq!(outcome.status.code(), Some(1));
    assert_has(&outcome.stderr, "has another OpenCL.dll in its own folder");
}

#[test]
#[ignore = "needs Wine"]
fn a_machine_is_listed_and_simulated_here_and_on_linux() {
    let machine = Machine::new().with_dll("a", Mock::bare().platform("First").gpu("Fast"));
    assert_has(&machine.wine(&["clmux", "list"]).ok().stdout, "Fast");
    machine.write("machine.json", machine.wine(&["clmux", "snapshot"]).ok().stdout);
    let empty = machine.with("OPENCL_VENDOR_PATH", "layers");
    assert_eq!(
        empty.wine(&["clmux", "run", "--simulate", "machine.json", "windows.exe"]).ok().stdout,
        "First\n"
    );
    assert_has(&empty.shell("clmux list --simulate machine.json").ok().stdout, "Fast");
    assert_has(&machine.wine(&["clmux", "install"]).stderr, "is not available on Windows");
}

#[test]
#[ignore = "needs Wine"]
fn the_doctor_knows_the_registrys_faults_and_its_fixes_work() {
    let (machine, _turn) = take_registry(&Machine::new());
    let working = || Mock::new().line("on clEnqueueReadBuffer compute");
    machine.register(VENDORS, &machine.dll("good.dll", working()), "REG_DWORD", "0");
    machine.register(VENDORS, &machine.dll("off.dll", working()), "REG_DWORD", "1");
    machine.register(VENDORS, &machine.dll("text.dll", working()), "REG_SZ", "0");
    machine.register(
        VENDORS,
        &machine.dll("crash.dll", Mock::new().line("on start crash")),
        "REG_DWORD",
        "0",
    );
    machine.register(VENDORS, &machine.windows_path("gone away.dll"), "REG_DWORD", "0");
    for name in ["narrow.dll", "needy.dll"] {
        machine.write(name, std::fs::read(built_for_windows("clients").join(name)).unwrap());
        machine.register(VENDORS, &machine.windows_path(name), "REG_DWORD", "0");
    }
    let outcome = machine.wine(&["clmux", "doctor", "--json"]);
    let report: serde_json::Value =
        serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{outcome:?}"));
    assert_eq!(outcome.status.code(), Some(1));
    let kinds = [
        ("good", "kernel"),
        ("off", "off"),
        ("text", "bad-value"),
        ("crash", "crash"),
        ("gone away", "missing-library"),
        ("narrow", "other-word-size"),
        ("needy", "missing-dependency"),
    ];
    for (name, kind) in kinds {
        let driver =
            report["drivers"].as_array().unwrap().iter().find(|driver| driver["name"] == name).unwrap();
        assert_eq!(driver["findings"][0]["kind"], kind, "{driver}");
        // Wine has no PowerShell, but these lines differ from a Unix shell's only in their backslashes.
        for step in driver["findings"][0]["fix"].as_str().into_iter().flat_map(|fix| fix.split("; ")) {
            let words = step.split('\'').enumerate().flat_map(|(at, part)| {
                if at % 2 == 1 { vec![part] } else { part.split_whitespace().collect() }
            });
            machine.wine(&words.collect::<Vec<_>>()).ok();
        }
    }
    assert_has(&outcome.stdout, "needs absent.dll");
    assert_has(&machine.wine(&["clmux", "doctor"]).ok().stdout, "nothing is broken");
    assert_eq!(machine.wine(&["windows.exe"]).ok().lines().len(), 3);
}

#[test]
#[ignore = "needs Wine"]
fn a_recording_is_shown_replayed_compared_and_extracted() {
    let machine = Machine::new().with_dll("a", Mock::new());
    machine.wine(&["clmux", "record", "-o", "run", "compute.exe"]).ok();
    let calls = machine.wine(&["clmux", "show", "run"]).ok().stdout;
    assert_has(&calls, "clEnqueueNDRangeKernel(");
    assert_eq!(machine.shell("clmux show run").ok().stdout, calls);
    // The mock computes nothing, so the read keeps a number that only the program had put there.
    assert_has(&machine.wine(&["clmux", "replay", "run"]).stdout, "first at 7: 0xffffffff recorded");
    let machine = machine.with_dll("b", Mock::new().line("on clEnqueueNDRangeKernel crash"));
    let outcome = machine.wine(&["clmux", "compare", "--on", "a", "--on", "b", "run"]);
    assert_eq!(outcome.status.code(), Some(1), "{outcome:?}");
    assert_has(&outcome.stdout, "crashed with an access violation");
    machine.wine(&["clmux", "extract", "run", "--launch", "1", "-o", "case"]).ok();
    assert_has(&machine.read("case/main.c"), "square");
}
