//! Tells a forked child from its parent, and holds no lock across the `fork`.
//!
//! The program's own fork handlers may run before ours and call OpenCL, so the kernel is asked to wipe a page in the
//! child. Our handler is for a kernel or an emulator that does not.

use crate::sys::memory::{PAGE, new_pages};
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering::Relaxed};

static UNWATCHED: AtomicU32 = AtomicU32::new(1);

/// The generation, or zero in a child that has yet to notice.
static MARK: AtomicPtr<AtomicU32> = AtomicPtr::new((&raw const UNWATCHED).cast_mut());
static LATEST: AtomicU32 = AtomicU32::new(1);

/// The generation of the process that started the observers.
pub const FIRST: u32 = 1;

#[inline]
fn mark() -> &'static AtomicU32 {
    // SAFETY: it points to a static or to a page that is never unmapped.
    unsafe { &*MARK.load(Relaxed) }
}

/// A number that is higher in a child than in its parent.
#[inline]
pub fn generation() -> u32 {
    match mark().load(Relaxed) {
        0 => advance(),
        generation => generation,
    }
}

#[cold]
fn advance() -> u32 {
    let next = LATEST.fetch_add(1, Relaxed) + 1;
    mark().compare_exchange(0, next, Relaxed, Relaxed).map_or_else(|first| first, |_| next)
}

/// The generation at the latest `fork`, or zero.
static BEFORE: AtomicU32 = AtomicU32::new(0);

/// Whether this process is a parent or a child.
pub fn has_happened() -> bool {
    BEFORE.load(Relaxed) != 0
}

pub fn watch() {
    extern "C" fn before() {
        BEFORE.store(generation(), Relaxed);
    }
    extern "C" fn in_child() {
        // The program's handler may have made a call since the page was wiped.
        if mark().load(Relaxed) == BEFORE.load(Relaxed) {
            mark().store(0, Relaxed);
        }
    }
    // SAFETY: this makes a new page and advises only about that. The handlers are this library's, which is never unloaded.
    unsafe {
        let page = new_pages(PAGE);
        if !page.is_null() {
            super::kernel::wipe_on_fork(page, PAGE);
            page.cast::<u32>().write(FIRST);
            MARK.store(page.cast(), Relaxed);
        }
        libc::pthread_atfork(Some(before), None, Some(in_child));
    }
}
