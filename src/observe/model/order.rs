//! Which commands are ordered after which, and which of them the host knows to be over.
//!
//! This follows from the program's calls alone: in-order queues, barriers, wait lists, and the calls with which the host
//! waits or asks. No driver is consulted, so the answers do not depend on luck. It is kept only if an observer needs it.

use super::{Known, State, find};
use crate::api::{Arguments, Function, Kind, Object, Param, Type, constants::*};
use crate::observe::{Call, Event, publish};
use crate::sys::lock::Lock;
use clmux_views::names::Id;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// A set has at most this many runs. Only an out-of-order queue makes more than one.
const MAX_RUNS: usize = 64;

/// Some of one queue's commands, by their numbers.
#[derive(Clone, Default)]
struct Set {
    runs: Vec<Range<u64>>,
    /// Commands below this number may be in the set although no run has them.
    forgotten: u64,
}

impl Set {
    fn add(&mut self, mut run: Range<u64>) {
        if run.is_empty() {
            return;
        }
        let (first, end) = (
            self.runs.partition_point(|old| old.end < run.start),
            self.runs.partition_point(|old| old.start <= run.end),
        );
        if first < end {
            run = run.start.min(self.runs[first].start)..run.end.max(self.runs[end - 1].end);
        }
        self.runs.splice(first..end, [run]);
        if self.runs.len() > MAX_RUNS {
            self.forgotten = self.forgotten.max(self.runs.remove(1).end);
        }
    }

    fn join(&mut self, other: &Self) {
        other.runs.iter().for_each(|run| self.add(run.clone()));
        self.forgotten = self.forgotten.max(other.forgotten);
    }

    fn has(&self, number: u64) -> Option<bool> {
        let has = self.runs.iter().any(|run| run.contains(&number));
        (has || number >= self.forgotten).then_some(has)
    }

    fn has_all(&self, other: &Self) -> bool {
        let whole = Some(0..other.forgotten).filter(|run| !run.is_empty());
        other
            .runs
            .iter()
            .chain(&whole)
            .all(|run| self.runs.iter().any(|own| own.start <= run.start && run.end <= own.end))
    }
}

/// A queue's part in the order. It outlives the queue for as long as anything refers to its commands.
struct Lane {
    queue: Id,
    is_out_of_order: bool,
    /// The commands that the host knows to be over.
    over: Lock<Set>,
}

/// One command.
#[derive(Clone)]
pub struct Position {
    lane: Arc<Lane>,
    number: u64,
}

impl Position {
    pub fn queue(&self) -> Id {
        self.lane.queue
    }

    pub fn is_in_order(&self) -> bool {
        !self.lane.is_out_of_order
    }

    /// Whether it comes after `other` in the same in-order queue.
    pub fn is_behind(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.lane, &other.lane) && self.is_in_order() && self.number > other.number
    }

    /// Whether the host knows that the command is over. `None` if the order has been too tangled to tell.
    pub fn is_over(&self) -> Option<bool> {
        self.lane.over.with(|over| over.has(self.number))?
    }
}

/// A set of commands of any queues: all that some command or event comes after.
#[derive(Clone, Default)]
pub struct Clock(Vec<(Arc<Lane>, Set)>);

impl Clock {
    fn of(&mut self, lane: &Arc<Lane>) -> &mut Set {
        let at = self.0.iter().position(|(own, _)| Arc::ptr_eq(own, lane)).unwrap_or_else(|| {
            self.0.push((lane.clone(), Set::default()));
            self.0.len() - 1
        });
        &mut self.0[at].1
    }

    pub fn join(&mut self, other: &Self) {
        other.0.iter().for_each(|(lane, set)| self.of(lane).join(set));
    }

    /// Drops what the host knows to be over, which everything later comes after anyway.
    pub fn prune(&mut self) {
        self.0.retain(|(lane, set)| lane.over.with(|over| !over.has_all(set)).unwrap_or(true));
    }

    /// Whether the host knows that all of these commands are over.
    pub fn is_over(&mut self) -> bool {
        self.prune();
        self.0.is_empty()
    }

    /// Whether a command with this clock is certain to begin after `position` has ended. `None` as for `is_over`.
    pub fn follows(&self, position: &Position) -> Option<bool> {
        let own = self.0.iter().find(|(lane, _)| Arc::ptr_eq(lane, &position.lane));
        match (own.map_or(Some(false), |(_, set)| set.has(position.number)), position.is_over()) {
            (Some(true), _) | (_, Some(true)) => Some(true),
            (ordered, over) => ordered.and(over),
        }
    }

    /// The host is about to learn that all of these commands are over.
    pub(in crate::observe) fn learn(&self) {
        self.0.iter().for_each(|(lane, set)| _ = lane.over.with(|over| over.join(set)));
        publish(None, &Event::Progress);
    }
}

/// Goes with a queue.
struct Tail {
    lane: Arc<Lane>,
    issued: u64,
    /// What any of its commands has waited for.
    waited_for: Clock,
    /// In an out-of-order queue, what the latest barrier comes after.
    barrier: Clock,
}

/// Goes with an event: its command, and all that comes before that.
struct Reach(Arc<Clock>);

/// Goes with a user event that has yet to be set.
struct Unset;

static UNSET: AtomicUsize = AtomicUsize::new(0);
static HAS_UNSEEN_ORDER: AtomicBool = AtomicBool::new(false);

/// Whether a command may be held back by something that the clocks do not have: a user event that is not set, a
/// semaphore or another API. Commands may then run in any order, and waiting for one may never end.
pub fn is_gated() -> bool {
    UNSET.load(Relaxed) > 0 || has_unseen_order()
}

/// Whether the program has used a way of ordering commands, or of learning of their end, that the clocks do not follow.
pub fn has_unseen_order() -> bool {
    HAS_UNSEEN_ORDER.load(Relaxed)
}

fn with_tail<T>(queue: Known, work: impl FnOnce(&mut Tail) -> T) -> Option<T> {
    queue.with(|entry| {
        if entry.attachment::<Tail>().is_none() {
            let is_out_of_order = matches!(&entry.state, State::Queue(queue) if queue.is_out_of_order);
            let lane = Arc::new(Lane { queue: queue.id, is_out_of_order, over: Lock::default() });
            entry.attach(Tail { lane, issued: 0, waited_for: Clock::default(), barrier: Clock::default() });
        }
        entry.attachment().map(work)
    })?
}

/// All that have been enqueued in a queue.
pub fn commands_of(queue: Known) -> Clock {
    let mut clock = Clock::default();
    with_tail(queue, |tail| clock.of(&tail.lane).add(0..tail.issued));
    clock
}

fn reach_of(event: Option<Known>) -> Option<Arc<Clock>> {
    event?.with(|entry| entry.attachment::<Reach>().map(|reach| reach.0.clone()))?
}

/// The position of the list of events that a call waits for, if it has one that is not empty.
fn wait_list(call: &Call) -> Option<usize> {
    let is_list = |at: &usize| {
        call.words()[*at] != 0 && matches!(call.kind(*at), Kind::List(Type::Handle(Object::Event), _))
    };
    call.plan().handles_in.iter().copied().find(is_list)
}

fn is_barrier(function: Function) -> bool {
    matches!(
        function,
        Function::clEnqueueBarrier
            | Function::clEnqueueBarrierWithWaitList
            | Function::clEnqueueWaitForEvents
    )
}

/// The queue of a command, or of `clFinish`.
pub fn queue_of(call: &Call) -> Option<Known> {
    let subject = call.subject()?;
    Some(if subject.object() == Object::CommandBuffer { subject.parent()? } else { subject })
        .filter(|queue| queue.object() == Object::Queue)
}

/// What the command in `call` comes after, or what the call waits for. It is for an observer's `before`.
pub fn predecessors(call: &Call) -> Clock {
    use Function::*;
    let (mut clock, list) = (Clock::default(), wait_list(call));
    if let Some(at) = list {
        call.find_handle(at, |_, event| {
            reach_of(find(call.thread, event)).map(|reach| clock.join(&reach)).and(None::<()>)
        });
    }
    let is_marker = matches!(call.function(), clFinish | clEnqueueMarker | clEnqueueMarkerWithWaitList)
        || is_barrier(call.function());
    queue_of(call).and_then(|queue| {
        with_tail(queue, |tail| {
            if tail.lane.is_out_of_order && !(is_marker && list.is_none()) {
                return clock.join(&tail.barrier);
            }
            clock.join(&tail.waited_for);
            clock.of(&tail.lane).add(0..tail.issued);
        })
    });
    clock
}

fn is_command(call: &Call) -> bool {
    call.plan().event.is_some() || is_barrier(call.function())
}

/// Gives what the call comes after, unless it is a plain command that nothing will ask about.
pub(in crate::observe) fn before(call: &mut Call) -> Option<Clock> {
    use Function::*;
    match call.function() {
        clSetEventCallback => {
            let reach = reach_of(call.subject())
                .filter(|_| call.get(Param::command_exec_callback_type) == Some(CL_COMPLETE as u64))?;
            let event = call.get(Param::event)?;
            call.precede_callback(Box::new(move || {
                reach.learn();
                publish(None, &Event::Callback(event));
            }));
            None
        }
        clFinish | clWaitForEvents | clEnqueueBarrier | clEnqueueBarrierWithWaitList => {
            Some(predecessors(call))
        }
        _ if is_command(call) => {
            let has_event = call.plan().event.is_some_and(|at| call.words()[at] != 0);
            (has_event || call.is_blocking() || wait_list(call).is_some()).then(|| predecessors(call))
        }
        _ => None,
    }
}

/// Whether a call that has failed is a wait which has ended in a command's error or in a fault on the device.
fn has_waited_in_vain(call: &Call) -> bool {
    let has_ended = match call.function() {
        Function::clFinish => true,
        Function::clWaitForEvents => call.status() == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST,
        _ => {
            call.is_blocking()
                && matches!(call.status(), CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST | CL_OUT_OF_RESOURCES)
        }
    };
    has_ended && !call.is_answered()
}

pub(in crate::observe) fn after(call: &mut Call, mut clock: Option<Clock>) -> Option<()> {
    use Function::*;
    match call.function() {
        _ if call.has_failed() => clock.filter(|_| has_waited_in_vain(call))?.learn(),
        clFinish | clWaitForEvents => clock?.learn(),
        clGetEventProfilingInfo => reach_of(call.subject())?.learn(),
        clGetEventInfo if call.get(Param::param_name)? == CL_EVENT_COMMAND_EXECUTION_STATUS.into() => {
            let status = Type::Execution.values(call.behind(Param::param_value)?).next()? as i32;
            reach_of(call.subject()).filter(|_| status <= CL_COMPLETE)?.learn()
        }
        clCreateUserEvent => {
            find(call.thread, call.result() as usize)?.with(|entry| entry.attach(Unset))?;
            UNSET.fetch_add(1, Relaxed);
        }
        clSetUserEventStatus => {
            call.subject()?.with(|entry| entry.detach::<Unset>())??;
            UNSET.fetch_sub(1, Relaxed);
        }
        clEnqueueWaitSemaphoresKHR
        | clCreateEventFromGLsyncKHR
        | clCreateEventFromEGLSyncKHR
        | clEnqueueNativeKernel => HAS_UNSEEN_ORDER.store(true, Relaxed),
        function if is_command(call) => {
            let position = with_tail(queue_of(call)?, |tail| {
                if let Some(clock) = &mut clock {
                    clock.of(&tail.lane).add(tail.issued..tail.issued + 1);
                    clock.prune();
                    tail.waited_for.join(clock);
                    tail.waited_for.0.retain(|(lane, _)| !Arc::ptr_eq(lane, &tail.lane));
                    tail.waited_for.prune();
                    if is_barrier(function) {
                        tail.barrier.join(clock);
                        tail.barrier.prune();
                    }
                }
                tail.issued += 1;
                Position { lane: tail.lane.clone(), number: tail.issued - 1 }
            });
            call.position = position;
            let clock = Arc::new(clock?);
            let event = call.list(Param::event).and_then(|event| find(call.thread, *event.first()? as usize));
            event.and_then(|event| event.with(|entry| entry.attach(Reach(clock.clone()))));
            call.is_blocking().then(|| clock.learn());
        }
        _ => {}
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_merges_runs_and_admits_what_it_has_forgotten() {
        let mut set = Set::default();
        [4..5, 0..2, 8..9, 2..4].into_iter().for_each(|run| set.add(run));
        assert_eq!(set.runs, [0..5, 8..9]);
        (5..200).for_each(|half| set.add(2 * half..2 * half + 1));
        assert_eq!(
            [3, 8, 9, 397, 398].map(|number| set.has(number)),
            [Some(true), None, None, Some(false), Some(true)]
        );
    }
}
