//! The folders of simulated machines. The latest few stay, and so does each that is in use.
//!
//! A folder is in use while a process holds its lock, which a program inherits from the command, or has its
//! path in a variable. The lock also counts from another container or host; the variable also counts in a
//! program that has closed its descriptors.

use crate::{carried, files};
use anyhow::{Context, Result};
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const KEPT: usize = 4;
const LOCK: &str = "lock";
/// Above the descriptors that scripts pick for themselves.
const FIRST_DESCRIPTOR: i32 = 100;

/// Opens a folder's lock file, and says whether `flock` then succeeded.
fn lock(folder: &Path, operation: i32) -> io::Result<(File, bool)> {
    let file = File::options().read(true).write(true).create(true).truncate(false).open(folder.join(LOCK))?;
    // SAFETY: the descriptor is open.
    let is_held = unsafe { libc::flock(file.as_raw_fd(), operation) } == 0;
    Ok((file, is_held))
}

/// Keeps a file open for the life of this process, of the program that it becomes and of their children.
fn hand_down(file: File) -> io::Result<()> {
    // SAFETY: the descriptor is open, and nothing owns or closes its copy.
    let copy = |lowest: i32| unsafe { libc::fcntl(file.as_raw_fd(), libc::F_DUPFD, lowest) } >= 0;
    if copy(FIRST_DESCRIPTOR) || copy(3) { Ok(()) } else { Err(io::Error::last_os_error()) }
}

fn is_in_a_variable(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().as_bytes();
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    processes
        .filter_map(|process| fs::read(process.path().join("environ")).ok())
        .any(|variables| variables.split(|byte| b"/:\0".contains(byte)).any(|part| part == name))
}

/// What cannot be removed now is tried again the next time.
fn remove_old(root: &Path) {
    let folders = fs::read_dir(root).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut folders: Vec<PathBuf> = folders.filter(|path| path.is_dir()).collect();
    folders
        .sort_by_cached_key(|folder| fs::metadata(folder.join(LOCK)).and_then(|lock| lock.modified()).ok());
    for folder in folders.iter().rev().skip(KEPT) {
        let is_locked = !matches!(lock(folder, libc::LOCK_EX | libc::LOCK_NB), Ok((_, true)));
        if !is_locked && !is_in_a_variable(folder) {
            let _ = fs::remove_dir_all(folder);
        }
    }
}

/// Makes the folder of this name, and marks it as in use.
pub fn claim(name: &str) -> Result<PathBuf> {
    let root = carried::folder_for(b"simulated machines")?;
    let folder = root.join(name);
    let claim = || {
        // One command at a time, so that no folder goes between being made and being locked.
        let (_turn, has_turn) = lock(&root, libc::LOCK_EX)?;
        files::make_folders(&folder)?;
        let (in_use, _) = lock(&folder, libc::LOCK_SH)?;
        in_use.set_modified(SystemTime::now())?;
        hand_down(in_use)?;
        // On a file system that has no locks, nothing is known to be unused.
        if has_turn {
            remove_old(&root);
        }
        anyhow::Ok(())
    };
    claim().with_context(|| format!("cannot prepare {}", folder.display()))?;
    Ok(folder)
}
