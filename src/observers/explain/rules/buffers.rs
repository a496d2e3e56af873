//! Making buffers and sub-buffers, and the flags of all memory.

use super::prelude::*;
use super::transfers::outside;
use crate::api::Layout;
use crate::observe::model::memory;

const BUFFERS: &[Function] = &[clCreateBuffer, clCreateBufferWithProperties];
const WITH_FLAGS: &[Function] = &[
    clCreateBuffer,
    clCreateBufferWithProperties,
    clCreateSubBuffer,
    clCreateImage,
    clCreateImageWithProperties,
    clCreateImage2D,
    clCreateImage3D,
    clGetSupportedImageFormats,
];

pub const RULES: &[Rule] = &[
    Rule(WITH_FLAGS, &[CL_INVALID_VALUE], clashing_flags),
    Rule(WITH_FLAGS, &[CL_INVALID_HOST_PTR], host_pointer),
    Rule(BUFFERS, &[CL_INVALID_BUFFER_SIZE], bad_size),
    Rule(BUFFERS, &[CL_INVALID_BUFFER_SIZE], larger_than_svm),
    Rule(&[clCreateSubBuffer], &[CL_INVALID_MEM_OBJECT], nested),
    Rule(&[clCreateSubBuffer], &[CL_INVALID_VALUE], not_a_region),
    Rule(&[clCreateSubBuffer], &[CL_INVALID_BUFFER_SIZE, CL_INVALID_VALUE], empty_region),
    Rule(&[clCreateSubBuffer], &[CL_INVALID_VALUE], region_outside),
    Rule(&[clCreateSubBuffer], &[CL_MISALIGNED_SUB_BUFFER_OFFSET], misaligned),
    Rule(WITH_FLAGS, &[CL_INVALID_VALUE], flags_against_parent),
    Rule(WITH_FLAGS, &[CL_INVALID_VALUE], undefined_flags),
];

const KERNEL_ACCESS: u64 = CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY;
const HOST_ACCESS: u64 = CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS;
const FROM_HOST: u64 = CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR;

pub fn clashing_flags(f: &Failure) -> Option<String> {
    let given = f.get(Param::flags)?;
    let sets = [KERNEL_ACCESS, HOST_ACCESS, FROM_HOST, CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR];
    let clash = sets.into_iter().map(|set| given & set).find(|bits| bits.count_ones() > 1)?;
    Some(format!("{} exclude each other", flags(Group::MemFlags, clash)))
}

fn undefined_flags(f: &Failure) -> Option<String> {
    let bits = undefined_bits(Group::MemFlags, f.get(Param::flags)?);
    (bits != 0).then(|| format!("the bits {bits:#x} are not flags of memory"))
}

fn host_pointer(f: &Failure) -> Option<String> {
    match (f.get(Param::flags)? & FROM_HOST, f.get(Param::host_ptr)?) {
        (0, 1..) => Some(
            "host_ptr is given, but flags has neither CL_MEM_COPY_HOST_PTR nor CL_MEM_USE_HOST_PTR".into(),
        ),
        (bits @ 1.., 0) => Some(format!("flags has {}, but host_ptr is NULL", flags(Group::MemFlags, bits))),
        _ => None,
    }
}

pub fn bad_size(f: &Failure) -> Option<String> {
    match f.get(Param::size)? {
        0 => Some("size is 0".into()),
        size => {
            let most = f.limit(CL_DEVICE_MAX_MEM_ALLOC_SIZE).filter(|most| *most < size)?;
            Some(format!("{size} bytes are more than CL_DEVICE_MAX_MEM_ALLOC_SIZE, which is {most}"))
        }
    }
}

fn larger_than_svm(f: &Failure) -> Option<String> {
    let (address, size) = (f.get(Param::host_ptr)? as usize, f.get(Param::size)? as usize);
    let svm = memory::allocation_at(address).filter(|svm| !svm.is_freed)?;
    let left = svm.size - (address - svm.address);
    (f.get(Param::flags)? & CL_MEM_USE_HOST_PTR != 0 && size > left)
        .then(|| format!("size is {size}, but {svm} has only {left} bytes from host_ptr on"))
}

fn nested(f: &Failure) -> Option<String> {
    let buffer =
        f.first().filter(|buffer| buffer.number(CL_MEM_TYPE) == Some(CL_MEM_OBJECT_BUFFER.into()))?;
    // The driver may have a parent of its own for a buffer, so the program's calls are what counts.
    let parent = buffer.known()?.parent().filter(|parent| parent.object() == Object::Mem)?;
    Some(format!("{buffer} is a sub-buffer itself; make this one from {}", parent.name()))
}

fn not_a_region(f: &Failure) -> Option<String> {
    let given =
        f.get(Param::buffer_create_type).filter(|given| *given != CL_BUFFER_CREATE_TYPE_REGION.into())?;
    Some(format!("buffer_create_type is {}, and must be CL_BUFFER_CREATE_TYPE_REGION", name(given)))
}

fn region(f: &Failure, member: &str) -> Option<u64> {
    Layout::BufferRegion.member(f.behind(Param::buffer_create_info)?, member)
}

fn empty_region(f: &Failure) -> Option<String> {
    (region(f, "size")? == 0).then(|| "the region's size is 0".into())
}

fn region_outside(f: &Failure) -> Option<String> {
    outside(f.first()?, region(f, "origin")?.into(), region(f, "size")?.into())
}

fn misaligned(f: &Failure) -> Option<String> {
    let (origin, alignment) = (region(f, "origin")?, f.limit(CL_DEVICE_MEM_BASE_ADDR_ALIGN)? / 8);
    (origin.checked_rem(alignment)? != 0)
        .then(|| format!("origin {origin} is not a multiple of {alignment} bytes, the device's CL_DEVICE_MEM_BASE_ADDR_ALIGN"))
}

/// A sub-buffer, or an image that is made from other memory, has its parent's storage and at most its rights.
fn flags_against_parent(f: &Failure) -> Option<String> {
    let parent = f.object(Param::buffer).or_else(|| super::images::parent(f))?;
    let (given, parents) = (f.get(Param::flags)?, parent.number(CL_MEM_FLAGS)?);
    let storage = given & (FROM_HOST | CL_MEM_ALLOC_HOST_PTR);
    if storage != 0 {
        return Some(format!(
            "the storage is that of {parent}, so flags cannot have {}",
            flags(Group::MemFlags, storage)
        ));
    }
    let limits = [
        (CL_MEM_WRITE_ONLY, CL_MEM_READ_WRITE | CL_MEM_READ_ONLY),
        (CL_MEM_READ_ONLY, CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY),
        (CL_MEM_HOST_WRITE_ONLY, CL_MEM_HOST_READ_ONLY),
        (CL_MEM_HOST_READ_ONLY, CL_MEM_HOST_WRITE_ONLY),
        (CL_MEM_HOST_NO_ACCESS, CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_WRITE_ONLY),
    ];
    let (limit, barred) =
        limits.into_iter().find(|(limit, barred)| parents & limit != 0 && given & barred != 0)?;
    let [limit, barred] = [limit, given & barred].map(|bits| flags(Group::MemFlags, bits));
    Some(format!("{parent} is {limit}, so flags cannot have {barred}"))
}
