//! Each function's typed entries below the observers and the layers:
//! - `inner`, which tries the fast path, and is what the lowest layer calls;
//! - `by_data`, which looks an ICD2 object up by its dispatch data, where its table does not settle the target;
//! - `route`, which hands the call to the router.
#![allow(non_snake_case, clippy::too_many_arguments, clippy::unnecessary_cast)]

use crate::api::{EXPORTS, Function};
use crate::driver::table::Cell;
use std::sync::atomic::AtomicPtr;

macro_rules! entries {
    (object $($rest:tt)*) => { inner_entries!($($rest)*); };
    (hand $name:ident $params:tt) => { pub use crate::route::by_hand::{$name as inner, $name as by_data}; };
}

macro_rules! declare_entries {
    ($($name:ident [$slot:literal $version:literal $origin:ident $route:ident]
        ($($param:ident: $word:ty = $kind:expr),*) -> $result:expr;)*) => {
        $(pub mod $name {
            use super::Function;
            entries!($route $name ($($param: $word),*));

            pub unsafe extern "system-unwind" fn route($($param: $word),*) -> usize {
                // SAFETY: these are the program's arguments.
                unsafe { crate::route::router::route(Function::$name, &[$($param as u64),*]) }
            }

            /// # Safety
            /// `target` is an implementation of this function, and the arguments are valid for it.
            #[allow(dead_code, reason = "only some routes use it")]
            #[inline(always)]
            pub unsafe fn call(target: usize, $($param: $word),*) -> usize {
                // SAFETY: the caller's promise.
                unsafe { std::mem::transmute::<usize, unsafe extern "system-unwind" fn($($word),*) -> usize>(target)($($param),*) }
            }
        })*

        pub fn inner_of(function: Function) -> usize {
            (match function { $(Function::$name => $name::inner as *const (),)* _ => std::ptr::null() }) as usize
        }

        pub fn router_of(function: Function) -> usize {
            (match function { $(Function::$name => $name::route as *const (),)* _ => std::ptr::null() }) as usize
        }

        static BY_DATA: [AtomicPtr<()>; EXPORTS] = [$(AtomicPtr::new($name::by_data as *mut ())),*];
    };
}

exported!(declare_entries);

/// A cell that leads to the function's `by_data`.
pub fn by_data_cell(function: Function) -> Cell {
    // SAFETY: the word is in a static.
    unsafe { Cell::at(BY_DATA[function as usize].as_ptr() as usize) }
}
