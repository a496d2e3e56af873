//! What is known about one object.

use crate::api::{F, Object};
use crate::driver::Platform;
use crate::os::published::{Chain, Published};
use crate::os::sanitizer;
use crate::text::Shown;
use std::fmt;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};

/// What objects are called, and their types. Each noun is numbered on its own.
pub const NOUNS: [(&str, Object); 16] = [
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

/// The position in `NOUNS` for an object that `maker` creates. The plain nouns are in `Object`'s order.
pub fn noun_for(object: Object, maker: F) -> u8 {
    let has = |words: &[&str]| object == Object::Mem && words.iter().any(|word| maker.name().contains(word));
    let kinds: [&[&str]; 3] = [&["Buffer"], &["Image", "Texture", "Renderbuffer", "Surface"], &["Pipe"]];
    let special =
        kinds.iter().position(|words| has(words)).map(|position| NOUNS.len() - kinds.len() + position);
    special.unwrap_or(object as usize) as u8
}

/// We saw it made, so its type and its count of references are exact.
pub const COUNTED: u8 = 1;
/// It may be in use although the program holds no reference: a query or a callback has handed it out.
pub const LENT: u8 = 2;
/// A platform or a root device, which is never forgotten.
pub const PERMANENT: u8 = 4;
/// It is in the line of released objects that wait to be forgotten.
pub const WAITING: u8 = 8;
/// A queue that profiles only for us, or one of its events.
pub const HIDES_PROFILING: u8 = 16;
/// An event to which we hold a reference.
pub const HELD: u8 = 32;
/// A parent process made it.
pub const INHERITED: u8 = 64;

/// Bytes that are stored once and never freed.
pub struct Interned {
    bytes: Box<[u8]>,
    /// Whether they are short and need no escaping.
    pub is_plain: bool,
}

static INTERNED: [Chain<Interned>; 1024] = [const { Chain::new() }; 1024];

impl Interned {
    pub fn new(bytes: &[u8]) -> &'static Self {
        let hash = bytes.iter().fold(0usize, |hash, byte| hash.wrapping_mul(31).wrapping_add((*byte).into()));
        let chain = &INTERNED[hash % INTERNED.len()];
        chain.iter().find(|known| known.bytes() == bytes).unwrap_or_else(|| {
            let is_plain = bytes.len() <= 64 && crate::text::plain_length(bytes) == bytes.len();
            let interned = Self { bytes: bytes.into(), is_plain };
            sanitizer::release(&INTERNED);
            chain.push(interned)
        })
    }

    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        sanitizer::acquire(&INTERNED);
        &self.bytes
    }
}

/// Records are reused but never freed, and every field is atomic, so a reader needs no lock.
#[derive(Default)]
pub struct Record {
    /// Zero while it is not in the table.
    pub handle: AtomicUsize,
    pub next: Published<Record>,
    pub platform: Published<Platform>,
    /// A kernel's, a device's or a platform's name.
    pub title: Published<Interned>,
    pub serial: AtomicU64,
    /// The references that the program holds.
    pub references: AtomicU32,
    /// How many live objects keep this one alive.
    pub dependents: AtomicU32,
    pub noun: AtomicU8,
    pub flags: AtomicU8,
    /// The newest OpenCL version among its devices, as 12 for 1.2; zero if unknown.
    pub version: AtomicU8,
    pub parent: Published<Record>,
    /// The call that made it, and from where.
    pub origin: Published<Interned>,
    /// The properties that the program gave a queue.
    pub properties: Published<Interned>,
    /// A memory object's size in bytes, if objects are checked.
    pub size: AtomicU64,
}

impl Record {
    #[inline]
    pub fn noun(&self) -> &'static str {
        NOUNS[usize::from(self.noun.load(Relaxed)) % NOUNS.len()].0
    }

    #[inline]
    pub fn object(&self) -> Object {
        NOUNS[usize::from(self.noun.load(Relaxed)) % NOUNS.len()].1
    }

    #[inline]
    pub fn has(&self, flag: u8) -> bool {
        self.flags.load(Relaxed) & flag != 0
    }

    pub fn set(&self, flag: u8, is_on: bool) {
        match (is_on, self.has(flag)) {
            (true, false) => _ = self.flags.fetch_or(flag, Relaxed),
            (false, true) => _ = self.flags.fetch_and(!flag, Relaxed),
            _ => {}
        }
    }

    /// Whether neither the program nor another object holds it.
    #[inline]
    pub fn is_unheld(&self) -> bool {
        self.references.load(Relaxed) == 0 && self.dependents.load(Relaxed) == 0
    }

    pub fn driver_name(&self) -> &'static str {
        self.platform.get().map_or("an unknown driver", |platform| &platform.driver.name)
    }
}

impl fmt::Display for Record {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}#{}", self.noun(), self.serial.load(Relaxed))?;
        self.title.get().map_or(Ok(()), |title| write!(out, " \"{}\"", Shown(title.bytes())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_noun_fits_its_object_and_its_maker() {
        for (_, object) in NOUNS {
            assert_eq!(NOUNS[usize::from(noun_for(object, F::clGetEventInfo))].1, object);
        }
        let makers =
            [F::clCreateSubBuffer, F::clCreateFromGLRenderbuffer, F::clCreatePipe, F::clImportMemoryARM];
        assert_eq!(
            makers.map(|maker| NOUNS[usize::from(noun_for(Object::Mem, maker))].0),
            ["buffer", "image", "pipe", "mem"]
        );
    }
}
