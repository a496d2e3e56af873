//! Processes, folders, locks and the shell on Windows.

use super::Lock;
use crate::{carried, files};
use anyhow::{Context, Result};
use libloading::os::windows::{LOAD_WITH_ALTERED_SEARCH_PATH, Library};
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::windows::ffi::OsStringExt;
use std::os::windows::io::{AsHandle, AsRawHandle};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use windows_sys::Win32::Storage::FileSystem::{
    LOCKFILE_EXCLUSIVE_LOCK, LOCKFILE_FAIL_IMMEDIATELY, LockFileEx,
};
use windows_sys::Win32::System::Console::{STD_OUTPUT_HANDLE, SetStdHandle};
use windows_sys::Win32::System::Diagnostics::Debug::{
    SEM_FAILCRITICALERRORS, SEM_NOGPFAULTERRORBOX, SetErrorMode,
};
use windows_sys::Win32::System::SystemInformation::GetSystemDirectoryW;

/// A subcommand that Windows lacks.
macro_rules! lacking {
    ($name:ident, $advice:literal) => {
        pub mod $name {
            /// Not available on Windows
            #[derive(clap::Args)]
            pub struct Options {
                #[arg(trailing_var_arg = true, allow_hyphen_values = true, hide = true)]
                arguments: Vec<std::ffi::OsString>,
            }

            pub fn main(_: Options) -> anyhow::Result<()> {
                anyhow::bail!("`clmux {}` is not available on Windows; {}", stringify!($name), $advice)
            }
        }
    };
}

lacking!(install, "copy OpenCL.dll into a program's folder, or use `clmux run`");
lacking!(drivers, "drivers are in the registry, and CLMUX_DRIVERS chooses among them");

/// # Safety
/// Nothing is asked of the caller here.
pub unsafe fn prepare() {
    if !clmux_os::is_elevated() {
        crate::settings::trust_environment();
    }
}

/// One word of a PowerShell command, whatever is in it.
pub fn quoted(word: impl AsRef<OsStr>) -> String {
    let word = word.as_ref().to_string_lossy();
    if !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || br"_-./:\".contains(&byte))
    {
        return word.into();
    }
    // PowerShell takes the curly quotes for straight ones.
    let doubled = word.chars().flat_map(|c| {
        std::iter::repeat_n(c, if "'\u{2018}\u{2019}\u{201a}\u{201b}".contains(c) { 2 } else { 1 })
    });
    format!("'{}'", doubled.collect::<String>())
}

/// `System32`.
pub fn system_folder() -> PathBuf {
    let mut name = [0; 1024];
    // SAFETY: the buffer has that room.
    let length = unsafe { GetSystemDirectoryW(name.as_mut_ptr(), name.len() as u32) };
    OsString::from_wide(name.get(..length as usize).unwrap_or_default()).into()
}

/// The folders of `PATH`.
pub fn path() -> Vec<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .filter(|folder| folder.is_absolute())
        .collect()
}

/// The files that a bare name could mean to any program, in the order in which they are tried.
pub fn find_library(name: impl AsRef<Path>) -> Vec<PathBuf> {
    let files = [system_folder()].into_iter().chain(path()).map(|folder| folder.join(&name));
    itertools::Itertools::unique_by(files.filter(|file| file.is_file()), |file| {
        file.as_os_str().to_ascii_lowercase()
    })
    .collect()
}

/// The loader that a program gets if it brings none, then those that it shadows.
pub fn installed_loaders() -> Vec<PathBuf> {
    find_library(carried::SONAME)
}

/// A folder that only this user can change, for files that `content` describes. An elevated process must not load
/// what the user's other programs can replace, so it gets one that only administrators can.
pub fn folder_for(content: &[u8]) -> Result<PathBuf> {
    let parent = if clmux_os::is_elevated() {
        Some(system_folder().with_file_name("SystemTemp"))
    } else {
        dirs::cache_dir()
    };
    let folder = parent
        .context("this user has no folder for local data")?
        .join("clmux")
        .join(files::fingerprint(content));
    files::make_folders(&folder).map(|()| folder)
}

/// # Safety
/// The library's constructors may run.
pub unsafe fn open_library(path: &Path) -> Result<libloading::Library, libloading::Error> {
    // SAFETY: the caller's promise.
    unsafe { Library::load_with_flags(path, LOAD_WITH_ALTERED_SEARCH_PATH) }.map(Into::into)
}

/// Gives the stream away. What is written to stdout afterwards goes to stderr.
pub fn take_stdout() -> io::Result<File> {
    let stream = io::stdout().as_handle().try_clone_to_owned()?;
    // SAFETY: only numbers and an open handle are passed. The C library keeps a table of its own.
    unsafe {
        libc::dup2(2, 1);
        SetStdHandle(STD_OUTPUT_HANDLE, io::stderr().as_raw_handle());
    }
    Ok(stream.into())
}

/// Makes a crash a plain one, with no dialog.
pub fn die_plainly() {
    // SAFETY: only flags are passed.
    unsafe { SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX) };
}

/// Windows does not say who handles what.
pub fn caught_signals() -> Vec<i32> {
    Vec::new()
}

pub fn signal_name(signal: i32) -> String {
    format!("signal {signal}")
}

pub fn mapped_files() -> BTreeSet<String> {
    let files =
        clmux_os::modules().into_iter().flat_map(|module| clmux_os::module_path(module).canonicalize());
    files.map(|file| file.to_string_lossy().into()).collect()
}

/// How a process has ended, such as "crashed with an access violation".
pub fn ending(status: ExitStatus) -> String {
    match status.code().unwrap_or(0) as u32 {
        0xc000_0005 => "crashed with an access violation".into(),
        code @ 0xc000_0000.. => format!("crashed with exception {code:#x}"),
        code => format!("exited with status {code}"),
    }
}

pub fn lock(file: &File, kind: Lock) -> bool {
    let flags = match kind {
        Lock::Shared => 0,
        Lock::Exclusive => LOCKFILE_EXCLUSIVE_LOCK,
        Lock::IfFree => LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY,
    };
    // SAFETY: the handle is open, and the call returns when it is done.
    unsafe { LockFileEx(file.as_raw_handle(), flags, 0, 1, 0, &mut Default::default()) != 0 }
}

/// Keeps a file open for the life of this process, which lasts as long as the program that it runs.
pub fn hand_down(file: File) -> io::Result<()> {
    std::mem::forget(file);
    Ok(())
}

/// Another process's variables cannot be read here.
pub fn is_in_a_variable(_: &Path) -> bool {
    false
}
