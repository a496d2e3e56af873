//! A part of a file mapped for writing. What is copied into it is in the file at once, whatever becomes
//! of the process. Windows lets nobody shorten such a file, so no mapping is ever cut.

use clmux_os::{About, FileExt, Identity};
use std::fs::File;
use std::io::{Error, Result};
use std::ops::Range;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::ptr::null;
use windows_sys::Win32::Storage::FileSystem::*;
use windows_sys::Win32::System::IO::OVERLAPPED;
use windows_sys::Win32::System::Memory::*;

/// A view starts at a multiple of this.
const GRANULE: u64 = 64 << 10;

pub struct Mapping {
    file: Identity,
    address: usize,
    range: Range<u64>,
}

/// Whether the file is on a local disk, where all processes see one copy of a page.
pub fn is_coherent(file: &File) -> bool {
    let mut facts = FILE_REMOTE_PROTOCOL_INFO::default();
    let size = size_of_val(&facts) as u32;
    // SAFETY: the facts are writable. Only a file on another machine has them.
    unsafe {
        GetFileInformationByHandleEx(
            file.as_raw_handle(),
            FileRemoteProtocolInfo,
            (&raw mut facts).cast(),
            size,
        ) == 0
    }
}

/// Runs `work` while no other process that asks the same may.
pub fn exclusively<T>(file: &File, work: impl FnOnce() -> Result<T>) -> Result<T> {
    // A lock keeps readers out too, so it covers one byte that no file has.
    let mut place = OVERLAPPED::default();
    place.Anonymous.Anonymous.OffsetHigh = 1 << 30;
    // SAFETY: the handle is open, and the place outlives both calls, which return when they are done.
    unsafe {
        LockFileEx(file.as_raw_handle(), LOCKFILE_EXCLUSIVE_LOCK, 0, 1, 0, &mut place);
        let result = work();
        UnlockFileEx(file.as_raw_handle(), 0, 1, 0, &mut place);
        result
    }
}

/// Writes `count` blanks between two texts.
pub fn write_blanks(file: &File, offset: u64, before: &[u8], count: usize, after: &[u8]) -> Result<()> {
    file.write_all_at(&[before, &vec![b' '; count], after].concat(), offset)
}

impl Mapping {
    /// Maps at least `range`, which the file covers. A view cannot reach past the file's end.
    pub fn new(file: &File, about: &About, range: Range<u64>) -> Result<Self> {
        let range = range.start / GRANULE * GRANULE..range.end;
        let (high, low, length) =
            ((range.start >> 32) as u32, range.start as u32, (range.end - range.start) as usize);
        // SAFETY: this makes a new view, which keeps its section alive after the handle is closed.
        let view = unsafe {
            let section = CreateFileMappingW(file.as_raw_handle(), null(), PAGE_READWRITE, 0, 0, null());
            if section.is_null() {
                return Err(Error::last_os_error());
            }
            let section = OwnedHandle::from_raw_handle(section);
            let view = MapViewOfFile(section.as_raw_handle(), FILE_MAP_WRITE, high, low, length).Value;
            if view.is_null() { Err(Error::last_os_error()) } else { Ok(view) }
        };
        Ok(Self { file: about.identity, address: view? as usize, range })
    }

    pub fn guard(&mut self, _: &File, _: u64) -> Result<()> {
        Ok(())
    }

    #[inline]
    pub fn was_cut(&self) -> bool {
        false
    }

    pub fn set_space_aside(&self, _: &File) {}

    pub fn is_of(&self, about: &About) -> bool {
        self.file == about.identity
    }

    /// Whether it maps this part of this file.
    pub fn serves(&self, about: &About, range: &Range<u64>) -> bool {
        self.is_of(about) && self.covers(range)
    }

    #[inline]
    fn covers(&self, range: &Range<u64>) -> bool {
        self.range.start <= range.start && range.end <= self.range.end
    }

    /// Copies `bytes` to this place within the file, if the mapping covers it.
    #[inline]
    pub fn put(&mut self, offset: u64, bytes: &[u8], at_once: bool) -> bool {
        self.covers(&(offset..offset + bytes.len() as u64)) && {
            // SAFETY: the target lies in the view, which `bytes` does not.
            unsafe {
                crate::sys::memory::put(
                    (self.address + (offset - self.range.start) as usize) as *mut u8,
                    bytes,
                    at_once,
                )
            };
            true
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the view is ours, and nothing refers into it.
        unsafe { UnmapViewOfFile(MEMORY_MAPPED_VIEW_ADDRESS { Value: self.address as *mut _ }) };
    }
}
