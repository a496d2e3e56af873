//! The calls that are routed by a context's properties or devices.
//!
//! Each has the signature and the safety contract of the OpenCL function that it is named after.
#![allow(non_snake_case)]

use super::entries;
use super::router::{self, Owner};
use crate::api::{Function, Object, constants::*, query};
use crate::driver::Platform;
use crate::registry::machine;
use crate::sys::memory::first_word;

/// The keys and values of a context's property list.
///
/// # Safety
/// `properties` is NULL or such a list.
#[inline]
unsafe fn pairs(properties: usize) -> impl Iterator<Item = [usize; 2]> {
    // SAFETY: the caller's promise; a value is read only after a key that is not the end.
    let word = move |index: usize| unsafe { (properties as *const usize).add(index).read_unaligned() };
    (0..)
        .step_by(2)
        .take_while(move |at| properties != 0 && word(*at) != 0)
        .map(move |at| [word(at), word(at + 1)])
}

/// The platform that a property list names, if it names one.
///
/// # Safety
/// As for `pairs`.
#[inline]
pub unsafe fn named_platform(properties: usize) -> Result<Option<&'static Platform>, i32> {
    // SAFETY: the caller's promise.
    let named = unsafe { pairs(properties) }.find(|[key, _]| *key == CL_CONTEXT_PLATFORM as usize);
    named.map(|[_, handle]| machine().platform(handle).ok_or(CL_INVALID_PLATFORM)).transpose()
}

/// Runs `call` with the platform that `properties` stand for, and the list to hand to its driver.
///
/// # Safety
/// As for `pairs`.
pub unsafe fn with_platform(
    properties: usize,
    call: impl Fn(&'static Platform, usize) -> Result<usize, i32>,
) -> Result<usize, i32> {
    // SAFETY: the caller's promise.
    let named = unsafe { named_platform(properties) }?;
    let platform = named.or(machine().default).ok_or(CL_INVALID_PLATFORM)?;
    // The program's own list goes first, since queries hand it back. But a driver with several platforms
    // would pick one itself, and NVIDIA's picks none.
    match (named.is_some() || !platform.has_siblings).then(|| call(platform, properties)) {
        Some(result) if named.is_some() || result != Err(CL_INVALID_PLATFORM) => result,
        _ => {
            // SAFETY: the caller's promise.
            let completed: Vec<usize> = unsafe { pairs(properties) }
                .flatten()
                .chain([CL_CONTEXT_PLATFORM as usize, platform.handle, 0])
                .collect();
            call(platform, completed.as_ptr() as usize)
        }
    }
}

/// The word that a creating call returns.
///
/// # Safety
/// `errcode` is NULL or writable.
#[inline]
pub unsafe fn created(result: Result<usize, i32>, errcode: usize) -> usize {
    result.unwrap_or_else(|status| {
        if errcode != 0 {
            // SAFETY: the caller's promise.
            unsafe { (errcode as *mut i32).write_unaligned(status) };
        }
        0
    })
}

/// Whether all of `devices`, and `named` if there is one, can belong to one platform.
///
/// # Safety
/// Each device is NULL or an object.
#[cold]
unsafe fn is_one_platform(named: Option<&'static Platform>, devices: impl Iterator<Item = usize>) -> bool {
    let (mut platform, mut driver) =
        (named.map(|named| named.handle), named.map(|named| std::ptr::from_ref(named.driver)));
    for device in devices {
        // SAFETY: the caller's promise.
        let Some(owner) = (unsafe { Owner::of(device) }) else { return false };
        let ask = |[size, value, ret]: [u64; 3]| {
            // SAFETY: the device is an object, and `number` passes a valid buffer.
            unsafe {
                router::route(
                    Function::clGetDeviceInfo,
                    &[device as u64, CL_DEVICE_PLATFORM.into(), size, value, ret],
                )
            }
        };
        // A table settles the platform unless siblings share it. What cannot be told is left to the driver.
        let sole = owner.platform.filter(|own| !own.has_siblings).map(|own| own.handle);
        let own =
            sole.or_else(|| query::number(ask).ok().filter(|handle| machine().platform(*handle).is_some()));
        let own_driver = owner.driver.map(std::ptr::from_ref);
        let is_other = match (platform, own) {
            (Some(platform), Some(own)) => platform != own,
            _ => driver.zip(own_driver).is_some_and(|(driver, own)| driver != own),
        };
        if is_other {
            return false;
        }
        (platform, driver) = (platform.or(own), driver.or(own_driver));
    }
    true
}

fn target_of(function: Function, platform: &Platform) -> Result<usize, i32> {
    // SAFETY: a listed platform is an object.
    unsafe { router::target(function, Object::Platform, platform.handle) }
}

pub unsafe extern "system-unwind" fn clCreateContext(
    properties: usize,
    count: usize,
    devices: usize,
    notify: usize,
    data: usize,
    errcode: usize,
) -> usize {
    // SAFETY: the program's promise about its properties, its devices and `errcode_ret`.
    unsafe {
        let context = named_platform(properties).and_then(|named| {
            if count as u32 == 0 || devices == 0 {
                return Err(CL_INVALID_VALUE);
            }
            let device = |index: usize| first_word(devices + index * size_of::<usize>());
            let target = router::target(Function::clCreateContext, Object::Device, device(0))?;
            let mut all = (0..count as u32 as usize).map(device);
            let is_plain = match named {
                Some(named) => {
                    !named.has_siblings && all.clone().all(|device| router::has_table(device, named.table))
                }
                None => all.len() == 1,
            };
            if !is_plain && !is_one_platform(named, &mut all) {
                return Err(CL_INVALID_DEVICE);
            }
            Ok(entries::clCreateContext::call(target, properties, count, devices, notify, data, errcode))
        });
        created(context, errcode)
    }
}

/// Lets `create` make a context, with the address of a status, and gives that status if there is none.
///
/// # Safety
/// `errcode` is NULL or writable.
pub unsafe fn attempt(errcode: usize, create: impl FnOnce(usize) -> usize) -> Result<usize, i32> {
    let mut own = CL_SUCCESS;
    let status = if errcode == 0 { &raw mut own } else { errcode as *mut i32 };
    match create(status as usize) {
        // SAFETY: the caller's promise.
        0 => Err(unsafe { status.read_unaligned() }),
        context => Ok(context),
    }
}

pub unsafe extern "system-unwind" fn clCreateContextFromType(
    properties: usize,
    device_type: u64,
    notify: usize,
    data: usize,
    errcode: usize,
) -> usize {
    // SAFETY: the program's promise about its properties and `errcode_ret`.
    unsafe {
        let context = with_platform(properties, |platform, list| {
            let target = target_of(Function::clCreateContextFromType, platform)?;
            let create = |status| {
                entries::clCreateContextFromType::call(target, list, device_type, notify, data, status)
            };
            // The status is needed only to decide on a second try, which a named platform never gets.
            if named_platform(properties)?.is_some() { Ok(create(errcode)) } else { attempt(errcode, create) }
        });
        created(context, errcode)
    }
}

pub unsafe extern "system-unwind" fn clGetGLContextInfoKHR(
    properties: usize,
    name: usize,
    size: usize,
    value: usize,
    size_ret: usize,
) -> usize {
    // SAFETY: the program's promise about its arguments.
    let status = unsafe {
        with_platform(properties, |platform, properties| {
            let target = target_of(Function::clGetGLContextInfoKHR, platform)?;
            Ok(entries::clGetGLContextInfoKHR::call(target, properties, name, size, value, size_ret))
        })
    };
    status.unwrap_or_else(|status| status as usize)
}
