//! The commands that are not yet over, each with our reference to its event.
//!
//! Events are polled from the program's own calls, but never from a callback, where the driver may hold its locks. No
//! lock of ours is held while a driver runs.

use crate::api::constants::*;
use crate::driver::Platform;
use crate::observe::live::Owned;
use crate::observe::thread::Thread;
use crate::observe::{Event, publish};
use crate::sys::{self, lock::Lock};
use clmux_views::events::{Command, Times};
use clmux_views::names::Id;
use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::*};
use std::time::{Duration, Instant};

pub struct Pending {
    pub event: Owned,
    pub platform: &'static Platform,
    pub command: Command<'static>,
}

#[derive(Default)]
struct Lane {
    /// Oldest first.
    commands: VecDeque<Pending>,
    is_out_of_order: bool,
}

static QUEUES: Lock<BTreeMap<Id, Lane>> = Lock::new(BTreeMap::new());

/// Only a timeline needs to know when a command was queued.
pub static NEEDS_QUEUED: AtomicBool = AtomicBool::new(false);

/// A queue is looked at when it has gained this many commands, if the program does not wait sooner. Asking a driver
/// about a command that is still running is slow.
const BATCH: usize = 4096;

/// How many commands that are still running a quick look passes over in an out-of-order queue.
const PATIENCE: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Effort {
    Some,
    All,
}

pub fn add(thread: &Thread, pending: Pending, is_out_of_order: bool) {
    static HAS_HANDLER: AtomicBool = AtomicBool::new(false);
    if !HAS_HANDLER.load(Relaxed) && !HAS_HANDLER.swap(true, Relaxed) {
        sys::exit::early(collect_at_exit);
    }
    let is_due = QUEUES.with(|queues| {
        let lane = queues.entry(pending.command.queue.id).or_default();
        lane.is_out_of_order = is_out_of_order;
        lane.commands.push_back(pending);
        lane.commands.len() % BATCH == 0
    });
    if is_due == Some(true) {
        collect(thread, Effort::Some);
    }
}

pub fn holds(event: usize) -> bool {
    QUEUES.with(|queues| {
        queues.values().flat_map(|lane| &lane.commands).any(|pending| pending.event.live().handle() == event)
    }) == Some(true)
}

/// In a forked child, where dropping an event does not release it.
pub fn forget() {
    QUEUES.with(std::mem::take);
    BACKGROUND.store(IDLE, Relaxed);
}

/// Reports a command if it is over, and says whether it is.
fn poll(Pending { event, platform, command }: &Pending) -> bool {
    let event = event.live();
    let times = || {
        let (start, end) =
            (event.number(CL_PROFILING_COMMAND_START)?, event.number(CL_PROFILING_COMMAND_END)?);
        let queued =
            if NEEDS_QUEUED.load(Relaxed) { event.number(CL_PROFILING_COMMAND_QUEUED)? } else { start };
        // Intel's CPU runtime calls a cancelled command complete, and leaves its start at zero.
        Some(if start == 0 && end > 1_000_000_000 {
            Err(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
        } else {
            Ok(Times { queued, start, end })
        })
    };
    let outcome = match event.number(CL_EVENT_COMMAND_EXECUTION_STATUS).map(|status| status as i32) {
        Some(1..) => return false,
        Some(CL_COMPLETE) => times(),
        status => status.map(Err),
    };
    outcome.inspect(|outcome| publish(Some(platform), &Event::Command(command, *outcome)));
    true
}

/// Reports and releases the commands that are over.
pub fn collect(thread: &Thread, effort: Effort) -> Option<()> {
    if QUEUES.with(|queues| queues.is_empty())? || thread.is_in_callback() {
        return None;
    }
    for (queue, mut lane) in QUEUES.with(std::mem::take)? {
        let mut patience = if effort == Effort::All { usize::MAX } else { PATIENCE };
        for _ in 0..lane.commands.len() {
            let Some(pending) = lane.commands.pop_front() else { break };
            if poll(&pending) {
                patience = patience.saturating_add(1);
            } else if !lane.is_out_of_order {
                lane.commands.push_front(pending);
                break;
            } else {
                // It goes to the back, so that the next look begins with others.
                lane.commands.push_back(pending);
                patience -= 1;
                if patience == 0 {
                    break;
                }
            }
        }
        if !lane.commands.is_empty() {
            QUEUES.with(|queues| {
                let newer = queues.entry(queue).or_default();
                lane.commands.append(&mut newer.commands);
                *newer = lane;
            });
        }
    }
    Some(())
}

const IDLE: u8 = 0;
const RUNNING: u8 = 1;
/// It is running, and has been asked again since it last looked.
const WANTED: u8 = 2;
static BACKGROUND: AtomicU8 = AtomicU8::new(IDLE);
static IS_EXITING: AtomicBool = AtomicBool::new(false);

/// The program may now wait for a destructor without another call, so a thread polls until no command is left.
pub fn collect_in_background() {
    fn work() {
        loop {
            BACKGROUND.store(RUNNING, SeqCst);
            sys::catch_panic(|| collect_outside_a_call(Effort::All));
            let is_done = QUEUES.with(|queues| queues.is_empty()) != Some(false) || IS_EXITING.load(SeqCst);
            if is_done && BACKGROUND.compare_exchange(RUNNING, IDLE, SeqCst, SeqCst).is_ok() {
                return;
            }
            std::thread::sleep(Duration::from_micros(200));
        }
    }
    let is_needed = QUEUES.with(|queues| !queues.is_empty()) == Some(true) && !IS_EXITING.load(SeqCst);
    if is_needed && BACKGROUND.swap(WANTED, SeqCst) == IDLE && !sys::spawn_quietly(work) {
        BACKGROUND.store(IDLE, SeqCst);
    }
}

fn collect_outside_a_call(effort: Effort) {
    Thread::with(|thread| {
        let _level = thread.descend();
        collect(thread, effort)
    });
}

/// Runs while the drivers are still alive, and gets the thread out of them.
extern "C" fn collect_at_exit() {
    sys::catch_panic(|| {
        crate::observe::pipeline::current();
        IS_EXITING.store(true, SeqCst);
        let start = Instant::now();
        while BACKGROUND.load(SeqCst) != IDLE && start.elapsed() < Duration::from_secs(1) {
            std::thread::sleep(Duration::from_micros(100));
        }
        collect_outside_a_call(Effort::All);
    });
}
