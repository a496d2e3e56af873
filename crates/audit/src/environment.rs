//! The environment that the process started with. It is read only before the program runs, and may change it.

use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

static ENTRIES: AtomicPtr<*const c_char> = AtomicPtr::new(core::ptr::null_mut());

extern "C" fn note(_: c_int, _: *const *const c_char, entries: *mut *const c_char) {
    ENTRIES.store(entries, Relaxed);
}

/// glibc passes a constructor the arguments of `main`.
#[used]
#[cfg_attr(module, unsafe(link_section = ".init_array"))]
static CONSTRUCTOR: extern "C" fn(c_int, *const *const c_char, *mut *const c_char) = note;

/// # Safety
/// None of the program's code has run.
pub unsafe fn entries() -> impl Iterator<Item = &'static CStr> {
    // SAFETY: the constructor has run, and the array is of C strings and ends in NULL.
    (0..).map_while(|at| unsafe {
        Some(CStr::from_ptr(
            core::ptr::NonNull::new(ENTRIES.load(Relaxed).add(at).read().cast_mut())?.as_ptr(),
        ))
    })
}

/// Empty if it is not set.
///
/// # Safety
/// As for `entries`.
pub unsafe fn value(name: &str) -> &'static [u8] {
    // SAFETY: the caller's promise.
    let mut entries = unsafe { entries() };
    entries
        .find_map(|entry| entry.to_bytes().strip_prefix(name.as_bytes())?.strip_prefix(b"="))
        .unwrap_or_default()
}

/// # Safety
/// As for `entries`.
pub unsafe fn remove_last() {
    // SAFETY: the caller's promise, and the array is writable.
    unsafe { ENTRIES.load(Relaxed).add(entries().count().saturating_sub(1)).write(core::ptr::null()) };
}
