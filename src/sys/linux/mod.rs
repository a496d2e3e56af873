//! All that is Linux or glibc.

pub mod audit;
pub mod clock;
pub mod dry_run;
pub mod elf;
pub mod exit;
pub mod fork;
pub mod image;
pub mod lent_stack;
pub mod library;
pub mod mapping;
pub mod memory;
pub mod output;
pub mod private;
pub mod sanitizer;
pub mod search;
pub mod signals;
pub mod socket;
pub mod stack;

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

/// A number for this thread that needs no system call. It is never zero.
#[inline]
pub fn thread_token() -> usize {
    // SAFETY: `pthread_self` has no preconditions.
    unsafe { libc::pthread_self() as usize }
}

/// The program's short name.
pub fn process_name() -> Vec<u8> {
    let _cancel = Uncancellable::new();
    std::fs::read("/proc/self/comm").unwrap_or_default().trim_ascii_end().into()
}

/// Runs `work` on a new thread, which gets none of the program's signals. Says whether there is such a thread.
pub fn spawn_quietly(work: fn()) -> bool {
    // SAFETY: the sets are valid, and the mask is put back.
    unsafe {
        let [mut all, mut before] = [std::mem::zeroed(); 2];
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut before);
        let thread = std::thread::Builder::new().name("clmux".into()).spawn(work);
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        thread.is_ok()
    }
}

/// Runs `destructor` when a thread that has called `set` ends. Unlike Rust's thread-local destructors,
/// it can be set again from another destructor, and runs again.
pub struct ThreadEnd(Option<libc::pthread_key_t>);

impl ThreadEnd {
    pub fn new(destructor: extern "C" fn(*mut std::ffi::c_void)) -> Self {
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
pub fn catch_panic<T>(work: impl FnOnce() -> T) -> Option<T> {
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
