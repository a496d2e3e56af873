//! The type of the values in a buffer or an image.

use crate::api::constants::*;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Class {
    Signed,
    Unsigned,
    Float,
    /// An image's channel whose integers stand for 0 to 1.
    Unorm,
    /// The same for -1 to 1.
    Snorm,
    /// A struct, or a type that the driver does not name. It is taken as 32-bit words.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Element {
    pub class: Class,
    /// The bytes of one value.
    pub size: usize,
    /// Whether every fourth value is padding, as in a vector of three.
    pub is_padded: bool,
}

pub const SCALARS: [(&str, Class, usize); 11] = [
    ("char", Class::Signed, 1),
    ("uchar", Class::Unsigned, 1),
    ("short", Class::Signed, 2),
    ("ushort", Class::Unsigned, 2),
    ("int", Class::Signed, 4),
    ("uint", Class::Unsigned, 4),
    ("long", Class::Signed, 8),
    ("ulong", Class::Unsigned, 8),
    ("half", Class::Float, 2),
    ("float", Class::Float, 4),
    ("double", Class::Float, 8),
];

pub const WIDTHS: [&str; 6] = ["", "2", "3", "4", "8", "16"];

impl Element {
    pub const UNKNOWN: Self = Self::new(Class::Unknown, 4);

    pub const fn new(class: Class, size: usize) -> Self {
        Self { class, size, is_padded: false }
    }

    /// One of OpenCL C's own types, such as `float4`.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.replace("unsigned ", "u");
        let (scalar, width) = name.split_at(name.find(|c: char| c.is_ascii_digit()).unwrap_or(name.len()));
        let &(_, class, size) = SCALARS.iter().find(|known| known.0 == scalar)?;
        WIDTHS.contains(&width).then_some(Self { class, size, is_padded: width == "3" })
    }

    /// The channels of an image with this `cl_channel_type`.
    pub fn of_channel(channel_type: u32) -> Self {
        let (class, size) = match channel_type {
            CL_UNORM_INT8 => (Class::Unorm, 1),
            CL_UNORM_INT16 => (Class::Unorm, 2),
            CL_SNORM_INT8 => (Class::Snorm, 1),
            CL_SNORM_INT16 => (Class::Snorm, 2),
            CL_SIGNED_INT8 => (Class::Signed, 1),
            CL_SIGNED_INT16 => (Class::Signed, 2),
            CL_SIGNED_INT32 => (Class::Signed, 4),
            CL_UNSIGNED_INT8 => (Class::Unsigned, 1),
            CL_UNSIGNED_INT32 => (Class::Unsigned, 4),
            CL_HALF_FLOAT => (Class::Float, 2),
            CL_FLOAT => (Class::Float, 4),
            _ => (Class::Unsigned, 2),
        };
        Self::new(class, size)
    }

    /// The bits of one value, which may be cut short at the end of a buffer.
    pub fn bits(bytes: &[u8]) -> u64 {
        bytes.iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte))
    }

    pub fn integer(self, bits: u64) -> i128 {
        let unused = 64 - 8 * self.size as u32;
        match self.class {
            Class::Signed | Class::Snorm => ((bits << unused) as i64 >> unused).into(),
            _ => bits.into(),
        }
    }

    /// The distance between two neighbouring values of a normalised channel.
    pub fn step(self) -> f64 {
        1.0 / ((1u128 << (8 * self.size - usize::from(self.class == Class::Snorm))) - 1) as f64
    }

    pub fn number(self, bits: u64) -> f64 {
        match (self.class, self.size) {
            (Class::Float, 2) => half(bits as u16),
            (Class::Float, 4) => f32::from_bits(bits as u32).into(),
            (Class::Float, _) => f64::from_bits(bits),
            (Class::Unorm | Class::Snorm, _) => self.integer(bits) as f64 * self.step(),
            _ => self.integer(bits) as f64,
        }
    }

    pub fn text(self, bits: u64) -> String {
        match (self.class, self.size) {
            (Class::Float, 8) => format!("{:?}", self.number(bits)),
            (Class::Float, _) => format!("{:?}", self.number(bits) as f32),
            (Class::Unknown, _) => format!("{bits:#010x}"),
            _ => self.integer(bits).to_string(),
        }
    }
}

fn half(bits: u16) -> f64 {
    let (exponent, fraction) = (i32::from(bits >> 10 & 31), f64::from(bits & 1023));
    let magnitude = match exponent {
        0 => fraction * 2f64.powi(-24),
        31 if fraction == 0.0 => f64::INFINITY,
        31 => f64::NAN,
        _ => (1024.0 + fraction) * 2f64.powi(exponent - 25),
    };
    if bits >> 15 == 0 { magnitude } else { -magnitude }
}
