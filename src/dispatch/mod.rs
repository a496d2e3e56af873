//! The way of a call.
//!
//! ```text
//! export -> cache hit ------------------------------------------> driver
//!        -> cache miss ---------------------------------> router -> driver
//!        -> diverted -> observers -> layers -> inner entry -> (cache, router) -> driver
//! ```
//!
//! Every export starts out diverted to `enter`, which runs start-up. `connect` then opens the direct
//! way for each function that no observer, layer or device selection wants to see.

#[cfg(all(target_arch = "x86_64", target_pointer_width = "64", not(feature = "portable")))]
#[macro_use]
#[path = "x86_64.rs"]
mod fast;
#[cfg(all(target_arch = "aarch64", not(feature = "portable")))]
#[macro_use]
#[path = "aarch64.rs"]
mod fast;
#[cfg(any(
    feature = "portable",
    not(any(all(target_arch = "x86_64", target_pointer_width = "64"), target_arch = "aarch64"))
))]
#[macro_use]
#[path = "portable.rs"]
mod fast;

#[cfg(not(all(target_arch = "x86_64", target_pointer_width = "64", not(feature = "portable"))))]
#[macro_use]
mod untuned;

mod by_hand;
mod cache;
mod contexts;
mod exports;
mod layers;
mod look_up;
pub mod router;
mod selected;
mod thunks;

use crate::api::{Args, F, Object, SLOTS, constants::CL_INVALID_OPERATION};
use crate::discovery::Candidate;
use crate::observe::{self, Interest};
use crate::startup;
use crate::verdict::Verdict;
use std::sync::atomic::Ordering::{Acquire, Release};

pub use contexts::named_platform;
pub use exports::{export_at, prepare as prepare_tables};
pub use thunks::router_of;

/// A dispatch table that lasts for ever, with the address that `entry` gives for each function.
pub fn table_of(entry: impl Fn(F) -> usize) -> &'static [usize; SLOTS] {
    extern "C" fn windows_only() -> i32 {
        CL_INVALID_OPERATION
    }
    let mut table = [windows_only as *const () as usize; SLOTS];
    F::exported().for_each(|function| table[function.slot()] = entry(function));
    crate::os::published::keep(table)
}

/// Where a call goes once the observers have seen it: the top layer, or the inner entry.
#[inline(always)]
pub fn below(function: F) -> usize {
    exports::BELOW[function as usize].load(Acquire)
}

/// Runs start-up if this call needs the platforms. A call on an object never waits for it: it may come
/// from a driver's thread, for which start-up is itself waiting.
#[inline(always)]
pub fn prepare(function: F, args: &Args) {
    if !startup::is_done() {
        prepare_early(function, args);
    }
}

#[cold]
fn prepare_early(function: F, args: &Args) {
    let is_platform_call = function.subject() == Some(Object::Platform) && args[0] == 0;
    if is_platform_call || (function.is_by_hand() && function != F::clWaitForEvents) {
        startup::start();
    }
}

/// Where a diverted call goes until start-up has finished, and afterwards if there are observers.
///
/// # Safety
/// `args` are a program's arguments to `function`.
#[inline(never)]
unsafe fn enter(function: F, args: &Args, caller: thunks::Caller) -> usize {
    startup::configure();
    let forward = |args: &Args| {
        prepare(function, args);
        // SAFETY: the caller's promise, which the observers keep.
        unsafe { function.invoke(below(function), args) }
    };
    // SAFETY: the caller's promise.
    unsafe { observe::call(function, args, caller.to_bits() as usize, &forward) }
}

/// Makes `table` what lies below the observers.
fn point_below_at(table: &[usize; SLOTS]) {
    for function in F::exported() {
        let target = table[function.slot()];
        exports::BELOW[function as usize].store(target, Release);
        let entry = match observe::interest(function) {
            Interest::None => target,
            Interest::Outcome { is_busy: false } => thunks::quiet_entry(function as usize),
            Interest::Outcome { is_busy: true } => thunks::busy_entry(function as usize),
            Interest::All => thunks::full_entry(function as usize),
        };
        exports::ENTRIES[function as usize].store(entry as *mut (), Release);
        cache::of(function).divert(entry != exports::inner_of(function));
    }
}

/// The last step of start-up: stacks the layers on the router, and opens the fast path where it can.
pub fn connect(layers: Vec<Candidate>) -> Vec<Verdict> {
    startup::machine().default.inspect(|platform| router::warm(platform));
    selected::prepare();
    let base = table_of(|function| selected::entry_of(function).unwrap_or(exports::inner_of(function)));
    let (top, verdicts) = layers::stack(base, layers);
    point_below_at(top);
    verdicts
}
