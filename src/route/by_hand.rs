//! The few calls whose first argument is not the object that decides the driver.
//!
//! Each has the signature and the safety contract of the OpenCL function that it is named after.
#![allow(non_snake_case)]

use super::{entries, router};
use crate::api::{Function, Object, constants::*, query};
use crate::registry::machine;
use crate::sys::memory::first_word;

pub use super::contexts::{clCreateContext, clCreateContextFromType, clGetGLContextInfoKHR};
pub use super::look_up::{clGetExtensionFunctionAddress, clGetExtensionFunctionAddressForPlatform};

#[inline]
pub unsafe extern "system-unwind" fn clGetPlatformIDs(
    capacity: usize,
    list: usize,
    count_ret: usize,
) -> usize {
    let handles = &machine().handles;
    // SAFETY: the program's promise about its list and count.
    unsafe {
        query::give_handles(handles, capacity as u32, list, count_ret, CL_PLATFORM_NOT_FOUND_KHR) as usize
    }
}

/// The specification makes this a no-op, since nothing names a driver.
#[inline]
pub unsafe extern "system-unwind" fn clUnloadCompiler() -> usize {
    CL_SUCCESS as usize
}

#[inline]
pub unsafe extern "system-unwind" fn clWaitForEvents(count: usize, list: usize) -> usize {
    if count as u32 == 0 || list == 0 {
        return CL_INVALID_VALUE as usize;
    }
    // SAFETY: the program's promise that the list has `count` events.
    unsafe {
        match router::target(Function::clWaitForEvents, Object::Event, first_word(list)) {
            Ok(target) => entries::clWaitForEvents::call(target, count, list),
            Err(status) => status as usize,
        }
    }
}
