//! Reads words of foreign memory, and asks whether an address can be read or run without a fault.

use super::image::Image;

/// Nothing is mapped below this address, so a smaller handle is NULL or a number.
pub const LOWEST_ADDRESS: usize = 4096;

/// The smallest page size. Two addresses in one such block are readable together.
pub const PAGE: usize = 4096;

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

/// Zeroed memory straight from the kernel, or NULL. Safe in a signal handler.
pub fn new_pages(size: usize) -> *mut u8 {
    let (protection, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: this makes a new mapping.
    let pages = unsafe { libc::mmap(std::ptr::null_mut(), size, protection, flags, -1, 0) };
    if pages == libc::MAP_FAILED { std::ptr::null_mut() } else { pages.cast() }
}

/// Where the first NUL is. Unlike a search in Rust, this looks at no byte after it as far as valgrind can tell.
pub fn find_nul(bytes: &[u8]) -> Option<usize> {
    // SAFETY: no more is read than the slice has.
    Some(unsafe { libc::strnlen(bytes.as_ptr().cast(), bytes.len()) }).filter(|at| *at < bytes.len())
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

/// Whether `address` may be code. Where `/proc` is hidden, all that is readable outside an image may be.
///
/// The kernel is asked before the dynamic linker, whose lock a forked child may have inherited shut.
pub fn may_be_code(address: usize) -> bool {
    match &super::stack::code()[..] {
        [] => {
            Image::holding(address).map_or_else(|| is_readable(address), |image| image.has_code_at(address))
        }
        code => code.iter().any(|code| code.range.contains(&address)),
    }
}
