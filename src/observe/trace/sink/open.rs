//! Opens the place that the trace goes to.

use crate::sys::output::{self, Identity, identity};
use crate::sys::{self, mapping};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{Error, ErrorKind, Result};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::time::Duration;

pub struct Output {
    pub fd: RawFd,
    /// Unless it is one of the program's own streams.
    file: Option<(File, PathBuf, Identity)>,
    pub is_mapped: bool,
    /// Whether it is a file that is not mapped, to which a later process may append.
    pub may_be_shared: bool,
    pub lacks_opener: AtomicBool,
    pub is_plain_file: AtomicBool,
}

fn expand_for(pattern: &Path, process: u32) -> PathBuf {
    let (mut path, mut rest) = (Vec::new(), pattern.as_os_str().as_bytes());
    loop {
        rest = match rest {
            [b'%', b'p', rest @ ..] => {
                path.extend(process.to_string().bytes());
                rest
            }
            [b'%', byte @ b'%', rest @ ..] | [byte, rest @ ..] => {
                path.push(*byte);
                rest
            }
            [] => return OsString::from_vec(path).into(),
        };
    }
}

/// Replaces `%p` by the process id, and `%%` by `%`.
pub fn expand(pattern: &Path) -> PathBuf {
    expand_for(pattern, sys::process_id())
}

pub fn is_per_process(pattern: &Path) -> bool {
    expand_for(pattern, 0) != expand_for(pattern, 1)
}

/// Opens without waiting for ever, but gives the reader of a named pipe a moment to turn up.
fn open_file(path: &Path, is_regular: bool) -> Result<File> {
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

impl Output {
    fn stream(fd: RawFd) -> Self {
        let is_plain_file = AtomicBool::new(false);
        Self {
            fd,
            file: None,
            is_mapped: false,
            may_be_shared: false,
            lacks_opener: AtomicBool::new(true),
            is_plain_file,
        }
    }

    pub fn open(pattern: Option<&Path>) -> Result<Self> {
        let Some(path) = pattern.map(expand) else {
            return output::stderr().map(Self::stream).ok_or(ErrorKind::NotFound.into());
        };
        let existing = fs::metadata(&path).ok();
        // A file that the program writes to as well has one position, which only its descriptor knows.
        let is_same = |fd: &RawFd| {
            existing
                .as_ref()
                .is_some_and(|file| output::describe(*fd).is_some_and(|own| identity(&own) == identity(file)))
        };
        if let Some(fd) = output::stderr().into_iter().chain([libc::STDOUT_FILENO]).find(is_same) {
            return Ok(Self::stream(fd));
        }
        let is_regular = existing.is_none_or(|file| file.is_file());
        let file = open_file(&path, is_regular)?;
        let is_mapped = is_regular && mapping::is_coherent(&file);
        let file = output::moved_aside(file, if is_mapped { 0 } else { libc::O_APPEND });
        let (fd, about) = (file.as_raw_fd(), file.metadata()?);
        let lacks_opener = AtomicBool::new(about.len() == 0);
        Ok(Self {
            file: Some((file, path, identity(&about))),
            is_mapped,
            may_be_shared: is_regular,
            lacks_opener,
            ..Self::stream(fd)
        })
    }

    /// Fails if the program has closed our descriptor, as a daemon does, or has another file under its number.
    pub fn check_descriptor(&self) -> Result<()> {
        let is_intact = self
            .file
            .as_ref()
            .is_none_or(|(file, _, known)| file.metadata().is_ok_and(|about| identity(&about) == *known));
        if is_intact { Ok(()) } else { Err(Error::other("the program has closed it")) }
    }

    /// Runs `work` on a mapped file, which is opened again if the descriptor is gone.
    pub fn with_file<T>(&self, work: impl FnOnce(&File) -> Result<T>) -> Result<T> {
        let (file, path, _) = self.file.as_ref().ok_or(ErrorKind::Unsupported)?;
        let _cancel = sys::Uncancellable::new();
        output::without_signals(|| {
            if self.check_descriptor().is_ok() { work(file) } else { work(&open_file(path, true)?) }
        })
    }
}
