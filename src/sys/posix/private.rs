//! Files that only their user may read, in a folder that other processes of a run write to as well.

use crate::sys::{Uncancellable, output::without_signals, process_id, thread_id, user_id};
use std::fs::{self, DirBuilder, File};
use std::io::{Error, ErrorKind, Read, Result, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

/// Writes under another name, and lets `publish` give the file its own, so that nobody sees half of it.
fn write_whole(path: &Path, bytes: &[u8], publish: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let _cancel = Uncancellable::new();
    DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
    let draft = path.with_file_name(format!(".draft-{}-{}", process_id(), thread_id()));
    let _ = fs::remove_file(&draft);
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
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
    let mut file = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    let (about, mut bytes) = (file.metadata()?, Vec::new());
    if !about.is_file() || [about.uid(), path.symlink_metadata()?.uid()] != [user_id(); 2] {
        return Err(Error::new(ErrorKind::PermissionDenied, "it is not a regular file of this user's"));
    }
    file.read_to_end(&mut bytes).map(|_| bytes)
}
