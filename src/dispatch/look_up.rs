//! Extension functions by name.
//!
//! Each function here has the signature and the safety contract of the OpenCL function that it is named after.
#![allow(non_snake_case)]

use super::router::{self, Owner};
use super::{exports, thunks};
use crate::api::{F, Object, constants::*, query};
use crate::os::memory::{LOWEST_ADDRESS, first_word};
use crate::startup::{self, machine};
use std::ffi::{CStr, c_char};

/// # Safety
/// As for any query.
unsafe extern "C" fn clGetICDLoaderInfoOCLICD(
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
            report = startup::report::json().unwrap_or_default();
            &report
        }
        _ => return CL_INVALID_VALUE,
    };
    // SAFETY: the program's promise about its buffer.
    unsafe { query::give_bytes(answer.as_bytes(), capacity, value, size_ret) }
}

/// The loader's own answer: an export, for an extension that has a slot, since it works for every platform.
#[inline(always)]
fn own(name: &[u8]) -> Option<usize> {
    const fn is_extension(index: usize) -> bool {
        matches!(&F::ALL[index].row().export, Some(export) if !export.is_core)
    }
    macro_rules! find_extension {
        ($($name:ident $facts:tt $params:tt -> $result:expr;)*) => {
            $(if const { is_extension(F::$name as usize) } && name == stringify!($name).as_bytes() {
                return Some(exports::export_of(F::$name));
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

pub unsafe extern "C-unwind" fn clGetExtensionFunctionAddress(name: usize) -> usize {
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

#[inline(always)]
pub unsafe extern "C-unwind" fn clGetExtensionFunctionAddressForPlatform(
    platform: usize,
    name: usize,
) -> usize {
    #[cold]
    unsafe extern "C-unwind" fn in_full(platform: usize, name: usize) -> usize {
        let platform = router::or_default(platform);
        // SAFETY: as below.
        unsafe {
            match router::target(F::clGetExtensionFunctionAddressForPlatform, Object::Platform, platform) {
                Ok(target) => thunks::clGetExtensionFunctionAddressForPlatform::call(target, platform, name),
                // A driver from before OpenCL 1.2 has only the function without a platform.
                Err(_) => Owner::of(platform)
                    .and_then(|owner| owner.driver)
                    .map_or(0, |driver| driver.extension(CStr::from_ptr(name as *const c_char))),
            }
        }
    }
    if name == 0 {
        return 0;
    }
    // SAFETY: the program's promise that the name is a C string, and the platform NULL or an object.
    unsafe {
        match own(CStr::from_ptr(name as *const c_char).to_bytes()) {
            Some(address) => address,
            None if platform < LOWEST_ADDRESS => in_full(platform, name),
            None => jump_by_key!(first_word(platform)
                => clGetExtensionFunctionAddressForPlatform(platform: usize, name: usize), or in_full),
        }
    }
}
