//! Texts from the file that have to outlast their records. Each is kept once, until the command ends.

use anyhow::{Result, ensure};
use std::collections::HashSet;

const MAX_KEPT: usize = 64 << 20;

#[derive(Default)]
pub struct Texts {
    all: HashSet<&'static [u8]>,
    size: usize,
}

impl Texts {
    pub fn keep(&mut self, text: &[u8]) -> Result<&'static [u8]> {
        if let Some(kept) = self.all.get(text) {
            return Ok(kept);
        }
        self.size += text.len() + 64;
        ensure!(self.size <= MAX_KEPT, clmux_recording::Error::TooMuch("names"));
        let kept = Vec::leak(text.into());
        self.all.insert(kept);
        Ok(kept)
    }
}
