//! Launching a kernel.

use super::arguments::argument;
use super::prelude::*;
use crate::api::Type;
use crate::observe::model::{self, Argument, State};
use itertools::Itertools;

const LAUNCHES: &[Function] = &[clEnqueueNDRangeKernel, clEnqueueTask];
const RANGE: &[Function] = &[clEnqueueNDRangeKernel];

pub const RULES: &[Rule] = &[
    Rule(LAUNCHES, &[CL_INVALID_KERNEL_ARGS], unset_arguments),
    Rule(RANGE, &[CL_INVALID_WORK_DIMENSION], bad_dimensions),
    Rule(RANGE, &[CL_INVALID_GLOBAL_WORK_SIZE], empty_range),
    Rule(RANGE, &[CL_INVALID_GLOBAL_WORK_SIZE, CL_INVALID_GLOBAL_OFFSET], range_overflows),
    Rule(LAUNCHES, &[CL_INVALID_WORK_GROUP_SIZE], not_as_required),
    Rule(RANGE, &[CL_INVALID_WORK_GROUP_SIZE, CL_INVALID_WORK_ITEM_SIZE], empty_group),
    Rule(RANGE, &[CL_INVALID_WORK_GROUP_SIZE], does_not_divide),
    Rule(RANGE, &[CL_INVALID_WORK_GROUP_SIZE], group_too_large),
    Rule(RANGE, &[CL_INVALID_WORK_ITEM_SIZE], group_too_long),
    Rule(LAUNCHES, &[CL_OUT_OF_RESOURCES], too_much_local_memory),
    Rule(&[clEnqueueNativeKernel], &[CL_INVALID_VALUE], size_against_block),
];

fn unset_arguments(f: &Failure) -> Option<String> {
    let kernel = f.object(Param::kernel)?;
    let (known, count) = (kernel.known()?, kernel.number(CL_KERNEL_NUM_ARGS)? as usize);
    let unset = known.with(|entry| {
        let State::Kernel { arguments } = &entry.state else { return None };
        let is_unset = |index: &usize| matches!(arguments.get(*index), None | Some(Argument::Unset));
        Some((0..count.min(model::MAX_ARGUMENTS)).filter(is_unset).collect_vec())
    })??;
    // A function that we do not see may have set some, but not all of them.
    let (first, others) =
        unset.split_first().filter(|_| unset.len() == 1 || !model::has_unknown_function(known.platform))?;
    let others = match others {
        [] => String::new(),
        [only] => format!(", nor was argument {only}"),
        _ => format!(", nor were arguments {}", listed(others)),
    };
    Some(format!("{} was never set{others}", argument(f, kernel, *first)))
}

fn bad_dimensions(f: &Failure) -> Option<String> {
    let (given, most) = (f.get(Param::work_dim)?, f.limit(CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS)?);
    (!(1..=most).contains(&given)).then(|| format!("work_dim is {given}, and must be from 1 to {most}"))
}

fn empty_range(f: &Failure) -> Option<String> {
    let what = match f.get(Param::global_work_size)? {
        0 => "global_work_size is NULL".into(),
        _ => format!(
            "the global size is 0 in dimension {}",
            f.list(Param::global_work_size)?.iter().position(|size| *size == 0)?
        ),
    };
    Some(match f.version()? {
        version @ Version(21..) => format!("{ALLOWED}: {what}, which in {version} launches nothing"),
        version => format!("{what}, which {version} does not allow"),
    })
}

fn range_overflows(f: &Failure) -> Option<String> {
    let (bits, offsets) =
        (f.limit(CL_DEVICE_ADDRESS_BITS)?.min(64), f.list(Param::global_work_offset).unwrap_or_default());
    f.list(Param::global_work_size)?.into_iter().enumerate().find_map(|(index, size)| {
        let end = u128::from(size) + u128::from(offsets.get(index).copied().unwrap_or(0));
        (end >> bits != 0).then(|| {
            format!("the range ends at {end} in dimension {index}, beyond the device's size_t of {bits} bits")
        })
    })
}

fn not_as_required(f: &Failure) -> Option<String> {
    let kernel = f.object(Param::kernel)?;
    let answer = kernel.ask_on(*f.device()?, CL_KERNEL_COMPILE_WORK_GROUP_SIZE).ok()?;
    let required =
        Some(Type::Size.values(&answer).collect_vec()).filter(|sizes| sizes.len() == 3 && sizes[0] != 0)?;
    let mut local = match f.get(Param::local_work_size) {
        Some(0) => {
            return Some(format!(
                "{kernel} requires the local size {required:?}, which this driver does not choose for NULL; pass it"
            ));
        }
        Some(_) => f.list(Param::local_work_size)?,
        None => Vec::new(),
    };
    local.resize(3, 1);
    (local != required).then(|| format!("{kernel} requires the local size {required:?}, but gets {local:?}"))
}

fn empty_group(f: &Failure) -> Option<String> {
    let index = f.list(Param::local_work_size)?.iter().position(|size| *size == 0)?;
    Some(format!("the local size is 0 in dimension {index}; to let the driver choose, pass NULL"))
}

/// Whether it is certain that the last work-group cannot be smaller than the others.
fn needs_uniform_groups(f: &Failure) -> Option<bool> {
    let version = f.version()?.0;
    if version < 20 || (version >= 30 && f.limit(CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT)? == 0) {
        return Some(true);
    }
    let program = f.object(Param::kernel)?.one(CL_KERNEL_PROGRAM)?;
    let options = program.options()?.to_ascii_lowercase();
    let is_old_language = !options.contains("-cl-std=") || options.contains("-cl-std=cl1.");
    Some(program.has_source()? && (is_old_language || options.contains("-cl-uniform-work-group-size")))
}

fn does_not_divide(f: &Failure) -> Option<String> {
    let pairs = f.list(Param::global_work_size)?.into_iter().zip(f.list(Param::local_work_size)?);
    let (index, (global, local)) =
        pairs.enumerate().find(|(_, (global, local))| global.checked_rem(*local) > Some(0))?;
    let next = global.checked_next_multiple_of(local)?;
    needs_uniform_groups(f)?
        .then(|| format!("local size {local} does not divide global size {global} in dimension {index}; the next multiple is {next}"))
}

fn group_too_large(f: &Failure) -> Option<String> {
    let (kernel, local) = (f.object(Param::kernel)?, f.list(Param::local_work_size)?);
    let items = local.iter().try_fold(1u128, |items, size| items.checked_mul((*size).into()))?;
    let most =
        kernel.number_on(f.device()?, CL_KERNEL_WORK_GROUP_SIZE).filter(|most| items > (*most).into())?;
    Some(format!(
        "local size {local:?} makes {items} work-items, but CL_KERNEL_WORK_GROUP_SIZE of {kernel} is {most}"
    ))
}

fn group_too_long(f: &Failure) -> Option<String> {
    let pairs =
        f.list(Param::local_work_size)?.into_iter().zip(f.device()?.sizes(CL_DEVICE_MAX_WORK_ITEM_SIZES)?);
    let (index, (local, most)) = pairs.enumerate().find(|(_, (local, most))| local > most)?;
    Some(format!(
        "local size {local} in dimension {index} is more than the {most} of CL_DEVICE_MAX_WORK_ITEM_SIZES"
    ))
}

fn too_much_local_memory(f: &Failure) -> Option<String> {
    let kernel = f.object(Param::kernel)?;
    let (needed, most) =
        (kernel.number_on(f.device()?, CL_KERNEL_LOCAL_MEM_SIZE)?, f.limit(CL_DEVICE_LOCAL_MEM_SIZE)?);
    (needed > most).then(|| {
        format!("{kernel} needs {needed} bytes of local memory, but CL_DEVICE_LOCAL_MEM_SIZE is {most}")
    })
}

fn size_against_block(f: &Failure) -> Option<String> {
    match (f.get(Param::args)?, f.get(Param::cb_args)?) {
        (0, size @ 1..) => Some(format!("cb_args is {size}, but args is NULL")),
        (1.., 0) => Some("cb_args is 0, so args must be NULL".into()),
        _ => None,
    }
}
