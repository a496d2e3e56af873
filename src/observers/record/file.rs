//! The file, to which all threads and processes of a run append chunks.

use crate::sys::mapping::{self, Mapping};
use crate::sys::output;
use crate::sys::{self, fork, lock::Lock, published::keep};
use crate::{log, settings, text::shown};
use clmux_os::{FileExt, Identity, about};
use clmux_recording::format::{Chunk, Header, Lane, tag};
use std::fs::File;
use std::io::{Error, Result};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[derive(Default)]
struct State {
    /// The process that it is for, and when that began to record.
    generation: u32,
    birth: u64,
    path: PathBuf,
    file: Option<(&'static File, Identity)>,
    lanes: u32,
    gaps: Vec<&'static str>,
}

pub struct Output {
    /// The file's name, with `%p` still in it.
    pattern: PathBuf,
    pub has_data: bool,
    state: Lock<State>,
    has_stopped: AtomicBool,
}

fn read_header(file: &File) -> Result<Header> {
    let mut bytes = [0; Header::SIZE];
    let length = file.read_at(&mut bytes, 0)?;
    Header::decode(&bytes[..length]).map_err(Error::other)
}

impl Output {
    /// A recording that exists is continued, and any other file is left alone.
    pub fn open(pattern: PathBuf, has_data: bool) -> Option<Self> {
        let mut output = Self { pattern, has_data, state: Lock::default(), has_stopped: false.into() };
        let header = output.locked(|file, _| match read_header(file)? {
            Header { end: Header::STOPPED, .. } => {
                Err(Error::other("an earlier process could not finish it"))
            }
            header => Ok(header),
        })?;
        if header.has_data && !has_data {
            output.mark_gap("the data of a process that has CLMUX_RECORD_DATA=0");
        }
        output.has_data &= header.has_data;
        Some(output)
    }

    #[inline]
    pub fn has_stopped(&self) -> bool {
        self.has_stopped.load(Relaxed)
    }

    /// Ends the recording for all of its processes, of which the first says why.
    #[cold]
    pub fn stop(&self, error: &Error) {
        if self.has_stopped.swap(true, Relaxed) {
            return;
        }
        let mark = |file: &File| {
            let header = read_header(file)?;
            file.write_all_at(&Header { end: Header::STOPPED, ..header }.encode(), 0)?;
            Ok(header.end == Header::STOPPED)
        };
        let _cancel = sys::Uncancellable::new();
        let is_known = self.state.with(|state| {
            let file = state.file.filter(|_| state.is_intact() && state.lanes > 0)?.0;
            output::without_signals(|| mapping::exclusively(file, || mark(file))).ok()
        });
        if is_known != Some(Some(true)) {
            let path = settings::expand_pattern(&self.pattern, sys::process_id());
            log::say(format_args!(
                "cannot record to {}: {error}; the program goes on unrecorded",
                shown(&path)
            ));
        }
    }

    /// Runs `work`, which may raise a signal by writing, and stops the recording if it fails.
    fn attempt<T>(&self, work: impl FnOnce() -> Result<T>) -> Option<T> {
        let _cancel = sys::Uncancellable::new();
        (!self.has_stopped())
            .then(|| output::without_signals(work))?
            .inspect_err(|error| self.stop(error))
            .ok()
    }

    fn with_file<T>(&self, work: impl FnOnce(&'static File, &mut State) -> Result<T>) -> Option<T> {
        let with_state = |state: &mut State| work(self.file_of(state)?, state);
        self.attempt(|| {
            self.state.with(with_state).unwrap_or(Err(Error::other("a signal has interrupted it")))
        })
    }

    /// The same, while no other thread or process adds to the file.
    fn locked<T>(&self, work: impl FnOnce(&'static File, &mut State) -> Result<T>) -> Option<T> {
        self.with_file(|file, state| mapping::exclusively(file, || work(file, state)))
    }

    /// The file is opened again in a forked child, and if the program has closed our descriptor, as a daemon does.
    fn file_of(&self, state: &mut State) -> Result<&'static File> {
        if state.generation != fork::generation() {
            let path = settings::expand_pattern(&self.pattern, sys::process_id());
            let file = state.file.filter(|_| path == state.path);
            *state = State {
                generation: fork::generation(),
                birth: sys::clock::monotonic(),
                path,
                file,
                ..State::default()
            };
        }
        if let Some((file, _)) = state.file.filter(|_| state.is_intact()) {
            return Ok(file);
        } else if state.path.metadata().is_ok_and(|about| !about.is_file()) {
            return Err(Error::other("it is not a regular file"));
        }
        let file = output::moved_aside(output::open_file(&state.path, true)?, false);
        let own = about(&file)?.identity;
        if state.file.is_some_and(|(_, known)| known != own) {
            return Err(Error::other("it has been replaced"));
        }
        let header = Header { has_data: self.has_data, epoch: state.birth, end: Header::SIZE as u64 };
        let begin =
            || if file.metadata()?.len() == 0 { file.write_all_at(&header.encode(), 0) } else { Ok(()) };
        mapping::exclusively(&file, begin)?;
        Ok(state.file.insert((keep(file), own)).0)
    }

    pub fn new_lane(&self) -> Option<Lane> {
        self.with_file(|_, state| {
            state.lanes += 1;
            Ok(Lane { process: sys::process_id(), birth: state.birth, number: state.lanes })
        })
    }

    /// Appends a chunk, and gives the offset of its content. Only its place is taken under the lock.
    pub fn append(&self, tag: [u8; 4], lane: Lane, time: u64, content: &[u8]) -> Option<u64> {
        let (file, offset) = self.locked(|file, _| {
            let header = read_header(file)?;
            let offset = header
                .end
                .checked_add(Chunk::HEAD as u64)
                .ok_or_else(|| Error::other("it has been ended"))?;
            file.write_all_at(&Chunk { tag, length: content.len() as u32, lane, time }.encode(), header.end)?;
            file.write_all_at(&Header { end: offset + content.len() as u64, ..header }.encode(), 0)?;
            Ok((file, offset))
        })?;
        self.attempt(|| file.write_all_at(content, offset)).map(|()| offset)
    }

    /// Leaves `kept` with a mapping of this part of the file: the one that it has, if that serves.
    pub fn map(&self, kept: &mut Option<Mapping>, range: std::ops::Range<u64>) -> Option<()> {
        let file = self.with_file(|file, _| Ok(file))?;
        self.attempt(|| {
            let about = about(file)?;
            if !kept.as_ref().is_some_and(|mapping| mapping.serves(&about, &range)) {
                *kept = Some(Mapping::new(file, &about, range)?);
            }
            Ok(())
        })
    }

    /// Fills in where a part's data is.
    pub fn patch(&self, slot: u64, offset: u64) {
        self.with_file(|file, _| file.write_all_at(&offset.to_le_bytes(), slot));
    }

    /// Notes something that the recording does not follow.
    pub fn mark_gap(&self, gap: &'static str) {
        let is_known =
            |state: &mut State| state.generation == fork::generation() && state.gaps.contains(&gap);
        if self.state.with(is_known) == Some(false) {
            self.append(tag::GAP, Lane::default(), 0, gap.as_bytes());
            self.state.with(|state| state.gaps.push(gap));
        }
    }
}

impl State {
    fn is_intact(&self) -> bool {
        self.file.is_some_and(|(file, known)| about(file).is_ok_and(|about| about.identity == known))
    }
}
