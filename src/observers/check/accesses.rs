//! Which bytes of which memory a command reads and writes.

use crate::api::{Arguments, Function, Kind, Object, Param, Type, constants::*};
use crate::observe::Call;
use crate::observe::host::Rows;
use crate::observe::model::memory::{self, Allocation, Effect};
use crate::observe::model::{Argument, Link, State};
use crate::observers::signature;
use clmux_views::names::Noun;
use std::fmt;

/// An image's pixels are numbered as if its rows, slices and levels lay this far apart.
const PIXEL_PITCHES: [u64; 3] = [1 << 28, 1 << 44, 1 << 58];

/// What owns the bytes.
#[derive(Clone, Copy)]
pub enum Memory {
    /// The outermost memory object.
    Object(Link),
    Allocation(Allocation),
}

impl Memory {
    /// Whether its areas count pixels instead of bytes.
    pub fn is_image(&self) -> bool {
        matches!(self, Self::Object(object) if object.id.noun() == Noun::IMAGE)
    }
}

impl PartialEq for Memory {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Object(one), Self::Object(other)) => one.id == other.id,
            (Self::Allocation(one), Self::Allocation(other)) => one.number == other.number,
            _ => false,
        }
    }
}

impl fmt::Display for Memory {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Object(object) => object.id.fmt(out),
            Self::Allocation(allocation) => allocation.fmt(out),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Read,
    Write,
    /// A mapping for writing, or a kernel's parameter that is not known to be `const`.
    Either,
}

/// How the command names the memory.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Param(Param),
    /// A kernel's argument, by its index.
    Argument(usize),
}

#[derive(Clone, Copy)]
pub struct Access {
    pub memory: Memory,
    /// The object that the program has named, which may be a part of `memory`.
    pub object: Option<Link>,
    /// It counts from the start of `memory`.
    pub area: Rows,
    /// Whether the command touches all of `area`. A kernel may touch any part of it, or none.
    pub is_exact: bool,
    pub mode: Mode,
    pub role: Role,
}

impl Access {
    pub fn may_overlap(&self, other: &Self) -> bool {
        self.memory == other.memory && self.area.overlaps(&other.area)
    }

    /// An access to any part of a memory object.
    fn to_object(object: Link, mode: Mode, role: Role) -> Option<Self> {
        let noun = object.id.noun();
        let (outermost, bytes) =
            memory::extent(object).filter(|_| noun.object() == Object::Mem && noun != Noun::PIPE)?;
        let memory = Memory::Object(outermost);
        let area = Rows::of_bytes(if memory.is_image() { 0..u64::MAX } else { bytes });
        Some(Self { memory, object: Some(object), area, is_exact: false, mode, role })
    }

    /// An access to `size` bytes at an address, or to any part of the allocation there.
    fn to_address(address: u64, size: Option<u64>, mode: Mode, role: Role) -> Option<Self> {
        let allocation = memory::has_any_been_allocated()
            .then(|| memory::allocation_at(address as usize))?
            .filter(|found| !found.is_freed)?;
        let start = address - allocation.address as u64;
        let bytes = size.map_or(0..allocation.size as u64, |size| start..start.saturating_add(size));
        let (memory, area) = (Memory::Allocation(allocation), Rows::of_bytes(bytes));
        Some(Self { memory, object: None, area, is_exact: size.is_some(), mode, role })
    }
}

/// What the command in `call` touches. It is for an observer's `before`, so the driver may yet reject the numbers.
///
/// Command buffers, native kernels and memory that a kernel reaches through a stored pointer are not covered.
pub fn of(call: &Call) -> Vec<Access> {
    match call.function() {
        Function::clEnqueueNDRangeKernel | Function::clEnqueueTask => of_launch(call).unwrap_or_default(),
        _ if call.plan().effect == Some(Effect::Unmap) => of_unmap(call).into_iter().collect(),
        _ if call.plan().moves_data => {
            (1..call.words().len()).filter_map(|at| of_parameter(call, at)).collect()
        }
        _ => Vec::new(),
    }
}

fn of_launch(call: &Call) -> Option<Vec<Access>> {
    // Since OpenCL 2.1 a launch may be empty.
    let is_empty = call.get(Param::global_work_size) == Some(0)
        || call
            .behind(Param::global_work_size)
            .is_some_and(|sizes| Type::Size.values(sizes).any(|size| size == 0));
    let kernel = call.known(Param::kernel).filter(|_| !is_empty)?;
    let parameters = kernel.parameters.or_else(|| {
        signature::parameters(call, call.revive(kernel)?)?;
        call.known(Param::kernel)?.parameters
    });
    let arguments = kernel.with(|entry| match &entry.state {
        State::Kernel { arguments, .. } => arguments.clone(),
        _ => Vec::new(),
    })?;
    let access = |(index, argument)| {
        let parameter = parameters.and_then(|all| all.get(index));
        let mode = if parameter.is_some_and(|declared: &signature::Parameter| declared.is_const) {
            Mode::Read
        } else {
            Mode::Either
        };
        match argument {
            // A number can have the value of a handle.
            _ if parameter.is_some_and(|declared| declared.numeric.is_some()) => None,
            Argument::Object(object) => Access::to_object(object, mode, Role::Argument(index)),
            Argument::Pointer(address) => {
                Access::to_address(address as u64, None, mode, Role::Argument(index))
            }
            _ => None,
        }
    };
    Some(arguments.into_iter().enumerate().filter_map(access).collect())
}

/// The end of a mapping for writing is when the host's bytes arrive.
fn of_unmap(call: &Call) -> Option<Access> {
    let address = call.get(Param::mapped_ptr).or(call.get(Param::svm_ptr))?;
    let whole = match call.known(Param::memobj) {
        Some(object) => Access::to_object(object.link(), Mode::Write, Role::Param(Param::memobj))?,
        None => Access::to_address(address, None, Mode::Write, Role::Param(Param::svm_ptr))?,
    };
    let mut mappings = match whole.memory {
        Memory::Object(outermost) => memory::mappings_of(outermost),
        Memory::Allocation(allocation) => memory::mappings_at(allocation.address),
    };
    let object = whole.object.map(|object| object.id);
    mappings.retain(|mapping| (mapping.object, mapping.address as u64) == (object, address));
    let mapping = mappings.iter().find(|mapping| mapping.is_for_writing)?;
    Some(match mapping.bytes.clone() {
        Some(bytes) if mappings.len() == 1 => Access { area: Rows::of_bytes(bytes), is_exact: true, ..whole },
        _ => whole,
    })
}

fn of_parameter(call: &Call, at: usize) -> Option<Access> {
    use Param::*;
    let param = call.function().row().params[at].name;
    let mode = match (param, call.get(map_flags).or(call.get(flags))) {
        (src_buffer | src_image | src_ptr, _) => Mode::Read,
        (buffer | image | svm_ptr, Some(bits)) if bits & CL_MAP_WRITE_INVALIDATE_REGION != 0 => Mode::Write,
        (buffer | image | svm_ptr, Some(bits)) if bits & CL_MAP_WRITE != 0 => Mode::Either,
        (buffer | image | svm_ptr, Some(_)) => Mode::Read,
        (buffer | image, None) if call.get(blocking_read).is_some() => Mode::Read,
        (ptr, _) if matches!(call.kind(at), Kind::Data(_)) => Mode::Read,
        (buffer | image | svm_ptr | ptr | dst_buffer | dst_image | dst_ptr, _) => Mode::Write,
        _ => return None,
    };
    if matches!(param, ptr | src_ptr | dst_ptr | svm_ptr) {
        return Access::to_address(call.words()[at], call.get(size), mode, Role::Param(param));
    }
    let whole = Access::to_object(call.known(param)?.link(), mode, Role::Param(param))?;
    Some(area_of(call, param, &whole).map_or(whole, |area| Access { area, is_exact: true, ..whole }))
}

/// The part of a memory object that a transfer touches, where that is known.
fn area_of(call: &Call, param: Param, whole: &Access) -> Option<Rows> {
    use Param::*;
    let [start, corner, row, slice] = match param {
        src_buffer | src_image => [src_offset, src_origin, src_row_pitch, src_slice_pitch],
        dst_buffer | dst_image => [dst_offset, dst_origin, dst_row_pitch, dst_slice_pitch],
        buffer => [offset, buffer_origin, buffer_row_pitch, buffer_slice_pitch],
        _ => [offset, origin, row_pitch, slice_pitch],
    };
    let base = whole.area.span().start;
    if matches!(param, image | src_image | dst_image) {
        // Where the pixels lie in a buffer that an image was made from is left open.
        let level = call.list(corner).filter(|_| whole.memory.is_image())?.get(3).copied().unwrap_or(0);
        let [row, slice, apart] = PIXEL_PITCHES;
        Some(
            Rows::new(level.saturating_mul(apart), call.three(region)?, [row, slice])
                .moved_to(call.three(corner)?),
        )
    } else if let Some(start) = call.get(start) {
        let start = base.saturating_add(start);
        Some(Rows::of_bytes(start..start.saturating_add(call.size_of_transfer()?)))
    } else {
        Some(
            Rows::new(base, call.three(region)?, [call.get(row)?, call.get(slice)?])
                .moved_to(call.three(corner)?),
        )
    }
}
