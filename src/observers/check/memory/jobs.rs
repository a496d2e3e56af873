//! Which guards a command could change, and what is said if one has changed.

use super::super::accesses::{Access, Memory, Mode, Role};
use super::super::{launches, report};
use super::{buffers, is_out_of_order, svm, writes_first};
use crate::api::{Arguments, Function, Param, constants::*};
use crate::driver::Platform;
use crate::observe::Call;
use crate::observe::model::{Known, memory::Effect};
use crate::observe::padded::{GUARD, Padded};
use crate::observe::scan::Damage;
use crate::observe::stack::Stack;
use std::sync::Arc;

/// Who is to blame if a guard has changed.
#[derive(Clone, Copy)]
enum Writer {
    /// A kernel, through the argument with this index.
    Launch(Known, usize),
    /// The host, through the mapping that has just ended.
    Host,
    Transfer(Function),
}

/// One allocation of one command.
pub struct Target {
    writer: Writer,
    platform: &'static Platform,
    stack: &'static Stack,
    memory: Memory,
    size: u64,
}

impl Target {
    pub fn report(&self, Damage { bytes, .. }: &Damage) {
        let (size, is_before) = (self.size as i64, bytes.start < 0);
        let (side, base) = if is_before { ("before the start", 0) } else { ("past the end", size) };
        let fills_guard = bytes.start <= -(GUARD as i64) || bytes.end >= GUARD as i64;
        let is_open_to_host = matches!(self.memory, Memory::Allocation(found) if found.flags & CL_MEM_SVM_FINE_GRAIN_BUFFER != 0);
        let or_host = if is_open_to_host { ", or the host before it," } else { "" };
        let deed = match self.writer {
            Writer::Launch(kernel, index) => {
                format!("a launch{or_host} wrote {side} of {}", launches::argument_of(&kernel, index))
            }
            Writer::Host => format!("the host wrote {side} of the memory that it unmaps here"),
            Writer::Transfer(function) => format!("{} wrote {side} of its destination", function.name()),
        };
        let text = format!(
            "{deed}: it changed bytes {}..{}{} of {}, which has {size}; keep the index within the memory, or allocate more",
            base + bytes.start,
            base + bytes.end,
            if fills_guard { ", and perhaps more," } else { "" },
            self.memory,
        );
        report::finding(Some(self.platform), self.stack, &text);
    }
}

/// The padded memory whose guards an access could change, and who would have done it.
fn exposed_by(call: &Call, access: &Access) -> Option<(Arc<Padded>, Writer)> {
    let writer = match (access.role, call.plan().effect) {
        (Role::Argument(index), _) => Writer::Launch(call.known(Param::kernel)?, index),
        (_, Some(Effect::Unmap)) => Writer::Host,
        // A driver checks the bounds of a transfer only for a buffer.
        (_, None) if access.mode == Mode::Write && access.object.is_none() => {
            Writer::Transfer(call.function())
        }
        _ => return None,
    };
    let padded = match access.memory {
        Memory::Object(buffer) => buffers::guarded(buffer)?.padded,
        Memory::Allocation(allocation) => svm::padded(allocation.address)?,
    };
    let is_exposed = match writer {
        Writer::Launch(..) => true,
        // A mapping of a device's memory is a copy, which has no guards.
        Writer::Host => padded.parent().is_none(),
        Writer::Transfer(_) => access.area.span().end > padded.size(),
    };
    is_exposed.then_some((padded, writer))
}

/// What is to be scanned after a command.
pub struct Job {
    pub padded: Vec<Arc<Padded>>,
    pub targets: Vec<Target>,
}

impl PartialEq for Job {
    /// Whether their findings would read the same.
    fn eq(&self, other: &Self) -> bool {
        let is_same = |(one, other): (&Target, &Target)| {
            matches!((one.writer, other.writer), (Writer::Launch(a, at), Writer::Launch(b, bt)) if (a.id, at) == (b.id, bt))
                && one.memory == other.memory
                && std::ptr::eq(one.stack, other.stack)
        };
        self.targets.len() == other.targets.len() && self.targets.iter().zip(&other.targets).all(is_same)
    }
}

/// Before a command.
pub fn prepare(call: &mut Call, accesses: &[Access]) -> Option<Job> {
    let (mut stack, platform, most) = (None, call.platform()?, accesses.len());
    let mut job = Job { padded: Vec::with_capacity(most), targets: Vec::with_capacity(most) };
    // Of several arguments with the same memory, one that can be written is named.
    for access in writes_first(accesses) {
        if job.targets.iter().all(|target| target.memory != access.memory)
            && let Some((padded, writer)) = exposed_by(call, access)
        {
            let stack = *stack.get_or_insert_with(|| call.thread.stack());
            job.targets.push(Target { writer, platform, stack, memory: access.memory, size: padded.size() });
            job.padded.push(padded);
        }
    }
    job.targets.first()?;
    if is_out_of_order(call) {
        call.ask_for_event();
    }
    Some(job)
}
