//! The folders that are searched, and the manifests in one.

use crate::settings;
pub use clmux_os::foreign_owner;
use itertools::Itertools;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

/// Packagers set these at build time, as `:` lists.
const SYSTEM_VENDORS: Option<&str> = option_env!("CLMUX_SYSTEM_VENDORS");
const SYSTEM_LAYERS: Option<&str> = option_env!("CLMUX_SYSTEM_LAYERS");

/// Where this system has its drivers and its layers.
const USUAL: (&str, &str) = if cfg!(target_os = "android") {
    ("/system/vendor/Khronos/OpenCL/vendors", "/system/vendor/Khronos/OpenCL/layers")
} else if cfg!(target_os = "freebsd") {
    ("/usr/local/etc/OpenCL/vendors", "/usr/local/etc/OpenCL/layers")
} else if cfg!(windows) {
    // The registry has them.
    ("", "")
} else if cfg!(target_os = "macos") {
    ("/etc/OpenCL/vendors", "/etc/OpenCL/layers")
} else {
    // The standard folder, openSUSE's and NixOS's.
    (
        "/etc/OpenCL/vendors:/usr/share/OpenCL/vendors:/run/opengl-driver/etc/OpenCL/vendors",
        "/etc/OpenCL/layers",
    )
};

fn from_setting(setting: &settings::Setting, built_in: &str) -> Vec<PathBuf> {
    match setting.paths() {
        Some(paths) => paths.into_iter().map(PathBuf::from).collect(),
        None => built_in
            .split(clmux_os::LIST_SEPARATOR)
            .filter(|path| !path.is_empty())
            .map(PathBuf::from)
            .collect(),
    }
}

pub fn system_vendors() -> Vec<PathBuf> {
    from_setting(&settings::OPENCL_VENDOR_PATH, SYSTEM_VENDORS.unwrap_or(USUAL.0))
}

/// The folder of the prefix that the library is installed in. A privileged process has none.
pub fn prefix_vendors(prefix: &Path) -> Option<PathBuf> {
    (!settings::is_privileged()).then(|| prefix.join("etc/OpenCL/vendors"))
}

/// The links to other folders in a prefix's, such as the one that conda's `ocl-icd-system` makes to the system's.
pub fn linked_folders(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    entries.filter(|path| path.is_symlink() && path.is_dir()).sorted_unstable().collect()
}

pub fn layers() -> Vec<PathBuf> {
    from_setting(&settings::OPENCL_LAYER_PATH, SYSTEM_LAYERS.unwrap_or(USUAL.1))
}

/// The per-user folder. A privileged process has none.
pub fn user_vendors() -> Option<PathBuf> {
    if settings::is_privileged() {
        return None;
    }
    Some(dirs::config_dir()?.join("OpenCL").join("vendors")).filter(|folder| folder.is_absolute())
}

/// The same as `foreign_owner` for the per-user folder or a prefix's, and the two above it: whoever owns one of them
/// decides what is in it.
pub fn foreign_folder_owner(folder: &Path, user: u32) -> Option<u32> {
    folder.ancestors().take(3).find_map(|path| foreign_owner(path, user))
}

/// Whether a file that the user named is a manifest, and not a library.
pub fn is_manifest(name: &OsStr) -> bool {
    name.as_encoded_bytes().last_chunk::<4>().is_some_and(|end| end.eq_ignore_ascii_case(b".icd"))
}

fn has_suffix(name: &OsStr, suffix: &str) -> bool {
    name.len() > suffix.len() && name.as_encoded_bytes().ends_with(suffix.as_bytes())
}

/// The entries of `folder` that end in `suffix`, by name.
pub fn scan(folder: &Path, suffix: &str) -> std::io::Result<Vec<PathBuf>> {
    let names = fs::read_dir(folder)?
        .flatten()
        .map(|entry| entry.file_name())
        .filter(|name| has_suffix(name, suffix));
    Ok(names.sorted_unstable().map(|name| folder.join(name)).collect())
}
