//! What many functions ask of their handles, lists, pointers and properties.

use super::prelude::*;
use crate::api::{Count, Kind, Type, constant};
use crate::observe::model;
use crate::observers::check;
use itertools::Itertools;

const WITH_PROPERTIES: &[Function] = &[
    clCreateContext,
    clCreateContextFromType,
    clCreateCommandQueueWithProperties,
    clCreateBufferWithProperties,
    clCreateImageWithProperties,
    clCreateSamplerWithProperties,
];

pub const RULES: &[Rule] = &[
    Rule(CORE, &[CL_INVALID_CONTEXT], two_contexts),
    Rule(CORE, &[CL_INVALID_DEVICE], foreign_device),
    Rule(CORE, &[CL_INVALID_VALUE], empty_list),
    Rule(CORE, &[CL_INVALID_VALUE, CL_INVALID_EVENT_WAIT_LIST], count_against_list),
    Rule(CORE, &[CL_INVALID_VALUE], null_pointer),
    Rule(CORE, &[CL_INVALID_VALUE], data_without_callback),
    Rule(WITH_PROPERTIES, &[CL_INVALID_PROPERTY, CL_INVALID_VALUE], foreign_property),
    Rule(WITH_PROPERTIES, &[CL_INVALID_PROPERTY, CL_INVALID_VALUE], repeated_property),
];

/// Each parameter's name, kind and argument.
fn params(f: &Failure) -> impl Iterator<Item = (Param, Kind, u64)> {
    f.function().row().params.iter().filter_map(|param| Some((param.name, param.kind, f.get(param.name)?)))
}

/// A handle is NULL, or one that `CLMUX_CHECK` would have refused with the same status.
pub fn bad_handle(f: &Failure) -> Option<String> {
    null_handle(f).or_else(|| {
        // For a kernel's argument, the checker asks the driver.
        let refusal =
            (f.function() != clSetKernelArg || f.may_ask()).then(|| check::examine(f, &mut None))??;
        (refusal.status == f.status()).then_some(refusal.reason)
    })
}

fn null_handle(f: &Failure) -> Option<String> {
    let is_core = f.function().row().export.is_some();
    params(f).take(if is_core { usize::MAX } else { 1 }).find_map(|(param, kind, word)| match kind {
        // Where a kernel has one device, NULL stands for it.
        Kind::Value(Type::Handle(Object::Device))
            if f.plan().subject == Some(Object::Kernel) && word == 0 =>
        {
            let count =
                f.devices().filter(|devices| devices.len() > 1 && f.status() == CL_INVALID_DEVICE)?.len();
            Some(format!("{} is NULL, but {} has {count} devices; name one", param.text(), f.first()?))
        }
        Kind::Value(Type::Handle(object)) if word == 0 => (f.status() == object.invalid()
            || f.function() == clSVMAlloc)
            .then(|| format!("{} is NULL", param.text())),
        Kind::List(Type::Handle(object), _) => {
            let status =
                if param == Param::event_wait_list { CL_INVALID_EVENT_WAIT_LIST } else { object.invalid() };
            let index =
                f.list(param).filter(|_| f.status() == status)?.iter().position(|handle| *handle == 0)?;
            Some(format!("{}[{index}] is NULL", param.text()))
        }
        _ => None,
    })
}

fn two_contexts(f: &Failure) -> Option<String> {
    let has_context = |known: &model::Known| known.context != 0 && known.is_surely_alive();
    let subject = f.subject().filter(has_context)?;
    let other = f.plan().handles_in.iter().find_map(|at| {
        f.find_handle(*at, |_, handle| {
            model::find(f.thread, handle)
                .filter(|known| has_context(known) && known.context != subject.context)
        })
    })?;
    let own = match subject.object() {
        Object::Context => format!("not to {}", subject.name()),
        _ => format!("but {} to context#{}", subject.name(), subject.context),
    };
    Some(format!("{} belongs to context#{}, {own}", other.name(), other.context))
}

fn foreign_device(f: &Failure) -> Option<String> {
    let owner = f.first().filter(|_| f.plan().subject != Some(Object::Device))?;
    let own = owner.devices()?;
    let mut given = f.object(Param::device).into_iter().chain(f.objects(Param::device_list, Object::Device));
    let device = given.find(|device| own.iter().all(|own| own.handle() != device.handle()))?;
    Some(format!("{device} is not a device of {owner}, which has {}", listed(own)))
}

fn empty_list(f: &Failure) -> Option<String> {
    let counter = match f.function() {
        clCreateContext | clCreateProgramWithBinary | clCreateProgramWithBuiltInKernels => Param::num_devices,
        clCreateProgramWithSource => Param::count,
        clCreateProgramWithIL => Param::length,
        clLinkProgram => Param::num_input_programs,
        clWaitForEvents | clEnqueueWaitForEvents => Param::num_events,
        clEnqueueMigrateMemObjects => Param::num_mem_objects,
        clEnqueueSVMMigrateMem => Param::num_svm_pointers,
        _ => return None,
    };
    (f.get(counter)? == 0).then(|| format!("{} is 0, and must be at least 1", counter.text()))
}

fn count_against_list(f: &Failure) -> Option<String> {
    params(f).find_map(|(list, kind, address)| {
        let Kind::List(Type::Handle(_) | Type::String | Type::Pointer, Count::Arg(at)) = kind else {
            return None;
        };
        let counter = f.function().row().params[usize::from(at)].name;
        let count = f.get(counter)?;
        let is_its_status = (list == Param::event_wait_list) == (f.status() == CL_INVALID_EVENT_WAIT_LIST);
        (is_its_status && (count == 0) != (address == 0)).then(|| {
            let [link, state] = if address == 0 { ["but", "is NULL"] } else { ["so", "must be NULL"] };
            format!("{} is {count}, {link} {} {state}", counter.text(), list.text())
        })
    })
}

fn is_required(function: Function, param: Param) -> bool {
    use Param::*;
    match param {
        ptr | src_ptr | dst_ptr | svm_ptr | pattern | fill_color | mapped_ptr => true,
        origin | src_origin | dst_origin | buffer_origin | host_origin | region | image_row_pitch => {
            function.name().starts_with("clEnqueue")
        }
        strings | binaries | il | kernel_name | kernel_names | buffer_create_info | user_func => true,
        device_timestamp | host_timestamp => true,
        lengths => function == clCreateProgramWithBinary,
        properties => function == clCreateSubDevices,
        event => function == clEnqueueMarker,
        pfn_notify => function.name().ends_with("Callback"),
        _ => false,
    }
}

fn null_pointer(f: &Failure) -> Option<String> {
    let (param, ..) = params(f).find(|(param, _, word)| *word == 0 && is_required(f.function(), *param))?;
    Some(format!("{} is NULL", param.text()))
}

fn data_without_callback(f: &Failure) -> Option<String> {
    (f.get(Param::pfn_notify)? == 0 && f.get(Param::user_data)? != 0)
        .then(|| "user_data is given, but pfn_notify is NULL".into())
}

/// An extension's property may be right for this driver, so only a core name or an unregistered number counts.
fn foreign_property(f: &Failure) -> Option<String> {
    let own: &[u32] = match f.function() {
        clCreateContext | clCreateContextFromType => &[CL_CONTEXT_PLATFORM, CL_CONTEXT_INTEROP_USER_SYNC],
        clCreateCommandQueueWithProperties => &[CL_QUEUE_PROPERTIES, CL_QUEUE_SIZE],
        clCreateSamplerWithProperties => {
            &[CL_SAMPLER_NORMALIZED_COORDS, CL_SAMPLER_ADDRESSING_MODE, CL_SAMPLER_FILTER_MODE]
        }
        _ => &[],
    };
    let (key, _) = f.properties()?.into_iter().find(|(key, _)| {
        own.iter().all(|own| u64::from(*own) != *key)
            && (constant(*key).is_none() || super::queries::core_query(*key).is_some())
    })?;
    Some(format!("{} is not a property that {} takes", name(key), f.function().name()))
}

fn repeated_property(f: &Failure) -> Option<String> {
    let key = f.properties()?.into_iter().map(|(key, _)| key).duplicates().next()?;
    Some(format!("{} is in the properties twice", name(key)))
}
