//! Making images and samplers.

use super::prelude::*;
use crate::api::{Layout, constant};

const MAKERS: &[Function] = &[clCreateImage, clCreateImageWithProperties, clCreateImage2D, clCreateImage3D];

/// Drivers and versions of the specification differ on which of these a wrong description gives.
const DESCRIPTION: &[i32] = &[CL_INVALID_IMAGE_DESCRIPTOR, CL_INVALID_IMAGE_SIZE, CL_INVALID_VALUE];

/// PoCL says `CL_INVALID_OPERATION` of any image that no device can hold, and takes an empty one for an empty buffer.
const FORMAT: &[i32] =
    &[CL_INVALID_IMAGE_FORMAT_DESCRIPTOR, CL_IMAGE_FORMAT_NOT_SUPPORTED, CL_INVALID_OPERATION];
const EXTENT: &[i32] =
    &[CL_INVALID_IMAGE_DESCRIPTOR, CL_INVALID_IMAGE_SIZE, CL_INVALID_OPERATION, CL_INVALID_BUFFER_SIZE];

pub const RULES: &[Rule] = &[
    Rule(MAKERS, &[CL_INVALID_IMAGE_FORMAT_DESCRIPTOR, CL_INVALID_IMAGE_DESCRIPTOR], null_struct),
    Rule(MAKERS, &[CL_INVALID_OPERATION], not_from_buffers),
    Rule(MAKERS, FORMAT, swapped_format),
    Rule(MAKERS, FORMAT, unsupported_format),
    Rule(MAKERS, DESCRIPTION, not_an_image_type),
    Rule(MAKERS, EXTENT, bad_extent),
    Rule(MAKERS, DESCRIPTION, pitch_without_memory),
    Rule(MAKERS, DESCRIPTION, short_pitch),
    Rule(MAKERS, DESCRIPTION, short_slice_pitch),
    Rule(MAKERS, EXTENT, larger_than_buffer),
    Rule(&[clGetSupportedImageFormats], &[CL_INVALID_VALUE], not_an_image_type),
    Rule(&[clCreateSampler, clCreateSamplerWithProperties], &[CL_INVALID_VALUE], bad_mode),
];

/// A member of the description, which the older functions take as arguments.
fn described(f: &Failure, member: &str) -> Option<u64> {
    match (f.function(), member) {
        (clCreateImage2D, "type") => Some(CL_MEM_OBJECT_IMAGE2D.into()),
        (clCreateImage3D, "type") => Some(CL_MEM_OBJECT_IMAGE3D.into()),
        (clCreateImage2D | clCreateImage3D, _) => {
            let mut params = f.function().row().params.iter().map(|param| param.name);
            params
                .find(|param| param.text().strip_prefix("image_") == Some(member))
                .map_or(Some(0), |param| f.get(param))
        }
        _ => Layout::ImageDesc.member(f.behind(Param::image_desc)?, member),
    }
}

/// The memory that the image is to be made from.
pub fn parent<'a>(f: &Failure<'a>) -> Option<Item<'a>> {
    f.item_at(described(f, "mem_object")?, Object::Mem)
}

/// The order and the type of the channels.
pub fn format_in(bytes: &[u8]) -> Option<[u32; 2]> {
    let member = |name| Layout::ImageFormat.member(bytes, name).map(|value| value as u32);
    Some([member("order")?, member("type")?])
}

fn pixel_size([order, channel]: [u32; 2]) -> Option<u64> {
    let count = match order {
        CL_R | CL_A | CL_INTENSITY | CL_LUMINANCE | CL_DEPTH => 1,
        CL_RG | CL_RA => 2,
        CL_RGBA | CL_BGRA | CL_ARGB | CL_ABGR => 4,
        _ => return None,
    };
    match channel {
        CL_SNORM_INT8 | CL_UNORM_INT8 | CL_SIGNED_INT8 | CL_UNSIGNED_INT8 => Some(count),
        CL_SNORM_INT16 | CL_UNORM_INT16 | CL_SIGNED_INT16 | CL_UNSIGNED_INT16 | CL_HALF_FLOAT => {
            Some(2 * count)
        }
        CL_SIGNED_INT32 | CL_UNSIGNED_INT32 | CL_FLOAT => Some(4 * count),
        _ => None,
    }
}

fn null_struct(f: &Failure) -> Option<String> {
    let param =
        if f.status() == CL_INVALID_IMAGE_DESCRIPTOR { Param::image_desc } else { Param::image_format };
    (f.get(param)? == 0).then(|| format!("{} is NULL", param.text()))
}

/// A member is no constant at all, or belongs in the other.
fn swapped_format(f: &Failure) -> Option<String> {
    let [order, channel] = format_in(f.behind(Param::image_format)?)?;
    let members = [(order, CL_SNORM_INT8..=CL_FLOAT, "order"), (channel, CL_R..=CL_ABGR, "data type")];
    let (value, _, what) = members
        .into_iter()
        .find(|(value, others, _)| constant((*value).into()).is_none() || others.contains(value))?;
    Some(format!("{} is not a channel {what}", name(value)))
}

fn unsupported_format(f: &Failure) -> Option<String> {
    let ([order, channel], kind) = (format_in(f.behind(Param::image_format)?)?, described(f, "type")? as u32);
    let access = f.get(Param::flags)? & (CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY);
    let formats = f.first()?.image_formats(if access == 0 { CL_MEM_READ_WRITE } else { access }, kind)?;
    (!formats.contains(&[order, channel])).then(|| {
        let orders = formats.iter().filter(|format| format[1] == channel).map(|format| name(format[0]));
        let [order, channel, kind] = [order, channel, kind].map(name);
        format!(
            "the device has no {kind} of {order} and {channel}; its orders for that type are {}",
            listed(orders)
        )
    })
}

fn not_an_image_type(f: &Failure) -> Option<String> {
    let kind = f.get(Param::image_type).or_else(|| described(f, "type"))? as u32;
    (!(CL_MEM_OBJECT_IMAGE2D..=CL_MEM_OBJECT_IMAGE1D_BUFFER).contains(&kind))
        .then(|| format!("{} is not a type of image", name(kind)))
}

/// The dimensions of a type of image, each with the query for its limit.
pub fn dimensions(kind: u32) -> &'static [(&'static str, u32)] {
    const WIDTH: (&str, u32) = ("width", CL_DEVICE_IMAGE2D_MAX_WIDTH);
    const HEIGHT: (&str, u32) = ("height", CL_DEVICE_IMAGE2D_MAX_HEIGHT);
    const LAYERS: (&str, u32) = ("array_size", CL_DEVICE_IMAGE_MAX_ARRAY_SIZE);
    match kind {
        CL_MEM_OBJECT_IMAGE1D => &[WIDTH],
        CL_MEM_OBJECT_IMAGE1D_BUFFER => &[("width", CL_DEVICE_IMAGE_MAX_BUFFER_SIZE)],
        CL_MEM_OBJECT_IMAGE1D_ARRAY => &[WIDTH, LAYERS],
        CL_MEM_OBJECT_IMAGE2D => &[WIDTH, HEIGHT],
        CL_MEM_OBJECT_IMAGE2D_ARRAY => &[WIDTH, HEIGHT, LAYERS],
        CL_MEM_OBJECT_IMAGE3D => &[
            ("width", CL_DEVICE_IMAGE3D_MAX_WIDTH),
            ("height", CL_DEVICE_IMAGE3D_MAX_HEIGHT),
            ("depth", CL_DEVICE_IMAGE3D_MAX_DEPTH),
        ],
        _ => &[],
    }
}

fn bad_extent(f: &Failure) -> Option<String> {
    dimensions(described(f, "type")? as u32).iter().find_map(|(member, query)| match described(f, member)? {
        0 => Some(format!("the image's {member} is 0")),
        given => {
            let most = f.limit(*query).filter(|most| *most < given)?;
            Some(format!("the image's {member}, {given}, is more than {}, which is {most}", name(*query)))
        }
    })
}

fn pitch_without_memory(f: &Failure) -> Option<String> {
    let has_memory = f.get(Param::host_ptr)? != 0 || described(f, "mem_object")? != 0;
    ["row_pitch", "slice_pitch"].into_iter().find_map(|member| {
        let pitch = described(f, member).filter(|pitch| *pitch != 0 && !has_memory)?;
        Some(format!("the image's {member} is {pitch}, and must be 0 while host_ptr is NULL"))
    })
}

fn short_pitch(f: &Failure) -> Option<String> {
    let pixel = pixel_size(format_in(f.behind(Param::image_format)?)?)?;
    let (pitch, width) = (described(f, "row_pitch").filter(|pitch| *pitch != 0)?, described(f, "width")?);
    (pitch / pixel < width || pitch % pixel != 0).then(|| {
        format!("the image's row_pitch, {pitch}, must be a multiple of a pixel's {pixel} bytes, and hold {width} pixels")
    })
}

/// The bytes from one row of the image's memory to the next.
fn row_pitch(f: &Failure) -> Option<u64> {
    match described(f, "row_pitch")? {
        0 => described(f, "width")?.checked_mul(pixel_size(format_in(f.behind(Param::image_format)?)?)?),
        given => Some(given),
    }
}

fn short_slice_pitch(f: &Failure) -> Option<String> {
    let rows = match described(f, "type")? as u32 {
        CL_MEM_OBJECT_IMAGE1D_ARRAY => 1,
        CL_MEM_OBJECT_IMAGE2D_ARRAY | CL_MEM_OBJECT_IMAGE3D => described(f, "height")?,
        _ => return None,
    };
    let (pitch, row) = (described(f, "slice_pitch").filter(|pitch| *pitch != 0)?, row_pitch(f)?);
    (pitch.checked_div(row)? < rows || pitch % row != 0).then(|| {
        let rows = counted(rows, "row");
        format!(
            "the image's slice_pitch, {pitch}, must be a multiple of a row's {row} bytes, and hold {rows}"
        )
    })
}

fn larger_than_buffer(f: &Failure) -> Option<String> {
    let buffer =
        parent(f).filter(|parent| parent.number(CL_MEM_TYPE) == Some(CL_MEM_OBJECT_BUFFER.into()))?;
    let rows = match described(f, "type")? as u32 {
        CL_MEM_OBJECT_IMAGE1D_BUFFER => 1,
        CL_MEM_OBJECT_IMAGE2D => described(f, "height")?,
        _ => return None,
    };
    let length = u128::from(row_pitch(f)?) * u128::from(rows);
    Some(format!("the image's {}", super::transfers::outside(buffer, 0, length)?))
}

fn not_from_buffers(f: &Failure) -> Option<String> {
    let is_plane = described(f, "type")? == CL_MEM_OBJECT_IMAGE2D.into();
    let is_buffer = parent(f)?.number(CL_MEM_TYPE)? == CL_MEM_OBJECT_BUFFER.into();
    (is_plane && is_buffer && f.limit(CL_DEVICE_IMAGE_PITCH_ALIGNMENT)? == 0).then(|| {
        "the device cannot make a 2D image from a buffer: CL_DEVICE_IMAGE_PITCH_ALIGNMENT is 0".into()
    })
}

fn bad_mode(f: &Failure) -> Option<String> {
    let given = |param, key| f.get(param).or_else(|| f.property(key)).map(|value| value as u32);
    match (
        given(Param::addressing_mode, CL_SAMPLER_ADDRESSING_MODE),
        given(Param::filter_mode, CL_SAMPLER_FILTER_MODE),
    ) {
        (Some(mode), _) if !(CL_ADDRESS_NONE..=CL_ADDRESS_MIRRORED_REPEAT).contains(&mode) => {
            Some(format!("{} is not an addressing mode", name(mode)))
        }
        (_, Some(mode)) if !(CL_FILTER_NEAREST..=CL_FILTER_LINEAR).contains(&mode) => {
            Some(format!("{} is not a filter mode", name(mode)))
        }
        (Some(mode @ (CL_ADDRESS_REPEAT | CL_ADDRESS_MIRRORED_REPEAT)), _) => {
            (given(Param::normalized_coords, CL_SAMPLER_NORMALIZED_COORDS)? == 0)
                .then(|| format!("{} needs normalized coordinates", name(mode)))
        }
        _ => None,
    }
}
