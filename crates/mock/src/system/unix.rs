//! What the mock needs of Unix.

use std::ffi::{CStr, CString, OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: i32) -> usize;
    fn dlsym(handle: usize, name: *const c_char) -> usize;
    fn getpagesize() -> i32;
    fn mmap(address: usize, size: usize, protection: i32, flags: i32, fd: i32, offset: isize) -> usize;
    fn mprotect(address: usize, size: usize, protection: i32) -> i32;
}

/// What `name` means in the program: under a loader, that loader's export.
pub fn global(name: &str) -> usize {
    let name = CString::new(name).unwrap_or_default();
    // SAFETY: the name is a C string. Handle 0 searches the program first.
    unsafe { dlsym(0, name.as_ptr()) }
}

pub fn own_path() -> PathBuf {
    unsafe extern "C" {
        fn dladdr(address: *const c_void, info: *mut [*const c_char; 4]) -> i32;
    }
    let mut info = [c"".as_ptr(); 4];
    // SAFETY: `Dl_info` is four pointers, of which the first is the path.
    let path = unsafe {
        dladdr(own_path as *const c_void, &mut info);
        CStr::from_ptr(info[0])
    };
    OsStr::from_bytes(path.to_bytes()).into()
}

pub fn is_loaded(path: &str) -> bool {
    const LAZY_AND_NO_LOAD: i32 = 1 | 4;
    // SAFETY: the path is a C string, and nothing is loaded.
    CString::new(path).is_ok_and(|path| unsafe { dlopen(path.as_ptr(), LAZY_AND_NO_LOAD) } != 0)
}

/// The end of a new page, after which nothing can be read.
pub fn before_closed_page() -> usize {
    const READ_WRITE: i32 = 3;
    const PRIVATE_ANONYMOUS: i32 = 0x22;
    // SAFETY: both pages are new.
    unsafe {
        let page = getpagesize() as usize;
        let end = mmap(0, 2 * page, READ_WRITE, PRIVATE_ANONYMOUS, -1, 0) + page;
        mprotect(end, page, 0);
        end
    }
}
