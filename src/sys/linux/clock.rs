//! `CLOCK_MONOTONIC`, read through the processor's counter where the kernel itself trusts that.

use std::cell::Cell;
use std::sync::OnceLock;

/// The counter and the clock at one moment.
#[derive(Clone, Copy, Default)]
struct Reading {
    ticks: u64,
    nanoseconds: u64,
}

static FIRST: OnceLock<Reading> = OnceLock::new();

pub fn monotonic() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the time is writable.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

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
    (after.wrapping_sub(before) < 1000).then_some(Reading { ticks: before.midpoint(after), nanoseconds })
}

/// Decides whether the counter is used.
pub fn start() {
    let source = std::fs::read("/sys/devices/system/clocksource/clocksource0/current_clocksource");
    if cfg!(target_arch = "x86_64") && source.is_ok_and(|name| name == b"tsc\n") {
        (0..10).find_map(|_| read()).map(|first| FIRST.set(first));
    }
}

/// One thread's view. It goes back to the real clock at least every millisecond or so, and more often
/// while the counter's rate is known only roughly.
#[derive(Default)]
pub struct Clock {
    anchor: Cell<Reading>,
    /// For how many ticks the anchor holds. Zero where the counter is not used.
    span: Cell<u64>,
    /// Nanoseconds per tick, times 2^32.
    rate: Cell<u64>,
    latest: Cell<u64>,
}

impl Clock {
    #[inline(always)]
    pub fn now(&self) -> u64 {
        let (anchor, span) = (self.anchor.get(), self.span.get());
        let passed = if span == 0 { 0 } else { ticks().wrapping_sub(anchor.ticks) };
        let now =
            if passed < span { anchor.nanoseconds + ((passed * self.rate.get()) >> 32) } else { self.set() };
        self.latest.set(now.max(self.latest.get()));
        self.latest.get()
    }

    #[cold]
    fn set(&self) -> u64 {
        let Some((first, now)) = FIRST.get().and_then(|first| Some((first, read()?))) else {
            return monotonic();
        };
        let passed = now.ticks.saturating_sub(first.ticks).max(1);
        self.rate.set(((u128::from(now.nanoseconds - first.nanoseconds) << 32) / u128::from(passed)) as u64);
        self.anchor.set(now);
        self.span.set((passed / 16).min(1 << 21));
        now.nanoseconds
    }
}
