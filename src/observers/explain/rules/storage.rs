//! What a device asks of the memory that a command uses. NVIDIA's driver makes any buffer, and fails at its first use.

use super::prelude::*;
use crate::api::{Kind, Type};
use crate::observe::model::{self, Argument, Link, Standing, State, memory};
use clmux_views::names::Noun;

pub const RULES: &[Rule] = &[
    Rule(CORE, &[CL_MISALIGNED_SUB_BUFFER_OFFSET], misaligned),
    Rule(CORE, &[CL_MEM_OBJECT_ALLOCATION_FAILURE], larger_than_device),
    Rule(CORE, &[CL_MEM_OBJECT_ALLOCATION_FAILURE], device_is_full),
];

/// The buffers among the call's parameters and its kernel's arguments.
fn buffers(f: &Failure) -> Vec<Link> {
    let params = f.function().row().params.iter();
    let params = params.filter(|param| matches!(param.kind, Kind::Value(Type::Handle(Object::Mem))));
    let mut used: Vec<Link> = params.filter_map(|param| Some(f.known(param.name)?.link())).collect();
    f.known(Param::kernel).and_then(|kernel| {
        kernel.with(|entry| {
            let State::Kernel { arguments } = &entry.state else { return };
            used.extend(arguments.iter().filter_map(|argument| match argument {
                Argument::Object(object) => Some(*object),
                _ => None,
            }));
        })
    });
    used.retain(|object| object.id.noun() == Noun::BUFFER);
    used
}

fn misaligned(f: &Failure) -> Option<String> {
    let alignment = f.device()?.number(CL_DEVICE_MEM_BASE_ADDR_ALIGN)? / 8;
    buffers(f).into_iter().find_map(|buffer| {
        let (whole, bytes) = memory::extent(buffer)?;
        (bytes.start.checked_rem(alignment)? != 0).then(|| {
            format!(
                "{} starts at byte {} of {}, which is not a multiple of {alignment} bytes, the device's CL_DEVICE_MEM_BASE_ADDR_ALIGN",
                buffer.id, bytes.start, whole.id
            )
        })
    })
}

fn size(state: &State) -> Option<u64> {
    if let State::Memory { size } = state { Some(*size) } else { None }
}

fn larger_than_device(f: &Failure) -> Option<String> {
    let room = f.device()?.number(CL_DEVICE_GLOBAL_MEM_SIZE)?;
    buffers(f).into_iter().find_map(|buffer| {
        let (whole, _) = memory::extent(buffer)?;
        let size = whole.with(|entry| size(&entry.state))?.filter(|size| *size > room)?;
        Some(format!("{} has {size} bytes, but CL_DEVICE_GLOBAL_MEM_SIZE is {room}", whole.id))
    })
}

/// With several devices, nothing says which of them holds a buffer.
fn device_is_full(f: &Failure) -> Option<String> {
    let first = f.first()?;
    let context = if f.plan().subject == Some(Object::Queue) { first.one(CL_QUEUE_CONTEXT)? } else { first };
    let (known, [device]) = (context.known()?, &context.devices()?[..]) else { return None };
    let is_new = [clCreateBuffer, clCreateBufferWithProperties].contains(&f.function());
    let (mut count, mut total) = if is_new { (1, u128::from(f.get(Param::size)?)) } else { (0, 0) };
    model::all(|entry| {
        let is_outermost = entry.parent.is_some_and(|parent| parent.id == known.id);
        if is_outermost && entry.known.id.noun() == Noun::BUFFER && entry.known.standing != Standing::Released
        {
            (count, total) = (count + 1, total + u128::from(size(&entry.state).unwrap_or(0)));
        }
    });
    let room = device.number(CL_DEVICE_GLOBAL_MEM_SIZE).filter(|room| total > (*room).into())?;
    let (with, buffers) = (if is_new { "with this one, " } else { "" }, counted(count, "buffer"));
    Some(format!(
        "{with}{context} has {buffers} of {total} bytes in all, but CL_DEVICE_GLOBAL_MEM_SIZE is {room}"
    ))
}
