//! A part of a file mapped for writing. What is copied into it is in the file at once, whatever becomes
//! of the process.

use super::output::{Identity, identity};
use std::fs::{File, Metadata};
use std::io::{Error, ErrorKind, IoSlice, Result};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// Where the one mapping is, for the signal handler.
static PLACE: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
static WAS_CUT: AtomicBool = AtomicBool::new(false);

/// The longest copy that no signal can cut in two, as long as it stays within a page.
pub const INDIVISIBLE: usize = 127;

/// A mapping reaches this far past the part that is asked for, so that it still serves when the file has grown.
const AHEAD: u64 = 4 << 20;

pub struct Mapping {
    file: Identity,
    address: usize,
    range: Range<u64>,
}

const EXT: u32 = 0xef53;

fn file_system(file: &File) -> Option<u32> {
    // SAFETY: the zeroed description is only integers, and is writable.
    unsafe {
        let mut system: libc::statfs = std::mem::zeroed();
        (libc::fstatfs(file.as_raw_fd(), &mut system) == 0).then_some(system.f_type as u32)
    }
}

/// Whether the file is on a local file system, where all processes see one copy of a page.
pub fn is_coherent(file: &File) -> bool {
    const XFS: u32 = 0x5846_5342;
    const BTRFS: u32 = 0x9123_683e;
    const TMPFS: u32 = 0x0102_1994;
    const OVERLAY: u32 = 0x794c_7630;
    const F2FS: u32 = 0xf2f5_2010;
    const ZFS: u32 = 0x2fc1_2fc1;
    file_system(file).is_some_and(|system| [EXT, XFS, BTRFS, TMPFS, OVERLAY, F2FS, ZFS].contains(&system))
}

/// Runs `work` while no other process that asks the same may.
pub fn exclusively<T>(file: &File, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let set = |kind: i32| {
        // SAFETY: the zeroed request is only integers, and covers the whole file.
        unsafe {
            let request = libc::flock { l_type: kind as _, ..std::mem::zeroed() };
            while libc::fcntl(file.as_raw_fd(), libc::F_SETLKW, &request) != 0
                && *libc::__errno_location() == libc::EINTR
            {}
        }
    };
    // Unlike `flock`, this lock tells a parent from its child although they share the descriptor.
    set(libc::F_WRLCK);
    let result = work();
    set(libc::F_UNLCK);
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
            libc::pwritev64(
                file.as_raw_fd(),
                parts.as_ptr().cast(),
                parts.len().min(MAX_PARTS) as i32,
                offset as i64,
            )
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

/// Cures the `SIGBUS` that follows when someone truncates the file, by putting plain memory in the
/// mapping's place. Safe in a signal handler.
pub fn cure(fault: usize) -> bool {
    let [address, length] = [0, 1].map(|index| PLACE[index].load(Relaxed));
    if !(address..address + length).contains(&fault) {
        return false;
    }
    WAS_CUT.store(true, Relaxed);
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
    // SAFETY: the range is our own mapping, which the faulting thread is writing to.
    unsafe {
        libc::mmap(address as *mut _, length, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0)
            != libc::MAP_FAILED
    }
}

/// Whether `cure` has acted since the mapping was made.
#[inline]
pub fn was_cut() -> bool {
    WAS_CUT.load(Relaxed)
}

/// In a forked child, which does not inherit the mapping.
pub fn forget() {
    PLACE[1].store(0, Relaxed);
}

impl Mapping {
    /// Maps at least `range`, which the file covers. There is one mapping at a time.
    pub fn new(file: &File, about: &Metadata, range: Range<u64>) -> Result<Self> {
        // SAFETY: `sysconf` has no preconditions.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64;
        let range = range.start / page * page..range.end + AHEAD;
        let length = (range.end - range.start) as usize;
        let (protection, offset) = (libc::PROT_READ | libc::PROT_WRITE, range.start as libc::off64_t);
        // SAFETY: this makes a new mapping, and advises only about that.
        let address = unsafe {
            let address = libc::mmap64(
                std::ptr::null_mut(),
                length,
                protection,
                libc::MAP_SHARED,
                file.as_raw_fd(),
                offset,
            );
            if address == libc::MAP_FAILED {
                return Err(Error::last_os_error());
            }
            libc::madvise(address, length, libc::MADV_DONTFORK);
            address as usize
        };
        PLACE[0].store(address, Relaxed);
        PLACE[1].store(length, Relaxed);
        WAS_CUT.store(false, Relaxed);
        Ok(Self { file: identity(about), address, range })
    }

    /// Sets disk space aside for all of it. ext4 otherwise does that block by block, for a seventh of a record's time.
    /// The file's size stays, and truncating it gives the space back.
    pub fn set_space_aside(&self, file: &File) {
        if file_system(file) == Some(EXT) {
            let (start, length) = (self.range.start as i64, (self.range.end - self.range.start) as i64);
            // SAFETY: only numbers are passed. If it fails, the blocks come as they are written.
            unsafe { libc::fallocate64(file.as_raw_fd(), libc::FALLOC_FL_KEEP_SIZE, start, length) };
        }
    }

    /// Whether it maps this part of this file.
    pub fn serves(&self, about: &Metadata, range: &Range<u64>) -> bool {
        self.file == identity(about)
            && self.range.start <= range.start
            && range.end <= self.range.end
            && !was_cut()
    }

    /// Copies `bytes` to this place within the file, if the mapping covers it. With `at_once`, up to
    /// `INDIVISIBLE` bytes are copied by one instruction on x86-64.
    #[inline(always)]
    pub fn put(&mut self, offset: u64, bytes: &[u8], at_once: bool) -> bool {
        if offset < self.range.start || offset + bytes.len() as u64 > self.range.end {
            return false;
        }
        let target = (self.address + (offset - self.range.start) as usize) as *mut u8;
        // SAFETY: the target lies in the mapping, which `bytes` does not.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            if at_once {
                std::arch::asm!("rep movsb", inout("rdi") target => _, inout("rsi") bytes.as_ptr() => _, inout("rcx") bytes.len() => _, options(nostack, preserves_flags));
                return true;
            }
            let _ = at_once;
            target.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        }
        true
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        forget();
        // SAFETY: the mapping is ours, and nothing refers into it.
        unsafe { libc::munmap(self.address as *mut _, (self.range.end - self.range.start) as usize) };
    }
}
