//! `CLMUX_CHECK`: refuses a call that misuses an object, before its driver sees it.
//!
//! The rule throughout is no false alarm: what cannot be known for certain goes through.

mod leaks;
mod origins;
pub mod quick;

pub use origins::origin;

use super::call::{Call, Use, ask};
use super::objects;
use super::record::*;
use super::tracking;
use crate::api::{Function, Kind, Object, Param, StatusText, constants::*, query};
use crate::driver::{Driver, Platform};
use crate::sys::{self, published::Chain};
use crate::text::Shown;
use crate::{log, route, settings};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// Refusals after this many are counted, but not printed.
const MAX_MESSAGES: u64 = 100;

pub struct Checker {
    is_strict: bool,
    refusals: AtomicU64,
}

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    NotAnObject,
    WrongType,
    Released,
    Foreign,
}

/// By function, whether it has been said to be newer than a device.
static HAS_WARNED: [AtomicBool; Function::ALL.len()] =
    [const { AtomicBool::new(false) }; Function::ALL.len()];

/// Whether `function`, which is from version `since`, is newer than the object's device, and that has yet to be said.
#[inline(always)]
fn is_too_new(function: Function, since: u8, subject: &Record) -> bool {
    (1..since).contains(&subject.version.load(Relaxed)) && !HAS_WARNED[function as usize].load(Relaxed)
}

/// The drivers that have handed out a function which may make objects that we do not see.
static UNSEEN_MAKERS: Chain<&'static Driver> = Chain::new();

fn makes_unseen(platform: &Platform) -> bool {
    UNSEEN_MAKERS.iter().any(|driver| std::ptr::eq(*driver, platform.driver))
}

pub fn note_unknown_extension(name: &[u8], platform: Option<&'static Platform>) {
    let may_make = [&b"clCreate"[..], b"clEnqueue", b"clImport"].iter().any(|verb| name.starts_with(verb));
    if let Some(platform) = platform.filter(|platform| may_make && !makes_unseen(platform)) {
        UNSEEN_MAKERS.push(platform.driver);
    }
}

/// Whether a kernel's argument takes an object, and not a number that happens to equal a handle.
fn takes_object(call: &Call) -> bool {
    let about = |name: u32| ask(Function::clGetKernelArgInfo, [call.args[0], call.args[1], name.into()]);
    match query::number::<u32>(about(CL_KERNEL_ARG_ADDRESS_QUALIFIER)) {
        Ok(CL_KERNEL_ARG_ADDRESS_PRIVATE) => query::string(about(CL_KERNEL_ARG_TYPE_NAME))
            .is_ok_and(|name| name == b"sampler_t" || name == b"queue_t"),
        Ok(_) => true,
        Err(_) => accepts_null(call).unwrap_or(false),
    }
}

/// Without `-cl-kernel-arg-info`, a driver tells only by accepting NULL, which a pointer does and a
/// number does not. That is tried on a copy of the kernel.
fn accepts_null(call: &Call) -> Option<bool> {
    let about = |name: u32| ask(Function::clGetKernelInfo, [call.args[0], name.into()]);
    let (program, name) = (
        query::number::<usize>(about(CL_KERNEL_PROGRAM)).ok()?,
        query::bytes(about(CL_KERNEL_FUNCTION_NAME)).ok()?,
    );
    // SAFETY: the program and the name are the driver's own answers, and the copy is used only here.
    let run = |function: Function, args: &[u64]| unsafe { function.invoke(route::below(function), args) };
    let copy = Some(run(Function::clCreateKernel, &[program as u64, name.as_ptr() as u64, 0]) as u64)
        .filter(|copy| *copy != 0)?;
    let status = run(Function::clSetKernelArg, &[copy, call.args[1], call.args[2], 0]) as i32;
    run(Function::clReleaseKernel, &[copy]);
    Some(status == CL_SUCCESS)
}

fn fault_of(call: &Call, used: Use) -> Option<Fault> {
    let record = used
        .object
        .map_or_else(|| objects::find(used.handle), |object| tracking::record_of(used.handle, object));
    let Some(record) = record else {
        // Only the core types are sure to start with a dispatch table.
        let is_core = used.object.is_some_and(|object| object <= Object::Event);
        return (is_core && tracking::owner_of(used.handle).is_none()).then_some(Fault::NotAnObject);
    };
    let (object, platform) = (record.object(), record.platform.get()?);
    let is_exact = |record: &Record| record.has(COUNTED | PERMANENT);
    let has_type = used
        .object
        .map_or(matches!(object, Object::Mem | Object::Sampler | Object::Queue), |wanted| wanted == object);
    let is_released = if call.plan.reference_change < 0 {
        record.references() == 0
    } else {
        record.is_unheld() && !record.has(LENT)
    };
    let is_foreign = call.platform.zip(call.subject).is_some_and(|(own, subject)| {
        !std::ptr::eq(own.driver, platform.driver)
            || (own.handle != platform.handle && is_exact(record) && is_exact(subject))
    });
    // A released object's address may have gone to an object that we did not see made.
    let may_be_stale = record.is_unheld() && (makes_unseen(platform) || is_in_link(used));
    let fault = match () {
        _ if may_be_stale => return None,
        _ if !has_type && is_exact(record) => Fault::WrongType,
        _ if is_released && record.has(COUNTED) => Fault::Released,
        _ if is_foreign && (is_exact(record) || !record.is_unheld()) => Fault::Foreign,
        _ => return None,
    };
    // A driver that calls our exports does so with objects and references of its own.
    let is_from_driver = || sys::image::caller().and_then(Driver::holding).is_some();
    ((used.object.is_some() || takes_object(call)) && !is_from_driver()).then_some(fault)
}

/// Whether this may be the program that `clLinkProgram` hands to its callback before it returns.
fn is_in_link(used: Use) -> bool {
    used.object == Some(Object::Program) && Driver::is_on_stack()
}

/// The specification's error for this fault in this place.
fn status_for(call: &Call, used: Use, fault: Fault, found: Option<Object>) -> i32 {
    use Object::*;
    let is_command = matches!(call.subject.map(Record::object), Some(Queue | CommandBuffer | Event));
    match (used.object, fault) {
        (None, Fault::WrongType) => CL_INVALID_MEM_OBJECT,
        (None, _) if found == Some(Queue) => CL_INVALID_DEVICE_QUEUE,
        (None, _) => found.unwrap_or(Mem).invalid(),
        (Some(Mem | Kernel | Event | Semaphore | CommandBuffer), Fault::Foreign) if is_command => {
            CL_INVALID_CONTEXT
        }
        _ if call.function.row().params[used.at].name == Param::event_wait_list => CL_INVALID_EVENT_WAIT_LIST,
        _ if matches!(call.kind(used.at), Kind::Ref(_)) => CL_INVALID_IMAGE_DESCRIPTOR,
        (Some(object), _) => object.invalid(),
    }
}

/// An object with its driver and its origin.
fn described(record: &Record) -> String {
    let origin = record.origin.get().map(|origin| format!(", made by {}", Shown(origin.bytes())));
    format!("{record} (driver {}{})", record.driver_name(), origin.unwrap_or_default())
}

impl Checker {
    pub fn new() -> Option<Self> {
        let is_strict = log::choice(&settings::CLMUX_CHECK, |word| {
            if word == "strict" {
                Some(Some(true))
            } else {
                settings::switch(word).map(|is_on| is_on.then_some(false))
            }
        })??;
        Some(Self { is_strict, refusals: AtomicU64::new(0) })
    }

    /// The error with which this call is refused.
    #[inline(always)]
    pub fn examine(&self, call: &Call) -> Option<i32> {
        // SAFETY: a call has a program's arguments.
        if unsafe { quick::passes(call.function, call.plan, call.args) } {
            None
        } else {
            self.look_into(call)
        }
    }

    #[inline(never)]
    fn look_into(&self, call: &Call) -> Option<i32> {
        if let Some((used, fault)) = call.find_input(|used| Some((used, fault_of(call, used)?))) {
            return Some(self.refuse(call, used, fault));
        }
        let subject = call.subject.filter(|subject| is_too_new(call.function, call.plan.since, subject))?;
        if !HAS_WARNED[call.function as usize].swap(true, Relaxed) {
            let [since, version] = [call.plan.since, subject.version.load(Relaxed)]
                .map(|version| format!("{}.{}", version / 10, version % 10));
            log::say(format_args!(
                "check: warning: {} is from OpenCL {since}, but the device of {} has OpenCL {version}",
                call.function.name(),
                described(subject)
            ));
        }
        None
    }

    #[cold]
    fn refuse(&self, call: &Call, used: Use, fault: Fault) -> i32 {
        let record = objects::find(used.handle);
        let status = status_for(call, used, fault, record.map(Record::object));
        let count = self.refusals.fetch_add(1, Relaxed);
        crate::supervisor::report(format_args!("had a call to {} refused", call.function.name()));
        if count < MAX_MESSAGES {
            let what = record.map_or(format!("{:#x}", used.handle), described);
            let why = match fault {
                Fault::NotAnObject => "is not an OpenCL object".into(),
                Fault::WrongType => {
                    format!("is not of type {}", NOUNS[used.object.unwrap_or(Object::Mem) as usize].0)
                }
                Fault::Released => "has been released".into(),
                Fault::Foreign => format!(
                    "is from another platform than {}",
                    call.subject.map(described).unwrap_or_default()
                ),
            };
            let (name, param) = (call.function.name(), call.function.row().params[used.at].name.text());
            let place = sys::image::caller().map(sys::image::describe_call).unwrap_or_default();
            log::say(format_args!(
                "check: {name} at {place} is refused with {}: in {param}, {what} {why}",
                StatusText(status)
            ));
        } else if count == MAX_MESSAGES {
            log::say("check: further refusals are counted, but not shown");
        }
        status
    }

    pub fn in_child(&self) {
        self.refusals.store(0, Relaxed);
        objects::TABLE.lock().inspect(|table| table.records().for_each(|record| record.set(INHERITED, true)));
    }

    pub fn at_exit(&self, status: i32) {
        let (leaked, refused) = (leaks::report(), self.refusals.load(Relaxed));
        if leaked > 0 {
            crate::supervisor::report(format_args!("leaked objects: {leaked}"));
        }
        if leaked + refused > 0 {
            log::say(format_args!("check: calls refused: {refused}; objects leaked: {leaked}"));
            // Only the low byte of a status leaves the process.
            if self.is_strict && status as u8 == 0 {
                sys::exit::with_status(1);
            }
        }
    }
}
