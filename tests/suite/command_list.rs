//! `clmux list`.

use crate::support::*;
use serde_json::Value;

fn machine() -> Machine {
    let machine = Machine::of(&["plain"]);
    let old = Mock::bare()
        .platform("New")
        .says(CL_PLATFORM_VERSION, "OpenCL 2.1 x")
        .gpu("Old \x1b[2J")
        .says(CL_DEVICE_VERSION, "OpenCL 1.2 y");
    machine.driver("vendor", old.line("on start print"));
    machine.write("system/gone.icd", "libnowhere.so");
    machine.with("OPENCL_LAYERS", machine.mock("spy", Mock::bare()))
}

#[test]
fn the_tree_has_the_programs_order_and_explains_versions() {
    let tree = machine().shell("clmux list").ok().stdout;
    let parts = [
        "Driver vendor",
        "Platform 0: New",
        "OpenCL 2.1 x",
        r"Device 0: Old \x1b[2J (gpu)",
        "OpenCL 1.2 y",
        "OpenCL C 1.2",
        "platform's 2.1",
        "device's 1.2 decides",
        "Platform 1: plain",
        "Layer spy",
        "Not used: gone",
    ];
    let places = parts.map(|part| tree.find(part).unwrap_or_else(|| panic!("{part} in {tree}")));
    assert!(places.is_sorted() && !tree.contains('\x1b'), "{tree}");
}

#[test]
fn json_has_the_same_and_follows_a_selection() {
    let list = |flags: &str| {
        serde_json::from_str::<Value>(&machine().shell(&format!("clmux list --json {flags}")).ok().stdout)
            .unwrap()
    };
    let all = list("");
    let device = &all["platforms"][0]["devices"][0];
    assert_eq!(
        [&all["platforms"][0]["driver"], &device["name"], &device["type"], &all["layers"][0]["name"]],
        ["vendor", "Old \x1b[2J", "gpu", "spy"]
    );
    assert_has(device["note"].as_str().unwrap(), "decides");
    assert_eq!(list("--devices cpu")["platforms"][0]["name"], "plain");
}

#[test]
fn no_platform_or_a_crash_points_to_the_doctor() {
    let empty = Machine::new().shell("clmux list");
    assert_eq!((empty.status.code(), &*empty.stdout), (Some(1), "No platform. `clmux doctor` says why.\n"));
    let crashed = Machine::one(Mock::new().line("on start crash")).shell("clmux list");
    assert_eq!(
        (crashed.status.code(), &*crashed.stderr),
        (Some(2), "clmux: a driver crashed with SIGSEGV while loading; `clmux doctor` finds out which\n")
    );
}

#[test]
fn each_device_has_the_term_that_chooses_it() {
    let machine = Machine::one(Mock::bare().platform("P").cpu("c").platform("Q").gpu("same").gpu("same"));
    let selectors = |flags: &str| {
        let tree = machine.shell(&format!("clmux list {flags}")).ok().stdout;
        tree.lines().filter_map(|line| Some(line.split_once("u)  ")?.1.into())).collect::<Vec<String>>()
    };
    assert_eq!(selectors(""), ["a:1", "a:2", "a:0"]);
    assert_eq!(selectors("--devices a:2,a:0"), ["a:2", "a:0"]);
    assert_has(&machine.shell("clmux list --json").ok().stdout, r#""selector": "a:2""#);
}
