//! Follows which bytes of each new buffer have been written, in the order in which the commands are enqueued.
//!
//! In doubt, bytes count as written: a kernel that may write them does, and so does anything that is not understood.

use super::super::accesses::{Access, Memory, Mode, Role};
use super::super::{handles, launches, report};
use super::{buffers, writes_first};
use crate::api::{Arguments, Function, Object, Param, constants::*};
use crate::observe::Call;
use crate::observe::model::{self, memory, order};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A buffer that has been written in more pieces than this is no longer followed.
const MAX_RUNS: usize = 4096;

/// Whether commands have been recorded for later, whose kernels we do not see run.
static HAS_UNSEEN_KERNELS: AtomicBool = AtomicBool::new(false);

/// Goes with a buffer until all of it has been written.
struct Written {
    /// The end of each run by its start. None touch.
    runs: BTreeMap<u64, u64>,
    size: u64,
    is_read_only: bool,
    /// A kernel or a mapping has had it that should not write it, but could have.
    is_in_doubt: bool,
}

impl Written {
    fn add(&mut self, Range { mut start, mut end }: Range<u64>) {
        while let Some((&first, &last)) =
            self.runs.range(..=end).next_back().filter(|(_, last)| **last >= start)
        {
            self.runs.remove(&first);
            (start, end) = (start.min(first), end.max(last));
        }
        self.runs.insert(start, end);
    }

    fn has_any(&self, bytes: &Range<u64>) -> bool {
        self.runs.range(..bytes.end).next_back().is_some_and(|(_, end)| *end > bytes.start)
    }

    fn first_gap(&self, bytes: Range<u64>) -> Option<Range<u64>> {
        let start = self.runs.range(..=bytes.start).next_back().map_or(0, |(_, end)| *end).max(bytes.start);
        let end = self.runs.range(start..).next().map_or(bytes.end, |(next, _)| bytes.end.min(*next));
        (start < end).then_some(start..end)
    }

    fn follow(&mut self, access: &Access, is_map: bool) -> Option<Remark> {
        let is_kernel = matches!(access.role, Role::Argument(_));
        // The driver has yet to look at these numbers.
        let runs = || access.area.runs().take(MAX_RUNS + 1).filter(|run| !run.is_empty());
        let (span, is_huge) = (access.area.span(), access.area.runs().nth(MAX_RUNS).is_some());
        if access.mode != Mode::Read && !(is_kernel && self.is_read_only) {
            if is_huge {
                self.add(span)
            } else {
                runs().for_each(|run| self.add(run))
            }
            return None;
        }
        let is_blank = !self.has_any(&span) || !(is_huge || runs().any(|run| self.has_any(&run)));
        // Neither has to read what it is given. A buffer is often mapped only to get pinned memory for transfers.
        let is_optional = is_kernel || is_map;
        self.is_in_doubt |= is_optional;
        // Programs do write read-only buffers in kernels, and most drivers let them.
        if access.mode != Mode::Read {
            self.add(span.clone());
        }
        let bytes = if is_blank {
            span
        } else {
            runs().filter(|_| !is_optional).find_map(|run| self.first_gap(run))?
        };
        Some(Remark { access: *access, bytes, is_blank, is_certain: is_blank && !self.is_in_doubt })
    }
}

/// What to say about a command if the driver takes it.
pub struct Remark {
    access: Access,
    bytes: Range<u64>,
    /// Whether none of what it reads has been written.
    is_blank: bool,
    is_certain: bool,
}

/// After a call that has made a buffer.
pub fn enter(call: &Call) -> Option<()> {
    let flags = buffers::plain_flags(call).filter(|flags| flags & CL_MEM_COPY_HOST_PTR == 0)?;
    let (size, is_read_only) = (call.get(Param::size)?, flags & CL_MEM_READ_ONLY != 0);
    let written = Written { runs: BTreeMap::new(), size, is_read_only, is_in_doubt: false };
    model::find(call.thread, call.result() as usize)?.with(|entry| entry.attach(written))
}

/// Stops following the buffers in a call that may give another way to write them, such as an image.
fn give_up(call: &Call) {
    use Function::*;
    match call.function() {
        clCommandNDRangeKernelKHR => return HAS_UNSEEN_KERNELS.store(true, Relaxed),
        clGetMemObjectInfo | clSetMemObjectDestructorCallback => return,
        clEnqueueMigrateMemObjects | clEnqueueUnmapMemObject => return,
        _ => {}
    }
    for at in &call.plan().handles_in {
        call.find_handle(*at, |object, handle| {
            let buffer =
                model::find(call.thread, object.filter(|object| *object == Object::Mem).and(Some(handle))?)?;
            memory::extent(buffer.link())?.0.with(|entry| entry.detach::<Written>());
            None::<()>
        });
    }
}

/// Before a call: another thread may read what it writes before it returns.
pub fn follow(call: &Call, accesses: &[Access]) -> Vec<Remark> {
    if accesses.is_empty() || call.plan().event.is_none() {
        give_up(call);
        return Vec::new();
    }
    let is_map = call.plan().effect == Some(memory::Effect::Map);
    let follow = |access: &Access| {
        let (Memory::Object(buffer), 1..) = (access.memory, access.area.length()) else { return None };
        buffer.with(|entry| {
            let written = entry.attachment::<Written>()?;
            let remark = written.follow(access, is_map);
            if written.runs.len() > MAX_RUNS || written.first_gap(0..written.size).is_none() {
                entry.detach::<Written>();
            }
            remark
        })?
    };
    // A kernel may read through one argument what it has written through another.
    let mut remarks: Vec<_> = writes_first(accesses).filter_map(follow).collect();
    // A command that is held back may run after a write that has yet to be enqueued.
    remarks.retain(|_| {
        !order::is_gated()
            && !HAS_UNSEEN_KERNELS.load(Relaxed)
            && call.platform().is_some_and(handles::sees_everything)
    });
    remarks
}

pub fn report(call: &Call, remarks: &[Remark]) {
    for Remark { access, bytes: Range { start, end }, is_blank, is_certain } in remarks {
        let bytes = format!("bytes {start}..{end} of {}", access.memory);
        let text = match (access.role, call.known(Param::kernel)) {
            (Role::Argument(index), Some(kernel)) => {
                format!(
                    "{} can only be read, but nothing has written {bytes}",
                    launches::argument_of(&kernel, index)
                )
            }
            _ if call.plan().effect.is_some() => {
                format!("it maps {bytes} for reading, but nothing has written them")
            }
            _ if *is_blank => format!("it reads {bytes}, which nothing has written"),
            _ => format!("part of what it reads has never been written: {bytes}"),
        } + "; a new buffer holds no zeros until it is filled";
        if *is_certain { report::find_in(call, &text) } else { report::warn_about(call, &text) }
    }
}
