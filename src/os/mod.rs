//! All that is Linux or glibc.

pub mod exit;
pub mod gate;
pub mod image;
pub mod library;
pub mod memory;
pub mod output;
pub mod published;
pub mod sanitizer;

use std::panic::{self, AssertUnwindSafe};

pub fn process_id() -> u32 {
    std::process::id()
}

pub fn thread_id() -> u32 {
    // SAFETY: `gettid` has no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

pub fn user_id() -> u32 {
    // SAFETY: `geteuid` has no arguments and cannot fail.
    unsafe { libc::geteuid() }
}

/// Runs our own code so that a bug in it cannot unwind into the program. It must not call the program's
/// or a driver's code in a way that could throw.
#[inline(always)]
pub fn contained<T>(work: impl FnOnce() -> T) -> Option<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).ok()
}

/// While this lives, `pthread_cancel` waits: unwinding through half-done work would leave it so for good.
pub struct Uncancellable(i32);

unsafe extern "C" {
    fn pthread_setcancelstate(state: i32, old: *mut i32) -> i32;
}

impl Uncancellable {
    pub fn new() -> Self {
        const DISABLE: i32 = 1;
        let mut old = 0;
        // SAFETY: `old` is writable.
        unsafe { pthread_setcancelstate(DISABLE, &mut old) };
        Self(old)
    }
}

impl Drop for Uncancellable {
    fn drop(&mut self) {
        // SAFETY: the state is the one that `new` got, and the old one is writable.
        unsafe { pthread_setcancelstate(self.0, &mut self.0) };
    }
}
