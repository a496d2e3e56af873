//! What the command and the process that replays say to each other, through files in a folder of their own.

use super::difference::{Difference, Tolerance};
use super::kernel::Parameter;
use super::launch::Sizes;
use anyhow::Result;
use memmap2::MmapMut;
use serde::{Deserialize, Serialize};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

pub const JOB: &str = "job";
pub const EVENTS: &str = "events";
const STEP: &str = "step";
/// The most bytes that are kept of a step's text.
const MAX_STEP: usize = 512;

/// The two bytes with which new memory is filled. The second makes a large negative number of every type.
pub const FILLS: [u8; 2] = [0, 0xcb];

#[derive(Clone, Serialize, Deserialize)]
pub enum Task {
    /// Check each read against the recorded one.
    Check,
    /// Keep the results of each launch.
    Lead,
    /// Compare each launch with those results and go on from them. These launches get a work-group size.
    Follow(BTreeMap<u64, Vec<u64>>),
    /// Write the last launch as a C program.
    Extract,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub task: Task,
    pub fill: Option<u8>,
    /// The launch after which to stop.
    pub until: Option<u64>,
    /// Whether the first device stands for all recorded ones. If not, each has to be here.
    pub is_pinned: bool,
    pub tolerance: Tolerance,
}

/// An argument that a launch has left unlike the reference's.
#[derive(Clone, Serialize, Deserialize)]
pub struct LaunchDifference {
    pub launch: u64,
    pub kernel: String,
    /// A hash of its program's code and options.
    pub program: String,
    #[serde(flatten)]
    pub sizes: Sizes,
    pub argument: Option<u32>,
    #[serde(flatten)]
    pub parameter: Parameter,
    #[serde(flatten)]
    pub difference: Difference,
    pub image: Option<ImageDifference>,
    /// A hash of the result.
    pub hash: String,
}

impl LaunchDifference {
    /// Programs that generate their kernels give one name to many.
    pub fn kernel_key(&self) -> (&str, &str) {
        (&self.kernel, &self.program)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ImageDifference {
    pub size: [u64; 3],
    pub channels: u64,
    /// Only a kernel's first difference has one.
    pub picture: Vec<String>,
}

/// A read that has not given what was recorded.
#[derive(Clone, Serialize, Deserialize)]
pub struct ReadDifference {
    pub call: u64,
    pub function: String,
    /// The launch that had the memory last, and its kernel.
    pub launch: Option<u64>,
    pub kernel: Option<String>,
    #[serde(flatten)]
    pub difference: Difference,
}

/// Why a replay has ended early.
#[derive(Clone, Serialize, Deserialize)]
pub struct Stop {
    /// Such as "crashed with SIGSEGV at call 17, launch 2".
    pub reason: String,
    /// A build log, or the last that the driver has printed.
    pub output: String,
}

#[derive(Serialize, Deserialize)]
pub enum Event {
    /// A device that is used.
    Device(String),
    Note(String),
    Launch(Box<LaunchDifference>),
    /// The work-group size that the driver would choose for this launch.
    Chooses(u64, Vec<u64>),
    /// The driver does not take the size that was to be tried for this launch.
    RefusesSize(u64),
    Read(ReadDifference),
    /// A call that has read, with its function and a hash of its data.
    Data(u64, String, u64),
    /// This read agrees only because it has memory that nothing has written.
    Unwritten(u64),
    /// A read agrees, but not to the bit.
    Rounded,
    Failed(Stop),
    /// The recording cannot be replayed.
    Refused(String),
    Done(Totals),
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Totals {
    pub calls: u64,
    pub launches: u64,
    pub reads: u64,
}

/// The replaying process's end.
pub struct Teller {
    pub folder: PathBuf,
    events: File,
    step: RefCell<MmapMut>,
}

impl Teller {
    pub fn new(folder: &Path) -> Result<Self> {
        let (events, mut step) = (File::create(folder.join(EVENTS))?, File::create_new(folder.join(STEP))?);
        step.write_all(&[0; MAX_STEP])?;
        // SAFETY: the file is in a private folder, and the command only reads it.
        let step = unsafe { MmapMut::map_mut(&step) }?.into();
        Ok(Self { folder: folder.into(), events, step })
    }

    pub fn tell(&self, event: Event) -> Result<()> {
        Ok((&self.events).write_all((serde_json::to_string(&event)? + "\n").as_bytes())?)
    }

    /// Says what is being done, in the place of what was before. It is all that a crash or a hang leaves behind.
    pub fn step(&self, text: impl std::fmt::Display) {
        let _ = write!(&mut self.step.borrow_mut()[..], "{text}\0");
    }
}

/// What the process with this folder has last said that it is doing.
pub fn step_in(folder: &Path) -> String {
    match crate::api::query::until_nul(&std::fs::read(folder.join(STEP)).unwrap_or_default()) {
        [] => "the start".into(),
        step => String::from_utf8_lossy(step).into(),
    }
}

/// The number of the launch that a step names, or zero.
pub fn launch_in(step: &str) -> u64 {
    step.split_once("launch ").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok()).unwrap_or(0)
}
