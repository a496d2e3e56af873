//! Keeps others' files while ours have their names. Nothing here overwrites or deletes the only copy of one.
//!
//! The file that uninstalling brings back is `.NAME.before-clmux`. Further versions are `.NAME.kept-1` and so
//! on, and are the user's to delete. With a dot in front, `ldconfig` takes neither for a library.

use super::contents::Content;
use crate::{files, output};
use anyhow::{Context, Result};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

fn hidden(path: &Path, suffix: &str) -> PathBuf {
    let parts = [".".as_ref(), path.file_name().unwrap_or_default(), ".".as_ref(), suffix.as_ref()];
    path.with_file_name(parts.join(OsStr::new("")))
}

/// Where the file waits that comes back to `path`.
pub fn waiting(path: &Path) -> PathBuf {
    hidden(path, "before-clmux")
}

fn further(path: &Path, number: u32) -> PathBuf {
    hidden(path, &format!("kept-{number}"))
}

/// Whether the file that waits for `path` is the same as what is there.
pub fn is_redundant(path: &Path) -> bool {
    Content::read(path).is_some_and(|content| Some(content) == Content::read(&waiting(path)))
}

/// Gives `file` a second name, which must be free.
fn link(file: &Path, name: &Path) -> Result<()> {
    fs::hard_link(file, name).with_context(|| format!("cannot set {} aside", file.display()))
}

/// Keeps `file` as a further version of `path`.
fn keep(file: &Path, path: &Path) -> Result<()> {
    let name =
        (1..).map(|number| further(path, number)).find(|name| !files::exists(name)).unwrap_or_default();
    link(file, &name)?;
    output::note(format_args!("another version of {} is kept as {}", path.display(), name.display()));
    Ok(())
}

/// Saves the file at `path`, which is about to be replaced. If another waits already, `comes_back` says
/// whether this one takes its turn.
pub fn put(path: &Path, comes_back: bool) -> Result<()> {
    let waiting = waiting(path);
    if files::exists(&waiting) {
        if !is_redundant(path) {
            if !comes_back {
                return keep(path, path);
            }
            keep(&waiting, path)?;
        }
        files::remove(&waiting)?;
    }
    link(path, &waiting)
}

/// Tells the user of the versions of `path` that are left under hidden names.
pub fn report(path: &Path) {
    let further = (1..).map(|number| further(path, number)).take_while(|name| files::exists(name));
    for name in [waiting(path)].into_iter().filter(|name| files::exists(name)).chain(further) {
        output::note(format_args!("another version of {} is left as {}", path.display(), name.display()));
    }
}
