//! Hides the caches in which programs keep their compiled kernels, so that they build from source.

use anyhow::{Context, Result};
use std::path::Path;
use std::process::Command;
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

/// Whether the user's cache has binaries that a program would load.
pub fn has_cached_binaries() -> bool {
    dirs::cache_dir().is_some_and(|real| KNOWN.iter().any(|name| real.join(name).exists()))
}

/// Has `program` neither load a cached binary nor leave one behind. The folder has to outlive it.
pub fn hide_caches(program: &mut Command) -> Result<Option<TempDir>> {
    let folder = stand_in()?;
    program.env("XDG_CACHE_HOME", folder.path());
    Ok(Some(folder))
}
