//! One thread of a generated program, and the ways in which it keeps its commands in order.
//!
//! Its choices depend on its seed alone, never on timing. No thread waits while it has a user event to set, and a command
//! waits only for older ones, so there is no deadlock although the threads share queues.

use super::objects::*;
use crate::support::*;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

/// A thread waits for the oldest once a memory has more uses than this, or more transfers are in flight.
const MAX_OPEN: usize = 10;

/// A transfer that did not block.
pub struct Transfer {
    pub command: Command,
    pub block: Vec<u32>,
    /// What a read has to give.
    pub expected: Option<Vec<u32>>,
}

pub struct Actor {
    pub random: Random,
    pub memories: Vec<Memory>,
    pub transfers: Vec<Transfer>,
    pub own_queue: Arc<Queue>,
    pub kernel: Handle,
    /// A user event that it has yet to set.
    pub gate: Option<Arc<Handle>>,
    /// All that it has seen.
    pub log: Vec<String>,
    callbacks_due: usize,
    callbacks: (Sender<String>, Receiver<String>),
    pub world: Arc<World>,
}

type Callback = Box<dyn FnOnce(usize, i32) + Send>;

extern "C" fn call_back(event: usize, status: i32, callback: Box<Callback>) {
    callback(event, status)
}

impl Actor {
    pub fn new(world: &Arc<World>, mut random: Random) -> Self {
        let mut actor = Self {
            own_queue: world.queue(&mut random),
            kernel: world.kernel(c"stir"),
            random,
            memories: Vec::new(),
            transfers: Vec::new(),
            gate: None,
            log: Vec::new(),
            callbacks_due: 0,
            callbacks: channel(),
            world: world.clone(),
        };
        (0..3).for_each(|_| actor.add_memory());
        actor.come_to_rest();
        actor
    }

    pub fn open_gate(&mut self) {
        self.gate.take().inspect(|gate| must!(clSetUserEventStatus(gate.0, CL_COMPLETE)));
    }

    /// Decides whether a transfer blocks.
    pub fn blocks(&mut self) -> bool {
        let blocks = self.random.one_in(3);
        blocks.then(|| self.open_gate());
        blocks
    }

    /// An event that follows a command, in a queue that has been flushed.
    pub fn event_after(&mut self, command: &Command) -> Arc<Handle> {
        let event = command.event.clone().filter(|_| !self.random.one_in(8)).unwrap_or_else(|| {
            let slot = Slot { queue: command.queue.clone(), waits: Vec::new(), wants_event: true };
            slot.enqueue(Function::clEnqueueMarkerWithWaitList, &[]).0.event.unwrap()
        });
        must!(clFlush(command.queue.handle.0));
        event
    }

    /// Has `work` run in the callback of an event, while that holds a reference of its own.
    pub fn when_complete(&mut self, event: &Handle, work: impl FnOnce() + Send + 'static) {
        let (number, sender, wanted) = (self.callbacks_due, self.callbacks.0.clone(), event.0);
        let callback: Callback = Box::new(move |event, status| {
            must!(clRetainEvent(event));
            work();
            must!(clReleaseEvent(event));
            sender
                .send(format!("callback {number}: status {status}, own event {}", event == wanted))
                .unwrap();
        });
        let data = Box::into_raw(Box::new(callback)) as usize;
        must!(clSetEventCallback(event.0, CL_COMPLETE, call_back as *const () as usize, data));
        self.callbacks_due += 1;
    }

    /// Leaves no user event unset and no callback to come. Commands may go on.
    pub fn come_to_rest(&mut self) {
        self.open_gate();
        let mut lines: Vec<_> =
            self.callbacks.1.iter().take(std::mem::take(&mut self.callbacks_due)).collect();
        lines.sort();
        self.log.extend(lines);
    }

    /// The host waits for a command, in one of the ways that there are.
    pub fn wait(&mut self, command: &Command) {
        self.open_gate();
        let way = self.random.below(6);
        // rusticl's `clFinish` does not wait for commands that have been flushed.
        if way == 0 && self.world.is_pocl {
            return must!(clFinish(command.queue.handle.0));
        }
        let event = self.event_after(command);
        let status = || number(Function::clGetEventInfo, event.0, CL_EVENT_COMMAND_EXECUTION_STATUS);
        match way {
            1 => {
                while status() != Ok(CL_COMPLETE) {
                    std::thread::sleep(std::time::Duration::from_micros(50));
                }
            }
            2 => {
                self.when_complete(&event, || {});
                self.come_to_rest();
            }
            _ => {
                must!(clWaitForEvents(1, &event.0));
                let time =
                    number::<u64>(Function::clGetEventProfilingInfo, event.0, CL_PROFILING_COMMAND_END);
                let kind = number::<u32>(Function::clGetEventInfo, event.0, CL_EVENT_COMMAND_TYPE);
                self.log.push(format!("waited for {kind:?}: {:?}, time {:?}", status(), time.map(drop)));
            }
        }
    }

    /// Sees to it that the command in `slot` will come after `old`.
    fn follow(&mut self, old: &Command, slot: &mut Slot) {
        let is_same_queue = Arc::ptr_eq(&old.queue, &slot.queue);
        let barrier = |waits| {
            let slot = Slot { queue: slot.queue.clone(), waits, wants_event: false };
            slot.enqueue(Function::clEnqueueBarrierWithWaitList, &[]);
        };
        match self.random.below(10) {
            _ if is_same_queue && slot.queue.is_in_order => {}
            0 => self.wait(old),
            1 | 2 if is_same_queue => barrier(Vec::new()),
            // In PoCL, a barrier with a list lifts the one before it.
            3 if slot.queue.is_in_order || !self.world.is_pocl => barrier(vec![self.event_after(old)]),
            4 => {
                let (event, relay) = (self.event_after(old), self.world.user_event());
                slot.waits.push(relay.clone());
                self.when_complete(&event, move || must!(clSetUserEventStatus(relay.0, CL_COMPLETE)));
            }
            _ => slot.waits.push(self.event_after(old)),
        }
    }

    /// A place for a command, after all that it would otherwise race with.
    pub fn slot(&mut self, touches: &[Touch]) -> Slot {
        let shared = self.world.queues.get(self.random.below(self.world.queues.len() + 1));
        let queue = shared.unwrap_or(&self.own_queue).clone();
        let mut slot = Slot { queue, waits: Vec::new(), wants_event: !self.random.one_in(3) };
        for new in touches {
            for (old, command) in self.memories[new.memory].uses.clone() {
                if (old.writes || new.writes)
                    && old.part.start < new.part.end
                    && new.part.start < old.part.end
                {
                    self.follow(&command, &mut slot);
                }
            }
        }
        slot.waits.extend(self.gate.clone().filter(|_| self.random.one_in(2)));
        slot.waits.sort_by_key(|event| event.0);
        slot.waits.dedup_by_key(|event| event.0);
        slot
    }

    /// Remembers a command. Whatever follows a write follows all that the write has covered.
    pub fn note(&mut self, touches: &[Touch], command: &Command) {
        for new in touches {
            let uses = &mut self.memories[new.memory].uses;
            uses.retain(|(old, _)| {
                !(new.writes && new.part.start <= old.part.start && old.part.end <= new.part.end)
            });
            uses.push((new.clone(), command.clone()));
            (uses.len() > MAX_OPEN).then(|| uses.remove(0)).inspect(|(_, oldest)| self.wait(oldest));
        }
    }

    pub fn enqueue(&mut self, touches: &[Touch], function: Function, args: &[u64]) -> (Command, usize) {
        let (command, result) = self.slot(touches).enqueue(function, args);
        self.note(touches, &command);
        (command, result)
    }

    /// Checks what a read has given.
    pub fn see(&mut self, seen: &[u32], expected: &[u32]) {
        let wrong = seen.iter().zip(expected).position(|(one, other)| one != other);
        assert_eq!(wrong, None, "the first wrong one of {} numbers", seen.len());
        let sum = seen.iter().fold(0u32, |sum, number| sum.wrapping_mul(31).wrapping_add(*number));
        self.log.push(format!("read {} numbers: {sum:08x}", seen.len()));
    }

    /// Takes a transfer's memory back, and spoils it, as a program that uses it again would.
    fn reclaim(&mut self, mut transfer: Transfer) {
        transfer.expected.inspect(|expected| self.see(&transfer.block, expected));
        std::hint::black_box(&mut transfer.block).fill(0xdead);
    }

    pub fn keep(&mut self, transfer: Transfer, has_blocked: bool) {
        if has_blocked {
            self.reclaim(transfer)
        } else {
            self.transfers.push(transfer)
        }
        if self.transfers.len() > MAX_OPEN {
            self.end_a_transfer();
        }
    }

    pub fn end_a_transfer(&mut self) {
        if !self.transfers.is_empty() {
            let transfer = self.transfers.remove(self.random.below(self.transfers.len()));
            self.wait(&transfer.command);
            self.reclaim(transfer);
        }
    }

    pub fn wait_for_memory(&mut self, memory: usize) {
        std::mem::take(&mut self.memories[memory].uses).iter().for_each(|(_, command)| self.wait(command));
    }

    pub fn wait_for_all(&mut self) {
        (0..self.transfers.len()).for_each(|_| self.end_a_transfer());
        (0..self.memories.len()).for_each(|memory| self.wait_for_memory(memory));
        self.come_to_rest();
    }
}
