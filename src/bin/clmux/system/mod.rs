//! What the command does in one way on Unix and in another on Windows.

#[cfg(unix)]
mod places;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(windows)]
pub use windows::*;
#[cfg(unix)]
pub use {places::*, unix::*};

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// From now on, a request to end only sets `IS_INTERRUPTED`.
pub fn outlive_signals() {
    extern "C" fn note(_: libc::c_int) {
        IS_INTERRUPTED.store(true, Relaxed);
    }
    const IGNORE: libc::sighandler_t = 1;
    for signal in [libc::SIGINT, libc::SIGTERM] {
        // SAFETY: the handler only sets a flag. A signal that was ignored stays so.
        unsafe {
            if libc::signal(signal, note as *const () as libc::sighandler_t) == IGNORE {
                libc::signal(signal, IGNORE);
            }
        }
    }
}

/// How a file is locked. Only `IfFree`, which is exclusive too, never waits.
#[derive(Clone, Copy, PartialEq)]
pub enum Lock {
    Shared,
    Exclusive,
    IfFree,
}
