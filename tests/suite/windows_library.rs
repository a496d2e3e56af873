//! `OpenCL.dll` under Wine. The client `windows.exe` fails under any other loader.

use crate::support::*;
use object::Object;

#[test]
#[ignore = "needs Wine"]
fn the_exports_are_those_of_linux_and_direct3d() {
    let bytes = std::fs::read(built_for_windows("OpenCL.dll")).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let name = |export: object::Export| match export.name() {
        object::NameOrOrdinal::Name(name) => String::from_utf8_lossy(name).into_owned(),
        object::NameOrOrdinal::Ordinal(number) => number.to_string(),
    };
    let mut names: Vec<_> = file.exports().unwrap().flatten().map(name).collect();
    let is_direct3d = |name: &&str| name.contains("D3D") || name.contains("DX9");
    let mut wanted: Vec<_> = Function::exported().map(Function::name).collect();
    wanted.extend(Function::ALL.iter().map(|function| function.name()).filter(is_direct3d));
    names.sort();
    wanted.sort();
    assert_eq!((names.len(), names), (150, wanted.into_iter().map(String::from).collect()));
}

#[test]
#[ignore = "needs Wine"]
fn the_registry_names_drivers_and_layers() {
    let (machine, _turn) = take_registry(&Machine::new());
    let unusual = machine.dll("Größe 日本/a.dll", Mock::bare().platform("a").cpu("x"));
    machine.register(VENDORS, &unusual, "REG_DWORD", "0");
    machine.register(VENDORS, &machine.dll("off.dll", Mock::new()), "REG_DWORD", "1");
    machine.register(VENDORS, &machine.dll("bad.dll", Mock::new()), "REG_SZ", "a long text");
    machine.register(VENDORS, &machine.dll("z.dll", Mock::bare().platform("z").gpu("x")), "REG_DWORD", "0");
    let plain = machine.wine(&["windows.exe"]).ok();
    assert_eq!((sorted(plain.lines()), &*plain.stderr), (vec!["a", "z"], ""));

    let log = machine.with("CLMUX_LOG", "info").wine(&["windows.exe"]).ok().stderr;
    assert_has(&log, &format!("a: {VENDORS} -> {unusual}"));
    assert_has(&log, "its value in the registry is 1, not 0");
    assert_has(&log, "its value is not a DWORD");
    assert_eq!(machine.with("CLMUX_DRIVERS", "z,a").wine(&["windows.exe"]).ok().stdout, "z\na\n");
    assert_eq!(machine.with("CLMUX_DEVICES", "gpu").wine(&["windows.exe"]).ok().stdout, "z\n");
    let first = format!("{};{}", machine.dll("one.dll", Mock::new()), machine.dll("two.dll", Mock::new()));
    assert_eq!(
        machine.with("OCL_ICD_FILENAMES", first).wine(&["windows.exe"]).ok().lines()[..2],
        ["one", "two"]
    );

    let layer = |name| machine.dll(name, Mock::bare().line("loud"));
    machine.register(LAYERS, &layer("high.dll"), "REG_DWORD", "9");
    machine.register(LAYERS, &layer("low.dll"), "REG_DWORD", "2");
    let said = machine.with("OPENCL_LAYERS", layer("top.dll")).wine(&["windows.exe"]).ok().stdout;
    assert_has(
        &said,
        "layer top: clGetPlatformInfo\nlayer high: clGetPlatformInfo\nlayer low: clGetPlatformInfo\n",
    );
    machine.wine(&["reg", "delete", LAYERS, "/f"]).ok();
}

fn sorted(mut names: Vec<&str>) -> Vec<&str> {
    names.sort();
    names
}

#[test]
#[ignore = "needs Wine"]
fn adapters_devices_and_the_package_come_before_the_vendors() {
    let (machine, _turn) = take_registry(&Machine::new());
    for name in ["integrated", "discrete", "waiting", "monitor", "component", "package/x64/OpenCLOn12"] {
        machine.dll(&format!("{name}.dll"), Mock::new());
    }
    machine.register(
        VENDORS,
        &machine.dll("cpu.dll", Mock::bare().platform("last").gpu("x")),
        "REG_DWORD",
        "0",
    );
    let outcome = machine.with("CLMUX_LOG", "warn").wine(&["with-gpus.exe"]).ok();
    assert_eq!(outcome.lines(), ["discrete", "integrated", "component", "OpenCLOn12", "last"]);
    assert_has(&outcome.stderr, "its device is waiting for Windows to restart");
}

#[test]
#[ignore = "needs Wine"]
fn a_library_comes_from_the_path_but_never_from_the_current_folder() {
    let machine = Machine::new();
    machine.dll("planted.dll", Mock::new());
    machine.dll("bin/wanted.dll", Mock::new());
    let machine = machine.with("OCL_ICD_FILENAMES", "planted.dll;wanted.dll");
    assert_eq!(machine.wine(&["windows.exe"]).ok().stdout, "");
    let path = format!(".;{}", machine.windows_path("bin"));
    assert_eq!(machine.with("WINEPATH", path).wine(&["windows.exe"]).ok().stdout, "wanted\n");
}

#[test]
#[ignore = "needs Wine"]
fn a_direct3d_call_reaches_its_slot() {
    let machine = Machine::new().with_dll("a", Mock::new().line("on clCreateFromD3D11BufferKHR fail -1007"));
    assert_eq!(machine.wine(&["windows.exe", "direct3d"]).ok().stdout, "-1007\n");
    let trace = machine.with("CLMUX_TRACE", "errors").wine(&["windows.exe", "direct3d"]).ok().stderr;
    assert_has(&trace, "clCreateFromD3D11BufferKHR(context=context#1, flags=CL_MEM_READ_ONLY");
}

#[test]
#[ignore = "needs Wine"]
fn every_view_has_the_calls_of_all_threads_and_processes() {
    let machine = Machine::new().with_dll("a", Mock::new()).with_dll("b", Mock::new().line("icd2"));
    let plain = machine.wine(&["compute.exe", "4"]).ok();
    assert_eq!((plain.lines().len(), &*plain.stderr), (8, ""));
    for view in ["calls", "json", "timeline"] {
        let traced =
            machine.with("CLMUX_TRACE", view).with("CLMUX_TRACE_FILE", view).with("CLMUX_CHECK", "strict");
        (0..2).for_each(|_| assert_eq!(traced.wine(&["compute.exe", "4"]).ok().stderr, ""));
        let trace = machine.read(view);
        assert_eq!(
            trace.lines().filter(|line| line.contains("clEnqueueNDRangeKernel")).count(),
            16,
            "{trace}"
        );
    }
    machine
        .read("json")
        .lines()
        .for_each(|line| _ = serde_json::from_str::<serde_json::Value>(line).unwrap());
    assert!(serde_json::from_str::<serde_json::Value>(&machine.read("timeline")).unwrap().is_array());
    let timed = machine.with("CLMUX_TRACE", "calls,summary").with("CLMUX_TRACE_DEVICE", "1");
    let text = timed.wine(&["compute.exe"]).ok().stderr;
    assert_has(&text, " b clEnqueueNDRangeKernel(");
    assert_has(text.split_once("calls of process").unwrap().1, "square");
}

#[test]
#[ignore = "needs Wine"]
fn a_crash_leaves_the_call_in_flight_and_the_summary() {
    let machine = Machine::new().with_dll("a", Mock::new().line("on clBuildProgram crash"));
    let traced = machine.with("CLMUX_TRACE", "calls,summary");
    let outcome = traced.wine(&["compute.exe"]);
    assert_eq!(outcome.status, machine.wine(&["compute.exe"]).status);
    assert_has(&outcome.stderr, "clBuildProgram(program=program#1");
    assert_has(&outcome.stderr, "calls of process");
    traced.with("CLMUX_TRACE_FILE", "trace").with("CLMUX_RECORD", "recording").wine(&["compute.exe"]);
    assert_has(&machine.read("trace"), "clBuildProgram(program=program#1");
    assert_has(&machine.shell("clmux show recording").ok().stdout, "clBuildProgram(program=program#1");
}

#[test]
#[ignore = "needs Wine"]
fn checks_and_injected_errors_work() {
    let machine = Machine::new().with_dll("a", Mock::new());
    let outcome = machine.with("CLMUX_CHECK", "strict").wine(&["windows.exe", "misuse"]);
    assert_eq!((outcome.status.code(), &*outcome.stdout), (Some(1), "-34\n"));
    assert_has(&outcome.stderr, "windows.exe+0x");
    let failing = machine.with("CLMUX_FAIL", "clCreateKernel=CL_OUT_OF_RESOURCES").wine(&["compute.exe"]);
    assert_has(&failing.stderr, "making a kernel failed with OpenCL error -5");
    let watched = machine.with("CLMUX_TRACE", "calls").with("CLMUX_CHECK", "deep");
    assert_eq!(watched.wine(&["windows.exe", "bad-pointer"]).ok().stdout, "1\n");
}

#[test]
#[ignore = "needs Wine"]
fn threads_that_the_exit_cuts_off_do_not_hang_it() {
    let machine = Machine::new().with_dll("a", Mock::new());
    let watched = machine
        .with("CLMUX_TRACE", "calls,summary")
        .with("CLMUX_TRACE_FILE", "trace")
        .with("CLMUX_CHECK", "1");
    for _ in 0..5 {
        watched.wine(&["windows.exe", "leave-threads"]).ok();
    }
    assert_has(&machine.read("trace"), "clRetainContext(");
}

#[test]
#[ignore = "needs Wine"]
fn a_kernel_can_be_edited() {
    let machine = Machine::new().with_dll("a", Mock::new()).with("CLMUX_PROGRAMS", "programs");
    machine.wine(&["compute.exe"]).ok();
    machine.shell("sed -i 's/i \\* i/i + i/' programs/*.cl").ok();
    assert_has(&machine.wine(&["compute.exe"]).ok().stderr, "edited");
}
