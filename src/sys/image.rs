//! The programs and libraries that are mapped into the process.

pub use super::os::image::*;
use std::ops::Range;

/// Where one program or library lies in memory.
#[derive(Clone, Debug, Default)]
pub struct Image {
    /// Each with whether it is code.
    pub(super) segments: Vec<(Range<usize>, bool)>,
}

impl Image {
    pub fn contains(&self, address: usize) -> bool {
        self.segments.iter().any(|(range, _)| range.contains(&address))
    }

    pub fn has_code_at(&self, address: usize) -> bool {
        self.segments.iter().any(|(range, is_code)| *is_code && range.contains(&address))
    }
}
