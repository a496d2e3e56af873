//! What a device need not be able to do.

use super::prelude::*;

pub const RULES: &[Rule] = &[
    Rule(CORE, &[CL_INVALID_OPERATION], newer_than_device),
    Rule(
        CORE,
        &[CL_INVALID_OPERATION, CL_COMPILER_NOT_AVAILABLE, CL_LINKER_NOT_AVAILABLE, CL_SUCCESS],
        lacking,
    ),
    Rule(&[clCreateProgramWithIL], &[CL_INVALID_OPERATION, CL_INVALID_VALUE], no_il),
    Rule(&[clSetProgramSpecializationConstant], &[CL_INVALID_OPERATION], no_il),
    Rule(&[clGetHostTimer, clGetDeviceAndHostTimer], &[CL_INVALID_OPERATION], no_timer),
    Rule(&[clEnqueueNativeKernel], &[CL_INVALID_OPERATION], no_native_kernels),
    Rule(&[clSetCommandQueueProperty, clSetProgramReleaseCallback], &[CL_INVALID_OPERATION], dropped),
];

fn newer_than_device(f: &Failure) -> Option<String> {
    let since = Version(f.plan().since);
    let version = f.version().filter(|version| version.0 < since.0)?;
    Some(format!("{} is from {since}, but the device has {version}", f.function().name()))
}

/// A feature that the call needs, and the query that says whether a device has it.
fn needed(f: &Failure) -> Option<(&'static str, u32)> {
    let function = f.function();
    let settings = [CL_KERNEL_EXEC_INFO_SVM_PTRS, CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM];
    let is_about_svm =
        function == clSetKernelExecInfo && settings.contains(&(f.get(Param::param_name)? as u32));
    Some(match (function, f.status()) {
        (_, CL_COMPILER_NOT_AVAILABLE) => ("compiler", CL_DEVICE_COMPILER_AVAILABLE),
        (_, CL_LINKER_NOT_AVAILABLE) => ("linker", CL_DEVICE_LINKER_AVAILABLE),
        (clCreatePipe | clGetPipeInfo, _) => ("pipes", CL_DEVICE_PIPE_SUPPORT),
        (clGetKernelSubGroupInfo, _) => ("sub-groups", CL_DEVICE_MAX_NUM_SUB_GROUPS),
        (clSetDefaultDeviceCommandQueue, _) => ("queues of its own", CL_DEVICE_DEVICE_ENQUEUE_CAPABILITIES),
        _ if function.name().contains("SVM") || is_about_svm => ("SVM", CL_DEVICE_SVM_CAPABILITIES),
        _ if ["Image", "Sampler"].iter().any(|word| function.name().contains(word)) => {
            ("images", CL_DEVICE_IMAGE_SUPPORT)
        }
        _ => return None,
    })
}

fn lacking(f: &Failure) -> Option<String> {
    let (feature, query) = needed(f)?;
    (f.limit(query)? == 0).then(|| format!("the device has no {feature}: {} is 0", name(query)))
}

fn no_il(f: &Failure) -> Option<String> {
    let takes_none = |device: &Item| device.text(CL_DEVICE_IL_VERSION).is_some_and(|text| text.is_empty());
    f.devices()?
        .iter()
        .all(takes_none)
        .then(|| "the device takes no IL: CL_DEVICE_IL_VERSION is empty".into())
}

fn no_timer(f: &Failure) -> Option<String> {
    (f.device()?.one(CL_DEVICE_PLATFORM)?.number(CL_PLATFORM_HOST_TIMER_RESOLUTION)? == 0)
        .then(|| "the platform has no host timer: CL_PLATFORM_HOST_TIMER_RESOLUTION is 0".into())
}

fn no_native_kernels(f: &Failure) -> Option<String> {
    (f.limit(CL_DEVICE_EXECUTION_CAPABILITIES)? & CL_EXEC_NATIVE_KERNEL == 0).then(|| {
        "the device runs no native kernels: CL_DEVICE_EXECUTION_CAPABILITIES lacks CL_EXEC_NATIVE_KERNEL"
            .into()
    })
}

fn dropped(f: &Failure) -> Option<String> {
    let since = Version(if f.function() == clSetCommandQueueProperty { 11 } else { 30 });
    let version = f.version().filter(|version| version.0 >= since.0)?;
    Some(format!(
        "from {since} on, a driver need not support {}, and the device has {version}",
        f.function().name()
    ))
}
