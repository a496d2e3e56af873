//! `work idle`: short cuts that make the common calls cost next to nothing, so that a benchmark times the loader.

use crate::objects::Object;
use api::{Args, Function, Kind, Object as Type, Type::*, constants::CL_SUCCESS, query};
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

// By type, a stack of the objects that this thread has released. They keep their parents.
thread_local!(static SPARES: [Cell<usize>; 16] = const { [const { Cell::new(0) }; 16] });

#[inline(always)]
fn take_spare(kind: Type, parent: usize) -> Option<usize> {
    SPARES.with(|spares| {
        let top = &spares[kind as usize];
        // SAFETY: a spare is live.
        let spare = (top.get() != 0).then(|| unsafe { Object::at(top.get()) })?;
        (spare.parent?.handle() == parent).then(|| top.replace(spare.next_spare.load(Relaxed)))
    })
}

#[inline(always)]
fn keep_spare(object: &Object) -> Option<()> {
    (object.references() == 1).then(|| {
        SPARES.with(|spares| {
            object.next_spare.store(spares[object.kind as usize].replace(object.handle()), Relaxed)
        })
    })
}

/// Frees a spare, if there is one. Doing so for each object that is made anew keeps them from piling up.
pub fn free_spare(kind: Type) {
    let top = SPARES.with(|spares| spares[kind as usize].get());
    if top != 0 {
        // SAFETY: a spare is live, and its one reference is the stack's.
        unsafe {
            SPARES.with(|spares| spares[kind as usize].set(Object::at(top).next_spare.load(Relaxed)));
            Object::release(top);
        }
    }
}

/// The call's result, if there is a short cut to it.
///
/// # Safety
/// `args` are a program's arguments to `function`.
#[inline(always)]
pub unsafe fn call(function: Function, counts_references: bool, args: &Args) -> Option<usize> {
    let row = function.row();
    let last = args.last().map_or(0, |last| *last as usize);
    // SAFETY: the caller's promise about its handles and outputs.
    unsafe {
        let subject =
            || args.first().filter(|handle| **handle != 0).map(|handle| Object::at(*handle as usize));
        let is_wanted = |(param, arg): (&api::Parameter, &u64)| param.kind.is_output() && *arg != 0;
        match (function, row.result, row.params.last().map(|param| param.kind)) {
            (Function::clReleaseMemObject | Function::clReleaseProgram | Function::clReleaseEvent, ..) => {
                keep_spare(subject()?)?
            }
            (Function::clCreateBuffer | Function::clCreateProgramWithSource, Handle(kind), _) => {
                let made = take_spare(kind, args[0] as usize)?;
                if last != 0 {
                    *(last as *mut i32) = CL_SUCCESS;
                }
                return Some(made);
            }
            (_, Status, Some(Kind::Out(Handle(Type::Event)))) if last != 0 => {
                *(last as *mut usize) = take_spare(Type::Event, args[0] as usize)?
            }
            (Function::clGetDeviceInfo | Function::clGetCommandQueueInfo, ..) => {
                let answer = crate::queries::stored(subject()?, args[1] as u32)?.ok()?;
                return Some(query::give_bytes(answer, args[2] as usize, args[3] as usize, last) as usize);
            }
            (_, Status, _) if !counts_references && !row.params.iter().zip(args).any(is_wanted) => {}
            _ => return None,
        }
    }
    Some(0)
}
