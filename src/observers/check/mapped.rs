//! Memory that is mapped for writing is the host's, and no command may use it. Drivers survive this, so it goes through.

use super::{handles, report};
use crate::api::{Arguments, Function, Object, Param};
use crate::observe::Call;
use crate::observe::model::Link;
use crate::observe::model::memory::{self, Allocation, Mapping};
use std::ops::Range;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

/// While there is one, a command may be held back until after an unmap that is yet to be enqueued.
static UNSET_USER_EVENTS: AtomicI64 = AtomicI64::new(0);

/// Follows a successful call.
#[inline]
pub fn count_user_events(function: Function) {
    match function {
        Function::clCreateUserEvent => _ = UNSET_USER_EVENTS.fetch_add(1, Relaxed),
        Function::clSetUserEventStatus => _ = UNSET_USER_EVENTS.fetch_sub(1, Relaxed),
        _ => {}
    }
}

pub fn is_any_user_event_unset() -> bool {
    UNSET_USER_EVENTS.load(Relaxed) != 0
}

/// `used` are the bytes that the command touches or, unless `is_exact`, those that it could.
fn judge(
    call: &Call,
    mappings: Vec<Mapping>,
    used: Range<u64>,
    is_exact: bool,
    what: &dyn Fn() -> String,
) -> Option<()> {
    let mapping = mappings.into_iter().find(|mapping| {
        mapping.is_for_writing
            && mapping.bytes.as_ref().is_none_or(|bytes| bytes.start < used.end && used.start < bytes.end)
    })?;
    let is_touched = mapping
        .bytes
        .as_ref()
        .is_some_and(|bytes| is_exact || (bytes.start <= used.start && used.end <= bytes.end));
    let part = match &mapping.bytes {
        Some(bytes) => format!("bytes {bytes:?} are"),
        None => "pixels are".into(),
    };
    let origin = mapping.origin?;
    let text = format!(
        "{}, whose {part} mapped for writing by {} at {}; unmap them first",
        what(),
        origin.function.name(),
        origin.stack.place()
    );
    if is_touched && !is_any_user_event_unset() && handles::sees_everything(mapping.platform) {
        report::find_in(call, &text)
    } else {
        report::warn_about(call, &text)
    }
    Some(())
}

/// `bytes` are those of the object that the command touches, where they are one run.
pub fn examine_object(
    call: &Call,
    object: Link,
    bytes: Option<Range<u64>>,
    name: &dyn Fn() -> String,
) -> Option<()> {
    if !memory::is_any_mapped_for_writing() || object.id.noun().object() != Object::Mem {
        return None;
    }
    let (outermost, own) = memory::extent(object)?;
    let used = bytes
        .as_ref()
        .map(|bytes| own.start.saturating_add(bytes.start)..own.start.saturating_add(bytes.end));
    let what = || {
        let within =
            if outermost.id == object.id { String::new() } else { format!(", a part of {}", outermost.id) };
        format!("{} is {}{within}", name(), object.id)
    };
    judge(call, memory::mappings_of(outermost), used.unwrap_or(own), bytes.is_some(), &what)
}

pub fn examine_allocation(
    call: &Call,
    allocation: &Allocation,
    address: usize,
    size: Option<u64>,
    name: &dyn Fn() -> String,
) {
    let start = (address - allocation.address) as u64;
    let used = start..size.map_or(allocation.size as u64, |size| start.saturating_add(size));
    let what = || format!("{} points into {allocation}", name());
    judge(call, memory::mappings_at(address), used, size.is_some(), &what);
}

/// A command that reads, writes, copies or fills a memory object.
pub fn examine_transfer(call: &Call) {
    use Param::*;
    let objects = [
        (buffer, offset),
        (src_buffer, src_offset),
        (dst_buffer, dst_offset),
        (image, offset),
        (src_image, offset),
        (dst_image, offset),
    ];
    for (param, start) in objects {
        let bytes =
            call.get(start).zip(call.get(size)).map(|(start, moved)| start..start.saturating_add(moved));
        call.known(param)
            .and_then(|object| examine_object(call, object.link(), bytes, &|| param.text().into()));
    }
}
