//! The `clGet*Info` functions.

use super::prelude::*;
use crate::api::{Shape, constant, shape_of};

const QUERIES: &[Function] = &[
    clGetPlatformInfo,
    clGetDeviceInfo,
    clGetContextInfo,
    clGetCommandQueueInfo,
    clGetMemObjectInfo,
    clGetImageInfo,
    clGetPipeInfo,
    clGetSamplerInfo,
    clGetProgramInfo,
    clGetProgramBuildInfo,
    clGetKernelInfo,
    clGetKernelArgInfo,
    clGetKernelWorkGroupInfo,
    clGetEventInfo,
    clGetEventProfilingInfo,
];

pub const RULES: &[Rule] = &[
    Rule(QUERIES, &[CL_INVALID_VALUE], foreign_name),
    Rule(QUERIES, &[CL_INVALID_VALUE], newer_name),
    Rule(&[clGetKernelWorkGroupInfo], &[CL_INVALID_VALUE], only_for_built_in_kernels),
    Rule(&[clGetCommandQueueInfo], &[CL_INVALID_COMMAND_QUEUE, CL_INVALID_VALUE], only_for_device_queues),
    Rule(QUERIES, &[CL_INVALID_VALUE], no_room_or_no_answer),
];

/// Runs of core names, each with its function and the version that brought it.
const NAMES: &[(u32, u32, Function, u8)] = &[
    (CL_PLATFORM_PROFILE, CL_PLATFORM_EXTENSIONS, clGetPlatformInfo, 10),
    (CL_PLATFORM_HOST_TIMER_RESOLUTION, CL_PLATFORM_HOST_TIMER_RESOLUTION, clGetPlatformInfo, 21),
    (CL_PLATFORM_NUMERIC_VERSION, CL_PLATFORM_EXTENSIONS_WITH_VERSION, clGetPlatformInfo, 30),
    (CL_DEVICE_TYPE, CL_DEVICE_PLATFORM, clGetDeviceInfo, 10),
    (CL_DEVICE_DOUBLE_FP_CONFIG, CL_DEVICE_DOUBLE_FP_CONFIG, clGetDeviceInfo, 12),
    (CL_DEVICE_PREFERRED_VECTOR_WIDTH_HALF, CL_DEVICE_OPENCL_C_VERSION, clGetDeviceInfo, 11),
    (CL_DEVICE_LINKER_AVAILABLE, CL_DEVICE_PRINTF_BUFFER_SIZE, clGetDeviceInfo, 12),
    (CL_DEVICE_IMAGE_PITCH_ALIGNMENT, CL_DEVICE_PREFERRED_LOCAL_ATOMIC_ALIGNMENT, clGetDeviceInfo, 20),
    (CL_DEVICE_IL_VERSION, CL_DEVICE_SUB_GROUP_INDEPENDENT_FORWARD_PROGRESS, clGetDeviceInfo, 21),
    (CL_DEVICE_NUMERIC_VERSION, CL_DEVICE_NUMERIC_VERSION, clGetDeviceInfo, 30),
    (CL_DEVICE_EXTENSIONS_WITH_VERSION, CL_DEVICE_GENERIC_ADDRESS_SPACE_SUPPORT, clGetDeviceInfo, 30),
    (CL_DEVICE_OPENCL_C_FEATURES, CL_DEVICE_LATEST_CONFORMANCE_VERSION_PASSED, clGetDeviceInfo, 30),
    (CL_CONTEXT_REFERENCE_COUNT, CL_CONTEXT_PROPERTIES, clGetContextInfo, 10),
    (CL_CONTEXT_NUM_DEVICES, CL_CONTEXT_NUM_DEVICES, clGetContextInfo, 11),
    (CL_QUEUE_CONTEXT, CL_QUEUE_PROPERTIES, clGetCommandQueueInfo, 10),
    (CL_QUEUE_SIZE, CL_QUEUE_SIZE, clGetCommandQueueInfo, 20),
    (CL_QUEUE_DEVICE_DEFAULT, CL_QUEUE_DEVICE_DEFAULT, clGetCommandQueueInfo, 21),
    (CL_QUEUE_PROPERTIES_ARRAY, CL_QUEUE_PROPERTIES_ARRAY, clGetCommandQueueInfo, 30),
    (CL_MEM_TYPE, CL_MEM_CONTEXT, clGetMemObjectInfo, 10),
    (CL_MEM_ASSOCIATED_MEMOBJECT, CL_MEM_OFFSET, clGetMemObjectInfo, 11),
    (CL_MEM_USES_SVM_POINTER, CL_MEM_USES_SVM_POINTER, clGetMemObjectInfo, 20),
    (CL_MEM_PROPERTIES, CL_MEM_PROPERTIES, clGetMemObjectInfo, 30),
    (CL_IMAGE_FORMAT, CL_IMAGE_DEPTH, clGetImageInfo, 10),
    (CL_IMAGE_ARRAY_SIZE, CL_IMAGE_NUM_SAMPLES, clGetImageInfo, 12),
    (CL_PIPE_PACKET_SIZE, CL_PIPE_MAX_PACKETS, clGetPipeInfo, 20),
    (CL_PIPE_PROPERTIES, CL_PIPE_PROPERTIES, clGetPipeInfo, 30),
    (CL_SAMPLER_REFERENCE_COUNT, CL_SAMPLER_FILTER_MODE, clGetSamplerInfo, 10),
    (CL_SAMPLER_PROPERTIES, CL_SAMPLER_PROPERTIES, clGetSamplerInfo, 30),
    (CL_PROGRAM_REFERENCE_COUNT, CL_PROGRAM_BINARIES, clGetProgramInfo, 10),
    (CL_PROGRAM_NUM_KERNELS, CL_PROGRAM_KERNEL_NAMES, clGetProgramInfo, 12),
    (CL_PROGRAM_IL, CL_PROGRAM_IL, clGetProgramInfo, 21),
    (CL_PROGRAM_SCOPE_GLOBAL_CTORS_PRESENT, CL_PROGRAM_SCOPE_GLOBAL_DTORS_PRESENT, clGetProgramInfo, 22),
    (CL_PROGRAM_BUILD_STATUS, CL_PROGRAM_BUILD_LOG, clGetProgramBuildInfo, 10),
    (CL_PROGRAM_BINARY_TYPE, CL_PROGRAM_BINARY_TYPE, clGetProgramBuildInfo, 12),
    (
        CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE,
        CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE,
        clGetProgramBuildInfo,
        20,
    ),
    (CL_KERNEL_FUNCTION_NAME, CL_KERNEL_PROGRAM, clGetKernelInfo, 10),
    (CL_KERNEL_ATTRIBUTES, CL_KERNEL_ATTRIBUTES, clGetKernelInfo, 12),
    (CL_KERNEL_ARG_ADDRESS_QUALIFIER, CL_KERNEL_ARG_NAME, clGetKernelArgInfo, 12),
    (CL_KERNEL_WORK_GROUP_SIZE, CL_KERNEL_LOCAL_MEM_SIZE, clGetKernelWorkGroupInfo, 10),
    (CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE, CL_KERNEL_PRIVATE_MEM_SIZE, clGetKernelWorkGroupInfo, 11),
    (CL_KERNEL_GLOBAL_WORK_SIZE, CL_KERNEL_GLOBAL_WORK_SIZE, clGetKernelWorkGroupInfo, 12),
    (CL_EVENT_COMMAND_QUEUE, CL_EVENT_COMMAND_EXECUTION_STATUS, clGetEventInfo, 10),
    (CL_EVENT_CONTEXT, CL_EVENT_CONTEXT, clGetEventInfo, 11),
    (CL_PROFILING_COMMAND_QUEUED, CL_PROFILING_COMMAND_END, clGetEventProfilingInfo, 10),
    (CL_PROFILING_COMMAND_COMPLETE, CL_PROFILING_COMMAND_COMPLETE, clGetEventProfilingInfo, 20),
];

/// The function that answers a core query, and since when.
pub fn core_query(query: u64) -> Option<(Function, Version)> {
    let run =
        NAMES.iter().find(|(first, last, ..)| (u64::from(*first)..=u64::from(*last)).contains(&query))?;
    Some((run.2, Version(run.3)))
}

fn foreign_name(f: &Failure) -> Option<String> {
    let (query, own) = (f.get(Param::param_name)?, f.function());
    let (function, _) = core_query(query).filter(|(function, _)| *function != own)?;
    Some(format!("{} is a query of {}, not of {}", name(query), function.name(), own.name()))
}

fn newer_name(f: &Failure) -> Option<String> {
    let query = f.get(Param::param_name)?;
    let (_, since) = core_query(query)?;
    let version = f.version().filter(|version| version.0 < since.0)?;
    // A driver may answer it all the same, as an extension.
    too_small(f).is_none().then(|| format!("{} is from {since}, but the driver has {version}", name(query)))
}

fn only_for_built_in_kernels(f: &Failure) -> Option<String> {
    let kernel = f.first().filter(|_| f.get(Param::param_name) == Some(CL_KERNEL_GLOBAL_WORK_SIZE.into()))?;
    let is_ordinary = f.limit(CL_DEVICE_TYPE)? & CL_DEVICE_TYPE_CUSTOM == 0;
    (is_ordinary && kernel.one(CL_KERNEL_PROGRAM)?.has_source()?).then(|| {
        format!("only a built-in kernel has a CL_KERNEL_GLOBAL_WORK_SIZE, and {kernel} was built from source")
    })
}

fn only_for_device_queues(f: &Failure) -> Option<String> {
    let queue = f.first().filter(|_| f.get(Param::param_name) == Some(CL_QUEUE_SIZE.into()))?;
    (queue.number(CL_QUEUE_PROPERTIES)? & CL_QUEUE_ON_DEVICE == 0)
        .then(|| format!("only a queue on the device has a CL_QUEUE_SIZE, and {queue} is on the host"))
}

/// The size of the answer, or `Err` if the driver has none. It is asked only if the size is not fixed.
fn needed(f: &Failure) -> Option<Result<u64, i32>> {
    match shape_of(f.get(Param::param_name)?) {
        _ if f.get(Param::param_value)? == 0 => Some(Err(f.status())),
        Shape::One(value) => Some(Ok(value.size() as u64)),
        _ => f.may_ask().then(|| f.size_of_answer())?,
    }
}

fn too_small(f: &Failure) -> Option<String> {
    let (needed, room) = (needed(f)?.ok()?, f.get(Param::param_value_size)?);
    let query = name(f.get(Param::param_name)?);
    (room < needed)
        .then(|| format!("the answer to {query} takes {needed} bytes, but param_value_size is {room}"))
}

fn no_room_or_no_answer(f: &Failure) -> Option<String> {
    let query = f.get(Param::param_name)?;
    if needed(f)?.is_ok_and(|needed| Some(needed) > f.get(Param::param_value_size)) {
        return too_small(f);
    }
    match core_query(query) {
        None if constant(query).is_none() => {
            Some(format!("{query:#x} is not a registered query, and this driver does not answer it"))
        }
        None => Some(format!(
            "{} is not a core query of {}, and this driver does not answer it",
            name(query),
            f.function().name()
        )),
        // These can fail for a reason in the object, or in the array of pointers.
        Some(_) if [CL_PROGRAM_BINARIES, CL_KERNEL_GLOBAL_WORK_SIZE].contains(&(query as u32)) => None,
        Some((clGetKernelArgInfo | clGetEventProfilingInfo | clGetImageInfo | clGetPipeInfo, _)) => None,
        Some((clGetProgramInfo | clGetProgramBuildInfo, _)) if super::programs::unbuilt(f).is_some() => None,
        Some(_) => Some(format!("{ALLOWED}: {} is a query of {}", name(query), f.version()?)),
    }
}
