//! A lock for short work in the observers.
//!
//! Unlike `std`'s, it notices when its own holder asks again, as a signal handler that calls `exit` or
//! OpenCL would, and it can be held across `fork`.

use super::sanitizer;
use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicUsize, Ordering::*};
use std::time::Duration;

#[repr(align(64))]
pub struct Lock<T> {
    holder: AtomicUsize,
    value: UnsafeCell<T>,
}

// SAFETY: only the holder reaches the value.
unsafe impl<T: Send> Sync for Lock<T> {}

pub struct Guard<'a, T>(&'a Lock<T>);

/// A number for this thread that stays the same in a forked child.
#[inline]
fn me() -> usize {
    // SAFETY: `pthread_self` has no preconditions.
    unsafe { libc::pthread_self() as usize }
}

/// Waits a little, and longer as `attempt` grows. Even the first wait is some calls long: the lock and
/// what it guards then stay with one core for a while, which is quicker than taking strict turns.
pub fn back_off(attempt: u32) {
    match attempt {
        0..8 => (0..100).for_each(|_| std::hint::spin_loop()),
        8..40 => std::thread::yield_now(),
        _ => {
            let _cancel = super::Uncancellable::new();
            std::thread::sleep(Duration::from_micros(attempt.min(1000).into()));
        }
    }
}

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self { holder: AtomicUsize::new(0), value: UnsafeCell::new(value) }
    }

    /// `None` if this thread holds the lock already.
    #[inline]
    pub fn lock(&self) -> Option<Guard<'_, T>> {
        let me = me();
        if self.holder.compare_exchange(0, me, Acquire, Relaxed).is_err() && !self.wait(me) {
            return None;
        }
        sanitizer::acquire(self);
        Some(Guard(self))
    }

    #[cold]
    fn wait(&self, me: usize) -> bool {
        let mut attempt = 0u32;
        while self.holder.load(Relaxed) != me {
            back_off(attempt);
            if self.holder.load(Relaxed) == 0 && self.holder.compare_exchange(0, me, Acquire, Relaxed).is_ok()
            {
                return true;
            }
            attempt = attempt.saturating_add(1);
        }
        false
    }

    /// Takes the lock before `fork`, so that the child gets the value in one piece.
    pub fn hold(&self) {
        std::mem::forget(self.lock());
    }

    /// Ends `hold`, in the parent and in the child.
    pub fn let_go(&self) {
        if self.holder.load(Relaxed) == me() {
            drop(Guard(self));
        }
    }

    /// Starts afresh in a forked child. The old value may be half-changed, so it is not dropped.
    ///
    /// # Safety
    /// No other thread exists, and this one has no guard.
    pub unsafe fn reset(&self, value: T)
    where
        T: 'static,
    {
        // SAFETY: the caller's promise.
        super::published::keep(unsafe { self.value.get().replace(value) });
        self.holder.store(0, Release);
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;
    fn deref(&self) -> &T {
        // SAFETY: this guard is the only one.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this guard is the only one.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        sanitizer::release(self.0);
        self.0.holder.store(0, Release);
    }
}
