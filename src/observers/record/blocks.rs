//! Stores data in blocks, each of them once.

use super::lane::Lane;
use crate::sys::{fork, lock::Lock};
use clmux_recording::encode::Encoder;
use clmux_recording::format::tag;
use clmux_recording::hash;
use foldhash::fast::FixedState;
use std::collections::HashMap;

const BLOCK: usize = 64 << 10;
/// New blocks are written together, up to this many bytes or blocks.
const BATCH: (usize, usize) = (512 << 10, 64);
/// A batch below this size goes into the lane, which takes no system call.
const SMALL: usize = 16 << 10;
/// After a block that does not compress, so many are not tried.
const UNTRIED: u32 = 7;
/// How many blocks one generation of the index has: 7 GiB of data.
const REMEMBERED: usize = 7 << 14;

/// Where the blocks and lists that this process has written are, by their hashes. What is not used again is forgotten.
#[derive(Default)]
struct Index {
    process: u32,
    generations: [HashMap<u128, u64, FixedState>; 2],
}

static INDEX: Lock<Option<Index>> = Lock::new(None);

impl Index {
    fn with<T>(work: impl FnOnce(&mut Self) -> T) -> Option<T> {
        INDEX.with(|index| {
            index.take_if(|index| index.process != fork::generation());
            work(index.get_or_insert_with(|| Self { process: fork::generation(), ..Self::default() }))
        })
    }

    fn add(&mut self, hash: u128, offset: u64) {
        if self.generations[0].len() == REMEMBERED {
            self.generations.swap(0, 1);
            self.generations[0].clear();
        }
        self.generations[0].insert(hash, offset);
    }

    fn find(&mut self, hash: u128) -> Option<u64> {
        let new = self.generations[0].get(&hash).copied();
        new.or_else(|| self.generations[1].remove(&hash).inspect(|offset| self.add(hash, *offset)))
    }
}

/// One thread's room for the work.
#[derive(Default)]
pub struct Blocks {
    encoder: Encoder,
    block: Vec<u8>,
    batch: Vec<u8>,
    /// The blocks that wait for the batch to be written: their hashes, and their places in it and in the list.
    waiting: Vec<(u128, usize, usize)>,
    list: Vec<u64>,
}

impl Blocks {
    /// Stores `length` bytes, which `fill` gives piece by piece with each one's position, and gives their offset.
    pub fn store(
        &mut self,
        lane: &mut Lane,
        length: u64,
        mut fill: impl FnMut(u64, &mut [u8]) -> Option<()>,
    ) -> Option<u64> {
        self.list.clear();
        self.batch.clear();
        self.waiting.clear();
        let mut untried = 0u32;
        for position in (0..length).step_by(BLOCK) {
            let size = (length - position).min(BLOCK as u64) as usize;
            self.block.resize(size.max(self.block.len()), 0);
            let block = &mut self.block[..size];
            fill(position, block)?;
            let hash = hash(block);
            let known = Index::with(|index| index.find(hash)).flatten();
            if known.is_none() {
                let twin = self.waiting.iter().find(|other| other.0 == hash).map(|other| other.1);
                self.waiting.push((hash, twin.unwrap_or(self.batch.len()), self.list.len()));
                if twin.is_none() {
                    let is_compressed = self.encoder.block(hash, block, untried == 0);
                    untried = if is_compressed { 0 } else { untried.checked_sub(1).unwrap_or(UNTRIED) };
                    self.batch.extend_from_slice(self.encoder.finish()?);
                }
            }
            self.list.push(known.unwrap_or(0));
            if self.batch.len() >= BATCH.0 || self.waiting.len() >= BATCH.1 {
                self.flush(lane)?;
            }
        }
        self.flush(lane)?;
        if self.list.len() != 1 {
            self.encoder.list(&self.list);
            let list = self.encoder.finish()?;
            // No block has this hash, even if it has these bytes.
            let hash = !hash(list);
            if let Some(known) = Index::with(|index| index.find(hash)).flatten() {
                return Some(known);
            }
            self.batch.extend_from_slice(list);
            self.list = vec![0];
            self.waiting.push((hash, 0, 0));
            self.flush(lane)?;
        }
        self.list.pop()
    }

    fn flush(&mut self, lane: &mut Lane) -> Option<()> {
        let start = match self.batch.len() {
            0 => return Some(()),
            1..SMALL => lane.put(&self.batch)?,
            _ => lane.output.append(tag::DATA, Default::default(), 0, &self.batch)?,
        };
        self.batch.clear();
        Index::with(|index| {
            for (hash, place, position) in self.waiting.drain(..) {
                self.list[position] = start + place as u64;
                index.add(hash, start + place as u64);
            }
        })
    }
}
