//! The few calls whose first argument is not the object that decides the driver.
//!
//! Each has the signature and the safety contract of the OpenCL function that it is named after.
#![allow(non_snake_case)]

use super::router::{self, Owner};
use super::thunks;
use crate::api::{F, Object, constants::*, query};
use crate::driver::Platform;
use crate::startup::machine;

pub use super::look_up::{clGetExtensionFunctionAddress, clGetExtensionFunctionAddressForPlatform};

#[inline]
pub unsafe extern "C-unwind" fn clGetPlatformIDs(capacity: usize, list: usize, count_ret: usize) -> usize {
    let handles = machine().platforms.iter().map(|platform| platform.handle);
    // SAFETY: the program's promise about its list and count.
    unsafe {
        query::give_handles(handles, capacity as u32, list, count_ret, CL_PLATFORM_NOT_FOUND_KHR) as usize
    }
}

/// The specification makes this a no-op, since nothing names a driver.
#[inline]
pub unsafe extern "C-unwind" fn clUnloadCompiler() -> usize {
    CL_SUCCESS as usize
}

#[inline]
pub unsafe extern "C-unwind" fn clWaitForEvents(count: usize, list: usize) -> usize {
    #[cold]
    unsafe extern "C-unwind" fn uncached(count: usize, list: usize, first: usize) -> usize {
        // SAFETY: as below.
        match unsafe { router::target(F::clWaitForEvents, Object::Event, first) } {
            // SAFETY: as below.
            Ok(target) => unsafe { thunks::clWaitForEvents::call(target, count, list) },
            Err(status) => status as usize,
        }
    }
    if count as u32 == 0 || list == 0 {
        return CL_INVALID_VALUE as usize;
    }
    // SAFETY: the program's promise that the list has `count` events.
    unsafe {
        let first = (list as *const usize).read_unaligned();
        match router::cached(F::clWaitForEvents, first) {
            Some(target) => thunks::clWaitForEvents::call(target, count, list),
            None => uncached(count, list, first),
        }
    }
}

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
#[inline(always)]
pub unsafe fn with_platform(
    properties: usize,
    call: impl FnOnce(&'static Platform, usize) -> Result<usize, i32>,
) -> Result<usize, i32> {
    // SAFETY: the caller's promise.
    let named = unsafe { named_platform(properties) }?;
    let platform = named.or(machine().default).ok_or(CL_INVALID_PLATFORM)?;
    // A driver with several platforms would otherwise pick one itself.
    let mut completed = Vec::new();
    if named.is_none() && platform.has_siblings {
        // SAFETY: the caller's promise.
        completed.extend(unsafe { pairs(properties) }.flatten().chain([
            CL_CONTEXT_PLATFORM as usize,
            platform.handle,
            0,
        ]));
    }
    call(platform, if completed.is_empty() { properties } else { completed.as_ptr() as usize })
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
                    F::clGetDeviceInfo,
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

#[inline]
pub unsafe extern "C-unwind" fn clCreateContext(
    properties: usize,
    count: usize,
    devices: usize,
    notify: usize,
    data: usize,
    errcode: usize,
) -> usize {
    // SAFETY: the program's promise about its properties, its devices and `errcode_ret`.
    unsafe {
        let target = named_platform(properties).and_then(|named| {
            if count as u32 == 0 || devices == 0 {
                return Err(CL_INVALID_VALUE);
            }
            let device = |index: usize| (devices as *const usize).add(index).read_unaligned();
            let target = router::target(F::clCreateContext, Object::Device, device(0))?;
            let is_own = |named: &Platform| {
                !named.has_siblings && named.table == (device(0) as *const usize).read_unaligned()
            };
            let is_plain = count as u32 == 1 && named.is_none_or(is_own);
            if is_plain || is_one_platform(named, (0..count as u32 as usize).map(device)) {
                Ok(target)
            } else {
                Err(CL_INVALID_DEVICE)
            }
        });
        match target {
            Ok(target) => {
                thunks::clCreateContext::call(target, properties, count, devices, notify, data, errcode)
            }
            Err(status) => created(Err(status), errcode),
        }
    }
}

#[inline]
pub unsafe extern "C-unwind" fn clCreateContextFromType(
    properties: usize,
    device_type: u64,
    notify: usize,
    data: usize,
    errcode: usize,
) -> usize {
    // SAFETY: the program's promise about its properties and `errcode_ret`; a listed platform is an object.
    unsafe {
        let context = with_platform(properties, |platform, properties| {
            let target = router::target(F::clCreateContextFromType, Object::Platform, platform.handle)?;
            Ok(thunks::clCreateContextFromType::call(target, properties, device_type, notify, data, errcode))
        });
        created(context, errcode)
    }
}

#[inline]
pub unsafe extern "C-unwind" fn clGetGLContextInfoKHR(
    properties: usize,
    name: usize,
    size: usize,
    value: usize,
    size_ret: usize,
) -> usize {
    // SAFETY: the program's promise about its arguments; a listed platform is an object.
    let status = unsafe {
        with_platform(properties, |platform, properties| {
            let target = router::target(F::clGetGLContextInfoKHR, Object::Platform, platform.handle)?;
            Ok(thunks::clGetGLContextInfoKHR::call(target, properties, name, size, value, size_ret))
        })
    };
    status.unwrap_or_else(|status| status as usize)
}
