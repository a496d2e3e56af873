//! The little of libc that the module uses. Its copy of libc is not the program's, and has its own `errno`.

use alloc::borrow::ToOwned;
use alloc::ffi::CString;
use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int, c_long, c_ulong, c_void};

#[link(name = "c")]
unsafe extern "C" {
    pub static environ: *mut *const c_char;
    pub safe fn pthread_self() -> usize;
    pub safe fn getauxval(key: c_ulong) -> c_ulong;
    pub fn execve(path: *const c_char, arguments: *const *const c_char, variables: *const *const c_char);
    fn getenv(name: *const c_char) -> *const c_char;
    fn realpath(path: *const c_char, buffer: *mut c_char) -> *mut c_char;
    fn dladdr(address: *const c_void, info: *mut [*const c_char; 4]) -> c_int;
    fn memmem(bytes: *const u8, length: usize, wanted: *const u8, wanted_length: usize) -> *const u8;
    fn free(memory: *mut c_void);
    fn fopen(path: *const c_char, mode: *const c_char) -> *mut c_void;
    fn fseek(file: *mut c_void, offset: c_long, whence: c_int) -> c_int;
    fn fread(buffer: *mut u8, size: usize, count: usize, file: *mut c_void) -> usize;
    fn fwrite(bytes: *const u8, size: usize, count: usize, file: *mut c_void) -> usize;
    fn fclose(file: *mut c_void) -> c_int;
    fn write(fd: c_int, bytes: *const c_void, length: usize) -> isize;
}

/// Joins parts of C strings.
pub fn joined(parts: &[&[u8]]) -> CString {
    CString::new(parts.concat()).unwrap_or_default()
}

/// A path's folder, with its last slash, and its file name.
pub fn split(path: &CStr) -> (&[u8], &[u8]) {
    let path = path.to_bytes();
    path.split_at(path.iter().rposition(|byte| *byte == b'/').map_or(0, |slash| slash + 1))
}

pub fn variable(name: &str) -> Option<CString> {
    // SAFETY: the name is a C string, and so is the value if there is one.
    unsafe {
        getenv(joined(&[name.as_bytes()]).as_ptr()).as_ref().map(|value| CStr::from_ptr(value).to_owned())
    }
}

/// The path with no links in it, if it leads anywhere.
pub fn real_path(path: &CStr) -> Option<CString> {
    // SAFETY: the result is NULL or a C string that is ours to free.
    unsafe {
        let real = core::ptr::NonNull::new(realpath(path.as_ptr(), core::ptr::null_mut()))?.as_ptr();
        let copy = CStr::from_ptr(real).to_owned();
        free(real.cast());
        Some(copy)
    }
}

pub fn own_path() -> &'static CStr {
    let mut info = [c"".as_ptr(); 4];
    // SAFETY: `Dl_info` is four pointers, of which the first is the path. The module is never unloaded.
    unsafe {
        dladdr(own_path as *const c_void, &mut info);
        CStr::from_ptr(info[0])
    }
}

pub fn to_stderr(bytes: &[u8]) {
    // SAFETY: the slice is valid.
    unsafe { write(2, bytes.as_ptr().cast(), bytes.len()) };
}

pub struct File(*mut c_void);

impl File {
    fn with_mode(path: &CStr, mode: &CStr) -> Option<Self> {
        // SAFETY: both are C strings.
        let file = unsafe { fopen(path.as_ptr(), mode.as_ptr()) };
        (!file.is_null()).then(|| Self(file))
    }

    /// In the mode, `c` keeps a thread from being cancelled here, and `e` closes the file on `exec`.
    pub fn open(path: &CStr) -> Option<Self> {
        Self::with_mode(path, c"rce")
    }

    /// Appends to a file that exists.
    pub fn append(path: &CStr, bytes: &[u8]) {
        if let Some(file) = real_path(path).and_then(|path| Self::with_mode(&path, c"ace")) {
            // SAFETY: the file is open, and the slice is valid.
            unsafe { fwrite(bytes.as_ptr(), 1, bytes.len(), file.0) };
        }
    }

    /// Up to `length` bytes from `offset` on.
    pub fn read(&self, offset: usize, length: usize) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(length);
        // SAFETY: the file is open, and `fread` says how much of the room it has filled.
        unsafe {
            if fseek(self.0, offset as c_long, 0) == 0 {
                let count = fread(bytes.as_mut_ptr(), 1, length, self.0);
                bytes.set_len(count);
            }
        }
        bytes
    }
}

pub fn file_contains(path: &CStr, wanted: &str) -> bool {
    const STEP: usize = 64 << 10;
    let Some(file) = File::open(path) else { return false };
    let parts = (0..).step_by(STEP).map(|offset| file.read(offset, STEP + wanted.len()));
    // SAFETY: both slices are valid.
    let has_it = |part: Vec<u8>| unsafe {
        !memmem(part.as_ptr(), part.len(), wanted.as_ptr(), wanted.len()).is_null()
    };
    parts.take_while(|part| !part.is_empty()).any(has_it)
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the file is open.
        unsafe { fclose(self.0) };
    }
}

/// What `std` would have supplied.
#[cfg(module)]
mod runtime {
    use core::alloc::{GlobalAlloc, Layout};

    unsafe extern "C" {
        safe fn aligned_alloc(alignment: usize, size: usize) -> *mut u8;
        safe fn abort() -> !;
    }

    #[global_allocator]
    static HEAP: Heap = Heap;
    struct Heap;

    // SAFETY: libc's functions do what the trait asks for.
    unsafe impl GlobalAlloc for Heap {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            aligned_alloc(layout.align(), layout.pad_to_align().size())
        }

        unsafe fn dealloc(&self, memory: *mut u8, _: Layout) {
            // SAFETY: the memory came from `alloc`.
            unsafe { super::free(memory.cast()) }
        }
    }

    #[panic_handler]
    fn panic(_: &core::panic::PanicInfo) -> ! {
        abort()
    }

    /// `alloc` comes compiled for unwinding, and names these two. Nothing calls them.
    #[unsafe(no_mangle)]
    extern "C" fn rust_eh_personality() {}
    #[unsafe(no_mangle)]
    extern "C" fn _Unwind_Resume() {}
}
