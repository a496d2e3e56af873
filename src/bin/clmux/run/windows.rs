//! Starts a program under clmux on Windows.
//!
//! A process inherits its parent's extra folder for libraries, which is searched just after the program's own.
//! Wine does not pass it on, and leaves only `PATH`.

use super::{FirstCall, Variables};
use crate::{binary, carried, settings, system};
use anyhow::{Context, Result, bail};
use std::ffi::{OsStr, OsString};
use std::os::windows::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};
use std::time::Duration;
use windows_sys::Win32::System::LibraryLoader::SetDllDirectoryW;

/// A program that sets an extra folder of its own still searches `PATH`, though after the system's folder.
pub fn under_clmux() -> Result<Variables> {
    let folders = [carried::loader_folder()?].into_iter().chain(system::path());
    Ok(vec![("PATH", std::env::join_paths(folders)?)])
}

/// A probe opens its loader by the full path, so nothing has to be undone.
pub fn past_clmux() -> Variables {
    Variables::new()
}

pub fn for_tools() -> Result<Variables> {
    Ok(Variables::new())
}

/// No variable moves the user's cache here, so it is not looked at.
pub fn has_cached_binaries() -> bool {
    false
}

pub fn hide_caches(_: &mut Command) -> Result<Option<tempfile::TempDir>> {
    Ok(None)
}

/// Debug information is not read here.
///
/// # Safety
/// Nothing is asked of the caller here.
pub unsafe fn serve_symbols() -> Option<PathBuf> {
    None
}

/// The file that would be run.
pub fn locate(program: &OsStr) -> Option<PathBuf> {
    let name = Path::new(program);
    let folders = if name.file_name() == Some(program) { system::path() } else { Vec::new() };
    let places = folders.into_iter().map(|folder| folder.join(name)).chain([name.into()]);
    places
        .flat_map(|path| [[path.as_os_str(), ".exe".as_ref()].join("".as_ref()).into(), path])
        .find(|path: &PathBuf| path.is_file())
}

fn own_loader(program: &Path) -> Option<PathBuf> {
    Some(program.with_file_name(carried::SONAME)).filter(|path| path.is_file())
}

/// Why a program cannot be given clmux.
pub fn obstacle(program: &OsStr) -> Option<&'static str> {
    let path = locate(program)?;
    let is_client = || {
        binary::needs(&path).iter().any(|library| library.eq_ignore_ascii_case(carried::SONAME.as_bytes()))
    };
    if own_loader(&path)
        .is_some_and(|loader| std::fs::read(loader).is_ok_and(|bytes| bytes != carried::LIBRARY))
    {
        Some("has another OpenCL.dll in its own folder")
    } else if clmux_os::is_wine() && system::system_folder().join(carried::SONAME).exists() && is_client() {
        Some("runs under Wine, where the OpenCL.dll in the system's folder comes first")
    } else {
        (binary::architecture(&path) != binary::own_architecture() && is_client())
            .then_some("is built for another word size or processor")
    }
}

/// Works out which loader the program would get. It is not run.
pub fn first_call(command: &[OsString], variables: &Variables, _: Duration) -> Result<FirstCall> {
    let program = command.first().context("no program is named")?;
    let path = locate(program).with_context(|| format!("cannot find {}", program.display()))?;
    let added = variables.iter().map(|(name, value)| (name.into(), value.clone()));
    Ok(FirstCall {
        loader: own_loader(&std::path::absolute(path)?)
            .or_else(|| system::installed_loaders().into_iter().next()),
        folder: std::env::current_dir()?,
        library_path: Vec::new(),
        variables: std::env::vars_os().chain(added).collect(),
    })
}

/// Runs the program, and says how it has ended.
///
/// # Safety
/// Nothing is asked of the caller here.
pub unsafe fn outlive(command: &mut Command) -> Result<ExitStatus> {
    let is_barred =
        |name: &OsStr| settings::ALL.iter().any(|setting| setting.name == name && setting.is_barred());
    if let Some((name, _)) = command.get_envs().find(|(name, _)| is_barred(name)) {
        bail!(
            "an elevated program ignores {}; use a prompt that has no administrator's rights",
            name.display()
        );
    }
    // Ctrl-C reaches the program by itself.
    system::outlive_signals();
    // SAFETY: the name ends in a NUL.
    unsafe { SetDllDirectoryW(clmux_os::wide(carried::loader_folder()?).as_ptr()) };
    Ok(command
        .status()
        .unwrap_or_else(|error| ExitStatus::from_raw(super::cannot_run(command, &error).into())))
}

/// No process can become another here, so this one waits.
pub fn exec(command: &mut Command) -> Result<ExitCode> {
    // SAFETY: it has no conditions here.
    unsafe { outlive(command) }.map(end_as)
}

/// Ends as the program has. A status has more bits here than an `ExitCode`.
pub fn end_as(status: ExitStatus) -> ExitCode {
    std::process::exit(status.code().unwrap_or(1))
}
