//! The shape of the source.

use crate::support::*;
use std::path::{Path, PathBuf};

fn sources(path: &Path) -> Vec<(PathBuf, String)> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(std::fs::read_to_string(path).ok().map(|text| (path.into(), text))),
    }
}

/// The library's modules from the top down, as the table in `lib.rs` has them.
fn modules() -> Vec<String> {
    let root = std::fs::read_to_string(project_file("src/lib.rs")).unwrap();
    let listed: Vec<String> = root
        .lines()
        .filter_map(|line| Some(line.strip_prefix("//! | `")?.split('`').next()?.into()))
        .collect();
    assert_eq!(listed.len(), root.lines().filter(|line| line.starts_with("mod ")).count());
    listed
}

fn files_of(module: &str) -> Vec<(PathBuf, String)> {
    let files: Vec<_> =
        ["", ".rs"].iter().flat_map(|end| sources(&project_file(&format!("src/{module}{end}")))).collect();
    assert!(!files.is_empty(), "{module}");
    files
}

/// The first word of each path from the crate's root, also in a list between braces.
fn imports(text: &str) -> Vec<&str> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let paths = text.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split(';').next().unwrap().split(',').collect(),
        None => vec![rest],
    });
    paths.filter_map(|path| path.trim_start().split(|c| !is_word(c)).next()).collect()
}

#[test]
fn imports_run_one_way() {
    assert_eq!(imports("use crate::{log, sys::lock};\ncrate::entry::enter()"), ["log", "sys", "entry"]);
    let modules = modules();
    for (level, module) in modules.iter().enumerate() {
        for (path, text) in files_of(module) {
            let higher = imports(&text)
                .into_iter()
                .find(|import| modules[..level].iter().any(|above| above == import));
            assert_eq!(higher, None, "{path:?}");
        }
    }
}

#[test]
fn only_sys_knows_the_system() {
    for (path, text) in modules().iter().filter(|module| *module != "sys").flat_map(|module| files_of(module))
    {
        assert!(!text.contains("libc::") && !text.contains("std::os::"), "{path:?}");
    }
}

#[test]
fn observers_and_views_forbid_unsafe_and_no_source_is_included_by_path() {
    for root in ["src/observers/mod.rs", "crates/views/src/lib.rs", "crates/config/src/lib.rs"] {
        assert_has(&std::fs::read_to_string(project_file(root)).unwrap(), "#![forbid(unsafe_code)]");
    }
    for (path, text) in ["src", "crates"].iter().flat_map(|folder| sources(&project_file(folder))) {
        assert!(!text.contains("#[path"), "{path:?}");
    }
}
