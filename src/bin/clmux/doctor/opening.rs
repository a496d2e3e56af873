//! Why a manifest's driver does not load, in plain words.

use super::findings::Finding;
use crate::known::Known;
use crate::libraries;
use crate::probe::Verdict;
use crate::style::{own_name, quoted};
use crate::{folders, settings};
use std::path::Path;

/// The command that keeps a driver from being loaded.
pub fn switch_off(verdict: &Verdict) -> String {
    let manifest = verdict.manifest.as_deref().map(Path::new);
    let is_in_default_folder = |path: &&Path| {
        folders::user_vendors()
            .into_iter()
            .chain(folders::system_vendors())
            .any(|folder| Some(&*folder) == path.parent())
    };
    match manifest
        .filter(is_in_default_folder)
        .filter(|_| settings::OCL_ICD_VENDORS.raw().is_none())
        .and_then(Path::file_stem)
    {
        Some(name) => format!(
            "{} drivers disable {}{}",
            own_name(),
            if verdict.name.starts_with('-') { "-- " } else { "" },
            quoted(name)
        ),
        None if verdict.library.is_some() => {
            let terms = settings::CLMUX_DRIVERS
                .text()
                .into_iter()
                .chain([format!("!{}", super::term(&verdict.name))]);
            format!("export CLMUX_DRIVERS={}", quoted(terms.collect::<Vec<_>>().join(",")))
        }
        None => format!("mv -n -- {0} {0}.disabled", quoted(manifest.unwrap_or(Path::new("")))),
    }
}

/// The command that registers `library` under `name`.
pub fn register(name: &str, library: &str) -> String {
    match settings::OCL_ICD_VENDORS.text() {
        Some(vendors) => format!("export OCL_ICD_VENDORS={}", quoted(format!("{vendors}:{library}"))),
        None => format!("{} drivers add {} --name={}", own_name(), quoted(library), quoted(name)),
    }
}

/// The library, or one that it needs, is not found.
fn not_found(verdict: &Verdict, missing: &str) -> Finding {
    let library = verdict.library.as_deref().unwrap_or_default();
    if let Some(own) = libraries::find(library) {
        let beside = own.parent().filter(|folder| folder.join(missing).exists());
        let fix = beside.map_or(
            format!("apt-file search {}   # names the package to install", quoted(missing)),
            |folder| {
                format!("export LD_LIBRARY_PATH={}${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}", quoted(folder))
            },
        );
        return Finding::problem(
            "missing-dependency",
            format!("the driver needs {missing}, which the dynamic linker cannot find"),
        )
        .fixed_by(fix);
    }
    // The dynamic linker passes over a library for another processor as if it were not there.
    if let Some((other, own)) = libraries::candidates(library)
        .iter()
        .find_map(|path| libraries::architecture(path))
        .zip(libraries::own_architecture())
    {
        return Finding::problem("wrong-architecture", format!("the library is for another architecture: it is built for {other:?}, and this machine is {own:?}")).fixed_by(switch_off(verdict));
    }
    let message = format!("the library {library} does not exist");
    match Known::of_library(library).and_then(Known::installed) {
        Some(found) => Finding::problem("missing-library", format!("{message}, but {found} does"))
            .fixed_by(register(&verdict.name, &found)),
        None => Finding::problem(
            "missing-library",
            format!("{message}; install the driver again, or drop its manifest"),
        )
        .fixed_by(switch_off(verdict)),
    }
}

/// Reads the dynamic linker's message.
fn cannot_open(verdict: &Verdict, message: &str) -> Finding {
    let too_old = message
        .split_once(": version `")
        .and_then(|(file, rest)| Some((file, rest.split_once("' not found")?.0)));
    let finding = if message.contains("wrong ELF class") {
        return Finding::remark(
            "other-word-size",
            format!(
                "this driver is for {}-bit programs, which can still use it",
                if usize::BITS == 64 { 32 } else { 64 }
            ),
        );
    } else if let Some((file, version)) = too_old {
        let name = Path::new(file).file_name().unwrap_or_default();
        let own = verdict.library.as_deref().and_then(libraries::find);
        let bundled = own.and_then(|own| Some(own.parent()?.join(name))).filter(|path| {
            path.exists()
                && !version.starts_with("GLIBC_")
                && path.canonicalize().ok() != Path::new(file).canonicalize().ok()
        });
        let what = if version.starts_with("GLIBC_") { "glibc".into() } else { name.to_string_lossy() };
        let problem = Finding::problem(
            "runtime-too-old",
            format!(
                "this machine's {what} is too old: the driver needs {version}; use a build of the driver for this system, or a newer system"
            ),
        );
        problem.fixed_by(
            bundled.map_or(switch_off(verdict), |path| format!("export LD_PRELOAD={}", quoted(path))),
        )
    } else if let Some(missing) =
        message.strip_suffix(": cannot open shared object file: No such file or directory")
    {
        not_found(verdict, missing)
    } else if let Some(file) = message.strip_suffix(": cannot open shared object file: Permission denied") {
        Finding::problem("unreadable", "you may not read the driver's library")
            .fixed_by(format!("sudo chmod a+r {}", quoted(file)))
    } else {
        Finding::problem(
            "cannot-open",
            "the library is damaged, or does not fit the libraries that it needs; install the driver again",
        )
        .fixed_by(switch_off(verdict))
    };
    finding.with_details(message)
}

pub fn explain(verdict: &Verdict) -> Finding {
    let reason = verdict.reason.clone().unwrap_or_default();
    let manifest = quoted(verdict.manifest.as_deref().unwrap_or_default());
    match verdict.outcome.as_str() {
        "off" => Finding::remark("off", reason),
        "replaced" => Finding::remark("replaced", reason),
        "deselected" => Finding::remark("deselected", reason),
        "duplicate" => Finding::remark("duplicate", reason),
        "cannot-open" => cannot_open(verdict, reason.trim_start_matches("dlopen failed: ")),
        "foreign-owner" => Finding::problem("foreign-owner", format!("{reason}, so it is not trusted"))
            .fixed_by(r#"export HOME="$(getent passwd "$(id -u)" | cut -d: -f6)" XDG_CONFIG_HOME="#),
        "unreadable" if reason.contains("Permission denied") => {
            Finding::problem("unreadable", format!("the manifest {reason}"))
                .fixed_by(format!("sudo chmod a+r {manifest}"))
        }
        "unreadable" | "bad-manifest" => {
            Finding::problem("bad-manifest", format!("the manifest is not usable: {reason}"))
                .fixed_by(switch_off(verdict))
        }
        "loader" | "not-a-driver" => {
            Finding::problem("not-a-driver", format!("the manifest does not name a driver: {reason}"))
                .fixed_by(switch_off(verdict))
        }
        _ => Finding::problem("start-failed", format!("the driver does not start: {reason}"))
            .fixed_by(switch_off(verdict)),
    }
}
