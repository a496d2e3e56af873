//! The two calls that a device selection changes.
//!
//! Each has the signature and the safety contract of the OpenCL function that it is named after.
#![allow(non_snake_case)]

use super::{contexts, router};
use crate::api::{F, constants::*, query};
use crate::os::published::Chain;
use crate::startup::{Device, machine};

const TYPES: u64 =
    CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_ACCELERATOR | CL_DEVICE_TYPE_CUSTOM;
const MASK: u64 = TYPES | CL_DEVICE_TYPE_DEFAULT;

/// One platform's selected devices, for each set of types. `CL_DEVICE_TYPE_ALL` has the place of the empty set.
struct Answers {
    platform: usize,
    by_types: [Box<[usize]>; MASK as usize + 1],
}

/// The listed platforms, in chains by their handles.
static PLATFORMS: [Chain<Answers>; 256] = [const { Chain::new() }; 256];

#[inline(always)]
fn chain(platform: usize) -> &'static Chain<Answers> {
    &PLATFORMS[(platform as u32).wrapping_mul(0x61c8_8647) as usize >> 24]
}

/// Works out every answer, if `CLMUX_DEVICES` is set. The first of a platform's devices is its default.
pub fn prepare() {
    let Some(devices) = &machine().devices else { return };
    for platform in machine().handles.iter().copied() {
        let answer = |wanted: usize| {
            let fits = |(index, device): &(usize, &Device)| match wanted as u64 {
                0 => device.is_in_all || *index == 0,
                wanted => {
                    device.device_type & wanted & TYPES != 0
                        || (*index == 0 && wanted & CL_DEVICE_TYPE_DEFAULT != 0)
                }
            };
            let own = devices.iter().filter(|device| device.platform.handle == platform);
            own.enumerate().filter(fits).map(|(_, device)| device.handle).collect()
        };
        chain(platform).push(Answers { platform, by_types: std::array::from_fn(answer) });
    }
}

/// The entry that replaces the router's for `function`, if `CLMUX_DEVICES` is set.
pub fn entry_of(function: F) -> Option<usize> {
    machine().devices.as_ref()?;
    match function {
        F::clGetDeviceIDs => Some(clGetDeviceIDs as *const () as usize),
        F::clCreateContextFromType => Some(clCreateContextFromType as *const () as usize),
        _ => None,
    }
}

/// The selected devices of one platform that have a type in `wanted`.
#[inline(always)]
fn devices(platform: usize, wanted: u64) -> Result<&'static [usize], i32> {
    let answers =
        chain(platform).iter_own().find(|answers| answers.platform == platform).ok_or(CL_INVALID_PLATFORM)?;
    match wanted & MASK {
        0 => Err(CL_INVALID_DEVICE_TYPE),
        _ if wanted == CL_DEVICE_TYPE_ALL => Ok(&answers.by_types[0]),
        types => Ok(&answers.by_types[types as usize]),
    }
}

unsafe extern "C-unwind" fn clGetDeviceIDs(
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

unsafe extern "C-unwind" fn clCreateContextFromType(
    properties: usize,
    wanted: u64,
    notify: usize,
    data: usize,
    errcode: usize,
) -> usize {
    #[cold]
    unsafe extern "C-unwind" fn in_full(
        properties: usize,
        wanted: u64,
        notify: usize,
        data: usize,
        errcode: usize,
    ) -> usize {
        // SAFETY: as below.
        unsafe {
            let context = contexts::with_platform(properties, |platform, properties| {
                match devices(platform.handle, wanted)? {
                    [] => Err(CL_DEVICE_NOT_FOUND),
                    found => Ok(contexts::clCreateContext(
                        properties,
                        found.len(),
                        found.as_ptr() as usize,
                        notify,
                        data,
                        errcode,
                    )),
                }
            });
            contexts::created(context, errcode)
        }
    }
    // SAFETY: the program's promise about its properties and `errcode_ret`; the devices are the driver's own.
    unsafe {
        if let Some(platform) = contexts::named_first(properties)
            && let Ok(found @ [_, ..]) = devices(platform, wanted)
        {
            return contexts::create_on(
                Some(platform),
                [properties, found.len(), found.as_ptr() as usize, notify, data, errcode],
            );
        }
        in_full(properties, wanted, notify, data, errcode)
    }
}
