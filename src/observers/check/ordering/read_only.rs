//! A kernel must not change a buffer that was made with `CL_MEM_READ_ONLY`. Most drivers let it.

use super::snapshots::Changes;
use crate::api::{Arguments, Param, constants::*};
use crate::observe::Call;
use crate::observe::model::{self, Link};
use crate::observers::check::accesses::{self, Access, Mode, Role};
use crate::observers::check::{handles, launches, memory, report};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Goes with such a buffer.
#[derive(Clone, Copy)]
struct ReadOnly {
    /// Whether its bytes are the host's own, which another buffer or another thread may change.
    is_in_host_memory: bool,
}

static HAS_ANY: AtomicBool = AtomicBool::new(false);

pub fn has_any_been_made() -> bool {
    HAS_ANY.load(Relaxed)
}

fn marking(object: Link) -> Option<ReadOnly> {
    has_any_been_made().then(|| object.with(|entry| entry.attachment().copied()))??
}

/// Follows the making of a memory object. A sub-buffer has its parent's access unless it names its own.
pub fn note_buffer(call: &Call) -> Option<()> {
    let flags = call.get(Param::flags)?;
    let inherits = flags & (CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY) == 0;
    let parent = call.known(Param::buffer).filter(|_| inherits).and_then(|parent| marking(parent.link()));
    (flags & CL_MEM_READ_ONLY != 0 || parent.is_some()).then_some(())?;
    let buffer = model::find(call.thread, call.result() as usize)?;
    // Padded memory may be the host's too, but the program has no pointer to it.
    let is_in_host_memory =
        call.made()?.number(CL_MEM_FLAGS)? & CL_MEM_USE_HOST_PTR != 0 && !memory::is_padded(buffer.link());
    HAS_ANY.store(true, Relaxed);
    buffer.with(|entry| entry.attach(ReadOnly { is_in_host_memory }))
}

pub fn covers(access: &Access) -> bool {
    access.object.and_then(marking).is_some()
}

/// Whether it is read-only, and no other argument of its launch gives the kernel a right to write the same bytes.
pub fn is_only_way_to_write(access: &Access, all: &[Access]) -> bool {
    let is_rightful =
        |other: &Access| other.mode != Mode::Read && other.may_overlap(access) && !covers(other);
    covers(access) && !all.iter().any(is_rightful)
}

pub fn examine(call: &Call, access: &Access, changes: &Changes) -> Option<()> {
    let (Role::Argument(index), object) = (access.role, access.object?) else { return None };
    let (marking, kernel) = (marking(object)?, call.known(Param::kernel)?);
    let (first, last) = (changes.runs().next()?, changes.runs().last()?);
    is_only_way_to_write(access, &accesses::of(call)).then_some(())?;
    let [first, end] = [first.start, last.end].map(|place| place - access.area.span().start);
    let text = format!(
        "the kernel has changed bytes {:?} of {}, which is read-only and is {}; make it with CL_MEM_READ_WRITE, or do not write to it",
        first..end,
        object.known()?.described(),
        launches::argument_name(call, &kernel, index),
    );
    let is_certain = !marking.is_in_host_memory && handles::sees_everything(kernel.platform);
    if is_certain {
        report::find_in(call, &text)
    } else {
        report::warn_about(call, &text)
    }
    Some(())
}
