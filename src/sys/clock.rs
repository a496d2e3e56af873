//! The system's monotonic clock in nanoseconds, read through the processor's counter where the kernel itself trusts that.

pub use super::os::clock::*;
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The counter and the clock at one moment.
#[derive(Clone, Copy, Default)]
struct Reading {
    ticks: u64,
    nanoseconds: u64,
}

static IS_COUNTER_USED: AtomicBool = AtomicBool::new(false);

#[inline(always)]
fn ticks() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it is only reached where the kernel's own clock uses this instruction.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    monotonic()
}

/// Reads both, unless the thread was interrupted in between.
fn read() -> Option<Reading> {
    let (before, nanoseconds, after) = (ticks(), monotonic(), ticks());
    (after.wrapping_sub(before) < 400).then_some(Reading { ticks: before.midpoint(after), nanoseconds })
}

/// Decides whether the counter is used.
pub fn start() {
    IS_COUNTER_USED.store(cfg!(target_arch = "x86_64") && is_counter_steady(), Relaxed);
}

/// One thread's view. It goes back to the real clock about every millisecond, and measures the counter's rate between
/// two such visits. The rate counts only if the one before agrees: the counter runs on through a suspend, or starts
/// again, while the clock stands still.
#[derive(Default)]
pub struct Clock {
    anchor: Cell<Reading>,
    /// For how many ticks the anchor holds. Zero while the rate is not known.
    span: Cell<u64>,
    /// Nanoseconds per tick, times 2^32.
    rate: Cell<u64>,
    latest: Cell<u64>,
}

const SPAN: u64 = 1 << 21;

impl Clock {
    #[inline]
    pub fn now(&self) -> u64 {
        let (anchor, span) = (self.anchor.get(), self.span.get());
        let passed = if span == 0 { 0 } else { ticks().wrapping_sub(anchor.ticks) };
        let now =
            if passed < span { anchor.nanoseconds + ((passed * self.rate.get()) >> 32) } else { self.ask() };
        self.latest.set(now.max(self.latest.get()));
        self.latest.get()
    }

    #[cold]
    fn ask(&self) -> u64 {
        IS_COUNTER_USED
            .load(Relaxed)
            .then(read)
            .flatten()
            .inspect(|now| self.visit(*now))
            .map_or_else(monotonic, |now| now.nanoseconds)
    }

    fn visit(&self, now: Reading) {
        let passed = now.ticks.wrapping_sub(self.anchor.get().ticks);
        if passed >= SPAN {
            let time = now.nanoseconds.saturating_sub(self.anchor.replace(now).nanoseconds);
            let rate = ((u128::from(time) << 32) / u128::from(passed)) as u64;
            let is_steady = rate > 0 && rate.abs_diff(self.rate.replace(rate)) < rate / 4096;
            self.span.set(if is_steady { SPAN } else { 0 });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_is_right_or_unused_after_a_suspend() {
        for jump in [3_600_000_000_000, 0u64.wrapping_sub(50 * SPAN)] {
            let (clock, mut now) = (Clock::default(), Reading { ticks: 100 * SPAN, nanoseconds: 1 << 40 });
            for step in 0..10 {
                now.ticks = now.ticks.wrapping_add(SPAN).wrapping_add(if step == 5 { jump } else { 0 });
                now.nanoseconds += SPAN / 2;
                clock.visit(now);
                assert!(clock.span.get() == 0 || clock.rate.get() == 1 << 31, "step {step}");
                assert!(clock.span.get() != 0 || ![4, 9].contains(&step), "step {step}");
            }
        }
    }
}
