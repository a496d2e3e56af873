use crate::About;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::io::Result;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

pub use std::os::unix::fs::FileExt;

/// What stands between the paths of a list.
pub const LIST_SEPARATOR: char = ':';

/// The name that has these bytes. `OsStr::as_encoded_bytes` goes the other way.
pub fn os_string(bytes: &[u8]) -> OsString {
    OsStr::from_bytes(bytes).into()
}

fn summarise(file: Metadata) -> About {
    About { identity: (file.dev(), file.ino()), length: file.len(), is_file: file.is_file() }
}

pub fn about(file: &File) -> Result<About> {
    file.metadata().map(summarise)
}

pub fn about_path(path: &Path) -> Result<About> {
    path.metadata().map(summarise)
}

/// Opens a file for reading, and does not wait if it is a pipe.
pub fn open_at_once(path: &Path) -> Result<File> {
    File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)
}

/// Makes a file that only this user can open. It fails if something is there already.
pub fn create_private(path: &Path) -> Result<File> {
    File::options().read(true).write(true).create_new(true).mode(0o600).open(path)
}

/// Makes a folder, and those above it, that only this user can enter.
pub fn create_private_folders(path: &Path) -> Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Whether a file that was opened by this path is a regular one, which no other user can have put there.
pub fn is_own_file(file: &File, path: &Path) -> Result<bool> {
    // SAFETY: `geteuid` has no preconditions.
    let (about, user) = (file.metadata()?, unsafe { libc::geteuid() });
    Ok(about.is_file() && [about.uid(), path.symlink_metadata()?.uid()] == [user; 2])
}

/// The owner of `path`, or of the link that it is, if that is neither `user` nor root.
pub fn foreign_owner(path: &Path, user: u32) -> Option<u32> {
    let owners =
        [fs::symlink_metadata(path), fs::metadata(path)].into_iter().flatten().map(|file| file.uid());
    owners.into_iter().find(|owner| *owner != user && *owner != 0)
}
