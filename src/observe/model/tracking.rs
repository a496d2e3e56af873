//! Keeps the model in step with the calls.

use super::entering::{LINKS, Remains, create, let_go, take_output};
use super::{Argument, Known, Link, Queue, Source, State, find};
use crate::api::{Arguments, Function, Object, Param, Type};
use crate::observe::{Call, pipeline::Needs};
use std::sync::atomic::Ordering::Relaxed;

/// How many of a queue's unfinished launches are remembered by name.
const MAX_UNFINISHED: usize = 8;

/// A kernel has at most this many parameters that the model follows.
pub const MAX_ARGUMENTS: usize = 4096;

/// What the model keeps from before a call until after it.
#[derive(Default)]
pub struct Pending {
    /// The object whose count has been changed, and what its end leaves to be done.
    counted: Option<(Link, Remains)>,
    /// How many launches the queue had when a wait for it began.
    launched: Option<u64>,
}

/// A count changes before the driver sees the call: afterwards, another thread may have the address, or a callback
/// may have released the object.
#[inline]
pub fn before(call: &Call, pending: &mut Pending) {
    let plan = call.plan();
    if call.is_answered() {
        return;
    }
    if plan.reference_change != 0 {
        pending.counted = call.subject().and_then(|subject| {
            let remains = subject.with(|entry| {
                let is_counted =
                    entry.known.source == Source::Unborn || entry.references + plan.reference_change >= 0;
                is_counted.then(|| {
                    entry.references = entry.references.saturating_add(plan.reference_change);
                    Remains::of(entry)
                })
            });
            Some((subject.link(), remains??))
        });
    } else if is_launch(call) {
        // A kernel may crash the process before its launch has returned.
        let kernel = find(call.thread, call.words()[1] as usize).and_then(|kernel| kernel.title);
        with_queue(find(call.thread, call.words()[0] as usize), |queue| queue.launch(kernel));
    } else if call.function() == Function::clFinish || call.is_blocking() {
        let waits_for_all =
            |queue: &mut Queue| call.function() == Function::clFinish || !queue.is_out_of_order;
        pending.launched =
            with_queue(call.subject(), |queue| waits_for_all(queue).then_some(queue.launched)).flatten();
    } else if plan.callback.is_some_and(|at| call.words()[at] != 0) {
        match call.function() {
            Function::clLinkProgram => _ = LINKS.fetch_add(1, Relaxed),
            _ if plan.makes.is_none() => {
                _ = call.subject().map(|subject| subject.with(|entry| entry.known.is_lent = true))
            }
            _ => {}
        }
    }
}

#[inline(always)]
fn with_queue<T>(queue: Option<Known>, work: impl FnOnce(&mut Queue) -> T) -> Option<T> {
    queue?.with(|entry| if let State::Queue(queue) = &mut entry.state { Some(work(queue)) } else { None })?
}

#[inline(always)]
fn is_launch(call: &Call) -> bool {
    matches!(call.function(), Function::clEnqueueNDRangeKernel | Function::clEnqueueTask)
}

impl Queue {
    #[inline(always)]
    fn launch(&mut self, kernel: Option<&'static [u8]>) {
        if self.unfinished.len() == MAX_UNFINISHED {
            self.unfinished.pop_front();
        }
        self.unfinished.push_back(kernel);
        self.launched += 1;
    }

    /// Takes back a launch that has failed, unless another thread's wait has covered it meanwhile.
    fn withdraw(&mut self) {
        if self.launched > self.finished {
            self.unfinished.pop_back();
            self.launched -= 1;
        }
    }

    fn finish(&mut self, launches: u64) {
        self.finished = self.finished.max(launches.min(self.launched));
        let left = usize::try_from(self.launched - self.finished).unwrap_or(usize::MAX);
        self.unfinished.drain(..self.unfinished.len().saturating_sub(left));
    }
}

#[inline]
pub fn after(call: &Call, pending: &mut Pending, needs: Needs) {
    let (plan, has_failed) = (call.plan(), call.has_failed());
    if let Some((link, remains)) = pending.counted.take() {
        if !has_failed {
            return let_go(remains.parent);
        }
        link.with(|entry| {
            entry.references -= plan.reference_change;
            entry.parent = entry.parent.or(remains.parent);
            entry.attachments.extend(remains.attachments);
        });
    }
    if let Some(noun) = plan.makes {
        create(call, noun, call.result() as usize, needs);
        if call.function() == Function::clLinkProgram
            && !call.is_answered()
            && call.get(Param::pfn_notify) != Some(0)
        {
            LINKS.fetch_sub(1, Relaxed);
        }
    }
    if !has_failed {
        follow_state(call, pending.launched);
        plan.handles_out
            .iter()
            .filter(|at| call.words()[**at] != 0)
            .for_each(|at| _ = take_output(call, *at, needs));
    } else if is_launch(call) && !call.is_answered() {
        with_queue(call.subject(), Queue::withdraw);
    }
}

#[inline(always)]
fn follow_state(call: &Call, waited_for: Option<u64>) -> Option<()> {
    use Function::*;
    let words = call.words();
    let argument = match call.function() {
        clWaitForEvents => {
            // In an in-order queue the last event mostly says it all, and a long list is not worth going through.
            let event = find(call.thread, Type::Pointer.values(call.bytes(1, usize::MAX)?).last()? as usize)?;
            let (State::Event { launched }, Some(queue)) = event.with(|entry| {
                (
                    if let State::Event { launched } = entry.state {
                        State::Event { launched }
                    } else {
                        State::Plain
                    },
                    entry.parent,
                )
            })?
            else {
                return None;
            };
            return with_queue(queue.known(), |queue| {
                (!queue.is_out_of_order).then(|| queue.finish(launched))
            })?;
        }
        clSetKernelArg if words[3] == 0 => Argument::Null,
        clSetKernelArg => {
            let object = call
                .kernel_argument()
                .and_then(|handle| find(call.thread, handle))
                .filter(|known| matches!(known.object(), Object::Mem | Object::Sampler | Object::Queue));
            object.map_or(Argument::Value, |known| Argument::Object(known.link()))
        }
        clSetKernelArgSVMPointer
        | clSetKernelArgSVMPointerARM
        | clSetKernelArgMemPointerINTEL
        | clSetKernelArgDevicePointerEXT => Argument::Pointer(words[2] as usize),
        _ => {
            return waited_for
                .and_then(|launched| with_queue(call.subject(), |queue| queue.finish(launched)));
        }
    };
    let index = Some(words[1] as u32 as usize).filter(|index| *index < MAX_ARGUMENTS)?;
    find(call.thread, words[0] as usize)?.with(|entry| {
        if let State::Kernel { arguments } = &mut entry.state {
            if arguments.len() <= index {
                arguments.resize(index + 1, Argument::Unset);
            }
            arguments[index] = argument;
        }
    })
}
