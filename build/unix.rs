//! Chooses the parts of the POSIX back end, and gives the library each system's name for it and its symbol versions.

use crate::{Result, run, rustc};
use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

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

/// The arguments that give the library its symbol versions.
///
/// rustc passes a version script of its own, and only lld takes a second one. A tiny library is linked
/// the same way first: it calls a function by its version, which cannot link unless versions work.
fn version_arguments(out: &Path) -> Result<Vec<String>> {
    let script = out.join("versions.map");
    fs::write(&script, version_script())?;
    let script = ["-Xlinker".into(), format!("--version-script={}", script.display())];
    // Android and FreeBSD have no other linker.
    if env::var("CARGO_CFG_TARGET_OS")? != "linux" {
        return Ok(script.into());
    }
    let sysroot = String::from_utf8(run(Command::new(env::var("RUSTC")?).arg("--print=sysroot"))?)?;
    let bundled = Path::new(sysroot.trim()).join(format!("lib/rustlib/{}/bin/gcc-ld", env::var("HOST")?));
    let arguments = [["-fuse-ld=lld".into(), format!("-B{}", bundled.display())], script].concat();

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

pub fn configure(out: &Path) -> Result<()> {
    let (system, library) = (env::var("CARGO_CFG_TARGET_OS")?, env::var("CARGO_CFG_TARGET_ENV")?);
    if env::var_os("CARGO_FEATURE_COMMAND").is_some() && (system != "linux" || library != "gnu") {
        return Err("on Unix, the clmux command needs Linux with glibc; build the library alone with --lib --no-default-features".into());
    }
    if library == "musl" && env::var("CARGO_CFG_TARGET_FEATURE")?.contains("crt-static") {
        return Err(
            "a static C library cannot load drivers; build with RUSTFLAGS=-Ctarget-feature=-crt-static"
                .into(),
        );
    }
    // `nodelete` keeps the library mapped after `dlclose`: drivers hold pointers into it.
    let elf = |soname: &str| -> Result<Vec<String>> {
        let fixed = format!(
            "-Wl,-soname,{soname},-Bsymbolic,-z,nodelete,-z,relro,-z,now,-z,noexecstack,-O2,--icf=all"
        );
        Ok(version_arguments(out)?.into_iter().chain([fixed]).collect())
    };
    let arguments = match system.as_str() {
        "linux" | "freebsd" => elf("libOpenCL.so.1")?,
        "android" => elf("libOpenCL.so")?,
        // dyld never unloads a library that has thread-local variables.
        "macos" => vec![
            "-Wl,-install_name,@rpath/libOpenCL.1.dylib,-compatibility_version,1,-current_version,1".into(),
        ],
        other => return Err(format!("clmux has no back end for {other}").into()),
    };
    arguments.iter().for_each(|argument| println!("cargo::rustc-link-arg-cdylib={argument}"));

    let is_linux = ["linux", "android"].contains(&&*system);
    for (name, holds) in
        [("elf", system != "macos"), ("linux", is_linux), ("glibc", is_linux && library == "gnu")]
    {
        if holds {
            println!("cargo::rustc-cfg={name}");
        }
    }
    Ok(())
}
