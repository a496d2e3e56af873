//! A part of a file mapped for writing. What is copied into it is in the file at once, whatever becomes
//! of the process.

pub use super::kernel::is_coherent;
use crate::sys::published::Chain;
use clmux_os::{About, Identity};
use std::fs::File;
use std::io::{Error, ErrorKind, IoSlice, Result};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::*};

// On a 32-bit glibc or Android, the plain names take short offsets.
#[cfg(not(any(target_env = "gnu", target_os = "android")))]
use libc::{mmap, pwritev};
#[cfg(any(target_env = "gnu", target_os = "android"))]
use libc::{mmap64 as mmap, pwritev64 as pwritev};

/// Where a mapping is, for the signal handler. One that is not in use has no length.
#[derive(Default)]
struct Place {
    address: AtomicUsize,
    length: AtomicUsize,
    was_cut: AtomicBool,
}

static PLACES: Chain<Place> = Chain::new();

/// What a witness page holds for as long as the file has not been cut below it. No text has these bytes.
const WITNESS: u64 = 0xfe00_ff01_fd02_fc03;

/// A mapping reaches this far past the part that is asked for, so that it still serves when the file has grown.
const AHEAD: u64 = 4 << 20;

pub struct Mapping {
    file: Identity,
    pages: Pages,
    range: Range<u64>,
    /// A private copy of one page of the file. Truncation discards it, even if another process then makes the file as
    /// long as it was, so that no fault gives the truncation away.
    witness: Option<Pages>,
}

/// Runs `work` while no other process that asks the same may.
pub fn exclusively<T>(file: &File, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let set = |kind| {
        // SAFETY: the zeroed request is only integers, and covers the whole file.
        unsafe {
            let request = libc::flock { l_type: kind, ..std::mem::zeroed() };
            while libc::fcntl(file.as_raw_fd(), libc::F_SETLKW, &request) != 0
                && *super::errno() == libc::EINTR
            {}
        }
    };
    // Unlike `flock`, this lock tells a parent from its child although they share the descriptor.
    set(libc::F_WRLCK as _);
    let result = work();
    set(libc::F_UNLCK as _);
    result
}

/// Writes `count` blanks between two texts, in as few calls as the kernel allows.
pub fn write_blanks(file: &File, mut offset: u64, before: &[u8], count: usize, after: &[u8]) -> Result<()> {
    const MAX_PARTS: usize = 1024;
    // One small buffer, many times over, leaves the processor's cache to the program.
    let blanks = vec![b' '; count.clamp(1, 8192)];
    let runs = (0..count).step_by(blanks.len()).map(|done| &blanks[..blanks.len().min(count - done)]);
    let mut parts: Vec<_> = [before].into_iter().chain(runs).chain([after]).map(IoSlice::new).collect();
    let mut parts = &mut parts[..];
    while !parts.is_empty() {
        // SAFETY: an `IoSlice` has the layout of an `iovec`, and each is valid.
        let written = unsafe {
            pwritev(file.as_raw_fd(), parts.as_ptr().cast(), parts.len().min(MAX_PARTS) as i32, offset as i64)
        };
        match usize::try_from(written).map_err(|_| Error::last_os_error()) {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(written) => {
                offset += written as u64;
                IoSlice::advance_slices(&mut parts, written);
            }
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Cures the `SIGBUS` that follows when someone truncates a file, by putting plain memory in the mapping's place.
/// Safe in a signal handler.
pub(super) fn cure(fault: usize) -> bool {
    PLACES.iter().any(|place| {
        let (address, length) = (place.address.load(Relaxed), place.length.load(Relaxed));
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
        fault.wrapping_sub(address) < length && {
            place.was_cut.store(true, Relaxed);
            // SAFETY: the range is our own mapping, which the faulting thread is using.
            unsafe {
                libc::mmap(address as *mut _, length, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0)
                    != libc::MAP_FAILED
            }
        }
    })
}

/// Mapped pages of a file, which the signal handler knows of.
struct Pages(&'static Place);

fn page_size() -> u64 {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}

impl Pages {
    fn new(file: &File, range: &Range<u64>, flags: i32) -> Result<Self> {
        let (length, protection) = ((range.end - range.start) as usize, libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: this makes a new mapping.
        let address = unsafe {
            mmap(std::ptr::null_mut(), length, protection, flags, file.as_raw_fd(), range.start as i64)
        };
        if address == libc::MAP_FAILED {
            return Err(Error::last_os_error());
        }
        let claim =
            |place: &&Place| place.address.compare_exchange(0, address as usize, Relaxed, Relaxed).is_ok();
        let place = PLACES
            .iter()
            .find(claim)
            .unwrap_or_else(|| PLACES.push(Place { address: (address as usize).into(), ..Place::default() }));
        place.was_cut.store(false, Relaxed);
        place.length.store(length, Relaxed);
        Ok(Self(place))
    }

    #[inline]
    fn start(&self) -> *mut u8 {
        self.0.address.load(Relaxed) as *mut u8
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing refers into it.
        unsafe { libc::munmap(self.start().cast(), self.0.length.swap(0, Relaxed)) };
        self.0.address.store(0, Release);
    }
}

impl Mapping {
    /// Maps at least `range`, which the file covers.
    pub fn new(file: &File, about: &About, range: Range<u64>) -> Result<Self> {
        let range = range.start / page_size() * page_size()..range.end + AHEAD;
        Ok(Self {
            file: about.identity,
            pages: Pages::new(file, &range, libc::MAP_SHARED)?,
            range,
            witness: None,
        })
    }

    /// From now on, `was_cut` also notices a truncation below this place within the file.
    pub fn guard(&mut self, file: &File, offset: u64) -> Result<()> {
        let start = offset / page_size() * page_size();
        let witness =
            self.witness.insert(Pages::new(file, &(start..start + page_size()), libc::MAP_PRIVATE)?);
        // SAFETY: the page is a private mapping of ours.
        unsafe { witness.start().cast::<u64>().write_volatile(WITNESS) };
        Ok(())
    }

    #[inline]
    pub fn was_cut(&self) -> bool {
        // SAFETY: as in `guard`.
        let is_gone = |witness: &Pages| unsafe { witness.start().cast::<u64>().read_volatile() } != WITNESS || witness.0.was_cut.load(Relaxed);
        self.witness.as_ref().is_some_and(is_gone) || self.pages.0.was_cut.load(Relaxed)
    }

    /// Sets disk space aside for all of it, where that makes writing quicker. The file's size stays.
    pub fn set_space_aside(&self, file: &File) {
        super::kernel::set_space_aside(file, &self.range);
    }

    pub fn is_of(&self, about: &About) -> bool {
        self.file == about.identity
    }

    /// Whether it maps this part of this file.
    pub fn serves(&self, about: &About, range: &Range<u64>) -> bool {
        self.is_of(about) && self.range.start <= range.start && range.end <= self.range.end && !self.was_cut()
    }

    /// Copies `bytes` to this place within the file, if the mapping covers it.
    #[inline(always)]
    pub fn put(&mut self, offset: u64, bytes: &[u8], at_once: bool) -> bool {
        if offset < self.range.start || offset + bytes.len() as u64 > self.range.end {
            return false;
        }
        let target = self.pages.start().wrapping_add((offset - self.range.start) as usize);
        // SAFETY: the target lies in the mapping, which `bytes` does not.
        unsafe { crate::sys::memory::put(target, bytes, at_once) };
        true
    }
}
