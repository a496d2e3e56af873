//! Gives MinGW's 32-bit import library the names that programs link to.

use crate::Result;
use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

/// A 32-bit program asks the linker for `clFlush@4`, with the size of the arguments, and Windows for `clFlush`. MSVC's
/// linker makes that connection itself. MinGW's needs a list.
pub fn configure(out: &Path) -> Result<()> {
    if env::var("CARGO_CFG_TARGET_ARCH")? != "x86" || env::var("CARGO_CFG_TARGET_ENV")? != "gnu" {
        return Ok(());
    }
    macro_rules! sizes {
        ($($name:ident $facts:tt ($($param:ident: $word:ident = $kind:expr),*) -> $result:expr;)*) => {
            [$((stringify!($name), 0 $(+ if stringify!($word) == "u64" { 8 } else { 4 })*)),*]
        };
    }
    let mut list = String::from("EXPORTS\n");
    for (name, size) in clmux_api::exported!(sizes) {
        writeln!(list, "{name}@{size} == {name}")?;
    }
    let path = out.join("decorated.def");
    fs::write(&path, list)?;
    println!("cargo::rustc-link-arg-cdylib={}", path.display());
    Ok(())
}
