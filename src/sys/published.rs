//! Values that one thread hands to all others without a lock, and that are never freed.

use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::*};

/// The latest of a few values.
pub struct Published<T: 'static>(AtomicPtr<T>);

impl<T: Sync> Published<T> {
    pub const fn none() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    #[inline]
    pub fn get(&self) -> Option<&'static T> {
        // SAFETY: only `set` stores here, and it stores a `&'static T` or NULL.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    #[inline]
    pub fn set(&self, value: Option<&'static T>) {
        self.0.store(value.map_or(ptr::null_mut(), |value| ptr::from_ref(value).cast_mut()), Release);
    }

    /// The value, which is `first` if there was none. Unlike `OnceLock` it never waits, so a `fork` cannot leave it stuck.
    #[inline]
    pub fn get_or_keep(&self, first: impl FnOnce() -> T) -> &'static T {
        let value = self.get().unwrap_or_else(|| {
            let kept = keep(first());
            super::sanitizer::release(self);
            let _ = self.0.compare_exchange(ptr::null_mut(), ptr::from_ref(kept).cast_mut(), AcqRel, Acquire);
            self.get().unwrap_or(kept)
        });
        super::sanitizer::acquire(self);
        value
    }
}

impl<T: Sync> Default for Published<T> {
    fn default() -> Self {
        Self::none()
    }
}

struct Link<T: 'static> {
    value: T,
    next: Published<Link<T>>,
}

/// A list that only grows, newest first.
pub struct Chain<T: 'static>(Published<Link<T>>);

impl<T: Sync> Chain<T> {
    pub const fn new() -> Self {
        Self(Published::none())
    }

    pub fn push(&self, value: T) -> &'static T {
        let link: &'static Link<T> = Box::leak(Box::new(Link { value, next: Published::none() }));
        super::sanitizer::release(self);
        let _ = self.0.0.fetch_update(AcqRel, Acquire, |head| {
            link.next.0.store(head, Relaxed);
            Some(ptr::from_ref(link).cast_mut())
        });
        &link.value
    }

    pub fn iter(&self) -> impl Iterator<Item = &'static T> + use<T> {
        let mut next = self.0.get();
        super::sanitizer::acquire(self);
        std::iter::from_fn(move || {
            next.map(|link| {
                next = link.next.get();
                &link.value
            })
        })
    }
}

/// Makes `value` last for ever. Unlike a leak it stays reachable, so a host's leak checker has nothing to report.
pub fn keep<T: 'static>(value: T) -> &'static T {
    static KEPT: Chain<usize> = Chain::new();
    let kept: *const T = Box::into_raw(Box::new(value));
    KEPT.push(kept as usize);
    // SAFETY: the box is never freed.
    unsafe { &*kept }
}
