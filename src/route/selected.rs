//! The calls that a device selection changes.
//!
//! Each has the signature and the safety contract of the OpenCL function that it is named after.
#![allow(non_snake_case)]

use super::{contexts, router};
use crate::api::{Function, constants::*, query};
use crate::registry::{Device, machine};
use crate::sys::published::Chain;

const TYPES: u64 =
    CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_ACCELERATOR | CL_DEVICE_TYPE_CUSTOM;
const MASK: u64 = TYPES | CL_DEVICE_TYPE_DEFAULT;

/// One platform's selected devices, for each set of types. `CL_DEVICE_TYPE_ALL` has the place of the empty set.
struct Answers {
    platform: usize,
    by_types: Vec<Vec<usize>>,
}

static ANSWERS: Chain<Answers> = Chain::new();

/// Works out every answer, if `CLMUX_DEVICES` is set. The first of a platform's devices is its default.
pub fn prepare() {
    let Some(devices) = &machine().devices else { return };
    for platform in machine().handles.iter().rev().copied() {
        let answer = |wanted: u64| {
            let fits = |(index, device): &(usize, &Device)| match wanted {
                0 => device.is_in_all || *index == 0,
                _ => {
                    device.device_type & wanted & TYPES != 0
                        || (*index == 0 && wanted & CL_DEVICE_TYPE_DEFAULT != 0)
                }
            };
            let own = devices.iter().filter(|device| device.platform.handle == platform);
            own.enumerate().filter(fits).map(|(_, device)| device.handle).collect()
        };
        ANSWERS.push(Answers { platform, by_types: (0..=MASK).map(answer).collect() });
    }
}

/// The entry that replaces the router's for `function`, if `CLMUX_DEVICES` is set.
pub fn entry_of(function: Function) -> Option<usize> {
    machine().devices.as_ref()?;
    match function {
        Function::clGetDeviceIDs => Some(clGetDeviceIDs as *const () as usize),
        Function::clCreateContextFromType => Some(clCreateContextFromType as *const () as usize),
        Function::clGetGLContextInfoKHR => Some(clGetGLContextInfoKHR as *const () as usize),
        _ => None,
    }
}

/// The selected devices of one platform that have a type in `wanted`.
fn devices(platform: usize, wanted: u64) -> Result<&'static [usize], i32> {
    let answers = ANSWERS.iter().find(|answers| answers.platform == platform).ok_or(CL_INVALID_PLATFORM)?;
    match wanted & MASK {
        0 => Err(CL_INVALID_DEVICE_TYPE),
        _ if wanted == CL_DEVICE_TYPE_ALL => Ok(&answers.by_types[0]),
        types => Ok(&answers.by_types[types as usize]),
    }
}

unsafe extern "system-unwind" fn clGetDeviceIDs(
    platform: usize,
    wanted: u64,
    capacity: usize,
    list: usize,
    count_ret: usize,
) -> usize {
    let status = match devices(router::or_default(platform), wanted) {
        // SAFETY: the program's promise about its list and count.
        Ok(found) => unsafe {
            query::give_handles(found, capacity as u32, list, count_ret, CL_DEVICE_NOT_FOUND)
        },
        Err(status) => status,
    };
    status as usize
}

unsafe extern "system-unwind" fn clCreateContextFromType(
    properties: usize,
    wanted: u64,
    notify: usize,
    data: usize,
    errcode: usize,
) -> usize {
    // SAFETY: the program's promise about its properties and `errcode_ret`; the devices are the driver's own.
    unsafe {
        let context = contexts::with_platform(properties, |platform, properties| {
            let create_on = |devices: &[usize]| {
                contexts::attempt(errcode, |status| {
                    contexts::clCreateContext(
                        properties,
                        devices.len(),
                        devices.as_ptr() as usize,
                        notify,
                        data,
                        status,
                    )
                })
            };
            match devices(platform.handle, wanted)? {
                [] => Err(CL_DEVICE_NOT_FOUND),
                // The selection changes nothing here, so the driver chooses as it always does.
                found if found == platform.devices(wanted) => contexts::attempt(errcode, |status| {
                    contexts::clCreateContextFromType(properties, wanted, notify, data, status)
                }),
                // A driver may choose fewer devices than have the type: clvk takes only one for a context.
                found => create_on(found).or_else(|status| match status {
                    CL_INVALID_VALUE | CL_INVALID_DEVICE if found.len() > 1 => create_on(&found[..1]),
                    _ => Err(status),
                }),
            }
        });
        contexts::created(context, errcode)
    }
}

/// Leaves the hidden devices out. With none left the answer is empty, which is how the specification says "no device".
unsafe extern "system-unwind" fn clGetGLContextInfoKHR(
    properties: usize,
    name: usize,
    size: usize,
    value: usize,
    size_ret: usize,
) -> usize {
    // SAFETY: the program's promise about its arguments; `bytes` passes a valid buffer.
    unsafe {
        let ask =
            |size, value, size_ret| contexts::clGetGLContextInfoKHR(properties, name, size, value, size_ret);
        if !matches!(name as u32, CL_CURRENT_DEVICE_FOR_GL_CONTEXT_KHR | CL_DEVICES_FOR_GL_CONTEXT_KHR) {
            return ask(size, value, size_ret);
        }
        let answer = match query::bytes(|[size, value, ret]| ask(size as usize, value as usize, ret as usize))
        {
            Ok(answer) => answer,
            Err(status) => return status as usize,
        };
        let selected = machine().devices.iter().flatten().map(|device| device.handle);
        let shown: Vec<u8> = selected
            .filter(|device| query::words(&answer).any(|found| found == *device))
            .flat_map(usize::to_ne_bytes)
            .collect();
        if shown.is_empty() && value != 0 && size >= size_of::<usize>() {
            // Many programs ask for one device and never look at the size.
            (value as *mut usize).write_unaligned(0);
        }
        query::give_bytes(&shown, size, value, size_ret) as usize
    }
}
