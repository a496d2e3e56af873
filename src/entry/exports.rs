//! The symbols that programs call: 134, and on Windows 16 more for Direct3D.
//!
//! An export takes the fast path unless its function is diverted. It then jumps through `ENTRIES`: to the function's
//! `enter`, or straight to the top layer.
#![allow(non_snake_case, clippy::too_many_arguments, clippy::unnecessary_cast)]

use crate::api::{EXPORTS, Function};
use std::sync::atomic::AtomicPtr;

/// The directive that gives an export its version. `build.rs` declares the versions.
#[cfg(all(elf, not(test)))]
macro_rules! symbol_version {
    ($name:ident $version:literal) => {
        concat!(".symver ", stringify!($name), ", ", stringify!($name), "@@@OPENCL_", $version)
    };
}

#[cfg(not(all(elf, not(test))))]
macro_rules! symbol_version {
    ($name:ident $version:literal) => {
        ""
    };
}

/// An export in Rust, in front of the function's `inner`.
macro_rules! plain_export {
    ($name:ident $version:literal ($($param:ident: $word:ty),*)) => {
        #[inline(never)]
        #[unsafe(export_name = stringify!($name))]
        pub unsafe extern "system-unwind" fn export($($param: $word),*) -> usize {
            use crate::route::{entries::$name::{call, inner}, fast::cache};
            // SAFETY: the directive emits no code. Both targets have this signature, and get the program's arguments.
            unsafe {
                std::arch::asm!(symbol_version!($name $version), options(nomem, nostack, preserves_flags));
                if cache::of(Function::$name).is_diverted() {
                    let entry = ENTRIES[Function::$name as usize].load(std::sync::atomic::Ordering::Acquire);
                    return call(entry as usize, $($param),*);
                }
                inner($($param),*)
            }
        }
    };
}

macro_rules! export {
    (object $($rest:tt)*) => { export_entry!($($rest)*); };
    (hand $($rest:tt)*) => { plain_export!($($rest)*); };
}

macro_rules! declare_exports {
    ($($name:ident [$slot:literal $version:literal $origin:ident $route:ident]
        ($($param:ident: $word:ty = $kind:expr),*) -> $result:expr;)*) => {
        $(mod $name {
            use super::{ENTRIES, Function};
            export!($route $name $version ($($param: $word),*));

            pub unsafe extern "system-unwind" fn enter($($param: $word),*) -> usize {
                // SAFETY: these are the program's arguments.
                unsafe { crate::entry::enter(Function::$name, &[$($param as u64),*]) }
            }
        })*

        /// Where a diverted export jumps.
        pub static ENTRIES: [AtomicPtr<()>; EXPORTS] = [$(AtomicPtr::new($name::enter as *mut ())),*];

        pub fn export_of(function: Function) -> usize {
            (match function { $(Function::$name => $name::export as *const (),)* _ => std::ptr::null() }) as usize
        }

        pub fn enter_of(function: Function) -> usize {
            (match function { $(Function::$name => $name::enter as *const (),)* _ => std::ptr::null() }) as usize
        }
    };
}

exported!(declare_exports);
