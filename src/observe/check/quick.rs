//! The quick test that nearly every call passes: each of its objects is held, of the right type, and of one platform.
//!
//! It only ever says "plainly sound". All else goes to the rules in the parent module.

use crate::api::{Args, F, Kind, Object, Type};
use crate::observe::plan::{Plan, positions};
use crate::observe::record::{Record, stamp};
use crate::observe::{index, objects};
use crate::os::memory::first_word;

/// # Safety
/// `args` are a program's arguments to `function`, whose plan is `plan`.
#[inline(always)]
pub unsafe fn passes(function: F, plan: &Plan, args: &Args) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        let (first, object, others) = match (plan.subject, args) {
            (Some(object), [handle, ..]) => (*handle as usize, object, plan.handles & !1),
            (None, &[count, list]) if function == F::clWaitForEvents && count as u32 != 0 && list != 0 => {
                (first_word(list as usize), Object::Event, plan.handles)
            }
            _ => return false,
        };
        sound_subject(first, object, function)
            .is_some_and(|subject| others == 0 || others_pass(function, args, others, subject))
    }
}

#[inline(never)]
fn sound_subject(handle: usize, object: Object, function: F) -> Option<&'static Record> {
    index::search(handle).filter(|subject| {
        subject.is(object) && subject.references() > 0 && !super::is_too_new(function, subject)
    })
}

/// # Safety
/// As for `passes`.
#[inline(never)]
unsafe fn others_pass(function: F, args: &Args, among: u16, subject: &Record) -> bool {
    let stamp = |object| stamp(object, subject.platform.get());
    for at in positions(among) {
        let word = args[at] as usize;
        // SAFETY: the caller's promise that an input is readable as its row describes it.
        let is_sound = word == 0
            || unsafe {
                match function.row().params[at].kind {
                    Kind::Value(Type::Handle(object)) => {
                        index::search(word).is_some_and(|record| record.is_held_as(stamp(object)))
                    }
                    Kind::List(Type::Handle(object), count) => count
                        .of(args)
                        .is_some_and(|count| list_passes(word as *const usize, count, stamp(object))),
                    // A kernel's argument may also be no object at all.
                    Kind::Bytes => {
                        args[at - 1] != size_of::<usize>() as u64
                            || objects::find(first_word(word))
                                .is_none_or(|record| record.is_held_as(stamp(Object::Mem)))
                    }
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
    let handle = |at| unsafe { list.add(at).read_unaligned() };
    (0..count).all(|at| index.search(handle(at)).is_some_and(|record| record.is_held_as(stamp)))
}
