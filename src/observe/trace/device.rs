//! For `CLMUX_TRACE_DEVICE`: holds each command's event until it is complete, then reports its time.
//!
//! Events are polled from the program's own calls, so there is no thread and no callback.

use super::notes::Field;
use super::profiling::{self, Spare};
use super::summary::Rows;
use super::{Tracer, View};
use crate::api::{Function, Param, Type, constants::*, query};
use crate::driver::Platform;
use crate::observe::call::{Call, ask};
use crate::observe::interned::Interned;
use crate::observe::objects;
use crate::observe::record::HELD;
use crate::sys::{self, contained, lock::Lock};
use crate::text::Shown;
use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub struct Command {
    event: usize,
    pub function: Function,
    pub kernel: Option<&'static Interned>,
    pub platform: &'static Platform,
    /// The number in its queue's name.
    pub queue: u64,
    /// The thread that enqueued it, and when that call began and ended.
    pub thread: u32,
    pub call: (u64, u64),
    bytes: u64,
}

impl Command {
    pub fn name(&self) -> &[u8] {
        self.kernel.map_or(self.function.name().as_bytes(), |kernel| kernel.bytes())
    }
}

#[derive(Default)]
struct State {
    /// By queue, oldest first.
    pending: HashMap<u64, VecDeque<Command>>,
    enqueued: u64,
    totals: Rows,
    tracks: super::timeline::Tracks,
}

pub struct DeviceTime {
    state: Lock<State>,
}

/// Pending commands are looked at after this many new ones, if the program does not wait sooner.
const BATCH: u64 = 256;

fn run(function: Function, event: usize) {
    // SAFETY: the event is one to which we hold a reference, or that the program has just been given.
    unsafe { function.invoke(crate::route::below(function), &[event as u64]) };
}

/// `None` while it runs; then when it was queued, started and ended on the device's clock, if it succeeded.
fn poll(event: usize) -> Option<Option<[u64; 3]>> {
    let status = query::number::<i32>(ask(
        Function::clGetEventInfo,
        [event as u64, CL_EVENT_COMMAND_EXECUTION_STATUS.into()],
    ))
    .unwrap_or_else(|status| status);
    let time = |name: u32| {
        query::number::<u64>(ask(Function::clGetEventProfilingInfo, [event as u64, name.into()])).ok()
    };
    let times = || {
        Some([
            time(CL_PROFILING_COMMAND_QUEUED)?,
            time(CL_PROFILING_COMMAND_START)?,
            time(CL_PROFILING_COMMAND_END)?,
        ])
    };
    (status <= CL_COMPLETE).then(|| (status == CL_COMPLETE).then(times).flatten())
}

impl DeviceTime {
    pub fn new() -> Self {
        Self { state: Lock::new(State::default()) }
    }

    pub fn before(&self, tracer: &Tracer, call: &mut Call, spare: &mut Spare) -> Option<i32> {
        // An event that we hold may hold its queue, context, kernel and buffers in turn.
        let is_count = matches!(call.args, [_, name, _, _, _] if crate::api::constant(Type::Uint.narrow(*name)).is_some_and(|named| named.name.ends_with("_REFERENCE_COUNT")));
        if is_count || (call.plan.reference_change < 0 && call.function != Function::clReleaseEvent) {
            self.collect(tracer, is_count);
        }
        profiling::before(call, spare, call.plan.event != 0 && tracer.place_of(call).is_some())
    }

    /// `time` is when the call began and ended, if it is traced.
    pub fn after(&self, tracer: &Tracer, call: &Call, spare: &Spare, time: Option<(u64, u64)>) {
        if call.has_failed() {
            return;
        }
        profiling::after(call, spare);
        let mut is_due = matches!(call.function, Function::clFinish | Function::clWaitForEvents);
        if let Some(command) = time.and_then(|time| self.command(tracer, call, time)) {
            static HAS_HANDLER: AtomicBool = AtomicBool::new(false);
            if !HAS_HANDLER.load(Relaxed) && !HAS_HANDLER.swap(true, Relaxed) {
                sys::exit::early(collect_at_exit);
            }
            is_due = self.state.lock().is_some_and(|mut state| {
                state.pending.entry(command.queue).or_default().push_back(command);
                state.enqueued += 1;
                state.enqueued % BATCH == 0
            });
        } else if spare.event != 0 {
            run(Function::clReleaseEvent, spare.event);
        }
        if is_due {
            self.collect(tracer, false);
        }
    }

    fn command(&self, tracer: &Tracer, call: &Call, time: (u64, u64)) -> Option<Command> {
        let at = Some(usize::from(call.plan.event)).filter(|at| *at != 0)?;
        let event = call.output(at, Type::Pointer).filter(|event| *event != 0)? as usize;
        let (platform, queue) = (call.platform?, call.subject?);
        if call.args[at] != 0 {
            run(Function::clRetainEvent, event);
            objects::find(event).inspect(|record| record.set(HELD, true));
        }
        // A command buffer may be enqueued without naming its queue.
        let queue = Some(queue)
            .filter(|queue| queue.object() == crate::api::Object::Queue)
            .or(queue.parent.get())
            .map_or(0, |queue| queue.serial.load(Relaxed));
        let kernel = call.record(Param::kernel).and_then(|kernel| kernel.title.get());
        let bytes = tracer.functions[call.function as usize].moves.bytes(call.args, false);
        Some(Command {
            event,
            function: call.function,
            kernel,
            platform,
            queue,
            thread: tracer.thread().id.get(),
            call: time,
            bytes,
        })
    }

    /// Reports and releases the commands that are over. Unless `is_thorough`, it stops in each queue at the
    /// first that is not. No lock is held while a driver runs.
    fn collect(&self, tracer: &Tracer, is_thorough: bool) -> Option<()> {
        let queues = std::mem::take(&mut self.state.lock()?.pending);
        for (queue, mut commands) in queues {
            let mut running = Vec::new();
            while let Some(command) =
                (is_thorough || running.is_empty()).then(|| commands.pop_front()).flatten()
            {
                let Some(times) = poll(command.event) else {
                    running.push(command);
                    continue;
                };
                objects::find(command.event).inspect(|record| record.set(HELD, false));
                run(Function::clReleaseEvent, command.event);
                self.report(tracer, &command, times);
            }
            running.into_iter().rev().for_each(|command| commands.push_front(command));
            if !commands.is_empty() {
                let mut state = self.state.lock()?;
                let newer = state.pending.entry(queue).or_default();
                commands.append(newer);
                *newer = commands;
            }
        }
        Some(())
    }

    fn report(&self, tracer: &Tracer, command: &Command, times: Option<[u64; 3]>) -> Option<()> {
        let length = times.map_or(0, |[_, start, end]| end.saturating_sub(start));
        match tracer.view {
            View::Summary => {
                let key = (command.platform.driver.name.as_str(), Shown(command.name()).to_string());
                self.state.lock()?.totals.entry(key).or_default().count(
                    length,
                    times.is_none(),
                    command.bytes,
                );
            }
            View::Timeline => {
                let place = self.state.lock()?.tracks.place(command, times?);
                tracer.device_slice(command, place);
            }
            _ => {
                let queue = format!("queue#{}", command.queue);
                let fields = [
                    ("queue", Field::Name(queue.as_bytes())),
                    ("command", Field::Name(command.name())),
                    ("device_ns", Field::Number(times.and(Some(length))?)),
                ];
                tracer.note("device time", Some(command.platform), &fields, None);
            }
        }
        Some(())
    }

    pub fn take_totals(&self) -> Rows {
        self.state.lock().map(|mut state| std::mem::take(&mut state.totals)).unwrap_or_default()
    }

    /// # Safety
    /// As for `Lock::reset`.
    pub unsafe fn in_child(&self) {
        // SAFETY: the caller's promise.
        unsafe { self.state.reset(State::default()) };
    }
}

/// Runs while the drivers are still alive.
extern "C" fn collect_at_exit() {
    contained(|| crate::observe::tracer().and_then(|tracer| tracer.device.as_ref()?.collect(tracer, true)));
}
