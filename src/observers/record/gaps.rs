//! What a recording cannot follow. Each text completes "the recording does not follow".

use super::file::Output;
use super::shared;
use crate::api::{Arguments, Function, Param, Type, constants::*};
use crate::observe::{Call, model};
use crate::registry::machine;

pub const UNREADABLE: &str = "host memory that could not be read";
pub const LARGE_CALL: &str = "a call whose arguments are too large";
pub const HEADER: &str = "a header that could not be read, or too many of them";
pub const LATE_SOURCE: &str = "a write whose source changes while the write waits";
pub const EARLY_UNMAP: &str = "memory that is unmapped before the program has waited for it";
pub const HOST_IN_COMMAND_BUFFER: &str = "host memory in a command buffer";
pub const FINE_GRAINED: &str = "fine-grained SVM";
pub const UNIFIED_SVM: &str = "the memory of cl_khr_unified_svm";
pub const READ_INTO_SHARED: &str = "shared memory that a command uses while a read into it is pending";
pub const ALIAS: &str = "SVM or USM that stands in for the host's memory";
pub const MEMORY: &str = "the calls after memory had run out";
pub const EDITS: &str = "the edits in CLMUX_PROGRAMS, unless that is set again";
pub const MORE_OPTIONS: &str = "CLMUX_BUILD_OPTIONS, unless that is set again";
const POINTERS: &str = "pointers inside buffers";
const POINTERS_IN_VALUES: &str = "pointers inside a kernel's argument";
const UNKNOWN_FUNCTION: &str =
    "a function that the program has got from a driver, and that clmux does not know";

/// By a part of a function's name, what is lost when such a call succeeds.
const BY_NAME: [(&[&str], &str); 6] = [
    (&["FromGL", "FromEGL", "AcquireGL", "AcquireEGL"], "objects that are shared with OpenGL or EGL"),
    (
        &["FromVA_APIMediaSurface", "Gralloc", "ExternalMem", "ImportMemory"],
        "memory that is shared with another API",
    ),
    (&["SemaphoreHandle", "ImportSemaphore"], "semaphores that are shared with another API"),
    (&["NativeKernel"], "native kernels"),
    (&["UpdateMutableCommands"], "changes to the commands of a command buffer"),
    (&["HostPipe"], "host pipes"),
];

pub fn of_function(function: Function) -> Option<&'static str> {
    BY_NAME
        .iter()
        .find(|(words, _)| words.iter().any(|word| function.name().contains(word)))
        .map(|(_, gap)| *gap)
}

pub fn look_for_pointers(output: &Output, data: &[u8]) {
    if shared::has_pointer(data) {
        output.mark_gap(POINTERS);
    }
}

pub fn may_depend_on_arguments(function: Function) -> bool {
    ["clSetKernel", "clGetExtensionFunctionAddress"].iter().any(|start| function.name().starts_with(start))
}

/// What is lost because of a successful call's arguments.
#[inline]
pub fn of_arguments(call: &Call) -> Option<&'static str> {
    match call.function() {
        Function::clSetKernelArg => (shared::has_any() && shared::has_pointer(call.bytes(3, usize::MAX)?))
            .then_some(POINTERS_IN_VALUES),
        Function::clSetKernelArgSVMPointer
        | Function::clSetKernelArgSVMPointerARM
        | Function::clSetKernelArgMemPointerINTEL => call
            .get(Param::arg_value)
            .filter(|address| *address != 0 && !shared::is_allocated(*address))
            .map(|_| FINE_GRAINED),
        Function::clSetKernelArgDevicePointerEXT => Some("the addresses of buffers on a device"),
        Function::clGetExtensionFunctionAddress | Function::clGetExtensionFunctionAddressForPlatform => {
            machine()
                .loaded
                .iter()
                .any(|platform| model::has_unknown_function(platform))
                .then_some(UNKNOWN_FUNCTION)
        }
        _ => {
            let is_system =
                [CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM, CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM_ARM]
                    .contains(&(call.get(Param::param_name)? as u32));
            (is_system && Type::Bool.values(call.behind(Param::param_value)?).next()? != 0)
                .then_some(FINE_GRAINED)
        }
    }
}
