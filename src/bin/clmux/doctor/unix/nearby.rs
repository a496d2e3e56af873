//! Looks for a library that is not where its manifest says.

use crate::folders;
use crate::known::Known;
use crate::libraries;
use std::collections::{HashSet, VecDeque};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// How many levels are searched below a folder, and how many names are read there at most.
const DEPTH: usize = 4;
const MAX_NAMES: usize = 20_000;
/// Each is tried in a process of its own.
const MAX_FOUND: usize = 4;

/// The doctor loads what it finds, so it passes over what another user could have put there.
fn is_trusted(path: &Path) -> bool {
    let is_open_to_all = path.metadata().is_ok_and(|about| about.mode() & 0o002 != 0);
    !is_open_to_all
        && path.ancestors().all(|path| folders::foreign_owner(path, crate::system::user_id()).is_none())
}

/// The files under `root` that are some version of the library, nearest first.
fn search(root: &Path, stem: &str) -> Vec<PathBuf> {
    let (mut queue, mut found, mut names) = (VecDeque::from([(root.to_path_buf(), 0)]), Vec::new(), 0);
    while let Some((folder, depth)) = queue.pop_front().filter(|_| names < MAX_NAMES) {
        let listing = std::fs::read_dir(&folder).ok().filter(|_| is_trusted(&folder));
        let mut entries: Vec<_> = listing.into_iter().flatten().flatten().collect();
        entries.sort_by_key(|entry| entry.file_name());
        names += entries.len();
        for entry in entries {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                queue.extend((depth < DEPTH).then(|| (entry.path(), depth + 1)));
            } else if entry.file_name().to_str().and_then(libraries::stem) == Some(stem) {
                found.push(entry.path());
            }
        }
    }
    found
}

/// The folders to search: around the library's old place, around the manifest, and where drivers are installed.
fn roots(library: &Path, manifest: Option<&Path>) -> Vec<PathBuf> {
    let old_place = library.ancestors().skip(1).filter(|folder| folder.is_dir()).take(2);
    let folder = manifest.and_then(Path::parent);
    // A prefix keeps its manifests in etc/OpenCL/vendors.
    let prefix =
        folder.filter(|folder| folder.ends_with("etc/OpenCL/vendors")).and_then(|it| it.ancestors().nth(3));
    let beside = folder.into_iter().chain(prefix.or(folder.and_then(Path::parent)));
    let mut roots: Vec<PathBuf> = old_place.chain(beside).map(PathBuf::from).collect();
    roots.retain(|root| root.is_absolute() && root.parent().is_some());
    roots.extend(["/opt", "/usr/local/lib", "/usr/local/lib64", "/usr/lib64", "/usr/lib"].map(PathBuf::from));
    roots
}

/// What the manifest could name in place of `library`, the likeliest first.
pub fn libraries(library: &str, manifest: Option<&Path>) -> Vec<PathBuf> {
    let Some(stem) = libraries::stem(library) else { return Vec::new() };
    let mut found: Vec<PathBuf> = Vec::new();
    for root in roots(Path::new(library), manifest) {
        let mut here = search(&root, stem);
        here.retain(|path| path.canonicalize().is_ok_and(|real| is_trusted(&real)));
        here.sort_by_key(|path| path.file_name() != Path::new(library).file_name());
        found.extend(here);
    }
    found.extend(Known::of_library(library).and_then(Known::installed).map(PathBuf::from));
    let mut seen = HashSet::new();
    found.retain(|path| path.to_str().and_then(libraries::find).is_some_and(|real| seen.insert(real)));
    found.truncate(MAX_FOUND);
    found
}
