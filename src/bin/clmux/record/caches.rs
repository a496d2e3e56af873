//! Hides the caches in which programs keep their compiled kernels, so that they build from source.

use anyhow::{Context, Result};
use tempfile::TempDir;

/// Their folders within the user's cache.
const KNOWN: [&str; 5] = ["darktable", "hashcat", "libsycl_cache", "opencv", "pyopencl"];

/// A folder with links to all else in the user's cache, unless the user has no such cache.
pub fn without_binaries() -> Result<Option<TempDir>> {
    let Some(real) = dirs::cache_dir().filter(|real| KNOWN.iter().any(|name| real.join(name).exists()))
    else {
        return Ok(None);
    };
    let link_all = || {
        let folder = tempfile::Builder::new().prefix("cache-").tempdir_in(crate::carried::loader_folder()?)?;
        for entry in real.read_dir()? {
            let name = entry?.file_name();
            if !KNOWN.iter().any(|known| name == *known) {
                std::os::unix::fs::symlink(real.join(&name), folder.path().join(&name))?;
            }
        }
        anyhow::Ok(Some(folder))
    };
    link_all().context("cannot hide the cached kernels; --keep-caches does without that")
}
