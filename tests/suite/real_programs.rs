//! Real programs, recorded, replayed and compared, and with faults planted in their kernels.

use crate::replay::{ends_with, json};
use crate::support::*;

/// A machine with the Debian drivers and Intel's, and a recording of this line of `bash` on `driver`.
fn recorded(driver: &str, line: impl FnOnce(&Machine) -> String) -> Machine {
    let machine = for_hashcat(&four_drivers()).with("OPENCV_OPENCL_DEVICE", ":CPU:");
    machine.manifest("system/intel.icd", &tool("sycl/lib/intel-ocl-cpu/libintelocl.so"));
    machine.shell(&format!("clmux record --drivers {driver} -o run -- {}", line(&machine))).ok();
    assert_has(&ends_with(0, &machine, &["replay", "run"]).stdout, "all exactly as recorded");
    machine
}

/// Intel's driver agrees with PoCL, until `right` becomes `wrong` in a kernel that it builds.
fn finds_only_the_planted_fault(machine: &Machine, [right, wrong]: [&str; 2], (launch, kernel): (u64, &str)) {
    let compare = ["compare", "--on", "intel", "run"];
    let machine = machine.with("CLMUX_PROGRAMS", machine.path("kernels"));
    assert_has(&ends_with(0, &machine, &compare).stdout, "agrees with it");
    for path in machine.path("kernels").read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let text = String::from_utf8_lossy(&std::fs::read(&path).unwrap()).into_owned();
        if path.extension().is_some_and(|ending| ending == "cl") && text.contains(right) {
            let faulty = text.replace(right, wrong);
            machine
                .write(&path, format!("#ifdef POCL_DEVICE_ADDRESS_BITS\n{text}\n#else\n{faulty}\n#endif\n"));
        }
    }
    let result = json(1, &machine, &compare);
    let [finding] = &result["findings"].as_array().unwrap()[..] else { panic!("{result}") };
    assert_eq!(
        [&finding["launch"], &finding["kernel"], &finding["kind"]],
        [&serde_json::json!(launch), &kernel.into(), &"differs".into()]
    );
}

fn of_c(library: &str) -> Machine {
    recorded("pocl", |machine| {
        machine.compile("libraries.c", "libraries", &["-lclblast", "-lclFFT"]);
        format!("./libraries {library}")
    })
}

fn of_python(python: &std::path::Path, library: &str) -> Machine {
    recorded("pocl", |_| {
        format!("'{}' -B '{}' {library}", python.display(), client_source("libraries.py").display())
    })
}

#[test]
#[ignore = "slow: needs real clients"]
fn slow_ffmpeg() {
    let input = "-init_hw_device opencl=d:0.0 -filter_hw_device d -f lavfi -i testsrc2=s=128x96:d=0.12";
    let filters = "hwupload,avgblur_opencl=3,unsharp_opencl,sobel_opencl,transpose_opencl,hwdownload";
    let line = format!("ffmpeg -v error {input} -vf format=yuv420p,{filters},format=yuv420p -f md5 -");
    finds_only_the_planted_fault(
        &recorded("pocl", |_| line),
        ["hypot(sum1, sum2)", "(fabs(sum1) + fabs(sum2))"],
        (10, "sobel_global"),
    );
}

#[test]
#[ignore = "slow: needs real clients"]
fn slow_clblast() {
    finds_only_the_planted_fault(&of_c("clblast"), ["lm[lid] = acc;", "lm[lid] = acc * 1.01f;"], (3, "Xdot"));
}

#[test]
#[ignore = "slow: needs real clients"]
fn slow_clfft() {
    finds_only_the_planted_fault(&of_c("clfft"), ["2.44140625", "2.45140625"], (7, "fft_back"));
}

#[test]
#[ignore = "slow: needs real clients"]
fn slow_pyopencl() {
    finds_only_the_planted_fault(
        &of_python("/usr/bin/python3".as_ref(), "pyopencl"),
        ["exp(y[i])", "exp2(y[i])"],
        (2, "exp_kernel"),
    );
}

#[test]
#[ignore = "slow: needs real clients"]
fn slow_opencv() {
    finds_only_the_planted_fault(
        &of_python(&tool("libraries/bin/python"), "opencv"),
        ["hypot(srcelem1, srcelem2)", "1.001f * hypot(srcelem1, srcelem2)"],
        (9, "KF"),
    );
}

#[test]
#[ignore = "slow: needs real clients"]
fn slow_tinygrad() {
    finds_only_the_planted_fault(
        &of_python(&tool("libraries/bin/python"), "tinygrad"),
        ["-INFINITY", "2"],
        (2, "r_64_16_4"),
    );
}

#[test]
#[ignore = "slow: needs real clients"]
fn slow_hashcat_replays() {
    recorded("pocl", |_| format!("hashcat '{}'", HASHCAT.join("' '")));
}

#[test]
#[ignore = "slow: needs Intel's SYCL compiler"]
fn slow_sycl_replays() {
    recorded("intel", |machine| {
        let (sycl, source) = (tool("sycl"), client_source("sycl.cpp"));
        let (sycl, source) = (sycl.display(), source.display());
        let flags = format!("-fsycl --gcc-toolchain=/usr --sysroot=/ -Wl,-rpath,'{sycl}/lib'");
        machine.shell(&format!("PATH='{sycl}/bin':$PATH icpx {flags} '{source}' -o sycl")).ok();
        "./sycl".into()
    });
}
