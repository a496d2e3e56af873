//! The views that have a record for each call: `calls`, `errors`, `json` and `timeline`.
//!
//! A mapped file gets the record of a call in flight, which is completed in place. A stream cannot take a record back,
//! so there it is kept ready in memory, and written if the process ends before the call does.

use super::sink::{Care, Ticket};
use super::{Trace, filter};
use crate::api::Function;
use crate::driver::Platform;
use crate::observe::thread::{PerThread, Thread};
use crate::observe::{Call, End, Event, Interest, Needs, Observer};
use crate::sys::{self, lock::Lock};
use crate::verdict::Verdict;
use clmux_config::modes::View;
use clmux_views::layout::{Ending, Label};
use clmux_views::line::{Line, Seam};
use clmux_views::timeline::{self, Tracks};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The record of one call.
#[derive(Default)]
struct Draft {
    line: Line,
    inputs_end: Seam,
    ticket: Option<Ticket>,
    is_open: bool,
    /// Whether it has been written as a call in flight.
    is_shown: bool,
}

#[derive(Default)]
struct Local {
    thread: u32,
    /// By platform's handle. A driver that is not traced has no label.
    labels: Vec<(usize, Option<Label>)>,
    /// By how deep the call lies in others.
    drafts: Vec<Draft>,
    care: Care,
}

pub struct Records {
    trace: &'static Trace,
    view: View,
    locals: PerThread<Lock<Local>>,
    tracks: Lock<Tracks>,
    has_named_process: AtomicBool,
}

impl Records {
    pub fn new(trace: &'static Trace) -> Option<Self> {
        let (locals, tracks) = (PerThread::new(), Lock::default());
        Some(Self { trace, view: trace.views.records?, locals, tracks, has_named_process: false.into() })
    }

    /// Runs `work` with this thread's label for a driver, if that driver is traced.
    #[inline]
    fn with_label(
        &self,
        thread: &Thread,
        platform: Option<&Platform>,
        work: impl FnOnce(&Label, &mut Vec<Draft>, &mut Care),
    ) {
        self.locals.of(thread).with(|local| {
            if local.thread != thread.id {
                *local = Local { thread: thread.id, ..Local::default() };
                self.introduce(thread);
            }
            let key = platform.map_or(0, |platform| platform.handle);
            let at = local.labels.iter().position(|(known, _)| *known == key).unwrap_or_else(|| {
                local.labels.push((
                    key,
                    self.trace.filter.has_driver(platform).then(|| self.trace.label(thread, platform)),
                ));
                local.labels.len() - 1
            });
            local.labels[at].1.as_ref().map(|label| work(label, &mut local.drafts, &mut local.care))
        });
    }

    #[cold]
    fn introduce(&self, thread: &Thread) {
        if self.view == View::Timeline {
            let (sink, process) = (&self.trace.sink, sys::process_id());
            if !self.has_named_process.swap(true, Relaxed) {
                sink.append(&mut timeline::name_track(
                    "process_name",
                    process,
                    process,
                    &sys::process_name(),
                ));
            }
            sink.append(&mut timeline::name_track("thread_name", process, thread.id, &sys::thread_name()));
        }
    }

    fn shows_calls_in_flight(&self) -> bool {
        matches!(self.view, View::Calls | View::Json)
    }
}

impl Observer for Records {
    type State = ();

    fn interest(&self, function: Function) -> Interest {
        match self.view {
            _ if !self.trace.filter.has_function(function) => Interest::None,
            View::Errors => Interest::Failures,
            _ => Interest::Calls,
        }
    }

    fn needs(&self) -> Needs {
        Needs { times: true, ..Needs::default() }
    }

    /// Lays out a record as far as the inputs, and makes sure that it outlives a crash.
    fn before(&self, call: &mut Call, _: &mut ()) {
        let (Trace { layout, sink, .. }, call, depth) = (self.trace, &*call, call.thread.depth());
        self.with_label(call.thread, call.platform(), |label, drafts, care| {
            if drafts.len() <= depth {
                drafts.resize_with(depth + 1, Draft::default);
            }
            let draft = &mut drafts[depth];
            // A timeline shows only the time below the observers.
            let start = if self.view == View::Timeline { 0 } else { call.entered() };
            layout.opening(&mut draft.line, label, start, call, call.thread);
            (draft.inputs_end, draft.ticket) = (draft.line.end(), None);
            if self.shows_calls_in_flight() {
                layout.in_flight(&mut draft.line);
                draft.ticket = sink.reserve(
                    &mut draft.line,
                    if layout.has_outputs(call) { 160 } else { 32 },
                    care,
                    start,
                );
            }
            (draft.is_open, draft.is_shown) = (true, false);
        });
    }

    fn after(&self, call: &mut Call, state: &mut ()) {
        if self.view == View::Errors {
            self.before(call, state);
        }
        let (Trace { layout, sink, .. }, call) = (self.trace, &*call);
        self.locals.of(call.thread).with(|local| {
            let draft = local.drafts.get_mut(call.thread.depth()).filter(|draft| draft.is_open)?;
            draft.is_open = false;
            if self.shows_calls_in_flight() {
                draft.line.rewind(draft.inputs_end);
            }
            let (start, end) = call.time;
            let time = (self.view != View::Errors).then_some((start, end - start));
            layout.outcome(&mut draft.line, call, call.thread, Ending { mark: call.mark(), time });
            match &draft.ticket {
                Some(ticket) => {
                    sink.complete(&mut draft.line, ticket, draft.inputs_end.at, &mut local.care, end)
                }
                None if self.view == View::Errors => sink.append(&mut draft.line),
                None => sink.append_with_care(&mut draft.line, &mut local.care, call.time),
            }
            Some(())
        });
    }

    fn on_event(&self, platform: Option<&'static Platform>, event: &Event) {
        let trace = self.trace;
        if matches!(event, Event::Progress | Event::Callback(_)) {
            return;
        }
        Thread::with(|thread| {
            self.with_label(thread, platform, |label, _, _| match (event, self.view) {
                (Event::Said(_), _) if trace.sink.is_stderr() => {}
                (Event::Note(note) | Event::Said(note), _) => {
                    trace.write_note(label, thread.clock.now(), note)
                }
                (Event::Command(_, Ok(_)), View::Errors) | (Event::Progress | Event::Callback(_), _) => {}
                (Event::Command(command, Ok(times)), View::Timeline) => {
                    let events = self.tracks.with(|tracks| {
                        tracks.draw(sys::process_id(), filter::driver_name(platform), command, *times)
                    });
                    events.into_iter().flatten().for_each(|mut event| trace.sink.append(&mut event));
                }
                (Event::Command(command, outcome), _) => {
                    trace.write_note(label, thread.clock.now(), &command.note(*outcome))
                }
            })
        });
    }

    fn on_start(&self, drivers: &[Verdict]) {
        self.trace.filter.report_unknown(drivers);
    }

    fn on_fork(&self) {
        self.locals.all().for_each(|local| {
            _ = local.with(|local| local.drafts.iter_mut().for_each(|draft| draft.is_open = false))
        });
        self.tracks.with(std::mem::take);
        self.has_named_process.store(false, Relaxed);
    }

    /// Writes each call in flight, once. A driver may have called `exit`.
    fn on_end(&self, end: End) {
        if self.shows_calls_in_flight()
            && !matches!(end, End::Signal { is_crash: false, is_final: false, .. })
        {
            for local in self.locals.all() {
                local.with(|local| {
                    for draft in
                        local.drafts.iter_mut().filter(|draft| draft.is_open && draft.ticket.is_none())
                    {
                        if !std::mem::replace(&mut draft.is_shown, true) {
                            self.trace.sink.append(&mut draft.line);
                        }
                    }
                });
            }
        }
        if end == End::Exit {
            self.trace.sink.close();
        }
    }
}
