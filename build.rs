//! Links the library with its soname and symbol versions, and builds the copies that the command carries.

mod build {
    pub mod outer_cargo;
}

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The version nodes. The `.symver` directive in each export puts it into its node.
fn version_script() -> String {
    macro_rules! versions {
        ($($name:ident [$slot:literal $version:literal $($rest:tt)*] $params:tt -> $result:expr;)*) => {
            BTreeSet::from([$($version),*])
        };
    }
    let (mut script, mut parent) = (String::new(), String::new());
    for version in clmux_api::exported!(versions) {
        script += &format!("OPENCL_{version} {{ }} {parent};\n");
        parent = format!("OPENCL_{version}");
    }
    script
}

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

/// The arguments that give the library its symbol versions.
///
/// rustc passes a version script of its own, and only lld takes a second one. A tiny library is linked
/// the same way first: it calls a function by its version, which cannot link unless versions work.
fn version_arguments(out: &Path) -> Result<Vec<String>> {
    let script = out.join("versions.map");
    fs::write(&script, version_script())?;
    let sysroot = String::from_utf8(run(Command::new(env::var("RUSTC")?).arg("--print=sysroot"))?)?;
    let bundled = Path::new(sysroot.trim()).join(format!("lib/rustlib/{}/bin/gcc-ld", env::var("HOST")?));
    let arguments = vec![
        "-fuse-ld=lld".to_string(),
        format!("-B{}", bundled.display()),
        "-Xlinker".into(),
        format!("--version-script={}", script.display()),
    ];

    let (probe, library) = (out.join("probe.rs"), out.join("libprobe.so"));
    let link = |source: &str, output: &Path, arguments: &[String]| {
        fs::write(&probe, source)?;
        run(rustc()?
            .arg(&probe)
            .arg("-o")
            .arg(output)
            .args(arguments.iter().map(|argument| format!("-Clink-arg={argument}"))))
    };
    let defines = r#"#[unsafe(no_mangle)] extern "C" fn f() { unsafe { std::arch::asm!(".symver f, f@@@OPENCL_1.0") } }"#;
    let calls = r#"unsafe extern "C" { fn g(); }
        #[unsafe(no_mangle)] extern "C" fn h() { unsafe { std::arch::asm!(".symver g, f@OPENCL_1.0"); g() } }"#;
    let against = [&arguments[..2], &[library.display().to_string(), "-Wl,-z,defs".into()]].concat();
    link(defines, &library, &arguments).and_then(|_| link(calls, &out.join("libcaller.so"), &against)).map_err(|error| {
        format!("this linker cannot give libOpenCL.so.1 its symbol versions; install lld, or use a Rust toolchain that has it\n\n{error}")
    })?;
    Ok(arguments)
}

/// Builds what the command carries, and what the tests load: the library as it ships, and the mock.
///
/// Cargo cannot yet make one target depend on another's shared library, so this runs cargo again,
/// for those two alone.
fn build_carried(out: &Path) -> Result<()> {
    let (mut cargo, built) = build::outer_cargo::build(out)?;
    cargo.args(["--lib", "--no-default-features", "--package=clmux", "--package=clmux-mock"]);
    cargo.args(env::var_os("CARGO_FEATURE_PORTABLE").map(|_| "--features=portable"));
    run(cargo.env_remove("CARGO_FEATURE_COMMAND"))?;
    for (variable, file) in [("CLMUX_LIBRARY", "libOpenCL.so"), ("CLMUX_MOCK", "libclmux_mock.so")] {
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
    if env::var("CARGO_CFG_TARGET_OS")? != "linux" || env::var("CARGO_CFG_TARGET_ENV")? != "gnu" {
        return Err("clmux supports Linux with glibc only".into());
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    // `nodelete` keeps the library mapped after `dlclose`: drivers hold pointers into it.
    let fixed =
        "-Wl,-soname,libOpenCL.so.1,-Bsymbolic,-z,nodelete,-z,relro,-z,now,-z,noexecstack,-O2,--icf=all"
            .to_string();
    for argument in version_arguments(&out)?.into_iter().chain([fixed]) {
        println!("cargo::rustc-link-arg-cdylib={argument}");
    }
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_COMMAND").is_some() {
        build_audit_module(&out)?;
        build_carried(&out)?;
    }
    Ok(())
}

fn main() {
    if let Err(error) = build() {
        error.to_string().lines().for_each(|line| println!("cargo::error={line}"));
    }
}
