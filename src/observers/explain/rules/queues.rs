//! Making queues.

use super::prelude::*;

const MAKERS: &[Function] = &[clCreateCommandQueue, clCreateCommandQueueWithProperties];
const EITHER: &[i32] = &[CL_INVALID_VALUE, CL_INVALID_QUEUE_PROPERTIES];

pub const RULES: &[Rule] = &[
    Rule(MAKERS, EITHER, undefined),
    Rule(MAKERS, EITHER, incomplete),
    Rule(MAKERS, EITHER, unsupported),
    Rule(MAKERS, EITHER, bad_size),
];

fn bits(f: &Failure) -> Option<u64> {
    if f.function() == clCreateCommandQueue {
        f.get(Param::properties)
    } else {
        f.property(CL_QUEUE_PROPERTIES)
    }
}

fn undefined(f: &Failure) -> Option<String> {
    let bits = undefined_bits(Group::CommandQueueProperties, bits(f)?);
    (bits != 0).then(|| format!("the bits {bits:#x} are not properties of a queue"))
}

fn incomplete(f: &Failure) -> Option<String> {
    let bits = bits(f)?;
    let pairs = [
        (CL_QUEUE_ON_DEVICE_DEFAULT, CL_QUEUE_ON_DEVICE),
        (CL_QUEUE_ON_DEVICE, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE),
    ];
    let (given, needed) =
        pairs.into_iter().find(|(given, needed)| bits & given != 0 && bits & needed == 0)?;
    let [given, needed] = [given, needed].map(|bit| flags(Group::CommandQueueProperties, bit));
    Some(format!("{given} needs {needed} too"))
}

fn unsupported(f: &Failure) -> Option<String> {
    let (bits, device) = (bits(f)?, f.object(Param::device)?);
    let lacking = match bits & CL_QUEUE_ON_DEVICE {
        0 => {
            bits & (CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_PROFILING_ENABLE)
                & !device.number(CL_DEVICE_QUEUE_ON_HOST_PROPERTIES)?
        }
        on_device if device.number(CL_DEVICE_MAX_ON_DEVICE_QUEUES)? == 0 => on_device,
        _ => 0,
    };
    (lacking != 0)
        .then(|| format!("{device} does not support {}", flags(Group::CommandQueueProperties, lacking)))
}

fn bad_size(f: &Failure) -> Option<String> {
    let size = f.property(CL_QUEUE_SIZE)?;
    if bits(f).unwrap_or(0) & CL_QUEUE_ON_DEVICE == 0 {
        return Some("CL_QUEUE_SIZE needs CL_QUEUE_ON_DEVICE".into());
    }
    let most = f.limit(CL_DEVICE_QUEUE_ON_DEVICE_MAX_SIZE).filter(|most| *most < size)?;
    Some(format!("CL_QUEUE_SIZE is {size}, but CL_DEVICE_QUEUE_ON_DEVICE_MAX_SIZE is {most}"))
}
