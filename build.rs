//! Links the library with its soname and symbol versions, and builds the copies that the command carries.

mod build {
    pub mod archive;
    pub mod outer_cargo;
    pub mod unix;
    pub mod windows;
}

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// `rustc`, set up for the target as cargo would.
fn rustc() -> Result<Command> {
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.args(["--edition=2024", "--crate-type=cdylib", "--target", &env::var("TARGET")?]);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.args(env::var("CARGO_ENCODED_RUSTFLAGS")?.split('\x1f').filter(|flag| !flag.is_empty()));
    Ok(rustc)
}

fn run(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output().map_err(|error| format!("{command:?}: {error}"))?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    Ok(output.stdout)
}

/// Builds what the command carries, and what the tests load: the library as it ships, and the mock.
///
/// Cargo cannot yet make one target depend on another's shared library, so this runs cargo again,
/// for those two alone.
fn build_carried(out: &Path) -> Result<()> {
    let nested = |package: &str, kinds: &str, features: &str| -> Result<PathBuf> {
        let (mut cargo, built) = build::outer_cargo::rustc(out)?;
        cargo.args(["--lib", "--no-default-features", "--package", package, "--crate-type", kinds]);
        run(cargo.args(["--features", features]).env_remove("CARGO_FEATURE_COMMAND"))?;
        Ok(built)
    };
    let features = if env::var_os("CARGO_FEATURE_PORTABLE").is_some() { "portable" } else { "" };
    let is_unix = env::var_os("CARGO_CFG_UNIX").is_some();
    nested("clmux-mock", "cdylib", "")?;
    let built = nested("clmux", if is_unix { "cdylib,staticlib" } else { "cdylib" }, features)?;
    if is_unix {
        let archive = out.join("libOpenCL.a");
        if let Err(error) = build::archive::make(&built.join("libOpenCL.a"), &archive) {
            println!(
                "cargo::warning=clmux install will lack libOpenCL.a, which needs GNU binutils: {error:?}"
            );
            fs::write(&archive, "")?;
        }
        println!("cargo::rustc-env=CLMUX_ARCHIVE={}", archive.display());
    }
    for (variable, name) in [("CLMUX_LIBRARY", "OpenCL"), ("CLMUX_MOCK", "clmux_mock")] {
        let file = if is_unix { format!("lib{name}.so") } else { format!("{name}.dll") };
        println!("cargo::rustc-env={variable}={}", built.join(file).display());
    }

    for entry in fs::read_dir("src")?.chain(fs::read_dir("crates")?) {
        let path = entry?.path();
        if !path.ends_with("bin") {
            println!("cargo::rerun-if-changed={}", path.display());
        }
    }
    for variable in ["CLMUX_SYSTEM_VENDORS", "CLMUX_SYSTEM_LAYERS"] {
        println!("cargo::rerun-if-env-changed={variable}");
    }
    println!("cargo::rerun-if-changed=Cargo.toml\ncargo::rerun-if-changed=Cargo.lock");
    Ok(())
}

/// Builds the module for `LD_AUDIT`. It has no `std`, so it needs flags that cargo cannot give to one package.
fn build_audit_module(out: &Path) -> Result<()> {
    let module = out.join("clmux-audit.so");
    let flags = [
        "--cfg=module",
        "-Cpanic=abort",
        "-Copt-level=s",
        "-Clto",
        "-Cembed-bitcode",
        "-Cstrip=debuginfo",
        "-Clink-arg=-Wl,-Bsymbolic,-z,defs",
    ];
    run(rustc()?
        .args(["crates/audit/src/lib.rs", "--crate-name=clmux_audit", "-o"])
        .arg(&module)
        .args(flags))?;
    println!("cargo::rustc-env=CLMUX_AUDIT={}", module.display());
    Ok(())
}

fn build() -> Result<()> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    println!("cargo::rustc-check-cfg=cfg(elf, linux, glibc)");
    let is_unix = env::var_os("CARGO_CFG_UNIX").is_some();
    if is_unix {
        build::unix::configure(&out)?;
    } else {
        build::windows::configure(&out)?;
    }
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_COMMAND").is_some() {
        if is_unix {
            build_audit_module(&out)?;
        }
        build_carried(&out)?;
    }
    Ok(())
}

fn main() {
    if let Err(error) = build() {
        error.to_string().lines().for_each(|line| println!("cargo::error={line}"));
    }
}
