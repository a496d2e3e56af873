//! What stands in for `sys::linux` on another kernel.

pub use crate::sys::absent::elf;
use crate::sys::{Uncancellable, posix::image};
use std::cell::Cell;
use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// POSIX has no numbers for threads, so they are counted as they first ask.
pub fn thread_id() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    thread_local!(static ID: Cell<u32> = const { Cell::new(0) });
    if ID.get() == 0 {
        ID.set(NEXT.fetch_add(1, Relaxed));
    }
    ID.get()
}

pub fn thread_name() -> Vec<u8> {
    let mut name = [0u8; 64];
    // SAFETY: the buffer has that much room.
    unsafe { libc::pthread_getname_np(libc::pthread_self(), name.as_mut_ptr().cast(), name.len()) };
    crate::api::query::until_nul(&name).into()
}

pub fn process_name() -> Vec<u8> {
    std::env::current_exe().unwrap_or_default().file_name().unwrap_or_default().as_encoded_bytes().into()
}

/// Has the kernel copy one byte into a pipe. With no descriptor left, the program's pointer is believed.
pub fn is_readable(address: usize) -> bool {
    let _cancel = Uncancellable::new();
    let Ok((_reader, writer)) = std::io::pipe() else { return true };
    // SAFETY: the kernel checks the address.
    let written = unsafe { libc::write(writer.as_raw_fd(), address as *const _, 1) };
    written == 1 || std::io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT)
}

pub fn is_counter_steady() -> bool {
    false
}

/// The fork handler has to do.
pub unsafe fn wipe_on_fork(_: *mut u8, _: usize) {}

pub fn write(fd: i32, bytes: &[u8]) -> isize {
    let _cancel = Uncancellable::new();
    // SAFETY: the buffer is valid.
    unsafe { libc::write(fd, bytes.as_ptr().cast(), bytes.len()) }
}

/// No file system is known to be, so a trace gets a `write` for each call.
pub fn is_coherent(_: &File) -> bool {
    false
}

pub fn set_space_aside(_: &File, _: &Range<u64>) {}

/// A run of code in a program or a library.
pub struct Code {
    pub range: Range<usize>,
    pub file: Vec<u8>,
    shift: usize,
}

impl Code {
    /// What has been added to the file's own addresses.
    pub fn shift(&self) -> usize {
        self.shift
    }
}

/// The code of each image. This takes the dynamic linker's lock.
pub fn code() -> Vec<Code> {
    let program = std::env::current_exe().unwrap_or_default().into_os_string().into_encoded_bytes();
    let runs = |image::Loaded { image, file, shift }| {
        let file = if file.is_empty() { program.clone() } else { file.into_bytes() };
        let code = image.segments.into_iter().filter(|(_, is_code)| *is_code);
        code.map(move |(range, _)| Code { range, file: file.clone(), shift })
    };
    image::all().into_iter().flat_map(runs).collect()
}
