//! Gives the program the middle of a padded buffer, and hides that.

use super::super::report;
use super::tools::{Hold, Tools};
use crate::api::{Arguments, Layout, Param, constants::*};
use crate::observe::Call;
use crate::observe::changes::{Answer, Replacement};
use crate::observe::model::{self, Link, memory};
use crate::observe::padded::{FRONT, HOST_POINTER, KERNEL_ACCESS, Padded, Plan};
use clmux_views::names::Noun;
use std::sync::Arc;

const HOST_ACCESS: u64 = CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_NO_ACCESS;

/// Goes with the program's buffer.
#[derive(Clone)]
pub struct Guarded {
    pub padded: Arc<Padded>,
    /// As the program gave them.
    flags: u64,
    _hold: Option<Hold>,
}

pub fn guarded(buffer: Link) -> Option<Guarded> {
    buffer.with(|entry| entry.attachment::<Guarded>().cloned())?
}

/// Whether a memory object lies in a padded buffer. What the driver tells us about it is then not what the program gets.
pub fn is_padded(object: Link) -> bool {
    memory::extent(object).and_then(|(outermost, _)| guarded(outermost)).is_some()
}

/// The flags of a valid call for a buffer whose memory is the driver's own choice.
pub fn plain_flags(call: &Call) -> Option<u64> {
    let flags = call.get(Param::flags)?;
    let is_plain = flags & !(KERNEL_ACCESS | HOST_ACCESS | CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR) == 0
        && [KERNEL_ACCESS, HOST_ACCESS].iter().all(|group| (flags & group).count_ones() <= 1)
        && (flags & CL_MEM_COPY_HOST_PTR != 0) == (call.get(Param::host_ptr)? != 0)
        && call.get(Param::properties).unwrap_or(0) == 0;
    is_plain.then_some(flags)
}

/// Answers a call for a new buffer. If any step fails, the call goes to the driver as it is.
pub fn create(call: &mut Call) -> Option<Guarded> {
    // A driver that lacks the function has to say so.
    call.subject().filter(|context| context.version >= call.plan().since)?;
    let (flags, tools, context) =
        (plain_flags(call)?, Tools::for_allocation(call)?, call.live(Param::context)?);
    let flags = if flags == 0 { tools.default_flags } else { flags };
    let plan = Plan::new(call.get(Param::size)?, tools.limit)?;
    let data = if flags & CL_MEM_COPY_HOST_PTR == 0 { None } else { Some(call.initial_data()?) };
    let (padded, buffer) = if tools.is_on_cpu {
        Padded::in_host_memory(context, plan, flags, data)?
    } else {
        Padded::in_device_memory(context, tools.queue.live(), plan, flags, data)?
    };
    call.answer(Answer::Object(buffer));
    Some(Guarded { padded: Arc::new(padded), flags, _hold: tools.hold_for_padding() })
}

pub fn enter(call: &Call, guarded: Option<Guarded>) -> Option<()> {
    let guarded = guarded?;
    model::find(call.thread, call.result() as usize)?.with(|entry| entry.attach(guarded))
}

/// There is no sub-buffer of a sub-buffer, so the program's is cut from our parent.
pub fn rebase(call: &mut Call) -> Option<()> {
    let Guarded { padded, flags, .. } = guarded(call.subject()?.link())?;
    let (parent, asked) = (padded.parent()?, call.get(Param::flags)?);
    call.replace(Param::buffer, Replacement::Objects(&[parent]))?;
    // Our parent allows every access, so what it would pass on or forbid is worked out here.
    match (flags & (CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY), asked & KERNEL_ACCESS) {
        (0, _) => {}
        (limited, 0) => call.replace(Param::flags, Replacement::Number(asked | limited))?,
        (limited, access) if access == limited => {}
        _ => call.answer(Answer::Status(CL_INVALID_VALUE)),
    }
    let region = call.behind(Param::buffer_create_info)?;
    let [origin, size] = ["origin", "size"].map(|name| Layout::BufferRegion.member(region, name));
    let (origin, size) = (origin?, size?);
    // A region outside the program's buffer has to lie outside the parent too.
    let is_inside = origin.checked_add(size).is_some_and(|end| end <= padded.size());
    let origin = if is_inside { FRONT + origin } else { (3 * FRONT + padded.size()) / FRONT * FRONT };
    let region = [origin, size].map(|number| (number as usize).to_ne_bytes());
    call.replace(Param::buffer_create_info, Replacement::Bytes(region.as_flattened()))
}

/// A sub-buffer keeps its buffer alive, whose destructors must not run before its own.
pub fn tie(call: &Call) -> Option<()> {
    guarded(call.subject()?.link())?.padded.parent()?;
    call.made()?.keep_until_destroyed(call.live(Param::buffer)?.retain()?)
}

/// After a call that has failed. rusticl 22.3 makes no 1D image from a buffer that lies in the host's memory.
pub fn excuse_image(call: &Call) -> Option<()> {
    let description = call.behind(Param::image_desc).filter(|_| call.status() == CL_INVALID_OPERATION)?;
    Layout::ImageDesc
        .member(description, "type")
        .filter(|kind| *kind == CL_MEM_OBJECT_IMAGE1D_BUFFER.into())?;
    let buffer = model::find(call.thread, Layout::ImageDesc.member(description, "mem_object")? as usize)?;
    (is_padded(buffer.link()) && !call.is_answered()).then_some(())?;
    let text =
        format!("the driver may have refused only because {} has guards; try without `deep`", buffer.id);
    report::warn_about(call, &text);
    Some(())
}

/// Mends an answer about a padded buffer, or about a sub-buffer or an image that shares its memory.
pub fn disguise(call: &mut Call) -> Option<()> {
    let object = call.subject()?;
    let outermost = memory::extent(object.link())?.0;
    let Guarded { padded, flags, .. } = guarded(outermost)?;
    let is_outermost = outermost.id == object.id;
    let is_rebased = padded.parent().is_some() && object.id.noun() != Noun::IMAGE;
    match call.get(Param::param_name)? as u32 {
        CL_MEM_FLAGS => {
            // Some drivers fill in the access of a sub-buffer, but not that of a buffer.
            let parent = padded.parent().filter(|_| is_outermost && flags & KERNEL_ACCESS == 0);
            let whole = parent.and_then(|parent| parent.number(CL_MEM_FLAGS));
            call.amend(Param::param_value, |own| whole.unwrap_or(own) & !HOST_POINTER | flags & HOST_POINTER)
        }
        CL_MEM_HOST_PTR => call.amend(Param::param_value, |_| 0),
        CL_MEM_OFFSET if is_rebased => call.amend(Param::param_value, |offset| offset.saturating_sub(FRONT)),
        CL_MEM_ASSOCIATED_MEMOBJECT if is_rebased => {
            let parent = if is_outermost { 0 } else { outermost.known()?.handle };
            call.amend(Param::param_value, |_| parent as u64)
        }
        _ => None,
    }
}
