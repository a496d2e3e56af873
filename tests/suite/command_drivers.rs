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
