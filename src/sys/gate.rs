//! Work that is done once, although it may call back in, race, or be cut off by `fork`.

use super::sanitizer;
use std::sync::atomic::{AtomicU64, Ordering::*};
use std::time::Duration;

const NEW: u64 = 0;
const DONE: u64 = 1;

/// Holds `NEW`, `DONE`, or the process and thread that are doing the work.
pub struct Gate(AtomicU64);

impl Gate {
    pub const fn new() -> Self {
        Self(AtomicU64::new(NEW))
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        self.0.load(Acquire) == DONE
    }

    /// Does `work`, or waits for the thread that is doing it. Returns early in the working thread
    /// itself, and in one for which `is_part_of_work` is true, since waiting there would never end.
    #[inline]
    pub fn pass(&self, work: fn(), is_part_of_work: fn() -> bool) {
        if !self.is_done() {
            self.pass_slowly(work, is_part_of_work);
        }
        sanitizer::acquire(self);
    }

    #[cold]
    fn pass_slowly(&self, work: fn(), is_part_of_work: fn() -> bool) {
        let _cancel = super::Uncancellable::new();
        let me = u64::from(super::process_id()) << 32 | u64::from(super::thread_id());
        loop {
            let state = self.0.load(Acquire);
            if state == DONE || state == me {
                return;
            }
            // Either nobody has begun, or the thread that did was left behind in a parent process.
            if state >> 32 != me >> 32 {
                if self.0.compare_exchange(state, me, Acquire, Relaxed).is_ok() {
                    super::lent_stack::with_room(work);
                    sanitizer::release(self);
                    self.0.store(DONE, Release);
                    return;
                }
            } else if is_part_of_work() {
                return;
            } else {
                std::thread::sleep(Duration::from_micros(200));
            }
        }
    }
}
