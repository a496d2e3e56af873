//! Opens the place that the trace goes to.

use super::{Framing, JSON, TEXT, TIMELINE};
use crate::sys::output::{self, Descriptor, open_file};
use crate::sys::{self, fork, mapping};
use crate::{log, settings, text::shown};
use clmux_os::{FileExt, Identity, about, about_path};
use std::fs::File;
use std::io::{Error, ErrorKind, Result};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

pub struct Output {
    pub fd: Descriptor,
    /// The process that it is for.
    pub generation: u32,
    /// Unless it is one of the program's own streams.
    file: Option<&'static (File, PathBuf, Identity)>,
    pub is_mapped: bool,
    /// Whether it is a file that is not mapped, to which a later process may append.
    pub may_be_shared: bool,
    pub lacks_opener: AtomicBool,
    pub is_plain_file: AtomicBool,
}

pub fn expand(pattern: &Path) -> PathBuf {
    settings::expand_pattern(pattern, sys::process_id())
}

pub fn is_per_process(pattern: &Path) -> bool {
    settings::expand_pattern(pattern, 0) != settings::expand_pattern(pattern, 1)
}

/// Whether records in this framing would leave the file unreadable, or be unreadable in it.
pub fn holds_another_view(file: &File, framing: &Framing) -> bool {
    let mut start = [0; 16];
    let length = file.read_at(&mut start, 0).unwrap_or(0);
    let start = start[..length].trim_ascii();
    // A timeline that has only just been begun is a bracket and blanks.
    let found = [&JSON, &TIMELINE]
        .into_iter()
        .find(|known| start.starts_with(known.beginning) || start == known.opener);
    !start.is_empty() && found.unwrap_or(&TEXT) != framing
}

impl Output {
    fn stream(fd: Descriptor) -> Self {
        let is_plain_file = AtomicBool::new(false);
        Self {
            fd,
            generation: fork::generation(),
            file: None,
            is_mapped: false,
            may_be_shared: false,
            lacks_opener: AtomicBool::new(true),
            is_plain_file,
        }
    }

    pub fn inherit(&self) -> Result<Self> {
        let lacks_opener = self.lacks_opener.load(std::sync::atomic::Ordering::Relaxed).into();
        Ok(Self { generation: fork::generation(), lacks_opener, is_plain_file: false.into(), ..*self })
    }

    pub fn open(pattern: Option<&Path>, framing: &Framing) -> Result<Self> {
        match pattern {
            Some(pattern) => Self::open_path(expand(pattern), framing),
            None => output::stderr().map(Self::stream).ok_or(ErrorKind::NotFound.into()),
        }
    }

    fn open_path(path: PathBuf, framing: &Framing) -> Result<Self> {
        // Windows has no such file, but it is how the command asks for this stream.
        if path == Path::new("/dev/stdout") {
            return Ok(Self::stream(output::STDOUT));
        }
        let existing = about_path(&path).ok();
        // A file that the program writes to as well has one position, which only its descriptor knows.
        let is_same = |fd: &Descriptor| {
            existing
                .as_ref()
                .is_some_and(|file| output::describe(*fd).is_some_and(|own| own.identity == file.identity))
        };
        if let Some(fd) = output::stderr().into_iter().chain([output::STDOUT]).find(is_same) {
            return Ok(Self::stream(fd));
        }
        let is_regular = existing.is_none_or(|file| file.is_file);
        let file = open_file(&path, is_regular)?;
        if is_regular && holds_another_view(&file, framing) {
            let other = PathBuf::from([path.as_os_str(), framing.suffix.as_ref()].join("".as_ref()));
            log::say(format_args!(
                "{} holds something other than this view, so the trace goes to {}",
                shown(&path),
                shown(&other)
            ));
            return Self::open_path(other, framing);
        }
        let is_mapped = is_regular && mapping::is_coherent(&file);
        let file = output::moved_aside(file, !is_mapped);
        let (fd, about) = (output::descriptor(&file), about(&file)?);
        let lacks_opener = AtomicBool::new(about.length == 0);
        Ok(Self {
            file: Some(sys::published::keep((file, path, about.identity))),
            is_mapped,
            may_be_shared: is_regular,
            lacks_opener,
            ..Self::stream(fd)
        })
    }

    /// Fails if the program has closed our descriptor, as a daemon does, or has another file under its number.
    pub fn check_descriptor(&self) -> Result<()> {
        let is_intact =
            self.file.is_none_or(|(file, _, known)| about(file).is_ok_and(|about| about.identity == *known));
        if is_intact { Ok(()) } else { Err(Error::other("the program has closed it")) }
    }

    /// Runs `work` on a mapped file, which is opened again if the descriptor is gone or the file has been rotated.
    pub fn with_file<T>(&self, work: impl FnOnce(&File) -> Result<T>) -> Result<T> {
        let (file, path, known) = self.file.ok_or(ErrorKind::Unsupported)?;
        let _cancel = sys::Uncancellable::new();
        output::without_signals(|| {
            let is_rotated = about_path(path).is_ok_and(|about| about.identity != *known);
            if !is_rotated && self.check_descriptor().is_ok() {
                work(file)
            } else {
                work(&open_file(path, true)?)
            }
        })
    }
}
