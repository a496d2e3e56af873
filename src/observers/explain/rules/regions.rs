//! Transfers of rectangles of buffers, and of regions of images.

use super::images::{dimensions, format_in};
use super::prelude::*;
use super::transfers::{outside, storage};

const RECTANGLES: &[Function] = &[clEnqueueReadBufferRect, clEnqueueWriteBufferRect, clEnqueueCopyBufferRect];

pub const RULES: &[Rule] = &[
    Rule(CORE, &[CL_INVALID_VALUE], empty_region),
    Rule(RECTANGLES, &[CL_INVALID_VALUE], bad_pitch),
    Rule(RECTANGLES, &[CL_INVALID_VALUE], rectangle_outside),
    Rule(&[clEnqueueCopyBufferRect], &[CL_INVALID_VALUE], two_pitches_in_one_buffer),
    Rule(&[clEnqueueCopyBufferRect], &[CL_MEM_COPY_OVERLAP], rectangles_overlap),
    Rule(CORE, &[CL_INVALID_VALUE], pixels_outside),
    Rule(
        &[clEnqueueCopyImageToBuffer, clEnqueueCopyBufferToImage],
        &[CL_INVALID_VALUE],
        pixels_outside_buffer,
    ),
    Rule(&[clEnqueueReadImage, clEnqueueWriteImage], &[CL_INVALID_VALUE], bad_host_pitch),
    Rule(&[clEnqueueMapImage], &[CL_INVALID_VALUE], nowhere_for_slice_pitch),
    Rule(&[clEnqueueCopyImage], &[CL_IMAGE_FORMAT_MISMATCH], two_formats),
    Rule(&[clEnqueueCopyImage], &[CL_MEM_COPY_OVERLAP], pixels_overlap),
];

/// The parameters for one end of a rectangle's way: the memory, the origin and the two pitches.
type Side = [Param; 4];

const SOURCE: Side = [Param::src_buffer, Param::src_origin, Param::src_row_pitch, Param::src_slice_pitch];
const TARGET: Side = [Param::dst_buffer, Param::dst_origin, Param::dst_row_pitch, Param::dst_slice_pitch];
const SIDES: [Side; 4] = [
    [Param::buffer, Param::buffer_origin, Param::buffer_row_pitch, Param::buffer_slice_pitch],
    [Param::ptr, Param::host_origin, Param::host_row_pitch, Param::host_slice_pitch],
    SOURCE,
    TARGET,
];

fn empty_region(f: &Failure) -> Option<String> {
    let index = f.triple(Param::region)?.iter().position(|extent| *extent == 0)?;
    Some(format!("region[{index}] is 0; a dimension that is not used takes 1"))
}

/// The bytes from one element to the next in each dimension.
fn pitches(f: &Failure, [.., row, slice]: Side) -> Option<[u128; 3]> {
    let [width, height, _] = f.triple(Param::region)?.map(u128::from);
    let given = |param, default| f.get(param).map(|pitch| if pitch == 0 { default } else { pitch.into() });
    let row = given(row, width)?;
    Some([1, row, given(slice, height * row)?])
}

fn bad_pitch(f: &Failure) -> Option<String> {
    let [width, height, _] = f.triple(Param::region)?.map(u128::from);
    SIDES.into_iter().find_map(|side| {
        let [_, row, slice] = pitches(f, side)?;
        let [.., row_name, slice_name] = side.map(Param::text);
        if row < width {
            return Some(format!("{row_name} {row} is less than region[0], which is {width}"));
        }
        (slice < height * row || slice.checked_rem(row)? != 0).then(|| {
            format!("{slice_name} {slice} must be a multiple of a row's {row} bytes, and hold {height} rows")
        })
    })
}

fn offset(place: [u64; 3], pitches: [u128; 3]) -> Option<u128> {
    place
        .into_iter()
        .zip(pitches)
        .try_fold(0u128, |sum, (index, pitch)| sum.checked_add(pitch.checked_mul(index.into())?))
}

/// Where a rectangle starts, and how far it is from there to its end.
fn span(f: &Failure, side: Side) -> Option<(u128, u128)> {
    let (pitches, last) =
        (pitches(f, side)?, f.triple(Param::region)?.map(|extent| extent.saturating_sub(1)));
    Some((offset(f.triple(side[1])?, pitches)?, offset(last, pitches)?.checked_add(1)?))
}

fn rectangle_outside(f: &Failure) -> Option<String> {
    SIDES.into_iter().find_map(|side| {
        let (start, length) = span(f, side)?;
        Some(format!("the rectangle's {}", outside(f.object(side[0])?, start, length)?))
    })
}

fn two_pitches_in_one_buffer(f: &Failure) -> Option<String> {
    let ([_, row, slice], [_, other_row, other_slice]) = (pitches(f, SOURCE)?, pitches(f, TARGET)?);
    (f.get(Param::src_buffer) == f.get(Param::dst_buffer) && row != other_row && slice != other_slice).then(|| {
        format!("within one buffer the pitches must agree, but rows have {row} and {other_row} bytes, and slices {slice} and {other_slice}")
    })
}

fn rectangles_overlap(f: &Failure) -> Option<String> {
    let start = |side: Side| {
        let (whole, start) = storage(f.object(side[0])?)?;
        Some((whole, start.checked_add(span(f, side)?.0)?))
    };
    let ((whole, from), (other, to)) = (start(SOURCE)?, start(TARGET)?);
    let [_, row, slice] =
        pitches(f, SOURCE).filter(|own| Some(*own) == pitches(f, TARGET) && whole.id == other.id)?;
    // They overlap for certain if the later one starts within the other.
    let (distance, [width, height, depth]) = (from.abs_diff(to), f.triple(Param::region)?.map(u128::from));
    let in_slice = distance.checked_rem(slice)?;
    (distance / slice < depth && in_slice.checked_div(row)? < height && in_slice % row < width)
        .then(|| format!("both rectangles have byte {} of {}", from.max(to), whole.id))
}

/// An image's size in the terms of an origin and a region. One with levels has no single size.
fn extent(image: Item) -> Option<[u64; 3]> {
    let members = dimensions(image.number(CL_MEM_TYPE)? as u32);
    if members.is_empty() || image.number(CL_IMAGE_NUM_MIP_LEVELS).is_some_and(|levels| levels > 1) {
        return None;
    }
    let mut extent = [1; 3];
    for (size, (member, _)) in extent.iter_mut().zip(members) {
        *size = image.number(match *member {
            "width" => CL_IMAGE_WIDTH,
            "height" => CL_IMAGE_HEIGHT,
            "depth" => CL_IMAGE_DEPTH,
            _ => CL_IMAGE_ARRAY_SIZE,
        })?;
    }
    Some(extent)
}

fn pixels_outside(f: &Failure) -> Option<String> {
    let region = f.triple(Param::region)?;
    let sides = [
        (Param::image, Param::origin),
        (Param::src_image, Param::src_origin),
        (Param::dst_image, Param::dst_origin),
    ];
    sides.into_iter().find_map(|(which, start)| {
        let (image, origin) = (f.object(which)?, f.triple(start)?);
        let extent = extent(image)?;
        let end = |index: usize| u128::from(origin[index]) + u128::from(region[index]);
        let index = (0..3).find(|index| end(*index) > extent[*index].into())?;
        let [width, height, depth] = extent;
        Some(format!(
            "pixels {}..{} in dimension {index} lie outside {image}, which is {width} x {height} x {depth}",
            origin[index],
            end(index)
        ))
    })
}

fn pixels_outside_buffer(f: &Failure) -> Option<String> {
    let (pixels, _) = f.any_of(&[Param::src_image, Param::dst_image])?;
    let (bytes, _) = f.any_of(&[Param::src_buffer, Param::dst_buffer])?;
    let (_, start) = f.any_of(&[Param::src_offset, Param::dst_offset])?;
    let pixel = f.object(pixels)?.number(CL_IMAGE_ELEMENT_SIZE)?.into();
    let length = f
        .triple(Param::region)?
        .into_iter()
        .try_fold(pixel, |size: u128, extent| size.checked_mul(extent.into()))?;
    outside(f.object(bytes)?, start.into(), length)
}

fn has_slices(image: Item) -> Option<bool> {
    let kind = image.number(CL_MEM_TYPE)? as u32;
    Some([CL_MEM_OBJECT_IMAGE3D, CL_MEM_OBJECT_IMAGE1D_ARRAY, CL_MEM_OBJECT_IMAGE2D_ARRAY].contains(&kind))
}

fn bad_host_pitch(f: &Failure) -> Option<String> {
    let (image, [width, ..]) = (f.object(Param::image)?, f.triple(Param::region)?);
    let (row_name, row) = f.any_of(&[Param::row_pitch, Param::input_row_pitch])?;
    let (slice_name, slice) = f.any_of(&[Param::slice_pitch, Param::input_slice_pitch])?;
    let needed = width.checked_mul(image.number(CL_IMAGE_ELEMENT_SIZE)?)?;
    if (1..needed).contains(&row) {
        return Some(format!(
            "{} is {row} bytes, but a row of {width} pixels takes {needed}",
            row_name.text()
        ));
    }
    (slice != 0 && !has_slices(image)?)
        .then(|| format!("{} is {slice}, and must be 0 since {image} has no slices", slice_name.text()))
}

fn nowhere_for_slice_pitch(f: &Failure) -> Option<String> {
    let image = f.object(Param::image)?;
    (f.get(Param::image_slice_pitch)? == 0 && has_slices(image)?)
        .then(|| format!("image_slice_pitch is NULL, but {image} has slices"))
}

fn two_formats(f: &Failure) -> Option<String> {
    let (source, target) = (f.object(Param::src_image)?, f.object(Param::dst_image)?);
    let format = |image: Item| Some(listed(format_in(&image.ask(CL_IMAGE_FORMAT).ok()?)?.map(name)));
    let (from, to) = (format(source)?, format(target)?);
    (from != to).then(|| format!("{source} has {from}, but {target} has {to}"))
}

fn pixels_overlap(f: &Failure) -> Option<String> {
    let image = f.object(Param::src_image).filter(|_| f.get(Param::src_image) == f.get(Param::dst_image))?;
    let (from, to, region) =
        (f.triple(Param::src_origin)?, f.triple(Param::dst_origin)?, f.triple(Param::region)?);
    let shared: [u64; 3] = std::array::from_fn(|index| from[index].max(to[index]));
    (0..3)
        .all(|index| from[index].abs_diff(to[index]) < region[index])
        .then(|| format!("both regions have pixel {shared:?} of {image}"))
}
