//! What objects are called: `buffer#3`, or `kernel#1 "triple"`.

use crate::parameter::Parameter;
use clmux_api::{Function, Object};
use clmux_config::text::Shown;
use std::fmt;

/// What a kind of object is called. Each noun is numbered on its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Noun(u8);

/// The plain nouns are in `Object`'s order.
const NOUNS: [(&str, Object); Noun::COUNT] = [
    ("platform", Object::Platform),
    ("device", Object::Device),
    ("context", Object::Context),
    ("queue", Object::Queue),
    ("mem", Object::Mem),
    ("sampler", Object::Sampler),
    ("program", Object::Program),
    ("kernel", Object::Kernel),
    ("event", Object::Event),
    ("semaphore", Object::Semaphore),
    ("command_buffer", Object::CommandBuffer),
    ("command", Object::Command),
    ("accelerator", Object::Accelerator),
    ("buffer", Object::Mem),
    ("image", Object::Mem),
    ("pipe", Object::Mem),
];

impl Noun {
    pub const COUNT: usize = 16;
    pub const BUFFER: Self = Self(13);
    pub const IMAGE: Self = Self(14);
    pub const PIPE: Self = Self(15);

    pub const fn of(object: Object) -> Self {
        Self(object as u8)
    }

    pub fn named(text: &[u8]) -> Option<Self> {
        NOUNS.iter().position(|(noun, _)| noun.as_bytes() == text).map(|at| Self(at as u8))
    }

    /// What the memory objects that `maker` creates are called.
    pub fn of_memory(maker: Function) -> Self {
        let has = |words: &[&str]| words.iter().any(|word| maker.name().contains(word));
        match () {
            _ if has(&["Buffer"]) => Self::BUFFER,
            _ if has(&["Image", "Texture", "Render", "Surface"]) => Self::IMAGE,
            _ if has(&["Pipe"]) => Self::PIPE,
            _ => Self::of(Object::Mem),
        }
    }

    #[inline]
    pub fn index(self) -> usize {
        usize::from(self.0) % Self::COUNT
    }

    #[inline]
    pub fn text(self) -> &'static str {
        NOUNS[self.index()].0
    }

    #[inline]
    pub fn object(self) -> Object {
        NOUNS[self.index()].1
    }
}

/// An object's noun and number. No two objects of a process ever have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(u64);

impl Id {
    #[inline]
    pub fn new(noun: Noun, number: u64) -> Self {
        Self(number * Noun::COUNT as u64 + noun.index() as u64)
    }

    #[inline]
    pub fn noun(self) -> Noun {
        Noun((self.0 % Noun::COUNT as u64) as u8)
    }

    #[inline]
    pub fn number(self) -> u64 {
        self.0 / Noun::COUNT as u64
    }
}

impl fmt::Display for Id {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}#{}", self.noun().text(), self.number())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name<'a> {
    pub id: Id,
    /// A kernel's, a device's or a platform's own name.
    pub title: Option<&'a [u8]>,
}

impl fmt::Display for Name<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.id.fmt(out)?;
        self.title.map_or(Ok(()), |title| write!(out, " \"{}\"", Shown(title)))
    }
}

/// Tells a view which object a handle is.
pub trait Names {
    fn name(&self, handle: u64) -> Option<Name<'_>>;

    /// One of a kernel's parameters, if they are known.
    fn parameter(&self, _kernel: u64, _index: u32) -> Option<&Parameter<'_>> {
        None
    }
}

/// For a record that has no handles in it.
impl Names for () {
    fn name(&self, _: u64) -> Option<Name<'_>> {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_noun_fits_its_object_and_its_maker() {
        assert!(NOUNS.iter().all(|(_, object)| Noun::of(*object).object() == *object));
        use Function::*;
        let makers = [clCreateSubBuffer, clCreateFromGLRenderbuffer, clCreatePipe, clImportMemoryARM];
        assert_eq!(makers.map(|maker| Noun::of_memory(maker).text()), ["buffer", "image", "pipe", "mem"]);
    }
}
