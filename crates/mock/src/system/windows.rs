//! What the mock needs of Windows.

use clmux_os::{module_path, modules, wide};
use std::ffi::CString;
use std::path::{Path, PathBuf};
use std::ptr::null;
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleW, GetProcAddress};
use windows_sys::Win32::System::Memory::*;

/// The loader's export of this name.
pub fn global(name: &str) -> usize {
    let name = CString::new(name).unwrap_or_default();
    // SAFETY: both names end in a NUL.
    let function =
        unsafe { GetProcAddress(GetModuleHandleW(wide("OpenCL.dll").as_ptr()), name.as_ptr().cast()) };
    function.map_or(0, |function| function as usize)
}

pub fn own_path() -> PathBuf {
    let own = modules().into_iter().filter(|module| *module < own_path as *const () as usize).max();
    module_path(own.unwrap_or_default())
}

pub fn is_loaded(path: &str) -> bool {
    modules().into_iter().any(|module| module_path(module) == Path::new(path))
}

/// The end of a new page, after which nothing can be read.
pub fn before_closed_page() -> usize {
    const PAGE: usize = 4096;
    // SAFETY: both pages are new.
    unsafe {
        VirtualAlloc(
            VirtualAlloc(null(), 2 * PAGE, MEM_RESERVE, PAGE_NOACCESS),
            PAGE,
            MEM_COMMIT,
            PAGE_READWRITE,
        ) as usize
            + PAGE
    }
}
