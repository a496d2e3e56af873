//! Shared virtual memory.

use super::prelude::*;
use super::{buffers, transfers};

/// `clSVMAlloc` fails with NULL, and has no status.
const NO_STATUS: &[i32] = &[CL_SUCCESS];

pub const RULES: &[Rule] = &[
    Rule(&[clSVMAlloc], NO_STATUS, buffers::bad_size),
    Rule(&[clSVMAlloc], NO_STATUS, bad_alignment),
    Rule(&[clSVMAlloc], NO_STATUS, buffers::clashing_flags),
    Rule(&[clSVMAlloc], NO_STATUS, bad_flags),
    Rule(&[clEnqueueSVMMap], &[CL_INVALID_VALUE], transfers::nothing_to_move),
    Rule(&[clEnqueueSVMMemcpy], &[CL_MEM_COPY_OVERLAP], overlap),
];

fn bad_alignment(f: &Failure) -> Option<String> {
    let alignment = f.get(Param::alignment)?;
    (alignment.count_ones() > 1).then(|| format!("alignment {alignment} is not a power of two"))
}

fn bad_flags(f: &Failure) -> Option<String> {
    let given = f.get(Param::flags)?;
    let for_buffers = given & (CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR);
    if for_buffers != 0 {
        return Some(format!("SVM cannot have {}", flags(Group::MemFlags, for_buffers)));
    } else if given & (CL_MEM_SVM_ATOMICS | CL_MEM_SVM_FINE_GRAIN_BUFFER) == CL_MEM_SVM_ATOMICS {
        return Some("CL_MEM_SVM_ATOMICS needs CL_MEM_SVM_FINE_GRAIN_BUFFER too".into());
    }
    let needs = [
        (CL_MEM_SVM_FINE_GRAIN_BUFFER, CL_DEVICE_SVM_FINE_GRAIN_BUFFER),
        (CL_MEM_SVM_ATOMICS, CL_DEVICE_SVM_ATOMICS),
    ];
    f.devices()?.into_iter().find_map(|device| {
        let has = device.number(CL_DEVICE_SVM_CAPABILITIES)?;
        let (flag, _) = needs.into_iter().find(|(flag, needed)| given & flag != 0 && has & needed == 0)?;
        Some(format!("{device} does not support {}", flags(Group::MemFlags, flag)))
    })
}

fn overlap(f: &Failure) -> Option<String> {
    let (distance, size) = (f.get(Param::src_ptr)?.abs_diff(f.get(Param::dst_ptr)?), f.get(Param::size)?);
    (distance < size).then(|| format!("src_ptr and dst_ptr are {distance} bytes apart, and size is {size}"))
}
