//! The buffer in which one record is laid out.
//!
//! JSON that is copied into a file must be valid after every step, since the process may be killed at
//! any of them. The buffer therefore notes seams: places where the text can stop, each with the
//! brackets that would close it there.

use crate::os::mapping::INDIVISIBLE;

/// Short text that is copied with a fixed length, which is quicker than its own.
#[derive(Clone, Copy)]
pub struct Snippet<const N: usize> {
    bytes: [u8; N],
    length: u8,
}

impl<const N: usize> Snippet<N> {
    pub const fn new(text: &str) -> Self {
        let (mut bytes, mut length) = ([0; N], 0);
        while length < N && length < text.len() {
            bytes[length] = text.as_bytes()[length];
            length += 1;
        }
        Self { bytes, length: length as u8 }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Seam {
    pub at: usize,
    /// The closing characters, the innermost in the lowest byte.
    pub closers: u64,
}

/// The most text between two cuts: the rest of an indivisible copy is for the closers.
const PIECE: usize = INDIVISIBLE - size_of::<u64>();

#[derive(Default)]
pub struct Line {
    buffer: Vec<u8>,
    length: usize,
    closers: u64,
    latest: Seam,
    /// The seams at which a copy is cut, and where the piece after them begins.
    cuts: Vec<Seam>,
    piece_start: usize,
}

impl Line {
    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.length]
    }

    pub fn cuts(&self) -> &[Seam] {
        &self.cuts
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

    /// Drops the text after `to`, which becomes a cut.
    #[inline(always)]
    pub fn rewind(&mut self, to: Seam) {
        (self.length, self.closers, self.latest, self.piece_start) = (to.at, to.closers, to, to.at);
        if self.cuts.last().is_none_or(|cut| cut.at < to.at) {
            self.cuts.push(to);
        }
    }

    #[cold]
    fn grow(&mut self, more: usize) {
        self.buffer.resize((self.length + more).next_power_of_two().max(1024), 0);
    }

    /// Adds `length` bytes, which `fill` writes at the start of `room` bytes.
    #[inline(always)]
    fn add(&mut self, room: usize, length: usize, fill: impl FnOnce(&mut [u8])) {
        let start = self.length;
        if self.buffer.len() - start < room {
            self.grow(room);
        }
        // SAFETY: the buffer has just been made long enough.
        fill(unsafe { self.buffer.get_unchecked_mut(start..start + room) });
        self.length = start + length.min(room);
    }

    #[inline(always)]
    pub fn push(&mut self, text: impl AsRef<[u8]>) {
        let bytes = text.as_ref();
        self.add(bytes.len(), bytes.len(), |room| room.copy_from_slice(bytes));
    }

    #[inline(always)]
    pub fn snippet<const N: usize>(&mut self, snippet: &Snippet<N>) {
        self.add(N, snippet.length.into(), |room| room.copy_from_slice(&snippet.bytes));
    }

    /// `value` as exactly `digits` digits.
    #[inline(always)]
    pub fn digits(&mut self, mut value: u64, digits: usize) {
        self.add(digits, digits, |room| {
            for digit in room.iter_mut().rev() {
                (*digit, value) = (b'0' + (value % 10) as u8, value / 10);
            }
        });
    }

    #[inline(always)]
    pub fn number(&mut self, value: u64) {
        match value {
            0..10 => self.push([b'0' + value as u8]),
            10..100 => self.push([b'0' + value as u8 / 10, b'0' + value as u8 % 10]),
            _ => self.long_number(value),
        }
    }

    fn long_number(&mut self, value: u64) {
        self.push(itoa::Buffer::new().format(value));
    }

    pub fn signed(&mut self, value: i64) {
        self.push(itoa::Buffer::new().format(value));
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

    fn cut(&mut self) {
        if self.latest.at > self.piece_start {
            self.cuts.push(self.latest);
            self.piece_start = self.latest.at;
        }
    }
}

impl std::fmt::Write for Line {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.push(text);
        self.seam();
        Ok(())
    }
}
