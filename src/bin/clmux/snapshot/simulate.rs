//! Turns a snapshot into mock drivers that answer as it says.

use super::cache;
use super::read::{self, Describer, MAX_SIZE, Platform};
use crate::run::Variables;
use crate::{carried, files, settings};
use anyhow::{Context, Result};
use std::env::consts::{DLL_EXTENSION, DLL_PREFIX, DLL_SUFFIX};
use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::path::Path;

/// Writes a mock for each driver, and gives their manifests.
fn unpack(folder: &Path, platforms: &[Platform]) -> Result<Vec<OsString>> {
    let (mut manifests, mut devices) = (Vec::new(), 0);
    for (index, platforms) in platforms.chunk_by(|a, b| a.driver == b.driver).enumerate() {
        let library = folder.join(format!("{DLL_PREFIX}simulated{index}{DLL_SUFFIX}"));
        carried::unpack(&library, carried::MOCK)?;
        files::replace_with(&library.with_extension(format!("{DLL_EXTENSION}.conf")), 0o644, |out| {
            writeln!(out, "work refuse")?;
            let mut describer = Describer::new(out, &mut devices);
            platforms.iter().try_for_each(|platform| describer.platform(platform))
        })?;
        // Each has a folder of its own, since two may have one name.
        let own = folder.join(index.to_string());
        files::make_folders(&own)?;
        let manifest = own.join(format!("{}.icd", platforms[0].driver));
        carried::unpack(&manifest, &[library.as_os_str().as_encoded_bytes(), b"\n"].concat())?;
        manifests.push(manifest.into());
    }
    Ok(manifests)
}

/// Unpacks the drivers for a snapshot, and gives the variables that put them in place of the real ones.
pub fn simulate(path: &Path) -> Result<Variables> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_SIZE + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    let platforms = read::platforms(&bytes).with_context(|| path.display().to_string())?;
    let folder = cache::claim(&(files::fingerprint(carried::MOCK) + &files::fingerprint(&bytes)))?;
    let mut entries = unpack(&folder, &platforms)?;
    // With no driver, the variable still has to name something: a folder that has no manifest. It also has to be a
    // list, since some loaders add folders of their own to a single one.
    entries.extend([folder.into(), OsString::new()]);
    Ok(vec![
        (settings::OCL_ICD_VENDORS.name, entries.join(OsStr::new(&clmux_os::LIST_SEPARATOR.to_string()))),
        (settings::OCL_ICD_FILENAMES.name, "".into()),
        (settings::OCL_ICD_PLATFORM_SORT.name, "none".into()),
    ])
}
