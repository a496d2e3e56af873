//! Finding platforms and devices, making contexts, and partitioning.

use super::prelude::*;
use crate::registry::machine;

const BY_TYPE: &[Function] = &[clGetDeviceIDs, clCreateContextFromType];

pub const RULES: &[Rule] = &[
    Rule(CORE, &[CL_PLATFORM_NOT_FOUND_KHR, CL_INVALID_PLATFORM], no_platform),
    Rule(&[clCreateContext, clCreateContextFromType], &[CL_INVALID_PLATFORM], bad_platform_property),
    Rule(&[clCreateContext, clCreateContextFromType], &[CL_INVALID_PROPERTY], not_a_boolean),
    Rule(&[clGetPlatformIDs, clGetDeviceIDs], &[CL_INVALID_VALUE], nowhere_to_answer),
    Rule(&[clCreateContext], &[CL_DEVICE_NOT_AVAILABLE], not_available),
    Rule(BY_TYPE, &[CL_INVALID_DEVICE_TYPE, CL_DEVICE_NOT_FOUND], no_type),
    Rule(BY_TYPE, &[CL_DEVICE_NOT_FOUND], no_such_device),
    Rule(&[clCreateSubDevices], &[CL_INVALID_VALUE], unsupported_partition),
    Rule(
        &[clCreateSubDevices],
        &[CL_INVALID_VALUE, CL_INVALID_DEVICE_PARTITION_COUNT, CL_DEVICE_PARTITION_FAILED],
        too_many_units,
    ),
    Rule(&[clCreateSubDevices], &[CL_INVALID_VALUE], no_room_for_parts),
];

fn no_platform(_: &Failure) -> Option<String> {
    machine().platforms.is_empty().then(|| "no driver has given a platform; `clmux doctor` says why".into())
}

fn bad_platform_property(f: &Failure) -> Option<String> {
    match f.property(CL_CONTEXT_PLATFORM)? as usize {
        0 => Some("the value of CL_CONTEXT_PLATFORM is NULL".into()),
        handle if machine().loaded.iter().any(|platform| platform.handle == handle) => None,
        handle => Some(format!("the value of CL_CONTEXT_PLATFORM, {handle:#x}, is not a platform")),
    }
}

fn not_a_boolean(f: &Failure) -> Option<String> {
    let value = f.property(CL_CONTEXT_INTEROP_USER_SYNC).filter(|value| *value > 1)?;
    Some(format!("the value of CL_CONTEXT_INTEROP_USER_SYNC is {value:#x}, and must be CL_TRUE or CL_FALSE"))
}

fn nowhere_to_answer(f: &Failure) -> Option<String> {
    let (list, address) = f.any_of(&[Param::platforms, Param::devices])?;
    let (counter, count_address) = f.any_of(&[Param::num_platforms, Param::num_devices])?;
    match (address, count_address, f.get(Param::num_entries)?) {
        (0, 0, _) => Some(format!("{} and {} are both NULL", list.text(), counter.text())),
        (1.., _, 0) => Some(format!("{} is given, but num_entries is 0", list.text())),
        _ => None,
    }
}

fn not_available(f: &Failure) -> Option<String> {
    let device = f
        .objects(Param::devices, Object::Device)
        .find(|device| device.number(CL_DEVICE_AVAILABLE) == Some(0))?;
    Some(format!("CL_DEVICE_AVAILABLE is false for {device}"))
}

fn no_type(f: &Failure) -> Option<String> {
    let wanted = f.get(Param::device_type)?;
    let undefined = undefined_bits(Group::DeviceType, wanted);
    let is_bad = undefined == wanted || (undefined != 0 && f.status() == CL_INVALID_DEVICE_TYPE);
    (is_bad && wanted != CL_DEVICE_TYPE_ALL).then(|| format!("{wanted:#x} is not a type of device"))
}

fn no_such_device(f: &Failure) -> Option<String> {
    let (platform, wanted) =
        (f.platform().filter(|_| f.may_ask())?, f.get(Param::device_type)? & !CL_DEVICE_TYPE_DEFAULT);
    let types: Vec<u64> =
        platform.devices(CL_DEVICE_TYPE_ALL).into_iter().map(|device| platform.describe(device).1).collect();
    let (title, present) =
        (Shown(&platform.name), types.iter().fold(0, |all, one| all | one) & !CL_DEVICE_TYPE_DEFAULT);
    if types.is_empty() {
        Some(format!("the platform \"{title}\" has no devices; `clmux doctor` says why"))
    } else if wanted != 0 && present & wanted == 0 {
        let [wanted, present] = [wanted, present].map(|types| flags(Group::DeviceType, types));
        Some(format!(
            "the platform \"{title}\" has no device of type {}, only {present}",
            wanted.replace(" and ", " or ")
        ))
    } else if wanted == 0 && machine().devices.is_none() {
        Some(format!("{ALLOWED}: the platform \"{title}\" has devices, so one must be its default"))
    } else {
        machine()
            .devices
            .as_ref()
            .map(|_| format!("the platform \"{title}\" has such a device, but CLMUX_DEVICES leaves it out"))
    }
}

/// The way to partition, and its numbers.
fn partition(f: &Failure) -> Option<(u64, Vec<u64>)> {
    f.properties()?.into_iter().next()
}

fn unsupported_partition(f: &Failure) -> Option<String> {
    let (device, (way, _)) = (f.first()?, partition(f)?);
    let ways = device.sizes(CL_DEVICE_PARTITION_PROPERTIES)?;
    (!ways.contains(&way)).then(|| {
        let ways = listed(ways.into_iter().filter(|way| *way != 0).map(name));
        format!("{device} cannot be partitioned with {}; its ways are {ways}", name(way))
    })
}

fn too_many_units(f: &Failure) -> Option<String> {
    let (device, (way, counts)) = (f.first()?, partition(f)?);
    let (asked, units) =
        (counts.into_iter().map(u128::from).sum::<u128>(), device.number(CL_DEVICE_MAX_COMPUTE_UNITS)?);
    let is_counted =
        [CL_DEVICE_PARTITION_EQUALLY, CL_DEVICE_PARTITION_BY_COUNTS].map(u64::from).contains(&way);
    (is_counted && !(1..=units.into()).contains(&asked))
        .then(|| format!("the partition asks for {asked} compute units, and {device} has {units}"))
}

fn no_room_for_parts(f: &Failure) -> Option<String> {
    let (way, counts) = partition(f)?;
    let parts = match u32::try_from(way).ok()? {
        CL_DEVICE_PARTITION_EQUALLY => f.limit(CL_DEVICE_MAX_COMPUTE_UNITS)?.checked_div(*counts.first()?)?,
        CL_DEVICE_PARTITION_BY_COUNTS => counts.len() as u64,
        _ => return None,
    };
    let room = f.get(Param::num_devices)?;
    (f.get(Param::out_devices)? != 0 && room < parts)
        .then(|| format!("the partition makes {}, but num_devices is {room}", counted(parts, "device")))
}
