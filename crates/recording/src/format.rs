//! What the writer and the reader agree on. A number here is never given another meaning.

use crate::{Error, Result};

const MAGIC: [u8; 8] = *b"\x89clmux\r\n";
const VERSION: u16 = 1;
/// The size of a word, and 0 for little-endian or 1 for big-endian.
const MACHINE: [u8; 2] = [size_of::<usize>() as u8, cfg!(target_endian = "big") as u8];

/// A record's kind and its length.
pub const RECORD_HEAD: usize = 4;
pub const MAX_RECORD: usize = (1 << 24) - 1;
pub const MAX_CHUNK: usize = 32 << 20;
pub const MAX_BLOCK: usize = 1 << 20;
/// The most parts, and the most objects, that one record has.
pub const MAX_PARTS: usize = 1 << 16;
/// How deep calls may lie in each other's callbacks.
pub const MAX_DEPTH: usize = 64;
/// A number's first byte is the number itself below this, and otherwise says how many bytes follow.
pub(crate) const LONG_NUMBER: u8 = 248;

fn field<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    std::array::from_fn(|index| bytes[at + index])
}

#[derive(Clone, Copy)]
pub struct Header {
    pub has_data: bool,
    /// When the recording began, on the monotonic clock.
    pub epoch: u64,
    /// Where the next chunk goes.
    pub end: u64,
}

impl Header {
    pub const SIZE: usize = 32;
    /// The end of a recording that could not be finished. Nothing more is added to it.
    pub const STOPPED: u64 = u64::MAX;

    pub fn encode(&self) -> Vec<u8> {
        let flags = u32::from(self.has_data).to_le_bytes();
        [
            &MAGIC[..],
            &VERSION.to_le_bytes(),
            &MACHINE,
            &flags,
            &self.epoch.to_le_bytes(),
            &self.end.to_le_bytes(),
        ]
        .concat()
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        if bytes.len() < Self::SIZE || !bytes.starts_with(&MAGIC) {
            return Err(Error::NotARecording);
        }
        match u16::from_le_bytes(field(bytes, 8)) {
            0 => Err(Error::Damaged(8)),
            version if version > VERSION => Err(Error::Newer(version)),
            _ if bytes[11] != MACHINE[1] => Err(Error::Foreign),
            _ => Ok(Self {
                has_data: bytes[12] & 1 != 0,
                epoch: u64::from_le_bytes(field(bytes, 16)),
                end: u64::from_le_bytes(field(bytes, 24)),
            }),
        }
    }
}

/// What a chunk holds.
pub mod tag {
    /// The calls of a 64-bit process, and those of a 32-bit one.
    pub const WIDE_CALLS: [u8; 4] = *b"call";
    pub const NARROW_CALLS: [u8; 4] = *b"slim";
    /// The one that this process writes.
    pub const CALLS: [u8; 4] = if size_of::<usize>() == 8 { WIDE_CALLS } else { NARROW_CALLS };
    pub const DATA: [u8; 4] = *b"data";
    pub const GAP: [u8; 4] = *b"gap ";
}

/// Whose records a chunk holds. One thread at a time writes to a lane.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Lane {
    pub process: u32,
    /// When the process began to record, which tells it from another with its id.
    pub birth: u64,
    pub number: u32,
}

#[derive(Clone, Copy)]
pub struct Chunk {
    pub tag: [u8; 4],
    /// How many bytes follow its head.
    pub length: u32,
    pub lane: Lane,
    /// What its first record's time counts from.
    pub time: u64,
}

impl Chunk {
    pub const HEAD: usize = 32;

    pub fn encode(&self) -> Vec<u8> {
        let Lane { process, birth, number } = self.lane;
        let [length, process, number] = [self.length, process, number].map(u32::to_le_bytes);
        [&self.tag[..], &length, &process, &number, &birth.to_le_bytes(), &self.time.to_le_bytes()].concat()
    }

    pub(crate) fn decode(bytes: &[u8; Self::HEAD]) -> Option<Self> {
        let [length, process, number] = [4, 8, 12].map(|at| u32::from_le_bytes(field(bytes, at)));
        let [birth, time] = [16, 24].map(|at| u64::from_le_bytes(field(bytes, at)));
        let tag = field(bytes, 0);
        let is_sound =
            tag.iter().all(|byte| matches!(byte, b'a'..=b'z' | b' ')) && length as usize <= MAX_CHUNK;
        is_sound.then_some(Self { tag, length, lane: Lane { process, birth, number }, time })
    }
}

/// What a record is. Zero ends a chunk's records.
pub(crate) mod kind {
    pub const THREAD: u8 = 1;
    pub const FUNCTION: u8 = 2;
    pub const DRIVER: u8 = 3;
    pub const OBJECT: u8 = 4;
    pub const BEGIN: u8 = 5;
    pub const END: u8 = 6;
    pub const NOTE: u8 = 7;
    pub const COMMAND: u8 = 8;
    pub const BLOCK: u8 = 9;
    pub const LIST: u8 = 10;
    pub const CALLBACK: u8 = 11;
}

/// The type of a note's field.
pub(crate) mod field {
    pub const OBJECT: u64 = 0;
    pub const TEXT: u64 = 1;
    pub const NUMBER: u64 = 2;
    pub const STATUS: u64 = 3;
    pub const TIME: u64 = 4;
}

/// What a part of a call is. Each has a key and an index, which are zero unless said here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Role(pub(crate) u8);

impl Role {
    /// What lies behind the pointer whose position is the key.
    pub const ARGUMENT: Self = Self(1);
    /// One of the sources, binaries or strings there, by its index.
    pub const ITEM: Self = Self(2);
    /// The string in an answer whose address is the key.
    pub const STRING: Self = Self(3);
    /// The host's data that the driver reads at this position, with its rows packed.
    pub const INPUT: Self = Self(4);
    /// The same for what the driver writes there.
    pub const OUTPUT: Self = Self(5);
    /// With a map, what the program saw. With an unmap, what it left there. Rows are packed.
    pub const MAPPED: Self = Self(6);
    /// The shared memory whose address is the key, as the host left it for this command.
    pub const SHARED_BEFORE: Self = Self(7);
    /// The same, as the host found it when this call told it that the commands which use it are over.
    pub const SHARED_AFTER: Self = Self(8);
    /// With a build, the text of the header whose number, from 1, is the key.
    pub const HEADER: Self = Self(9);
    /// What follows `#include` in the header whose number is the key, or for 0 in the source. It leads to the header
    /// whose number is the index.
    pub const INCLUDE: Self = Self(10);
    /// The hash of the binary with this index in an answer to `CL_PROGRAM_BINARIES`.
    pub const BINARY_HASH: Self = Self(11);
    /// The parameters of the new kernel whose handle is the key, as `parameters::encode` gives them.
    pub const PARAMETERS: Self = Self(12);
}

/// Why the driver never saw a call, by its number from 1.
pub(crate) const MARKS: [&str; 2] = ["refused", "injected"];
