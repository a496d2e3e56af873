//! The programs and libraries that are mapped into the process.

use super::memory::{is_code, region};
use crate::sys::image::Image;
use windows_sys::Win32::System::Memory::{MEM_COMMIT, MEM_IMAGE};

unsafe extern "C" {
    /// This library's first byte, which the linker defines.
    safe static __ImageBase: u8;
}

pub(super) fn own_base() -> usize {
    &raw const __ImageBase as usize
}

impl Image {
    pub fn holding(address: usize) -> Option<Self> {
        let base = region(address).filter(|region| region.Type == MEM_IMAGE)?.AllocationBase;
        let regions = std::iter::successors(region(base as usize), |last| {
            region(last.BaseAddress as usize + last.RegionSize)
        });
        let own = regions
            .take_while(|region| region.AllocationBase == base)
            .filter(|region| region.State == MEM_COMMIT);
        let segments = own.map(|region| {
            (region.BaseAddress as usize..region.BaseAddress as usize + region.RegionSize, is_code(&region))
        });
        Some(Self { segments: segments.collect() })
    }
}

/// Whether `address` is in this library.
pub fn is_ours(address: usize) -> bool {
    // Where the old header says where the new one is, and where that has the image's size.
    const NEW_HEADER: usize = 0x3c;
    const SIZE: usize = 0x50;
    // SAFETY: both headers are mapped, and have these members in both word sizes.
    let number = |offset: usize| unsafe { ((own_base() + offset) as *const u32).read_unaligned() } as usize;
    address.wrapping_sub(own_base()) < number(number(NEW_HEADER) + SIZE)
}
