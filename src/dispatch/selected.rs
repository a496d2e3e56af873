//! The two calls that a device selection changes.
//!
//! Each has the signature and the safety contract of the OpenCL function that it is named after.
#![allow(non_snake_case)]

use super::{contexts, router};
use crate::api::{F, constants::*, query};
use crate::startup::machine;

/// The entry that replaces the router's for `function`, if `CLMUX_DEVICES` is set.
pub fn entry_of(function: F) -> Option<usize> {
    machine().devices.as_ref()?;
    match function {
        F::clGetDeviceIDs => Some(clGetDeviceIDs as *const () as usize),
        F::clCreateContextFromType => Some(clCreateContextFromType as *const () as usize),
        _ => None,
    }
}

/// The selected devices of one platform that have a type in `wanted`. The first of them is the default.
#[inline]
fn devices(platform: usize, wanted: u64) -> Result<impl Iterator<Item = usize>, i32> {
    const TYPES: u64 =
        CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_ACCELERATOR | CL_DEVICE_TYPE_CUSTOM;
    if wanted & (TYPES | CL_DEVICE_TYPE_DEFAULT) == 0 {
        return Err(CL_INVALID_DEVICE_TYPE);
    }
    let own = machine().devices.iter().flatten().filter(move |device| device.platform.handle == platform);
    Ok(own.enumerate().filter_map(move |(index, device)| {
        let has_type = if wanted == CL_DEVICE_TYPE_ALL {
            device.is_in_all
        } else {
            device.device_type & wanted & TYPES != 0
        };
        (has_type || (index == 0 && wanted & CL_DEVICE_TYPE_DEFAULT != 0)).then_some(device.handle)
    }))
}

unsafe extern "C-unwind" fn clGetDeviceIDs(
    platform: usize,
    wanted: u64,
    capacity: usize,
    list: usize,
    count_ret: usize,
) -> usize {
    let platform = machine().platform(router::or_default(platform)).ok_or(CL_INVALID_PLATFORM);
    let status = match platform.and_then(|platform| devices(platform.handle, wanted)) {
        // SAFETY: the program's promise about its list and count.
        Ok(found) => unsafe {
            query::give_handles(found, capacity as u32, list, count_ret, CL_DEVICE_NOT_FOUND)
        },
        Err(status) => status,
    };
    status as usize
}

unsafe extern "C-unwind" fn clCreateContextFromType(
    properties: usize,
    wanted: u64,
    notify: usize,
    data: usize,
    errcode: usize,
) -> usize {
    // SAFETY: the program's promise about its properties and `errcode_ret`; the devices are the driver's own.
    unsafe {
        let context = contexts::with_platform(properties, |platform, properties| {
            let devices: Vec<usize> = devices(platform.handle, wanted)?.collect();
            if devices.is_empty() {
                return Err(CL_DEVICE_NOT_FOUND);
            }
            Ok(contexts::clCreateContext(
                properties,
                devices.len(),
                devices.as_ptr() as usize,
                notify,
                data,
                errcode,
            ))
        });
        contexts::created(context, errcode)
    }
}
