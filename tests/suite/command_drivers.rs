//! `clmux drivers`.

use crate::discovery::USER;
use crate::support::*;

fn refused(machine: &Machine, line: &str, cause: &str) {
    let outcome = machine.shell(&format!("clmux drivers {line}"));
    assert_eq!(outcome.status.code(), Some(2), "{line}");
    assert_has(&outcome.stderr, cause);
}

#[test]
fn drivers_are_added_disabled_enabled_and_removed() {
    let machine = Machine::of(&["system"]);
    machine.mock("own", Mock::new());
    let after = |line: &str| {
        machine.shell(&format!("clmux drivers {line}")).ok();
        machine.platform_names().join(" ")
    };
    let steps = [
        ("add lib/libown.so", "own system"),
        ("disable SYSTEM", "own"),
        ("disable own.icd", ""),
        ("disable own", ""),
        ("enable own", "own"),
        ("enable system", "own system"),
        ("remove own", "system"),
        ("add lib/libown.so --name system", "own"),
        ("remove system", "system"),
    ];
    steps.iter().for_each(|(line, platforms)| assert_eq!(after(line), *platforms, "{line}"));
    assert_eq!(std::fs::read_dir(machine.path(USER)).unwrap().count(), 0);
}

#[test]
fn a_file_that_it_did_not_write_is_never_destroyed() {
    let machine = Machine::new();
    let library = machine.mock("mine", Mock::new());
    let (path, text) = (format!("{USER}/mine.icd"), format!("# my notes\n{}\n", library.display()));
    machine.write(&path, &text);
    refused(&machine, "add lib/libmine.so", "not written by this command");
    refused(&machine, "remove mine", "not written by this command");
    machine.shell("clmux drivers disable mine").ok();
    assert_eq!(machine.platform_names(), [""; 0]);
    machine.shell("clmux drivers enable mine").ok();
    assert_eq!(machine.read(&path), text);

    machine
        .shell(&format!(
            "clmux drivers add lib/libmine.so --name edited; echo '# mine now' >> {USER}/edited.icd"
        ))
        .ok();
    refused(&machine, "remove edited", "not written by this command");
}

#[test]
fn what_makes_no_sense_is_refused_with_the_cause() {
    let machine = Machine::of(&["a"]);
    refused(&machine, "add libnowhere.so", "there is no library libnowhere.so");
    refused(&machine, "add lib/liba.so.conf", "not a library for this machine");
    refused(&machine, "add lib/liba.so --name ../x", "slash");
    refused(&machine, "disable b", "the drivers here: a");
    refused(&machine, "remove a", "clmux drivers disable a");
}

#[test]
fn another_library_of_the_same_name_is_not_replaced() {
    let machine = Machine::new();
    for name in ["one", "two"] {
        machine.mock_at(format!("{name}/libx.so"), Mock::bare().platform(name));
    }
    machine.shell("clmux drivers add one/libx.so; ln -s one link; clmux drivers add link/libx.so").ok();
    refused(&machine, "add two/libx.so", "--name");
    machine.shell("clmux drivers disable x").ok();
    refused(&machine, "add two/libx.so", "clmux drivers remove x");
    machine.shell("clmux drivers enable x").ok();
    assert_eq!(machine.platform_names(), ["one"]);

    assert_has(&machine.shell("rm -r one; clmux drivers add two/libx.so").ok().stdout, "link/libx.so, which");
    assert_eq!(machine.platform_names(), ["two"]);

    machine.write(format!("{USER}/mine.icd"), "libmine.so\n");
    machine.shell("clmux drivers disable mine").ok();
    refused(&machine, "add two/libx.so --name mine", "mine.icd.disabled");
}

#[test]
fn only_a_driver_is_added() {
    let machine = Machine::new().with("CLMUX_DRIVERS", "none").with("TMPDIR", "missing");
    machine.mock("plain", Mock::new().without("clGetExtensionFunctionAddress"));
    machine.mock("crash", Mock::new().line("on start crash"));
    machine.mock("hang", Mock::new().line("on start sleep 60000"));
    for path in ["/bin/ls", "libc.so.6", "lib/libplain.so", library().to_str().unwrap()] {
        refused(&machine, &format!("add '{path}'"), "is not an OpenCL driver");
    }
    refused(&machine, "add lib/libcrash.so", "crashed with SIGSEGV");
    refused(&machine, "add lib/libhang.so --timeout 1", "hung");
    assert!(!machine.path(USER).exists());

    // Its hardware may come later.
    machine.mock_at("a:b/libidle.so", Mock::bare());
    assert_has(&machine.shell("clmux drivers add a:b/libidle.so").ok().stderr, "no platform at present");
}

#[test]
fn the_list_has_every_manifest_and_loads_nothing() {
    let machine = Machine::of(&["a"]);
    machine.driver("b", Mock::new().line("on start crash"));
    machine.mock("own", Mock::new());
    machine.write("system/z\x1b.icd", b"\xff\xfe");
    machine.shell("clmux drivers disable a; clmux drivers add lib/libown.so; clmux drivers disable own").ok();
    let list = machine.shell("clmux drivers list").ok();
    let rows: Vec<_> = list
        .lines()
        .iter()
        .map(|line| line.split_whitespace().take(2).collect::<Vec<_>>().join(" "))
        .collect();
    assert_eq!(rows, ["a disabled", "a replaced", "b enabled", "own disabled", r"z\x1b unusable"]);
    let json: serde_json::Value =
        serde_json::from_str(&machine.shell("clmux drivers list --json").ok().stdout).unwrap();
    assert_has(json[3]["library"].as_str().unwrap(), "/lib/libown.so");
}

/// Users have these files, so they stay readable.
#[test]
fn format_1_is_still_ours() {
    let machine = Machine::of(&["system"]);
    let mark = "# Written by `clmux drivers`, format 1.\n";
    machine.write(format!("{USER}/on.icd"), format!("{}\n{mark}", machine.mock("on", Mock::new()).display()));
    machine.write(
        format!("{USER}/off.icd"),
        format!("# Switched off: {}\n{mark}", machine.mock("off", Mock::new()).display()),
    );
    machine.write(format!("{USER}/system.icd"), format!("# Switched off: \n{mark}"));
    assert_eq!(machine.platform_names(), ["on"]);
    machine.shell("clmux drivers remove on; clmux drivers enable off; clmux drivers enable system").ok();
    assert_eq!(machine.platform_names(), ["off", "system"]);
}
