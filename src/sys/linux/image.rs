//! The programs and libraries that are mapped into the process.

use std::ffi::{c_int, c_void};
use std::ops::Range;

/// Where one program or library lies in memory.
#[derive(Clone, Debug, Default)]
pub struct Image {
    segments: Vec<(Range<usize>, bool)>,
}

impl Image {
    /// The image that holds `address`, among those in this library's namespace.
    pub fn holding(address: usize) -> Option<Self> {
        unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
            // SAFETY: the dynamic linker passes a valid description, and `search` is the pair below.
            let (info, (address, found)) = unsafe { (&*info, &mut *search.cast::<(usize, Option<Image>)>()) };
            // SAFETY: the description gives the number of its program headers.
            let headers = unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
            let segments = headers.iter().filter(|header| header.p_type == libc::PT_LOAD).map(|header| {
                let start = info.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
                (start..start + header.p_memsz as usize, header.p_flags & libc::PF_X != 0)
            });
            if segments.clone().any(|(range, _)| range.contains(address)) {
                *found = Some(Image { segments: segments.collect() });
            }
            found.is_some().into()
        }
        let mut search = (address, None::<Image>);
        // SAFETY: `visit` matches the callback's type, and `search` outlives the call.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
        search.1
    }

    pub fn contains(&self, address: usize) -> bool {
        self.segments.iter().any(|(range, _)| range.contains(&address))
    }

    pub fn has_code_at(&self, address: usize) -> bool {
        self.segments.iter().any(|(range, is_code)| *is_code && range.contains(&address))
    }
}

unsafe extern "C" {
    // The linker defines this at the end of this library's code.
    static etext: u8;
}

/// Whether `address` is in this library's own code.
pub fn is_ours(address: usize) -> bool {
    (&raw const super::elf::__ehdr_start as usize..&raw const etext as usize).contains(&address)
}
