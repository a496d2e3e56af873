//! Processes, signals, locks and the shell on Unix.

use super::Lock;
use crate::text::shown;
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;

/// # Safety
/// No other thread exists yet.
pub unsafe fn prepare() {
    // SAFETY: the caller's promise. Like any filter, the command ends quietly when its reader does.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    // The command is never set-id.
    crate::settings::trust_environment();
}

pub fn user_id() -> u32 {
    // SAFETY: `geteuid` has no preconditions.
    unsafe { libc::geteuid() }
}

/// One word of a shell command, whatever is in it.
pub fn quoted(word: impl AsRef<OsStr>) -> String {
    let word = word.as_ref();
    match word.to_str() {
        Some(text)
            if !text.is_empty()
                && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-+./:,=@".contains(&byte)) =>
        {
            text.into()
        }
        Some(text) if shown(text).to_string() == text => format!("'{}'", text.replace('\'', r"'\''")),
        _ => format!("$'{}'", word.as_bytes().escape_ascii()),
    }
}

/// # Safety
/// The library's constructors may run.
pub unsafe fn open_library(path: &Path) -> Result<libloading::Library, libloading::Error> {
    // SAFETY: the caller's promise.
    unsafe { Library::open(Some(path), RTLD_LAZY | RTLD_GLOBAL) }.map(Into::into)
}

/// Gives the stream away. What is written to stdout afterwards goes to stderr.
pub fn take_stdout() -> io::Result<File> {
    let stream = io::stdout().as_fd().try_clone_to_owned()?;
    // SAFETY: only numbers are passed.
    unsafe { libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO) };
    Ok(stream.into())
}

/// Makes a crash a plain one with no core file, and keeps this process from outliving the command.
pub fn die_plainly() {
    // SAFETY: only numbers and a valid limit are passed.
    unsafe {
        [libc::SIGSEGV, libc::SIGBUS].iter().for_each(|signal| _ = libc::signal(*signal, libc::SIG_DFL));
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
    }
}

/// The standard signals for which this process has a handler.
pub fn caught_signals() -> Vec<i32> {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigCgt:")?.trim(), 16).ok());
    (1..32).filter(|signal| mask.unwrap_or(0) >> (signal - 1) & 1 != 0).collect()
}

pub fn mapped_files() -> BTreeSet<String> {
    let maps = fs::read("/proc/self/maps").unwrap_or_default();
    String::from_utf8_lossy(&maps).lines().filter_map(|line| Some(line[line.find('/')?..].into())).collect()
}

pub fn signal_name(signal: i32) -> String {
    macro_rules! names {
        ($($name:ident)*) => { [$((libc::$name, stringify!($name))),*] };
    }
    let names = names!(SIGSEGV SIGBUS SIGILL SIGFPE SIGABRT SIGTRAP SIGSYS SIGKILL SIGTERM SIGPIPE SIGXCPU SIGXFSZ
        SIGALRM SIGINT SIGHUP SIGQUIT SIGUSR1 SIGUSR2 SIGCHLD);
    names.iter().find(|name| name.0 == signal).map_or(format!("signal {signal}"), |name| name.1.into())
}

/// How a process has ended, such as "crashed with SIGSEGV".
pub fn ending(status: ExitStatus) -> String {
    match status.signal() {
        Some(signal) => format!("crashed with {}", signal_name(signal)),
        None => format!("exited with status {}", status.code().unwrap_or(0)),
    }
}

pub fn lock(file: &File, kind: Lock) -> bool {
    let operation = match kind {
        Lock::Shared => libc::LOCK_SH,
        Lock::Exclusive => libc::LOCK_EX,
        Lock::IfFree => libc::LOCK_EX | libc::LOCK_NB,
    };
    // SAFETY: the descriptor is open.
    unsafe { libc::flock(file.as_raw_fd(), operation) == 0 }
}

/// Keeps a file open for the life of this process, of the program that it becomes and of their children.
pub fn hand_down(file: File) -> io::Result<()> {
    // Above the descriptors that scripts pick for themselves.
    const FIRST_DESCRIPTOR: i32 = 100;
    // SAFETY: the descriptor is open, and nothing owns or closes its copy.
    let copy = |lowest: i32| unsafe { libc::fcntl(file.as_raw_fd(), libc::F_DUPFD, lowest) } >= 0;
    if copy(FIRST_DESCRIPTOR) || copy(3) { Ok(()) } else { Err(io::Error::last_os_error()) }
}

pub fn is_in_a_variable(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().as_bytes();
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    processes
        .filter_map(|process| fs::read(process.path().join("environ")).ok())
        .any(|variables| variables.split(|byte| b"/:\0".contains(byte)).any(|part| part == name))
}
