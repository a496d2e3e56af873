//! Files that only their user may read, in a folder that other processes of a run write to as well.

use crate::sys::{Uncancellable, output::without_signals, process_id, thread_id};
use clmux_os::{create_private, create_private_folders, is_own_file, open_at_once};
use std::fs;
use std::io::{Error, ErrorKind, Read, Result, Write};
use std::path::Path;

/// Writes under another name, and lets `publish` give the file its own, so that nobody sees half of it.
fn write_whole(path: &Path, bytes: &[u8], publish: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let _cancel = Uncancellable::new();
    create_private_folders(path.parent().unwrap_or(path))?;
    let draft = path.with_file_name(format!(".draft-{}-{}", process_id(), thread_id()));
    let _ = fs::remove_file(&draft);
    let mut file = create_private(&draft)?;
    let result = without_signals(|| file.write_all(bytes)).and_then(|()| publish(&draft));
    let _ = fs::remove_file(&draft);
    result
}

/// Leaves a file that exists as it is.
pub fn create(path: &Path, bytes: &[u8]) -> Result<()> {
    let exists = || path.symlink_metadata().is_ok();
    if exists() {
        return Ok(());
    }
    // Not every file system has links.
    let rename = |draft: &Path| if exists() { Ok(()) } else { fs::rename(draft, path) };
    write_whole(path, bytes, |draft| fs::hard_link(draft, path).or_else(|_| rename(draft)))
}

pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    write_whole(path, bytes, |draft| fs::rename(draft, path))
}

/// Reads a regular file, unless another user could have put it there.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let _cancel = Uncancellable::new();
    let (mut file, mut bytes) = (open_at_once(path)?, Vec::new());
    if !is_own_file(&file, path)? {
        return Err(Error::new(ErrorKind::PermissionDenied, "it is not a regular file of this user's"));
    }
    file.read_to_end(&mut bytes).map(|_| bytes)
}
