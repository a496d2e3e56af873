//! Finds the file that a library's name means, as the dynamic linker would, without loading it.

use super::{elf, library::Library};
use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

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
fn cached(name: &OsStr) -> Option<Vec<PathBuf>> {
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

fn with_lib_expanded(path: &OsStr) -> Option<PathBuf> {
    let path = path.to_str().filter(|path| path.contains('$'))?;
    let system = system_folder()?;
    let lib = system.strip_prefix("/usr").or(system.strip_prefix("/")).ok()?.to_str()?;
    Some(path.replace("${LIB}", lib).replace("$LIB", lib).into())
}

/// The files that `name` could mean if `asker` opened it. The linker takes the first.
pub fn find(name: &OsStr, asker: Library) -> Vec<PathBuf> {
    if name.as_bytes().contains(&b'/') {
        return Vec::from_iter(
            Some(with_lib_expanded(name).unwrap_or(name.into())).filter(|path| path.exists()),
        );
    }
    let (before, after) = folders(asker);
    let within = |folders: Vec<PathBuf>| folders.into_iter().map(|folder| folder.join(name));
    let paths = within(before).chain(cached(name).unwrap_or_default()).chain(within(after));
    paths.filter(|path| !name.is_empty() && path.exists() && !elf::is_foreign(path)).collect()
}

/// The prefix that a library is installed in: `/opt/x` for `/opt/x/lib64` and `/opt/x/lib/x86_64-linux-gnu`.
pub fn prefix_of(library: &Path) -> Option<PathBuf> {
    let folder = library.parent()?.canonicalize().ok()?;
    let is_lib = |folder: &&Path| ["lib", "lib64", "lib32"].iter().any(|lib| folder.ends_with(lib));
    Some(folder.ancestors().take(2).find(is_lib)?.parent()?.into())
}
