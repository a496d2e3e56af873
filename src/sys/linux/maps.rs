//! The kernel's list of mappings, which can be read without the dynamic linker's lock.

use crate::sys::memory::read_word;
use std::ops::Range;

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
        const FIXED_PROGRAM: u16 = 2;
        let kind = |word: usize| u16::from_ne_bytes([word.to_ne_bytes()[0], word.to_ne_bytes()[1]]);
        let is_fixed =
            self.file.is_empty() || read_word(self.file_start + 16).map(kind) == Some(FIXED_PROGRAM);
        if is_fixed { 0 } else { self.file_start }
    }
}

/// All code that is mapped, as the kernel lists it. Empty where `/proc` is hidden.
pub fn code() -> Vec<Code> {
    let _cancel = crate::sys::Uncancellable::new();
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
