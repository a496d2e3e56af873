//! The back end for Windows.

pub(super) mod clock;
pub mod exit;
pub(super) mod image;
pub(super) mod library;
pub mod mapping;
pub(super) mod memory;
pub mod output;
pub(super) mod signals;
pub(super) mod stack;

pub use super::absent::{audit, dry_run, elf, lent_stack};
pub use clmux_os::is_elevated as is_privileged;
pub use exit::ThreadEnd;

use std::path::Path;
use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::System::Threading::{GetCurrentThread, GetCurrentThreadId, GetThreadDescription};

/// Files have no numbered owners here.
pub fn user_id() -> u32 {
    0
}

#[inline]
pub fn thread_id() -> u32 {
    // SAFETY: it has no preconditions.
    unsafe { GetCurrentThreadId() }
}

/// A number for this thread that needs no system call. It is never zero.
#[inline]
pub fn thread_token() -> usize {
    thread_id() as usize
}

/// The description that the program has given to this thread, or else the program's name.
pub fn thread_name() -> Vec<u8> {
    let mut text = std::ptr::null_mut();
    // SAFETY: on success the text ends in a NUL, and is ours to free.
    let name = unsafe {
        (GetThreadDescription(GetCurrentThread(), &mut text) >= 0).then(|| {
            let name = String::from_utf16_lossy(std::slice::from_raw_parts(text, libc::wcslen(text)));
            LocalFree(text.cast());
            name
        })
    };
    name.filter(|name| !name.is_empty()).map_or_else(process_name, String::into_bytes)
}

pub fn process_name() -> Vec<u8> {
    std::env::current_exe().unwrap_or_default().file_stem().unwrap_or_default().as_encoded_bytes().into()
}

/// Runs `work` on a new thread. Says whether there is such a thread.
pub fn spawn_quietly(work: fn()) -> bool {
    !exit::has_ended_threads() && std::thread::Builder::new().name("clmux".into()).spawn(work).is_ok()
}

/// Nothing cancels a thread here.
pub struct Uncancellable(());

impl Uncancellable {
    pub fn new() -> Self {
        Self(())
    }
}

/// There is no `fork`, so each process is of the first generation.
pub mod fork {
    pub const FIRST: u32 = 1;

    #[inline]
    pub fn generation() -> u32 {
        FIRST
    }

    pub fn has_happened() -> bool {
        false
    }

    pub fn watch() {}
}

/// ThreadSanitizer does not exist here.
pub mod sanitizer {
    pub fn acquire<T>(_: &T) {}

    pub fn release<T>(_: &T) {}
}

/// Only the stand-in for another loader searches for libraries, and Windows has no prefixes.
pub mod search {
    use super::{Path, library::Library};
    use std::path::PathBuf;

    pub fn folders(_: Library) -> (Vec<PathBuf>, Vec<PathBuf>) {
        Default::default()
    }

    pub fn find(_: &std::ffi::OsStr, _: Library) -> Vec<PathBuf> {
        Vec::new()
    }

    pub fn prefix_of(_: &Path) -> Option<PathBuf> {
        None
    }
}

/// The command answers no questions here, so a caller is shown as a file and an offset.
pub mod socket {
    pub fn ask(_: &super::Path, _: &[u8], _: std::time::Duration) -> std::io::Result<Vec<u8>> {
        Err(std::io::ErrorKind::Unsupported.into())
    }
}
