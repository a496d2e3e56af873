//! Appends records to a file that other processes append to as well, with no system call for most.
//!
//! A process claims a region by adding blanks and the closer to the file, under a lock, and then fills
//! the region through a mapping. Each record brings the separator that stands before it, so at every
//! moment the file is whole records, blanks at the ends of some lines, and the closer.

use super::Framing;
use super::open::{self, Output};
use crate::sys::fork;
use crate::sys::mapping::{self, Mapping};
use crate::sys::memory::PAGE;
use clmux_os::{About, FileExt, about};
use clmux_views::line::Line;
use std::fs::File;
use std::io::{Error, Result};
use std::ops::Range;

/// A region grows with what has been written, so that a crash leaves few blanks after a short trace. Larger ones make
/// the kernel take large free blocks, which a virtual machine has often given back to its host, and is slow to regain.
const MAX_REGION: u64 = 128 << 10;

/// A process that has written this much is likely to write more.
const LONG_TRACE: u64 = 2 << 20;

/// More than one claim ever adds, even for the longest record.
const MAX_BLANKS: u64 = 2 << 20;

#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub output: &'a Output,
    pub framing: &'a Framing,
}

impl Target<'_> {
    #[inline]
    fn is_json(self) -> bool {
        !self.framing.beginning.is_empty()
    }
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
}

impl Region {
    /// A ticket from another era is about a record that is the parent's, or gone.
    #[inline]
    fn era(&self) -> (u32, u32) {
        (fork::generation(), self.truncations)
    }

    #[inline]
    fn was_cut(&self) -> bool {
        self.mapping.as_ref().is_some_and(Mapping::was_cut)
    }

    /// A mapping of this part of the file: the one that there is, if it serves.
    fn map(&mut self, file: &File, about: &About, range: Range<u64>) -> Result<&mut Mapping> {
        if let Some(kept) = self.mapping.take().filter(|mapping| mapping.serves(about, &range)) {
            return Ok(self.mapping.insert(kept));
        }
        let mapping = self.mapping.insert(Mapping::new(file, about, range)?);
        if self.claimed > LONG_TRACE && !self.is_trimmed {
            mapping.set_space_aside(file);
        }
        Ok(mapping)
    }

    /// Makes room for `needed` bytes at the cursor.
    #[cold]
    fn claim(&mut self, file: &File, framing: &Framing, needed: usize) -> Result<()> {
        // A write that has come just after a truncation leaves a hole, and a scrap of a record after it.
        let mut first = [b' '];
        if file.read_at(&mut first, 0)? == 1 && first == [0] {
            file.set_len(0)?;
        }
        let about = about(file)?;
        let size = about.length as i64;
        if self.was_cut()
            || self.mapping.as_ref().is_some_and(|mapping| !mapping.is_of(&about))
            || size < self.end
        {
            (self.truncations, self.end, self.mapping) = (self.truncations + 1, -1, None);
        }
        let is_as_left = self.end > 0 && size == self.end + framing.closer.len() as i64;
        if !is_as_left && open::holds_another_view(file, framing) {
            return Err(Error::other("another process has put another view into it"));
        }
        let start = if is_as_left { self.end } else { closer_position(file, framing, size)? };
        let opener = if size == 0 { framing.opener } else { b"" };
        if start != self.end || size == 0 {
            self.cursor = if size == 0 { opener.len() as i64 - 1 } else { start };
        }

        // The file ends at a multiple of the step, which lets the kernel cache it in large blocks.
        let step =
            if self.is_trimmed { 1 } else { (self.claimed / 8).next_power_of_two().clamp(512, MAX_REGION) };
        let least = (self.cursor + (needed + framing.closer.len()) as i64) as u64 + step / 2;
        let end = (least.next_multiple_of(step) as i64 - framing.closer.len() as i64)
            .max(size + opener.len() as i64);
        // A long write can be cut short by a kill. An array stays closed meanwhile, and its bracket moves afterwards.
        let moves_closer = !framing.opener.is_empty() && start < size;
        let (from, closer) = if moves_closer { (size, &b"   "[..]) } else { (start, framing.closer) };
        let length = (end - from) as usize;
        let result = mapping::write_blanks(file, from as u64, opener, length - opener.len(), closer);
        if result.is_err() {
            // Back to the last whole state, which needs no new space.
            let old_closer = if start < size { framing.closer } else { b"" };
            let _ = file.set_len(size as u64).and_then(|()| file.write_all_at(old_closer, start as u64));
            return result;
        }
        // If the file was emptied just before that write, it now starts with a hole. The lock keeps all others out.
        if size > 0 && (file.read_at(&mut first, from as u64 - u64::from(from > 0))? == 0 || first == [0]) {
            (self.truncations, self.end, self.mapping) = (self.truncations + 1, -1, None);
            return file.set_len(0);
        }

        let mapping = self.map(file, &about, self.cursor.max(0) as u64..end as u64 + closer.len() as u64)?;
        mapping.guard(file, end as u64)?;
        if moves_closer {
            // The first two only take the page faults, so that the last two follow each other at once.
            for (offset, bytes) in
                [(start, framing.closer), (end, closer), (start, closer), (end, framing.closer)]
            {
                mapping.put(offset as u64, bytes, false);
            }
        }
        // A truncation before the guard was set, or one that has left a part of the file, shows only in its size.
        let is_whole = file.metadata()?.len() == (end as usize + closer.len()) as u64;
        (self.end, self.claimed) = (if is_whole { end } else { -1 }, self.claimed + length as u64);
        Ok(())
    }

    #[inline]
    fn put(&mut self, target: Target, offset: i64, bytes: &[u8], at_once: bool) -> Result<()> {
        let is_whole = offset >= target.framing.opener.len() as i64;
        if is_whole && self.mapping.as_mut().is_some_and(|mapping| mapping.put(offset as u64, bytes, at_once))
        {
            return Ok(());
        }
        put_by_call(target, offset, bytes)
    }

    /// Copies `line` from byte `from` on, over a record that is `old_length` long.
    #[inline]
    fn copy(
        &mut self,
        target: Target,
        start: i64,
        line: &mut Line,
        from: usize,
        old_length: usize,
    ) -> Result<()> {
        let at_once = target.is_json();
        line.in_pieces(from, old_length, |at, piece| self.put(target, start + at as i64, piece, at_once))
    }

    /// Where a record of `needed` bytes would start. A copy that crosses into another page can be cut in
    /// two, so JSON moves on to that page.
    #[inline]
    fn next_start(&self, target: Target, needed: i64) -> i64 {
        let page = PAGE as i64;
        let left = page - (self.cursor & (page - 1));
        let skips = target.is_json() && left < needed && needed <= page / 2 && self.cursor > 0;
        self.cursor + if skips { left } else { 0 }
    }

    #[cold]
    #[inline(never)]
    fn make_room(&mut self, target: Target, needed: i64) -> Result<()> {
        target.output.with_file(|file| {
            mapping::exclusively(file, || self.claim(file, target.framing, needed as usize))
        })
    }

    /// Appends a record, and leaves `more` bytes after it.
    #[inline(always)]
    pub fn add(&mut self, target: Target, line: &mut Line, more: usize) -> Result<Ticket> {
        let (written, needed) = (line.bytes().len(), (line.bytes().len() + more) as i64);
        loop {
            let start = self.next_start(target, needed);
            if start + needed <= self.end && self.mapping.is_some() && !self.was_cut() {
                self.cursor = start + needed;
                self.copy(target, start, line, 0, 0)?;
                return Ok(Ticket { start, written, end: self.cursor, era: self.era() });
            }
            self.make_room(target, start + needed - self.cursor)?;
        }
    }

    /// Turns the record of a call in flight into the finished one, whose first `same` bytes it has.
    #[inline]
    pub fn replace(&mut self, target: Target, ticket: &Ticket, line: &mut Line, same: usize) -> Result<()> {
        let end = ticket.start + line.bytes().len() as i64;
        let is_last = ticket.end == self.cursor;
        if ticket.era != self.era() || self.was_cut() {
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
    fn outgrow(&mut self, target: Target, ticket: &Ticket, line: &mut Line, same: usize) -> Result<()> {
        if ticket.end == self.cursor {
            self.make_room(target, line.bytes().len() as i64)?;
            if ticket.end == self.cursor && ticket.era == self.era() {
                self.cursor = ticket.start + line.bytes().len() as i64;
                return self.copy(target, ticket.start, line, same, ticket.written);
            }
        }
        self.add(target, line, 0)?;
        if ticket.era == self.era() {
            put_by_call(target, ticket.start, &vec![b' '; ticket.written])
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
                if file.metadata()?.len() == self.end as u64 + closer.len() as u64 && !self.was_cut() {
                    // Windows shortens no file that a process has mapped. The blanks then stay.
                    self.mapping = None;
                    if file.set_len(self.cursor as u64 + closer.len() as u64).is_ok() {
                        self.end = self.cursor;
                        file.write_all_at(closer, self.end as u64)?;
                    }
                }
                Ok(())
            })
        })
    }
}

/// Writes where the mapping no longer reaches, or the start of a file's first record, whose separator is left out.
#[cold]
#[inline(never)]
fn put_by_call(target: Target, offset: i64, bytes: &[u8]) -> Result<()> {
    let hidden = (target.framing.opener.len() as i64 - offset).max(0);
    target.output.with_file(|file| {
        // Past the end of a file that has been cut, the write would leave a hole.
        let fits = offset + bytes.len() as i64 <= file.metadata()?.len() as i64;
        if fits { file.write_all_at(&bytes[hidden as usize..], (offset + hidden) as u64) } else { Ok(()) }
    })
}

/// Where the file's closer is, or its end if it has none. Blanks follow an array's closer if a process
/// was killed while it claimed a region.
fn closer_position(file: &File, framing: &Framing, size: i64) -> Result<i64> {
    let searches: &[u64] = if framing.opener.is_empty() { &[1] } else { &[3, MAX_BLANKS] };
    for length in searches {
        let mut last = vec![0; (*length).min(size as u64) as usize];
        let offset = size - last.len() as i64;
        file.read_at(&mut last, offset as u64)?;
        let text = &last[..last.iter().rposition(|byte| *byte != b' ').map_or(0, |at| at + 1)];
        if let Some(before) = text.strip_suffix(framing.closer) {
            return Ok(offset + before.len() as i64);
        }
    }
    Ok(size)
}
