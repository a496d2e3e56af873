//! One name in the per-user folder, and format 1 of the file that the command writes there.

use crate::text::{self, shown};
use crate::{files, folders, manifest};
use anyhow::{Context, Result, bail, ensure};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const MARK: &[u8] = b"# Written by `clmux drivers`, format 1.\n";
const OFF: &[u8] = b"# Switched off: ";

/// What is in the per-user folder under one name.
#[derive(Debug, PartialEq)]
pub enum Entry {
    Absent,
    /// Ours. With no library, it only switches another manifest off.
    Ours {
        library: Option<OsString>,
        is_on: bool,
    },
    Foreign,
}

pub fn render(library: Option<&OsStr>, is_on: bool) -> Vec<u8> {
    [if is_on { b"" } else { OFF }, library.unwrap_or_default().as_bytes(), b"\n", MARK].concat()
}

impl Entry {
    /// A file is ours only if it is exactly what we write. One that has been edited is the user's.
    pub fn read(path: &Path) -> Self {
        let is_plain =
            path.symlink_metadata().is_ok_and(|file| file.is_file() && file.len() <= manifest::MAX_SIZE);
        let bytes = is_plain.then(|| fs::read(path).ok()).flatten().unwrap_or_default();
        match bytes
            .strip_suffix(MARK)
            .and_then(|text| text.strip_suffix(b"\n"))
            .filter(|line| !line.contains(&b'\n'))
        {
            Some(line) => {
                let library =
                    Some(line.strip_prefix(OFF).unwrap_or(line)).filter(|library| !library.is_empty());
                Self::Ours {
                    library: library.map(|library| OsStr::from_bytes(library).into()),
                    is_on: !line.starts_with(OFF),
                }
            }
            None if files::exists(path) => Self::Foreign,
            None => Self::Absent,
        }
    }

    pub fn into_library(self) -> Option<OsString> {
        if let Self::Ours { library, .. } = self { library } else { None }
    }
}

pub struct Slot {
    pub path: PathBuf,
    /// Where the user's own file waits while its driver is disabled.
    pub aside: PathBuf,
    pub entry: Entry,
}

impl Slot {
    pub fn new(folder: &Path, name: &OsStr) -> Result<Self> {
        ensure!(
            !name.is_empty() && !name.as_bytes().contains(&b'/'),
            "a driver's name cannot be empty or have a slash"
        );
        let with = |suffix: &str| folder.join([name, suffix.as_ref()].join(OsStr::new("")));
        Ok(Self { entry: Entry::read(&with(".icd")), path: with(".icd"), aside: with(".icd.disabled") })
    }

    /// The slot of a driver that has a manifest in some folder. Its name may be in any letter case.
    pub fn existing(folder: &Path, name: &OsStr) -> Result<Self> {
        let manifests = [folder.to_path_buf()]
            .into_iter()
            .chain(folders::system_vendors())
            .flat_map(|folder| folders::scan(&folder, ".icd").unwrap_or_default());
        let names: std::collections::BTreeSet<OsString> =
            manifests.filter_map(|path| Some(path.file_stem()?.into())).collect();
        let name = OsStr::from_bytes(name.as_bytes().strip_suffix(b".icd").unwrap_or(name.as_bytes()));
        match names.get(name).or_else(|| names.iter().find(|known| known.eq_ignore_ascii_case(name))) {
            Some(name) => Self::new(folder, name),
            None => bail!(
                "no driver is called {}; the drivers here: {}",
                name.display(),
                text::list(names.iter().map(shown))
            ),
        }
    }

    pub fn write(&self, library: Option<&OsStr>, is_on: bool) -> Result<()> {
        files::make_folders(self.path.parent().unwrap_or(&self.path))?;
        let put = if self.entry == Entry::Absent { files::create } else { files::replace };
        put(&self.path, &render(library, is_on), 0o644)
    }

    /// Deletes our file, and brings back the user's if it stood in for one.
    pub fn clear(&self) -> Result<()> {
        let stood_in = matches!(self.entry, Entry::Ours { library: None, .. }) && files::exists(&self.aside);
        if stood_in { fs::rename(&self.aside, &self.path) } else { fs::remove_file(&self.path) }
            .with_context(|| format!("cannot remove {}", self.path.display()))
    }

    pub fn refuse<T>(&self) -> Result<T> {
        bail!(
            "{} was not written by this command, so it is left as it is; edit or remove it yourself",
            self.path.display()
        )
    }
}
