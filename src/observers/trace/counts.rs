//! The `summary` view: counts while the program runs, and tables when it ends.

use super::{Trace, filter};
use crate::api::{Arguments, Function};
use crate::driver::Platform;
use crate::observe::thread::{PerThread, Thread};
use crate::observe::{Call, End, Event, Interest, Needs, Observer};
use crate::sys::{self, lock::Lock, signals};
use crate::verdict::Verdict;
use clmux_views::events::Note;
use clmux_views::hints;
use clmux_views::line::Line;
use clmux_views::summary::{Summary, Tally};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A thread's calls to one platform, by function. A driver that is not traced has no tallies.
struct Lane {
    platform: Option<&'static Platform>,
    tallies: Vec<Tally>,
}

#[derive(Default)]
struct Local {
    lanes: Vec<Lane>,
    /// When the thread last made sure of the signal handlers.
    last_watch: u64,
}

pub struct Counts {
    trace: &'static Trace,
    locals: PerThread<Lock<Local>>,
    commands: Lock<Summary<'static>>,
    has_printed: AtomicBool,
}

impl Counts {
    pub fn new(trace: &'static Trace) -> Option<Self> {
        let (locals, commands) = (PerThread::new(), Lock::default());
        trace.views.has_summary.then(|| Self { trace, locals, commands, has_printed: false.into() })
    }

    /// What has been counted since the last time.
    fn take(&self) -> Summary<'static> {
        let mut summary = self.commands.with(std::mem::take).unwrap_or_default();
        for lane in
            self.locals.all().flat_map(|local| local.with(|local| std::mem::take(&mut local.lanes))).flatten()
        {
            for (function, tally) in
                Function::ALL.iter().zip(&lane.tallies).filter(|(_, tally)| tally.calls > 0)
            {
                summary.calls.entry((filter::driver_name(lane.platform), *function)).or_default().add(tally);
            }
        }
        summary
    }

    /// The tables never stand bare among JSON.
    fn print(&self, text: &str) {
        let Trace { layout, sink, .. } = self.trace;
        let mut line = Line::default();
        line.push(["\n", text].concat());
        match (layout.format.is_json(), sink.is_stderr()) {
            (true, true) => Thread::with(|thread| {
                self.trace.write_note(
                    &self.trace.label(thread, None),
                    thread.clock.now(),
                    &Note::new("summary", text.as_bytes()),
                )
            }),
            (false, _) if sink.is_free() => sink.append(&mut line),
            _ => sys::output::to_stderr([text, "\n"].concat().as_bytes()),
        }
    }
}

impl Observer for Counts {
    type State = ();

    fn interest(&self, function: Function) -> Interest {
        if self.trace.filter.has_function(function) { Interest::Calls } else { Interest::None }
    }

    fn needs(&self) -> Needs {
        Needs { times: true, ..Needs::default() }
    }

    /// Afterwards, the object may be gone.
    fn before(&self, call: &mut Call, _: &mut ()) {
        call.subject();
    }

    fn after(&self, call: &mut Call, _: &mut ()) {
        /// Programs and compilers install handlers of their own at any time.
        const WATCH_INTERVAL_NS: u64 = 1_000_000;
        let (platform, bytes, (start, end)) = (call.platform(), call.bytes_moved(), call.time);
        if hints::is_telling(call) && !call.has_failed() && self.trace.filter.has_driver(platform) {
            self.commands.with(|summary| summary.hints.see(call, end - start));
        }
        self.locals.of(call.thread).with(|local| {
            let is_same =
                |lane: &Lane| lane.platform.map(std::ptr::from_ref) == platform.map(std::ptr::from_ref);
            let at = local.lanes.iter().position(is_same).unwrap_or_else(|| {
                let count = if self.trace.filter.has_driver(platform) { Function::ALL.len() } else { 0 };
                local.lanes.push(Lane { platform, tallies: vec![Tally::default(); count] });
                local.lanes.len() - 1
            });
            let tally = local.lanes[at].tallies.get_mut(call.function() as usize);
            let is_first = tally.is_some_and(|tally| {
                tally.count(Some(end - start), call.has_failed(), bytes);
                tally.calls == 1
            });
            if is_first || end.wrapping_sub(local.last_watch) > WATCH_INTERVAL_NS {
                local.last_watch = end;
                signals::CRASHES.into_iter().chain(signals::INTERRUPTIONS).for_each(signals::watch);
            }
        });
    }

    fn on_event(&self, platform: Option<&'static Platform>, event: &Event) {
        match event {
            Event::Command(command, outcome) => {
                self.commands
                    .with(|summary| summary.count_command(filter::driver_name(platform), command, *outcome));
            }
            Event::Note(note) if self.trace.filter.has_driver(platform) => {
                self.commands.with(|summary| summary.count_reason(note));
            }
            // With a view that has records, that view shows it.
            Event::Said(note) if self.trace.views.records.is_none() && !self.trace.sink.is_stderr() => {
                Thread::with(|thread| {
                    self.trace.write_note(&self.trace.label(thread, platform), thread.clock.now(), note)
                })
            }
            _ => {}
        }
    }

    fn on_start(&self, drivers: &[Verdict]) {
        if self.trace.views.records.is_none() {
            self.trace.filter.report_unknown(drivers);
        }
    }

    fn on_fork(&self) {
        self.take();
        self.has_printed.store(false, Relaxed);
    }

    /// A program's own handler may end the process unseen, so the tables come first. If it runs on, later ones have the rest.
    fn on_end(&self, end: End) {
        // A virtual machine takes faults all the time, and recovers from them.
        if matches!(end, End::Signal { is_crash: true, is_final: false, .. })
            && self.has_printed.load(Relaxed)
        {
            return;
        }
        let since = if self.has_printed.swap(true, Relaxed) { " since the signal" } else { "" };
        let text = self.take().text(&format!("process {}{since}", sys::process_id()));
        if !text.is_empty() {
            self.print(&text);
        }
        if self.trace.views.records.is_none() && !matches!(end, End::Signal { is_final: false, .. }) {
            self.trace.sink.close();
        }
    }
}
