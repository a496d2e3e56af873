//! Kernels, their arguments, and the memory that a launch can reach.

use super::device::text;
use super::memory::{Shape, pointer_into};
use super::object::{Detail, Object};
use crate::api::{Function::*, Object as Kind, Type, constants::*};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::CString;
use std::rc::Rc;

#[derive(Clone)]
pub enum Argument {
    /// With the shared memory into which it points.
    Value(Vec<u8>, Vec<Rc<Object>>),
    /// Local memory of this size, or a NULL buffer.
    Empty(u64),
    /// A memory object or a sampler.
    Object(Rc<Object>),
    /// Shared memory, and an offset into it.
    Pointer(Rc<Object>, u64),
}

pub struct Kernel {
    pub name: Rc<str>,
    pub arguments: RefCell<BTreeMap<u32, Argument>>,
    /// The shared memory that the program has said it reaches through pointers in memory.
    pub indirect: RefCell<Vec<Rc<Object>>>,
    parameters: RefCell<BTreeMap<u32, Parameter>>,
}

/// What a kernel declares. Where the driver does not say, the names are empty and it counts as written.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Parameter {
    pub name: String,
    #[serde(rename = "type")]
    pub type_name: String,
    #[serde(skip)]
    pub is_read_only: bool,
    #[serde(skip)]
    is_memory: bool,
}

/// A piece of memory that a kernel has been given.
#[derive(Clone)]
pub struct Use {
    pub kernel: Rc<Object>,
    pub argument: Option<u32>,
    pub memory: Rc<Object>,
}

impl Kernel {
    pub fn new(name: &str) -> Self {
        let (arguments, indirect, parameters) = Default::default();
        Self { name: name.into(), arguments, indirect, parameters }
    }
}

pub fn create(program: &Rc<Object>, name: &str) -> Result<Rc<Object>> {
    assert_eq!(program.kind(), Kind::Program);
    let c_name = CString::new(name)?;
    // SAFETY: the program is live, and the name is a C string.
    unsafe { program.make(clCreateKernel, &[c_name.as_ptr() as u64], Detail::Kernel(Kernel::new(name))) }
}

pub fn set(object: &Object, index: u32, argument: Argument) -> Result<()> {
    let (kernel, word) = (object.kernel().context("it is not a kernel")?, Type::Pointer.size());
    let argument = match argument {
        // The program's handles may have had either size.
        Argument::Value(bytes, _) if matches!(bytes.len(), 4 | 8) && is_memory(object, index) => {
            let is_null = bytes.iter().all(|byte| *byte == 0);
            ensure!(is_null, "it gives a kernel memory that has been released, or is not in the recording");
            Argument::Empty(word as u64)
        }
        other => other,
    };
    // SAFETY: each size is that of its value. A driver that names the kernel's parameters is given no number as a handle.
    unsafe {
        let set = |size: usize, value: *const u8| {
            object.call(clSetKernelArg, &[index.into(), size as u64, value as u64])
        };
        match &argument {
            Argument::Value(bytes, _) => set(bytes.len(), bytes.as_ptr())?,
            Argument::Empty(size) => set(*size as usize, std::ptr::null())?,
            Argument::Object(value) => set(word, [value.handle() as usize].as_ptr().cast())?,
            Argument::Pointer(shared, offset) => {
                let is_intel = matches!(shared.shape(), Shape::Shared { is_intel: true, .. });
                let function =
                    if is_intel { clSetKernelArgMemPointerINTEL } else { clSetKernelArgSVMPointer };
                object.call(function, &[index.into(), pointer_into(shared, *offset, 0)?])?
            }
        };
    }
    kernel.arguments.borrow_mut().insert(index, argument);
    Ok(())
}

fn is_memory(object: &Object, index: u32) -> bool {
    let known = object.kernel().and_then(|kernel| Some(kernel.parameters.borrow().get(&index)?.is_memory));
    known.unwrap_or_else(|| parameter(object, index).is_memory)
}

pub fn parameter(object: &Object, index: u32) -> Parameter {
    let Some(kernel) = object.kernel() else { return Parameter::default() };
    // SAFETY: the kernel is live.
    let ask = |name: u32| unsafe {
        object.device().ask(clGetKernelArgInfo, &[object.handle(), index.into(), name.into()])
    };
    let number = |name, of: Type| of.values(&ask(name).unwrap_or_default()).next().unwrap_or(0);
    let describe = || Parameter {
        name: text(ask(CL_KERNEL_ARG_NAME)),
        type_name: text(ask(CL_KERNEL_ARG_TYPE_NAME)),
        is_memory: [CL_KERNEL_ARG_ADDRESS_GLOBAL, CL_KERNEL_ARG_ADDRESS_CONSTANT]
            .contains(&(number(CL_KERNEL_ARG_ADDRESS_QUALIFIER, Type::Uint) as u32)),
        is_read_only: number(CL_KERNEL_ARG_TYPE_QUALIFIER, Type::Ulong) & CL_KERNEL_ARG_TYPE_CONST != 0
            || number(CL_KERNEL_ARG_ADDRESS_QUALIFIER, Type::Uint)
                == u64::from(CL_KERNEL_ARG_ADDRESS_CONSTANT)
            || number(CL_KERNEL_ARG_ACCESS_QUALIFIER, Type::Uint)
                == u64::from(CL_KERNEL_ARG_ACCESS_READ_ONLY),
    };
    kernel.parameters.borrow_mut().entry(index).or_insert_with(describe).clone()
}

/// The memory that a kernel has now, in an order that is the same on every driver.
pub fn uses(object: &Rc<Object>) -> Vec<Use> {
    let Some(kernel) = object.kernel() else { return Vec::new() };
    let (arguments, indirect) = (kernel.arguments.borrow(), kernel.indirect.borrow());
    let direct = arguments.iter().flat_map(|(index, argument)| {
        let objects = match argument {
            Argument::Value(_, reached) => reached,
            Argument::Empty(_) => &[][..],
            Argument::Object(object) | Argument::Pointer(object, _) => std::slice::from_ref(object),
        };
        objects.iter().map(|object| (Some(*index), object))
    });
    direct
        .chain(indirect.iter().map(|memory| (None, memory)))
        .filter(|(_, memory)| memory.shape().size() != 0)
        .map(|(argument, memory)| Use { kernel: object.clone(), argument, memory: memory.clone() })
        .collect()
}

impl Use {
    pub fn kernel_name(&self) -> Rc<str> {
        self.kernel.kernel().map(|kernel| kernel.name.clone()).unwrap_or_default()
    }

    pub fn program_hash(&self) -> u64 {
        self.kernel
            .parent(Kind::Program)
            .and_then(|object| object.program())
            .map_or(0, |program| program.hash)
    }

    pub fn parameter(&self) -> Parameter {
        self.argument.map(|index| parameter(&self.kernel, index)).unwrap_or_default()
    }
}
