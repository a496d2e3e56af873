//! The 134 exports, and the tables of where each one leads.
//!
//! Each function gets a module with these entries:
//! - `export`, the symbol that programs call;
//! - `inner`, the same without the test for diversion: what the lowest layer calls;
//! - `by_data`, which looks an ICD2 object up by its dispatch data, where its table does not settle the target.
#![allow(non_snake_case, clippy::too_many_arguments)]

use super::cache::{self, CACHES, Cache};
use super::{by_hand, thunks};
use crate::api::{EXPORTS, F};
use crate::driver::table::Cell;
use crate::os::memory::LOWEST_ADDRESS;
use std::sync::atomic::{
    AtomicPtr, AtomicUsize,
    Ordering::{Acquire, Release},
};

/// The directive that gives an export its version. `build.rs` declares the versions.
#[cfg(not(test))]
macro_rules! symbol_version {
    ($name:ident $version:literal) => {
        concat!(".symver ", stringify!($name), ", ", stringify!($name), "@@@OPENCL_", $version)
    };
}

#[cfg(test)]
macro_rules! symbol_version {
    ($name:ident $version:literal) => {
        ""
    };
}

/// An export in Rust, in front of the module's `inner`.
macro_rules! plain_export {
    ($name:ident $version:literal ($($param:ident: $word:ty),*)) => {
        #[inline(never)]
        #[unsafe(export_name = stringify!($name))]
        pub unsafe extern "C-unwind" fn export($($param: $word),*) -> usize {
            // SAFETY: the directives emit no code. Both targets have this signature, and get the program's arguments.
            unsafe {
                std::arch::asm!(symbol_version!($name $version), align_function!(), options(nomem, nostack, preserves_flags));
                if cache::of(F::$name).is_diverted() {
                    return thunks::$name::divert(ENTRIES[F::$name as usize].load(Acquire) as usize, $($param),*);
                }
                inner($($param),*)
            }
        }
    };
}

macro_rules! entries {
    (object $($rest:tt)*) => {
        object_entries!($($rest)*);
    };
    (hand $name:ident $($rest:tt)*) => {
        plain_export!($name $($rest)*);
        pub use {by_hand::$name as inner, by_hand::$name as by_data};
    };
}

macro_rules! declare_exports {
    ($($name:ident [$slot:literal $version:literal $origin:ident $route:ident]
        ($($param:ident: $word:ty = $kind:expr),*) -> $result:expr;)*) => {
        $(mod $name {
            #[allow(unused_imports)]
            use super::{Acquire, CACHES, Cache, ENTRIES, F, LOWEST_ADDRESS, by_hand, cache, thunks};
            entries!($route $name $version ($($param: $word),*));
        })*

        /// Where a diverted export jumps.
        pub static ENTRIES: [AtomicPtr<()>; EXPORTS] = [$(AtomicPtr::new(thunks::$name::enter as *mut ())),*];

        addresses!(fn export_entry = [$($name::export),*]);
        addresses!(fn inner_entry = [$($name::inner),*]);
        addresses!(fn by_data_entry = [$($name::by_data),*]);
    };
}

exported!(declare_exports);

/// What `dispatch::below` reads.
pub static BELOW: [AtomicUsize; EXPORTS] = [const { AtomicUsize::new(0) }; EXPORTS];
static BY_DATA: [AtomicUsize; EXPORTS] = [const { AtomicUsize::new(0) }; EXPORTS];

/// Fills the tables, before the first call reads one.
pub fn prepare() {
    cache::prepare();
    for function in F::exported() {
        BELOW[function as usize].store(inner_of(function), Release);
        BY_DATA[function as usize].store(by_data_entry(function as usize), Release);
    }
}

pub fn export_of(function: F) -> usize {
    export_entry(function as usize)
}

pub fn inner_of(function: F) -> usize {
    inner_entry(function as usize)
}

pub fn export_at(address: usize) -> Option<F> {
    F::exported().find(|function| export_of(*function) == address)
}

/// A cell that leads to the function's `by_data`.
pub fn by_data_cell(function: F) -> Cell {
    // SAFETY: the word is in a static.
    unsafe { Cell::at(BY_DATA[function as usize].as_ptr() as usize) }
}
