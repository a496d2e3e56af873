//! The part of `CLMUX_CHECK=deep` that is about order, and about what kernels write.
//!
//! | Module | Job |
//! |---|---|
//! | `doubts` | When the program may know more about a command than the model does |
//! | `history` | The uses of each memory that the host does not know to be over |
//! | `races` | What two uses that nothing orders amount to |
//! | `read_only` | Buffers that kernels must not change |
//! | `snapshots`, `queues` | What a launch has changed, and the quiet that it takes to see that |
//! | `transfers` | The host's memory during a transfer that does not block |

mod doubts;
mod history;
mod queues;
mod races;
mod read_only;
mod snapshots;
mod transfers;

use super::accesses::{self, Mode};
use crate::api::{Arguments, Function, Object, Param};
use crate::driver::Platform;
use crate::observe::model::memory::Effect;
use crate::observe::model::order;
use crate::observe::{Call, End, Event, Interest, Needs, Observer};
use history::Use;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// So many commands are remembered although there is only one queue, since a second may be about to come.
const EARLY_COMMANDS: u32 = 256;

#[derive(Default)]
pub struct Ordering {
    early_commands: AtomicU32,
}

/// What is kept from before a command until after it.
#[derive(Default)]
pub struct Pending {
    activity: Option<queues::Activity>,
    uses: Vec<history::Candidate>,
    snapshots: Option<snapshots::Before>,
}

impl Ordering {
    fn keeps_history(&self) -> bool {
        queues::may_any_overlap()
            || (self.early_commands.load(Relaxed) < EARLY_COMMANDS
                && self.early_commands.fetch_add(1, Relaxed) < EARLY_COMMANDS)
    }

    fn before_command(&self, call: &Call, pending: &mut Pending) {
        let is_launch = matches!(call.function(), Function::clEnqueueNDRangeKernel | Function::clEnqueueTask);
        let keeps_history = self.keeps_history();
        if !is_launch {
            transfers::before(call);
        }
        if !(keeps_history || (is_launch && read_only::has_any_been_made())) {
            return;
        }
        let accesses = accesses::of(call);
        if is_launch && let Some(activity) = &pending.activity {
            pending.snapshots = snapshots::Before::take(call, activity, &accesses);
        }
        if keeps_history && !accesses.is_empty() {
            let clock = order::predecessors(call);
            let candidates = accesses.into_iter().map(|access| history::Candidate::new(call, access, &clock));
            pending.uses.extend(candidates);
        }
    }
}

fn after_command(call: &Call, pending: &mut Pending) -> Option<()> {
    let position = call.position.as_ref()?;
    transfers::after(call, position);
    let changed = pending.snapshots.take().zip(pending.activity.as_ref());
    let changed = changed.and_then(|(before, activity)| before.compare(call, activity)).unwrap_or_default();
    changed.iter().for_each(|(access, changes)| _ = read_only::examine(call, access, changes));
    for candidate in pending.uses.drain(..) {
        let mut access = candidate.access;
        let changes = changed.iter().find(|(own, _)| own.role == access.role).map(|found| found.1.clone());
        if call.get(Param::kernel).is_some() && read_only::covers(&access) {
            access.mode = Mode::Read;
        }
        let new = Use::new(call, position, access, changes);
        races::examine(candidate.unordered, &new);
        history::add(new);
    }
    Some(())
}

impl Observer for Ordering {
    type State = Pending;

    fn interest(&self, function: Function) -> Interest {
        use Function::*;
        let is_wanted =
            ["clEnqueue", "clCreateCommandQueue", "clCreateBuffer", "clCreateSubBuffer", "clCreateImage"]
                .iter()
                .any(|start| function.name().starts_with(start))
                || Effect::of(function) == Some(Effect::Free)
                || matches!(
                    function,
                    clReleaseCommandQueue
                        | clReleaseMemObject
                        | clSetUserEventStatus
                        | clSetKernelArgSVMPointer
                        | clSetMemObjectDestructorCallback
                );
        if is_wanted { Interest::Calls } else { Interest::None }
    }

    fn needs(&self) -> Needs {
        Needs { order: true, origins: true, ..Needs::default() }
    }

    fn before(&self, call: &mut Call, pending: &mut Pending) {
        if call.is_answered() {
            return;
        }
        doubts::follow(call);
        if call.plan().effect == Some(Effect::Free) {
            history::forget_allocations(call);
        }
        if call.plan().event.is_some() {
            pending.activity = Some(queues::Activity::begin());
            self.before_command(call, pending);
        } else if call.function() == Function::clReleaseCommandQueue {
            pending.activity = Some(queues::before_release(call));
        }
    }

    fn after(&self, call: &mut Call, pending: &mut Pending) {
        match (call.function(), call.plan().makes.map(|noun| noun.object())) {
            _ if call.has_failed() => {}
            (_, Some(Object::Queue)) => _ = queues::note_queue(call),
            (_, Some(Object::Mem)) => {
                read_only::note_buffer(call);
                transfers::note_memory_object(call);
            }
            (Function::clSetUserEventStatus, _) => races::settle_deferred(),
            (Function::clSetKernelArgSVMPointer, _) => transfers::note_pointer_argument(call),
            _ => _ = after_command(call, pending),
        }
    }

    fn on_event(&self, _: Option<&'static Platform>, event: &Event) {
        if matches!(event, Event::Progress) {
            transfers::examine_finished();
        }
    }

    fn on_fork(&self) {
        queues::reset();
        races::reset();
        transfers::reset();
    }

    fn on_end(&self, end: End) {
        if end == End::Exit {
            transfers::report_unfinished();
        }
    }
}
