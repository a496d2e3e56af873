//! What the kind of file system means for a mapped file.

use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;

const EXT: u32 = 0xef53;

fn file_system(file: &File) -> Option<u32> {
    // SAFETY: the zeroed description is only integers, and is writable.
    unsafe {
        let mut system: libc::statfs64 = std::mem::zeroed();
        (libc::fstatfs64(file.as_raw_fd(), &mut system) == 0).then_some(system.f_type as u32)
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

/// ext4 otherwise finds space block by block, for a seventh of a record's time. Truncating the file gives it back.
pub fn set_space_aside(file: &File, range: &Range<u64>) {
    if file_system(file) == Some(EXT) {
        let (start, length) = (range.start as i64, (range.end - range.start) as i64);
        // SAFETY: only numbers are passed. If it fails, the blocks come as they are written.
        unsafe { libc::fallocate64(file.as_raw_fd(), libc::FALLOC_FL_KEEP_SIZE, start, length) };
    }
}
