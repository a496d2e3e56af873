//! The uses of each memory that the host does not know to be over.

use super::doubts::Doubts;
use super::snapshots::Changes;
use crate::api::{Arguments, Function, Param};
use crate::driver::Platform;
use crate::observe::Call;
use crate::observe::model::order::{Clock, Position};
use crate::observe::model::{self, Known, memory};
use crate::observe::stack::Stack;
use crate::observers::check::accesses::{Access, Memory, Mode};
use crate::sys::lock::Lock;
use clmux_views::names::Id;
use std::collections::BTreeMap;
use std::sync::Arc;

/// How many uses of one memory are remembered.
const MAX_USES: usize = 16;

/// One command's access to one memory.
pub struct Use {
    pub access: Access,
    /// What a launch was seen to change there.
    pub changes: Option<Arc<Changes>>,
    pub position: Position,
    pub function: Function,
    pub kernel: Option<Known>,
    /// The event that the program has got for the command.
    pub event: Option<Id>,
    pub platform: Option<&'static Platform>,
    pub stack: &'static Stack,
    pub doubts: Doubts,
}

impl Use {
    pub fn new(call: &Call, position: &Position, access: Access, changes: Option<Arc<Changes>>) -> Arc<Self> {
        let event =
            call.list(Param::event).and_then(|event| model::find(call.thread, *event.first()? as usize));
        Arc::new(Self {
            access,
            changes,
            position: position.clone(),
            function: call.function(),
            kernel: call.known(Param::kernel),
            event: event.map(|event| event.id),
            platform: call.platform(),
            stack: call.thread.stack(),
            doubts: Doubts::so_far(),
        })
    }

    /// Whether the host has yet to learn of its end.
    pub fn is_open(&self) -> bool {
        self.position.is_over() == Some(false)
    }

    /// Whether every race with `old` would be one with this too, and would be no better known.
    fn supersedes(&self, old: &Self) -> bool {
        let shape = |Self { access, .. }: &Self| (access.area, access.mode, access.is_exact);
        old.changes.is_none() && shape(self) == shape(old) && self.position.is_behind(&old.position)
    }
}

/// Goes with an outermost memory object. The oldest use comes first.
#[derive(Default)]
struct History(Vec<Arc<Use>>);

/// By the addresses of allocations.
static ALLOCATIONS: Lock<BTreeMap<usize, History>> = Lock::new(BTreeMap::new());

fn with_history<T>(memory: &Memory, work: impl FnOnce(&mut Vec<Arc<Use>>) -> T) -> Option<T> {
    match memory {
        Memory::Allocation(found) => {
            ALLOCATIONS.with(|all| work(&mut all.entry(found.address).or_default().0))
        }
        Memory::Object(object) => object.with(|entry| {
            if entry.attachment::<History>().is_none() {
                entry.attach(History::default());
            }
            entry.attachment::<History>().map(|history| work(&mut history.0))
        })?,
    }
}

/// An access of a command that the driver has yet to accept.
pub struct Candidate {
    pub access: Access,
    /// The earlier uses that it may clash with and does not follow, the latest first.
    pub unordered: Vec<Arc<Use>>,
}

impl Candidate {
    /// `clock` is what the command comes after.
    pub fn new(call: &Call, access: Access, clock: &Clock) -> Self {
        let queue = call.subject().map(|queue| queue.id);
        let is_unordered = |old: &&Arc<Use>| {
            (old.access.mode, access.mode) != (Mode::Read, Mode::Read)
                // Another thread may have added to this queue since the clock was read.
                && !(old.position.is_in_order() && Some(old.position.queue()) == queue)
                && old.access.may_overlap(&access)
                && clock.follows(&old.position) == Some(false)
        };
        let unordered =
            with_history(&access.memory, |uses| uses.iter().rev().filter(is_unordered).cloned().collect());
        Self { access, unordered: unordered.unwrap_or_default() }
    }
}

pub fn add(new: Arc<Use>) {
    with_history(&new.access.memory, |uses| {
        uses.retain(|old| !new.supersedes(old) && old.is_open());
        uses.drain(..uses.len().saturating_sub(MAX_USES - 1));
        uses.extend(new.is_open().then(|| new.clone()));
    });
}

pub fn forget_allocations(call: &Call) {
    let addresses = memory::freed_by(call);
    ALLOCATIONS.with(|all| addresses.iter().for_each(|address| _ = all.remove(&(*address as usize))));
}
