//! `clmux doctor`.

use crate::support::*;

#[test]
fn a_working_device_and_only_remarks_is_healthy() {
    let machine = Machine::one(working());
    machine.driver("idle", Mock::bare());
    machine.driver("slow", working().line("on start sleep 600"));
    machine.manifest("system/twin.icd", &machine.path("lib/liba.so"));
    let mut narrow = std::fs::read(env!("CLMUX_MOCK")).unwrap();
    narrow[4] = 1;
    machine.manifest("system/narrow.icd", &machine.write("lib/narrow.so", narrow));
    let diagnosis = machine.with("CLMUX_LOG", "debug").diagnose();
    assert_eq!(diagnosis["healthy"], true);
    let wanted = [
        ("a", "kernel", "correctly"),
        ("idle", "no-hardware", ""),
        ("slow", "slow-start", "1."),
        ("twin", "duplicate", "of a"),
        ("narrow", "other-word-size", "32-bit"),
        ("", "together", "3 drivers"),
    ];
    wanted.iter().for_each(|(driver, kind, text)| _ = finding(&diagnosis, driver, kind, text));
    assert_eq!(
        [&diagnosis["variables"]["CLMUX_LOG"], &diagnosis["folders"][1]["path"]],
        ["debug", machine.path("system").to_str().unwrap()]
    );
}

#[test]
fn no_working_device_is_unhealthy() {
    finding(&Machine::new().diagnose(), "", "no-device", "-1001");
    finding(&Machine::one(Mock::bare()).diagnose(), "", "no-device", "no device");
    finding(
        &Machine::one(working()).with("CLMUX_DEVICES", "gpu").diagnose(),
        "",
        "selection",
        "hides every device",
    );
}

#[test]
fn each_broken_driver_gets_its_cause_and_a_fix_that_works() {
    broken_drivers_are_mended(Machine::one(working()));
}

#[test]
fn so_it_does_where_programs_get_clmux() {
    broken_drivers_are_mended(Machine::one(working()).with_clmux_installed());
}

fn broken_drivers_are_mended(machine: Machine) {
    machine.driver("crash it's $(x)", Mock::new().line("on start crash"));
    machine.driver("abort", Mock::new().line("on clEnqueueNDRangeKernel abort"));
    machine.driver("exit", Mock::new().line("on clGetDeviceIDs exit"));
    machine.driver("wrong", Mock::new());
    machine.driver("build", Mock::new().line("on clBuildProgram fail -11"));
    machine.write("system/missing.icd", "libnowhere.so");
    machine.write("system/wide.icd", b"\xff\xfel\0");
    machine.write("system/plain.icd", "libm.so.6");
    let mut foreign = std::fs::read(env!("CLMUX_MOCK")).unwrap();
    foreign[18] = 243;
    machine.manifest("system/foreign.icd", &machine.write("lib/foreign.so", foreign));
    let diagnosis = machine.diagnose();
    let wanted = [
        ("crash it's $(x)", "crash", "SIGSEGV while loading"),
        ("abort", "crash", "SIGABRT while running a kernel"),
        ("exit", "crash", "exited with status 7 while listing devices"),
        ("wrong", "kernel", "the result is wrong"),
        ("build", "kernel", "CL_BUILD_PROGRAM_FAILURE"),
        ("missing", "missing-library", "libnowhere.so"),
        ("wide", "bad-manifest", "UTF-16"),
        ("plain", "not-a-driver", "clGetExtensionFunctionAddress"),
        ("foreign", "wrong-architecture", "Riscv64"),
    ];
    assert_has(finding(&diagnosis, "build", "kernel", "")["details"].as_str().unwrap(), "the mock's log");
    let text = machine.for_doctor().shell("clmux doctor").stdout;
    assert!(text.matches("  PROBLEM ").count() == wanted.len() && !text.contains('\x1b'), "{text}");
    wanted.iter().for_each(|(driver, kind, text)| {
        _ = machine.shell(fix(finding(&diagnosis, driver, kind, text))).ok()
    });
    assert_eq!(machine.diagnose()["healthy"], true);
    assert_eq!(machine.platforms_after(":"), ["a"]);
}

#[test]
fn a_hang_is_reported_not_suffered() {
    let outcome = Machine::one(Mock::new().line("on start sleep 600000")).shell("clmux doctor --timeout 2");
    assert_has(&outcome.stdout, "hung for 2 s while loading");
}

#[test]
fn a_missing_dependency_and_an_old_runtime_are_named() {
    let machine = Machine::new();
    machine.write("f.c", "void f(void) {}");
    machine.write("g.c", "void f(void); void g(void) { f(); }");
    let build = |name: &str, soname: &str, version: &str| {
        machine.write("map", format!("{version} {{ f; }};"));
        let link = format!(
            "cc -shared -fPIC f.c -Wl,--version-script=map,-soname,{soname} -o stub.so; cc -shared -fPIC g.c stub.so -o {name}.so"
        );
        machine.shell(&link).ok();
        machine.manifest(&format!("system/{name}.icd"), &machine.path(format!("{name}.so")));
    };
    build("needy", "libabsent.so.3", "V");
    build("new", "libc.so.6", "GLIBC_9.99");
    build("newer", "libgcc_s.so.1", "GCC_99.0");
    let diagnosis = machine.diagnose();
    finding(&diagnosis, "needy", "missing-dependency", "libabsent.so.3");
    finding(&diagnosis, "new", "runtime-too-old", "glibc is too old: the driver needs GLIBC_9.99");
    finding(&diagnosis, "newer", "runtime-too-old", "libgcc_s.so.1 is too old");
}

#[test]
fn a_clash_names_the_pair_and_a_cure_that_works() {
    let machine = Machine::one(working());
    machine.driver("b", working());
    machine.driver(
        "c",
        working().line(&format!("on clBuildProgram clash {}", machine.path("lib/liba.so").display())),
    );
    let symptom = "a and c each work alone, but clash in one process: the process crashed with SIGSEGV";
    let installed = machine.with_clmux_installed();
    let diagnosis = installed.diagnose();
    let cure = fix(finding(&diagnosis, "", "clash", symptom));
    assert_eq!(cure, "export CLMUX_ISOLATE=a");
    installed.compile("compute.c", "compute", &[]);
    assert_eq!(installed.shell(&format!("{cure}; ./compute")).ok().lines().len(), 3);
    assert_eq!(installed.diagnosis_of(&format!("{cure}; clmux doctor --json"))["healthy"], true);

    let diagnosis = machine.diagnose();
    finding(&diagnosis, "", "clash", "`export CLMUX_ISOLATE=a`, which ocl-icd ignores");
    assert_lacks(&diagnosis.to_string(), "does not work beside");
    let cure = fix(finding(&diagnosis, "", "clash", symptom));
    assert_eq!(machine.shell(&format!("{cure}; ./compute")).ok().lines().len(), 2);
}

#[test]
fn a_layer_that_breaks_working_drivers_is_blamed() {
    let machine = Machine::one(working());
    let machine = machine.with("OPENCL_LAYERS", machine.mock("bad", Mock::bare().line("on start crash")));
    assert_eq!(machine.platforms_after(fix(finding(&machine.diagnose(), "", "layer", "SIGSEGV"))), ["a"]);
}

#[test]
fn an_unregistered_driver_and_a_misnamed_manifest_get_commands_that_work() {
    let machine = Machine::new();
    machine.mock_at("path/libnvidia-opencl.so.1", Mock::bare().platform("N").gpu("Tesla"));
    machine.manifest(&format!("{}/a.ICD.txt", crate::discovery::USER), &machine.mock("a", working()));
    machine.write("system/old.icd.bak", "liba.so");
    let path = std::env::join_paths([machine.loader_folder(), machine.path("path")]).unwrap();
    let machine = machine.with("LD_LIBRARY_PATH", path);
    let diagnosis = machine.diagnose();
    assert_lacks(&diagnosis.to_string(), "old.icd");
    for (kind, text) in [("unregistered", "\"Tesla\""), ("near-miss", "a.ICD.txt")] {
        machine.shell(fix(finding(&diagnosis, "", kind, text))).ok();
    }
    assert_eq!(machine.platforms_after(":"), ["N", "a"]);
}

#[test]
fn it_says_which_loader_programs_get_and_which_that_shadows() {
    let machine = Machine::new();
    machine.write("second/libOpenCL.so.1", std::fs::read(env!("CLMUX_MOCK")).unwrap());
    let path = std::env::join_paths([machine.loader_folder(), machine.path("second")]).unwrap();
    let loaders = &machine.with("LD_LIBRARY_PATH", path).diagnose()["loaders"];
    assert_eq!(
        [&loaders[0]["kind"], &loaders[1]["path"]],
        ["clmux", machine.path("second/libOpenCL.so.1").to_str().unwrap()]
    );
}

#[test]
#[ignore = "needs root"]
fn root_a_device_node_that_the_user_cannot_open_is_the_cause() {
    let machine = Machine::new();
    machine.manifest("system/amd.icd", &machine.mock("amdocl64", Mock::bare()));
    let inside = "mount -t tmpfs none /dev; mknod -m 666 /dev/null c 1 3; install -m 660 -g 44 /dev/null /dev/kfd; \
                  exec setpriv --reuid 65534 --regid 65534 --clear-groups ./clmux doctor";
    let outcome = machine.shell(&format!(
        "cp $(command -v clmux) .; chmod 755 .; chown 65534 cache; unshare -m sh -ec '{inside}'"
    ));
    ["you may not open /dev/kfd", "sudo usermod -aG"]
        .iter()
        .for_each(|part| assert_has(&outcome.stdout, part));
}

#[test]
#[ignore = "needs real drivers"]
fn real_drivers_run_its_kernel_or_name_the_variable_that_they_need() {
    let diagnosis = four_drivers().diagnose();
    assert_eq!(diagnosis["healthy"], true);
    ["pocl", "mesa", "rusticl", "oclgrind"]
        .iter()
        .for_each(|driver| _ = finding(&diagnosis, driver, "kernel", "correctly"));
    let diagnosis = four_drivers().with("RUSTICL_ENABLE", "").diagnose();
    assert_eq!(
        fix(finding(&diagnosis, "rusticl", "needs-variable", "llvmpipe")),
        "export RUSTICL_ENABLE=llvmpipe"
    );
}

#[test]
#[ignore = "slow: needs PoCL 7.1"]
fn slow_the_clash_of_two_pocls_is_found_and_cured() {
    let machine = pocl();
    machine.manifest("system/pocl7.icd", &tool("pocl7/lib/libpocl.so.2"));
    machine
        .shell(&format!("{}; clmux doctor", fix(finding(&machine.diagnose(), "", "clash", "pocl and pocl7"))))
        .ok();
}
