//! Why a manifest's driver does not load, in plain words.

use super::findings::Finding;
use super::trial::Entry;
use super::{Doctor, access, fixes, nearby};
use crate::libraries;
use crate::probe::Verdict;
use crate::run::Variables;
use crate::style::quoted;
use anyhow::Result;
use std::ffi::OsStr;
use std::path::Path;

/// What keeps this user from a library, if it is a permission.
fn unreadable(what: &str, library: &str) -> Option<Finding> {
    libraries::places(library).iter().find_map(|path| access::unreadable(what, path))
}

/// The dynamic linker passes over a folder that it cannot enter, and then says that there is no such file.
fn behind_closed_folder(library: &str) -> Option<Finding> {
    let finding = unreadable("a place where it is looked for,", library)?;
    Some(Finding { message: format!("{library} is not found, and {}", finding.message), ..finding })
}

impl Doctor<'_> {
    /// The command that puts `entry` at the front of a `:` list, if the driver loads that way.
    fn in_front(&self, verdict: &Verdict, variable: &'static str, entry: &Path) -> Result<Option<String>> {
        let rest = std::env::var_os(variable).filter(|rest| !rest.is_empty());
        let value =
            [entry.as_os_str()].into_iter().chain(rest.as_deref()).collect::<Vec<_>>().join(OsStr::new(":"));
        let driver = Entry::library(&verdict.name, verdict.library.as_deref().unwrap_or_default());
        let command = fixes::export(variable, entry) + &format!("${{{variable}:+:${variable}}}");
        Ok(self.loads(driver, vec![(variable, value)])?.then_some(command))
    }

    fn missing_dependency(&self, verdict: &Verdict, library: &Path, missing: &str) -> Result<Finding> {
        let fix = match library.parent().filter(|folder| folder.has_root() && folder.join(missing).exists()) {
            Some(folder) => self.in_front(verdict, "LD_LIBRARY_PATH", folder)?,
            None => None,
        };
        if let Some(finding) = behind_closed_folder(missing).filter(|_| fix.is_none()) {
            return Ok(finding);
        }
        let fix =
            fix.unwrap_or(format!("apt-file search {}   # names the package to install", quoted(missing)));
        let message = format!("the driver needs {missing}, which the dynamic linker cannot find");
        Ok(Finding::problem("missing-dependency", message).fixed_by(fix))
    }

    fn missing_library(&self, verdict: &Verdict, library: &str) -> Result<Finding> {
        // The dynamic linker passes over a library for another processor as if it were not there.
        let other = libraries::candidates(library).iter().find_map(|path| libraries::architecture(path));
        if let Some((other, own)) = other.zip(libraries::own_architecture()) {
            let message = format!(
                "the library is for another architecture: it is built for {other:?}, and this machine is {own:?}"
            );
            return Ok(Finding::problem("wrong-architecture", message).fixed_by(self.switch_off(verdict)));
        }
        let how =
            if library.contains('/') { "does not exist" } else { "is not on the dynamic linker's path" };
        for found in nearby::libraries(library, verdict.manifest.as_deref().map(Path::new)) {
            if self.loads(Entry::library(&verdict.name, &found), Variables::new())? {
                let message = format!("the library {library} {how}, but {} works", found.display());
                let fix = self.point_to(verdict, found.as_os_str());
                return Ok(Finding { fix, ..Finding::problem("missing-library", message) });
            }
        }
        let message = format!("the library {library} {how}; install the driver again, or drop it");
        let gone = Finding::problem("missing-library", message).fixed_by(self.switch_off(verdict));
        Ok(behind_closed_folder(library).unwrap_or(gone))
    }

    /// `file` lacks the symbol version that the driver needs.
    fn too_old(&self, verdict: &Verdict, file: &Path, version: &str) -> Result<Finding> {
        let (name, is_glibc) = (file.file_name().unwrap_or_default(), version.starts_with("GLIBC_"));
        let own = verdict.library.as_deref().and_then(libraries::find);
        let bundled = own.map(|own| own.with_file_name(name)).filter(|path| path.exists() && !is_glibc);
        let fix = bundled.map(|path| self.in_front(verdict, "LD_PRELOAD", &path)).transpose()?.flatten();
        let what = if is_glibc { "glibc".into() } else { name.to_string_lossy() };
        let message = format!(
            "this machine's {what} is too old: the driver needs {version}; use a build of the driver for this system, or a newer system"
        );
        Ok(Finding::problem("runtime-too-old", message).fixed_by(fix.unwrap_or(self.switch_off(verdict))))
    }

    /// Reads the dynamic linker's message.
    fn cannot_open(&self, verdict: &Verdict, message: &str) -> Result<Finding> {
        let library = verdict.library.as_deref().unwrap_or_default();
        let too_old = message
            .split_once(": version `")
            .and_then(|(file, rest)| Some((file, rest.split_once("' not found")?.0)));
        let not_opened = message.split_once(": cannot open shared object file: ");
        let finding = if message.contains("wrong ELF class") {
            let bits = if usize::BITS == 64 { 32 } else { 64 };
            let message = format!("this driver is for {bits}-bit programs, which can still use it");
            return Ok(Finding::remark("other-word-size", message));
        } else if let Some((file, version)) = too_old {
            self.too_old(verdict, Path::new(file), version)?
        } else if let Some((file, "Permission denied")) = not_opened {
            unreadable("the library", file)
                .unwrap_or(Finding::problem("unreadable", format!("you may not read {file}")))
        } else if let Some((file, "No such file or directory")) = not_opened {
            match libraries::find(library) {
                Some(own) => self.missing_dependency(verdict, &own, file)?,
                None if Path::new(file).file_name() != Path::new(library).file_name() => {
                    self.missing_dependency(verdict, library.as_ref(), file)?
                }
                None => self.missing_library(verdict, library)?,
            }
        } else {
            let message = "the library is damaged, or does not fit the libraries that it needs; install the driver again";
            Finding::problem("cannot-open", message).fixed_by(self.switch_off(verdict))
        };
        Ok(finding.with_details(message))
    }

    pub(super) fn why_not_loaded(&self, verdict: &Verdict) -> Result<Finding> {
        let reason = verdict.reason.clone().unwrap_or_default();
        let broken = |kind, what| {
            Finding::problem(kind, format!("{what}: {reason}")).fixed_by(self.switch_off(verdict))
        };
        let closed = || access::unreadable("the manifest", Path::new(verdict.manifest.as_ref()?));
        Ok(match verdict.outcome.as_str() {
            "off" => Finding::remark("off", reason),
            "replaced" => Finding::remark("replaced", reason),
            "deselected" => Finding::remark("deselected", reason),
            "duplicate" => Finding::remark("duplicate", reason),
            "cannot-open" => self.cannot_open(verdict, reason.trim_start_matches("dlopen failed: "))?,
            "foreign-owner" => Finding::problem("foreign-owner", format!("{reason}, so it is not trusted"))
                .fixed_by(r#"export HOME="$(getent passwd "$(id -u)" | cut -d: -f6)" XDG_CONFIG_HOME="#),
            "unreadable" => closed().unwrap_or(broken("bad-manifest", "the manifest is not usable")),
            "bad-manifest" => broken("bad-manifest", "the manifest is not usable"),
            "loader" | "not-a-driver" => broken("not-a-driver", "the manifest does not name a driver"),
            _ => broken("start-failed", "the driver does not start"),
        })
    }
}
