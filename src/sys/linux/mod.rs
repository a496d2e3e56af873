//! All that is Linux or glibc.

pub mod audit;
pub mod clock;
pub mod dry_run;
pub mod elf;
pub mod exit;
pub mod image;
pub mod library;
pub mod mapping;
pub mod memory;
pub mod output;
pub mod sanitizer;
pub mod search;
pub mod signals;

use std::panic::{self, AssertUnwindSafe};

pub fn process_id() -> u32 {
    std::process::id()
}

pub fn thread_id() -> u32 {
    // SAFETY: `gettid` has no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

/// Whether the kernel started this process with more rights than its caller has (set-id or capabilities).
pub fn is_privileged() -> bool {
    // SAFETY: `getauxval` has no preconditions.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

pub fn user_id() -> u32 {
    // SAFETY: `geteuid` has no arguments and cannot fail.
    unsafe { libc::geteuid() }
}

/// The name that the kernel has for this thread.
pub fn thread_name() -> Vec<u8> {
    let mut name = [0u8; 17];
    // SAFETY: the kernel writes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    crate::api::query::until_nul(&name).into()
}

/// Runs these around every `fork`.
pub fn around_fork(
    before: unsafe extern "C" fn(),
    in_parent: unsafe extern "C" fn(),
    in_child: unsafe extern "C" fn(),
) {
    // SAFETY: the functions are this library's, which is never unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

/// Runs `destructor` when a thread that has called `set` ends. Unlike Rust's thread-local destructors,
/// it can be set again from another destructor, and runs again.
pub struct ThreadEnd(Option<libc::pthread_key_t>);

impl ThreadEnd {
    pub fn new(destructor: unsafe extern "C" fn(*mut std::ffi::c_void)) -> Self {
        let mut key = 0;
        // SAFETY: the key is writable, and the destructor is this library's.
        Self((unsafe { libc::pthread_key_create(&mut key, Some(destructor)) } == 0).then_some(key))
    }

    pub fn set(&self) {
        // SAFETY: the key is valid; the value only has to be other than NULL.
        self.0.map(|key| unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) });
    }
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
