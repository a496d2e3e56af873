//! The quick test that nearly every call passes: each of its objects is held, of the right type, and of one platform.
//!
//! It only ever says "plainly sound". All else goes to the rules in the parent module.

use crate::api::{Args, Function, Kind, Object, Type};
use crate::observe::index::{self, Index};
use crate::observe::objects;
use crate::observe::plan::{Plan, positions};
use crate::observe::record::{Record, stamp};
use crate::sys::memory::first_word;

/// # Safety
/// `args` are a program's arguments to `function`, whose plan is `plan`.
#[inline(always)]
pub unsafe fn passes(function: Function, plan: &Plan, args: &Args) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        let (first, object, others) = match (plan.subject, args) {
            (_, &[kernel, _, size, value]) if function == Function::clSetKernelArg => {
                return argument_passes(kernel as usize, size as usize, value as usize);
            }
            (Some(object), [handle, ..]) => (*handle as usize, object, plan.handles & !1),
            (None, &[count, list])
                if function == Function::clWaitForEvents && count as u32 != 0 && list != 0 =>
            {
                (first_word(list as usize), Object::Event, plan.handles)
            }
            _ => return false,
        };
        if others == 0 {
            subject_passes(first, object, function, plan.since)
        } else {
            all_pass(first, object, function, args, others)
        }
    }
}

#[inline(always)]
fn sound_subject(
    index: Index,
    handle: usize,
    object: Object,
    function: Function,
    since: u8,
) -> Option<&'static Record> {
    let subject = index.search(handle)?;
    (subject.is(object) && subject.references() > 0 && !super::is_too_new(function, since, subject))
        .then_some(subject)
}

#[inline(never)]
fn subject_passes(handle: usize, object: Object, function: Function, since: u8) -> bool {
    sound_subject(index::current(), handle, object, function, since).is_some()
}

/// For `clSetKernelArg`, whose value may also be no object at all.
///
/// # Safety
/// `value` is NULL, or has `size` bytes if the kernel is one.
#[inline(never)]
unsafe fn argument_passes(kernel: usize, size: usize, value: usize) -> bool {
    let Some(kernel) = sound_subject(index::current(), kernel, Object::Kernel, Function::clSetKernelArg, 0)
    else {
        return false;
    };
    if size != size_of::<usize>() || value == 0 {
        return true;
    }
    // SAFETY: the caller's promise.
    let record = objects::find(unsafe { first_word(value) });
    record.is_none_or(|record| record.is_held_as(stamp(Object::Mem, kernel.platform.get())))
}

/// # Safety
/// As for `passes`.
#[inline(never)]
unsafe fn all_pass(first: usize, object: Object, function: Function, args: &Args, among: u16) -> bool {
    let index = index::current();
    let Some(subject) = sound_subject(index, first, object, function, Plan::of(function).since) else {
        return false;
    };
    let stamp = |object| stamp(object, subject.platform.get());
    for at in positions(among) {
        let word = args[at] as usize;
        // SAFETY: the caller's promise that an input is readable as its row describes it.
        let is_sound = word == 0
            || unsafe {
                match function.row().params[at].kind {
                    Kind::Value(Type::Handle(object)) => {
                        index.search(word).is_some_and(|record| record.is_held_as(stamp(object)))
                    }
                    Kind::List(Type::Handle(object), count) => count
                        .of(args)
                        .is_some_and(|count| list_passes(word as *const usize, count, stamp(object))),
                    _ => false,
                }
            };
        if !is_sound {
            return false;
        }
    }
    true
}

/// # Safety
/// `list` has `count` handles.
#[inline(never)]
unsafe fn list_passes(list: *const usize, count: usize, stamp: usize) -> bool {
    let index = index::current();
    // SAFETY: the caller's promise.
    let list = unsafe { std::slice::from_raw_parts(list.cast(), count) };
    list.iter().all(|handle| {
        index.search(usize::from_ne_bytes(*handle)).is_some_and(|record| record.is_held_as(stamp))
    })
}
