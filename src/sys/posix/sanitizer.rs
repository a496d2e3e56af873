//! Tells ThreadSanitizer, if the host has it, about the ordering that our atomics give.
//!
//! It sees our calls to `malloc` and `memcpy` but not our atomics, and would report races that are none.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static ACQUIRE: AtomicUsize = AtomicUsize::new(0);
static RELEASE: AtomicUsize = AtomicUsize::new(0);

/// Looks for the sanitizer. This runs as a constructor, where `dlsym` cannot deadlock.
fn detect() {
    if let (Some(acquire), Some(release)) =
        (super::library::global_symbol("__tsan_acquire"), super::library::global_symbol("__tsan_release"))
    {
        ACQUIRE.store(acquire, Relaxed);
        RELEASE.store(release, Relaxed);
    }
}

constructor!(detect);

#[inline]
fn tell<T>(hook: &AtomicUsize, about: &T) {
    if let Some(hook) =
        // SAFETY: a hook is NULL or one of the sanitizer's two functions, which only use the address as a key.
        unsafe { std::mem::transmute::<usize, Option<extern "C" fn(usize)>>(hook.load(Relaxed)) }
    {
        hook(std::ptr::from_ref(about) as usize);
    }
}

#[inline]
pub fn acquire<T>(about: &T) {
    tell(&ACQUIRE, about);
}

#[inline]
pub fn release<T>(about: &T) {
    tell(&RELEASE, about);
}
