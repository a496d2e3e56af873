//! The buffer in which one record is laid out.
//!
//! JSON that is copied into a file must be valid after every step, since the process may be killed at any of them. The
//! buffer therefore notes seams: places where the text can stop, each with the brackets that would close it there.

/// The longest piece that `in_pieces` gives. An x86-64 processor copies that much without being interrupted.
pub const MAX_PIECE: usize = 127;

/// The most text between two cuts: the rest of a piece is for the closers.
const MAX_TEXT: usize = MAX_PIECE - size_of::<u64>();

#[derive(Clone, Copy, Default)]
pub struct Seam {
    pub at: usize,
    /// The closing characters, the innermost in the lowest byte.
    closers: u64,
}

#[derive(Default)]
pub struct Line {
    text: Vec<u8>,
    closers: u64,
    latest: Seam,
    /// The seams at which a copy is cut, and where the piece after them begins.
    cuts: Vec<Seam>,
    piece_start: usize,
}

impl Line {
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.text
    }

    /// The end of the text, to which `rewind` can come back.
    #[inline]
    pub fn end(&self) -> Seam {
        Seam { at: self.text.len(), closers: self.closers }
    }

    #[inline]
    pub fn clear(&mut self) {
        self.cuts.clear();
        self.rewind(Seam::default());
    }

    /// Drops the text after `to`, where the next piece then begins.
    #[inline]
    pub fn rewind(&mut self, to: Seam) {
        self.text.truncate(to.at);
        (self.closers, self.latest, self.piece_start) = (to.closers, to, to.at);
        // Only JSON owes closers, and only JSON is cut.
        if to.closers != 0 {
            while self.cuts.pop_if(|cut| cut.at >= to.at).is_some() {}
            self.cuts.push(to);
        }
    }

    #[inline(always)]
    pub fn push(&mut self, text: impl AsRef<[u8]>) {
        self.text.extend_from_slice(text.as_ref());
    }

    #[inline]
    pub fn number(&mut self, value: u64) {
        if value < 10 {
            self.text.push(b'0' + value as u8)
        } else {
            self.push(itoa::Buffer::new().format(value))
        }
    }

    pub fn signed(&mut self, value: i64) {
        self.push(itoa::Buffer::new().format(value));
    }

    /// `value` over ten to the power of `DECIMALS`, with that many decimals.
    #[inline]
    pub fn decimal<const DECIMALS: usize>(&mut self, mut value: u64) {
        let mut decimals = [0; DECIMALS];
        for digit in decimals.iter_mut().rev() {
            (*digit, value) = (b'0' + (value % 10) as u8, value / 10);
        }
        self.number(value);
        self.push(".");
        self.push(decimals);
    }

    /// `value` in hexadecimal, with at least `digits` digits.
    pub fn hex(&mut self, value: u64, digits: u32) {
        let digits = digits.max((value | 1).ilog2() / 4 + 1);
        self.text.extend(
            (0..digits).rev().map(|at| b"0123456789abcdef"[value.wrapping_shr(4 * at) as usize & 15]),
        );
    }

    /// Notes that `closer` is owed.
    #[inline]
    pub fn owe(&mut self, closer: u8) {
        self.closers = self.closers << 8 | u64::from(closer);
    }

    /// Writes the closer that was owed last.
    #[inline]
    pub fn close(&mut self) {
        self.text.push(self.closers as u8);
        self.closers >>= 8;
    }

    /// Notes that the text is valid here once the owed closers follow.
    #[inline(always)]
    pub fn seam(&mut self) {
        if self.text.len() - self.piece_start > MAX_TEXT && self.latest.at > self.piece_start {
            self.cuts.push(self.latest);
            self.piece_start = self.latest.at;
        }
        self.latest = self.end();
    }

    /// Gives `put` the text from byte `from` on, to be copied over an earlier text that reaches to byte `old_end`.
    ///
    /// JSON comes in pieces, each with its position. Each ends in the closers that make the record valid so far,
    /// which the next one covers.
    #[inline]
    pub fn in_pieces<E>(
        &mut self,
        mut from: usize,
        mut old_end: usize,
        mut put: impl FnMut(usize, &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let length = self.text.len();
        let mut result = Ok(());
        // A piece's end is laid over the text that follows it, which comes back afterwards.
        self.text.resize(length.max(old_end) + size_of::<u64>(), b' ');
        for cut in &self.cuts {
            if cut.at <= from || result.is_err() {
                continue;
            }
            let count = (u64::BITS - cut.closers.leading_zeros()).div_ceil(8) as usize;
            let closers = cut.closers.to_le_bytes();
            if cut.at + count < old_end {
                let blanks = vec![b' '; old_end - cut.at - count];
                result = put(from, &[&self.text[from..cut.at], &closers[..count], &blanks].concat());
            } else if let Some(place) = self.text[cut.at..].first_chunk_mut() {
                let text = std::mem::replace(place, closers);
                result = put(from, &self.text[from..cut.at + count]);
                self.text[cut.at..][..text.len()].copy_from_slice(&text);
            }
            (from, old_end) = (cut.at, 0);
        }
        result = result.and_then(|()| put(from, &self.text[from..length.max(old_end)]));
        self.text.truncate(length);
        result
    }
}

impl std::fmt::Write for Line {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.push(text);
        self.seam();
        Ok(())
    }
}
