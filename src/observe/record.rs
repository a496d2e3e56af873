//! What is known about one object.

use super::interned::Interned;
use crate::api::{Function, Object};
use crate::driver::Platform;
use crate::sys::published::Published;
use crate::text::Shown;
use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize, Ordering::*};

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

/// The position in `NOUNS` for a memory object that `maker` creates. The plain nouns are in `Object`'s order.
pub const fn memory_noun(maker: Function) -> u8 {
    let mut name = maker.identifier().as_bytes();
    while let [_, rest @ ..] = name {
        name = match name {
            [b'B', b'u', b'f', b'f', b'e', b'r', ..] => return BUFFER,
            [b'I', b'm', b'a', b'g', b'e', ..]
            | [b'T', b'e', b'x', b't', b'u', b'r', b'e', ..]
            | [b'R', b'e', b'n', b'd', b'e', b'r', ..]
            | [b'S', b'u', b'r', b'f', b'a', b'c', b'e', ..] => return BUFFER + 1,
            [b'P', b'i', b'p', b'e', ..] => return BUFFER + 2,
            _ => rest,
        };
    }
    Object::Mem as u8
}

const BUFFER: u8 = Object::Accelerator as u8 + 1;

/// We saw it made, so its type and its count of references are exact.
pub const COUNTED: u8 = 1;
/// It may be in use although the program holds no reference: a query or a callback has handed it out.
pub const LENT: u8 = 2;
/// A platform or a root device, which has one reference for ever.
pub const PERMANENT: u8 = 4;
/// A queue that profiles only for us, or one of its events.
pub const HIDES_PROFILING: u8 = 8;
/// An event to which we hold a reference.
pub const HELD: u8 = 16;
/// A parent process made it.
pub const INHERITED: u8 = 32;
/// A program whose latest build log is in the trace.
pub const LOG_SHOWN: u8 = 64;

/// What keeps an object alive. Both kinds are counted in one word, so exactly one thread sees the last one go.
#[derive(Clone, Copy)]
#[repr(u64)]
pub enum Hold {
    /// The program holds it.
    Reference = 1,
    /// Another object does.
    Dependent = 1 << 32,
}

const REFERENCES: u64 = u32::MAX as u64;
/// In place of the holds, while the record is spare.
const FORGOTTEN: u64 = 1 << 63;

/// Records are reused but never freed, and every field is atomic, so a reader needs no lock. What a check
/// reads comes first, and lies in one cache line.
#[derive(Default)]
#[repr(C, align(32))]
pub struct Record {
    /// Zero while it is not in the table.
    pub handle: AtomicUsize,
    holds: AtomicU64,
    /// Its type and its platform in one word; see `stamp`.
    stamp: AtomicUsize,
    pub noun: AtomicU8,
    pub flags: AtomicU8,
    /// The newest OpenCL version among its devices, as 12 for 1.2; zero if unknown.
    pub version: AtomicU8,
    /// Whether it is in the line of released objects that wait to be forgotten.
    pub is_waiting: AtomicBool,
    pub next: Published<Record>,
    pub platform: Published<Platform>,
    /// A kernel's, a device's or a platform's name.
    pub title: Published<Interned>,
    pub serial: AtomicU64,
    /// The object that this one holds. It means nothing once this one is unheld.
    pub parent: Published<Record>,
    /// The call that made it, and from where.
    pub origin: Published<Interned>,
    /// The properties that the program gave a queue.
    pub properties: Published<Interned>,
    /// A memory object's size in bytes, if objects are checked.
    pub size: AtomicU64,
}

/// What all objects of one type and platform have in common.
#[inline(always)]
pub fn stamp(object: Object, platform: Option<&Platform>) -> usize {
    platform.map_or(0, |platform| std::ptr::from_ref(platform) as usize) + object as usize
}

const _: () = assert!(align_of::<Platform>() >= NOUNS.len());

impl Record {
    #[inline]
    pub fn noun(&self) -> &'static str {
        NOUNS[usize::from(self.noun.load(Relaxed)) % NOUNS.len()].0
    }

    #[inline]
    pub fn object(&self) -> Object {
        NOUNS[usize::from(self.noun.load(Relaxed)) % NOUNS.len()].1
    }

    #[inline(always)]
    pub fn is(&self, object: Object) -> bool {
        self.stamp.load(Relaxed) % NOUNS.len() == object as usize
    }

    /// Whether it has this stamp, and the program holds it.
    #[inline(always)]
    pub fn is_held_as(&self, stamp: usize) -> bool {
        self.stamp.load(Relaxed) == stamp && self.references() > 0
    }

    #[inline(always)]
    pub fn set_kind(&self, noun: u8, platform: Option<&'static Platform>) {
        self.noun.store(noun, Relaxed);
        self.platform.set(platform);
        self.stamp.store(stamp(NOUNS[usize::from(noun) % NOUNS.len()].1, platform), Relaxed);
    }

    #[inline(always)]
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

    /// The references that the program holds.
    #[inline(always)]
    pub fn references(&self) -> u32 {
        self.holds.load(Relaxed) as u32
    }

    /// Whether neither the program nor another object holds it.
    #[inline(always)]
    pub fn is_unheld(&self) -> bool {
        self.holds.load(Relaxed) & !FORGOTTEN == 0
    }

    /// Adds a hold, unless the record is spare.
    #[inline(always)]
    pub fn hold(&self, hold: Hold) -> bool {
        let before = self
            .holds
            .fetch_update(SeqCst, Relaxed, |holds| (holds < FORGOTTEN).then(|| holds + hold as u64));
        if before == Ok(0) {
            self.parent.set(None);
        }
        before.is_ok()
    }

    /// Takes a hold away, if there is one, and says whether it was the last.
    #[inline(always)]
    pub fn unhold(&self, hold: Hold) -> Option<bool> {
        let has_one = |holds| holds & !FORGOTTEN & (REFERENCES * hold as u64) != 0;
        let before =
            self.holds.fetch_update(SeqCst, Relaxed, |holds| has_one(holds).then(|| holds - hold as u64));
        Some(before.ok()? == hold as u64)
    }

    /// Takes all references away, and says whether they were the last holds.
    pub fn drop_references(&self) -> bool {
        (1..=REFERENCES).contains(&self.holds.fetch_and(!REFERENCES, SeqCst))
    }

    /// Gives an unheld record its first reference. Of this and `forget`, only one can succeed.
    #[inline(always)]
    pub fn claim(&self) -> bool {
        self.holds.compare_exchange(0, Hold::Reference as u64, SeqCst, Relaxed).is_ok()
    }

    /// Makes an unheld record spare.
    pub fn forget(&self) -> bool {
        self.holds.compare_exchange(0, FORGOTTEN, SeqCst, Relaxed).is_ok()
    }

    pub fn is_forgotten(&self) -> bool {
        self.holds.load(Relaxed) == FORGOTTEN
    }

    /// Puts a spare record to use.
    pub fn start_with(&self, references: u32) {
        self.holds.store(references.into(), Release);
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
            assert_eq!(NOUNS[object as usize].1, object);
        }
        let makers = [
            Function::clCreateSubBuffer,
            Function::clCreateFromGLRenderbuffer,
            Function::clCreatePipe,
            Function::clImportMemoryARM,
        ];
        assert_eq!(
            makers.map(|maker| NOUNS[usize::from(memory_noun(maker))].0),
            ["buffer", "image", "pipe", "mem"]
        );
    }
}
