//! Writes to a descriptor without raising a signal, being cancelled, or waiting for ever on a stuck reader.

use clmux_os::{About, about};
use std::fs::File;
use std::io::{Error, ErrorKind, Result};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

pub type Descriptor = RawFd;
pub const STDOUT: Descriptor = libc::STDOUT_FILENO;

/// How long a full non-blocking pipe gets to drain before the write fails.
const PATIENCE_MS: i32 = 5000;

static HAD_STDERR: AtomicBool = AtomicBool::new(true);

/// If descriptor 2 is closed at the start, the next file that the program opens becomes descriptor 2.
fn note_stderr() {
    // SAFETY: this only asks whether the descriptor is open.
    HAD_STDERR.store(unsafe { libc::fcntl(libc::STDERR_FILENO, libc::F_GETFD) } >= 0, Relaxed);
}

constructor!(note_stderr);

pub fn stderr() -> Option<RawFd> {
    HAD_STDERR.load(Relaxed).then_some(libc::STDERR_FILENO)
}

/// Runs `write` with `SIGPIPE` and `SIGXFSZ` blocked, and takes back the one that it raised.
pub fn without_signals<T>(write: impl FnOnce() -> Result<T>) -> Result<T> {
    let set_of = |signals: &[i32]| {
        // SAFETY: a zeroed set is empty, and the signals are valid.
        unsafe {
            let mut set = std::mem::zeroed();
            signals.iter().for_each(|signal| _ = libc::sigaddset(&mut set, *signal));
            set
        }
    };
    let mut before = set_of(&[]);
    // SAFETY: both sets are valid.
    unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, &set_of(&[libc::SIGPIPE, libc::SIGXFSZ]), &mut before) };
    let result = write();
    let raised = match result.as_ref().err().and_then(Error::raw_os_error) {
        Some(libc::EPIPE) => Some(libc::SIGPIPE),
        Some(libc::EFBIG) => Some(libc::SIGXFSZ),
        _ => None,
    };
    // SAFETY: the sets are valid, and a zeroed time means no waiting.
    unsafe {
        if let Some(signal) = raised {
            let _cancel = super::Uncancellable::new();
            #[cfg(not(target_vendor = "apple"))]
            libc::sigtimedwait(&set_of(&[signal]), std::ptr::null_mut(), &std::mem::zeroed());
            #[cfg(target_vendor = "apple")]
            {
                let mut pending = set_of(&[]);
                if libc::sigpending(&mut pending) == 0 && libc::sigismember(&pending, signal) == 1 {
                    libc::sigwait(&set_of(&[signal]), &mut 0);
                }
            }
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
    }
    result
}

/// Writes all of `bytes`. It is safe in a signal handler, and may raise what `without_signals` blocks.
pub fn write_all(fd: RawFd, mut bytes: &[u8]) -> Result<()> {
    while !bytes.is_empty() {
        let written = super::kernel::write(fd, bytes);
        if written > 0 {
            bytes = &bytes[written as usize..];
            continue;
        }
        let error = if written == 0 { ErrorKind::WriteZero.into() } else { Error::last_os_error() };
        let mut writable = libc::pollfd { fd, events: libc::POLLOUT, revents: 0 };
        let _cancel = super::Uncancellable::new();
        match error.kind() {
            ErrorKind::Interrupted => {}
            // SAFETY: one valid entry is passed.
            ErrorKind::WouldBlock if unsafe { libc::poll(&mut writable, 1, PATIENCE_MS) } != 0 => {}
            _ => return Err(error),
        }
    }
    Ok(())
}

/// Writes to stderr, and gives stderr up for good once it has been stuck.
pub fn to_stderr(bytes: &[u8]) {
    let result = stderr().map(|fd| without_signals(|| write_all(fd, bytes)));
    if matches!(result, Some(Err(error)) if error.kind() == ErrorKind::WouldBlock) {
        HAD_STDERR.store(false, Relaxed);
    }
}

/// What a descriptor leads to.
pub fn describe(fd: RawFd) -> Option<About> {
    // SAFETY: `ManuallyDrop` keeps the descriptor open; a closed one only gives an error.
    about(&std::mem::ManuallyDrop::new(unsafe { File::from_raw_fd(fd) })).ok()
}

/// Whether a write to `fd` cannot raise a signal, and is not split by another thread's.
pub fn is_plain_file(fd: RawFd) -> bool {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the limit is writable.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur == libc::RLIM_INFINITY && describe(fd).is_some_and(|file| file.is_file)
}

pub fn is_terminal(fd: RawFd) -> bool {
    // SAFETY: only a number is passed.
    unsafe { libc::isatty(fd) == 1 }
}

pub fn descriptor(file: &File) -> Descriptor {
    file.as_raw_fd()
}

/// Opens a private file without waiting for ever, but gives the reader of a named pipe a moment to turn up.
pub fn open_file(path: &Path, is_regular: bool) -> Result<File> {
    let open = || {
        File::options()
            .read(is_regular)
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
            .open(path)
    };
    for _ in 0..200 {
        match open() {
            Err(error) if error.raw_os_error() == Some(libc::ENXIO) => {
                std::thread::sleep(Duration::from_millis(10))
            }
            result => return result,
        }
    }
    Err(Error::other("nothing reads from it"))
}

/// The same file under a high number, away from the standard streams and from those that programs
/// pick by hand.
pub fn moved_aside(file: File, appends: bool) -> File {
    // SAFETY: a new descriptor is owned by the `File` that is made from it.
    unsafe {
        libc::fcntl(file.as_raw_fd(), libc::F_SETFL, if appends { libc::O_APPEND } else { 0 });
        let mut copies =
            [700, 3].into_iter().map(|lowest| libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, lowest));
        copies.find(|fd| *fd >= 0).map_or(file, |fd| File::from_raw_fd(fd))
    }
}
