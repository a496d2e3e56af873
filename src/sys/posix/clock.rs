//! `CLOCK_MONOTONIC`.

pub use super::kernel::is_counter_steady;

pub fn monotonic() -> u64 {
    // SAFETY: the zeroed time is only integers, and is writable.
    let time = unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time);
        time
    };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
