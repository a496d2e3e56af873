//! A SYCL kernel is named after a C++ type, in that type's mangled form.

use clmux_config::text::Shown;
use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};
use std::fmt::{self, Write};

/// A short name can stand for a very long one.
const MAX_LENGTH: usize = 2048;

/// The summary may be laid out on a small stack.
const MAX_DEPTH: u32 = 64;

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_LENGTH { Err(fmt::Error) } else { Ok(()) }
    }
}

fn demangled(name: &[u8]) -> Option<String> {
    let name = Some(name).filter(|name| name.starts_with(b"_Z") && name.len() <= MAX_LENGTH)?;
    let symbol = Symbol::new_with_options(name, &ParseOptions::default().recursion_limit(MAX_DEPTH)).ok()?;
    let mut text = Bounded(String::new());
    symbol.structured_demangle(&mut text, &DemangleOptions::default().recursion_limit(MAX_DEPTH)).ok()?;
    Some(text.0.strip_prefix("typeinfo name for ").unwrap_or(&text.0).into())
}

/// A kernel's name as its author wrote it, and safe to print.
pub fn kernel_name(name: &[u8]) -> String {
    Shown(demangled(name).as_ref().map_or(name, String::as_bytes)).to_string()
}
