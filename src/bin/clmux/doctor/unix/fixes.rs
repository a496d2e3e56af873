//! The shell commands that change which drivers a loader finds. Each kind of loader obeys different ones.

use super::Doctor;
use super::access::{self, sudo_for};
use super::findings::Driver;
use super::loader::{PYOPENCL_HOME, Rules};
use crate::files;
use crate::folders;
use crate::probe::Verdict;
use crate::settings;
use crate::style::{own_name, quoted, term};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// A driver's name, and its library.
pub type Named = (String, OsString);

pub fn export(variable: &str, value: impl AsRef<OsStr>) -> String {
    format!("export {variable}={}", quoted(value))
}

/// Renames a file, and overwrites none.
pub fn rename(from: &Path, to: &Path) -> String {
    format!("{}mv -n -- {} {}", sudo_for(to), quoted(access::absolute(from)), quoted(access::absolute(to)))
}

/// The first of `stem.suffix`, `stem-2.suffix` and so on that no file has.
fn free_path(folder: &Path, stem: &OsStr, suffix: &str) -> PathBuf {
    let numbered = |number| if number == 1 { suffix.into() } else { format!("-{number}{suffix}") };
    let paths = (1..).map(|number| folder.join([stem, numbered(number).as_ref()].join(OsStr::new(""))));
    paths.into_iter().find(|path| !files::exists(path)).unwrap_or_default()
}

fn write_manifest(path: &Path, library: &OsStr) -> String {
    let how = if sudo_for(path).is_empty() { ">" } else { "| sudo tee" };
    format!(r"printf '%s\n' {} {how} {}", quoted(library), quoted(access::absolute(path)))
}

/// Whether a folder is meant for manifests, and so may be given another.
pub fn is_for_manifests(folder: &Path) -> bool {
    let Ok(listing) = std::fs::read_dir(folder) else { return false };
    let names: Vec<_> = listing.flatten().map(|entry| entry.file_name()).collect();
    names.is_empty() || names.iter().any(|name| name.to_string_lossy().contains(".icd"))
}

/// Gives a loader that reads only one folder a new one that has all of these drivers.
pub fn gather(kept: &[&Driver], added: &[Named]) -> Option<String> {
    let kept: Vec<Named> = kept
        .iter()
        .filter(|driver| !outlasts_variable(&driver.verdict))
        .map(|driver| driver.named())
        .collect();
    // The name follows from the drivers that are kept, so that several fixes from one report add up.
    let name = format!("vendors-{:.8}", files::fingerprint(format!("{kept:?}").as_bytes()));
    let folder = folders::user_vendors()?.with_file_name(name);
    let mut steps = vec![format!("mkdir -p {}", quoted(&folder))];
    steps.extend(
        kept.iter()
            .chain(added)
            .map(|(name, library)| write_manifest(&folder.join(format!("{name}.icd")), library)),
    );
    steps.push(export(settings::OCL_ICD_VENDORS.name, &folder));
    sudo_for(&folder).is_empty().then(|| steps.join(" && "))
}

fn add_for_user(name: &str, library: &OsStr) -> String {
    format!("{} drivers add {} --name={}", own_name(), quoted(library), quoted(name))
}

/// Whether a file of the same name in the per-user folder would take this manifest's place under clmux.
fn is_replaceable(manifest: &Path) -> bool {
    let mut defaults = folders::user_vendors().into_iter().chain(folders::system_vendors());
    settings::OCL_ICD_VENDORS.raw().is_none() && defaults.any(|folder| Some(&*folder) == manifest.parent())
}

/// Whether a loader that has a driver keeps it whatever `OCL_ICD_VENDORS` says.
fn outlasts_variable(verdict: &Verdict) -> bool {
    let home = std::env::var_os(PYOPENCL_HOME).filter(|home| !home.is_empty());
    verdict.variable.as_deref() == Some(settings::OCL_ICD_FILENAMES.name)
        || home.zip(verdict.manifest.as_ref()).is_some_and(|(home, path)| Path::new(path).starts_with(home))
}

/// The command that replaces an entry in the variable that names a driver, or takes it out.
fn edit_variable(verdict: &Verdict, replacement: Option<&OsStr>) -> Option<String> {
    let named = OsStr::new(verdict.manifest.as_ref().or(verdict.library.as_ref())?);
    [&settings::OCL_ICD_FILENAMES, &settings::OCL_ICD_VENDORS].into_iter().find_map(|setting| {
        let entries = setting.paths().filter(|entries| entries.iter().any(|entry| entry == named))?;
        let edited: Vec<&OsStr> = entries
            .iter()
            .filter_map(|entry| if entry == named { replacement } else { Some(entry) })
            .collect();
        Some(match edited[..] {
            [] => format!("unset {}", setting.name),
            _ => export(setting.name, edited.join(OsStr::new(":"))),
        })
    })
}

impl Doctor<'_> {
    /// The command that keeps a driver from being loaded.
    pub(super) fn switch_off(&self, verdict: &Verdict) -> String {
        match (self.rules, verdict.manifest.as_deref().map(Path::new)) {
            (Rules::Clmux, Some(manifest)) if is_replaceable(manifest) => {
                let dashes = if verdict.name.starts_with('-') { "-- " } else { "" };
                let name = quoted(manifest.file_stem().unwrap_or_default());
                format!("{} drivers disable {dashes}{name}", own_name())
            }
            (Rules::Clmux, _) if verdict.library.is_some() => {
                let drivers = &settings::CLMUX_DRIVERS;
                let terms = drivers.text().into_iter().chain([format!("!{}", term(&verdict.name))]);
                export(drivers.name, terms.collect::<Vec<_>>().join(","))
            }
            (_, Some(manifest)) if files::exists(manifest) => {
                let (folder, name) = (manifest.parent().unwrap_or(manifest), manifest.file_name());
                rename(manifest, &free_path(folder, name.unwrap_or_default(), ".disabled"))
            }
            _ => edit_variable(verdict, None).unwrap_or_else(super::loader::use_clmux),
        }
    }

    /// The command that makes a driver's manifest, or its variable, name `library`.
    pub(super) fn point_to(&self, verdict: &Verdict, library: &OsStr) -> Option<String> {
        if let Some(manifest) = verdict.manifest.as_deref().map(Path::new) {
            let is_for_user =
                self.rules == Rules::Clmux && is_replaceable(manifest) && !sudo_for(manifest).is_empty();
            return Some(if is_for_user {
                add_for_user(&verdict.name, library)
            } else {
                write_manifest(manifest, library)
            });
        }
        edit_variable(verdict, Some(library))
    }

    /// The command that adds drivers, and keeps those that programs have.
    pub(super) fn register(&self, added: &[Named], kept: &[&Driver]) -> Option<String> {
        let each = |step: &dyn Fn(&Named) -> String| added.iter().map(step).collect::<Vec<_>>().join(" && ");
        let vendors = &settings::OCL_ICD_VENDORS;
        if self.rules == Rules::Clmux {
            return Some(match vendors.raw() {
                Some(_) => {
                    let libraries = added.iter().map(|named| quoted(&named.1)).collect::<Vec<_>>().join(":");
                    format!(r#"export {0}="${0}":{libraries}"#, vendors.name)
                }
                None => each(&|(name, library)| add_for_user(name, library)),
            });
        }
        let write_into = |folder: &Path| {
            each(&|(name, library)| write_manifest(&free_path(folder, name.as_ref(), ".icd"), library))
        };
        match self.rules.overriding_variable().map(|setting| PathBuf::from(setting.raw().unwrap_or_default()))
        {
            Some(folder) if is_for_manifests(&folder) && sudo_for(&folder).is_empty() => {
                Some(write_into(&folder))
            }
            Some(_) => gather(kept, added),
            None => {
                let folder = self.own_folder.as_deref()?;
                let make = if folder.is_dir() {
                    String::new()
                } else {
                    format!("{}mkdir -p {} && ", sudo_for(folder), quoted(folder))
                };
                Some(make + &write_into(folder))
            }
        }
    }
}
