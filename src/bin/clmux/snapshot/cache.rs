//! The folders of simulated machines. The latest few stay, and so does each that is in use.
//!
//! A folder is in use while a process holds its lock, which a program inherits from the command, or has its
//! path in a variable. The lock also counts from another container or host; the variable also counts in a
//! program that has closed its descriptors.

use crate::files;
use crate::system::{self, Lock, hand_down, is_in_a_variable};
use anyhow::{Context, Result};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const KEPT: usize = 4;
const LOCK: &str = "lock";

/// Opens a folder's lock file, and says whether locking it has succeeded.
fn lock(folder: &Path, kind: Lock) -> io::Result<(File, bool)> {
    let file = File::options().read(true).write(true).create(true).truncate(false).open(folder.join(LOCK))?;
    let is_held = system::lock(&file, kind);
    Ok((file, is_held))
}

/// What cannot be removed now is tried again the next time.
fn remove_old(root: &Path) {
    let folders = fs::read_dir(root).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut folders: Vec<PathBuf> = folders.filter(|path| path.is_dir()).collect();
    folders
        .sort_by_cached_key(|folder| fs::metadata(folder.join(LOCK)).and_then(|lock| lock.modified()).ok());
    for folder in folders.iter().rev().skip(KEPT) {
        let is_locked = !matches!(lock(folder, Lock::IfFree), Ok((_, true)));
        if !is_locked && !is_in_a_variable(folder) {
            let _ = fs::remove_dir_all(folder);
        }
    }
}

/// Makes the folder of this name, and marks it as in use.
pub fn claim(name: &str) -> Result<PathBuf> {
    let root = system::folder_for(b"simulated machines")?;
    let folder = root.join(name);
    let claim = || {
        // One command at a time, so that no folder goes between being made and being locked.
        let (_turn, has_turn) = lock(&root, Lock::Exclusive)?;
        files::make_folders(&folder)?;
        let (in_use, _) = lock(&folder, Lock::Shared)?;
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
