//! Paths and files, on top of the few calls in `system`.

use crate::system;
use alloc::ffi::CString;
use alloc::vec::Vec;
use alloc::{format, vec};
use core::ffi::{CStr, c_int, c_long};

const CLOSE_ON_EXEC: c_int = 0o2000000;
const ONLY_THE_PATH: c_int = 0o10000000;
const APPEND: c_int = 0o2001;

/// Joins parts of C strings.
pub fn joined(parts: &[&[u8]]) -> CString {
    CString::new(parts.concat()).unwrap_or_default()
}

/// A path's folder, with its last slash, and its file name.
pub fn split(path: &CStr) -> (&[u8], &[u8]) {
    let path = path.to_bytes();
    path.split_at(path.iter().rposition(|byte| *byte == b'/').map_or(0, |slash| slash + 1))
}

/// The path with no links in it, if it leads anywhere. Where there is no `/proc`, it stays as it is.
pub fn real_path(path: &CStr) -> Option<CString> {
    let file = File::with_flags(path, ONLY_THE_PATH)?;
    let (link, mut real) = (joined(&[format!("/proc/self/fd/{}", file.0).as_bytes()]), vec![0; 4096]);
    // SAFETY: the link is a C string, and the buffer has that much room.
    let length = unsafe { system::readlink(link.as_ptr(), real.as_mut_ptr(), real.len()) };
    Some(real.get(..length as usize).map_or(path.into(), |real| joined(&[real])))
}

pub fn write(fd: c_int, bytes: &[u8]) {
    // SAFETY: the slice is valid.
    unsafe { system::write(fd, bytes.as_ptr(), bytes.len()) };
}

/// Whether a library has this text near its start, which is where a loader, being small, has all of its own.
pub fn has_mark(path: &CStr, mark: &str) -> bool {
    File::open(path).is_some_and(|file| file.contains(mark, 4 << 20))
}

pub struct File(c_int);

impl File {
    fn with_flags(path: &CStr, flags: c_int) -> Option<Self> {
        // SAFETY: the path is a C string, and no file is created.
        let fd = unsafe { system::open(path.as_ptr(), flags | CLOSE_ON_EXEC) };
        (fd >= 0).then(|| Self(fd))
    }

    pub fn open(path: &CStr) -> Option<Self> {
        Self::with_flags(path, 0)
    }

    /// Appends to a file that exists.
    pub fn append(path: &CStr, bytes: &[u8]) {
        Self::with_flags(path, APPEND).inspect(|file| write(file.0, bytes));
    }

    /// Up to `length` bytes from `offset` on.
    pub fn read(&self, offset: usize, length: usize) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(length);
        // SAFETY: the vector has that much room, and `pread` says how much of it is filled.
        unsafe {
            let count = system::pread(self.0, bytes.as_mut_ptr(), length, offset as c_long);
            bytes.set_len(count.max(0) as usize);
        }
        bytes
    }

    /// Whether `text` starts within the first `limit` bytes.
    pub fn contains(&self, text: &str, limit: usize) -> bool {
        const STEP: usize = 64 << 10;
        let text = text.as_bytes();
        let parts = (0..limit).step_by(STEP).map(|offset| self.read(offset, STEP + text.len()));
        let has_it = |part: Vec<u8>| {
            (0..part.len()).any(|at| Some(&part[at]) == text.first() && part[at..].starts_with(text))
        };
        parts.take_while(|part| !part.is_empty()).any(has_it)
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is this file's own.
        unsafe { system::close(self.0) };
    }
}
