//! One thread's chunks. They are filled through a mapping, so a record outlives the process as soon as it is copied.

use super::file::Output;
use crate::sys::mapping::Mapping;
use crate::sys::signals::Care;
use clmux_recording::format::{self, Chunk, tag};
use std::io::Error;
use std::sync::atomic::{Ordering::Release, fence};

/// A chunk is a quarter as long as all before it, within these bounds.
const CHUNKS: std::ops::RangeInclusive<usize> = 4 << 10..=256 << 10;

pub struct Lane {
    pub output: &'static Output,
    id: format::Lane,
    /// The time of its latest record.
    pub time: u64,
    mapping: Option<Mapping>,
    cursor: u64,
    end: u64,
    claimed: usize,
    zeros: Vec<u8>,
    pub care: Care,
}

impl Lane {
    pub fn new(output: &'static Output, time: u64) -> Option<Self> {
        let (id, care) = (output.new_lane()?, Care::default());
        Some(Self { output, id, time, mapping: None, cursor: 0, end: 0, claimed: 0, zeros: Vec::new(), care })
    }

    /// Writing the zeros finds a full disk here, and not as a fault in the mapping.
    #[cold]
    fn claim(&mut self, needed: usize) -> Option<()> {
        let size = (self.claimed / 4).next_power_of_two().clamp(*CHUNKS.start(), *CHUNKS.end());
        let length = (size - Chunk::HEAD).max(needed);
        if self.zeros.len() != length {
            self.zeros = vec![0; length];
        }
        let start = self.output.append(tag::CALLS, self.id, self.time, &self.zeros)?;
        self.output.map(&mut self.mapping, start..start + length as u64)?;
        (self.cursor, self.end, self.claimed) =
            (start, start + length as u64, self.claimed.saturating_add(length));
        Some(())
    }

    /// Appends whole records, and gives their offset. Their first byte comes last.
    #[inline]
    pub fn put(&mut self, records: &[u8]) -> Option<u64> {
        if self.cursor + records.len() as u64 > self.end {
            self.claim(records.len())?;
        }
        let (offset, mapping, (first, rest)) = (self.cursor, self.mapping.as_mut()?, records.split_first()?);
        let _unblocked = self.care.unblock_bus();
        mapping.put(offset + 1, rest, false);
        fence(Release);
        mapping.put(offset, &[*first], false);
        if mapping.was_cut() {
            self.output.stop(&Error::other("it has been truncated"));
        }
        self.cursor += records.len() as u64;
        Some(offset)
    }
}
