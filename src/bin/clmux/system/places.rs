//! A safe place on Unix for the libraries that the command carries.

use super::user_id;
use crate::files;
use anyhow::{Result, bail, ensure};
use std::fs::{self, DirBuilder};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// Whether the file system of `path` has this flag.
pub fn is_mounted(path: &Path, flag: libc::c_ulong) -> bool {
    let Ok(path) = std::ffi::CString::new(path.as_os_str().as_bytes()) else { return false };
    // SAFETY: the path is a C string, and the zeroed description is only integers.
    unsafe {
        let mut system: libc::statvfs = std::mem::zeroed();
        libc::statvfs(path.as_ptr(), &mut system) == 0 && system.f_flag & flag != 0
    }
}

/// Checks that no other user can rename or replace what is in `folder`.
fn ensure_private(folder: &Path) -> Result<()> {
    const OTHERS_WRITE: u32 = 0o022;
    const STICKY: u32 = 0o1000;
    for path in folder.ancestors() {
        let about = fs::symlink_metadata(path)?;
        ensure!(
            about.is_dir() && [0, user_id()].contains(&about.uid()),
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

/// Makes `name` in `parent`, if that is a place from which a library can safely be loaded.
fn private_folder(parent: &Path, name: &str) -> Result<PathBuf> {
    // Under sudo, the home folder may be someone else's, and nothing is to be made in it.
    let owner = parent.ancestors().find_map(|path| fs::metadata(path).ok()).map(|about| about.uid());
    ensure!(owner.is_some_and(|owner| [0, user_id()].contains(&owner)), "it belongs to another user");
    DirBuilder::new().recursive(true).mode(0o700).create(parent.join(name))?;
    let folder = fs::canonicalize(parent)?.join(name);
    ensure_private(&folder)?;
    if user_id() == 0 {
        // A program that root starts may become another user, who has to open the files but not to list them.
        fs::set_permissions(&folder, PermissionsExt::from_mode(0o711))?;
    }
    ensure!(
        !folder.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte)),
        "a variable's list cannot have a path with a blank, colon or dollar sign"
    );
    ensure!(folder.as_os_str().len() < 230, "the dynamic linker ignores so long a path in LD_AUDIT");
    ensure!(!is_mounted(&folder, libc::ST_NOEXEC), "it is mounted noexec");
    Ok(folder)
}

fn is_open_to_all(path: &Path) -> bool {
    let real = path.ancestors().find_map(|path| path.canonicalize().ok()).unwrap_or_default();
    real.ancestors().all(|folder| folder.metadata().is_ok_and(|about| about.mode() & 0o001 != 0))
}

/// A folder that only this user can change, for files that `content` describes. Its name follows from that, so runs that need
/// the same files share them, and others never disturb them.
pub fn folder_for(content: &[u8]) -> Result<PathBuf> {
    let own = format!("clmux-{}", user_id());
    let mut places = [
        (dirs::cache_dir(), "clmux"),
        (dirs::runtime_dir(), "clmux"),
        (Some(std::env::temp_dir()), &own),
        (Some("/var/tmp".into()), &own),
    ];
    places.sort_by_key(|(parent, _)| user_id() == 0 && !parent.as_deref().is_some_and(is_open_to_all));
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
