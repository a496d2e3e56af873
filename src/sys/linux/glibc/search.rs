//! Where glibc looks for a library.

use crate::sys::library::Library;
use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// The folder of libc, with which the dynamic linker's built-in list starts.
fn system_folder() -> Option<PathBuf> {
    Some(Library::holding(libc::gnu_get_libc_version as *const () as usize)?.path().parent()?.into())
}

/// The folders that are searched for `asker` before the linker's cache (its `RPATH` or `RUNPATH`, and
/// `LD_LIBRARY_PATH`), and those that come after.
pub fn folders(asker: Library) -> (Vec<PathBuf>, Vec<PathBuf>) {
    let (mut before, system) = (asker.search_path(), system_folder());
    let after = before.iter().rposition(|folder| Some(folder) == system.as_ref()).unwrap_or(before.len());
    let after = before.split_off(after);
    (before, after)
}

/// The paths that the linker's cache has for `name`, in its order.
pub fn cached(name: &OsStr) -> Option<Vec<PathBuf>> {
    const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
    const HEADER: usize = 48;
    const ENTRY: usize = 24;
    let file = std::fs::read("/etc/ld.so.cache").ok()?;
    let cache = &file[file.windows(MAGIC.len()).position(|bytes| bytes == MAGIC)?..];
    let number = |at: usize| Some(u32::from_ne_bytes(*cache.get(at..)?.first_chunk()?) as usize);
    let text = |at: usize| {
        Some(OsStr::from_bytes(CStr::from_bytes_until_nul(cache.get(number(at)?..)?).ok()?.to_bytes()))
    };
    // An entry has its flags, and then the offsets of a name and of a path.
    let entries = (HEADER..cache.len()).step_by(ENTRY).take(number(MAGIC.len())?);
    Some(
        entries.filter(|at| text(at + 4) == Some(name)).filter_map(|at| Some(text(at + 8)?.into())).collect(),
    )
}

pub fn with_lib_expanded(path: &OsStr) -> Option<PathBuf> {
    let path = path.to_str().filter(|path| path.contains('$'))?;
    let system = system_folder()?;
    let lib = system.strip_prefix("/usr").or(system.strip_prefix("/")).ok()?.to_str()?;
    Some(path.replace("${LIB}", lib).replace("$LIB", lib).into())
}
