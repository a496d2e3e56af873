//! A lock for short work in the observers. It is never held while a driver's or the program's code runs.
//!
//! Unlike `std`'s, it notices when its own holder asks again, as a signal handler that calls `exit` would, and when
//! its holder was left behind by `fork`.

use super::{allocator, fork, sanitizer};
use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicU64, Ordering::*};
use std::time::Duration;

/// A holder is a process's generation, above this many bits of a thread's number.
const THREAD_BITS: u32 = 48;

#[derive(Default)]
pub struct Lock<T> {
    holder: AtomicU64,
    value: UnsafeCell<T>,
}

// SAFETY: only the holder reaches the value.
unsafe impl<T: Send> Sync for Lock<T> {}

struct Guard<'a>(&'a AtomicU64);

impl Drop for Guard<'_> {
    #[inline]
    fn drop(&mut self) {
        sanitizer::release(self.0);
        self.0.store(0, Release);
    }
}

/// Waits a little, and longer as `attempt` grows. Even the first wait is some calls long: the lock and
/// what it guards then stay with one core for a while, which is quicker than taking strict turns.
fn back_off(attempt: u32) {
    match attempt {
        0..8 => (0..100).for_each(|_| std::hint::spin_loop()),
        8..40 => std::thread::yield_now(),
        _ => {
            let _cancel = super::Uncancellable::new();
            std::thread::sleep(Duration::from_micros(attempt.min(1000).into()));
        }
    }
}

impl<T: Default> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self { holder: AtomicU64::new(0), value: UnsafeCell::new(value) }
    }

    /// Runs `work` on the value, unless this thread holds the lock already.
    #[inline(always)]
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        let me = u64::from(fork::generation()) << THREAD_BITS
            | super::thread_token() as u64 & ((1 << THREAD_BITS) - 1);
        if self.holder.compare_exchange(0, me, Acquire, Relaxed).is_err() && !self.wait(me) {
            return None;
        }
        sanitizer::acquire(&self.holder);
        let _guard = Guard(&self.holder);
        // SAFETY: this thread is the holder, and has no other reference to the value.
        Some(work(unsafe { &mut *self.value.get() }))
    }

    #[cold]
    fn wait(&self, me: u64) -> bool {
        // A signal handler may have interrupted the thread that the holder is waiting for.
        const PATIENCE_IN_A_HANDLER: u32 = 300;
        for attempt in (0..u32::MAX).chain(std::iter::repeat(u32::MAX)) {
            let holder = self.holder.load(Relaxed);
            #[cfg(windows)]
            if holder != 0 && super::exit::has_ended_threads() {
                break;
            }
            if holder == me || (attempt > PATIENCE_IN_A_HANDLER && allocator::is_in_handler()) {
                break;
            }
            let is_orphaned = holder != 0 && holder >> THREAD_BITS != me >> THREAD_BITS;
            if (holder == 0 || is_orphaned)
                && self.holder.compare_exchange(holder, me, Acquire, Relaxed).is_ok()
            {
                if is_orphaned {
                    // SAFETY: the holder exists only in the parent. It may have left the value half-changed, so the
                    // value is not dropped.
                    unsafe { self.value.get().write(T::default()) };
                }
                return true;
            }
            back_off(attempt);
        }
        false
    }
}
