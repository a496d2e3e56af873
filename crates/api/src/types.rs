//! The vocabulary of the rows: what a parameter is, and what lies behind a pointer.

use super::Args;
use super::constants::{self, Group};

/// A type of OpenCL object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Object {
    Platform,
    Device,
    Context,
    Queue,
    Mem,
    Sampler,
    Program,
    Kernel,
    Event,
    Semaphore,
    CommandBuffer,
    Command,
    Accelerator,
}

impl Object {
    /// The specification's error for a handle that is not a valid object of this type.
    pub const fn invalid(self) -> i32 {
        use constants::*;
        match self {
            Self::Platform => CL_INVALID_PLATFORM,
            Self::Device => CL_INVALID_DEVICE,
            Self::Context => CL_INVALID_CONTEXT,
            Self::Queue => CL_INVALID_COMMAND_QUEUE,
            Self::Mem => CL_INVALID_MEM_OBJECT,
            Self::Sampler => CL_INVALID_SAMPLER,
            Self::Program => CL_INVALID_PROGRAM,
            Self::Kernel => CL_INVALID_KERNEL,
            Self::Event => CL_INVALID_EVENT,
            Self::Semaphore => CL_INVALID_SEMAPHORE_KHR,
            Self::CommandBuffer => CL_INVALID_COMMAND_BUFFER_KHR,
            Self::Command => CL_INVALID_MUTABLE_COMMAND_KHR,
            Self::Accelerator => CL_INVALID_ACCELERATOR_INTEL,
        }
    }
}

/// The type of one value, in a register or in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Void,
    Byte,
    Int,
    Uint,
    Size,
    Ulong,
    Float,
    Bool,
    /// An address that is only passed on: device memory, or what belongs to the program or another API.
    Pointer,
    /// The address of a C string.
    String,
    /// A C string in place, in an array of 64 bytes.
    Chars,
    Status,
    /// A command's execution status, or a negative error.
    Execution,
    /// A packed `cl_version`.
    Version,
    /// A `cl_uint` out of the numbers that are unique across the API.
    Constant,
    /// The same in an `intptr_t`.
    WordConstant,
    Enum(Group),
    Flags(Group),
    Handle(Object),
    Struct(Layout),
}

impl Type {
    #[inline(always)]
    pub fn size(self) -> usize {
        use Type::*;
        match self {
            Void => 0,
            Byte => 1,
            Int | Uint | Float | Bool | Status | Execution | Version | Constant | Enum(_) => 4,
            Size | Pointer | String | WordConstant | Handle(_) => size_of::<usize>(),
            Ulong | Flags(_) => 8,
            Chars => 64,
            Struct(layout) => layout.size(),
        }
    }

    /// The value in `word`, without the bits that this type leaves undefined.
    #[inline(always)]
    pub fn narrow(self, word: u64) -> u64 {
        if self.size() == 4 { u64::from(word as u32) } else { word }
    }

    /// The numbers or handles of this type that `bytes` hold.
    #[inline(always)]
    pub fn values(self, bytes: &[u8]) -> impl ExactSizeIterator<Item = u64> + Clone {
        let size = self.size().max(1);
        let count = if size == 8 { bytes.len() / 8 } else { bytes.len() / size };
        (0..count).map(move |index| match bytes[index * size..][..size] {
            [a, b, c, d, e, f, g, h] => u64::from_ne_bytes([a, b, c, d, e, f, g, h]),
            [a, b, c, d] => u32::from_ne_bytes([a, b, c, d]).into(),
            [byte] => byte.into(),
            _ => 0,
        })
    }

    /// A number or a handle as this type holds it in memory.
    pub fn bytes_of(self, value: u64) -> Vec<u8> {
        match self.size() {
            1 => vec![value as u8],
            4 => (value as u32).to_ne_bytes().into(),
            _ => value.to_ne_bytes().into(),
        }
    }
}

/// A C struct of the API.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    BufferRegion,
    DotProduct,
    ImageDesc,
    ImageFormat,
    NameVersion,
    PciBusInfo,
    QueueFamily,
}

impl Layout {
    /// Each member's name, type and offset.
    pub fn members(self) -> impl Iterator<Item = (&'static str, Type, usize)> {
        use Type::*;
        let members: &[(&str, Type)] = match self {
            Self::BufferRegion => &[("origin", Size), ("size", Size)],
            Self::DotProduct => &[
                ("signed", Bool),
                ("unsigned", Bool),
                ("mixed", Bool),
                ("saturating_signed", Bool),
                ("saturating_unsigned", Bool),
                ("saturating_mixed", Bool),
            ],
            Self::ImageDesc => &[
                ("type", Constant),
                ("width", Size),
                ("height", Size),
                ("depth", Size),
                ("array_size", Size),
                ("row_pitch", Size),
                ("slice_pitch", Size),
                ("num_mip_levels", Uint),
                ("num_samples", Uint),
                ("mem_object", Handle(Object::Mem)),
            ],
            Self::ImageFormat => &[("order", Constant), ("type", Constant)],
            Self::NameVersion => &[("version", Version), ("name", Chars)],
            Self::PciBusInfo => &[("domain", Uint), ("bus", Uint), ("device", Uint), ("function", Uint)],
            Self::QueueFamily => &[
                ("properties", Flags(Group::CommandQueueProperties)),
                ("capabilities", Ulong),
                ("count", Uint),
                ("name", Chars),
            ],
        };
        members.iter().scan(0usize, |end, &(name, member)| {
            let offset = if member == Chars { *end } else { end.next_multiple_of(member.size()) };
            *end = offset + member.size();
            Some((name, member, offset))
        })
    }

    /// The number or the handle in one member of the struct that starts `bytes`.
    pub fn member(self, bytes: &[u8], name: &str) -> Option<u64> {
        let (_, member, offset) = self.members().find(|member| member.0 == name)?;
        member.values(bytes.get(offset..)?).next()
    }

    /// Its size, with the padding at its end.
    #[inline(never)]
    pub fn size(self) -> usize {
        let scalars = self.members().filter(|(_, member, _)| *member != Type::Chars);
        let alignment = scalars.map(|(_, member, _)| member.size()).max().unwrap_or(1);
        self.members().last().map_or(0, |(_, last, offset)| offset + last.size()).next_multiple_of(alignment)
    }
}

/// How long an array is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Count {
    Fixed(u8),
    /// As the argument at this position says.
    Arg(u8),
    /// As the `work_dim` at this position says.
    Dimensions(u8),
}

impl Count {
    /// `None` for more than three dimensions: a driver refuses that before it reads the arrays.
    #[inline(always)]
    pub fn of(self, args: &Args) -> Option<usize> {
        match self {
            Self::Fixed(count) => Some(count.into()),
            Self::Arg(at) => Some(args[usize::from(at)] as u32 as usize),
            Self::Dimensions(at) => Some(args[usize::from(at)] as u32 as usize).filter(|count| *count <= 3),
        }
    }
}

/// How many bytes of the program's own data lie behind a pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// As the argument at this position says.
    Length(u8),
    /// The `region` of a buffer, at `host_origin` and with the host's two pitches.
    Rectangle,
    /// The `region` of an image, in its format and with the two pitches before the pointer.
    Pixels,
    /// All of the new memory object, if its flags say to use or copy the host's memory.
    Contents,
    /// One colour: four channels of four bytes, or one channel for a depth image.
    Colour,
}

/// What a parameter is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Value(Type),
    /// A function of the program's, which the driver calls.
    Callback,
    /// Data that the driver reads, perhaps after the call has returned.
    Data(Extent),
    /// Room for data that the driver writes, perhaps after the call has returned.
    OutData(Extent),
    /// Program binaries: their count is at this position, and their lengths are the parameter before.
    Binaries(u8),
    /// The address of one input.
    Ref(Type),
    List(Type, Count),
    /// Keys and values, each as wide as this type, up to a zero key.
    Properties(Type),
    /// Program texts: their count is the parameter before, and their lengths are the one after.
    Sources,
    /// A value of a type that only the kernel knows; its size is the parameter before.
    Bytes,
    /// An input whose type follows from the name at this position; its size is the parameter before.
    Setting(u8),
    /// The address of one output.
    Out(Type),
    OutList(Type, Count),
    /// An output list: its capacity is the parameter before, and the number found goes to the one after.
    Found(Type),
    /// The answer to the query named at this position, between its capacity and its size.
    Answer(u8),
    Errcode,
}

impl Kind {
    /// The type of the values behind a pointer, where the row alone says it.
    pub fn element(self) -> Option<Type> {
        use Kind::*;
        match self {
            Ref(element)
            | List(element, _)
            | Properties(element)
            | Out(element)
            | OutList(element, _)
            | Found(element) => Some(element),
            _ => None,
        }
    }

    pub const fn is_output(self) -> bool {
        matches!(self, Self::Out(_) | Self::OutList(..) | Self::Found(_) | Self::Answer(_) | Self::Errcode)
    }
}

/// What a query answers with, or what follows a key in a property list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Unknown,
    One(Type),
    Many(Type),
    Text,
    /// A property list, with words of this type.
    Pairs(Type),
}

#[derive(Debug)]
pub struct Named {
    pub value: u32,
    pub name: &'static str,
    pub shape: Shape,
}
