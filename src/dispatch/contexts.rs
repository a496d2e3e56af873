//! The calls that are routed by a context's properties or devices.
//!
//! Each has the signature and the safety contract of the OpenCL function that it is named after.
#![allow(non_snake_case)]

use super::router::{self, Owner};
use super::{cache, thunks};
use crate::api::{F, Object, constants::*, query};
use crate::driver::{Platform, table::Cell};
use crate::os::memory::{LOWEST_ADDRESS, first_word};
use crate::startup::machine;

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

/// The platform that a property list names first, as nearly all do. It may be anything.
///
/// # Safety
/// As for `pairs`.
#[inline(always)]
pub unsafe fn named_first(properties: usize) -> Option<usize> {
    // SAFETY: the caller's promise; a key is followed by its value.
    unsafe {
        (properties != 0 && first_word(properties) == CL_CONTEXT_PLATFORM as usize)
            .then(|| first_word(properties + size_of::<usize>()))
    }
}

/// The key for a context on a named platform with a device that has this table. Only a listed platform gets into
/// these functions' caches, and only with its own table, so a hit shows that the arguments are sound.
#[inline(always)]
fn pair_key(platform: usize, table: usize) -> usize {
    (!platform).rotate_left(usize::BITS / 2) ^ table
}

/// Remembers a listed platform's function, unless start-up goes on and a selection may yet hide the platform.
fn remember(function: F, key: usize, cell: Cell) {
    if machine().is_final {
        cache::of(function).remember(key, cell);
    }
}

/// The platform's function, which is remembered under its handle.
fn target_of(function: F, platform: &Platform) -> Result<usize, i32> {
    // SAFETY: a listed platform is an object.
    let (_, cell) = unsafe { router::decide(function, Object::Platform, platform.handle) }?;
    remember(function, platform.handle, cell);
    Ok(cell.target())
}

#[cold]
unsafe extern "C-unwind" fn create_in_full(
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
            let (_, cell) = router::decide(F::clCreateContext, Object::Device, device(0))?;
            if (named.is_some() || count as u32 > 1)
                && !is_one_platform(named, (0..count as u32 as usize).map(device))
            {
                return Err(CL_INVALID_DEVICE);
            }
            match named {
                Some(named) if !named.has_siblings && named.table == first_word(device(0)) => {
                    remember(F::clCreateContext, pair_key(named.handle, named.table), cell)
                }
                None if properties == 0 => _ = router::target(F::clCreateContext, Object::Device, device(0)),
                _ => {}
            }
            Ok(thunks::clCreateContext::call(
                cell.target(),
                properties,
                count,
                devices,
                notify,
                data,
                errcode,
            ))
        });
        created(context, errcode)
    }
}

/// `clCreateContext`, where all of the devices are objects, and belong with the first. `named` is from `named_first`.
#[inline(always)]
pub unsafe fn create_on(
    named: Option<usize>,
    [properties, count, devices, notify, data, errcode]: [usize; 6],
) -> usize {
    // SAFETY: the caller's promise.
    unsafe {
        let table = first_word(first_word(devices));
        jump_by_key!(named.map_or(table, |platform| pair_key(platform, table))
            => clCreateContext(properties: usize, count: usize, devices: usize, notify: usize, data: usize, errcode: usize),
            or create_in_full)
    }
}

#[inline(always)]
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
        if count as u32 == 1 && devices != 0 && first_word(devices) >= LOWEST_ADDRESS {
            let named = named_first(properties);
            if named.is_some() || properties == 0 {
                return create_on(named, [properties, count, devices, notify, data, errcode]);
            }
        }
        create_in_full(properties, count, devices, notify, data, errcode)
    }
}

#[inline(always)]
pub unsafe extern "C-unwind" fn clCreateContextFromType(
    properties: usize,
    device_type: u64,
    notify: usize,
    data: usize,
    errcode: usize,
) -> usize {
    #[cold]
    unsafe extern "C-unwind" fn in_full(
        properties: usize,
        device_type: u64,
        notify: usize,
        data: usize,
        errcode: usize,
    ) -> usize {
        // SAFETY: as below.
        unsafe {
            let context = with_platform(properties, |platform, properties| {
                let target = target_of(F::clCreateContextFromType, platform)?;
                let mut spare = CL_SUCCESS;
                let status = if errcode == 0 { &raw mut spare } else { errcode as *mut i32 };
                // With a named platform there is no second try, so the driver gets the program's own NULL.
                let given = if named_platform(properties)?.is_some() { errcode } else { status as usize };
                match thunks::clCreateContextFromType::call(
                    target,
                    properties,
                    device_type,
                    notify,
                    data,
                    given,
                ) {
                    0 => Err(status.read_unaligned()),
                    context => Ok(context),
                }
            });
            created(context, errcode)
        }
    }
    // SAFETY: the program's promise about its properties and `errcode_ret`.
    unsafe {
        let Some(platform) = named_first(properties) else {
            return in_full(properties, device_type, notify, data, errcode);
        };
        jump_by_key!(platform
            => clCreateContextFromType(properties: usize, device_type: u64, notify: usize, data: usize, errcode: usize),
            or in_full)
    }
}

#[inline(always)]
pub unsafe extern "C-unwind" fn clGetGLContextInfoKHR(
    properties: usize,
    name: usize,
    size: usize,
    value: usize,
    size_ret: usize,
) -> usize {
    #[cold]
    unsafe extern "C-unwind" fn in_full(
        properties: usize,
        name: usize,
        size: usize,
        value: usize,
        size_ret: usize,
    ) -> usize {
        // SAFETY: as below.
        let status = unsafe {
            with_platform(properties, |platform, properties| {
                let target = target_of(F::clGetGLContextInfoKHR, platform)?;
                Ok(thunks::clGetGLContextInfoKHR::call(target, properties, name, size, value, size_ret))
            })
        };
        status.unwrap_or_else(|status| status as usize)
    }
    // SAFETY: the program's promise about its arguments.
    unsafe {
        let Some(platform) = named_first(properties) else {
            return in_full(properties, name, size, value, size_ret);
        };
        jump_by_key!(platform
            => clGetGLContextInfoKHR(properties: usize, name: usize, size: usize, value: usize, size_ret: usize),
            or in_full)
    }
}
