//! Extension functions by name.
//!
//! Each function here has the signature and the safety contract of the OpenCL function that it is named after.
#![allow(non_snake_case)]

use super::entries;
use super::router::{self, Owner};
use crate::api::{Function, Object, constants::*, query};
use crate::driver::LOADER;
use crate::registry::{self, machine};
use std::ffi::{CStr, c_char};

/// # Safety
/// As for any query.
unsafe extern "system" fn clGetICDLoaderInfoOCLICD(
    name: u32,
    capacity: usize,
    value: usize,
    size_ret: usize,
) -> i32 {
    let report;
    let answer = match name {
        1 => "OpenCL 3.1\0",
        2 => concat!(env!("CARGO_PKG_VERSION"), "\0"),
        3 => "clmux\0",
        4 => "The clmux project\0",
        crate::api::REPORT_QUERY => {
            report = registry::report::json().unwrap_or_default();
            &report
        }
        crate::api::INDEXES_QUERY => {
            report = registry::report::device_indexes();
            &report
        }
        _ => return CL_INVALID_VALUE,
    };
    // SAFETY: the program's promise about its buffer.
    unsafe { query::give_bytes(answer.as_bytes(), capacity, value, size_ret) }
}

/// The loader's own answer: an export, for an extension that has a slot, since it works for every platform.
fn own(name: &[u8]) -> Option<usize> {
    macro_rules! find_extension {
        ($($name:ident [$slot:literal $version:literal $origin:ident $route:ident] $params:tt -> $result:expr;)*) => {
            $(if stringify!($origin) == "extension" && name == stringify!($name).as_bytes() {
                return LOADER.get().map(|loader| (loader.export)(Function::$name));
            })*
        };
    }
    exported!(find_extension);
    match name {
        b"clGetICDLoaderInfoOCLICD" => Some(clGetICDLoaderInfoOCLICD as *const () as usize),
        // With this, a program could cut the loader off from the driver's objects.
        b"clIcdSetPlatformDispatchDataKHR" => Some(0),
        _ => None,
    }
}

pub unsafe extern "system-unwind" fn clGetExtensionFunctionAddress(name: usize) -> usize {
    if name == 0 {
        return 0;
    }
    // SAFETY: the program's promise that the name is a C string.
    let name = unsafe { CStr::from_ptr(name as *const c_char) };
    let bytes = name.to_bytes();
    // Another loader that finds this one in a manifest must not take it for a driver.
    if let Some(address) = own(bytes).or(bytes.starts_with(b"clIcd").then_some(0)) {
        return address;
    }
    // Two drivers may share a suffix. One with no suffix is asked last, for any name.
    let platforms = &machine().platforms;
    for platform in platforms {
        if platform.suffix.last() == bytes.last()
            && bytes.ends_with(&platform.suffix)
            && let address @ 1.. = platform.driver.extension(name)
        {
            return address;
        }
    }
    let others = platforms.iter().filter(|platform| platform.suffix.is_empty());
    others.map(|platform| platform.driver.extension(name)).find(|address| *address != 0).unwrap_or(0)
}

pub unsafe extern "system-unwind" fn clGetExtensionFunctionAddressForPlatform(
    platform: usize,
    name: usize,
) -> usize {
    if name == 0 {
        return 0;
    }
    // SAFETY: the program's promise that the name is a C string, and the platform NULL or an object.
    unsafe {
        let (platform, text) = (router::or_default(platform), CStr::from_ptr(name as *const c_char));
        own(text.to_bytes()).unwrap_or_else(|| {
            match router::target(
                Function::clGetExtensionFunctionAddressForPlatform,
                Object::Platform,
                platform,
            ) {
                Ok(target) => entries::clGetExtensionFunctionAddressForPlatform::call(target, platform, name),
                // A driver from before OpenCL 1.2 has only the function without a platform.
                Err(_) => Owner::of(platform)
                    .and_then(|owner| owner.driver)
                    .map_or(0, |driver| driver.extension(text)),
            }
        })
    }
}
