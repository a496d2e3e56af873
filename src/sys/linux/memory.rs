//! Reads words of foreign memory, and asks whether an address can be read or run without a fault.

use super::image::Image;
use std::io::{BufRead, BufReader};

/// Nothing is mapped below this address, so a smaller handle is NULL or a number.
pub const LOWEST_ADDRESS: usize = 4096;

/// The smallest page size. Two addresses in one such block are readable together.
pub const PAGE: usize = 4096;

fn is_readable(address: usize) -> bool {
    // A requeue of no waiters only compares the word, and fails with EFAULT if it cannot be read.
    // Every sandbox and emulator allows `futex`.
    let (word, other) = (address & !3, 0u32);
    let operation = libc::FUTEX_CMP_REQUEUE | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the kernel checks both addresses, and no thread is woken or moved.
    let result =
        unsafe { libc::syscall(libc::SYS_futex, word, operation, 0usize, 0usize, &raw const other, 0usize) };
    result == 0 || std::io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT)
}

/// An object's table, or a list's first item.
///
/// # Safety
/// The word at `address` is readable.
#[inline(always)]
pub unsafe fn first_word(address: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { (address as *const usize).read_unaligned() }
}

/// The word at `address`, or `None` if reading it would fault. Costs a system call.
pub fn read_word(address: usize) -> Option<usize> {
    let last = address.checked_add(size_of::<usize>() - 1)?;
    let readable = address >= LOWEST_ADDRESS
        && is_readable(address)
        && (last / PAGE == address / PAGE || is_readable(last));
    // SAFETY: the kernel has just read these bytes.
    readable.then(|| unsafe { first_word(address) })
}

/// Whether `address` may be code. Where `/proc` is hidden, all that is readable outside an image may be.
///
/// The kernel is asked before the dynamic linker, whose lock a forked child may have inherited shut.
pub fn may_be_code(address: usize) -> bool {
    let _cancel = super::Uncancellable::new();
    let Ok(maps) = std::fs::File::open("/proc/self/maps") else {
        return Image::holding(address)
            .map_or_else(|| is_readable(address), |image| image.has_code_at(address));
    };
    let is_code_there = |line: &[u8]| {
        let line = String::from_utf8_lossy(line);
        let (start, rest) = line.split_once('-')?;
        let (end, permissions) = rest.split_once(' ')?;
        let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        range.contains(&address).then(|| permissions.as_bytes().get(2) == Some(&b'x'))
    };
    BufReader::new(maps)
        .split(b'\n')
        .map_while(Result::ok)
        .find_map(|line| is_code_there(&line))
        .unwrap_or(false)
}
