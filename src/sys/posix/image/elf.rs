//! The list on every system but Apple's.

use super::{Image, Loaded};
use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;

pub fn all() -> Vec<Loaded> {
    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, all: *mut c_void) -> c_int {
        const LOAD: u32 = 1;
        const RUNS: u32 = 1;
        // SAFETY: the dynamic linker passes a valid description, with the number of its program headers and NULL or a
        // C string as its name. `all` is the list below.
        let (info, headers, file, all) = unsafe {
            let info = &*info;
            let headers = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            let file = if info.dlpi_name.is_null() { c"" } else { CStr::from_ptr(info.dlpi_name) };
            (info, headers, file, &mut *all.cast::<Vec<Loaded>>())
        };
        let shift = info.dlpi_addr as usize;
        let segments = headers.iter().filter(|header| header.p_type == LOAD).map(|header| {
            let start = shift.wrapping_add(header.p_vaddr as usize);
            (start..start + header.p_memsz as usize, header.p_flags & RUNS != 0)
        });
        all.push(Loaded { image: Image { segments: segments.collect() }, file: file.into(), shift });
        0
    }
    let mut all = Vec::new();
    // SAFETY: `visit` matches the callback's type, and the list outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut all).cast()) };
    all
}

pub fn own_code() -> Range<usize> {
    // The linker defines these. In `libOpenCL.a` they are private, and enclose our code but not the program's.
    unsafe extern "C" {
        static __executable_start: u8;
        static etext: u8;
    }
    &raw const __executable_start as usize..&raw const etext as usize
}
