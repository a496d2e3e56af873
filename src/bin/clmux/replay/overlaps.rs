//! Commands that several threads have put into one queue at the same time.
//!
//! A recording cannot show which of two such calls reached the driver first. That matters only while a user event
//! holds a command back: behind that one, the other would never end. The replay therefore gives the later call a side
//! queue, where it follows just the commands whose calls had returned, which is all that the program could rely on.

use super::chain::Chain;
use super::object::{Detail, Object};
use crate::api::{Function, Function::*, Object as Kind, constants::*};
use anyhow::{Context, Result, bail};
use foldhash::HashMap;
use std::rc::Rc;

/// One of the program's queues, or a side queue of it.
struct Branch {
    queue: Rc<Object>,
    /// The number of a call that has yet to return, and a marker just before its command.
    open: Option<(u64, Rc<Object>)>,
    /// The latest barrier whose call has returned.
    barrier: Option<Rc<Object>>,
}

/// By the handles of the replay's queues. The queue itself is the first of its branches.
#[derive(Default)]
pub struct Overlaps(HashMap<u64, Vec<Branch>>);

pub fn is_barrier(function: Function) -> bool {
    matches!(function, clEnqueueBarrier | clEnqueueBarrierWithWaitList | clEnqueueWaitForEvents)
}

impl Branch {
    fn new(queue: Rc<Object>) -> Self {
        Self { queue, open: None, barrier: None }
    }

    /// An event that follows those of its commands whose calls have returned.
    fn returned(&self) -> Result<Rc<Object>> {
        if let Some((_, marker)) = &self.open {
            return Ok(marker.clone());
        }
        let mut chain = Chain::new(self.queue.clone(), Vec::new());
        // SAFETY: a marker takes only a queue.
        unsafe { chain.add(clEnqueueMarkerWithWaitList, &[self.queue.handle()]) }
    }
}

impl Overlaps {
    /// The queue to use in place of `queue` for the call with this number. It adds to what the command waits for.
    pub fn begin(
        &mut self,
        number: u64,
        function: Function,
        queue: Rc<Object>,
        waits: &mut Vec<Rc<Object>>,
    ) -> Result<Rc<Object>> {
        let &Detail::Queue(properties) = queue.detail() else {
            bail!("it is not one of the program's queues")
        };
        let branches = self.0.entry(queue.handle()).or_insert_with(|| vec![Branch::new(queue.clone())]);
        // A command buffer runs only in its own queue.
        let is_free = |branch: &Branch| branch.open.is_none() || function == clEnqueueCommandBufferKHR;
        let own = branches.iter().position(is_free).unwrap_or(branches.len());
        if own == branches.len() {
            let (context, args) = (queue.parent(Kind::Context), [queue.device().handle(), properties]);
            let context = context.context("a queue has no context")?;
            // SAFETY: the same context has made the queue with these arguments.
            branches.push(Branch::new(unsafe { context.make(clCreateCommandQueue, &args, Detail::None) }?));
        }
        let is_marker = is_barrier(function)
            || matches!(function, clFinish | clEnqueueMarker | clEnqueueMarkerWithWaitList);
        let follows_all =
            properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0 || (is_marker && waits.is_empty());
        let marker = branches[own].returned()?;
        for (at, branch) in branches.iter().enumerate().filter(|_| branches.len() > 1) {
            waits.extend(match follows_all {
                true if at == own => Some(marker.clone()),
                true => Some(branch.returned()?),
                false => branch.barrier.clone(),
            });
        }
        branches[own].open.get_or_insert((number, marker));
        Ok(branches[own].queue.clone())
    }

    /// That call returns. `queue` is the one that was given to `begin`.
    pub fn end(&mut self, number: u64, queue: &Object, barrier: Option<Rc<Object>>) -> Option<()> {
        let is_its = |branch: &&mut Branch| branch.open.as_ref().is_some_and(|(open, _)| *open == number);
        let branch = self.0.get_mut(&queue.handle())?.iter_mut().find(is_its)?;
        (branch.open, branch.barrier) = (None, barrier.or(branch.barrier.take()));
        Some(())
    }

    /// No command is held back any more. Gives the side queues, which have to end before the program's own queues go on.
    pub fn close(&mut self) -> Vec<Rc<Object>> {
        self.0.drain().flat_map(|(_, branches)| branches.into_iter().skip(1)).map(|side| side.queue).collect()
    }
}
