//! Real programs give the same results as under ocl-icd: plain, under every view, and checked.

use crate::support::*;

/// Runs a line of `bash`, whose output is its result. Gives what the checker said.
fn same_everywhere(machine: &Machine, line: &str, wanted: &str) -> String {
    let machine = machine.with("OCL_ICD_VENDORS", machine.path("system"));
    let run = |machine: &Machine| outcome(machine.command("bash").args(["-eo", "pipefail", "-c", line])).ok();
    let reference = run(&machine.under(ocl_icd())).stdout;
    assert_has(&reference, wanted);
    assert_eq!(run(&machine).stdout, reference);
    for view in VIEWS {
        assert_eq!(run(&machine.tracing(view).with("CLMUX_TRACE_DEVICE", "1")).stdout, reference, "{view}");
        let trace = machine.read("trace");
        match view {
            "json" => assert!(!json_lines(&trace).is_empty()),
            "timeline" => assert!(serde_json::from_str::<serde_json::Value>(&trace).unwrap().is_array()),
            _ => assert!(view == "errors" || trace.contains("clGetPlatformIDs"), "{view}"),
        }
    }
    let checked = run(&machine.with("CLMUX_CHECK", "1"));
    assert_eq!(checked.stdout, reference);
    assert_lacks(&checked.stderr, "is refused");
    checked.stderr.lines().filter(|line| line.starts_with("clmux:")).collect::<Vec<_>>().join("\n")
}

#[test]
#[ignore = "needs real drivers and clients"]
fn clinfo() {
    // ocl-icd breaks ties by the folder's own order, and the last two sections depend on which platform is first.
    let findings =
        same_everywhere(&four_drivers(), "clinfo | sed '/^NULL platform/,$d' | sort", "Oclgrind Simulator");
    assert_lacks(&findings, "leaked");
    assert_has(&four_drivers().shell("clmux run clinfo | grep 'ICD loader Name'").ok().stdout, "clmux");
}

#[test]
#[ignore = "needs real drivers and clients"]
fn pyopencl() {
    let line = format!("/usr/bin/python3 -B '{}' 20", client_source("kernels.py").display());
    assert_lacks(&same_everywhere(&four_drivers(), &line, "rusticl 440"), "leaked");
}

#[test]
#[ignore = "slow: needs real clients"]
fn slow_clpeak() {
    let line = "clpeak -p $(clinfo -l | sed -n 's/Platform #\\(.\\): Portable.*/\\1/p') --kernel-latency | sed 's/: [0-9.]* us/: some us/'";
    assert_lacks(&same_everywhere(&four_drivers(), line, "Kernel launch latency : some us"), "leaked");
}

#[test]
#[ignore = "slow: needs real clients"]
fn slow_hashcat() {
    let (machine, line) = (for_hashcat(&four_drivers()), format!("hashcat '{}'", HASHCAT.join("' '")));
    assert_lacks(&same_everywhere(&machine, &line, "e2fc714c4727ee9395f324cd2e7f331f:abcd"), "leaked");
    assert_has(
        &machine.shell(&format!("clmux run --trace {line}")).ok().stderr,
        " pocl clEnqueueNDRangeKernel(",
    );
}

#[test]
#[ignore = "slow: needs real clients"]
fn slow_clblast() {
    same_everywhere(&pocl(), "clblast_test_xaxpy -q | grep 'test(s)'", "0 test(s) failed");
}

#[test]
#[ignore = "slow: needs real clients"]
fn slow_ffmpeg() {
    let filter = "-vf format=yuv420p,hwupload,avgblur_opencl=3,hwdownload,format=yuv420p";
    let line = format!(
        "ffmpeg -v error -init_hw_device opencl=d:0.0 -filter_hw_device d -f lavfi -i testsrc=s=64x64:d=0.2 {filter} -f md5 -"
    );
    same_everywhere(&pocl(), &line, "MD5=");
}

#[test]
#[ignore = "slow: needs PyOpenCL's wheel"]
fn slow_run_reaches_a_wheel_that_bundles_its_own_loader() {
    let line = format!(
        "clmux run --trace=summary '{}' -B '{}' 5",
        tool("wheel/bin/python").display(),
        client_source("kernels.py").display()
    );
    let outcome = pocl().shell(&line).ok();
    assert_eq!(outcome.stdout, "Portable Computing Language 200\n");
    assert_has(&outcome.stderr, "clEnqueueNDRangeKernel");
}

/// A machine with the system's own drivers, and no variable that names a folder of manifests.
fn untouched() -> Machine {
    pocl().with("OPENCL_VENDOR_PATH", "").with("RUSTICL_ENABLE", "llvmpipe").with("LP_CL", "1")
}

/// Checks that a line of `bash` prints the same under `clmux run`, which sees its calls. Gives what it prints.
fn same_under_run(machine: &Machine, line: &str) -> String {
    let outcome = machine.shell(&format!("clmux run --trace {line}")).ok();
    assert_eq!(outcome.stdout, machine.shell(line).ok().stdout);
    assert_has(&outcome.stderr, "clGetPlatformIDs(");
    assert_lacks(&outcome.stderr, "without clmux");
    outcome.stdout
}

#[test]
#[ignore = "needs real drivers and clients"]
fn run_keeps_the_order_of_the_systems_drivers() {
    assert_has(&same_under_run(&untouched(), "clinfo -l"), "Clover");
    assert_has(&same_under_run(&four_drivers(), "clinfo -l"), "Oclgrind");
}

#[test]
#[ignore = "slow: needs conda's PoCL"]
fn slow_run_shows_a_conda_program_its_own_drivers() {
    let machine = untouched();
    let activated = machine.with("LD_LIBRARY_PATH", tool("pocl7/lib"));
    assert_has(&same_under_run(&activated, "clinfo --raw --prop CL_PLATFORM_VERSION"), "PoCL 7.1");
    let rpath = format!("-Wl,-rpath,{}", tool("pocl7/lib").display());
    machine.compile("compute.c", "compute", &[&rpath]);
    assert_eq!(same_under_run(&machine, "./compute 1").lines().count(), 1);
}

#[test]
#[ignore = "slow: needs PyOpenCL's wheel and PoCL's"]
fn slow_run_shows_a_wheel_the_driver_beside_it() {
    let line = format!(
        "'{}' -B '{}' 5",
        tool("wheel-pocl/bin/python").display(),
        client_source("kernels.py").display()
    );
    let machine = untouched();
    assert_has(&same_under_run(&machine, &line), "rusticl");
    for (variable, folder) in [("OPENCL_VENDOR_PATH", "nowhere"), ("OCL_ICD_VENDORS", "config")] {
        let machine = machine.with(variable, machine.path(folder));
        assert_eq!(same_under_run(&machine, &line), "Portable Computing Language 200\n");
    }
}

#[test]
#[ignore = "slow: needs Intel's SYCL runtime"]
fn slow_run_shows_sycl_ls_the_same_devices() {
    let program = format!("'{}'", tool("sycl/bin/sycl-ls").display());
    same_under_run(&untouched(), &program);
    same_under_run(&pocl(), &program);
}
