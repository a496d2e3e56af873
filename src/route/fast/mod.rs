//! The fast path: a cache of the router's answers, which takes no lock, allocates nothing and makes no system call.
//!
//! Each architecture's file has the same two macros. `inner_entries!` gives a function its entries below the
//! observers and the layers, and `export_entry!` gives it the symbol that programs call.

pub mod cache;

#[cfg(all(
    target_arch = "x86_64",
    target_pointer_width = "64",
    any(elf, windows),
    not(feature = "portable")
))]
#[macro_use]
mod x86_64;

#[cfg(all(target_arch = "aarch64", elf, not(feature = "portable")))]
#[macro_use]
pub mod aarch64;

#[cfg(any(
    feature = "portable",
    not(any(
        all(target_arch = "x86_64", target_pointer_width = "64", any(elf, windows)),
        all(target_arch = "aarch64", elf)
    ))
))]
#[macro_use]
pub mod portable;
