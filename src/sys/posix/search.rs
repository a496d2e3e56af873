//! Finds the file that a library's name means, as the dynamic linker would, without loading it.

pub use super::runtime::search::folders;
use super::runtime::search::{cached, with_lib_expanded};
use super::{elf, library::Library};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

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
