//! Under `clmux run`, a program sees the platforms that its own loader would show it.

use crate::discovery::{USER, with_prefix};
use crate::support::*;

/// What a program prints. It must be the same under the command, which must have seen its calls.
#[track_caller]
fn same(machine: &Machine, program: &str) -> String {
    let wanted = machine.shell(program).ok().stdout;
    assert_eq!(under_run(machine, "", program), wanted);
    wanted
}

#[track_caller]
fn under_run(machine: &Machine, flags: &str, program: &str) -> String {
    let outcome = machine.shell(&format!("clmux run --trace --check=strict {flags} {program}")).ok();
    assert_has(&outcome.stderr, "clGetPlatformIDs(");
    outcome.stdout
}

/// A machine with a loader of its own in `own`, which lists the CPU `z` and then the GPU `a`. The system has `system`.
fn with_own_loader() -> Machine {
    let machine = Machine::of(&["system"]);
    machine.manifest("own/OpenCL/vendors/a.icd", &machine.mock("a", Mock::bare().platform("a").gpu("x")));
    // Only the loader's own RPATH leads to this one.
    machine.mock_at("own/private/libz-driver.so", Mock::bare().platform("z").cpu("x"));
    machine.write("own/OpenCL/vendors/z.icd", "libz-driver.so\n");
    let vendors = format!("-DVENDORS=\"{}\"", machine.path("own/OpenCL/vendors").display());
    machine.compile_as_loader("tiny-loader.c", "own", &[&vendors, "-Wl,-rpath,$ORIGIN/private"]);
    machine.compile("open.c", "open", &["-Wl,--as-needed"]);
    machine.with("OPENCL_VENDOR_PATH", "")
}

#[test]
fn the_programs_loader_decides_however_it_is_found() {
    let machine = with_own_loader();
    machine.compile("list.c", "rpath", &["-Wl,--disable-new-dtags,-rpath,$ORIGIN/own"]);
    machine.compile("list.c", "runpath", &["-Wl,--enable-new-dtags,-rpath,$ORIGIN/own"]);
    machine.compile("list.c", "list", &[]);
    machine.shell("cp own/libOpenCL.so.1 own/libOpenCL-0123abcd.so.1.0.0").ok();
    let programs = [
        "./rpath",
        "./runpath",
        "env LD_LIBRARY_PATH=own ./list",
        "env LD_PRELOAD=$PWD/own/libOpenCL.so.1 ./list",
        "env LD_LIBRARY_PATH=own ./open libOpenCL.so.1",
        "./open /nowhere/libOpenCL.so.1 $PWD/own/libOpenCL.so.1",
        "./open own/libOpenCL-0123abcd.so.1.0.0",
        "./open '$ORIGIN/own/libOpenCL.so.1'",
    ];
    for program in programs {
        assert_eq!(same(&machine, program), "z\na\n", "{program}");
    }
    assert_eq!(machine.shell("clmux run ./open /nowhere/libOpenCL.so.1").status.code(), Some(3));
}

#[test]
fn a_second_name_for_the_loader_gets_the_same_library() {
    let machine = with_own_loader();
    // A library that needs the loader under a wheel's name, with symbol versions, is loaded after the program's.
    let rename = "-Wl,-soname,libOpenCL-0123abcd.so.1";
    machine.compile_as_loader("tiny-loader.c", "wheel", &["-DVENDORS=\"/OpenCL/vendors\"", rename]);
    machine.shell("mv wheel/libOpenCL.so.1 wheel/libOpenCL-0123abcd.so.1").ok();
    let source = client_source("list.c");
    machine.shell(&format!("cc -shared -fPIC -Dmain=f '{}' wheel/lib* -o libuser.so", source.display())).ok();
    let flags = ["-Wl,--no-as-needed,-rpath,$ORIGIN/own:$ORIGIN", "-L.", "-luser", "-Wl,-rpath-link,wheel"];
    machine.compile("list.c", "list", &flags);
    assert_eq!(under_run(&machine, "", "./list"), "z\na\n");
}

#[test]
fn the_users_settings_still_work() {
    let (machine, program) = (with_own_loader(), "./open own/libOpenCL.so.1");
    assert_eq!(under_run(&machine, "--drivers a,z", program), "a\nz\n");
    assert_eq!(under_run(&machine, "--devices gpu", program), "a\n");
    assert_eq!(under_run(&machine.with("OCL_ICD_PLATFORM_SORT", "devices"), "", program), "a\nz\n");
    assert_eq!(under_run(&machine.with("OCL_ICD_VENDORS", "system"), "", program), "system\n");
    assert_eq!(under_run(&machine.with("OPENCL_VENDOR_PATH", "system"), "", program), "system\n");
    let first = machine.with("OCL_ICD_FILENAMES", machine.mock("first", Mock::new()));
    assert_eq!(under_run(&first, "", program), "first\nz\na\n");

    machine.manifest(&format!("{USER}/added.icd"), &machine.mock("added", Mock::new()));
    machine.manifest(&format!("{USER}/z.icd"), &machine.mock("replacement", Mock::new()));
    assert_eq!(under_run(&machine, "", program), "replacement\na\nadded\n");
}

#[test]
fn a_dropped_drivers_code_never_runs() {
    let (machine, program) = (with_own_loader(), "./open own/libOpenCL.so.1");
    machine.write("boom.c", "__attribute__((constructor)) static void boom(void) { __builtin_trap(); }");
    machine.shell("cc -shared -fPIC boom.c -o libboom.so").ok();
    machine.manifest("own/OpenCL/vendors/boom.icd", &machine.path("libboom.so"));
    assert!(!machine.shell(program).status.success());
    assert_eq!(under_run(&machine, "--drivers '!boom'", program), "z\na\n");
    machine.shell("cp libboom.so libOpenCL.so.1").ok();
    assert_eq!(under_run(&machine, "--drivers '!OpenCL'", "./open ./libOpenCL.so.1"), "");
    machine.write(format!("{USER}/boom.icd"), "");
    assert_eq!(under_run(&machine, "", program), "z\na\n");
}

#[test]
fn a_driver_that_only_clmux_accepts_comes_last() {
    let machine = with_own_loader();
    machine
        .write("own/OpenCL/vendors/zz.icd", format!("{}\r\n", machine.mock("crlf", Mock::new()).display()));
    machine.manifest(
        "own/OpenCL/vendors/y.icd",
        &machine.mock("shy", Mock::new().line("hide clIcdGetPlatformIDsKHR")),
    );
    assert_eq!(machine.shell("./open own/libOpenCL.so.1").ok().stdout, "z\na\n");
    assert_eq!(under_run(&machine, "", "./open own/libOpenCL.so.1"), "z\na\nshy\ncrlf\n");
}

#[test]
fn a_library_that_is_itself_the_driver_stays() {
    for has_icd in [true, false] {
        let machine = Machine::new().with("OPENCL_VENDOR_PATH", "");
        machine.driver_named_as_a_loader("vendor", has_icd);
        machine.compile("list.c", "list", &["-Wl,-rpath,$ORIGIN/vendor"]);
        machine.compile("open.c", "open", &["-Wl,--as-needed"]);
        for program in ["./list", "./open $PWD/vendor/libOpenCL.so.1"] {
            assert_eq!(same(&machine, program), "vendor\n");
        }
        let ask = "handle p, d; char name[8]; clGetPlatformIDs(1, &p, 0); clGetDeviceIDs(p, ALL_DEVICES, 1, &d, 0); \
                   return clGetDeviceInfo(d, DEVICE_NAME, 8, name, 0) || name[0] != 'g';";
        machine.write(
            "ask.c",
            format!("#include \"{}\"\nint main(void) {{ {ask} }}", client_source("api.h").display()),
        );
        machine.shell("cc ask.c vendor/libOpenCL.so.1 -Wl,-rpath,$PWD/vendor -o ask; clmux run ./ask").ok();
        same(&machine, "./ask");
    }
}

#[test]
fn the_intercept_layer_is_passed_over() {
    let machine = with_own_loader();
    machine.write("layer.c", "const char *name = \"CLIntercept\";");
    machine.shell("mkdir layer; cc -shared -fPIC layer.c -o layer/libOpenCL.so.1").ok();
    assert_eq!(under_run(&machine, "", "env LD_LIBRARY_PATH=layer:own ./open libOpenCL.so.1"), "z\na\n");
}

#[test]
fn an_installed_clmux_keeps_its_prefix() {
    let machine = with_prefix("lib");
    machine.compile("list.c", "list", &["-Wl,-rpath,$ORIGIN/prefix/lib"]);
    assert_eq!(same(&machine, "./list"), "own\nsystem\n");
}

#[test]
#[ignore = "needs ocl-icd"]
fn the_order_is_that_of_ocl_icd() {
    let machine = Machine::of(&["a", "b", "c", "d", "e", "f"]);
    machine.driver("gpu", Mock::bare().platform("gpu").gpu("x"));
    machine.manifest("system/twice.icd", &machine.path("lib/libc.so"));
    machine.compile("open.c", "open", &["-Wl,--as-needed"]);
    let program = format!("./open {}", ocl_icd().display());
    let settings = [
        ("OCL_ICD_PLATFORM_SORT", "".into()),
        ("OCL_ICD_PLATFORM_SORT", "none".into()),
        ("OCL_ICD_VENDORS", machine.path("system")),
        ("OCL_ICD_VENDORS", "b.icd".into()),
        ("OCL_ICD_VENDORS", machine.path("lib/libd.so")),
    ];
    for (variable, value) in settings {
        assert_ne!(same(&machine.with(variable, value), &program), "");
    }

    let before = same(&machine, &program);
    machine.driver(
        "refused",
        Mock::bare().platform("refused").says(CL_PLATFORM_EXTENSIONS, "").gpu("x").gpu("y"),
    );
    // ocl-icd itself would wait for a writer.
    machine.shell("mkfifo system/pipe.icd").ok();
    assert_eq!(under_run(&machine, "", &program), before + "refused\n");
}

#[test]
#[ignore = "needs the sanitizers' runtimes"]
fn a_sanitized_program_sees_the_same() {
    let machine = Machine::of(&["a"]);
    machine.driver_named_as_a_loader("vendor", true);
    for sanitizer in ["address", "leak", "thread"] {
        machine.compile("open.c", "open", &["-Wl,--as-needed", &format!("-fsanitize={sanitizer}")]);
        let open = format!("timeout 30 setarch {} -R ./open", std::env::consts::ARCH);
        assert_eq!(same(&machine, &format!("{open} {}", ocl_icd().display())), "a\n");
        assert_eq!(
            same(&machine.with("OPENCL_VENDOR_PATH", ""), &format!("{open} vendor/libOpenCL.so.1")),
            "vendor\n"
        );
    }
}

#[test]
#[ignore = "slow: needs valgrind"]
fn slow_valgrind_still_sees_the_heap() {
    let machine = Machine::new();
    machine.write("bad.c", "#include <stdlib.h>\nint main(void) { char *p = malloc(1); p[1] = 0; free(p); }");
    let outcome = machine.shell("cc bad.c -o bad; clmux run valgrind ./bad").ok();
    assert_has(&outcome.stderr, "ERROR SUMMARY: 1 errors");
}

#[test]
#[ignore = "needs PoCL"]
fn a_bare_manifest_is_found_although_the_programs_loader_does_not_know_it() {
    let machine = with_own_loader().with("OCL_ICD_VENDORS", "pocl.icd");
    assert_eq!(under_run(&machine, "", "./open own/libOpenCL.so.1"), "Portable Computing Language\n");
}
