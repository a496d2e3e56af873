//! The names and types of a kernel's parameters: from the driver if it tells, and otherwise from the source.
//!
//! Most drivers tell only after a build with `-cl-kernel-arg-info`. Adding that option would show in the program's queries.

mod source;

pub use clmux_views::parameter::AddressSpace;

use super::trace::Trace;
use crate::api::{Arguments, Function, Param, constants::*, query};
use crate::observe::live::Live;
use crate::observe::{Call, Interest, Observer, model};
use crate::sys::{lock::Lock, published::keep};
use crate::text::Shown;
use clmux_config::modes::View;
use clmux_views::parameter::Numeric;
use std::collections::BTreeMap;

pub type Parameter = clmux_views::parameter::Parameter<'static>;

type Signature = &'static Vec<Parameter>;

/// A parameter as a driver or a source gives it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Declaration {
    name: String,
    type_name: String,
    address_space: AddressSpace,
    is_const: bool,
}

/// Goes with a kernel whose parameters cannot be had.
struct Unknown;

/// Goes with a program: what its source has said, by a kernel's name and the options of the build.
#[derive(Default)]
struct Read(BTreeMap<(Vec<u8>, Vec<u8>), Option<Signature>>);

/// A signature that lasts, and is stored once.
fn lasting(declarations: Vec<Declaration>) -> Option<Signature> {
    static ALL: Lock<BTreeMap<&'static Vec<Declaration>, Signature>> = Lock::new(BTreeMap::new());
    let parameter = |declared: &'static Declaration| Parameter {
        name: &declared.name,
        type_name: &declared.type_name,
        address_space: declared.address_space,
        is_const: declared.is_const,
        numeric: Numeric::named(&declared.type_name)
            .filter(|_| declared.address_space == AddressSpace::Private),
    };
    ALL.with(|all| {
        all.get(&declarations).copied().unwrap_or_else(|| {
            let declarations = keep(declarations);
            *all.entry(declarations).or_insert(keep(declarations.iter().map(parameter).collect()))
        })
    })
}

fn from_driver(kernel: Live, index: u32) -> Option<Declaration> {
    let ask = |name| kernel.ask_about_argument(index, name).ok();
    let text = |name| Some(Shown(query::until_nul(&ask(name)?)).to_string()).filter(|text| !text.is_empty());
    let number = |name| ask(name)?.first_chunk().copied().map(u32::from_ne_bytes);
    let (name, type_name) = (text(CL_KERNEL_ARG_NAME)?, text(CL_KERNEL_ARG_TYPE_NAME)?);
    let address_space = match number(CL_KERNEL_ARG_ADDRESS_QUALIFIER)? {
        CL_KERNEL_ARG_ADDRESS_PRIVATE => AddressSpace::Private,
        CL_KERNEL_ARG_ADDRESS_GLOBAL => AddressSpace::Global,
        CL_KERNEL_ARG_ADDRESS_CONSTANT => AddressSpace::Constant,
        CL_KERNEL_ARG_ADDRESS_LOCAL => AddressSpace::Local,
        _ => return None,
    };
    let is_const = match address_space {
        AddressSpace::Private => false,
        AddressSpace::Constant => true,
        _ if source::is_image(&type_name) => {
            number(CL_KERNEL_ARG_ACCESS_QUALIFIER) == Some(CL_KERNEL_ARG_ACCESS_READ_ONLY)
        }
        _ => ask(CL_KERNEL_ARG_TYPE_QUALIFIER)
            .and_then(|bits| bits.first_chunk().copied())
            .is_some_and(|bits| u64::from_ne_bytes(bits) & CL_KERNEL_ARG_TYPE_CONST != 0),
    };
    Some(Declaration { name, type_name, address_space, is_const })
}

fn from_source(call: &Call, kernel: Live) -> Option<Signature> {
    let program = *kernel.related(CL_KERNEL_PROGRAM).first()?;
    let known = model::find(call.thread, program.handle())?;
    let options = program.related(CL_PROGRAM_DEVICES).into_iter().map(|device| {
        query::until_nul(&program.ask_on(device, CL_PROGRAM_BUILD_OPTIONS).unwrap_or_default()).to_vec()
    });
    let key = (kernel.text(CL_KERNEL_FUNCTION_NAME)?, options.collect::<Vec<_>>().join(&b' '));
    known.with(|entry| entry.attachment::<Read>()?.0.get(&key).copied())?.unwrap_or_else(|| {
        let source = program.text(CL_PROGRAM_SOURCE)?;
        let [source, name, options] = [&source, &key.0, &key.1].map(|text| String::from_utf8_lossy(text));
        let signature = source::declarations(&source, &options, &name).and_then(lasting);
        known.with(|entry| {
            let mut read = entry.detach::<Read>().unwrap_or_default();
            read.0.insert(key, signature);
            entry.attach(*read);
        });
        signature
    })
}

fn work_out(call: &Call, kernel: Live) -> Option<Signature> {
    let count = kernel.number(CL_KERNEL_NUM_ARGS).filter(|count| *count <= model::MAX_ARGUMENTS as u64)?;
    let told = model::owner_of(kernel.handle())?
        .vet(Function::clGetKernelArgInfo)
        .ok()
        .and_then(|_| (0..count as u32).map(|index| from_driver(kernel, index)).collect());
    told.map_or_else(|| from_source(call, kernel), lasting).filter(|found| found.len() as u64 == count)
}

/// A kernel's parameters, if they can be had with certainty. They are worked out once, and never inside a callback.
pub fn parameters(call: &Call, kernel: Live) -> Option<Vec<Parameter>> {
    let known = model::find(call.thread, kernel.handle())?;
    if known.parameters.is_some()
        || call.thread.is_in_callback()
        || known.with(|entry| entry.attachment::<Unknown>().is_some())?
    {
        return known.parameters.cloned();
    }
    let found = work_out(call, kernel);
    known.with(|entry| match found {
        Some(_) => entry.known.parameters = found,
        None => entry.attach(Unknown),
    });
    found.cloned()
}

/// Has a kernel's parameters ready for the records of `clSetKernelArg`.
pub struct Signatures(View);

impl Signatures {
    /// With no trace to suit, it is for all calls.
    pub fn new(trace: Option<&Trace>) -> Option<Self> {
        let Some(trace) = trace else { return Some(Self(View::Calls)) };
        trace.views.records.filter(|_| trace.filter.has_function(Function::clSetKernelArg)).map(Self)
    }
}

impl Observer for Signatures {
    type State = ();

    fn interest(&self, function: Function) -> Interest {
        use Function::*;
        match (function, self.0) {
            (clSetKernelArg, View::Errors) => Interest::Failures,
            (_, View::Errors) => Interest::None,
            (clCreateKernel | clCreateKernelsInProgram | clCloneKernel, _) => Interest::Calls,
            _ => Interest::None,
        }
    }

    fn after(&self, call: &mut Call, _: &mut ()) {
        let listed = call.list(Param::kernels).into_iter().flatten();
        let listed = listed.filter_map(|handle| call.revive(model::find(call.thread, handle as usize)?));
        for kernel in listed.chain(call.made()).chain(call.live(Param::kernel)) {
            parameters(call, kernel);
        }
    }
}
