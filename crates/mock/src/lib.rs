//! The mock: a driver, and a layer, that a text file describes at run time.
//!
//! Tests, benchmarks, `ci/demo` and `clmux run --simulate` all use it. Each copy of the library is one
//! driver, and reads the file that has its own path with `.conf` added; `config` gives the format.
//!
//! Every function that is named after an OpenCL function has that function's safety contract.
#![allow(non_snake_case, clippy::missing_safety_doc)]

#[macro_use]
extern crate clmux_api as api;

mod config;
mod entries;
mod faults;
mod idle;
mod layer;
mod model;
mod objects;
mod queries;
mod system {
    #[cfg(unix)]
    mod unix;
    #[cfg(unix)]
    pub use unix::*;
    #[cfg(windows)]
    mod windows;
    #[cfg(windows)]
    pub use windows::*;
}

use api::{Function, constants::*, query};
use config::config;
use std::ffi::{CStr, c_char};

#[unsafe(no_mangle)]
pub unsafe extern "system" fn clIcdGetPlatformIDsKHR(capacity: u32, list: usize, count_ret: usize) -> i32 {
    let handles: Vec<_> = objects::platforms().iter().map(|platform| platform.handle()).collect();
    // SAFETY: the loader's promise about its list and count.
    faults::inject("start", &[]).unwrap_or_else(|| unsafe {
        query::give_handles(&handles, capacity, list, count_ret, CL_PLATFORM_NOT_FOUND_KHR)
    })
}

unsafe extern "system" fn clIcdGetFunctionAddressForPlatformKHR(
    platform: usize,
    name: *const c_char,
) -> usize {
    // SAFETY: the loader's promise about the platform and the name.
    let (platform, name) = unsafe { (objects::Object::at(platform), CStr::from_ptr(name)) };
    Function::named(name.to_bytes()).map_or(0, |function| entries::slot(function, platform.description))
}

unsafe extern "system" fn clIcdSetPlatformDispatchDataKHR(platform: usize, data: usize) -> i32 {
    // SAFETY: the loader's promise about the platform.
    unsafe { objects::Object::at(platform) }.set_dispatch_data(data);
    CL_SUCCESS
}

#[unsafe(no_mangle)]
pub unsafe extern "system" fn clGetExtensionFunctionAddress(name: *const c_char) -> usize {
    // SAFETY: the caller's promise that the name is a C string.
    let name = unsafe { CStr::from_ptr(name) };
    if config().work == config::Work::Inert && name.to_bytes().ends_with(b"MOCK") {
        return entries::clmux_mock_echo as *const () as usize;
    }
    let name = name.to_str().unwrap_or_default();
    let address = match name {
        _ if config().hidden.iter().any(|hidden| hidden == name) => return 0,
        "clIcdGetPlatformIDsKHR" => clIcdGetPlatformIDsKHR as *const (),
        "clIcdGetFunctionAddressForPlatformKHR" if config().is_icd2 => {
            clIcdGetFunctionAddressForPlatformKHR as *const ()
        }
        "clIcdSetPlatformDispatchDataKHR" if config().is_icd2 => clIcdSetPlatformDispatchDataKHR as *const (),
        _ if !config().extensions.iter().any(|offered| offered == name) => return 0,
        // A name that no row describes gets a function that tells whose it is.
        _ => {
            return Function::named(name.as_bytes())
                .map_or(entries::clmux_mock_echo as *const () as usize, entries::implementation);
        }
    };
    address as usize
}

/// Exported, like a real driver's, so that a loader can repair a slot from it.
#[unsafe(no_mangle)]
pub unsafe extern "system" fn clFlush(queue: usize) -> usize {
    // SAFETY: the caller's promise about the queue.
    unsafe { entries::call(Function::clFlush, &[queue as u64]) }
}

/// Exported, because ocl-icd insists on it.
#[unsafe(no_mangle)]
pub unsafe extern "system" fn clGetPlatformInfo(
    platform: usize,
    name: usize,
    size: usize,
    value: usize,
    size_ret: usize,
) -> usize {
    let args = [platform, name, size, value, size_ret].map(|word| word as u64);
    // SAFETY: the caller's promise about its arguments.
    unsafe { entries::call(Function::clGetPlatformInfo, &args) }
}
