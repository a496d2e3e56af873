//! Makes `libOpenCL.a` out of the static library that rustc gives.
//!
//! That one exposes all of `std`, and so clashes with any other Rust library in the program. Here it becomes a single
//! object in which only the OpenCL functions are global. The panic hook, the allocator and the log's subscriber are
//! then as private as they are in the shared library.

use crate::{Result, run};
use std::path::Path;
use std::process::Command;
use std::{env, fs};

/// The two symbols tell `sys::image` our code from the program's, and panics and callers need the unwinding
/// tables. The rest only makes the object smaller.
const SCRIPT: &str = "SECTIONS {
    .text 0 : { __executable_start = .; *(.text .text.*) etext = .; }
    .eh_frame 0 : { KEEP(*(.eh_frame)) }
    .rodata 0 : { *(.rodata .rodata.*) }
    .data.rel.ro 0 : { *(.data.rel.ro .data.rel.ro.*) }
    .gcc_except_table 0 : { *(.gcc_except_table .gcc_except_table.*) }
}";

pub fn make(from_rustc: &Path, archive: &Path) -> Result<()> {
    macro_rules! exports {
        ($($name:ident [$slot:literal $version:literal $($rest:tt)*] $params:tt -> $result:expr;)*) => {
            [$(stringify!($name)),*].into_iter().zip([$($version),*]).collect::<Vec<_>>()
        };
    }
    let exports = clmux_api::exported!(exports);
    // The C compiler knows which binutils belong to the target.
    let tool = |name: &str| -> Result<Command> {
        let mut compiler = Command::new(env::var("RUSTC_LINKER").unwrap_or("cc".into()));
        let path = run(compiler.arg(format!("-print-prog-name={name}")))?;
        Ok(Command::new(String::from_utf8(path)?.trim()))
    };
    let [script, parts, object] =
        ["archive.ld", "parts.a", "clmux.o"].map(|name| archive.with_file_name(name));
    fs::write(&script, SCRIPT)?;

    let (mut rename, mut link, mut hide) = (tool("objcopy")?, tool("ld.bfd")?, tool("objcopy")?);
    for (name, version) in exports {
        // A program has no version script for these.
        rename.arg(format!("--redefine-sym={name}@@OPENCL_{version}={name}"));
        link.args(["-u", name]);
        hide.args(["-G", name]);
    }
    run(rename.args(["--strip-debug", "-R", ".llvmbc", "-R", ".llvmcmd"]).args([from_rustc, &parts]))?;
    link.args(["-r", "--gc-sections", "--force-group-allocation", "-z", "noexecstack", "-T"]).arg(script);
    run(link.arg("--whole-archive").arg(&parts).arg("-o").arg(&object))?;
    run(hide.arg("--strip-unneeded").arg(&object))?;
    fs::remove_file(parts)?;
    let _ = fs::remove_file(archive);
    run(tool("ar")?.arg("rcsD").arg(archive).arg(object))?;
    Ok(())
}
