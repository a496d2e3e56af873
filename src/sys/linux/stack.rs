//! This thread's callers, and the files that they are in. Nothing here takes the dynamic linker's lock: the program may
//! hold it on another thread, in a constructor that waits for this one.

use super::memory::read_word;
use std::ffi::{c_int, c_void};
use std::ops::{ControlFlow, Range};

unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        state: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
    fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
}

/// Visits each return address, the innermost first, with where the stack stood when that call was made.
pub fn walk(mut visit: &mut dyn FnMut(usize, usize) -> ControlFlow<()>) {
    extern "C" fn each(frame: *mut c_void, visit: *mut c_void) -> c_int {
        const GO_ON: c_int = 0;
        const STOP: c_int = 5;
        // SAFETY: the unwinder passes a valid frame, and `visit` is the reference below.
        let flow = unsafe {
            (*visit.cast::<&mut dyn FnMut(usize, usize) -> ControlFlow<()>>())(
                _Unwind_GetIP(frame),
                _Unwind_GetCFA(frame),
            )
        };
        if flow.is_break() { STOP } else { GO_ON }
    }
    // SAFETY: `each` matches the callback's type, and `visit` outlives the call.
    unsafe { _Unwind_Backtrace(each, (&raw mut visit).cast()) };
}

/// The innermost return address that `wanted` accepts.
pub fn find_caller(wanted: &dyn Fn(usize) -> bool) -> Option<usize> {
    let mut found = None;
    walk(&mut |address, _| {
        found = Some(address).filter(|address| wanted(*address));
        if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    found
}

/// A run of code in a program or a library.
pub struct Code {
    pub range: Range<usize>,
    pub file: Vec<u8>,
    /// Where the file's first byte is mapped.
    file_start: usize,
}

impl Code {
    /// What has been added to the file's own addresses. A program that is not position-independent lies at its own.
    pub fn shift(&self) -> usize {
        let kind = |word: usize| u16::from_ne_bytes([word.to_ne_bytes()[0], word.to_ne_bytes()[1]]);
        let is_fixed =
            self.file.is_empty() || read_word(self.file_start + 16).map(kind) == Some(libc::ET_EXEC);
        if is_fixed { 0 } else { self.file_start }
    }
}

/// All code that is mapped, as the kernel lists it. Empty where `/proc` is hidden.
pub fn code() -> Vec<Code> {
    let _cancel = super::Uncancellable::new();
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    let mut file_start = 0;
    let parse = |line: &[u8]| {
        let fields: Vec<&[u8]> = line.splitn(6, |byte| *byte == b' ').collect();
        let number = |text: &str| usize::from_str_radix(text, 16).ok();
        let (start, end) = str::from_utf8(fields.first()?).ok()?.split_once('-')?;
        let (range, file) = (number(start)?..number(end)?, fields.get(5)?.trim_ascii_start());
        if !file.is_empty() && number(str::from_utf8(fields[2]).ok()?)? == 0 {
            file_start = range.start;
        }
        (fields[1].get(2) == Some(&b'x')).then(|| Code { range, file: file.into(), file_start })
    };
    maps.split(|byte| *byte == b'\n').filter_map(parse).collect()
}
