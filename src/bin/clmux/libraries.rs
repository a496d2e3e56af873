//! Finds libraries as the dynamic linker would, without loading them.

pub use crate::binary::{architecture, own_architecture};
use std::path::PathBuf;
use std::sync::LazyLock;

/// What `$LIB` may stand for.
fn lib_folders() -> [String; 3] {
    [format!("lib/{}-linux-gnu", std::env::consts::ARCH), "lib64".into(), "lib".into()]
}

/// The paths in the dynamic linker's cache, in its order.
static CACHE: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let listing = ["/sbin/ldconfig", "ldconfig"]
        .iter()
        .find_map(|program| std::process::Command::new(program).arg("-p").output().ok());
    let listing =
        String::from_utf8_lossy(&listing.map(|output| output.stdout).unwrap_or_default()).into_owned();
    listing.lines().filter_map(|line| Some(line.split_once(" => ")?.1.into())).collect()
});

/// Every path at which `name` is looked for, in order.
pub fn places(name: &str) -> Vec<PathBuf> {
    if name.contains('/') {
        lib_folders().iter().map(|lib| name.replace("${LIB}", lib).replace("$LIB", lib).into()).collect()
    } else {
        let variable = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let listed =
            std::env::split_paths(&variable).filter(|_| !variable.is_empty()).map(|folder| folder.join(name));
        let cached = CACHE.iter().filter(|path| path.file_name().is_some_and(|file| file == name)).cloned();
        listed
            .chain(cached)
            .chain(
                lib_folders()
                    .into_iter()
                    .flat_map(|lib| ["/", "/usr/"].map(|root| format!("{root}{lib}/{name}").into())),
            )
            .collect()
    }
}

/// Those of them that are files, whatever they are built for.
pub fn candidates(name: &str) -> Vec<PathBuf> {
    let (mut paths, mut seen) = (places(name), std::collections::HashSet::new());
    paths.retain(|path| path.canonicalize().is_ok_and(|real| seen.insert(real)));
    paths
}

/// The same, less those that this machine's programs cannot load.
pub fn usable(name: &str) -> Vec<PathBuf> {
    let own = own_architecture();
    candidates(name).into_iter().filter(|path| architecture(path) == own).collect()
}

/// The real path of the file that `dlopen` would choose.
pub fn find(name: &str) -> Option<PathBuf> {
    usable(name).first()?.canonicalize().ok()
}

/// The part of a library's file name before `.so`, which all its versions share.
pub fn stem(library: &str) -> Option<&str> {
    let name = library.rsplit('/').next()?;
    let is_version = |rest: &str| {
        rest.is_empty() || rest.starts_with('.') && rest.chars().all(|c| c == '.' || c.is_ascii_digit())
    };
    name.rsplit_once(".so").filter(|(_, rest)| is_version(rest)).map(|(stem, _)| stem)
}
