//! Reading, writing, copying, filling, mapping and migrating.

use super::prelude::*;
use crate::observe::model::{Link, memory};

const LINEAR: &[Function] = &[
    clEnqueueReadBuffer,
    clEnqueueWriteBuffer,
    clEnqueueCopyBuffer,
    clEnqueueFillBuffer,
    clEnqueueMapBuffer,
];

pub const RULES: &[Rule] = &[
    Rule(CORE, &[CL_INVALID_MEM_OBJECT], wrong_kind_of_memory),
    Rule(CORE, &[CL_INVALID_OPERATION], barred_to_host),
    Rule(&[clEnqueueFillBuffer, clEnqueueSVMMemFill], &[CL_INVALID_VALUE], bad_pattern),
    Rule(LINEAR, &[CL_INVALID_VALUE], range_outside),
    Rule(&[clEnqueueMapBuffer, clEnqueueMapImage, clEnqueueSVMMap], &[CL_INVALID_VALUE], bad_map_flags),
    Rule(LINEAR, &[CL_INVALID_VALUE], nothing_to_move),
    Rule(&[clEnqueueCopyBuffer], &[CL_MEM_COPY_OVERLAP], overlap),
    Rule(&[clEnqueueUnmapMemObject], &[CL_INVALID_VALUE], not_mapped),
    Rule(&[clEnqueueUnmapMemObject], &[CL_INVALID_VALUE], mapped_elsewhere),
    Rule(&[clEnqueueMigrateMemObjects, clEnqueueSVMMigrateMem], &[CL_INVALID_VALUE], bad_migration_flags),
];

/// Says so if these bytes are not all within a buffer.
pub fn outside(buffer: Item, start: u128, length: u128) -> Option<String> {
    let (size, end) = (buffer.number(CL_MEM_SIZE)?, start.checked_add(length)?);
    (end > size.into()).then(|| format!("bytes {start}..{end} lie outside {buffer}, which has {size}"))
}

fn wrong_kind_of_memory(f: &Failure) -> Option<String> {
    f.function().row().params.iter().find_map(|param| {
        let memory = f.item_at(f.get(param.name)?, Object::Mem)?;
        let name = param.name.text();
        let (wanted, types) = match () {
            _ if name.ends_with("buffer") => ("a buffer", CL_MEM_OBJECT_BUFFER..=CL_MEM_OBJECT_BUFFER),
            _ if name.ends_with("image") => {
                ("an image", CL_MEM_OBJECT_IMAGE2D..=CL_MEM_OBJECT_IMAGE1D_BUFFER)
            }
            _ if name == "pipe" => ("a pipe", CL_MEM_OBJECT_PIPE..=CL_MEM_OBJECT_PIPE),
            _ => return None,
        };
        (!types.contains(&(memory.number(CL_MEM_TYPE)? as u32))).then(|| format!("{memory} is not {wanted}"))
    })
}

fn barred_to_host(f: &Failure) -> Option<String> {
    let access = match f.any_of(&[Param::blocking_read, Param::blocking_write, Param::map_flags])? {
        (Param::blocking_read, _) => CL_MAP_READ,
        (Param::blocking_write, _) => CL_MAP_WRITE,
        (_, bits) => bits,
    };
    let memory = f.object(Param::buffer).or_else(|| f.object(Param::image))?;
    let given = memory.number(CL_MEM_FLAGS)?;
    let bars = [
        ("read", CL_MAP_READ, CL_MEM_HOST_WRITE_ONLY),
        ("write", CL_MAP_WRITE | CL_MAP_WRITE_INVALIDATE_REGION, CL_MEM_HOST_READ_ONLY),
    ];
    bars.into_iter().find_map(|(verb, asked, bar)| {
        let bar = given & (bar | CL_MEM_HOST_NO_ACCESS);
        (access & asked != 0 && bar != 0)
            .then(|| format!("{memory} is {}, so the host cannot {verb} it", flags(Group::MemFlags, bar)))
    })
}

fn bad_pattern(f: &Failure) -> Option<String> {
    let pattern = f.get(Param::pattern_size)?;
    if !pattern.is_power_of_two() || pattern > 128 {
        return Some(format!("pattern_size is {pattern}, and must be a power of two up to 128"));
    }
    [Param::offset, Param::svm_ptr, Param::size].into_iter().find_map(|param| {
        let value = f.get(param).filter(|value| value % pattern != 0)?;
        let value = if param == Param::svm_ptr { format!("{value:#x}") } else { value.to_string() };
        Some(format!("{} {value} is not a multiple of pattern_size {pattern}", param.text()))
    })
}

fn range_outside(f: &Failure) -> Option<String> {
    let sides = [
        (Param::buffer, Param::offset),
        (Param::src_buffer, Param::src_offset),
        (Param::dst_buffer, Param::dst_offset),
    ];
    sides.into_iter().find_map(|(which, start)| {
        outside(f.object(which)?, f.get(start)?.into(), f.get(Param::size)?.into())
    })
}

fn bad_map_flags(f: &Failure) -> Option<String> {
    let (_, bits) = f.any_of(&[Param::map_flags, Param::flags])?;
    match undefined_bits(Group::MapFlags, bits) {
        0 => (bits > CL_MAP_WRITE_INVALIDATE_REGION)
            .then(|| "CL_MAP_WRITE_INVALIDATE_REGION goes with no other flag".into()),
        undefined => Some(format!("the bits {undefined:#x} are not flags of a mapping")),
    }
}

pub fn nothing_to_move(f: &Failure) -> Option<String> {
    (f.get(Param::size)? == 0).then(|| "size is 0, which this driver does not accept".into())
}

/// The buffer whose storage this one has, and where in that it starts.
pub fn storage(buffer: Item) -> Option<(Link, u128)> {
    memory::extent(buffer.known()?.link()).map(|(whole, bytes)| (whole, bytes.start.into()))
}

fn overlap(f: &Failure) -> Option<String> {
    let side = |which, place| {
        storage(f.object(which)?)
            .zip(f.get(place))
            .map(|((whole, start), offset)| (whole, start + u128::from(offset)))
    };
    let ((whole, from), (other, to)) =
        (side(Param::src_buffer, Param::src_offset)?, side(Param::dst_buffer, Param::dst_offset)?);
    let size = u128::from(f.get(Param::size)?);
    (whole.id == other.id && from.abs_diff(to) < size)
        .then(|| format!("bytes {from}..{} and {to}..{} of {} overlap", from + size, to + size, whole.id))
}

fn not_mapped(f: &Failure) -> Option<String> {
    let memory = f.object(Param::memobj)?;
    (memory.number(CL_MEM_MAP_COUNT)? == 0).then(|| format!("{memory} is not mapped"))
}

fn mapped_elsewhere(f: &Failure) -> Option<String> {
    let (object, given) = (f.known(Param::memobj)?, f.get(Param::mapped_ptr)? as usize);
    let mappings = memory::mappings_of(memory::extent(object.link())?.0).into_iter();
    let places: Vec<_> =
        mappings.filter(|one| one.object == Some(object.id)).map(|one| one.address).collect();
    (!places.is_empty() && !places.contains(&given)).then(|| {
        let places = listed(places.iter().map(|place| format!("{place:#x}")));
        format!("mapped_ptr is {given:#x}, but {} is mapped at {places}", object.name())
    })
}

fn bad_migration_flags(f: &Failure) -> Option<String> {
    let bits = undefined_bits(Group::MemMigrationFlags, f.get(Param::flags)?);
    (bits != 0).then(|| format!("the bits {bits:#x} are not flags of a migration"))
}
