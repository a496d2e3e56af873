//! Gets records to the user: through a mapping for a local file, and by `write` for anything else.

mod mapped;
mod open;

pub use crate::sys::signals::Care;
pub use mapped::Ticket;

use crate::observe::pipeline;
use crate::sys::published::{Published, keep};
use crate::sys::{self, fork, lock::Lock, output, signals};
use crate::{log, settings, text::shown};
use clmux_config::modes::View;
use clmux_views::line::Line;
use mapped::{Region, Target};
use open::Output;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// What stands around the records of a file.
#[derive(PartialEq)]
pub struct Framing {
    /// It takes the place of the first record's first byte.
    opener: &'static [u8],
    closer: &'static [u8],
    /// How a file of JSON records begins. Empty for text.
    beginning: &'static [u8],
    /// What is added to the file's name if the file holds another view.
    suffix: &'static str,
}

static TEXT: Framing = Framing { opener: b"", closer: b"\n", beginning: b"", suffix: ".txt" };
static JSON: Framing = Framing { opener: b"", closer: b"\n", beginning: b"{\"call\":", suffix: ".jsonl" };
static TIMELINE: Framing =
    Framing { opener: b"[", closer: b"\n]\n", beginning: b"[\n{", suffix: ".timeline.json" };

pub struct Sink {
    /// The file's name, with `%p` still in it.
    pattern: Option<PathBuf>,
    framing: &'static Framing,
    output: Published<Output>,
    /// Held to write, and to open.
    region: Lock<Region>,
    /// The generation of the process in which writing has failed.
    failed_in: AtomicU32,
}

impl Sink {
    pub fn open(view: Option<View>) -> Option<Self> {
        let framing = match view {
            Some(View::Json) => &JSON,
            Some(View::Timeline) => &TIMELINE,
            _ => &TEXT,
        };
        let pattern = settings::CLMUX_TRACE_FILE.raw().map(|path| settings::absolute_pattern(path.into()));
        let sink = Self {
            pattern,
            framing,
            output: Published::none(),
            region: Lock::default(),
            failed_in: 0.into(),
        };
        sink.output().is_some().then_some(sink)
    }

    pub fn is_terminal(&self) -> bool {
        self.output().is_some_and(|output| output::is_terminal(output.fd))
    }

    pub fn is_stderr(&self) -> bool {
        self.output().is_some_and(|output| Some(output.fd) == output::stderr())
    }

    /// Whether this thread can write now. A signal may have interrupted it while it was doing so.
    pub fn is_free(&self) -> bool {
        self.region.with(|_| ()).is_some()
    }

    #[cold]
    fn fail(&self, error: &std::io::Error) {
        if self.failed_in.swap(fork::generation(), Relaxed) != fork::generation() && !pipeline::has_stopped()
        {
            let name = self
                .pattern
                .as_deref()
                .map_or("stderr".into(), |pattern| shown(&open::expand(pattern)).to_string());
            log::say(format_args!("cannot write the trace to {name}: {error}; the program goes on untraced"));
        }
    }

    #[inline]
    fn output(&self) -> Option<&'static Output> {
        let own = self.output.get().filter(|output| output.generation == fork::generation());
        own.filter(|_| self.failed_in.load(Relaxed) != fork::generation()).or_else(|| self.open_output())
    }

    /// A forked child opens a file of its own if the name has `%p`, and otherwise shares its parent's.
    #[cold]
    fn open_output(&self) -> Option<&'static Output> {
        let (_cancel, failed_in) = (sys::Uncancellable::new(), self.failed_in.load(Relaxed));
        let is_per_process = self.pattern.as_deref().is_some_and(open::is_per_process);
        if failed_in == fork::generation() || (failed_in != 0 && !is_per_process) {
            return None;
        }
        self.region.with(|region| match self.output.get() {
            Some(output) if output.generation == fork::generation() => Some(output),
            parents => {
                *region = Region::default();
                let opened = parents
                    .filter(|_| !is_per_process)
                    .map_or_else(|| Output::open(self.pattern.as_deref(), self.framing), Output::inherit);
                self.output.set(Some(keep(opened.inspect_err(|error| self.fail(error)).ok()?)));
                self.output.get()
            }
        })?
    }

    /// Runs `work` on the mapped file. Whoever truncates that raises `SIGBUS` here, which has to reach our handler.
    #[inline(always)]
    fn with_file<T>(
        &self,
        output: &Output,
        care: &mut Care,
        work: impl FnOnce(&mut Region, Target) -> std::io::Result<T>,
    ) -> Option<T> {
        let target = Target { output, framing: self.framing };
        let _unblocked = care.unblock_bus();
        self.region.with(|region| work(region, target))?.inspect_err(|error| self.fail(error)).ok()
    }

    /// Makes sure that the record of a call in flight will be shown. A mapped file gets it now, with room for `more` bytes.
    #[inline(always)]
    pub fn reserve(&self, line: &mut Line, more: usize, care: &mut Care, now: u64) -> Option<Ticket> {
        let output = self.output()?;
        if !output.is_mapped {
            // Only the interval counts here, since all of this takes a microsecond.
            if care.is_due(now, false) {
                output
                    .is_plain_file
                    .store(output::is_plain_file(output.fd) && output.check_descriptor().is_ok(), Relaxed);
                signals::CRASHES.into_iter().for_each(signals::watch);
            }
            return None;
        }
        care.renew(now, true);
        self.with_file(output, care, |region, target| region.add(target, line, more))
    }

    /// Finishes a record whose first `same` bytes are in the file already.
    #[inline]
    pub fn complete(&self, line: &mut Line, ticket: &Ticket, same: usize, care: &mut Care, now: u64) {
        care.renew(now, false);
        self.output().and_then(|output| {
            self.with_file(output, care, |region, target| region.replace(target, ticket, line, same))
        });
    }

    /// Writes a whole record, of a call that took this `time`.
    pub fn append_with_care(&self, line: &mut Line, care: &mut Care, time: (u64, u64)) {
        match self.output() {
            Some(output) if output.is_mapped => {
                care.renew(time.0, true);
                care.renew(time.1, false);
                self.with_file(output, care, |region, target| region.add(target, line, 0));
            }
            Some(output) => self.stream(output, line),
            None => {}
        }
    }

    pub fn append(&self, line: &mut Line) {
        self.append_with_care(line, &mut Care::default(), (0, 0));
    }

    /// A stream of lines has each one's newline after it, so that a reader sees it at once.
    fn stream(&self, output: &Output, line: &mut Line) {
        if self.framing.opener.is_empty() {
            let end = line.end();
            line.push("\n");
            self.write(output, &line.bytes()[1..]);
            return line.rewind(end);
        }
        // The opener has to come first, whichever thread writes it.
        let has_opened = output.lacks_opener.load(Relaxed)
            && self.region.with(|_| {
                let lacks_opener = output.lacks_opener.load(Relaxed);
                if lacks_opener {
                    self.write(output, &[self.framing.opener, &line.bytes()[1..]].concat());
                    output.lacks_opener.store(false, Relaxed);
                }
                lacks_opener
            }) == Some(true);
        if !has_opened {
            self.write(output, line.bytes());
        }
    }

    fn write(&self, output: &Output, bytes: &[u8]) {
        let carefully = || {
            output
                .check_descriptor()
                .and_then(|()| output::without_signals(|| output::write_all(output.fd, bytes)))
        };
        let result = if output.is_plain_file.load(Relaxed) {
            output::write_all(output.fd, bytes)
        } else {
            self.region.with(|_| carefully()).unwrap_or_else(carefully)
        };
        result.unwrap_or_else(|error| self.fail(&error));
    }

    /// Leaves the output tidy. Records may still follow.
    pub fn close(&self) {
        match self.output.get().filter(|output| output.generation == fork::generation()) {
            Some(output) if output.is_mapped => {
                let mut care = Care::default();
                care.renew(0, true);
                self.with_file(output, &mut care, Region::trim);
            }
            // Perfetto reads an array that is left open, but nothing after one that is closed.
            Some(output)
                if !self.framing.opener.is_empty()
                    && !fork::has_happened()
                    && !output.may_be_shared
                    && !output.lacks_opener.load(Relaxed) =>
            {
                self.write(output, self.framing.closer);
            }
            _ => {}
        }
    }
}
