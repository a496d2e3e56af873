//! The one part of the model that takes no lock: deciding whether a copy of an object's facts still holds.

use std::sync::atomic::{AtomicU64, Ordering, Ordering::*};

/// An atomic number. The test below has `loom`'s.
pub trait Counter: Default {
    fn get(&self, order: Ordering) -> u64;
    fn set(&self, value: u64, order: Ordering);
}

macro_rules! counter {
    ($atomic:ty) => {
        impl Counter for $atomic {
            #[inline]
            fn get(&self, order: Ordering) -> u64 {
                self.load(order)
            }

            #[inline]
            fn set(&self, value: u64, order: Ordering) {
                self.store(value, order)
            }
        }
    };
}
counter!(AtomicU64);

/// Counts the changes to a value that is behind a lock.
#[derive(Default)]
pub struct Stamp<C = AtomicU64>(C);

impl<C: Counter> Stamp<C> {
    /// Under the lock, this goes with a copy of the value. Without it, it says whether that copy still holds.
    #[inline]
    pub fn read(&self) -> u64 {
        self.0.get(Acquire)
    }

    /// For the holder of the lock, after a change.
    #[inline]
    pub fn advance(&self) {
        self.0.set(self.0.get(Relaxed) + 1, Release);
    }
}

#[cfg(all(test, target_arch = "x86_64", target_env = "gnu"))]
#[allow(clippy::unwrap_used)]
mod tests {
    use super::*;
    use loom::sync::atomic::{AtomicBool, AtomicU64};
    use loom::sync::{Arc, Mutex};

    counter!(AtomicU64);

    /// One thread releases an object and tells another, which must not then find it held in its copy.
    #[test]
    fn a_copy_is_never_used_after_a_change_that_the_reader_has_heard_of() {
        loom::model(|| {
            let shared =
                Arc::new((Mutex::new("held"), Stamp::<AtomicU64>::default(), AtomicBool::new(false)));
            let (value, stamp, is_told) = &*shared.clone();
            let writer = loom::thread::spawn(move || {
                let mut value = shared.0.lock().unwrap();
                *value = "released";
                shared.1.advance();
                drop(value);
                shared.2.store(true, Release);
            });
            let copy = || value.lock().map(|value| (*value, stamp.read())).unwrap();
            let (seen, seen_at) = copy();
            let has_heard = is_told.load(Acquire);
            let found = if stamp.read() == seen_at { seen } else { copy().0 };
            assert!(!has_heard || found == "released");
            writer.join().unwrap();
        });
    }
}
