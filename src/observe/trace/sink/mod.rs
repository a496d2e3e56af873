//! Gets records to the user: through a mapping for a local file, and by `write` for anything else.

mod mapped;
mod open;

pub use mapped::Ticket;

use super::line::Line;
use super::threads::Thread;
use super::{View, crash};
use crate::sys::{self, lock::Lock, output, published::Published};
use crate::{log, settings, text::shown};
use mapped::Region;
use open::Output;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

/// What stands around the records of a file.
pub struct Framing {
    /// It takes the place of the first record's first byte.
    opener: &'static [u8],
    closer: &'static [u8],
    is_json: bool,
}

pub struct Sink {
    /// The file's name, with `%p` still in it.
    pattern: Option<PathBuf>,
    framing: Framing,
    /// Unset in a forked child that has yet to open a file of its own.
    output: Published<Output>,
    /// Held to write, and to open.
    region: Lock<Region>,
    has_failed: AtomicBool,
    has_forked: AtomicBool,
    watches: AtomicU32,
}

impl Sink {
    pub fn open(view: View) -> Option<Self> {
        let is_json = matches!(view, View::Json | View::Timeline);
        let (opener, closer): (&[u8], &[u8]) =
            if view == View::Timeline { (b"[", b"\n]\n") } else { (b"", b"\n") };
        let sink = Self {
            pattern: settings::CLMUX_TRACE_FILE.raw().map(|path| settings::absolute_pattern(path.into())),
            framing: Framing { opener, closer, is_json },
            output: Published::none(),
            region: Lock::new(Region::default()),
            has_failed: AtomicBool::new(false),
            has_forked: AtomicBool::new(false),
            watches: AtomicU32::new(0),
        };
        sink.output().is_some().then_some(sink)
    }

    pub fn is_terminal(&self) -> bool {
        self.output().is_some_and(|output| output::is_terminal(output.fd))
    }

    #[cold]
    fn fail(&self, error: &std::io::Error) {
        if !self.has_failed.swap(true, Relaxed) {
            let name = self
                .pattern
                .as_deref()
                .map_or("stderr".into(), |pattern| shown(&open::expand(pattern)).to_string());
            log::say(format_args!("cannot write the trace to {name}: {error}; the program goes on untraced"));
        }
    }

    #[inline(always)]
    fn output(&self) -> Option<&'static Output> {
        if self.has_failed.load(Relaxed) { None } else { self.output.get().or_else(|| self.open_output()) }
    }

    #[cold]
    fn open_output(&self) -> Option<&'static Output> {
        let (_cancel, _guard) = (sys::Uncancellable::new(), self.region.lock()?);
        if self.output.get().is_none() {
            let opened = Output::open(self.pattern.as_deref()).inspect_err(|error| self.fail(error)).ok()?;
            self.output.set(Some(sys::published::keep(opened)));
        }
        self.output.get()
    }

    /// Runs `work` on the mapped file, if that is what the output is.
    #[inline(always)]
    fn with_file<T>(
        &self,
        output: &Output,
        work: impl FnOnce(&mut Region, mapped::Target) -> std::io::Result<T>,
    ) -> Option<T> {
        let target = mapped::Target { output, framing: &self.framing };
        let result = work(&mut *self.region.lock()?, target);
        result.inspect_err(|error| self.fail(error)).ok()
    }

    /// Puts the record of a call in flight into a mapped file, with room for `more` bytes.
    #[inline(always)]
    pub fn reserve(&self, line: &mut Line, more: usize, ticket: &mut Option<Ticket>) {
        if let Some(output) = self.output().filter(|output| output.is_mapped) {
            self.with_file(
                output,
                #[inline(always)]
                |region, target| {
                    region.add(target, line, more).map(|start| *ticket = Some(region.ticket(start, line)))
                },
            );
        }
    }

    /// Writes a finished record. With a ticket, its first `same` bytes are in the file already.
    #[inline(always)]
    pub fn complete(&self, line: &mut Line, ticket: Option<&Ticket>, same: usize) {
        match (self.output(), ticket) {
            (Some(output), Some(ticket)) => {
                _ = self.with_file(
                    output,
                    #[inline(always)]
                    |region, target| region.replace(target, ticket, line, same),
                )
            }
            _ => self.append(line),
        }
    }

    pub fn append(&self, line: &mut Line) {
        let Some(output) = self.output() else { return };
        if output.is_mapped {
            self.with_file(output, |region, target| region.append(target, line));
        } else if output.lacks_opener.load(Relaxed)
            && output.lacks_opener.swap(false, Relaxed)
            && !self.framing.opener.is_empty()
        {
            self.write(output, &[self.framing.opener, &line.bytes()[1..]].concat());
        } else {
            self.write(output, self.for_stream(line));
        }
    }

    /// A stream of lines has each one's newline after it, so that a reader sees it at once.
    #[inline(always)]
    pub fn for_stream<'a>(&self, line: &'a mut Line) -> &'a [u8] {
        if !self.framing.opener.is_empty() {
            return line.bytes();
        }
        line.push("\n");
        &line.bytes()[1..]
    }

    fn write(&self, output: &Output, bytes: &[u8]) {
        let result = if output.is_plain_file.load(Relaxed) {
            output::write_all(output.fd, bytes)
        } else {
            let _guard = self.region.lock();
            output
                .check_descriptor()
                .and_then(|()| output::without_signals(|| output::write_all(output.fd, bytes)))
        };
        result.unwrap_or_else(|error| self.fail(&error));
    }

    /// Safe in a signal handler.
    pub fn write_last_words(&self, bytes: &[u8]) {
        if let Some(output) =
            self.output.get().filter(|output| !output.is_mapped && !self.has_failed.load(Relaxed))
        {
            let _ = output::without_signals(|| output::write_all(output.fd, bytes));
        }
    }

    /// Keeps up with what the program does to its signal handlers and its stderr. That takes a few system
    /// calls, so a thread in a hot loop does it only now and then.
    #[inline(always)]
    pub fn watch(&self, thread: &Thread, now: u64) {
        const ALWAYS_AT_FIRST: u32 = 1000;
        const INTERVAL_NS: u64 = 50_000;
        let is_early = self.watches.load(Relaxed) < ALWAYS_AT_FIRST;
        if let Some(output) = self
            .output()
            .filter(|output| !output.is_mapped && (is_early || now - thread.last_watch.get() > INTERVAL_NS))
        {
            self.watches.fetch_add(is_early.into(), Relaxed);
            thread.last_watch.set(now);
            output
                .is_plain_file
                .store(output::is_plain_file(output.fd) && output.check_descriptor().is_ok(), Relaxed);
            crash::watch_signals();
        }
    }

    pub fn before_fork(&self) {
        self.has_forked.store(true, Relaxed);
    }

    /// # Safety
    /// As for `Lock::reset`.
    pub unsafe fn in_child(&self) {
        sys::mapping::forget();
        // SAFETY: the caller's promise.
        unsafe { self.region.reset(Region::default()) };
        if self.pattern.as_deref().is_some_and(open::is_per_process) {
            self.output.set(None);
            self.has_failed.store(false, Relaxed);
        }
    }

    /// Leaves the output tidy. Records may still follow.
    pub fn close(&self) {
        match self.output.get() {
            Some(output) if output.is_mapped => _ = self.with_file(output, Region::trim),
            // Perfetto reads an array that is left open, but nothing after one that is closed.
            Some(output)
                if !self.framing.opener.is_empty()
                    && !self.has_forked.load(Relaxed)
                    && !output.may_be_shared =>
            {
                self.write(output, self.framing.closer);
            }
            _ => {}
        }
    }
}
