//! `clmux drivers`: edits the per-user folder of manifests.

use crate::known::{KNOWN, Known};
use crate::text::{self, shown};
use crate::{files, folders, libraries, manifest, output, settings, style};
use anyhow::{Context, Result, bail, ensure};
use clap::{Args, Subcommand};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

/// Add, remove, enable or disable a driver for this user, with no root
///
/// This edits OpenCL/vendors in your config folder, which only clmux reads. A file that this command did not write is never overwritten or deleted.
#[derive(Args)]
#[command(after_help = "Examples:
  clmux drivers add nvidia
  clmux drivers add /opt/pocl/lib/libpocl.so.2 --name pocl7
  clmux drivers disable rusticl")]
pub struct Options {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Register a driver
    Add {
        /// A library, a .icd file, or a known driver's name
        library: OsString,
        /// What to call it; by default, after the file
        #[arg(long)]
        name: Option<OsString>,
    },
    /// Take back what `add` or `disable` wrote
    Remove { name: OsString },
    /// Use a disabled driver again
    Enable { name: OsString },
    /// Keep programs from loading a driver
    Disable { name: OsString },
}

const MARK: &[u8] = b"# Written by `clmux drivers`, format 1.\n";
const OFF: &[u8] = b"# Switched off: ";

/// What is in the per-user folder under one name.
#[derive(Debug, PartialEq)]
enum Entry {
    Absent,
    /// Ours. With no library, it only switches another manifest off.
    Ours {
        library: Option<OsString>,
        is_on: bool,
    },
    Foreign,
}

fn render(library: Option<&OsStr>, is_on: bool) -> Vec<u8> {
    [if is_on { b"" } else { OFF }, library.unwrap_or_default().as_bytes(), b"\n", MARK].concat()
}

impl Entry {
    /// A file is ours only if it is exactly what we write. One that has been edited is the user's.
    fn read(path: &Path) -> Self {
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
}

struct Slot {
    path: PathBuf,
    /// Where the user's own file waits while its driver is disabled.
    aside: PathBuf,
    entry: Entry,
}

impl Slot {
    fn new(folder: &Path, name: &OsStr) -> Result<Self> {
        ensure!(
            !name.is_empty() && !name.as_bytes().contains(&b'/'),
            "a driver's name cannot be empty or have a slash"
        );
        let with = |suffix: &str| folder.join([name, suffix.as_ref()].join(OsStr::new("")));
        Ok(Self { entry: Entry::read(&with(".icd")), path: with(".icd"), aside: with(".icd.disabled") })
    }

    /// The slot of a driver that has a manifest in some folder. Its name may be in any letter case.
    fn existing(folder: &Path, name: &OsStr) -> Result<Self> {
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

    fn write(&self, library: Option<&OsStr>, is_on: bool) -> Result<()> {
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o755)
            .create(self.path.parent().unwrap_or(&self.path))
            .with_context(|| format!("cannot make the folder of {}", self.path.display()))?;
        let put = if self.entry == Entry::Absent { files::create } else { files::replace };
        put(&self.path, &render(library, is_on), 0o644)
    }

    /// Deletes our file, and brings back the user's if it stood in for one.
    fn clear(&self) -> Result<()> {
        let stood_in = matches!(self.entry, Entry::Ours { library: None, .. }) && files::exists(&self.aside);
        if stood_in { fs::rename(&self.aside, &self.path) } else { fs::remove_file(&self.path) }
            .with_context(|| format!("cannot remove {}", self.path.display()))
    }

    fn refuse<T>(&self) -> Result<T> {
        bail!(
            "{} was not written by this command, so it is left as it is; edit or remove it yourself",
            self.path.display()
        )
    }
}

/// What to write into the manifest, and the name that goes with it.
fn resolve(given: &OsStr) -> Result<(OsString, OsString)> {
    let path = Path::new(given);
    if let Some(known) = KNOWN.iter().find(|known| given.eq_ignore_ascii_case(known.name) && !path.is_file())
    {
        return Ok((
            known
                .installed()
                .with_context(|| {
                    format!("the {} driver is not installed here; give its library's path", known.name)
                })?
                .into(),
            known.name.into(),
        ));
    }
    let (library, name) = if folders::is_manifest(given) {
        (
            manifest::read(path).map_err(|problem| anyhow::anyhow!("{}: {problem}", path.display()))?,
            path.file_stem().unwrap_or_default().into(),
        )
    } else {
        let name = Known::of_library(&given.to_string_lossy())
            .map_or_else(|| manifest::name_of_library(given), |known| known.name.into());
        (given.into(), name.into())
    };
    let library = if Path::new(&library).is_file() { std::path::absolute(&library)?.into() } else { library };
    let file = Some(PathBuf::from(&library))
        .filter(|path| path.is_file())
        .or_else(|| libraries::find(library.to_str()?));
    let file = file.with_context(|| {
        format!(
            "there is no library {}; the known names: {}",
            library.display(),
            text::list(KNOWN.iter().map(|known| known.name))
        )
    })?;
    ensure!(
        libraries::architecture(&file) == libraries::own_architecture(),
        "{} is not a library for this machine",
        file.display()
    );
    ensure!(
        manifest::parse(&render(Some(&library), true), |_| true) == Ok(&library),
        "a manifest cannot hold the name {:?}",
        library
    );
    Ok((library, name))
}

fn act(folder: &Path, action: Action) -> Result<String> {
    let (slot, done) = match action {
        Action::Add { library, name } => {
            let (library, default_name) = resolve(&library)?;
            let slot = Slot::new(folder, &name.unwrap_or(default_name))?;
            if slot.entry == Entry::Foreign {
                return slot.refuse();
            }
            slot.write(Some(&library), true)?;
            let replaced = folders::system_vendors()
                .into_iter()
                .filter_map(|system| Some(system.join(slot.path.file_name()?)))
                .find(|path| path.exists());
            let note = replaced.map(|path| format!(", in place of {}", shown(&path))).unwrap_or_default();
            (slot, format!("added {}{note}", shown(&library)))
        }
        Action::Remove { name } => {
            let slot = Slot::existing(folder, &name)?;
            match slot.entry {
                Entry::Ours { .. } => slot.clear()?,
                Entry::Absent => bail!(
                    "that driver is the system's; switch it off with `{} drivers disable {}`",
                    style::own_name(),
                    style::quoted(&name)
                ),
                Entry::Foreign => return slot.refuse(),
            }
            (slot, "removed".into())
        }
        Action::Enable { name } => {
            let slot = Slot::existing(folder, &name)?;
            match &slot.entry {
                Entry::Ours { library: Some(library), .. } => slot.write(Some(library), true)?,
                Entry::Ours { library: None, .. } => slot.clear()?,
                Entry::Foreign if manifest::read(&slot.path) == Err(manifest::Problem::Empty) => {
                    return slot.refuse();
                }
                Entry::Foreign | Entry::Absent => {}
            }
            (slot, "enabled".into())
        }
        Action::Disable { name } => {
            let slot = Slot::existing(folder, &name)?;
            match &slot.entry {
                Entry::Ours { library, .. } => slot.write(library.as_deref(), false)?,
                Entry::Absent => slot.write(None, false)?,
                Entry::Foreign if manifest::read(&slot.path) == Err(manifest::Problem::Empty) => {}
                Entry::Foreign => {
                    fs::hard_link(&slot.path, &slot.aside)
                        .with_context(|| format!("cannot keep your file as {}", slot.aside.display()))?;
                    slot.write(None, false)?;
                }
            }
            (slot, "disabled".into())
        }
    };
    Ok(format!("{}: {done}", shown(slot.path.file_stem().unwrap_or_default())))
}

pub fn main(options: Options) -> Result<()> {
    let folder = folders::user_vendors().context("there is no config folder; set HOME or XDG_CONFIG_HOME")?;
    if let Some(owner) = folders::foreign_folder_owner(&folder, files::user_id()) {
        bail!("{} belongs to another user (uid {owner}), so the loader would not read it", folder.display());
    }
    output::print(format_args!("{} (in {})", act(&folder, options.action)?, shown(&folder)))?;
    if settings::OCL_ICD_VENDORS.raw().is_some() {
        output::note("OCL_ICD_VENDORS is set, and replaces that folder; unset it for this to take effect");
    }
    Ok(())
}
