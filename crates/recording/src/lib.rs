//! Recordings, as `docs/format.md` lays them out.
//!
//! | Module | Job |
//! |---|---|
//! | `format` | The header, the chunks, and the numbers of all that is in them |
//! | `encode`, `decode` | One record to bytes, and back |
//! | `file`, `reader` | Opens a recording, and gives its records in the order of time |
//! | `call`, `data` | A recorded call, and the data that goes with it |
//! | `widen` | Gives a call of a 32-bit process the layout of a 64-bit one |
//! | `includes`, `parameters` | The `#include` lines of a program's source, and what its kernels take |
#![forbid(unsafe_code)]

mod call;
mod data;
mod decode;
pub mod encode;
mod file;
pub mod format;
pub mod includes;
pub mod parameters;
mod reader;
mod widen;

pub use call::{Call, Outcome};
pub use data::Data;
pub use file::Recording;
pub use reader::{Entry, Reader, Record};
pub use xxhash_rust::xxh3::xxh3_128 as hash;

use std::fmt;

#[derive(Debug)]
pub enum Error {
    Io(std::io::Error),
    NotARecording,
    Newer(u16),
    /// It has another byte order, or wider words.
    Foreign,
    /// At this offset.
    Damaged(u64),
    /// It has more of this than a reader takes.
    TooMuch(&'static str),
    /// The program ended, or the file does, before this data.
    Missing,
}

pub type Result<T> = std::result::Result<T, Error>;

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Io(error) => error.fmt(out),
            Self::NotARecording => write!(out, "it is not a recording"),
            Self::Newer(version) => {
                write!(out, "it has version {version} of the format, which needs a newer clmux")
            }
            Self::Foreign => write!(out, "it comes from a machine with wider words or another byte order"),
            Self::Damaged(offset) => write!(out, "it is damaged at byte {offset}"),
            Self::TooMuch(what) => write!(out, "it has more {what} than clmux reads"),
            Self::Missing => write!(out, "the data is not in the recording"),
        }
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Io(error)
    }
}
