//! `clmux doctor` tries the loader that programs get. That is Debian's ocl-icd unless a test says otherwise.

use crate::discovery::USER;
use crate::support::*;
use serde_json::Value;

const NOTHING: [&str; 0] = [];

/// The same case under ocl-icd and under clmux.
fn under_both(case: impl Fn(Machine)) {
    case(Machine::new());
    case(Machine::new().with_clmux_installed());
}

fn problems(diagnosis: &Value) -> usize {
    diagnosis.to_string().matches(r#""level":"problem""#).count()
}

#[test]
fn a_manifest_that_only_clmux_can_read_is_a_problem() {
    let forms = [
        ("{}\r\n", "CRLF"),
        ("{} \n", "trailing blank"),
        ("\u{feff}{}", "byte order mark"),
        ("# a\n{}\n", "comment"),
    ];
    for (form, cause) in forms {
        let machine = Machine::new();
        let library = machine.mock("it's $(a)", working());
        machine.write("system/a.icd", form.replace("{}", library.to_str().unwrap()));
        assert_eq!(machine.platforms_after(":"), NOTHING);
        let diagnosis = machine.diagnose();
        assert_eq!(
            [&diagnosis["healthy"], &diagnosis["platforms"]],
            [&Value::from(false), &Value::Array(vec![])]
        );
        finding(&diagnosis, "a", "manifest-text", "-1001");
        assert_eq!(machine.with_clmux_installed().diagnose()["healthy"], true);
        assert_eq!(
            machine.platforms_after(fix(finding(&diagnosis, "a", "manifest-text", cause))),
            ["it's $(a)"]
        );
    }
}

#[test]
fn of_two_platforms_that_look_alike_the_missing_one_is_blamed() {
    let machine = Machine::new();
    let twin = || Mock::bare().platform("Twin").cpu("cpu").line("on clEnqueueReadBuffer compute");
    machine.write("system/a.icd", format!("{}\r\n", machine.mock("a", twin()).display()));
    machine.driver("b", twin());
    let diagnosis = machine.diagnose();
    assert_eq!(problems(&diagnosis), 1);
    assert_eq!(machine.platforms_after(fix(finding(&diagnosis, "a", "manifest-text", ""))), ["Twin", "Twin"]);
    let diagnosis = machine.diagnose();
    finding(&diagnosis, "", "same-name", "\"Twin\" (from a, b)");
    assert_eq!(diagnosis["healthy"], true);
}

#[test]
fn the_good_manifest_of_a_library_is_not_the_duplicate_of_a_bad_one() {
    let machine = Machine::new();
    machine.write("system/a.icd", format!("{}\r\n", machine.driver("b", working()).display()));
    let diagnosis = machine.diagnose();
    finding(&diagnosis, "a", "manifest-text", "CRLF");
    finding(&diagnosis, "b", "kernel", "correctly");
}

#[test]
fn a_default_platform_that_does_not_exist_is_a_problem() {
    let machine = Machine::one(working());
    finding(
        &machine.with("OCL_ICD_DEFAULT_PLATFORM", "1").diagnose(),
        "",
        "variable",
        "no platform's position",
    );
    assert_eq!(machine.with("OCL_ICD_DEFAULT_PLATFORM", "0").diagnose()["healthy"], true);
}

#[test]
#[ignore = "needs real drivers"]
fn real_pocl_whose_devices_a_variable_hides_names_it() {
    let machine = pocl().with("POCL_DEVICES", "none");
    machine.compile("compute.c", "compute", &[]);
    let command =
        format!("{}; ./compute", fix(finding(&machine.diagnose(), "pocl", "hidden", "POCL_DEVICES=none")));
    assert_has(&machine.shell(&command).ok().stdout, "7 squared is 49");
}

#[test]
fn a_crashing_driver_that_only_clmux_leaves_out_still_gets_a_fix() {
    for only_for_clmux in ["clmux drivers disable bad >&2", "export CLMUX_DRIVERS='!bad'"] {
        let machine = Machine::one(working());
        machine.driver("bad", Mock::new().line("on start crash"));
        machine.write("system/bad.icd.disabled", "an older one");
        let diagnosis = machine.diagnosis_of(&format!("{only_for_clmux}; clmux doctor --json"));
        assert_has(diagnosis["failure"].as_str().unwrap(), "SIGSEGV");
        finding(&diagnosis, "bad", "only-clmux", "ocl-icd does not");
        assert_eq!(machine.platforms_after(fix(finding(&diagnosis, "bad", "crash", "SIGSEGV"))), ["a"]);
        assert_eq!(machine.read("system/bad.icd.disabled"), "an older one");
        assert_eq!(machine.diagnose()["healthy"], true);
    }
}

#[test]
fn what_clmux_skips_but_hangs_ocl_icd_is_named() {
    let machine = Machine::one(working());
    machine.shell("mkfifo system/pipe.icd").ok();
    let diagnosis = machine.diagnosis_of("clmux doctor --json --timeout 5");
    assert_eq!(machine.platforms_after(fix(finding(&diagnosis, "pipe", "hang", "under ocl-icd"))), ["a"]);
}

#[test]
fn a_driver_that_only_ocl_icd_drops_gets_the_variable_that_it_obeys() {
    let machine = Machine::one(working().without("clGetPlatformInfo"));
    assert_eq!(machine.platforms_after(":"), NOTHING);
    assert_eq!(machine.platforms_after(fix(finding(&machine.diagnose(), "a", "dropped", "ocl-icd"))), ["a"]);
}

#[test]
fn a_driver_that_fails_only_under_clmux_leaves_programs_healthy() {
    let machine = Machine::new();
    let module = machine.shell("clmux run printenv LD_AUDIT").ok().stdout;
    let carried = std::path::Path::new(module.trim()).with_file_name("libOpenCL.so.1");
    machine.driver("a", working().line(&format!("on start clash {}", carried.display())));
    let diagnosis = machine.diagnose();
    finding(&diagnosis, "a", "crash", "works under ocl-icd, but under `clmux run`");
    assert_eq!(diagnosis["healthy"], true);
}

#[test]
fn a_driver_in_the_per_user_folder_does_not_count_for_ocl_icd() {
    let machine = Machine::new();
    machine.manifest(&format!("{USER}/mine.icd"), &machine.mock("mine", working()));
    let diagnosis = machine.diagnose();
    finding(&diagnosis, "", "no-device", "-1001");
    assert_eq!(machine.platforms_after(fix(finding(&diagnosis, "mine", "not-read", "per-user"))), ["mine"]);
}

#[test]
fn adding_a_driver_keeps_those_in_ocl_icd_vendors() {
    for value in ["system", "system/a.icd", "lib/liba.so"] {
        under_both(|machine| {
            machine.driver("a", working());
            machine.mock_at("path/libnvidia-opencl.so.1", Mock::bare().platform("N").gpu("Tesla"));
            let setup = r#"export LD_LIBRARY_PATH="$PWD/path${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}""#;
            let machine = machine.with("OCL_ICD_VENDORS", machine.path(value));
            let diagnosis = machine.diagnosis_of(&format!("{setup}; clmux doctor --json"));
            let fix = fix(finding(&diagnosis, "", "unregistered", "Tesla"));
            assert_eq!(machine.platforms_after(&format!("{setup}; {fix}")), ["N", "a"], "{fix}");
        });
    }
}

#[test]
fn a_list_in_ocl_icd_vendors_is_a_problem_for_ocl_icd() {
    let machine = Machine::one(working());
    let list = std::env::join_paths([machine.path("system"), machine.mock("b", working())]).unwrap();
    let machine = machine.with("OCL_ICD_VENDORS", list);
    assert_eq!(machine.platforms_after(":"), NOTHING);
    assert_eq!(
        machine.platforms_after(fix(finding(&machine.diagnose(), "", "variable", "colon"))),
        ["a", "b"]
    );
    assert_eq!(machine.with_clmux_installed().diagnose()["healthy"], true);
}

#[test]
fn a_variable_that_names_a_file_which_is_gone_is_to_be_unset() {
    for (value, kind) in [("gone.icd", "bad-manifest"), ("libgone.so", "missing-library")] {
        let machine = Machine::one(working()).with("OCL_ICD_VENDORS", value);
        assert_eq!(machine.platforms_after(fix(finding(&machine.diagnose(), "gone", kind, ""))), ["a"]);
    }
}

#[test]
fn a_variable_that_hides_the_usual_folder_is_named() {
    under_both(|machine| {
        machine.driver("a", working());
        let leftover = machine.with("OCL_ICD_VENDORS", machine.path("lib"));
        let diagnosis = leftover.diagnose();
        let hidden = finding(&diagnosis, "", "hidden", "hides a");
        assert_eq!([&hidden["level"], &hidden["fix"]], ["problem", "unset OCL_ICD_VENDORS"]);
        assert_eq!(leftover.platforms_after(fix(hidden)), ["a"]);

        machine.manifest("chosen/b.icd", &machine.mock("b", working()));
        let on_purpose = machine.with("OCL_ICD_VENDORS", machine.path("chosen"));
        let diagnosis = on_purpose.diagnose();
        assert_eq!(diagnosis["healthy"], true);
        assert_eq!(on_purpose.platforms_after(fix(finding(&diagnosis, "", "hidden", "hides a"))), ["a", "b"]);
    });
}

#[test]
#[ignore = "needs real drivers"]
fn real_pocl_behind_a_leftover_variable_is_not_called_unregistered() {
    let machine = pocl().with("OCL_ICD_VENDORS", "/usr/lib");
    let diagnosis = machine.diagnose();
    assert_lacks(&diagnosis.to_string(), "the pocl driver");
    let platforms = machine.platforms_after(fix(finding(&diagnosis, "", "hidden", "hides pocl")));
    assert_eq!(platforms, ["Portable Computing Language"]);
}

#[test]
#[ignore = "needs real drivers"]
fn real_pocl_that_cannot_write_its_cache_names_the_folder() {
    let machine = pocl();
    machine.compile("compute.c", "compute", &[]);
    let file = machine.write("file", "");
    let cases = [
        (format!("export POCL_CACHE_DIR={}/x", file.display()), "file/x;"),
        (format!("unset POCL_CACHE_DIR; export XDG_CACHE_HOME={}", file.display()), "file/pocl/kcache;"),
        ("export POCL_CACHE_DIR=/proc".into(), "folder /proc;"),
    ];
    for (setup, folder) in cases {
        let setup = format!("export TMPDIR=$PWD; {setup}");
        let diagnosis = machine.diagnosis_of(&format!("{setup}; clmux doctor --json"));
        finding(&diagnosis, "pocl", "cache", "cannot write");
        let fix = fix(finding(&diagnosis, "pocl", "cache", folder));
        assert_has(&machine.shell(&format!("{setup}; {fix}\n./compute")).ok().stdout, "7 squared is 49");
    }
}

#[test]
fn what_a_driver_without_a_device_prints_is_shown() {
    let machine = Machine::one(Mock::bare().line("platform").line("on start print"));
    let diagnosis = machine.diagnose();
    assert_has(
        finding(&diagnosis, "a", "no-hardware", "it printed")["details"].as_str().unwrap(),
        "a: start",
    );
}

#[test]
fn a_library_that_has_moved_is_offered_if_it_works() {
    for named in ["opt/vendor-1/lib/libv.so.1", "libv.so.1"] {
        under_both(|machine| {
            machine.mock_at("opt/vendor-0/libv.so.1", Mock::new().line("on start crash"));
            machine.mock_at("opt/vendor-2/lib/libv.so.2", working());
            let library = if named.contains('/') { machine.path(named) } else { named.into() };
            machine.manifest("system/v.icd", &library);
            let diagnosis = machine.diagnose();
            let moved = finding(&diagnosis, "v", "missing-library", "vendor-2/lib/libv.so.2 works");
            assert_eq!(machine.platforms_after(fix(moved)), ["v.so"]);
        });
    }
}

#[test]
fn a_library_where_anyone_can_write_is_not_loaded() {
    let machine = Machine::new();
    machine.mock_at("open/libv.so", working());
    machine.manifest("system/v.icd", &machine.path("gone/libv.so"));
    machine.shell("chmod 777 open").ok();
    finding(&machine.diagnose(), "v", "missing-library", "install the driver again");
}

#[test]
fn conda_and_signal_handlers_get_a_remark() {
    let machine = Machine::one(working().line("on start catch 15"));
    machine.driver("b", working());
    machine.manifest("env/etc/OpenCL/vendors/c.icd", &machine.mock("c", working()));
    let diagnosis = machine.with("CONDA_PREFIX", machine.path("env")).diagnose();
    assert_eq!(diagnosis["healthy"], true);
    finding(&diagnosis, "", "conda", "doctor -- PROGRAM");
    finding(&diagnosis, "a", "signal-handlers", "for SIGTERM;");
    assert_eq!(diagnosis.to_string().matches("signal-handlers").count(), 1);
}

#[test]
fn a_loader_that_cannot_be_opened_is_a_problem() {
    let machine = Machine::one(working());
    machine.mock_at("other/libOpenCL.so.1", Mock::new());
    finding(
        &machine.with("LD_LIBRARY_PATH", machine.path("other")).diagnose(),
        "",
        "unknown-loader",
        "cannot be used",
    );
}

const AS_NOBODY: &str = "setpriv --reuid 65534 --regid 65534 --clear-groups";

/// Opens the machine to a user who is not root, and gives that user the command and a program.
fn for_nobody(machine: &Machine) -> Machine {
    machine.compile("list.c", "list", &[]);
    machine.shell("cp $(command -v clmux) .; chmod -R a+rX .; chown 65534 cache config").ok();
    machine.with("POCL_CACHE_DIR", machine.path("cache/pocl"))
}

#[test]
#[ignore = "needs root"]
fn root_the_folder_that_blocks_is_the_one_to_open() {
    for (closed, driver, is_bare) in
        [("vendor", "a", false), ("vendor", "a", true), ("manifests", "a", false), ("etc", "", false)]
    {
        let machine = Machine::new();
        let library = machine.mock_at("vendor/lib/liba.so", working());
        machine.manifest("manifests/deep/a.icd", if is_bare { "liba.so".as_ref() } else { &library });
        machine.shell("mkdir -p etc/vendors; ln -s ../../manifests/deep/a.icd etc/vendors").ok();
        let machine = for_nobody(&machine)
            .with("OPENCL_VENDOR_PATH", machine.path("etc/vendors"))
            .with("LD_LIBRARY_PATH", machine.path("vendor/lib"));
        let diagnosis =
            machine.diagnosis_of(&format!("chmod 700 {closed}; {AS_NOBODY} ./clmux doctor --json"));
        let fix = fix(finding(&diagnosis, driver, "unreadable", "may not enter"));
        assert_eq!(fix, format!("sudo chmod a+x {}", machine.path(closed).display()));
        assert_eq!(
            machine.shell(&format!("{}; {AS_NOBODY} ./list", &fix["sudo ".len()..])).ok().lines(),
            ["a"]
        );
    }
}

#[test]
#[ignore = "needs root"]
fn root_a_user_who_may_not_edit_the_manifests_gets_another_way() {
    let machine = Machine::new();
    machine.write("system/a.icd", format!("{}\r\n", machine.mock("a", working()).display()));
    machine.driver("bad", Mock::new().line("on start crash"));
    let machine = for_nobody(&machine);
    let diagnosis = machine.diagnosis_of(&format!("{AS_NOBODY} ./clmux doctor --json"));
    machine.write("fix", format!("{}; ./list", fix(finding(&diagnosis, "", "without-root", ""))));
    assert_eq!(machine.shell(&format!("{AS_NOBODY} bash -e fix")).ok().lines(), ["a"]);

    let fixes = [("bad", "crash"), ("a", "manifest-text")]
        .map(|(name, kind)| fix(finding(&diagnosis, name, kind, "")));
    fixes.iter().for_each(|fix| assert_has(fix, "sudo "));
    assert_eq!(machine.platforms_after(&fixes.join("; ").replace("sudo ", "")), ["a"]);
}
