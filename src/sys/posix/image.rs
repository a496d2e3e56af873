//! The dynamic linker's list of programs and libraries.

use crate::sys::image::Image;
use std::ffi::CString;

#[cfg(elf)]
mod elf;
#[cfg(not(elf))]
mod mach_o;

#[cfg(elf)]
use elf as format;
pub(super) use format::all;
#[cfg(not(elf))]
use mach_o as format;

#[cfg_attr(linux, allow(dead_code, reason = "the kernel and glibc say the same"))]
pub(super) struct Loaded {
    pub image: Image,
    /// The program's may be empty.
    pub file: CString,
    /// What has been added to the file's own addresses.
    pub shift: usize,
}

impl Image {
    /// The image that holds `address`, among those in this library's namespace.
    pub fn holding(address: usize) -> Option<Self> {
        all().into_iter().map(|loaded| loaded.image).find(|image| image.contains(address))
    }
}

/// Whether `address` is in this library's own code.
pub fn is_ours(address: usize) -> bool {
    format::own_code().contains(&address)
}
