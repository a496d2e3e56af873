//! The mock's functions, its tables, and the hooks through which a test sees what arrived.
#![allow(clippy::too_many_arguments, clippy::unnecessary_cast)]

use crate::config::{Platform, Work, config};
use crate::system::{before_closed_page, global};
use api::{Args, Function, ICD2_TAG, MAX_PARAMS, SLOTS};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

static COUNTS: [AtomicUsize; Function::ALL.len()] = [const { AtomicUsize::new(0) }; Function::ALL.len()];
static LAST_ARGS: [AtomicU64; MAX_PARAMS] = [const { AtomicU64::new(0) }; MAX_PARAMS];
static ECHO: AtomicUsize = AtomicUsize::new(0);

/// From now on, every function only notes its arguments and returns `base` plus its slot. Zero ends that.
#[unsafe(no_mangle)]
pub extern "C" fn clmux_mock_echo(base: usize) {
    ECHO.store(base, Relaxed);
}

/// How often function number `function` has been called.
#[unsafe(no_mangle)]
pub extern "C" fn clmux_mock_count(function: usize) -> usize {
    COUNTS[function].load(Relaxed)
}

/// An argument of the latest echoed call.
#[unsafe(no_mangle)]
pub extern "C" fn clmux_mock_argument(position: usize) -> u64 {
    LAST_ARGS[position].load(Relaxed)
}

pub unsafe fn call(function: Function, args: &Args) -> usize {
    if config().work != Work::Idle {
        COUNTS[function as usize].fetch_add(1, Relaxed);
    }
    let echo = ECHO.load(Relaxed);
    if echo != 0 {
        LAST_ARGS.iter().zip(args).for_each(|(noted, arg)| noted.store(*arg, Relaxed));
        return echo + function.slot();
    }
    // SAFETY: the caller's promise about the arguments.
    unsafe {
        let result = crate::faults::inject(function.name(), args)
            .map_or_else(|| crate::model::call(function, args), Err);
        result.unwrap_or_else(|status| function.fail(args, status))
    }
}

macro_rules! declare_entries {
    ($($name:ident $facts:tt ($($param:ident: $word:ty = $kind:expr),*) -> $result:expr;)*) => {
        /// The function that suits the configured kind of work.
        pub fn implementation(function: Function) -> usize {
            let [full, idle, inert] = match function {
                $(Function::$name => {
                    #[inline(never)]
                    unsafe extern "system-unwind" fn full($($param: $word),*) -> usize {
                        // SAFETY: these are the caller's arguments.
                        unsafe { call(Function::$name, &[$($param as u64),*]) }
                    }
                    unsafe extern "system-unwind" fn idle($($param: $word),*) -> usize {
                        let counts_references = const { Function::$name.reference_change() != 0 };
                        // SAFETY: as above.
                        unsafe { crate::idle::call(Function::$name, counts_references, &[$($param as u64),*]).unwrap_or_else(|| full($($param),*)) }
                    }
                    unsafe extern "system-unwind" fn inert($($param: $word),*) -> usize {
                        let args: &Args = &[$($param as u64),*];
                        // No loader asks for a list and its length at once.
                        let is_start_up = match Function::$name {
                            Function::clGetDeviceIDs => args[3] == 0 || args[4] == 0,
                            Function::clGetPlatformInfo | Function::clGetDeviceInfo => args[1] as u32 != 0,
                            _ => false,
                        };
                        // SAFETY: as above.
                        if is_start_up { unsafe { full($($param),*) } } else { 0 }
                    }
                    [full as *const (), idle as *const (), inert as *const ()]
                })*
            };
            (match config().work {
                Work::Pretend | Work::Refuse => full,
                Work::Idle => idle,
                Work::Inert => inert,
            }) as usize
        }
    };
}

all_functions!(declare_entries);

/// What a platform has in the slot of `function`.
pub fn slot(function: Function, platform: &Platform) -> usize {
    match platform.spoilt.get(function.name()).map(String::as_str) {
        None => implementation(function),
        Some("empty") => 0,
        Some("data") => COUNTS.as_ptr() as usize,
        Some("global") => global(function.name()),
        Some(other) => global(other),
    }
}

/// A new table for a platform's objects. An ICD2 driver's holds only the tags.
pub fn table(platform: &Platform) -> usize {
    let mut table = vec![0; SLOTS];
    if !config().is_icd2 {
        Function::exported().for_each(|function| table[function.slot()] = slot(function, platform));
    }
    config().tags.iter().for_each(|slot| table[*slot] = ICD2_TAG);
    let Some(slots) = platform.slots else { return table.leak().as_ptr() as usize };
    let start = (before_closed_page() as *mut usize).wrapping_sub(slots);
    // SAFETY: the table is copied to the end of a new page.
    unsafe { start.copy_from(table.as_ptr(), slots) };
    start as usize
}
