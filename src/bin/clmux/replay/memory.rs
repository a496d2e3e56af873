//! Buffers, images and shared memory: what they are, and how a recorded one is made again.

use super::device::words;
use super::element::Element;
use super::object::{Detail, Object};
use super::recorded::Recorded;
use crate::api::{Arguments, Function::*, Layout, Object as Kind, Param, constants::*};
use anyhow::{Context, Result, bail, ensure};
use clmux_recording::Call;
use std::cell::RefCell;
use std::rc::Rc;

#[derive(Clone, Copy)]
pub struct Image {
    pub kind: u32,
    /// Its channels' order and type.
    pub format: [u32; 2],
    pub region: [u64; 3],
    /// The bytes of one pixel.
    pub pixel: u64,
}

#[derive(Clone, Copy)]
pub enum Shape {
    /// A sub-buffer has an origin.
    Buffer {
        size: u64,
        origin: Option<u64>,
    },
    Image(Image),
    /// SVM, or Intel's USM.
    Shared {
        size: u64,
        is_intel: bool,
    },
    /// A pipe, or anything else whose contents the host cannot reach.
    Opaque,
}

/// The launch that was last given some memory. It tells the type of what is in there.
#[derive(Clone)]
pub struct LastUse {
    pub launch: u64,
    pub program: Rc<Object>,
    pub kernel: Rc<str>,
    pub argument: u32,
}

pub struct Memory {
    pub shape: Shape,
    pub is_read_only: bool,
    pub last_use: RefCell<Option<LastUse>>,
}

impl Memory {
    pub fn new(shape: Shape, flags: u64) -> Self {
        Self { shape, is_read_only: flags & CL_MEM_READ_ONLY != 0, last_use: RefCell::default() }
    }
}

/// Some of a memory object. Its numbers are bytes, or pixels for an image.
#[derive(Clone)]
pub struct Part {
    pub memory: Rc<Object>,
    pub origin: [u64; 3],
    pub region: [u64; 3],
}

impl Part {
    pub fn all(object: &Rc<Object>) -> Self {
        let shape = object.shape();
        let region = shape.image().map_or([shape.size(), 1, 1], |image| image.region);
        Self { memory: object.clone(), origin: [0; 3], region }
    }

    pub fn size(&self) -> u64 {
        volume(&self.region, self.memory.shape().image().map_or(1, |image| image.pixel))
    }
}

/// The bytes of a region with its rows packed. No memory is as large as a product that overflows.
pub fn volume(region: &[u64], pixel: u64) -> u64 {
    region.iter().copied().fold(pixel, u64::saturating_mul)
}

impl Shape {
    pub fn size(self) -> u64 {
        match self {
            Self::Buffer { size, .. } | Self::Shared { size, .. } => size,
            Self::Image(image) => volume(&image.region, image.pixel),
            Self::Opaque => 0,
        }
    }

    pub fn image(self) -> Option<Image> {
        if let Self::Image(image) = self { Some(image) } else { None }
    }

    pub fn element(self) -> Option<Element> {
        self.image().map(|image| Element::of_channel(image.format[1]))
    }
}

#[allow(non_upper_case_globals)]
fn pixel_size([order, channel_type]: [u32; 2]) -> Option<u64> {
    let channels = match order {
        CL_R | CL_A | CL_INTENSITY | CL_LUMINANCE | CL_DEPTH => 1,
        CL_RG | CL_RA => 2,
        CL_RGB | CL_sRGB => 3,
        CL_RGBA | CL_BGRA | CL_ARGB | CL_ABGR | CL_sRGBA | CL_sBGRA | CL_RGBx | CL_sRGBx => 4,
        _ => return None,
    };
    match channel_type {
        CL_UNORM_SHORT_565 | CL_UNORM_SHORT_555 => Some(2),
        CL_UNORM_INT_101010 | CL_UNORM_INT_101010_2 => Some(4),
        CL_SNORM_INT8..=CL_FLOAT => Some(channels * Element::of_channel(channel_type).size as u64),
        _ => None,
    }
}

/// The program's memory is not here to be used, and the replay has to be able to read and write all memory.
fn flags_of(call: &Call, has_contents: bool) -> u64 {
    let kept = CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY | CL_MEM_ALLOC_HOST_PTR;
    call.number(Param::flags) & kept | if has_contents { CL_MEM_COPY_HOST_PTR } else { 0 }
}

fn contents(call: &Call, size: u64) -> Result<Option<Vec<u8>>> {
    let has_some = call.number(Param::flags) & (CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR) != 0;
    has_some.then(|| call.input(Param::host_ptr, size)).transpose()
}

fn address(contents: &Option<Vec<u8>>) -> u64 {
    contents.as_ref().map_or(0, |data| data.as_ptr() as u64)
}

/// `shared` is the shared memory, and the offset in it, at which the host's pointer points.
pub fn buffer(call: &Call, context: &Rc<Object>, shared: Option<(Rc<Object>, u64)>) -> Result<Rc<Object>> {
    let size = call.number(Param::size);
    let detail = Detail::Memory(Memory::new(Shape::Buffer { size, origin: None }, call.number(Param::flags)));
    if let Some((shared, offset)) = shared.filter(|_| call.number(Param::flags) & CL_MEM_USE_HOST_PTR != 0) {
        let args = [flags_of(call, false) | CL_MEM_USE_HOST_PTR, size, pointer_into(&shared, offset, size)?];
        // SAFETY: the shared memory is large enough, and lives as long as the buffer since it is a parent.
        return unsafe {
            let (handle, parents) = (context.call(clCreateBuffer, &args)?, vec![context.clone(), shared]);
            Ok(Object::adopt(Kind::Mem, handle, context.device(), parents, detail))
        };
    }
    let contents = contents(call, size)?;
    // SAFETY: any contents are as large as the buffer.
    unsafe {
        context.make(clCreateBuffer, &[flags_of(call, contents.is_some()), size, address(&contents)], detail)
    }
}

pub fn sub_buffer(call: &Call, parent: &Rc<Object>) -> Result<Rc<Object>> {
    let member = |name| call.member(Param::buffer_create_info, Layout::BufferRegion, name);
    let (region, flags) = ([member("origin")?, member("size")?], flags_of(call, false));
    let detail =
        Detail::Memory(Memory::new(Shape::Buffer { size: region[1], origin: Some(region[0]) }, flags));
    // SAFETY: the region is what that type of sub-buffer takes.
    unsafe {
        parent.make(
            clCreateSubBuffer,
            &[flags, CL_BUFFER_CREATE_TYPE_REGION.into(), words(region).as_ptr() as u64],
            detail,
        )
    }
}

/// The memory object from which an image is made, as the recording knows it.
pub fn image_base(call: &Call) -> u64 {
    call.member(Param::image_desc, Layout::ImageDesc, "mem_object").unwrap_or(0)
}

/// A struct with these members. It comes as words, so that it is aligned.
fn laid_out(layout: Layout, values: &[u64]) -> Vec<usize> {
    let mut bytes = vec![0; layout.size()];
    for ((_, member, offset), value) in layout.members().zip(values) {
        bytes[offset..][..member.size()].copy_from_slice(&member.bytes_of(*value));
    }
    crate::api::query::words(&bytes).collect()
}

pub fn image(call: &Call, context: &Rc<Object>, base: Option<Rc<Object>>) -> Result<Rc<Object>> {
    let of_format =
        |name| call.member(Param::image_format, Layout::ImageFormat, name).map(|value| value as u32);
    let format = [of_format("order")?, of_format("type")?];
    let member = |name| call.member(Param::image_desc, Layout::ImageDesc, name);
    let [width, height, depth] =
        [Param::image_width, Param::image_height, Param::image_depth].map(|side| call.number(side));
    let (kind, [width, height, depth, layers]) = match call.function() {
        clCreateImage2D => (CL_MEM_OBJECT_IMAGE2D, [width, height, 0, 0]),
        clCreateImage3D => (CL_MEM_OBJECT_IMAGE3D, [width, height, depth, 0]),
        _ => {
            ensure!(member("num_mip_levels")? <= 1, "clmux cannot replay an image that has mipmaps");
            (
                member("type")? as u32,
                [member("width")?, member("height")?, member("depth")?, member("array_size")?],
            )
        }
    };
    let region = match kind {
        CL_MEM_OBJECT_IMAGE1D_ARRAY => [width, layers, 1],
        CL_MEM_OBJECT_IMAGE2D => [width, height, 1],
        CL_MEM_OBJECT_IMAGE2D_ARRAY => [width, height, layers],
        CL_MEM_OBJECT_IMAGE3D => [width, height, depth],
        _ => [width, 1, 1],
    };
    let pixel =
        pixel_size(format).with_context(|| format!("clmux does not know the image format {format:#x?}"))?;
    let shape = Shape::Image(Image { kind, format, region, pixel });
    let contents = contents(call, shape.size())?;
    let (pitch, base_handle) =
        base.as_ref().map_or(Ok((0, 0)), |base| member("row_pitch").map(|pitch| (pitch, base.handle())))?;
    let description = laid_out(
        Layout::ImageDesc,
        &[kind.into(), width, height, depth, layers, pitch, 0, 0, 0, base_handle],
    );
    let flags = flags_of(call, contents.is_some());
    let args = [flags, format.as_ptr() as u64, description.as_ptr() as u64, address(&contents)];
    // SAFETY: the description has the layout of a `cl_image_desc`, and any contents are as large as the image.
    unsafe {
        let (handle, parents) =
            (context.call(clCreateImage, &args)?, [context.clone()].into_iter().chain(base));
        let detail = Detail::Memory(Memory::new(shape, flags));
        Ok(Object::adopt(Kind::Mem, handle, context.device(), parents.collect(), detail))
    }
}

/// Intel's USM becomes SVM on a driver that lacks it. The replay reaches either only through commands.
pub fn shared(call: &Call, context: &Rc<Object>) -> Result<Rc<Object>> {
    let (device, size, alignment) =
        (context.device(), call.number(Param::size), call.number(Param::alignment));
    let is_intel = call.function().name().ends_with("INTEL") && device.has_usm();
    let detail = Detail::Memory(Memory::new(Shape::Shared { size, is_intel }, 0));
    let (function, args) = match call.function() {
        clHostMemAllocINTEL if is_intel => (clHostMemAllocINTEL, vec![0, size, alignment]),
        function if is_intel => (function, vec![device.handle(), 0, size, alignment]),
        _ if device
            .info()
            .ask(CL_DEVICE_SVM_CAPABILITIES)
            .unwrap_or_default()
            .iter()
            .all(|byte| *byte == 0) =>
        {
            bail!("the device has no shared virtual memory")
        }
        _ => (clSVMAlloc, vec![CL_MEM_READ_WRITE, size, alignment]),
    };
    // SAFETY: only numbers and the context's own device are passed.
    unsafe { context.make(function, &args, detail) }
}

/// The address of `size` bytes at an offset into shared memory.
pub fn pointer_into(shared: &Object, offset: u64, size: u64) -> Result<u64> {
    let room = shared.shape().size().checked_sub(offset);
    ensure!(room.is_some_and(|room| size <= room), "it goes beyond the end of some shared memory");
    Ok(shared.handle() + offset)
}
