//! What the mock's objects answer.

use crate::config::{Work, config};
use crate::objects::Object;
use api::{Function, Object as Type, constants::*, query};
use std::sync::atomic::Ordering::Relaxed;

pub const REFUSAL: &str =
    "this machine is a simulated snapshot: it answers queries, but cannot build, run or move data";

pub fn word(value: usize) -> Vec<u8> {
    value.to_ne_bytes().into()
}

pub fn text(value: &str) -> Vec<u8> {
    [value.as_bytes(), b"\0"].concat()
}

fn uint(value: u32) -> Vec<u8> {
    value.to_ne_bytes().into()
}

/// What a platform or a device says where its description is silent.
fn by_default(object: &Object, name: u32) -> Option<Vec<u8>> {
    Some(match name {
        _ if config().work == Work::Refuse => return None,
        CL_PLATFORM_NAME => text(&config().name),
        CL_DEVICE_NAME => text(&format!("{} device {}", config().name, object.index)),
        CL_PLATFORM_VERSION | CL_DEVICE_VERSION => text("OpenCL 3.1 mock"),
        CL_DEVICE_OPENCL_C_VERSION => text("OpenCL C 1.2 mock"),
        CL_PLATFORM_PROFILE | CL_DEVICE_PROFILE => text("FULL_PROFILE"),
        CL_PLATFORM_VENDOR | CL_DEVICE_VENDOR | CL_DRIVER_VERSION => text("clmux"),
        CL_PLATFORM_EXTENSIONS | CL_DEVICE_EXTENSIONS => text("cl_khr_icd"),
        CL_PLATFORM_ICD_SUFFIX_KHR => text("MOCK"),
        CL_DEVICE_TYPE => CL_DEVICE_TYPE_CPU.to_ne_bytes().into(),
        CL_DEVICE_AVAILABLE | CL_DEVICE_COMPILER_AVAILABLE => uint(1),
        _ => return None,
    })
}

fn is_profiled(event: &'static Object) -> bool {
    event
        .nearest(Type::Queue)
        .is_some_and(|queue| queue.properties.load(Relaxed) & CL_QUEUE_PROFILING_ENABLE != 0)
}

/// The answer that the description gives, or that the object was made with.
#[inline(always)]
pub fn stored(object: &'static Object, name: u32) -> Option<Result<&'static [u8], i32>> {
    let described = match object.kind {
        Type::Platform => object.description.answers.get(&name),
        Type::Device => object.description.devices[object.index].get(&name),
        _ => None,
    };
    described.map(|known| known.as_deref().map_err(|status| *status)).or_else(|| object.fact(name).map(Ok))
}

pub fn answer(object: &'static Object, name: u32) -> Result<Vec<u8>, i32> {
    if let Some(known) = stored(object, name) {
        return known.map(Vec::from);
    }
    let nearest = |kind| word(object.nearest(kind).map_or(0, Object::handle));
    let of_context = |name| answer(object.nearest(Type::Context).ok_or(CL_INVALID_VALUE)?, name);
    let is_simulated = config().work == Work::Refuse;
    Ok(match (object.kind, name) {
        (Type::Platform, CL_CURRENT_DEVICE_FOR_GL_CONTEXT_KHR | CL_DEVICES_FOR_GL_CONTEXT_KHR)
            if !is_simulated =>
        {
            let count = if name == CL_DEVICES_FOR_GL_CONTEXT_KHR { usize::MAX } else { 1 };
            object.devices().iter().take(count).flat_map(|device| word(device.handle())).collect()
        }
        (Type::Device, CL_DEVICE_PLATFORM) => nearest(Type::Platform),
        (Type::Device, CL_DEVICE_PARENT_DEVICE) => word(0),
        (Type::Platform | Type::Device, _) => by_default(object, name).ok_or(CL_INVALID_VALUE)?,
        (Type::Context, CL_CONTEXT_REFERENCE_COUNT)
        | (Type::Queue, CL_QUEUE_REFERENCE_COUNT)
        | (Type::Mem, CL_MEM_REFERENCE_COUNT)
        | (Type::Sampler, CL_SAMPLER_REFERENCE_COUNT)
        | (Type::Program, CL_PROGRAM_REFERENCE_COUNT)
        | (Type::Kernel, CL_KERNEL_REFERENCE_COUNT)
        | (Type::Event, CL_EVENT_REFERENCE_COUNT) => uint(object.references()),
        (Type::Mem, CL_MEM_CONTEXT)
        | (Type::Sampler, CL_SAMPLER_CONTEXT)
        | (Type::Program, CL_PROGRAM_CONTEXT)
        | (Type::Kernel, CL_KERNEL_CONTEXT)
        | (Type::Event, CL_EVENT_CONTEXT) => nearest(Type::Context),
        (Type::Queue, CL_QUEUE_PROPERTIES) => object.properties.load(Relaxed).to_ne_bytes().into(),
        (Type::Kernel, CL_KERNEL_PROGRAM) => nearest(Type::Program),
        (Type::Event, CL_EVENT_COMMAND_QUEUE) => nearest(Type::Queue),
        (Type::Program, CL_PROGRAM_DEVICES) => of_context(CL_CONTEXT_DEVICES)?,
        (Type::Program, CL_PROGRAM_NUM_DEVICES) => of_context(CL_CONTEXT_NUM_DEVICES)?,
        (Type::Program, CL_PROGRAM_BUILD_LOG) if is_simulated => text(REFUSAL),
        (Type::Program, CL_PROGRAM_BUILD_LOG) => text("the mock's log, line 1\nline 2 \x1b[31m\n"),
        (Type::Program, CL_PROGRAM_BUILD_STATUS) => {
            uint(if is_simulated { CL_BUILD_ERROR } else { CL_BUILD_SUCCESS } as u32)
        }
        (Type::Mem, CL_IMAGE_ELEMENT_SIZE) if !is_simulated => word(4),
        (Type::Event, CL_EVENT_COMMAND_EXECUTION_STATUS) => uint(CL_COMPLETE as u32),
        (Type::Event, CL_PROFILING_COMMAND_QUEUED..=CL_PROFILING_COMMAND_COMPLETE) => {
            if !is_profiled(object) {
                return Err(CL_PROFILING_INFO_NOT_AVAILABLE);
            }
            // Each stage of a command takes a microsecond.
            (u64::from(name - CL_PROFILING_COMMAND_QUEUED + 1) * 1000).to_ne_bytes().into()
        }
        _ => return Err(CL_INVALID_VALUE),
    })
}

/// The devices of `platform` that have a type in `wanted`.
pub fn devices_of_type(platform: &'static Object, wanted: u64) -> Result<Vec<usize>, i32> {
    let first_invalid = CL_DEVICE_TYPE_CUSTOM << u32::from(!platform.description.refuses_custom);
    if wanted != CL_DEVICE_TYPE_ALL && !(1..first_invalid).contains(&wanted) {
        return Err(CL_INVALID_DEVICE_TYPE);
    }
    let type_of = |device| {
        answer(device, CL_DEVICE_TYPE)
            .ok()
            .and_then(|bytes| bytes.try_into().ok())
            .map_or(0, u64::from_ne_bytes)
    };
    let devices = platform.devices();
    let default =
        devices.iter().position(|device| type_of(device) & CL_DEVICE_TYPE_DEFAULT != 0).unwrap_or(0);
    let fits = |device: &&&'static Object| {
        type_of(device) & wanted != 0 || (device.index == default && wanted & CL_DEVICE_TYPE_DEFAULT != 0)
    };
    Ok(devices.iter().filter(fits).map(|device| device.handle()).collect())
}

/// Answers a call whose parameter number `at` is a query's answer.
///
/// # Safety
/// `args` are the arguments of such a call.
pub unsafe fn give(
    function: Function,
    object: &'static Object,
    args: &[u64],
    name: u32,
    at: usize,
) -> Result<usize, i32> {
    let answer = match (function, name) {
        _ if object.description.refuses_empty && args[at - 1] == 0 && args[at] != 0 => {
            return Err(CL_INVALID_VALUE);
        }
        // Only kernels called `scalar...` take their arguments by value.
        (Function::clGetKernelArgInfo, CL_KERNEL_ARG_ADDRESS_QUALIFIER) => {
            let is_scalar =
                object.fact(CL_KERNEL_FUNCTION_NAME).is_some_and(|name| name.starts_with(b"scalar"));
            uint(if is_scalar { CL_KERNEL_ARG_ADDRESS_PRIVATE } else { CL_KERNEL_ARG_ADDRESS_GLOBAL })
        }
        _ => answer(object, name)?,
    };
    // SAFETY: the caller's promise.
    Ok(unsafe { query::give_bytes(&answer, args[at - 1] as usize, args[at] as usize, args[at + 1] as usize) }
        as usize)
}
