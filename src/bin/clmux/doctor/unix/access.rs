//! What this user may do with a path, and which part of it stands in the way.

use super::findings::Finding;
use crate::style::quoted;
use std::ffi::{CString, c_int};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// As many links as the kernel follows.
const MAX_LINKS: usize = 40;

/// Asks for rights without opening the file, which would wake a device.
pub fn may(path: &Path, rights: c_int) -> bool {
    let Ok(path) = CString::new(path.as_os_str().as_encoded_bytes()) else { return false };
    // SAFETY: the path is a C string.
    unsafe { libc::access(path.as_ptr(), rights) == 0 }
}

/// The path for a command that may be run from another folder.
pub fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or(path.into())
}

/// What goes in front of a command that writes or makes `path`.
pub fn sudo_for(path: &Path) -> &'static str {
    let may_write =
        absolute(path).ancestors().find(|path| path.exists()).is_some_and(|path| may(path, libc::W_OK));
    if may_write || crate::system::user_id() == 0 { "" } else { "sudo " }
}

/// The first folder on the way to `path` that cannot be entered, or else the file if it cannot be read.
/// With it comes the permission that it lacks.
fn obstacle(path: &Path, links: usize) -> Option<(PathBuf, &'static str)> {
    let path = absolute(path);
    let steps: Vec<&Path> = path.ancestors().collect();
    for step in steps.into_iter().rev() {
        if !step.exists() {
            let target = step.parent()?.join(step.read_link().ok()?);
            return obstacle(
                target.join(path.strip_prefix(step).ok()?).components().as_path(),
                links.checked_sub(1)?,
            );
        }
        let (rights, mode) = match (step == path, step.is_dir()) {
            (false, true) => (libc::X_OK, "a+x"),
            (true, true) => (libc::R_OK | libc::X_OK, "a+rx"),
            (true, false) => (libc::R_OK, "a+r"),
            (false, false) => return None,
        };
        if !may(step, rights) {
            return Some((step.canonicalize().ok()?, mode));
        }
    }
    None
}

/// Says what keeps this user from reading `path`, if anything does. `what` names it in the sentence.
pub fn unreadable(what: &str, path: &Path) -> Option<Finding> {
    let (blocked, mode) = obstacle(path, MAX_LINKS)?;
    let mut message = format!("you may not read {what} {}", path.display());
    if mode == "a+x" {
        message += &format!(", because you may not enter {}", blocked.display());
    }
    let is_own = blocked.metadata().is_ok_and(|about| about.uid() == crate::system::user_id());
    let sudo = if is_own { "" } else { "sudo " };
    Some(Finding::problem("unreadable", message).fixed_by(format!("{sudo}chmod {mode} {}", quoted(blocked))))
}
