//! A kernel's parameter, as its source declares it.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AddressSpace {
    Private,
    /// Images and pipes are here too.
    Global,
    Constant,
    Local,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scalar {
    Signed,
    Unsigned,
    Float,
}

/// A built-in scalar or vector type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Numeric {
    pub scalar: Scalar,
    /// The bytes of one element.
    pub width: usize,
    pub count: usize,
}

impl Numeric {
    pub fn named(type_name: &str) -> Option<Self> {
        use Scalar::*;
        let element = type_name.trim_end_matches(|c: char| c.is_ascii_digit());
        let (scalar, width) = match element {
            "char" => (Signed, 1),
            "short" => (Signed, 2),
            "int" => (Signed, 4),
            "long" => (Signed, 8),
            "uchar" => (Unsigned, 1),
            "ushort" => (Unsigned, 2),
            "uint" => (Unsigned, 4),
            "ulong" => (Unsigned, 8),
            "half" => (Float, 2),
            "float" => (Float, 4),
            "double" => (Float, 8),
            _ => return None,
        };
        let count = match &type_name[element.len()..] {
            "" => 1,
            count @ ("2" | "3" | "4" | "8" | "16") => count.parse().ok()?,
            _ => return None,
        };
        Some(Self { scalar, width, count })
    }

    /// A vector of three is as large as one of four.
    pub fn size(self) -> usize {
        self.width * self.count.next_power_of_two()
    }
}

/// Its texts are safe to print.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Parameter<'a> {
    pub name: &'a str,
    /// Without qualifiers, as `uint`, `float4*` or `image2d_t`.
    pub type_name: &'a str,
    pub address_space: AddressSpace,
    /// Whether it is a pointer to `const` or `constant` memory, or a `read_only` image.
    pub is_const: bool,
    /// Its type, if that is a number or a vector, passed by value.
    pub numeric: Option<Numeric>,
}

impl Parameter<'_> {
    /// What stands before the type of a pointer.
    pub fn qualifiers(&self) -> &'static str {
        match (self.address_space, self.is_const) {
            _ if !self.type_name.ends_with('*') => "",
            (AddressSpace::Private, _) => "",
            (AddressSpace::Global, false) => "global ",
            (AddressSpace::Global, true) => "global const ",
            (AddressSpace::Constant, _) => "constant ",
            (AddressSpace::Local, _) => "local ",
        }
    }
}

/// As `float factor` or `global const int* from`.
impl fmt::Display for Parameter<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}{} {}", self.qualifiers(), self.type_name, self.name)
    }
}
