//! What the Linux kernel adds to the POSIX back end, with any C library, and on Android.

pub mod elf;
mod files;
#[cfg(glibc)]
pub mod glibc;
mod maps;

pub use files::{is_coherent, set_space_aside};
pub use maps::code;

use super::Uncancellable;

pub fn thread_id() -> u32 {
    // SAFETY: `gettid` has no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

/// The name that the kernel has for this thread.
pub fn thread_name() -> Vec<u8> {
    let mut name = [0u8; 17];
    // SAFETY: the kernel writes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    crate::api::query::until_nul(&name).into()
}

/// The program's short name.
pub fn process_name() -> Vec<u8> {
    let _cancel = Uncancellable::new();
    std::fs::read("/proc/self/comm").unwrap_or_default().trim_ascii_end().into()
}

/// Costs a system call.
pub fn is_readable(address: usize) -> bool {
    // A requeue of no waiters only compares the word, and fails with EFAULT if it cannot be read.
    // Every sandbox and emulator allows `futex`.
    let (word, other) = (address & !3, 0u32);
    let operation = libc::FUTEX_CMP_REQUEUE | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the kernel checks both addresses, and no thread is woken or moved.
    let result =
        unsafe { libc::syscall(libc::SYS_futex, word, operation, 0usize, 0usize, &raw const other, 0usize) };
    result == 0 || std::io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT)
}

/// Whether the kernel's own clock uses the processor's counter.
pub fn is_counter_steady() -> bool {
    std::fs::read("/sys/devices/system/clocksource/clocksource0/current_clocksource")
        .is_ok_and(|name| name == b"tsc\n")
}

/// # Safety
/// The pages are our own, and a child may find them zeroed.
pub unsafe fn wipe_on_fork(pages: *mut u8, size: usize) {
    const WIPE_ON_FORK: i32 = 18;
    // SAFETY: the caller's promise.
    unsafe { libc::madvise(pages.cast(), size, WIPE_ON_FORK) };
}

/// Unlike the C library's, it is not a cancellation point.
pub fn write(fd: i32, bytes: &[u8]) -> isize {
    // SAFETY: the buffer is valid.
    unsafe { libc::syscall(libc::SYS_write, fd, bytes.as_ptr(), bytes.len()) as isize }
}
