//! Writes to a stream or a file.

use clmux_os::{About, about, create_private};
use std::fs::File;
use std::io::{Error, ErrorKind, Result, Write};
use std::mem::ManuallyDrop;
use std::os::windows::io::{AsRawHandle, FromRawHandle, RawHandle};
use std::path::Path;
use windows_sys::Win32::Foundation::INVALID_HANDLE_VALUE;
use windows_sys::Win32::Storage::FileSystem::*;
use windows_sys::Win32::System::Console::*;

/// A standard stream is looked up at each use, since a program may redirect it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Descriptor {
    Standard(STD_HANDLE),
    Own(usize),
}

pub const STDOUT: Descriptor = Descriptor::Standard(STD_OUTPUT_HANDLE);

impl Descriptor {
    fn file(self) -> Option<ManuallyDrop<File>> {
        // SAFETY: `ManuallyDrop` keeps the handle open; a closed one only gives errors.
        unsafe {
            let handle = match self {
                Self::Standard(stream) => GetStdHandle(stream),
                Self::Own(handle) => handle as RawHandle,
            };
            (!handle.is_null() && handle != INVALID_HANDLE_VALUE)
                .then(|| ManuallyDrop::new(File::from_raw_handle(handle)))
        }
    }
}

/// A program with windows has none.
pub fn stderr() -> Option<Descriptor> {
    Some(Descriptor::Standard(STD_ERROR_HANDLE)).filter(|stream| stream.file().is_some())
}

/// A write raises no signal here.
pub fn without_signals<T>(write: impl FnOnce() -> Result<T>) -> Result<T> {
    write()
}

fn console_mode(file: &File) -> Option<CONSOLE_MODE> {
    let mut mode = 0;
    // SAFETY: the mode is writable.
    (unsafe { GetConsoleMode(file.as_raw_handle(), &mut mode) } != 0).then_some(mode)
}

pub fn write_all(stream: Descriptor, bytes: &[u8]) -> Result<()> {
    let mut file = stream.file().ok_or(ErrorKind::NotFound)?;
    if bytes.is_ascii() || console_mode(&file).is_none() {
        return file.write_all(bytes);
    }
    // A console would take bytes to be in its code page.
    let text: Vec<u16> = String::from_utf8_lossy(bytes).encode_utf16().collect();
    // SAFETY: the text is that long, and the count is writable.
    let is_written = unsafe {
        WriteConsoleW(file.as_raw_handle(), text.as_ptr(), text.len() as u32, &mut 0, std::ptr::null())
    };
    if is_written != 0 { Ok(()) } else { Err(Error::last_os_error()) }
}

pub fn to_stderr(bytes: &[u8]) {
    stderr().map(|stream| write_all(stream, bytes));
}

/// What a descriptor leads to.
pub fn describe(stream: Descriptor) -> Option<About> {
    about(&*stream.file()?).ok()
}

/// Whether a write is not split by another thread's.
pub fn is_plain_file(stream: Descriptor) -> bool {
    describe(stream).is_some_and(|file| file.is_file)
}

/// Whether it is a console that shows colours.
pub fn is_terminal(stream: Descriptor) -> bool {
    stream
        .file()
        .and_then(|file| console_mode(&file))
        .is_some_and(|mode| mode & ENABLE_VIRTUAL_TERMINAL_PROCESSING != 0)
}

pub fn descriptor(file: &File) -> Descriptor {
    Descriptor::Own(file.as_raw_handle() as usize)
}

/// Opens a file, which is private if it is new.
pub fn open_file(path: &Path, is_regular: bool) -> Result<File> {
    let existing = || File::options().read(is_regular).write(true).open(path);
    if is_regular { create_private(path).or_else(|error| existing().map_err(|_| error)) } else { existing() }
}

/// The same file, to which each write appends if that is wanted. No handle is in a program's way here.
pub fn moved_aside(file: File, appends: bool) -> File {
    if !appends {
        return file;
    }
    let access = FILE_GENERIC_WRITE & !FILE_WRITE_DATA | FILE_READ_ATTRIBUTES;
    // SAFETY: the old handle is open, and the `File` owns the new one.
    unsafe {
        let handle = ReOpenFile(
            file.as_raw_handle(),
            access,
            FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
            0,
        );
        if handle == INVALID_HANDLE_VALUE { file } else { File::from_raw_handle(handle) }
    }
}
