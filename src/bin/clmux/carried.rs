//! The libraries that the command carries, and the safe place where they are unpacked.

use crate::files;
use crate::system::folder_for;
use anyhow::Result;
use clmux_audit::protocol;
use std::fs;
use std::path::{Path, PathBuf};

pub static LIBRARY: &[u8] = include_bytes!(env!("CLMUX_LIBRARY"));
/// Empty if the build could not make it.
#[cfg(unix)]
pub static ARCHIVE: &[u8] = include_bytes!(env!("CLMUX_ARCHIVE"));
pub static MOCK: &[u8] = include_bytes!(env!("CLMUX_MOCK"));
#[cfg(unix)]
static AUDIT: &[u8] = include_bytes!(env!("CLMUX_AUDIT"));

pub const SONAME: &str = protocol::LIBRARY;
#[cfg(unix)]
pub const LINK_NAME: &str = "libOpenCL.so";

/// Makes sure that `path` holds `bytes`.
pub fn unpack(path: &Path, bytes: &[u8]) -> Result<()> {
    if fs::read(path).is_ok_and(|present| present == bytes) {
        Ok(())
    } else {
        files::replace(path, bytes, 0o644)
    }
}

/// What puts a program under clmux, by the name of each file.
static FILES: &[(&str, &[u8])] = &[
    (SONAME, LIBRARY),
    #[cfg(unix)]
    (protocol::MODULE, AUDIT),
];

/// The folder that has those files.
pub fn loader_folder() -> Result<PathBuf> {
    let folder = folder_for(&FILES.iter().map(|(_, bytes)| *bytes).collect::<Vec<_>>().concat())?;
    FILES.iter().try_for_each(|(name, bytes)| unpack(&folder.join(name), bytes))?;
    Ok(folder)
}

/// What a child of this command opens to get clmux. On Unix, the audit module answers, and learns what it has displaced.
pub fn loader() -> Result<PathBuf> {
    Ok(if cfg!(unix) { SONAME.into() } else { loader_folder()?.join(SONAME) })
}
