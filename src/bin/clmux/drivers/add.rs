//! `clmux drivers add`: finds the library that the user means, and a place for it that loses nothing.

use super::slot::{Entry, Slot, render};
use super::vet;
use crate::known::{KNOWN, Known};
use crate::probe::Limit;
use crate::text::{self, shown};
use crate::{files, folders, libraries, manifest, style};
use anyhow::{Context, Result, bail, ensure};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// The file that a manifest's library stands for.
fn locate(library: &OsStr) -> Option<PathBuf> {
    let path = Path::new(library)
        .canonicalize()
        .ok()
        .filter(|path| Path::new(library).is_absolute() && path.is_file());
    path.or_else(|| libraries::find(library.to_str()?))
}

fn is_for_this_machine(file: &Path) -> bool {
    libraries::architecture(file) == libraries::own_architecture()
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
    Ok((library, name))
}

/// What adding `file` takes the place of. Whatever that would lose is refused.
fn displaced(slot: &Slot, file: &Path) -> Result<Option<String>> {
    let name = style::quoted(slot.path.file_stem().unwrap_or_default());
    match &slot.entry {
        Entry::Foreign => return slot.refuse(),
        Entry::Ours { library: None, .. } if files::exists(&slot.aside) => {
            bail!("{name} is your own {}; choose another name with --name", slot.aside.display())
        }
        Entry::Ours { library: Some(old), .. } => match locate(old).filter(|old| is_for_this_machine(old)) {
            None => return Ok(Some(format!("{}, which can no longer be loaded", shown(old)))),
            Some(old_file) => ensure!(
                old_file == file,
                "{name} is already {}; choose another name with --name, or first run `{} drivers remove {name}`",
                old.display(),
                style::own_name()
            ),
        },
        _ => {}
    }
    let system =
        folders::system_vendors().into_iter().filter_map(|system| Some(system.join(slot.path.file_name()?)));
    Ok(system.filter(|path| path.exists()).map(|path| shown(&path).to_string()).next())
}

/// Registers a driver, and says what was done.
pub fn add(folder: &Path, given: &OsStr, name: Option<OsString>, limit: Limit) -> Result<(Slot, String)> {
    let (library, default_name) = resolve(given)?;
    let file = locate(&library).with_context(|| {
        let known = text::list(KNOWN.iter().map(|known| known.name));
        format!("there is no library {}; the known names: {known}", library.display())
    })?;
    ensure!(is_for_this_machine(&file), "{} is not a library for this machine", file.display());
    ensure!(
        manifest::parse(&render(Some(&library), true), |_| true).as_ref() == Ok(&library),
        "a manifest cannot hold the name {library:?}"
    );
    let slot = Slot::new(folder, &name.unwrap_or(default_name))?;
    let note = displaced(&slot, &file)?.map(|old| format!(", in place of {old}")).unwrap_or_default();
    vet::ensure_driver(&library, &file, limit)?;
    slot.write(Some(&library), true)?;
    Ok((slot, format!("added {}{note}", shown(&library))))
}
