//! Names and places that many objects share.

use crate::sys::{published::Chain, sanitizer};
use crate::text::Snippet;

/// Bytes that are stored once and never freed.
pub struct Interned {
    bytes: Box<[u8]>,
    /// The same, if they are short and need no escaping.
    pub plain: Option<Snippet<64>>,
}

static INTERNED: [Chain<Interned>; 1024] = [const { Chain::new() }; 1024];

impl Interned {
    pub fn new(bytes: &[u8]) -> &'static Self {
        let hash = bytes.iter().fold(0usize, |hash, byte| hash.wrapping_mul(31).wrapping_add((*byte).into()));
        let chain = &INTERNED[hash % INTERNED.len()];
        chain.iter().find(|known| known.bytes() == bytes).unwrap_or_else(|| {
            let is_plain = bytes.len() <= 64 && crate::text::plain_length(bytes) == bytes.len();
            let interned = Self {
                bytes: bytes.into(),
                plain: str::from_utf8(bytes).ok().filter(|_| is_plain).map(Snippet::new),
            };
            sanitizer::release(&INTERNED);
            chain.push(interned)
        })
    }

    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        sanitizer::acquire(&INTERNED);
        &self.bytes
    }
}
