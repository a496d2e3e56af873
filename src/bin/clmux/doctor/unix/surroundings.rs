//! What the doctor can see without running anything more: variables, folders, conda and names.

use super::access;
use super::findings::{Driver, Finding};
use super::loader::Loader;
use crate::carried;
use crate::folders;
use crate::known::{KNOWN, Known};
use crate::probe::Folder;
use crate::style::own_name;
use crate::{settings, text};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The loader's variables, the dynamic linker's, and those with which drivers hide or show devices.
pub fn variables() -> BTreeMap<String, String> {
    let of_drivers = |known: &Known| {
        let switches = known.switches.iter().map(|switch| switch.0);
        switches.chain(known.filters.iter().copied()).chain(known.cache.as_ref().map(|cache| cache.variable))
    };
    let loaders = settings::ALL.iter().map(|setting| setting.name).chain(["LD_LIBRARY_PATH", "LD_PRELOAD"]);
    let names: Vec<&str> = loaders.chain(KNOWN.iter().flat_map(of_drivers)).collect();
    let is_relevant =
        |name: &str| names.contains(&name) || ["CLMUX_", "RUSTICL_"].iter().any(|it| name.starts_with(it));
    let all = std::env::vars_os()
        .map(|(name, value)| (name.to_string_lossy().into_owned(), value.to_string_lossy().into_owned()));
    all.filter(|(name, value)| is_relevant(name) && (!value.is_empty() || name.ends_with("_VISIBLE_DEVICES")))
        .collect()
}

/// A searched folder that this user may not read.
pub fn closed_folder(folder: &Folder) -> Option<Finding> {
    folder.problem.as_ref()?;
    let finding = access::unreadable("the folder", Path::new(&folder.path))?;
    // After `su`, HOME can be another user's, and that is not for this one to open up.
    let is_per_user = folders::user_vendors().is_some_and(|own| own == Path::new(&folder.path));
    Some(if is_per_user { Finding::remark(finding.kind, finding.message) } else { finding })
}

/// A conda environment has its own loader and its own folder of manifests.
pub fn conda(loader: Option<&Loader>) -> Option<Finding> {
    let file = loader.and_then(|loader| loader.path.canonicalize().ok());
    let own = file.as_deref().and_then(|file| file.ancestors().nth(2));
    let message = if let Some(prefix) = own.filter(|prefix| prefix.join("conda-meta").is_dir()) {
        let folder = prefix.join("etc/OpenCL/vendors");
        let system = if folder.join("ocl-icd-system").exists() {
            "links to the system's"
        } else {
            "does not link to the system's unless the package ocl-icd-system is installed"
        };
        format!(
            "the loader belongs to a conda environment, and its own folder, {}, {system}",
            folder.display()
        )
    } else {
        let prefix = PathBuf::from(std::env::var_os("CONDA_PREFIX").filter(|prefix| !prefix.is_empty())?);
        let has_manifests =
            folders::scan(&prefix.join("etc/OpenCL/vendors"), ".icd").is_ok_and(|it| !it.is_empty());
        (has_manifests || prefix.join("lib").join(carried::SONAME).exists()).then_some(())?;
        format!(
            "the conda environment {} has its own OpenCL, so its programs may see other drivers than these; `{} doctor -- PROGRAM` examines what one of them gets",
            prefix.display(),
            own_name()
        )
    };
    Some(Finding::remark("conda", message))
}

/// Platforms that a program cannot tell apart by name.
pub fn namesakes(drivers: &[&Driver]) -> Vec<Finding> {
    let mut owners = BTreeMap::<&str, Vec<&str>>::new();
    for driver in drivers {
        for platform in &driver.platforms {
            owners.entry(&platform.name).or_default().push(&driver.verdict.name);
        }
    }
    let remark = |(name, mut owners): (&str, Vec<&str>)| {
        owners.sort();
        let message = format!(
            "{} platforms have the same name, \"{name}\" (from {}), so a program that chooses by name may get the wrong one",
            owners.len(),
            text::list(&owners)
        );
        Finding::remark("same-name", message)
    };
    owners.into_iter().filter(|(_, owners)| owners.len() > 1).map(remark).collect()
}
