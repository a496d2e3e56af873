//! For each export, the typed entries that pack its arguments into a slice for the slow paths.
#![allow(non_snake_case, clippy::too_many_arguments, clippy::unnecessary_cast)]

use crate::api::F;
use crate::observe::{Plan, quiet};

/// The return address of a diverted call, or zero. The fast path passes it in a float's register, which
/// no OpenCL function uses, so a layer in the entry's place does not notice.
pub type Caller = f64;

macro_rules! declare_thunks {
    ($($name:ident $facts:tt ($($param:ident: $word:ty = $kind:expr),*) -> $result:expr;)*) => {
        $(pub mod $name {
            use super::{Caller, F, Plan, quiet};

            pub unsafe extern "C-unwind" fn enter($($param: $word,)* caller: Caller) -> usize {
                // SAFETY: these are the program's arguments.
                unsafe { crate::dispatch::enter(F::$name, &[$($param as u64),*], caller) }
            }

            /// For observers that need only the outcome; `quiet::call` explains `IS_BUSY`.
            pub unsafe extern "C-unwind" fn enter_quietly<const IS_BUSY: bool>($($param: $word,)* caller: Caller) -> usize {
                let (plan, args) = (const { Plan::new(F::$name) }, &mut [$($param as u64),*]);
                // SAFETY: these are the program's arguments.
                unsafe {
                    if const { !quiet::suits(F::$name) } {
                        return enter($($param,)* caller);
                    }
                    quiet::call(F::$name, plan, IS_BUSY, args, caller.to_bits() as usize, |&[$($param),*]| {
                        call(crate::dispatch::below(F::$name), $($param as $word),*)
                    })
                    .unwrap_or_else(|| crate::dispatch::enter(F::$name, args, caller))
                }
            }

            pub unsafe extern "C-unwind" fn route($($param: $word),*) -> usize {
                // SAFETY: these are the program's arguments.
                unsafe { crate::dispatch::router::route(F::$name, &[$($param as u64),*]) }
            }

            /// As `call`, for an entry that may take a `Caller`.
            #[allow(dead_code)]
            #[inline(always)]
            pub unsafe fn divert(entry: usize, $($param: $word),*) -> usize {
                // SAFETY: the caller's promise.
                unsafe { std::mem::transmute::<usize, unsafe extern "C-unwind" fn($($word,)* Caller) -> usize>(entry)($($param,)* 0.0) }
            }

            /// # Safety
            /// `target` is an implementation of this function, and the arguments are valid for it.
            #[inline(always)]
            pub unsafe fn call(target: usize, $($param: $word),*) -> usize {
                // SAFETY: the caller's promise.
                unsafe { std::mem::transmute::<usize, unsafe extern "C-unwind" fn($($word),*) -> usize>(target)($($param),*) }
            }
        })*

        addresses!(pub fn full_entry = [$($name::enter),*]);
        addresses!(pub fn quiet_entry = [$($name::enter_quietly::<false>),*]);
        addresses!(pub fn busy_entry = [$($name::enter_quietly::<true>),*]);
        addresses!(fn router_entry = [$($name::route),*]);
    };
}

exported!(declare_thunks);

pub fn router_of(function: F) -> usize {
    router_entry(function as usize)
}
