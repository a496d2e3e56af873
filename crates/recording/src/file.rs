//! Opens a recording, and finds its chunks.

use crate::data::Store;
use crate::format::{Chunk, Header, tag};
use crate::{Error, Reader, Result};
use foldhash::{HashMap, HashMapExt};
use std::path::Path;
use std::sync::Arc;

const MAX_LANES: usize = 1 << 17;
const MAX_CHUNKS: usize = 1 << 22;
const MAX_GAPS: usize = 64;
const MAX_GAP: usize = 512;

/// Where a chunk's records are.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub offset: u64,
    pub length: u32,
    pub time: u64,
}

pub(crate) struct Lane {
    /// Its place in `Recording::processes`.
    pub process: usize,
    /// Whether its process has narrower words than this one.
    pub is_narrow: bool,
    pub spans: Vec<Span>,
}

pub struct Recording {
    pub(crate) store: Arc<Store>,
    pub(crate) lanes: Vec<Lane>,
    /// Whether it has the program's data, and not only its calls.
    pub has_data: bool,
    /// When it began, on the monotonic clock.
    pub epoch: u64,
    /// The ids of its processes, in the order in which they began.
    pub processes: Vec<u32>,
    /// What the recorder could not follow, each in a few words. This is text from the file.
    pub gaps: Vec<String>,
    /// Where the file stops being whole, if it has been cut short or has a damaged chunk.
    pub cut: Option<u64>,
}

impl Recording {
    pub fn open(path: &Path) -> Result<Self> {
        // Opening a named pipe would wait for a writer.
        if !path.metadata()?.is_file() {
            return Err(Error::NotARecording);
        }
        let file = std::fs::File::open(path)?;
        let size = file.metadata()?.len();
        let store = Arc::new(Store::new(file, size));
        let Header { has_data, epoch, end } = Header::decode(&store.read(0, Header::SIZE)?)?;
        let (lanes, processes, gaps) = Default::default();
        let mut recording = Self { store, lanes, has_data, epoch, processes, gaps, cut: None };
        let reached = recording.find_chunks(end)?;
        recording.cut = (reached != end || size != end).then_some(reached.min(size));
        Ok(recording)
    }

    /// Gives the offset at which the chunks stop.
    fn find_chunks(&mut self, end: u64) -> Result<u64> {
        let (mut lanes, mut processes) = (HashMap::new(), HashMap::new());
        let mut offset = Header::SIZE as u64;
        for _ in 0..MAX_CHUNKS {
            let head = self.store.read(offset, Chunk::HEAD)?;
            let Some(chunk) = head.first_chunk().and_then(Chunk::decode).filter(|_| offset < end) else {
                return Ok(offset);
            };
            offset += Chunk::HEAD as u64;
            if chunk.tag == tag::CALLS || chunk.tag == tag::NARROW_CALLS {
                let process = *processes.entry((chunk.lane.process, chunk.lane.birth)).or_insert_with(|| {
                    self.processes.push(chunk.lane.process);
                    self.processes.len() - 1
                });
                let lane = *lanes.entry(chunk.lane).or_insert_with(|| {
                    self.lanes.push(Lane { process, is_narrow: chunk.tag != tag::CALLS, spans: Vec::new() });
                    self.lanes.len() - 1
                });
                if lane == MAX_LANES {
                    return Err(Error::TooMuch("threads"));
                }
                self.lanes[lane].spans.push(Span { offset, length: chunk.length, time: chunk.time });
            } else if chunk.tag == tag::WIDE_CALLS {
                return Err(Error::Foreign);
            } else if chunk.tag == tag::GAP && self.gaps.len() < MAX_GAPS {
                let gap =
                    String::from_utf8_lossy(&self.store.read(offset, MAX_GAP.min(chunk.length as usize))?)
                        .into();
                if !self.gaps.contains(&gap) {
                    self.gaps.push(gap);
                }
            }
            offset += u64::from(chunk.length);
        }
        Err(Error::TooMuch("chunks"))
    }

    /// How long the file is.
    pub fn size(&self) -> u64 {
        self.store.size
    }

    /// What every command that reads it has to tell the user.
    pub fn warnings(&self) -> Vec<String> {
        let cut = self.cut.map(|offset| format!("the recording is whole only as far as byte {offset}"));
        self.gaps.iter().map(|gap| format!("the recording does not follow {gap}")).chain(cut).collect()
    }

    /// Its records, from the start.
    pub fn read(&self) -> Reader<'_> {
        Reader::new(self)
    }
}
