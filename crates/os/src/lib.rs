//! Files, names and users: what the standard library has for Unix alone, for Windows too.
//!
//! The library, the command and the other crates share this. What only the library needs is in its `sys`.

pub mod registered;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub use windows::*;

/// A file's device, and its number there.
pub type Identity = (u64, u64);

/// What `about` and `about_path` say.
#[derive(Clone, Copy)]
pub struct About {
    pub identity: Identity,
    pub length: u64,
    /// Whether it is a regular file.
    pub is_file: bool,
}
