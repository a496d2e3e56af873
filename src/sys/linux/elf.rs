//! What a library's file says about it, before any of it is mapped.

use std::ffi::CString;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;

#[cfg(target_pointer_width = "32")]
use libc::Elf32_Phdr as Segment;
#[cfg(target_pointer_width = "64")]
use libc::Elf64_Phdr as Segment;

/// The start of a file of this word size. `libc` has none for Android.
#[repr(C)]
struct Header {
    e_ident: [u8; 16],
    e_type: u16,
    e_machine: u16,
    e_version: u32,
    e_entry: usize,
    e_phoff: usize,
    e_shoff: usize,
    e_flags: u32,
    e_ehsize: u16,
    e_phentsize: u16,
    e_phnum: u16,
    e_shentsize: u16,
    e_shnum: u16,
    e_shstrndx: u16,
}

unsafe extern "C" {
    /// The header of the file that has this code, which the linker defines.
    safe static __ehdr_start: Header;
}

/// # Safety
/// `T` is only integers.
unsafe fn read<T>(file: &File, offset: usize) -> Option<T> {
    let mut bytes = vec![0; size_of::<T>()];
    file.read_exact_at(&mut bytes, offset as u64).ok()?;
    // SAFETY: there are enough bytes, and the caller's promise makes any of them valid.
    Some(unsafe { bytes.as_ptr().cast::<T>().read_unaligned() })
}

fn open(path: &Path) -> Option<(File, Header)> {
    // Opening a pipe would wait for a writer.
    let file = path.is_file().then(|| File::open(path).ok())??;
    // SAFETY: a header is only integers.
    let header = unsafe { read::<Header>(&file, 0) }?;
    header.e_ident.starts_with(b"\x7fELF").then_some((file, header))
}

fn is_native(header: &Header) -> bool {
    header.e_ident[..6] == __ehdr_start.e_ident[..6] && header.e_machine == __ehdr_start.e_machine
}

/// Whether this is a library for another kind of processor, which the dynamic linker's search passes over.
pub fn is_foreign(path: &Path) -> bool {
    open(path).is_some_and(|(_, header)| !is_native(&header))
}

/// Whether the file ends before something that its headers describe. Touching that would raise `SIGBUS`.
pub fn is_cut_short(path: &Path) -> bool {
    let Some((file, header)) = open(path).filter(|(_, header)| is_native(header)) else { return false };
    let length = file.metadata().map_or(0, |about| about.len() as usize);
    let is_missing = |offset: usize, size: usize| size > 0 && offset.saturating_add(size) > length;
    let lacks_segment = |index| {
        // SAFETY: a segment's header is only integers.
        unsafe { read::<Segment>(&file, header.e_phoff.saturating_add(index * size_of::<Segment>())) }
            .is_none_or(|segment| is_missing(segment.p_offset as usize, segment.p_filesz as usize))
    };
    is_missing(header.e_shoff, usize::from(header.e_shnum) * usize::from(header.e_shentsize))
        || (0..header.e_phnum.into()).any(lacks_segment)
}

/// Whether a library has this text where a loader would have it.
pub fn has_mark(path: &Path, text: &str) -> bool {
    CString::new(path.as_os_str().as_bytes())
        .is_ok_and(|name| path.is_file() && clmux_audit::has_mark(&name, text))
}
