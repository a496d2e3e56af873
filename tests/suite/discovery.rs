//! Which manifests are read, and in which order their platforms come.

use crate::support::*;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::Path;

pub const USER: &str = "config/OpenCL/vendors";

fn joined(paths: &[&Path]) -> std::ffi::OsString {
    std::env::join_paths(paths).unwrap()
}

#[test]
fn with_no_driver_the_count_is_zero_and_the_log_says_where_it_looked() {
    let outcome = Machine::new().with("CLMUX_LOG", "warn").run(|| {
        let mut count = 9u32;
        assert_eq!((status!(clGetPlatformIDs(0, 0, &mut count)), count), (CL_PLATFORM_NOT_FOUND_KHR, 0));
        assert_eq!(status!(clGetPlatformIDs(0, 0, 0)), CL_INVALID_VALUE);
        assert_eq!(status!(clGetPlatformIDs(0, &mut [0usize; 1], &mut count)), CL_INVALID_VALUE);
        assert_eq!(devices(0, CL_DEVICE_TYPE_ALL), Err(CL_INVALID_PLATFORM));
    });
    assert_has(&outcome.ok().stderr, "OpenCL/vendors, ");
}

#[test]
fn a_users_file_adds_replaces_or_switches_off() {
    let machine = Machine::of(&["kept", "masked", "off", "replaced"]);
    machine.manifest(&format!("{USER}/added.icd"), &machine.mock("added", Mock::new()));
    machine.manifest(&format!("{USER}/replaced.icd"), &machine.mock("replacement", Mock::new()));
    machine.write(format!("{USER}/off.icd"), "");
    symlink("/dev/null", machine.path(format!("{USER}/masked.icd"))).unwrap();
    std::fs::create_dir(machine.path(format!("{USER}/kept.icd"))).unwrap();
    assert_eq!(machine.platform_names(), ["added", "kept", "replacement"]);
}

#[test]
fn ocl_icd_vendors_takes_folders_manifests_and_libraries() {
    let machine = Machine::of(&["a", "b"]);
    machine.manifest(&format!("{USER}/u.icd"), &machine.mock("u", Mock::new()));
    let (c, d) = (machine.mock("c", Mock::new()), machine.mock("d", Mock::new()));
    let manifest = machine.manifest("one/x.icd", &c);
    machine.manifest("two/x.icd", &d);
    machine.manifest("a:b/x.icd", &d);
    let with = |value: &OsStr| machine.with("OCL_ICD_VENDORS", value).platform_names();
    assert_eq!(with("one".as_ref()), ["c"]);
    assert_eq!(with(" one::two/ \r".as_ref()), ["c", "d"]);
    assert_eq!(with("a:b".as_ref()), ["d"]);
    assert_eq!(with(manifest.as_ref()), ["c"]);
    assert_eq!(with(machine.manifest("X.ICD", &d).as_ref()), ["d"]);
    assert_eq!(with("b.icd".as_ref()), ["b"]);
    assert_eq!(with(d.as_ref()), ["d"]);
    assert_eq!(with(&joined(&[&d, &manifest])), ["d", "c"]);
    assert_eq!(with("nowhere".as_ref()), [""; 0]);
    assert_eq!(with("".as_ref()), ["a", "b", "u"]);
}

#[test]
fn platforms_go_by_filenames_then_gpus_cpus_devices_and_file_name() {
    let machine = Machine::new();
    let platform = |name: &str| Mock::bare().platform(name);
    machine.driver("a", platform("none"));
    machine.driver("b", platform("accelerator").device(CL_DEVICE_TYPE_ACCELERATOR, "x"));
    machine.driver("d", platform("cpu d").cpu("x"));
    machine.driver("c", platform("cpu c").cpu("x"));
    machine.driver("e", platform("two cpus").cpu("x").cpu("y"));
    let gpu = machine.driver("f", platform("gpu").gpu("x"));
    assert_eq!(machine.platform_names(), ["gpu", "two cpus", "cpu c", "cpu d", "accelerator", "none"]);
    assert_eq!(
        machine.with("OCL_ICD_PLATFORM_SORT", "None").platform_names(),
        ["none", "accelerator", "cpu c", "cpu d", "two cpus", "gpu"]
    );
    let first = machine.mock("first", platform("first"));
    let pinned = machine.with("OCL_ICD_FILENAMES", joined(&[&first, &machine.path("lib/libd.so"), &gpu]));
    assert_eq!(
        pinned.platform_names(),
        ["first", "cpu d", "gpu", "two cpus", "cpu c", "accelerator", "none"]
    );
}

#[test]
fn devices_are_not_counted_where_there_is_nothing_to_sort() {
    let machine = Machine::of(&["a"]);
    machine
        .with("OCL_ICD_FILENAMES", machine.mock("b", Mock::new()))
        .run(|| {
            assert_eq!(platforms().len(), 2);
            assert_eq!(["a", "b"].map(|name| Spy::on(name).unwrap().count(Function::clGetDeviceIDs)), [0, 0]);
        })
        .ok();
}

#[test]
fn one_library_is_listed_once() {
    let machine = Machine::of(&["a"]);
    symlink("liba.so", machine.path("lib/link.so")).unwrap();
    machine.manifest("system/b.icd", &machine.path("lib/link.so"));
    machine.manifest("system/c.icd", &machine.path("lib/../lib/liba.so"));
    let (names, log) = machine.with("CLMUX_LOG", "info").look();
    assert_eq!(names, ["a"]);
    assert_eq!(log.matches("the same library as a").count(), 2, "{log}");
}

#[test]
fn names_come_from_files_and_are_unique() {
    let machine = Machine::of(&["x", "x-2"]);
    let direct = machine.mock_at("other/libx.so.2.1", Mock::new());
    let log = machine.with("OCL_ICD_FILENAMES", direct).with("CLMUX_LOG", "info").look().1;
    let names: Vec<_> = log
        .lines()
        .filter(|line| line.contains("loaded"))
        .map(|line| line.split(": ").nth(2).unwrap())
        .collect();
    assert_eq!(names, ["x", "x-2", "x-3"]);
}

#[test]
fn manifests_work_as_people_save_them() {
    let machine = Machine::new();
    let library = machine.mock_at(OsStr::from_bytes(b"odd \xff#dir/libodd.so"), Mock::new());
    let path = library.as_os_str().as_bytes();
    for (before, after) in [("", ""), ("\u{feff}", "\r\n"), ("\n# mine\r\n \t", " \t\n\n"), ("", " # note\n")]
    {
        machine.write("system/x.icd", [before.as_bytes(), path, after.as_bytes()].concat());
        assert_eq!(machine.platform_names(), ["odd"], "{before:?} {after:?}");
    }
}

#[test]
fn the_dynamic_linker_expands_lib() {
    let machine = Machine::new();
    for lib in ["lib", "lib64", &format!("lib/{}-linux-gnu", std::env::consts::ARCH)] {
        machine.mock_at(format!("root/{lib}/libfound.so"), Mock::new());
    }
    machine.manifest("system/x.icd", &machine.path("root/$LIB/libfound.so"));
    assert_eq!(machine.platform_names(), ["found"]);
}

#[test]
fn whatever_else_is_called_icd_is_skipped_with_its_reason() {
    let machine = Machine::of(&["good"]);
    let pipe = |name| assert!(machine.plain_command("mkfifo").arg(name).status().unwrap().success());
    machine.write("system/junk.icd", b"\x1b[2J\xff\xfa junk");
    machine.write("system/binary.icd", b"\x7fELF\0\0\x01");
    machine.write("system/wide.icd", b"\xff\xfel\0i\0b\0");
    std::fs::create_dir(machine.path("system/folder.icd")).unwrap();
    pipe("system/pipe.icd");
    pipe("lib/pipe.so");
    machine.manifest("system/to-pipe.icd", &machine.path("lib/pipe.so"));
    std::fs::File::create(machine.path("system/huge.icd")).unwrap().set_len(1 << 36).unwrap();
    symlink("gone", machine.path("system/dangling.icd")).unwrap();
    machine.write("system/missing.icd", "libnowhere.so\n");
    let mut narrow = std::fs::read(env!("CLMUX_MOCK")).unwrap();
    narrow[4] = if WORD == 8 { 1 } else { 2 };
    machine.manifest("system/narrow.icd", &machine.write("lib/narrow.so", narrow));
    machine.manifest("system/self.icd", &library());
    machine.manifest("system/copy.icd", &machine.write("lib/copy.so", std::fs::read(library()).unwrap()));
    machine.write("system/plain.icd", "libm.so.6\n");

    assert_eq!(machine.platform_names(), ["good"]);
    let log = machine.with("CLMUX_LOG", "info").look().1;
    let reasons = [
        ("junk", r"dlopen failed: \x1b[2J"),
        ("binary", "binary data"),
        ("wide", "UTF-16"),
        ("folder", "not a regular file"),
        ("pipe", "not a regular file"),
        ("to-pipe", "not a regular file"),
        ("huge", "larger than 64 KiB"),
        ("dangling", "No such file"),
        ("missing", "libnowhere.so: cannot open shared object file"),
        ("narrow", if WORD == 8 { "ELFCLASS32" } else { "ELFCLASS64" }),
        ("self", "an OpenCL loader"),
        ("copy", "an OpenCL loader"),
        ("plain", "has no clGetExtensionFunctionAddress"),
        ("good", " ms): loaded \"good\""),
    ];
    for (name, reason) in reasons {
        assert_has(log.lines().find(|line| line.contains(&format!("/{name}.icd"))).unwrap(), reason);
    }
    assert_eq!(log.lines().count(), reasons.len(), "{log}");
}

#[test]
fn a_library_that_was_cut_anywhere_is_skipped() {
    let machine = Machine::of(&["good"]);
    let whole = std::fs::read(env!("CLMUX_MOCK")).unwrap();
    let lengths = [0, 10, 64, 100, 700, 1000, 2047, 2048, 4096, whole.len() / 2, whole.len() - 1];
    for length in lengths {
        let cut = machine.write(format!("lib/cut{length}.so"), &whole[..length]);
        machine.manifest(&format!("system/path{length}.icd"), &cut);
        machine.manifest(&format!("system/name{length}.icd"), cut.file_name().unwrap().as_ref());
    }
    let machine = machine.with("CLMUX_LOG", "warn").with("LD_LIBRARY_PATH", machine.path("lib"));
    let outcome = outcome(&mut machine.command(machine.compile("list.c", "list", &[]))).ok();
    assert_eq!(outcome.stdout, "good\n");
    assert_eq!(outcome.stderr.matches(" short").count(), 2 * lengths.len(), "{}", outcome.stderr);
}

/// A machine whose loader is installed in `prefix/LIB`, with one driver in that prefix and one in the system.
pub fn with_prefix(lib: &str) -> Machine {
    let machine = Machine::of(&["system"]);
    machine.manifest("prefix/etc/OpenCL/vendors/own.icd", &machine.mock("own", Mock::new()));
    machine.under(machine.write(format!("prefix/{lib}/libOpenCL.so.1"), std::fs::read(library()).unwrap()))
}

#[test]
fn the_librarys_prefix_is_searched_with_its_linked_folders() {
    for lib in ["lib", "lib64", "lib/x86_64-linux-gnu"] {
        assert_eq!(with_prefix(lib).platform_names(), ["own", "system"]);
    }
    assert_eq!(with_prefix("elsewhere").platform_names(), ["system"]);

    let machine = with_prefix("lib");
    machine.manifest("far/linked.icd", &machine.mock("linked", Mock::new()));
    for (target, link) in [("far", "other"), ("system", "ocl-icd-system")] {
        symlink(machine.path(target), machine.path("prefix/etc/OpenCL/vendors").join(link)).unwrap();
    }
    assert_eq!(machine.platform_names(), ["linked", "own", "system"]);
    assert_eq!(machine.with("OCL_ICD_VENDORS", "system").platform_names(), ["system"]);
    machine.write(format!("{USER}/own.icd"), "");
    assert_eq!(machine.platform_names(), ["linked", "system"]);
}

#[test]
fn the_folders_of_other_distributions_are_searched() {
    let machine = Machine::new().with("OPENCL_VENDOR_PATH", "").with("CLMUX_DRIVERS", "!*");
    let log = machine.with("CLMUX_LOG", "debug").look().1;
    for folder in ["/etc", "/usr/share", "/run/opengl-driver/etc"] {
        assert_has(&log, &format!("searched {folder}/OpenCL/vendors"));
    }
}

#[test]
#[ignore = "needs root"]
fn root_another_users_prefix_is_not_trusted() {
    for owned in ["etc", "etc/OpenCL/vendors", "etc/OpenCL/vendors/own.icd"] {
        let machine = with_prefix("lib");
        std::os::unix::fs::chown(machine.path("prefix").join(owned), Some(4242), None).unwrap();
        assert_eq!(machine.platform_names(), ["system"]);
    }
}

#[test]
#[ignore = "needs root"]
fn root_a_set_id_program_does_not_search_the_prefix() {
    let machine = with_prefix("lib");
    machine.compile("list.c", "list", &[&format!("-Wl,-rpath,{}", machine.path("prefix/lib").display())]);
    assert_has(&machine.shell("./list").ok().stdout, "own\n");
    assert_lacks(&machine.shell("chgrp 4242 list; chmod g+s list; ./list").ok().stdout, "own\n");
}

#[test]
fn counting_devices_is_logged_and_timed_for_each_driver() {
    let with = |fault: &str| {
        let machine = Machine::of(&["a", "z"]);
        machine.driver("guilty", Mock::new().line(&format!("on clGetDeviceIDs {fault}")));
        machine.with("CLMUX_LOG", "info")
    };
    for devices in ["", "cpu"] {
        let machine = with("crash").with("CLMUX_DEVICES", devices);
        let machine = machine.with("OCL_ICD_PLATFORM_SORT", if devices.is_empty() { "" } else { "none" });
        assert_eq!(
            machine.run(|| drop(platforms())).stderr.lines().last(),
            Some("clmux: info: guilty: counting devices")
        );
    }
    let log = with("sleep 100").look().1;
    let time = log.split_once("guilty: counting devices took ").unwrap().1.split_once(" ms").unwrap().0;
    assert!(time.parse::<f64>().unwrap() >= 300.0, "{log}");
}

#[test]
fn the_debugging_log_has_each_step_within_its_manifest_and_driver() {
    let log = Machine::of(&["a"]).with("CLMUX_LOG", "debug").look().1;
    let steps = [
        "debug: manifest path=",
        "debug: a: opening library=",
        "debug: a: opening took ",
        "debug: a: probing\n",
        "info: a: /",
        "debug: manifest took ",
    ];
    steps
        .iter()
        .fold(&*log, |rest, step| rest.split_once(step).unwrap_or_else(|| panic!("{step} in {log}")).1);
}

#[test]
fn the_shipped_manifests_find_drivers_on_the_library_path() {
    let machine = Machine::new();
    machine.mock_at("path/libnvidia-opencl.so.1", Mock::bare().platform("stand-in").gpu("x").gpu("y"));
    let shipped = project_file("vendors.d");
    let machine = machine.with("OCL_ICD_VENDORS", shipped).with("LD_LIBRARY_PATH", machine.path("path"));
    let client = machine.compile("list.c", "list", &[]);
    assert_eq!(outcome(&mut machine.command(client)).ok().lines()[0], "stand-in");
}

#[test]
fn the_log_says_so_if_no_folder_was_searched() {
    let machine = Machine::of(&["a"]).with("OCL_ICD_VENDORS", "libnowhere.so").with("CLMUX_LOG", "warn");
    assert_has(&machine.look().1, "folders searched: none\n");
}

#[test]
fn the_peers_debugging_variables_switch_the_log_on() {
    let machine = Machine::of(&["a"]);
    machine.write("system/bad.icd", "libnowhere.so");
    let lines = |variable, value| machine.with(variable, value).look().1.lines().count();
    assert_eq!([lines("OCL_ICD_ENABLE_TRACE", "True"), lines("OCL_ICD_ENABLE_TRACE", "0")], [2, 0]);
    assert_eq!(
        [lines("OCL_ICD_DEBUG", "1"), lines("OCL_ICD_DEBUG", "2"), lines("CLMUX_LOG", " INFO\r")],
        [1, 2, 2]
    );
}

#[test]
#[ignore = "needs root"]
fn root_another_users_folder_or_file_is_not_trusted() {
    for owned in [USER, "config/OpenCL", "config", &format!("{USER}/a.icd")] {
        let machine = Machine::of(&["a"]);
        machine.manifest(&format!("{USER}/a.icd"), &machine.mock("planted", Mock::new()));
        assert_eq!(machine.platform_names(), ["planted"]);
        std::os::unix::fs::chown(machine.path(owned), Some(4242), None).unwrap();
        let (names, log) = machine.with("CLMUX_LOG", "warn").look();
        assert_eq!(names, ["a"]);
        assert_has(&log, "owned by another user (uid 4242)");
    }
}
