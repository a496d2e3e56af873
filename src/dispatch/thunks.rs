//! For each export, the typed entries that pack its arguments into a slice for the slow paths.
#![allow(non_snake_case, clippy::too_many_arguments, clippy::unnecessary_cast)]

use crate::api::{Args, EXPORTS, F};

/// The return address of a diverted call, or zero. The fast path passes it in a float's register, which
/// no OpenCL function uses, so a layer in the entry's place does not notice.
pub type Caller = f64;

macro_rules! declare_thunks {
    ($($name:ident $facts:tt ($($param:ident: $word:ty = $kind:expr),*) -> $result:expr;)*) => {
        $(pub mod $name {
            use super::{Args, Caller, F};

            pub unsafe extern "C-unwind" fn enter($($param: $word,)* caller: Caller) -> usize {
                // SAFETY: these are the program's arguments.
                unsafe { crate::dispatch::enter(F::$name, &[$($param as u64),*], caller) }
            }

            /// For observers that want only failures: a call that makes nothing runs before they hear of it.
            pub unsafe extern "C-unwind" fn enter_quietly($($param: $word,)* caller: Caller) -> usize {
                use crate::observe::{failed, making_output, may_go_ahead};
                let args: &Args = &[$($param as u64),*];
                let makes_something = matches!(const { making_output(F::$name) }, Some(at) if args[at] != 0);
                // SAFETY: these are the program's arguments.
                unsafe {
                    if makes_something || !may_go_ahead(F::$name, args) {
                        return crate::dispatch::enter(F::$name, args, caller);
                    }
                    let result = call(crate::dispatch::below(F::$name), $($param),*);
                    if result as i32 == 0 { result } else { failed(F::$name, args, result) }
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

        const ENTRIES: &[*const (); EXPORTS] = &[$($name::enter as *const ()),*];
        const QUIET_ENTRIES: &[*const (); EXPORTS] =
            &[$(if crate::observe::may_be_quiet(F::$name) { $name::enter_quietly as *const () } else { $name::enter as *const () }),*];
        const ROUTERS: &[*const (); EXPORTS] = &[$($name::route as *const ()),*];
    };
}

exported!(declare_thunks);

pub fn router_of(function: F) -> usize {
    ROUTERS[function as usize] as usize
}

pub fn entry_of(function: F) -> usize {
    ENTRIES[function as usize] as usize
}

pub fn quiet_entry_of(function: F) -> usize {
    QUIET_ENTRIES[function as usize] as usize
}
