//! Machines with real drivers. `ci/packages` lists what they need.

use super::*;
use std::path::PathBuf;

pub const VIEWS: [&str; 5] = ["calls", "errors", "summary", "json", "timeline"];

pub fn ocl_icd() -> PathBuf {
    format!("/usr/lib/{}-linux-gnu/libOpenCL.so.1.0.0", std::env::consts::ARCH).into()
}

/// Where `ci/slow` has installed something from conda-forge or PyPI.
pub fn tool(relative: &str) -> PathBuf {
    let path =
        PathBuf::from(std::env::var_os("CLMUX_TEST_TOOLS").expect("ci/slow runs this test")).join(relative);
    assert!(path.exists(), "{} is missing; ci/slow installs it", path.display());
    path
}

/// A machine with Debian's PoCL. Compiled kernels are kept between tests.
pub fn pocl() -> Machine {
    let machine = Machine::new();
    machine.write("system/pocl.icd", "libpocl.so.2\n");
    let cache = PathBuf::from(env!("CARGO_TARGET_TMPDIR"));
    // Left to itself, PoCL reports as its memory whatever is free at the moment.
    machine
        .with("POCL_CACHE_DIR", cache.join("pocl"))
        .with("POCL_MEMORY_LIMIT", "2")
        .with("HOME", machine.path(""))
}

/// A machine with Mesa's rusticl, on the CPU.
pub fn rusticl() -> Machine {
    let machine = Machine::new();
    machine.write("system/rusticl.icd", "libRusticlOpenCL.so.1\n");
    machine.with("RUSTICL_ENABLE", "llvmpipe").with("HOME", machine.path(""))
}

/// A machine with PoCL, rusticl, Clover and Oclgrind.
pub fn four_drivers() -> Machine {
    let machine = pocl();
    machine.write("system/rusticl.icd", "libRusticlOpenCL.so.1\n");
    machine.write("system/mesa.icd", "libMesaOpenCL.so.1\n");
    machine.write("system/oclgrind.icd", "/usr/lib/oclgrind/liboclgrind-rt-icd.so\n");
    machine.with("RUSTICL_ENABLE", "llvmpipe").with("LP_CL", "1")
}

/// A machine with the simulator Oclgrind.
pub fn oclgrind() -> Machine {
    let machine = Machine::new();
    machine.write("system/oclgrind.icd", "/usr/lib/oclgrind/liboclgrind-rt-icd.so\n");
    machine
}

pub const HASHCAT: [&str; 11] = [
    "--quiet",
    "-m",
    "0",
    "-a",
    "3",
    "-D",
    "1",
    "--potfile-disable",
    "--restore-disable",
    "e2fc714c4727ee9395f324cd2e7f331f",
    "?l?l?l?l",
];

/// A machine on which hashcat keeps its compiled kernels between runs. It passes over a PoCL with only 2 GB.
pub fn for_hashcat(machine: &Machine) -> Machine {
    machine
        .with("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"))
        .with("XDG_DATA_HOME", machine.path(""))
        .with("POCL_MEMORY_LIMIT", "4")
}

/// hashcat, looking for `abcd`.
pub fn hashcat(machine: &Machine) -> std::process::Command {
    let mut command = for_hashcat(machine).command("hashcat");
    command.args(HASHCAT);
    command
}
