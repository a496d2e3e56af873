//! The performance counter, which all processes share.

use windows_sys::Win32::System::Performance::{QueryPerformanceCounter, QueryPerformanceFrequency};

/// In nanoseconds.
pub fn monotonic() -> u64 {
    let (mut count, mut frequency) = (0, 0);
    // SAFETY: both outputs are writable.
    unsafe {
        QueryPerformanceCounter(&mut count);
        QueryPerformanceFrequency(&mut frequency);
    }
    (count as u128 * 1_000_000_000 / frequency.max(1) as u128) as u64
}

/// Windows reads the processor's counter itself where that is steady, and does not say whether it is.
pub(in crate::sys) fn is_counter_steady() -> bool {
    false
}
