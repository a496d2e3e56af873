//! The back end for every Unix.
//!
//! It uses only POSIX, and two parts for the rest. `kernel` is Linux or else `plain::kernel`, and `runtime` is glibc or
//! else `plain::runtime`. The two forms of a part have the same items, and the plain one says what it has to do without.

/// Runs a function when the library is loaded.
macro_rules! constructor {
    ($work:expr) => {
        #[used]
        #[cfg_attr(elf, unsafe(link_section = ".init_array"))]
        #[cfg_attr(not(elf), unsafe(link_section = "__DATA,__mod_init_func"))]
        static CONSTRUCTOR: extern "C" fn() = {
            extern "C" fn run() {
                let work: fn() = $work;
                work()
            }
            run
        };
    };
}

pub(super) mod clock;
pub mod exit;
pub mod fork;
pub(super) mod image;
pub(super) mod library;
pub mod mapping;
pub(super) mod memory;
pub mod output;
pub mod sanitizer;
pub mod search;
pub(super) mod signals;
pub mod socket;
pub(super) mod stack;

#[cfg(not(glibc))]
mod plain {
    #[cfg(not(linux))]
    pub mod kernel;
    pub mod runtime;
}

#[cfg(linux)]
use super::linux as kernel;
#[cfg(glibc)]
use super::linux::glibc as runtime;
#[cfg(not(linux))]
use plain::kernel;
#[cfg(not(glibc))]
use plain::runtime;

#[cfg(target_os = "android")]
use libc::__errno as errno;
#[cfg(target_os = "linux")]
use libc::__errno_location as errno;
#[cfg(any(target_vendor = "apple", target_os = "freebsd"))]
use libc::__error as errno;

pub use kernel::{elf, process_name, thread_id, thread_name};
pub use runtime::{audit, dry_run, lent_stack};

/// Whether the kernel started this process with more rights than its caller has (set-id or capabilities).
pub fn is_privileged() -> bool {
    // SAFETY: neither call has preconditions.
    unsafe {
        #[cfg(any(target_os = "linux", target_os = "android"))]
        return libc::getauxval(libc::AT_SECURE) != 0;
        #[cfg(not(any(target_os = "linux", target_os = "android")))]
        return libc::issetugid() != 0;
    }
}

pub fn user_id() -> u32 {
    // SAFETY: `geteuid` has no arguments and cannot fail.
    unsafe { libc::geteuid() }
}

/// A number for this thread that needs no system call. It is never zero.
#[inline]
pub fn thread_token() -> usize {
    // SAFETY: `pthread_self` has no preconditions.
    unsafe { libc::pthread_self() as usize }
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

/// While this lives, `pthread_cancel` waits: unwinding through half-done work would leave it so for good.
pub struct Uncancellable(i32);

#[cfg(not(target_os = "android"))]
unsafe extern "C" {
    fn pthread_setcancelstate(state: i32, old: *mut i32) -> i32;
}

/// Android cannot cancel a thread.
#[cfg(target_os = "android")]
unsafe fn pthread_setcancelstate(_: i32, _: *mut i32) {}

impl Uncancellable {
    pub fn new() -> Self {
        const DISABLE: i32 = if cfg!(target_vendor = "apple") { 0 } else { 1 };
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
