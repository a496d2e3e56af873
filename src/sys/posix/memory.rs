//! New pages, and whether an address can be read or run without a fault.

pub use super::kernel::is_readable;
use crate::sys::image::Image;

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

/// Whether `address` may be code. Without `/proc`, all that is readable outside an image may be.
///
/// The kernel is asked before the dynamic linker, whose lock a forked child may have inherited shut.
pub fn may_be_code(address: usize) -> bool {
    // Only Linux lists the code that is in no image.
    match &cfg!(linux).then(super::stack::code).unwrap_or_default()[..] {
        [] => {
            Image::holding(address).map_or_else(|| is_readable(address), |image| image.has_code_at(address))
        }
        code => code.iter().any(|code| code.range.contains(&address)),
    }
}
