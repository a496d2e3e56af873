//! Setting a kernel's arguments.

use super::prelude::*;
use crate::api::Type;
use crate::observe::model;
use crate::observers::signature::{AddressSpace, Parameter, parameters};

const SET: &[Function] = &[clSetKernelArg];
const WRONG_VALUE: &[i32] = &[CL_INVALID_ARG_VALUE, CL_INVALID_MEM_OBJECT, CL_INVALID_SAMPLER];

pub const RULES: &[Rule] = &[
    Rule(
        &[clSetKernelArg, clSetKernelArgSVMPointer, clGetKernelArgInfo],
        &[CL_INVALID_ARG_INDEX],
        no_such_argument,
    ),
    Rule(SET, &[CL_INVALID_ARG_SIZE], wrong_size),
    Rule(SET, WRONG_VALUE, null_or_not),
    Rule(SET, WRONG_VALUE, wrong_object),
    Rule(SET, &[CL_INVALID_ARG_VALUE], wrong_access),
    Rule(&[clSetKernelArgSVMPointer], &[CL_INVALID_ARG_VALUE], takes_no_address),
];

#[derive(Clone, Copy, PartialEq)]
enum Takes {
    LocalMemory,
    Buffer,
    Image,
    Sampler,
    Value,
}

/// As `argument 2 (float factor) of "scale"`, or less where that is not known.
pub fn argument(f: &Failure, kernel: Item, index: usize) -> String {
    let declared = parameters(f, *kernel).and_then(|all| Some(format!(" ({})", all.get(index)?)));
    let title = kernel.known().and_then(|known| known.title);
    let kernel = title.map_or(kernel.to_string(), |title| format!("\"{}\"", Shown(title)));
    format!("argument {index}{} of {kernel}", declared.unwrap_or_default())
}

/// The parameter that the call sets, what it takes, and what it is called.
fn target(f: &Failure) -> Option<(Parameter, Takes, String)> {
    let (kernel, index) = (f.first()?, f.get(Param::arg_index)? as usize);
    let parameter = *parameters(f, *kernel)?.get(index)?;
    let takes = match parameter.address_space {
        AddressSpace::Local => Takes::LocalMemory,
        _ if parameter.type_name.ends_with('*') => Takes::Buffer,
        _ if parameter.type_name == "sampler_t" => Takes::Sampler,
        AddressSpace::Global if parameter.type_name.starts_with("image") => Takes::Image,
        AddressSpace::Private if parameter.numeric.is_some() => Takes::Value,
        _ => return None,
    };
    Some((parameter, takes, argument(f, kernel, index)))
}

fn no_such_argument(f: &Failure) -> Option<String> {
    let (kernel, index) = (f.first()?, f.get(Param::arg_index)?);
    let count = kernel.number(CL_KERNEL_NUM_ARGS).filter(|count| *count <= index)?;
    Some(format!("there is no argument {index}: {kernel} has {}, counted from 0", counted(count, "argument")))
}

fn wrong_size(f: &Failure) -> Option<String> {
    let ((parameter, takes, argument), given) = (target(f)?, f.get(Param::arg_size)? as usize);
    let (size, what) = match takes {
        Takes::LocalMemory => {
            return (given == 0)
                .then(|| format!("{argument} takes the size of its local memory, but arg_size is 0"));
        }
        Takes::Buffer | Takes::Image => (size_of::<usize>(), ", the size of a cl_mem"),
        Takes::Sampler => (size_of::<usize>(), ", the size of a cl_sampler"),
        Takes::Value => (parameter.numeric?.size(), ""),
    };
    (given != size)
        .then(|| format!("{argument} takes {}{what}, but arg_size is {given}", counted(size as u64, "byte")))
}

fn null_or_not(f: &Failure) -> Option<String> {
    let (_, takes, argument) = target(f)?;
    match (takes, f.get(Param::arg_value)?) {
        (Takes::LocalMemory, 1..) => Some(format!("{argument} takes only a size, so arg_value must be NULL")),
        (Takes::Image | Takes::Sampler | Takes::Value, 0) => {
            Some(format!("{argument} needs a value, but arg_value is NULL"))
        }
        _ => None,
    }
}

fn handle(f: &Failure) -> Option<u64> {
    Type::Pointer.values(f.behind(Param::arg_value)?).next()
}

fn wrong_object(f: &Failure) -> Option<String> {
    let (_, takes, argument) = target(f)?;
    let (wanted, noun) = match takes {
        Takes::Buffer => ("a", "buffer"),
        Takes::Image => ("an", "image"),
        Takes::Sampler => ("a", "sampler"),
        _ => return None,
    };
    let find = |handle: u64| model::find(f.thread, handle as usize).filter(|known| known.is_surely_alive());
    let (address, handle) = (f.get(Param::arg_value)?, handle(f)?);
    let found = match (find(handle), find(address)) {
        (Some(known), _) if ["mem", noun].contains(&known.id.noun().text()) => return None,
        (Some(known), _) => format!("points at {}", known.name()),
        (None, Some(known)) => {
            format!("is {} itself, and not the address of a variable that holds it", known.name())
        }
        _ if handle == 0 && takes != Takes::Buffer => "points at NULL".into(),
        _ => return None,
    };
    Some(format!("{argument} takes {wanted} {noun}, but arg_value {found}"))
}

fn wrong_access(f: &Failure) -> Option<String> {
    let (parameter, _, argument) = target(f).filter(|target| target.1 == Takes::Image)?;
    let image = f.item_at(handle(f)?, Object::Mem)?;
    let (verb, bar) =
        if parameter.is_const { ("read", CL_MEM_WRITE_ONLY) } else { ("written", CL_MEM_READ_ONLY) };
    (image.number(CL_MEM_FLAGS)? & bar != 0)
        .then(|| format!("{argument} is {verb}, but {image} is {}", flags(Group::MemFlags, bar)))
}

fn takes_no_address(f: &Failure) -> Option<String> {
    let (_, takes, argument) = target(f)?;
    (takes != Takes::Buffer).then(|| format!("{argument} is not a global or constant pointer"))
}
