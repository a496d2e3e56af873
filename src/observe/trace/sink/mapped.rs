//! Appends records to a file that other processes append to as well, with no system call for most.
//!
//! A process claims a region by adding blanks and the closer to the file, under a lock, and then fills
//! the region through a mapping. Each record brings the separator that stands before it, so at every
//! moment the file is whole records, blanks at the ends of some lines, and the closer.

use super::Framing;
use super::open::Output;
use crate::observe::trace::crash;
use crate::observe::trace::line::Line;
use crate::os::mapping::{self, INDIVISIBLE, Mapping};
use crate::os::memory::PAGE;
use crate::os::signals;
use std::fs::File;
use std::io::Result;
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::Relaxed;

/// A region grows with what has been written, so that a crash leaves few blanks after a short trace.
const MAX_REGION: u64 = 256 << 10;

#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub output: &'a Output,
    pub framing: &'a Framing,
}

/// Where the record of a call in flight stands. Offsets are signed, because the separator of a file's
/// first record falls before its start.
pub struct Ticket {
    start: i64,
    written: usize,
    end: i64,
    era: (u32, u32),
}

#[derive(Default)]
pub struct Region {
    mapping: Option<Mapping>,
    cursor: i64,
    end: i64,
    claimed: u64,
    /// How often the file has been emptied under us.
    truncations: u32,
    is_trimmed: bool,
    blanks: Vec<u8>,
}

impl Region {
    /// A ticket from another era is about a record that is the parent's, or gone.
    #[inline(always)]
    fn era(&self) -> (u32, u32) {
        (crate::observe::FORKS.load(Relaxed), self.truncations)
    }

    /// Makes room for `needed` bytes at the cursor.
    #[cold]
    fn claim(&mut self, file: &File, framing: &Framing, needed: usize) -> Result<()> {
        let size = file.metadata()?.len() as i64;
        let start = closer_position(file, framing, size)?;
        if start < self.end || mapping::was_cut() && self.mapping.is_some() {
            self.truncations += 1;
            self.end = -1;
        }
        let opener = if size == 0 { framing.opener } else { b"" };
        if start != self.end || size == 0 {
            self.cursor = if size == 0 { opener.len() as i64 - 1 } else { start };
        }

        let spare = if self.is_trimmed { 0 } else { (self.claimed / 4).clamp(512, MAX_REGION) };
        let end = (self.cursor + needed as i64 + spare as i64).max(size + opener.len() as i64);
        // A long write can be cut short by a kill. An array stays closed meanwhile, and its bracket moves afterwards.
        let moves_closer = !framing.opener.is_empty() && start < size;
        let (from, closer) = if moves_closer { (size, &b"   "[..]) } else { (start, framing.closer) };
        let length = (end - from) as usize;
        self.blanks.resize(self.blanks.len().max(length + closer.len()), b' ');
        // The buffer is all blanks between calls.
        let text = &mut self.blanks[..length + closer.len()];
        text[..opener.len()].copy_from_slice(opener);
        text[length..].copy_from_slice(closer);
        let result = file.write_all_at(text, from as u64);
        text[..opener.len()].fill(b' ');
        text[length..].fill(b' ');
        if result.is_err() {
            // Back to the last whole state, which needs no new space.
            let old_closer = if start < size { framing.closer } else { b"" };
            let _ = file.set_len(size as u64).and_then(|()| file.write_all_at(old_closer, start as u64));
            return result;
        }

        self.mapping = None;
        signals::watch(libc::SIGBUS, crash::on_signal);
        let mapping = self
            .mapping
            .insert(Mapping::new(file, self.cursor.max(0) as u64..end as u64 + closer.len() as u64)?);
        if moves_closer {
            // The first two only take the page faults, so that the last two follow each other at once.
            for (offset, bytes) in
                [(start, framing.closer), (end, closer), (start, closer), (end, framing.closer)]
            {
                mapping.put(offset as u64, bytes, false);
            }
        }
        (self.end, self.claimed) = (end, self.claimed + length as u64);
        Ok(())
    }

    #[inline(always)]
    fn put(&mut self, target: Target, offset: i64, bytes: &[u8]) -> Result<()> {
        let hidden = (target.framing.opener.len() as i64 - offset).max(0);
        let (offset, bytes) = ((offset + hidden) as u64, &bytes[hidden as usize..]);
        let at_once = target.framing.is_json && bytes.len() <= INDIVISIBLE;
        if self.mapping.as_mut().is_some_and(|mapping| mapping.put(offset, bytes, at_once)) {
            return Ok(());
        }
        put_by_call(target, offset, bytes)
    }

    /// Copies `line` from byte `from` on, over a record that is `old_length` long. JSON goes piece by
    /// piece, each with the closers that make the record valid so far.
    fn copy(
        &mut self,
        target: Target,
        start: i64,
        line: &Line,
        mut from: usize,
        mut old_length: usize,
    ) -> Result<()> {
        const BLANKS: u64 = u64::from_ne_bytes([b' '; 8]);
        let cuts = if target.framing.is_json { line.cuts() } else { &[] };
        for index in 0..=cuts.len() {
            let cut = cuts.get(index).copied().unwrap_or(line.end());
            if cut.at <= from {
                continue;
            }
            let text = &line.bytes()[from..cut.at];
            let closers = (u64::BITS - cut.closers.leading_zeros()).div_ceil(8);
            let length = (text.len() + closers as usize).max(old_length.saturating_sub(from));
            let mut piece;
            let piece = if length == text.len() || length > INDIVISIBLE {
                text
            } else {
                piece = [b' '; INDIVISIBLE + 8];
                piece[..text.len()].copy_from_slice(text);
                piece[text.len()..][..8]
                    .copy_from_slice(&(cut.closers | BLANKS.unbounded_shl(8 * closers)).to_le_bytes());
                &piece[..length]
            };
            self.put(target, start + from as i64, piece)?;
            (from, old_length) = (cut.at, 0);
        }
        Ok(())
    }

    /// Appends a record, leaves `more` bytes after it, and says where it starts.
    pub fn add(&mut self, target: Target, line: &Line, more: usize) -> Result<i64> {
        let needed = (line.bytes().len() + more) as i64;
        // A copy that crosses into another page can be cut in two, so a JSON record starts on a new one.
        let page = PAGE as i64;
        let gap = |cursor: i64| {
            Some(page - cursor % page)
                .filter(|left| target.framing.is_json && *left < needed && needed <= page / 2 && cursor > 0)
                .unwrap_or(0)
        };
        while self.cursor + gap(self.cursor) + needed > self.end
            || self.mapping.is_none()
            || mapping::was_cut()
        {
            let needed = (needed + gap(self.cursor)) as usize;
            target
                .output
                .with_file(|file| mapping::exclusively(file, || self.claim(file, target.framing, needed)))?;
        }
        let start = self.cursor + gap(self.cursor);
        self.cursor = start + needed;
        self.copy(target, start, line, 0, 0)?;
        Ok(start)
    }

    /// The ticket for the record that has just been added.
    #[inline(always)]
    pub fn ticket(&self, start: i64, line: &Line) -> Ticket {
        Ticket { start, written: line.bytes().len(), end: self.cursor, era: self.era() }
    }

    /// Turns the record of a call in flight into the finished one, whose first `same` bytes it has.
    #[inline(always)]
    pub fn replace(&mut self, target: Target, ticket: &Ticket, line: &Line, same: usize) -> Result<()> {
        let end = ticket.start + line.bytes().len() as i64;
        let is_last = ticket.end == self.cursor;
        if ticket.era != self.era() || mapping::was_cut() {
            return if ticket.era.0 == self.era().0 { self.add(target, line, 0).map(drop) } else { Ok(()) };
        }
        if end <= ticket.end || (is_last && end <= self.end) {
            if is_last {
                self.cursor = end;
            }
            return self.copy(target, ticket.start, line, same, ticket.written);
        }
        self.outgrow(target, ticket, line, same)
    }

    /// The same, where the finished record does not fit.
    #[cold]
    fn outgrow(&mut self, target: Target, ticket: &Ticket, line: &Line, same: usize) -> Result<()> {
        if ticket.end == self.cursor {
            target.output.with_file(|file| {
                mapping::exclusively(file, || self.claim(file, target.framing, line.bytes().len()))
            })?;
            if ticket.end == self.cursor && ticket.era == self.era() {
                self.cursor = ticket.start + line.bytes().len() as i64;
                return self.copy(target, ticket.start, line, same, ticket.written);
            }
        }
        self.add(target, line, 0)?;
        let hidden = usize::from(ticket.start < 0);
        if ticket.era == self.era() {
            put_by_call(target, ticket.start.max(0) as u64, &vec![b' '; ticket.written - hidden])
        } else {
            Ok(())
        }
    }

    /// Gives back the unused end of the region, if no other process has appended to the file since.
    pub fn trim(&mut self, target: Target) -> Result<()> {
        self.is_trimmed = true;
        if self.mapping.is_none() {
            return Ok(());
        }
        let closer = target.framing.closer;
        target.output.with_file(|file| {
            mapping::exclusively(file, || {
                if file.metadata()?.len() == self.end as u64 + closer.len() as u64 && !mapping::was_cut() {
                    self.end = self.cursor;
                    file.set_len(self.end as u64 + closer.len() as u64)?;
                    file.write_all_at(closer, self.end as u64)?;
                }
                Ok(())
            })
        })
    }
}

/// Writes where the mapping no longer reaches.
#[cold]
fn put_by_call(target: Target, offset: u64, bytes: &[u8]) -> Result<()> {
    target.output.with_file(|file| file.write_all_at(bytes, offset))
}

/// Where the file's closer is, or its end if it has none. Blanks follow an array's closer if a process
/// was killed while it claimed a region.
fn closer_position(file: &File, framing: &Framing, size: i64) -> Result<i64> {
    let searches: &[u64] = if framing.opener.is_empty() { &[1] } else { &[3, 2 * MAX_REGION] };
    for length in searches {
        let mut last = vec![0; (*length).min(size as u64) as usize];
        let offset = size - last.len() as i64;
        file.read_exact_at(&mut last, offset as u64)?;
        let text = &last[..last.iter().rposition(|byte| *byte != b' ').map_or(0, |at| at + 1)];
        if let Some(before) = text.strip_suffix(framing.closer) {
            return Ok(offset + before.len() as i64);
        }
    }
    Ok(size)
}
