//! The few calls whose first argument is not the object that decides the driver.
//!
//! Each has the signature and the safety contract of the OpenCL function that it is named after.
#![allow(non_snake_case)]

use super::router;
use super::thunks;
use crate::api::{F, Object, constants::*, query};
use crate::os::memory::{LOWEST_ADDRESS, first_word};
use crate::startup::plain_machine;

pub use super::contexts::{clCreateContext, clCreateContextFromType, clGetGLContextInfoKHR};
pub use super::look_up::{clGetExtensionFunctionAddress, clGetExtensionFunctionAddressForPlatform};

#[inline(always)]
pub unsafe extern "C-unwind" fn clGetPlatformIDs(capacity: usize, list: usize, count_ret: usize) -> usize {
    let handles = &plain_machine().handles;
    // SAFETY: the program's promise about its list and count.
    unsafe {
        query::give_handles(handles, capacity as u32, list, count_ret, CL_PLATFORM_NOT_FOUND_KHR) as usize
    }
}

/// The specification makes this a no-op, since nothing names a driver.
#[inline(always)]
pub unsafe extern "C-unwind" fn clUnloadCompiler() -> usize {
    CL_SUCCESS as usize
}

#[inline(always)]
pub unsafe extern "C-unwind" fn clWaitForEvents(count: usize, list: usize) -> usize {
    #[cold]
    unsafe extern "C-unwind" fn in_full(count: usize, list: usize) -> usize {
        if count as u32 == 0 || list == 0 {
            return CL_INVALID_VALUE as usize;
        }
        // SAFETY: as below.
        unsafe {
            match router::target(F::clWaitForEvents, Object::Event, first_word(list)) {
                Ok(target) => thunks::clWaitForEvents::call(target, count, list),
                Err(status) => status as usize,
            }
        }
    }
    // SAFETY: the program's promise that the list has `count` events.
    unsafe {
        if count as u32 == 0 || list == 0 || first_word(list) < LOWEST_ADDRESS {
            return in_full(count, list);
        }
        jump_by_key!(first_word(first_word(list)) => clWaitForEvents(count: usize, list: usize), or in_full)
    }
}
