//! This thread's callers, and the files that they are in.

use super::library::Library;
use crate::sys::image::Image;
use std::ops::{ControlFlow, Range};
use std::ptr::null_mut;
use windows_sys::Win32::System::Diagnostics::Debug::RtlCaptureStackBackTrace;
use windows_sys::Win32::System::Threading::GetCurrentThreadStackLimits;

/// Visits each return address, the innermost first. Windows does not say where on the stack one lies, so each comes
/// with a place near the stack's base, where none does.
pub fn walk(visit: &mut dyn FnMut(usize, usize) -> ControlFlow<()>) {
    let (mut addresses, mut base) = ([null_mut(); 128], 0);
    // SAFETY: the outputs are writable, and have that much room.
    let count = unsafe {
        GetCurrentThreadStackLimits(&mut 0, &mut base);
        RtlCaptureStackBackTrace(0, addresses.len() as u32, addresses.as_mut_ptr(), null_mut())
    };
    let place = base - size_of::<usize>();
    let _ = addresses[..count.into()].iter().try_for_each(|address| visit(*address as usize, place));
}

/// A run of code in a program or a library.
pub struct Code {
    pub range: Range<usize>,
    pub file: Vec<u8>,
    base: usize,
}

impl Code {
    /// What has been added to the file's own addresses.
    pub fn shift(&self) -> usize {
        self.base
    }
}

/// The code of each image.
pub fn code() -> Vec<Code> {
    let runs = |module| {
        let library = Library { handle: module };
        let file = library.path().into_os_string().into_encoded_bytes();
        let segments = Image::holding(module).unwrap_or_default().segments.into_iter();
        segments.filter(|(_, is_code)| *is_code).map(move |(range, _)| Code {
            range,
            file: file.clone(),
            base: module,
        })
    };
    clmux_os::modules().into_iter().flat_map(runs).collect()
}
