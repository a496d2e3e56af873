//! `CLMUX_TRACE_DEVICE`: the time and the fate of each command on its device.
//!
//! `profiling` makes every queue profile, unseen. `pending` holds each command's event until the command is over.

mod pending;
mod profiling;

use super::trace::Trace;
use crate::api::{Arguments, Function, Object, Param, constant, constants::*};
use crate::observe::model::{Known, State};
use crate::observe::{Call, Interest, Needs, Observer};
use crate::{log, settings};
use clmux_config::modes::View;
use clmux_views::events::Command;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

pub struct Timer {
    /// The trace that it has to suit. With none, it is for all commands and any view.
    trace: Option<&'static Trace>,
    launches: AtomicU64,
    /// Whether the program waits for some object's destructor, which an event that we hold could delay.
    has_destructors: AtomicBool,
}

/// The queue that an object belongs to: itself, or that of an event or a command buffer.
fn queue_of(object: Option<Known>) -> Option<Known> {
    let ancestors = std::iter::successors(object, |object| {
        (object.object() != Object::Queue).then(|| object.parent())?
    });
    ancestors.take(3).find(|object| object.object() == Object::Queue)
}

fn is_count_query(call: &Call) -> bool {
    call.plan().length.is_some()
        && call
            .get(Param::param_name)
            .and_then(constant)
            .is_some_and(|named| named.name.ends_with("_REFERENCE_COUNT"))
}

impl Timer {
    pub fn new(trace: Option<&'static Trace>) -> Option<Self> {
        let is_wanted = log::choice(&settings::CLMUX_TRACE_DEVICE, settings::switch) == Some(true);
        let timer = is_wanted.then(|| Self { trace, launches: 0.into(), has_destructors: false.into() })?;
        pending::NEEDS_QUEUED.store(timer.may_be_drawn(), Relaxed);
        Some(timer)
    }

    fn may_be_drawn(&self) -> bool {
        self.trace.is_none_or(|trace| trace.views.records == Some(View::Timeline))
    }

    fn is_timed(&self, call: &Call) -> bool {
        call.plan().event.is_some()
            && self.trace.is_none_or(|Trace { filter, .. }| {
                filter.has_function(call.function()) && filter.has_driver(call.platform())
            })
    }

    fn follow(&self, call: &mut Call, launch: Option<u64>) -> Option<()> {
        let queue = queue_of(call.subject())?;
        let (device, is_out_of_order) = queue.with(|entry| match &entry.state {
            State::Queue(queue) => (queue.device, queue.is_out_of_order),
            _ => (None, true),
        })?;
        let command = Command {
            function: call.function(),
            launch: launch.map(|number| {
                (number, call.known(Param::kernel).and_then(|kernel| kernel.title).unwrap_or(b"a kernel"))
            }),
            queue: queue.name(),
            device: device.and_then(|device| device.known()).map(|device| device.name()),
            thread: call.thread.id,
            entered: call.entered(),
            call: call.time,
            bytes: call.bytes_moved(),
        };
        pending::add(
            call.thread,
            pending::Pending { event: call.take_event()?, platform: queue.platform, command },
            is_out_of_order,
        );
        Some(())
    }
}

impl Observer for Timer {
    /// Whether the call is a command that is timed.
    type State = bool;

    fn interest(&self, function: Function) -> Interest {
        use Function::*;
        match function {
            clGetCommandQueueInfo | clSetCommandQueueProperty | clGetEventInfo | clGetEventProfilingInfo => {
                Interest::Always
            }
            _ if function.reference_change() < 0 => Interest::Always,
            clSetKernelArg => Interest::None,
            _ => Interest::Calls,
        }
    }

    fn needs(&self) -> Needs {
        Needs { times: self.may_be_drawn(), ..Needs::default() }
    }

    fn before(&self, call: &mut Call, is_timed: &mut bool) {
        *is_timed = self.is_timed(call);
        if *is_timed {
            call.entered();
            return call.ask_for_event();
        }
        // An event that we hold may hold its queue, context, kernel and buffers in turn.
        if is_count_query(call) {
            pending::collect(call.thread, pending::Effort::All);
        } else if call.plan().reference_change < 0 && call.function() != Function::clReleaseEvent {
            pending::collect(call.thread, pending::Effort::Some);
        }
        profiling::before(call);
    }

    fn after(&self, call: &mut Call, is_timed: &mut bool) {
        use Function::*;
        let function = call.function();
        if !call.has_failed() {
            profiling::after(call);
            let launch = matches!(function, clEnqueueNDRangeKernel | clEnqueueTask)
                .then(|| self.launches.fetch_add(1, Relaxed) + 1);
            match function {
                _ if *is_timed => _ = self.follow(call, launch),
                clSetMemObjectDestructorCallback
                | clSetMemObjectDestructorAPPLE
                | clSetContextDestructorCallback
                | clSetProgramReleaseCallback => self.has_destructors.store(true, Relaxed),
                clGetEventInfo
                    if call.get(Param::param_name) == Some(CL_EVENT_REFERENCE_COUNT.into())
                        && pending::holds(call.words()[0] as usize) =>
                {
                    call.amend(Param::param_value, |count| count.saturating_sub(1));
                }
                _ => {}
            }
        }
        if matches!(function, clFinish | clWaitForEvents) || call.is_blocking() {
            pending::collect(call.thread, pending::Effort::Some);
        } else if call.plan().reference_change < 0 && self.has_destructors.load(Relaxed) {
            pending::collect_in_background();
        }
    }

    fn on_fork(&self) {
        self.launches.store(0, Relaxed);
        pending::forget();
    }
}
