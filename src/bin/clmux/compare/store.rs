//! The reference's results, in a temporary folder. They are read in the order in which they were written, and equal
//! blocks are kept once.

use crate::replay::launch::Output;
use anyhow::{Context, Result};
use clmux_recording::hash;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Lines, Read, Seek, SeekFrom, Write};
use std::path::Path;

const BLOCK: usize = 256 << 10;

/// What one launch has left in one argument.
#[derive(Serialize, Deserialize)]
pub struct Stored {
    pub output: Output,
    size: usize,
    /// Where each block is.
    blocks: Vec<u64>,
}

pub struct Writer {
    launches: File,
    blocks: File,
    places: HashMap<u128, u64>,
    end: u64,
}

impl Writer {
    pub fn create(folder: &Path) -> Result<Self> {
        let (launches, blocks) =
            (File::create(folder.join("launches"))?, File::create(folder.join("blocks"))?);
        Ok(Self { launches, blocks, places: HashMap::new(), end: 0 })
    }

    fn place(&mut self, block: &[u8]) -> Result<u64> {
        let place = *self.places.entry(hash(block)).or_insert(self.end);
        if place == self.end {
            self.blocks.write_all(block)?;
            self.end += block.len() as u64;
        }
        Ok(place)
    }

    pub fn add(&mut self, launch: Vec<(Output, Vec<u8>)>) -> Result<()> {
        let add = || -> Result<()> {
            let mut all = Vec::new();
            for (output, data) in launch {
                let blocks = data.chunks(BLOCK).map(|block| self.place(block)).collect::<Result<_>>()?;
                all.push(Stored { output, size: data.len(), blocks });
            }
            Ok(self.launches.write_all((serde_json::to_string(&all)? + "\n").as_bytes())?)
        };
        add().context("cannot keep the reference's results; set TMPDIR to a folder with more room")
    }
}

pub struct Reader {
    launches: Lines<BufReader<File>>,
    blocks: File,
}

impl Reader {
    pub fn open(folder: &Path) -> Result<Self> {
        let launches = BufReader::new(File::open(folder.join("launches"))?).lines();
        Ok(Self { launches, blocks: File::open(folder.join("blocks"))? })
    }

    /// The results of the next launch, if the reference has come so far.
    pub fn next_launch(&mut self) -> Result<Option<Vec<Stored>>> {
        self.launches.next().map(|line| Ok(serde_json::from_str(&line?)?)).transpose()
    }

    pub fn data(&self, stored: &Stored) -> Result<Vec<u8>> {
        let mut data = vec![0; stored.size];
        for (block, place) in data.chunks_mut(BLOCK).zip(&stored.blocks) {
            (&self.blocks).seek(SeekFrom::Start(*place))?;
            (&self.blocks).read_exact(block)?;
        }
        Ok(data)
    }
}
