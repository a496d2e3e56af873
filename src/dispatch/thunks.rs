//! For each export, the typed entries that pack its arguments into a slice for the slow paths.
#![allow(non_snake_case, clippy::too_many_arguments, clippy::unnecessary_cast)]

use crate::api::{EXPORTS, F};

macro_rules! declare_thunks {
    ($($name:ident $facts:tt ($($param:ident: $word:ty = $kind:expr),*) -> $result:expr;)*) => {
        $(pub mod $name {
            use super::F;

            pub unsafe extern "C-unwind" fn enter($($param: $word),*) -> usize {
                // SAFETY: these are the program's arguments.
                unsafe { crate::dispatch::enter(F::$name, &[$($param as u64),*]) }
            }

            pub unsafe extern "C-unwind" fn route($($param: $word),*) -> usize {
                // SAFETY: these are the program's arguments.
                unsafe { crate::dispatch::router::route(F::$name, &[$($param as u64),*]) }
            }

            /// # Safety
            /// `target` is an implementation of this function, and the arguments are valid for it.
            #[allow(dead_code)]
            #[inline(always)]
            pub unsafe fn call(target: usize, $($param: $word),*) -> usize {
                // SAFETY: the caller's promise.
                unsafe { std::mem::transmute::<usize, unsafe extern "C-unwind" fn($($word),*) -> usize>(target)($($param),*) }
            }
        })*

        const ROUTERS: &[*const (); EXPORTS] = &[$($name::route as *const ()),*];
    };
}

exported!(declare_thunks);

pub fn router_of(function: F) -> usize {
    ROUTERS[function as usize] as usize
}
