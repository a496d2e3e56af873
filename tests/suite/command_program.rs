//! `-- PROGRAM` for `clmux doctor`, `list` and `snapshot`, and their agreement with `clmux run`.

use crate::support::*;
use serde_json::Value;

fn names(platforms: &Value, pointer: &str) -> Vec<String> {
    let platforms = platforms["platforms"].as_array().unwrap().iter();
    platforms.map(|platform| platform.pointer(pointer).unwrap().as_str().unwrap().into()).collect()
}

/// The platforms' names in `list` and in `snapshot`, which have to agree.
fn listed(machine: &Machine, arguments: &str) -> Vec<String> {
    let json = |line: String| serde_json::from_str::<Value>(&machine.shell(&line).ok().stdout).unwrap();
    let list = names(&json(format!("clmux list --json {arguments}")), "/name");
    assert_eq!(names(&json(format!("clmux snapshot {arguments}")), "/info/CL_PLATFORM_NAME"), list);
    list
}

#[test]
fn list_and_snapshot_have_the_order_of_the_programs_own_loader() {
    let machine = Machine::of(&["a", "b", "c", "d", "e", "f"]);
    machine.compile("list.c", "list", &[]);
    let alone = machine.shell("./list").ok();
    assert_eq!(machine.shell("clmux run ./list").ok().lines(), alone.lines());
    assert_eq!(listed(&machine, ""), alone.lines());
}

#[test]
fn they_follow_a_script_into_its_folder_and_its_variables() {
    let machine = Machine::one(working());
    machine.compile("list.c", "list", &[]);
    ["b", "c"].iter().for_each(|name| {
        _ = machine.manifest(&format!("app/own/{name}.icd"), &machine.mock(name, working()))
    });
    machine.write("start", "echo starting; cd app; OCL_ICD_VENDORS=own ../list; touch ../went-on");
    assert_eq!(listed(&machine, "--drivers c,b -- sh start"), ["c", "b"]);
    assert_eq!(names(&machine.diagnosis_of("clmux doctor --json -- sh start"), "/name").len(), 2);
    assert!(!machine.path("went-on").exists());
}

#[test]
fn the_doctor_examines_the_loader_in_a_programs_rpath() {
    let machine = Machine::new().with_clmux_installed();
    machine.write("system/a.icd", "libbeside.so\r\n");
    machine.mock_at("app/libbeside.so", working());
    std::fs::copy(ocl_icd(), machine.path("app/libOpenCL.so.1")).unwrap();
    machine.compile("list.c", "list", &["-Wl,--disable-new-dtags,-rpath,$ORIGIN/app"]);
    assert_eq!(machine.platforms_after(":").len(), 0);
    let diagnosis = machine.diagnosis_of("clmux doctor --json -- ./list");
    assert_eq!(diagnosis["loaders"][0]["path"], machine.path("app/libOpenCL.so.1").to_str().unwrap());
    assert_eq!(machine.platforms_after(fix(finding(&diagnosis, "a", "manifest-text", "CRLF"))), ["beside"]);
    assert_eq!(machine.diagnosis_of("clmux doctor --json -- ./list")["healthy"], true);
}

#[test]
fn a_fix_says_if_the_program_sets_the_variable_itself() {
    let machine = Machine::one(working());
    machine.compile("list.c", "list", &[]);
    let diagnosis = machine.diagnosis_of("clmux doctor --json -- env OCL_ICD_VENDORS=lib ./list");
    assert_has(fix(finding(&diagnosis, "", "hidden", "")), "# the program sets OCL_ICD_VENDORS itself");
}

#[test]
fn a_program_that_never_asks_gets_no_verdict() {
    let outcome = Machine::one(working()).shell("clmux doctor -- true");
    assert_eq!((outcome.status.code(), &*outcome.stdout), (Some(2), ""));
    assert_has(&outcome.stderr, "without asking for the OpenCL platforms");
}

#[test]
fn under_clmux_run_the_doctor_still_tries_the_real_loader() {
    let machine = Machine::new();
    machine.write("system/a.icd", format!("{} \n", machine.mock("a", working()).display()));
    finding(&machine.diagnosis_of("clmux run clmux doctor --json"), "a", "manifest-text", "blank");
}

#[test]
#[ignore = "slow: needs a conda environment"]
fn slow_a_conda_program_has_its_own_pocl() {
    let machine = pocl().with("OPENCL_VENDOR_PATH", "");
    let rpath = format!("-Wl,--disable-new-dtags,-rpath,{}", tool("pocl7/lib").display());
    machine.compile("list.c", "list", &[&rpath]);
    let diagnosis = machine.diagnosis_of("clmux doctor --json -- ./list");
    assert_eq!(diagnosis["healthy"], true, "{diagnosis:#}");
    assert_has(&names(&diagnosis, "/version").concat(), "PoCL 7.1");
    assert_lacks(&diagnosis.to_string(), "the pocl driver");
    finding(&diagnosis, "", "conda", "ocl-icd-system");
    assert_eq!(listed(&machine, "-- ./list"), machine.shell("./list").ok().lines());
    assert_has(&machine.shell("clmux list -- ./list").ok().stdout, "PoCL 7.1");
}

#[test]
#[ignore = "slow: needs PyOpenCL's wheel, with PoCL's"]
fn slow_a_wheel_has_its_own_loader_and_driver() {
    let machine = Machine::new().for_doctor();
    let python = format!(
        "-- {} -c 'import pyopencl; pyopencl.get_platforms()'",
        tool("wheel-pocl/bin/python").display()
    );
    let diagnosis = machine.diagnosis_of(&format!("clmux doctor --json {python}"));
    assert_has(diagnosis["loaders"][0]["path"].as_str().unwrap(), "pyopencl/.libs/libOpenCL-");
    assert_eq!(names(&diagnosis, "/name"), ["Portable Computing Language"]);
    machine.driver("a", working());
    let leftover = machine.with("OCL_ICD_VENDORS", machine.path("lib"));
    let diagnosis = leftover.diagnosis_of(&format!("clmux doctor --json {python}"));
    let hidden = finding(&diagnosis, "", "hidden", "hides a");
    assert_lacks(hidden["message"].as_str().unwrap(), "pocl");
    let count = format!(
        "{} -c 'import pyopencl; print(len(pyopencl.get_platforms()))'",
        tool("wheel-pocl/bin/python").display()
    );
    assert_eq!(leftover.shell(&format!("{}; {count}", fix(hidden))).ok().stdout, "2\n");
    assert_eq!(listed(&Machine::new(), &python), ["Portable Computing Language"]);
}
