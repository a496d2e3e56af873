//! The launches that may be behind a late error or a crash.

use super::failure::Failure;
use super::words::{counted, listed};
use crate::api::{Arguments, Object, Param, constants::*};
use crate::driver::Platform;
use crate::observe::model::{self, Known, Standing, State};
use crate::observe::{End, Event, Interest, Observer, publish};
use crate::sys::{fork, signals};
use crate::text::Shown;
use crate::{api::Function, observe::Call};
use clmux_views::{events::Note, names::Id};
use itertools::Itertools;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// What NVIDIA's driver returns after an illegal access, besides the usual errors.
const ILLEGAL_ACCESS: i32 = -9999;

const UNFINISHED: &str = "These launches are not known to have finished well:";

/// A line for each of the wanted queues that has unfinished launches.
fn unfinished(is_wanted: impl Fn(&Known) -> bool) -> Vec<(&'static Platform, String)> {
    let mut lines = Vec::new();
    model::all(|entry| {
        let known = entry.known;
        if let State::Queue(queue) = &entry.state
            && !queue.unfinished.is_empty()
            && known.standing != Standing::Released
            && entry.generation == fork::generation()
            && is_wanted(&known)
        {
            let unnamed = (queue.launched - queue.finished).saturating_sub(queue.unfinished.len() as u64);
            let named = queue.unfinished.iter().dedup_with_count().map(|(count, kernel)| {
                let name = kernel.map_or("a kernel".into(), |name| format!("\"{}\"", Shown(name)));
                if count == 1 { name } else { format!("{name} {count} times") }
            });
            let earlier = (unnamed > 0).then(|| counted(unnamed, "earlier one"));
            let line = format!("on {}, {}", known.name(), listed(earlier.into_iter().chain(named)));
            lines.push((known.id, known.platform, line));
        }
    });
    lines.into_iter().sorted_by_key(|line| line.0).map(|(_, platform, line)| (platform, line)).collect()
}

/// Goes with a context: the latest user event that the program has set to an error, and that error.
#[derive(Clone, Copy)]
struct Cancelled(Id, i32);

/// Notes the user events that are set to an error, since the commands that wait for one fail through no fault of theirs.
pub struct Cancellations;

impl Observer for Cancellations {
    type State = ();

    fn interest(&self, function: Function) -> Interest {
        if function == Function::clSetUserEventStatus { Interest::Calls } else { Interest::None }
    }

    /// Another thread's wait may fail before this call has returned.
    fn before(&self, call: &mut Call, _: &mut ()) {
        let status =
            call.get(Param::execution_status).map(|status| status as i32).filter(|status| *status < 0);
        let (Some(status), Some(event)) = (status, call.subject()) else { return };
        event.parent().filter(|parent| parent.object() == Object::Context).and_then(|context| {
            context.with(|entry| {
                entry.detach::<Cancelled>();
                entry.attach(Cancelled(event.id, status));
            })
        });
    }
}

fn cancellation(failure: &Failure, subject: Known) -> Option<String> {
    (failure.status() == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST).then_some(())?;
    let context = std::iter::successors(Some(subject), |known| known.parent()).last()?;
    let Cancelled(event, status) = context.with(|entry| entry.attachment().copied())??;
    Some(format!("the program has set {event} to {status}, which fails the commands that wait for it"))
}

/// A driver tells of a kernel's fault at the next call that waits or enqueues, on any queue of the context.
pub fn of_late_error(failure: &Failure) -> Option<String> {
    let subject = failure.subject().filter(|subject| subject.is_surely_alive() && subject.context != 0)?;
    let is_on_queue = failure.plan().subject == Some(Object::Queue) && subject.object() == Object::Queue;
    let is_late = match failure.status() {
        CL_OUT_OF_RESOURCES | CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST | ILLEGAL_ACCESS => {
            is_on_queue || failure.function() == Function::clWaitForEvents
        }
        CL_INVALID_COMMAND_QUEUE => is_on_queue && failure.plan().length.is_none(),
        _ => false,
    };
    if is_late && let Some(text) = cancellation(failure, subject) {
        return Some(text);
    }
    let lines = is_late.then(|| unfinished(|queue| queue.context == subject.context))?;
    (!lines.is_empty()).then(|| {
        let lines = lines.into_iter().map(|(_, line)| line).join("\n");
        format!("an earlier kernel's fault can show as this error. {UNFINISHED}\n{lines}")
    })
}

/// The same, for an observer that explains nothing else.
pub fn suspects_of_error(call: &Call) -> Option<String> {
    of_late_error(&Failure::new(call))
}

/// A message for each queue that has any.
pub fn suspects_of_crash() -> impl Iterator<Item = (&'static Platform, String)> {
    let message = |(platform, line)| (platform, format!("the process has had a fault. {UNFINISHED}\n{line}"));
    unfinished(|_| true).into_iter().map(message)
}

/// Names the suspects when the process crashes. On a CPU, a kernel's wild access is the process's own.
#[derive(Default)]
pub struct Crashes {
    has_spoken: AtomicBool,
}

impl Observer for Crashes {
    type State = ();

    fn interest(&self, function: Function) -> Interest {
        match function {
            Function::clCreateKernel | Function::clCreateKernelsInProgram => Interest::Calls,
            _ => Interest::None,
        }
    }

    /// By now the driver's compiler has installed its own handlers.
    fn after(&self, _: &mut Call, _: &mut ()) {
        signals::CRASHES.into_iter().for_each(signals::watch);
    }

    fn on_fork(&self) {
        self.has_spoken.store(false, Relaxed);
    }

    /// The next handler may end the process unseen. It may also recover time and again, as a virtual machine's does.
    fn on_end(&self, end: End) {
        if matches!(end, End::Signal { is_crash: true, is_abort: false, .. })
            && !self.has_spoken.swap(true, Relaxed)
        {
            for (platform, text) in suspects_of_crash() {
                publish(Some(platform), &Event::Note(Note::new("suspects", text.as_bytes())));
            }
        }
    }
}
