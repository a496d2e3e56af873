//! All that differs by operating system, and the few primitives that have to survive `fork` and exit.
//!
//! The files here make no system call, and serve every system. `os` is the back end, which supplies the rest. Where
//! both have a module of one name, the one here passes the back end's items on.

pub mod allocator;
pub mod clock;
pub mod gate;
pub mod image;
pub mod library;
pub mod lock;
pub mod memory;
pub mod private;
pub mod published;
pub mod signals;
pub mod stack;

#[cfg(not(glibc))]
mod absent;
#[cfg(linux)]
mod linux;
#[cfg(unix)]
mod posix;
#[cfg(unix)]
use posix as os;
#[cfg(windows)]
mod windows;
#[cfg(windows)]
use windows as os;

pub use os::*;

pub fn process_id() -> u32 {
    std::process::id()
}

/// Runs our own code so that a bug in it cannot unwind into the program. It must not call the program's
/// or a driver's code in a way that could throw.
#[inline(always)]
pub fn catch_panic<T>(work: impl FnOnce() -> T) -> Option<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).ok()
}
