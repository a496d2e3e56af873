//! The buffer in which one record is laid out.
//!
//! JSON that is copied into a file must be valid after every step, since the process may be killed at
//! any of them. The buffer therefore notes seams: places where the text can stop, each with the
//! brackets that would close it there.

use crate::sys::mapping::INDIVISIBLE;
use crate::text::Snippet;

#[derive(Clone, Copy, Default)]
pub struct Seam {
    pub at: usize,
    /// The closing characters, the innermost in the lowest byte.
    pub closers: u64,
}

/// The most text between two cuts: the rest of an indivisible copy is for the closers.
const PIECE: usize = INDIVISIBLE - size_of::<u64>();

/// The most that can be added after one test for room.
const SLACK: usize = 64;

#[derive(Default)]
pub struct Line {
    buffer: Vec<u8>,
    length: usize,
    /// A length below this one has `SLACK` bytes of the buffer after it.
    limit: usize,
    closers: u64,
    latest: Seam,
    /// The seams at which a copy is cut, and where the piece after them begins.
    cuts: Vec<Seam>,
    piece_start: usize,
}

const EIGHT_DIGITS: u64 = 100_000_000;

/// The eight decimal digits of a number below `EIGHT_DIGITS`, a byte each, with the first in the lowest.
///
/// It is halved three times, all parts at once: into fours, twos and ones. Each division is a multiplication and a shift.
#[inline(always)]
fn digits_of(value: u64) -> u64 {
    let fours = (value / 10_000) | (value % 10_000) << 32;
    let high = ((fours * 10_486) >> 20) & 0x0000_007f_0000_007f;
    let twos = high | (fours - high * 100) << 16;
    let high = ((twos * 103) >> 10) & 0x000f_000f_000f_000f;
    high | (twos - high * 10) << 8
}

impl Line {
    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.length]
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.length
    }

    /// The end of the text, to which `rewind` can come back.
    #[inline(always)]
    pub fn end(&self) -> Seam {
        Seam { at: self.length, closers: self.closers }
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        (self.length, self.closers, self.latest, self.piece_start) = (0, 0, Seam::default(), 0);
        self.cuts.clear();
    }

    /// Drops the text after `to`, where the next piece then begins.
    #[inline(always)]
    pub fn rewind(&mut self, to: Seam) {
        (self.length, self.closers, self.latest, self.piece_start) = (to.at, to.closers, to, to.at);
        // Only JSON owes closers, and only JSON is cut.
        if to.closers != 0 {
            while self.cuts.pop_if(|cut| cut.at >= to.at).is_some() {}
            self.cuts.push(to);
        }
    }

    #[cold]
    #[inline(never)]
    fn grow(&mut self, more: usize) {
        self.buffer.resize((self.length + more + 2 * SLACK).next_power_of_two().max(1024), 0);
        self.limit = self.buffer.len() - SLACK;
    }

    /// Adds `length` bytes, which `fill` writes at the start of `room` bytes.
    #[inline(always)]
    fn add(&mut self, room: usize, length: usize, fill: impl FnOnce(&mut [u8])) {
        let start = self.length;
        if start + room.saturating_sub(SLACK) >= self.limit {
            self.grow(room);
        }
        // SAFETY: the buffer has just been made long enough.
        fill(unsafe { std::slice::from_raw_parts_mut(self.buffer.as_mut_ptr().add(start), room) });
        self.length = start + length;
    }

    #[inline(always)]
    pub fn push(&mut self, text: impl AsRef<[u8]>) {
        let bytes = text.as_ref();
        self.add(bytes.len(), bytes.len(), |room| room.copy_from_slice(bytes));
    }

    #[inline(always)]
    pub fn snippet<const N: usize>(&mut self, snippet: &Snippet<N>) {
        self.start_of(&snippet.bytes, snippet.length.into());
    }

    /// The first `length` of `bytes`.
    #[inline(always)]
    pub fn start_of<const N: usize>(&mut self, bytes: &[u8; N], length: usize) {
        self.add(N, length, |room| room.copy_from_slice(bytes));
    }

    /// The last `count` of eight digits from `digits_of`.
    #[inline(always)]
    fn last_digits(&mut self, digits: u64, count: usize) {
        let text = (digits | u64::from_ne_bytes([b'0'; 8])).wrapping_shr(64 - 8 * count as u32);
        self.start_of(&text.to_le_bytes(), count);
    }

    /// The last `count` digits of `value`, which has at most eight.
    #[inline(always)]
    pub fn digits(&mut self, value: u64, count: usize) {
        self.last_digits(digits_of(value), count);
    }

    #[inline(always)]
    pub fn number(&mut self, value: u64) {
        if value < 10 { self.push([b'0' + value as u8]) } else { self.long_number(value) }
    }

    #[inline(never)]
    fn long_number(&mut self, value: u64) {
        match value {
            ..100 => self.push([b'0' + value as u8 / 10, b'0' + value as u8 % 10]),
            100..EIGHT_DIGITS => {
                let digits = digits_of(value);
                self.last_digits(digits, 8 - digits.trailing_zeros() as usize / 8)
            }
            _ => self.huge_number(value),
        }
    }

    #[inline(never)]
    fn huge_number(&mut self, value: u64) {
        self.number(value / EIGHT_DIGITS);
        self.digits(value % EIGHT_DIGITS, 8);
    }

    pub fn signed(&mut self, value: i64) {
        self.push(if value < 0 { "-" } else { "" });
        self.number(value.unsigned_abs());
    }

    /// `value` in hexadecimal, with at least `digits` digits.
    #[inline]
    pub fn hex(&mut self, value: u64, digits: usize) {
        let digits = digits.max((value | 1).ilog2() as usize / 4 + 1);
        self.add(digits, digits, |room| {
            for (position, digit) in room.iter_mut().rev().enumerate() {
                *digit = b"0123456789abcdef"[(value >> (4 * position % 64)) as usize & 15];
            }
        });
    }

    /// Notes that `closer` is owed.
    #[inline(always)]
    pub fn owe(&mut self, closer: u8) {
        self.closers = self.closers << 8 | u64::from(closer);
    }

    /// Writes the closer that was owed last.
    #[inline(always)]
    pub fn close(&mut self) {
        self.push([self.closers as u8]);
        self.closers >>= 8;
    }

    /// Notes that the text is valid here once the owed closers follow.
    #[inline(always)]
    pub fn seam(&mut self) {
        if self.length - self.piece_start > PIECE {
            self.cut();
        }
        self.latest = self.end();
    }

    #[inline(never)]
    fn cut(&mut self) {
        if self.latest.at > self.piece_start {
            self.cuts.push(self.latest);
            self.piece_start = self.latest.at;
        }
    }

    /// The text from byte `from` on, with blanks after it up to byte `least`.
    #[inline(always)]
    pub fn tail(&mut self, from: usize, least: usize) -> &[u8] {
        self.add(SLACK, 0, |room| room.copy_from_slice(&[b' '; SLACK]));
        &self.buffer[from..self.length.max(least.min(self.length + SLACK))]
    }

    /// Gives `put` the same as `tail` in pieces, each with its position. Each ends in the closers that make the
    /// record valid so far, which the next one covers.
    #[inline(always)]
    pub fn in_pieces<E>(
        &mut self,
        mut from: usize,
        mut least: usize,
        mut put: impl FnMut(usize, &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        self.add(SLACK, 0, |_| ());
        for cut in &self.cuts {
            if cut.at <= from {
                continue;
            }
            let count = (u64::BITS - cut.closers.leading_zeros()).div_ceil(8) as usize;
            let closers = cut.closers.to_le_bytes();
            if cut.at + count < least {
                put(
                    from,
                    &[&self.buffer[from..cut.at], &closers[..count], &vec![b' '; least - cut.at - count]]
                        .concat(),
                )?;
            } else if let Some(place) = self.buffer[cut.at..].first_chunk_mut() {
                let text = std::mem::replace(place, closers);
                let result = put(from, &self.buffer[from..cut.at + count]);
                self.buffer[cut.at..][..8].copy_from_slice(&text);
                result?;
            }
            (from, least) = (cut.at, 0);
        }
        put(from, self.tail(from, least))
    }
}

impl std::fmt::Write for Line {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.push(text);
        self.seam();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_as_std_writes_them() {
        let edges = (0..20).flat_map(|power| [10u64.pow(power) - 1, 10u64.pow(power)]);
        for value in
            (0..10_000).flat_map(|part| [part, part * 10_001]).chain(edges).chain([u64::MAX, 1 << 63])
        {
            let mut line = Line::default();
            line.number(value);
            line.signed(value as i64);
            line.digits(value % 1_000_000, 6);
            assert_eq!(line.bytes(), format!("{value}{}{:06}", value as i64, value % 1_000_000).as_bytes());
        }
    }
}
