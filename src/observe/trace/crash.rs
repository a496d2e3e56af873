//! Shows the calls in flight when the process dies while the trace goes to a stream.
//!
//! A mapped file holds such a call's record already. A stream cannot take a record back, so there it
//! is kept ready in memory, and written from a signal handler or at exit.

use super::threads::THREADS;
use crate::sys::{lock, mapping, signals};
use std::sync::atomic::{AtomicUsize, Ordering::*};

const NONE: usize = 0;
const BEING_WRITTEN: usize = 1;

/// The record of one call in flight.
#[derive(Default)]
pub struct Slot {
    /// The address of the text, or one of the two constants.
    text: AtomicUsize,
    length: AtomicUsize,
}

impl Slot {
    /// # Safety
    /// `text` stays as it is until `withdraw` has returned.
    #[inline(always)]
    pub unsafe fn offer(&self, text: &[u8]) {
        self.length.store(text.len(), Relaxed);
        self.text.store(text.as_ptr() as usize, Release);
    }

    #[inline(always)]
    pub fn withdraw(&self) {
        let mut attempt = 0u32;
        while self
            .text
            .fetch_update(Acquire, Acquire, |text| (text != BEING_WRITTEN).then_some(NONE))
            .is_err()
        {
            lock::back_off(attempt);
            attempt = attempt.saturating_add(1);
        }
    }

    pub fn forget(&self) {
        self.text.store(NONE, Relaxed);
    }
}

/// Writes each call in flight, once. Safe in a signal handler.
pub fn report() {
    let Some(tracer) = crate::observe::tracer() else { return };
    for slot in THREADS.iter().flat_map(|thread| &thread.slots) {
        if let Ok(text) =
            slot.text.fetch_update(Acquire, Relaxed, |text| (text > BEING_WRITTEN).then_some(BEING_WRITTEN))
        {
            // SAFETY: the promise made to `offer`; `withdraw` waits for us.
            tracer.sink.write_last_words(unsafe {
                std::slice::from_raw_parts(text as *const u8, slot.length.load(Relaxed))
            });
            slot.text.store(NONE, Release);
        }
    }
}

pub fn on_signal(signal: i32, address: usize) -> bool {
    let is_cured = signal == libc::SIGBUS && mapping::cure(address);
    if !is_cured {
        report();
    }
    is_cured
}

pub fn watch_signals() {
    signals::FATAL.iter().for_each(|signal| signals::watch(*signal, on_signal));
}
