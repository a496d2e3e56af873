//! The libraries that the command carries, and the private place where they are unpacked.

use crate::files;
use anyhow::{Result, bail, ensure};
use std::fs::{self, DirBuilder};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

pub static LIBRARY: &[u8] = include_bytes!(env!("CLMUX_LIBRARY"));
pub static MOCK: &[u8] = include_bytes!(env!("CLMUX_MOCK"));

pub const SONAME: &str = "libOpenCL.so.1";
pub const LINK_NAME: &str = "libOpenCL.so";

fn forbids_code(folder: &Path) -> bool {
    let Ok(folder) = std::ffi::CString::new(folder.as_os_str().as_bytes()) else { return true };
    // SAFETY: the path is a C string, and the zeroed description is only integers.
    unsafe {
        let mut system: libc::statvfs = std::mem::zeroed();
        libc::statvfs(folder.as_ptr(), &mut system) == 0 && system.f_flag & libc::ST_NOEXEC != 0
    }
}

/// Checks that no other user can rename or replace what is in `folder`.
fn ensure_private(folder: &Path) -> Result<()> {
    const OTHERS_WRITE: u32 = 0o022;
    const STICKY: u32 = 0o1000;
    for path in folder.ancestors() {
        let about = fs::symlink_metadata(path)?;
        ensure!(
            about.is_dir() && [0, files::user_id()].contains(&about.uid()),
            "{} belongs to another user",
            path.display()
        );
        ensure!(
            about.mode() & OTHERS_WRITE == 0 || (about.mode() & STICKY != 0 && path != folder),
            "other users can write to {}",
            path.display()
        );
    }
    Ok(())
}

/// Makes `name` in `parent`, if that is a place from which a library can safely be preloaded.
fn private_folder(parent: &Path, name: &str) -> Result<PathBuf> {
    // Under sudo, the home folder may be someone else's, and nothing is to be made in it.
    let owner = parent.ancestors().find_map(|path| fs::metadata(path).ok()).map(|about| about.uid());
    ensure!(owner.is_some_and(|owner| [0, files::user_id()].contains(&owner)), "it belongs to another user");
    DirBuilder::new().recursive(true).mode(0o700).create(parent.join(name))?;
    let folder = fs::canonicalize(parent)?.join(name);
    ensure_private(&folder)?;
    ensure!(
        !folder.as_os_str().as_bytes().iter().any(|byte| b" :;$".contains(byte)),
        "LD_PRELOAD cannot name a path with a blank, colon, semicolon or dollar sign"
    );
    ensure!(!forbids_code(&folder), "it is mounted noexec");
    Ok(folder)
}

/// A private folder for files that `content` describes. Its name follows from that, so runs that need
/// the same files share them, and others never disturb them.
pub fn folder_for(content: &[u8]) -> Result<PathBuf> {
    let own = format!("clmux-{}", files::user_id());
    let places = [
        (dirs::cache_dir(), "clmux"),
        (dirs::runtime_dir(), "clmux"),
        (Some(std::env::temp_dir()), &own),
        (Some("/var/tmp".into()), &own),
    ];
    let mut reasons = Vec::new();
    for (parent, name) in places.into_iter().filter_map(|(parent, name)| Some((parent?, name))) {
        match private_folder(&parent, name)
            .and_then(|root| private_folder(&root, &files::fingerprint(content)))
        {
            Ok(folder) => return Ok(folder),
            Err(error) => reasons.push(format!("{}: {error}", parent.display())),
        }
    }
    bail!("no safe place to unpack the library; set XDG_CACHE_HOME to one ({})", reasons.join("; "))
}

/// Makes sure that `path` holds `bytes`.
pub fn unpack(path: &Path, bytes: &[u8]) -> Result<()> {
    if fs::read(path).is_ok_and(|present| present == bytes) {
        Ok(())
    } else {
        files::replace(path, bytes, 0o644)
    }
}

/// The folder that has the loader under both of its names.
pub fn loader_folder() -> Result<PathBuf> {
    let folder = folder_for(LIBRARY)?;
    unpack(&folder.join(SONAME), LIBRARY)?;
    if !files::exists(&folder.join(LINK_NAME)) {
        files::link(&folder.join(LINK_NAME), Path::new(SONAME))?;
    }
    Ok(folder)
}
