//! The list on macOS.

use super::{Image, Loaded};
use std::ffi::{CStr, c_char};
use std::ops::Range;

/// `mach_header_64`. Its load commands follow it.
#[repr(C)]
struct Header {
    kind: [u32; 4],
    commands: u32,
    rest: [u32; 3],
}

/// `segment_command_64`. Every load command starts with the same two fields.
#[repr(C)]
struct Segment {
    kind: u32,
    length: u32,
    name: [u8; 16],
    address: usize,
    size: usize,
    in_file: [u64; 2],
    most_rights: i32,
    rights: i32,
}

unsafe extern "C" {
    safe fn _dyld_image_count() -> u32;
    safe fn _dyld_get_image_header(index: u32) -> *const Header;
    safe fn _dyld_get_image_name(index: u32) -> *const c_char;
    safe fn _dyld_get_image_vmaddr_slide(index: u32) -> usize;
    /// This library's own header, which the linker defines.
    static __dso_handle: Header;
}

/// The segments that can be touched, at the file's own addresses. The first holds the header and the code.
///
/// # Safety
/// The header is that of an image which stays mapped.
unsafe fn segments<'a>(header: *const Header) -> impl Iterator<Item = &'a Segment> {
    const SEGMENT: u32 = 0x19;
    // SAFETY: the caller's promise.
    let (count, mut next) = unsafe { ((*header).commands, header.add(1).cast::<Segment>()) };
    // SAFETY: the header counts the commands, and each gives its kind and its length.
    (0..count).filter_map(move |_| unsafe {
        let command = next;
        next = next.byte_add((*command).length as usize);
        ((*command).kind == SEGMENT && (*command).rights != 0).then(|| &*command)
    })
}

pub fn all() -> Vec<Loaded> {
    let describe = |index| {
        let (header, name) = (_dyld_get_image_header(index), _dyld_get_image_name(index));
        let shift = _dyld_get_image_vmaddr_slide(index);
        let place = |segment: &Segment| {
            let start = shift.wrapping_add(segment.address);
            (start..start + segment.size, segment.rights & libc::PROT_EXEC != 0)
        };
        // SAFETY: dyld gives NULL for an image that has gone since it was counted.
        (!header.is_null() && !name.is_null()).then(|| unsafe {
            let image = Image { segments: segments(header).map(place).collect() };
            Loaded { image, file: CStr::from_ptr(name).into(), shift }
        })
    };
    (0.._dyld_image_count()).filter_map(describe).collect()
}

pub fn own_code() -> Range<usize> {
    let header = &raw const __dso_handle;
    // SAFETY: the header is this library's.
    header as usize..header as usize + unsafe { segments(header) }.next().map_or(0, |code| code.size)
}
