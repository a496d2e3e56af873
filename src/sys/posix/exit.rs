//! The moments at which the library acts when the process ends.

use std::ffi::c_void;
use std::sync::OnceLock;

static WITH_LIBRARIES: OnceLock<fn()> = OnceLock::new();
static LAST: OnceLock<fn(i32)> = OnceLock::new();

/// Runs `work` before the exit handlers that exist now, such as the destructors of a driver in use.
pub fn early(work: extern "C" fn()) {
    // SAFETY: the function is this library's, which is never unloaded.
    unsafe { libc::atexit(work) };
}

/// Ends the process at once with `status`, from the last exit handler.
pub fn with_status(status: i32) -> ! {
    // SAFETY: flushing the C streams is all that `exit` had left to do.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(status)
    }
}

/// Runs `work` as this library's destructor: after those of the libraries that link to it.
pub fn with_libraries(work: fn()) {
    let _ = WITH_LIBRARIES.set(work);
}

/// Runs `work`, with the exit status, after every exit handler and every library's destructor.
///
/// Only glibc has such a moment. Elsewhere it runs with this library's destructor, and the status is given as 0.
pub fn last(work: fn(i32)) {
    let _ = LAST.set(work);
}

extern "C" fn run_last(status: i32, _: *mut c_void) {
    let _cancel = super::Uncancellable::new();
    crate::sys::catch_panic(|| LAST.get().map(|work| work(status)));
}

/// The library is linked with `-z nodelete`, so this runs only at exit, never at `dlclose`.
extern "C" fn destructor() {
    if let Some(work) = WITH_LIBRARIES.get() {
        work();
    }
    if LAST.get().is_some() && !super::runtime::after_destructors(run_last) {
        run_last(0, std::ptr::null_mut());
    }
}

#[cfg(elf)]
#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = destructor;

// Mach-O has no destructors of its own. They are exit handlers, which a constructor adds.
#[cfg(not(elf))]
constructor!(|| early(destructor));
