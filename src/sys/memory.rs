//! Reads words of foreign memory, where need be after asking whether that would fault.

pub use super::os::memory::*;

/// Nothing is mapped below this address, so a smaller handle is NULL or a number.
pub const LOWEST_ADDRESS: usize = 4096;

/// The smallest page size. Two addresses in one such block are readable together.
pub const PAGE: usize = 4096;

/// An object's table, or a list's first item.
///
/// # Safety
/// The word at `address` is readable.
#[inline(always)]
pub unsafe fn first_word(address: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { (address as *const usize).read_unaligned() }
}

/// Copies `bytes` to `target`. With `at_once`, that is one instruction on x86-64, which a kill seldom cuts in two.
///
/// # Safety
/// The target has that much room, apart from `bytes`.
#[inline(always)]
pub(super) unsafe fn put(target: *mut u8, bytes: &[u8], at_once: bool) {
    // SAFETY: the caller's promise.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        if at_once {
            return std::arch::asm!("rep movsb", inout("rdi") target => _, inout("rsi") bytes.as_ptr() => _, inout("rcx") bytes.len() => _, options(nostack, preserves_flags));
        }
        let _ = at_once;
        target.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
    }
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

/// Copies foreign memory, for a system call a page. It remembers the latest page, so it must not be kept for long.
#[derive(Default)]
pub struct Copier(Option<usize>);

impl Copier {
    /// Fills `room` from `address`, unless reading would fault.
    pub fn copy(&mut self, address: usize, room: &mut [u8]) -> Option<()> {
        let last = address.checked_add(room.len().checked_sub(1)?).filter(|_| address >= LOWEST_ADDRESS)?;
        for page in address / PAGE..=last / PAGE {
            self.0 = Some((self.0 == Some(page) || is_readable(address.max(page * PAGE))).then_some(page)?);
        }
        // SAFETY: the kernel has just read each of these pages.
        unsafe { room.as_mut_ptr().copy_from(address as *const u8, room.len()) };
        Some(())
    }
}
