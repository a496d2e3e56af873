//! Hides the caches in which programs keep their compiled kernels, so that they build from source.

use super::parent;
use anyhow::{Context, Result};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use tempfile::TempDir;

/// Their places within the user's cache. tinygrad keeps its downloads beside its database.
const KNOWN: [&str; 8] = [
    "darktable",
    "hashcat",
    "libsycl_cache",
    "opencv",
    "pyopencl",
    "tinygrad/cache.db",
    "tinygrad/cache.db-shm",
    "tinygrad/cache.db-wal",
];

/// Fills `copy` with links to all in `real` but the caches. `place` is where both lie within the user's cache.
fn link_all(real: &Path, copy: &Path, place: &Path) -> std::io::Result<()> {
    for entry in real.read_dir()? {
        let name = entry?.file_name();
        let (real, copy, place) = (real.join(&name), copy.join(&name), place.join(&name));
        match KNOWN.iter().map(Path::new).find(|known| known.starts_with(&place)) {
            Some(known) if known == place => {}
            Some(_) if real.is_dir() => {
                std::fs::create_dir(&copy).and_then(|()| link_all(&real, &copy, &place))?
            }
            _ => std::os::unix::fs::symlink(real, copy)?,
        }
    }
    Ok(())
}

/// A folder with links to all else in the user's cache.
fn stand_in() -> Result<TempDir> {
    let hide = || {
        let folder = tempfile::Builder::new().prefix("cache-").tempdir_in(crate::carried::loader_folder()?)?;
        if let Some(real) = dirs::cache_dir().filter(|real| real.exists()) {
            link_all(&real, folder.path(), Path::new(""))?;
        }
        anyhow::Ok(folder)
    };
    hide().context("cannot hide the cached kernels; --keep-caches does without that")
}

/// A folder to use as the user's cache, unless that has no binaries.
pub fn without_binaries() -> Result<Option<TempDir>> {
    let has_any = dirs::cache_dir().is_some_and(|real| KNOWN.iter().any(|name| real.join(name).exists()));
    has_any.then(stand_in).transpose()
}

/// Has `program` neither load a cached binary nor leave one behind, which would keep the user's edit in force for good.
///
/// Returns `None` in the process that is to become `program`, and the run's status in the one that waits for it.
pub fn keep_apart(program: &mut Command) -> Result<Option<ExitCode>> {
    let folder = stand_in()?;
    program.env("XDG_CACHE_HOME", folder.path());
    // SAFETY: `clmux run` starts no thread, and keeps no file open for itself.
    let Some(status) = unsafe { parent::stay_behind() }? else {
        let _ = folder.keep();
        return Ok(None);
    };
    drop(folder);
    status.signal().inspect(|signal| parent::suffer(*signal));
    Ok(Some(ExitCode::from(status.code().unwrap_or(128 + status.signal().unwrap_or(0)) as u8)))
}
