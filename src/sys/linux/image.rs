//! The programs and libraries that are mapped into the process, and which of them the caller is in.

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
    fn _Unwind_Backtrace(
        visit: extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        state: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
}

/// Whether `address` is in this library's own code.
pub fn is_ours(address: usize) -> bool {
    (&raw const super::elf::__ehdr_start as usize..&raw const etext as usize).contains(&address)
}

/// The innermost return address on this thread's stack that `wanted` accepts.
pub fn find_caller(wanted: &dyn Fn(usize) -> bool) -> Option<usize> {
    type Search<'a> = (&'a dyn Fn(usize) -> bool, Option<usize>);
    extern "C" fn visit(frame: *mut c_void, search: *mut c_void) -> c_int {
        const GO_ON: c_int = 0;
        const STOP: c_int = 5;
        // SAFETY: the unwinder passes a valid frame, and `search` is the pair below.
        let (address, (wanted, found)) = unsafe { (_Unwind_GetIP(frame), &mut *search.cast::<Search>()) };
        *found = Some(address).filter(|address| wanted(*address));
        if found.is_some() { STOP } else { GO_ON }
    }
    let mut search: Search = (wanted, None);
    // SAFETY: `visit` matches the callback's type, and `search` outlives the call.
    unsafe { _Unwind_Backtrace(visit, (&raw mut search).cast()) };
    search.1
}

/// The return address of the call that led into this library.
pub fn caller() -> Option<usize> {
    find_caller(&|address| !is_ours(address))
}

/// A call's place as `file+0xoffset`, which `addr2line` takes, and its function if that is exported.
pub fn describe_call(return_address: usize) -> String {
    const WANT_LINK_MAP: c_int = 2;
    let address = return_address - 1;
    // SAFETY: `dladdr1` fills in the zeroed description and the map, which starts with the load offset.
    unsafe {
        let (mut info, mut map) = (std::mem::zeroed::<libc::Dl_info>(), std::ptr::null_mut());
        if libc::dladdr1(address as *const _, &mut info, &mut map, WANT_LINK_MAP) == 0
            || info.dli_fname.is_null()
        {
            return format!("{address:#x}");
        }
        let text = |name| crate::text::Shown(std::ffi::CStr::from_ptr(name).to_bytes());
        let function =
            if info.dli_sname.is_null() { String::new() } else { format!(" ({})", text(info.dli_sname)) };
        format!("{}+{:#x}{function}", text(info.dli_fname), address - *map.cast::<usize>())
    }
}
