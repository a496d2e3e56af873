//! What the doctor can see without running a driver: loaders, variables and stray files.

use super::findings::{Finding, Loader};
use crate::probe::Folder;
use crate::style::{own_name, quoted};
use crate::{carried, folders, libraries, manifest, settings};
use itertools::Itertools;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub fn loaders() -> Vec<Loader> {
    let preloads = std::env::var("LD_PRELOAD").unwrap_or_default();
    let preloaded =
        preloads.split([':', ' ']).filter(|entry| entry.contains("libOpenCL")).flat_map(libraries::usable);
    let mut seen = std::collections::HashSet::new();
    let paths = preloaded
        .chain(libraries::usable(carried::SONAME))
        .filter(|path| seen.insert(path.canonicalize().ok()));
    paths
        .map(|path| Loader { kind: libraries::loader_kind(&path), path: path.display().to_string() })
        .collect()
}

/// The doctor uses clmux's rules, which programs follow only if they get clmux.
pub fn about_loader(loaders: &[Loader]) -> Option<Finding> {
    let message = match loaders.first() {
        Some(loader) if loader.kind == "clmux" => return None,
        Some(loader) => format!(
            "programs get another loader ({}), which ignores CLMUX_ variables and the per-user folder",
            loader.kind
        ),
        None => format!("no {} is installed, so OpenCL programs do not start by themselves", carried::SONAME),
    };
    Some(Finding::remark("other-loader", message).fixed_by(format!(
        "{0} run -- PROGRAM   # or, for all programs: sudo {0} install --prefix /usr/local && sudo ldconfig",
        own_name()
    )))
}

/// The loader's variables, the dynamic linker's, and those with which drivers hide or show devices.
pub fn variables() -> BTreeMap<String, String> {
    let others = [
        "CLMUX_",
        "LD_LIBRARY_PATH",
        "LD_PRELOAD",
        "POCL_DEVICES",
        "RUSTICL_",
        "LP_CL",
        "ROC_ENABLE_PRE_VEGA",
        "CUDA_VISIBLE_DEVICES",
        "ROCR_VISIBLE_DEVICES",
        "GPU_DEVICE_ORDINAL",
    ];
    let is_relevant = |name: &str| {
        settings::ALL.iter().any(|setting| setting.name == name)
            || others.iter().any(|prefix| name.starts_with(prefix))
    };
    let all = std::env::vars_os()
        .map(|(name, value)| (name.to_string_lossy().into_owned(), value.to_string_lossy().into_owned()));
    all.filter(|(name, value)| is_relevant(name) && (!value.is_empty() || name.ends_with("_VISIBLE_DEVICES")))
        .collect()
}

/// The name that a file was probably meant to have. One that was put aside on purpose has none.
fn intended_name(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?.to_str()?;
    let lower = name.trim().to_ascii_lowercase();
    let is_put_aside = name.starts_with('.')
        || ["~", ".disabled", ".off", ".bak", ".old", ".orig", ".rpmsave", ".rpmnew"]
            .iter()
            .any(|end| lower.ends_with(end))
        || lower.contains(".dpkg-");
    let names_library =
        || manifest::read(path).is_ok_and(|library| library.to_string_lossy().contains(".so"));
    let stem =
        lower.rfind(".icd").or_else(|| names_library().then(|| lower.rfind('.').unwrap_or(lower.len())));
    stem.filter(|_| !is_put_aside && !name.ends_with(".icd"))
        .map(|stem| path.with_file_name(format!("{}.icd", &name.trim()[..stem])))
}

pub fn near_misses(folders: &[Folder]) -> Vec<Finding> {
    let files = folders
        .iter()
        .flat_map(|folder| std::fs::read_dir(&folder.path))
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let misnamed = files.sorted().filter_map(|path| {
        let intended = intended_name(&path)?;
        let sudo = if path.starts_with(folders::user_vendors()?) || crate::files::user_id() == 0 {
            ""
        } else {
            "sudo "
        };
        let message = format!("{} is not read, because a manifest's name must end in .icd", path.display());
        Some(Finding::remark("near-miss", message).fixed_by(format!(
            "{sudo}mv -n -- {} {}",
            quoted(&path),
            quoted(intended)
        )))
    });
    let closed = folders.iter().filter(|folder| {
        folder.problem.as_ref().is_some_and(|problem| problem.contains("Permission denied"))
    });
    let closed = closed.map(|folder| {
        Finding::problem("unreadable", format!("you may not read the folder {}", folder.path))
            .fixed_by(format!("sudo chmod a+rx {}", quoted(&folder.path)))
    });
    misnamed.chain(closed).collect()
}
