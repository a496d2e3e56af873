//! What glibc adds to the POSIX back end: isolating a driver, `clmux run`, lent stacks, and the exit status.

pub mod audit;
pub mod dry_run;
pub mod lent_stack;
mod link_map;
pub mod search;

use std::ffi::c_void;

/// From a library's destructor, has `handler` run after all others with the exit status. Says whether it will.
pub fn after_destructors(handler: extern "C" fn(i32, *mut c_void)) -> bool {
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(i32, *mut c_void), argument: *mut c_void) -> i32;
    }
    // Library destructors run inside the last exit handler. One that is added now runs after them all.
    // SAFETY: the handler is this library's, which stays mapped.
    unsafe { on_exit(handler, std::ptr::null_mut()) == 0 }
}
