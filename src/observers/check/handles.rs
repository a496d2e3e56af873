//! The rules for each handle that a call is given: it is an object, of the right type, alive, and of the same
//! platform and context.

use super::report::{self, Refusal};
use crate::api::{Arguments, Kind, Object, Param, constants::*, query};
use crate::driver::{Driver, Platform};
use crate::observe::Call;
use crate::observe::model::{self, Known, Source, Standing};
use crate::sys::{self, image};
use clmux_views::names::Noun;

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    NotAnObject,
    WrongType,
    Released,
    Foreign,
    /// Drivers mostly reject this themselves, so it is a finding only once one has not.
    OtherContext,
}

/// Where a handle stands among a call's inputs.
#[derive(Clone, Copy)]
pub struct Use {
    at: usize,
    /// `None` for a kernel's argument, which may be any object or none.
    object: Option<Object>,
    handle: usize,
}

/// Whether the program has another loader, through which it may make, retain and release objects unseen.
pub fn has_second_loader() -> bool {
    sys::stack::code().iter().any(|code| {
        let name = code.file.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
        let is_named_so = name.starts_with(b"libOpenCL.so") || name.starts_with(b"libOpenCL-");
        is_named_so && !image::is_ours(code.range.start) && !sys::library::is_opened_by_us(&code.file)
    })
}

/// Whether no call to this platform can have gone past the model.
pub fn sees_everything(platform: &Platform) -> bool {
    !model::has_unknown_function(platform) && !has_second_loader()
}

/// Whether a kernel's argument takes an object, and not a number that happens to equal a handle.
pub fn takes_object(call: &Call, index: u32) -> Option<bool> {
    let kernel = call.live(Param::kernel)?;
    match kernel.ask_about_argument(index, CL_KERNEL_ARG_ADDRESS_QUALIFIER) {
        Ok(qualifier) if qualifier == CL_KERNEL_ARG_ADDRESS_PRIVATE.to_ne_bytes() => {
            let name = kernel.ask_about_argument(index, CL_KERNEL_ARG_TYPE_NAME).ok()?;
            Some(matches!(query::until_nul(&name), b"sampler_t" | b"queue_t"))
        }
        Ok(_) => Some(true),
        // Without `-cl-kernel-arg-info`, a driver tells only by accepting NULL, which a pointer does and a number does not.
        Err(_) => kernel.accepts_null(index),
    }
}

#[inline]
fn is_of_other_context(subject: &Known, known: &Known) -> bool {
    let is_sure =
        |known: &Known| known.context != 0 && known.is_exact() && known.standing != Standing::Released;
    subject.context != known.context && is_sure(subject) && is_sure(known)
}

/// What the model has against a handle.
#[inline]
fn suspect(call: &Call, subject: Option<&Known>, used: Use) -> Option<Fault> {
    let known = used.object.map_or_else(
        || model::find(call.thread, used.handle),
        |object| model::meet(call.thread, used.handle, object),
    );
    let Some(known) = known else {
        // Only the core types are sure to start with a dispatch table.
        return used.object.filter(|object| *object <= Object::Event).map(|_| Fault::NotAnObject);
    };
    let has_type = used
        .object
        .map_or(matches!(known.object(), Object::Mem | Object::Sampler | Object::Queue), |wanted| {
            wanted == known.object()
        });
    let is_released = match known.standing {
        Standing::Held => false,
        _ if call.plan().reference_change < 0 => true,
        standing => standing == Standing::Released && !known.is_lent,
    };
    let is_foreign = subject.is_some_and(|subject| {
        !std::ptr::eq(subject.platform, known.platform)
            && (!std::ptr::eq(subject.platform.driver, known.platform.driver)
                || (known.is_exact() && subject.is_exact()))
    });
    match () {
        _ if !has_type && known.is_exact() => Some(Fault::WrongType),
        _ if is_released && known.source == Source::Made => Some(Fault::Released),
        _ if is_foreign && (known.is_exact() || known.standing != Standing::Released) => Some(Fault::Foreign),
        _ if subject.is_some_and(|subject| is_of_other_context(subject, &known)) => Some(Fault::OtherContext),
        _ => None,
    }
}

/// Whether the suspicion holds although the model does not see everything.
#[cold]
fn is_certain(call: &Call, used: Use, fault: Fault) -> bool {
    let owner = model::owner_of(used.handle);
    let known = model::find(call.thread, used.handle);
    // An address that holds an object may hold another than the model thinks, if objects come and go unseen.
    let may_be_another = || {
        known.is_none_or(|known| {
            let has_unseen_maker =
                known.standing == Standing::Released && model::has_unknown_function(known.platform);
            has_unseen_maker || has_second_loader()
        })
    };
    let is_plainly_foreign = || {
        let drivers = owner.and_then(|owner| owner.driver).zip(call.platform());
        fault == Fault::Foreign && drivers.is_some_and(|(driver, own)| !std::ptr::eq(driver, own.driver))
    };
    // The objects of extensions need not look like any.
    let may_be_object = owner.is_some_and(|owner| owner.driver.is_some() || known.is_none())
        || used.object.is_some_and(|object| object > Object::Event);
    // A driver that calls our exports does so with objects and references of its own.
    let is_from_driver =
        || sys::stack::find_caller(&|address| !image::is_ours(address)).and_then(Driver::holding).is_some();
    (!may_be_object || is_plainly_foreign() || !may_be_another())
        && (used.object.is_some()
            || call.get(Param::arg_index).and_then(|index| takes_object(call, index as u32)) == Some(true))
        && !is_from_driver()
}

/// The specification's error for this fault in this place.
fn status_for(call: &Call, used: Use, fault: Fault, found: Option<Object>) -> i32 {
    use Object::*;
    let is_command =
        matches!(call.subject().map(|subject| subject.object()), Some(Queue | CommandBuffer | Event));
    match (used.object, fault) {
        (None, Fault::WrongType) => CL_INVALID_MEM_OBJECT,
        (None, _) if found == Some(Queue) => CL_INVALID_DEVICE_QUEUE,
        (None, _) => found.unwrap_or(Mem).invalid(),
        (Some(Mem | Kernel | Event | Semaphore | CommandBuffer), Fault::Foreign) if is_command => {
            CL_INVALID_CONTEXT
        }
        _ if call.function().row().params[used.at].name == Param::event_wait_list => {
            CL_INVALID_EVENT_WAIT_LIST
        }
        _ if matches!(call.kind(used.at), Kind::Ref(_)) => CL_INVALID_IMAGE_DESCRIPTOR,
        (Some(object), _) => object.invalid(),
    }
}

#[cold]
fn refusal(call: &Call, used: Use, fault: Fault) -> Refusal {
    let known = model::find(call.thread, used.handle);
    let what = known.map_or(format!("{:#x}", used.handle), |known| known.described());
    let why = match fault {
        Fault::NotAnObject => "is not an OpenCL object".into(),
        Fault::WrongType => format!("is not of type {}", Noun::of(used.object.unwrap_or(Object::Mem)).text()),
        Fault::Released => "has been released".into(),
        Fault::OtherContext => format!(
            "belongs to context#{}, but {}; the driver has let this through",
            known.map_or(0, |known| known.context),
            call.subject()
                .map(|own| format!("{} to context#{}", own.name(), own.context))
                .unwrap_or_default()
        ),
        Fault::Foreign => format!(
            "is from another platform than {}",
            call.subject().map(|subject| subject.described()).unwrap_or_default()
        ),
    };
    let param = call.function().row().params[used.at].name.text();
    Refusal {
        status: status_for(call, used, fault, known.map(|known| known.object())),
        reason: format!("in {param}, {what} {why}"),
    }
}

/// Reports an object of another context, in a call that has succeeded.
#[cold]
pub fn report_other_context(call: &Call, used: Use) {
    if is_certain(call, used, Fault::OtherContext) {
        report::find_in(call, &refusal(call, used, Fault::OtherContext).reason);
    }
}

/// `other_context` gets a handle that is of another context than the call's subject.
#[inline]
pub fn examine(call: &Call, other_context: &mut Option<Use>) -> Option<Refusal> {
    let subject = call.subject();
    let found = call.plan().handles_in.iter().find_map(|&at| {
        call.find_handle(at, |object, handle| {
            let used = Use { at, object, handle };
            match suspect(call, subject.as_ref(), used)? {
                Fault::OtherContext => {
                    *other_context = Some(used);
                    None
                }
                fault => is_certain(call, used, fault).then_some((used, fault)),
            }
        })
    });
    found.map(|(used, fault)| refusal(call, used, fault))
}
