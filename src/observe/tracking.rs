//! Keeps the table of objects in step with the calls.

use super::call::{Array, Call, Use, ask, ask_handles};
use super::index;
use super::interned::Interned;
use super::objects::{self, New};
use super::plan::positions;
use super::record::*;
use crate::api::{Args, Function, Kind, Object, Param, Shape, Type, constants::*, query, shape_of};
use crate::driver::Platform;
use crate::registry::machine;
use crate::route::router::Owner;
use crate::sys::memory::{first_word, read_word};
use std::sync::atomic::Ordering::Relaxed;

/// Names longer than this are cut.
const MAX_TITLE: usize = 256;

/// The owner of a handle that may be anything at all.
pub fn owner_of(handle: usize) -> Option<Owner> {
    // SAFETY: both words that an object may have are readable.
    read_word(handle).and(read_word(handle + size_of::<usize>())).and_then(|_| unsafe { Owner::of(handle) })
}

fn title(object: Object, handle: usize, platform: Option<&Platform>) -> Option<&'static Interned> {
    let mut title = match object {
        Object::Platform => platform?.name.clone(),
        Object::Device => {
            query::string(ask(Function::clGetDeviceInfo, [handle as u64, CL_DEVICE_NAME.into()])).ok()?
        }
        Object::Kernel => {
            query::string(ask(Function::clGetKernelInfo, [handle as u64, CL_KERNEL_FUNCTION_NAME.into()]))
                .ok()?
        }
        _ => return None,
    };
    if title.len() > MAX_TITLE {
        title.splice(MAX_TITLE.., *b"...");
    }
    Some(Interned::new(&title))
}

/// A device's OpenCL version, as 12 for 1.2.
fn version_of(device: usize) -> u8 {
    query::version(
        &query::string(ask(Function::clGetDeviceInfo, [device as u64, CL_DEVICE_VERSION.into()]))
            .unwrap_or_default(),
    )
}

#[inline(never)]
fn newest_version(context: usize) -> u8 {
    ask_handles(Function::clGetContextInfo, context, CL_CONTEXT_DEVICES)
        .into_iter()
        .map(version_of)
        .max()
        .unwrap_or(0)
}

/// Enters an object that we did not see made.
#[cold]
fn adopt(handle: usize, object: Object, platform: Option<&'static Platform>) -> Option<&'static Record> {
    let platform = if object == Object::Platform {
        machine().loaded.iter().copied().find(|platform| platform.handle == handle)
    } else {
        platform
    };
    let is_permanent = matches!(object, Object::Platform | Object::Device);
    // A driver may answer with a stale or meaningless handle, which it must not be asked about.
    let is_real = object == Object::Platform || owner_of(handle).is_some_and(|owner| owner.driver.is_some());
    let title = platform.filter(|_| is_real).and_then(|platform| title(object, handle, Some(platform)));
    let version =
        if object == Object::Device && is_real && super::is_checking() { version_of(handle) } else { 0 };
    platform?;
    let flags = LENT | if is_permanent && is_real { PERMANENT } else { 0 };
    objects::adopt(handle, New { noun: object as u8, flags, version, platform, title, ..New::default() })
}

/// The record of an input. An unknown object of a known driver, as from an extension that no row
/// describes, gets one here.
#[inline(always)]
pub fn record_of(handle: usize, object: Object) -> Option<&'static Record> {
    objects::find(handle).or_else(|| meet(handle, object))
}

#[cold]
fn meet(handle: usize, object: Object) -> Option<&'static Record> {
    if object == Object::Platform {
        return adopt(handle, object, None);
    }
    let owner = owner_of(handle)?;
    let of_driver = || {
        machine()
            .loaded
            .iter()
            .copied()
            .find(|platform| owner.driver.is_some_and(|driver| std::ptr::eq(driver, platform.driver)))
    };
    let platform = owner.platform.or_else(of_driver)?;
    // Nothing says that it has the type that the program claims, so the driver is asked nothing about it.
    objects::adopt(
        handle,
        New { noun: object as u8, flags: LENT, platform: Some(platform), ..New::default() },
    )
}

/// Finds the object that decides the call's driver.
#[inline(always)]
pub fn identify<'a, 'b>(call: &'a mut Call<'b>) -> &'a mut Call<'b> {
    call.subject = match (call.plan.subject, call.args.first()) {
        (Some(object), Some(&handle)) if handle != 0 => record_of(handle as usize, object),
        _ => subject_elsewhere(call.function, call.args),
    };
    call.platform = call.subject.and_then(|subject| subject.platform.get());
    call
}

fn subject_elsewhere(function: Function, args: &Args) -> Option<&'static Record> {
    let call = Call::new(function, args, 0);
    let platform = match call.function {
        Function::clCreateContextFromType | Function::clGetGLContextInfoKHR => {
            // SAFETY: the program's promise about its properties.
            unsafe { crate::route::named_platform(call.args[0] as usize) }.ok()?.or(machine().default)
        }
        function if function.subject() == Some(Object::Platform) => machine().default,
        function if function.subject().is_some() => None,
        _ => {
            return call.find_input(|Use { object, handle, .. }| Some(record_of(handle, object?)))?;
        }
    };
    record_of(platform?.handle, Object::Platform)
}

/// Counts a release before the driver sees it: afterwards, another thread may get the address.
/// Says whether there was a reference to give up.
#[inline(always)]
pub fn before(call: &Call) -> bool {
    let Some(subject) = call.subject else { return false };
    if call.plan.reference_change < 0 {
        return objects::release(subject);
    }
    if call.plan.callback != 0 && call.args[usize::from(call.plan.callback)] != 0 {
        subject.set(LENT, true);
    }
    if matches!(call.function, Function::clBuildProgram | Function::clCompileProgram) {
        subject.set(LOG_SHOWN, false);
    }
    false
}

#[inline(always)]
pub fn count(call: &Call, was_released: bool) {
    let is_retained = if call.status == CL_SUCCESS { call.plan.reference_change > 0 } else { was_released };
    if let Some(subject) = call.subject.filter(|_| is_retained) {
        objects::retain(subject);
    }
}

#[inline(always)]
pub fn take_outputs(call: &Call) {
    if let Some(object) = call.plan.result {
        take_new(call, object, call.result);
    }
    for at in positions(call.plan.new_handles) {
        if call.status == CL_SUCCESS && call.args[at] != 0 {
            take_output(call, at);
        }
    }
}

/// Whether the answer at `address` plainly hands the program no object that `take_output` would act on.
///
/// # Safety
/// A query for `name` has just written at most `capacity` bytes there.
#[inline(never)]
pub unsafe fn is_nothing_new(name: u64, address: u64, capacity: u64) -> bool {
    match shape_of(Type::Uint.narrow(name)) {
        Shape::One(Type::Handle(object)) if capacity >= size_of::<usize>() as u64 => {
            // SAFETY: the caller's promise.
            let handle = unsafe { first_word(address as usize) };
            index::search(handle).is_some_and(|record| record.is(object) && !record.is_unheld())
        }
        Shape::One(Type::Handle(_)) | Shape::Many(Type::Handle(_)) => false,
        _ => true,
    }
}

fn take_output(call: &Call, at: usize) {
    let address = call.args[at] as usize;
    let (handles, is_made) = match call.kind(at) {
        Kind::Out(Type::Handle(object)) => {
            return take_new(call, object, call.output(at, Type::Pointer).unwrap_or(0) as usize);
        }
        Kind::OutList(element, count) => (call.list(at, element, count), true),
        // Devices that come from a platform were there before; those that come from a device are new.
        Kind::Found(element) => {
            (Some(call.found(at, element)), !matches!(call.function.subject(), None | Some(Object::Platform)))
        }
        Kind::Answer(name) => match call.answer(at, name) {
            (Shape::One(element @ Type::Handle(_)) | Shape::Many(element @ Type::Handle(_)), size) => {
                (Some(Array::within(element, address, size)), false)
            }
            _ => return,
        },
        _ => return,
    };
    let Some(handles @ Array { element: Type::Handle(object), .. }) = handles else { return };
    for handle in (Array { element: Type::Pointer, ..handles })
        .values()
        .map(|handle| handle as usize)
        .filter(|handle| *handle != 0)
    {
        match objects::find(handle).filter(|record| !is_made && record.is(object)) {
            // The driver has kept it alive, in a way that we do not model or with references that we did not see.
            Some(record) if record.is_unheld() => {
                record.set(LENT, true);
                record.set(COUNTED, false);
            }
            Some(_) => {}
            None if is_made => take_new(call, object, handle),
            None => _ = adopt(handle, object, call.platform),
        }
    }
}

/// The object that a new one holds.
#[inline(always)]
fn parent_for(call: &Call, object: Object) -> Option<&'static Record> {
    let subject = call.subject?;
    match object {
        Object::Context | Object::Device => None,
        // Only the checks need to know that the commonest objects keep their context or queue alive.
        Object::Mem | Object::Event | Object::Program
            if !super::is_checking() && !subject.is(Object::Mem) =>
        {
            None
        }
        Object::Kernel if subject.is(Object::Kernel) => subject.parent.get().filter(|_| !subject.is_unheld()),
        _ => Some(subject),
    }
}

/// The newest version among the devices that a new object can use.
#[inline(always)]
fn version_for(call: &Call, object: Object, handle: usize) -> u8 {
    let known = |record: Option<&Record>| record.map_or(0, |record| record.version.load(Relaxed));
    match object {
        Object::Context => newest_version(handle),
        Object::Queue => known(call.record(Param::device)),
        _ => known(call.subject),
    }
}

#[inline(never)]
fn take_new(call: &Call, object: Object, handle: usize) {
    create(call, object, handle);
}

/// Enters an object that `call` has made.
#[inline(always)]
pub fn create(call: &Call, object: Object, handle: usize) {
    if handle == 0 {
        return;
    }
    // Asking again for a device's default queue retains the one that exists.
    if object == Object::Queue
        && let Some(queue) = objects::find(handle)
        && queue.is(object)
        && queue.has(COUNTED)
        && queue.references() > 0
    {
        return objects::retain(queue);
    }
    let title = if matches!(object, Object::Kernel | Object::Device) {
        title(object, handle, call.platform)
    } else {
        None
    };
    let hides_profiling =
        object == Object::Event && call.subject.is_some_and(|queue| queue.has(HIDES_PROFILING));
    let mut new = New {
        noun: if object == Object::Mem { call.plan.memory_noun } else { object as u8 },
        // A command is not counted: it lasts as long as its command buffer. A context may hold a released device.
        flags: match object {
            Object::Command => LENT,
            // What comes with an error need not be released, unless it is a program with a log.
            _ if call.status != CL_SUCCESS && object != Object::Program => LENT,
            Object::Device => COUNTED | LENT,
            _ => COUNTED | if hides_profiling { HIDES_PROFILING } else { 0 },
        },
        platform: call.platform,
        parent: parent_for(call, object),
        title,
        ..New::default()
    };
    if super::is_checking() && new.flags & COUNTED != 0 {
        new.version = version_for(call, object, handle);
        new.origin = super::check::origin(call.function, call.caller);
        if object == Object::Mem {
            let asked = || {
                query::number::<usize>(ask(Function::clGetMemObjectInfo, [handle as u64, CL_MEM_SIZE.into()]))
                    .unwrap_or(0) as u64
            };
            new.size = if call.plan.size == 0 { asked() } else { call.args[usize::from(call.plan.size)] };
        }
    }
    objects::create(handle, new);
}
