//! One model of the program's objects, for every observer.
//!
//! `table` finds an object by its handle, `entering` adds one, `tracking` keeps them in step with the calls, `order`
//! follows the commands, and `memory` has the allocations and mappings. An object has a few
//! facts that seldom change (`Known`), which are handed out as copies, and a state behind its own lock (`Entry`).

mod entering;
pub mod memory;
pub mod order;
mod stamp;
mod table;
pub(super) mod tracking;

pub use entering::{has_unknown_function, meet, note_unknown_function, owner_of};
pub use table::{Cache, all, find};
pub use tracking::MAX_ARGUMENTS;

use super::stack::Stack;
use super::thread::Thread;
use crate::api::{Function, Object};
use crate::driver::Platform;
use crate::text::Shown;
use clmux_views::names::{Id, Name, Names};
use clmux_views::parameter::Parameter;
use std::any::Any;
use std::collections::VecDeque;
use std::fmt;

/// How the model came to know an object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// We saw it made, so its type and its count of references are exact.
    Made,
    /// A platform or a root device, which lives for ever.
    Permanent,
    /// It was first seen in use, or the driver has turned out to hold it in a way that we did not see.
    Met,
    /// A callback has it, and the call that makes it has yet to return.
    Unborn,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    /// The program holds a reference.
    Held,
    /// Only other objects keep it alive.
    Kept,
    Released,
}

/// Leads to an object for as long as the model remembers it, and never to another.
#[derive(Clone, Copy)]
pub struct Link {
    slot: &'static table::Slot,
    pub id: Id,
}

#[derive(Clone, Copy)]
pub struct Known {
    slot: &'static table::Slot,
    pub id: Id,
    pub handle: usize,
    /// A kernel's, a device's or a platform's own name.
    pub title: Option<&'static [u8]>,
    /// A kernel's, once an observer has worked them out.
    pub parameters: Option<&'static Vec<Parameter<'static>>>,
    pub platform: &'static Platform,
    /// The number of its context, or zero if that is not known.
    pub context: u64,
    /// The newest OpenCL version among its devices, as 12 for 1.2; zero if unknown.
    pub version: u8,
    pub source: Source,
    pub standing: Standing,
    /// A query or a callback has handed it out, so it may be in use although the program holds no reference.
    pub is_lent: bool,
    pub has_level_in_fourth_place: bool,
}

/// The call that made an object.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    pub function: Function,
    pub stack: &'static Stack,
}

impl fmt::Display for Origin {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "made by {} at {}", self.function.name(), self.stack.place())
    }
}

/// What has been given to a kernel for one parameter.
#[derive(Clone, Copy, Default)]
pub enum Argument {
    #[default]
    Unset,
    /// Local memory, or a NULL buffer.
    Null,
    Value,
    /// A value that was the handle of this memory object, sampler or queue.
    Object(Link),
    /// An address in SVM or USM.
    Pointer(usize),
}

#[derive(Default)]
pub struct Queue {
    pub device: Option<Link>,
    pub is_out_of_order: bool,
    /// How many kernels have been launched, and how many of the first are known to have finished well.
    pub launched: u64,
    pub finished: u64,
    /// The kernels of the latest launches that are not.
    pub unfinished: VecDeque<Option<&'static [u8]>>,
}

#[derive(Default)]
pub enum State {
    #[default]
    Plain,
    Queue(Box<Queue>),
    Memory {
        size: u64,
    },
    Kernel {
        arguments: Vec<Argument>,
    },
    /// How many launches its queue had when its command was enqueued.
    Event {
        launched: u64,
    },
}

pub struct Entry {
    pub known: Known,
    /// Below zero only while the object is unborn.
    pub references: i32,
    dependents: u32,
    /// The object that this one keeps alive.
    pub parent: Option<Link>,
    pub origin: Option<Origin>,
    /// The process that made it; see `sys::fork`.
    pub generation: u32,
    pub state: State,
    attachments: Vec<Box<dyn Any + Send>>,
}

impl Entry {
    /// What an observer keeps with this object, under a type of its own. It goes when the object does.
    pub fn attachment<T: Any>(&mut self) -> Option<&mut T> {
        self.attachments.iter_mut().find_map(|attachment| attachment.downcast_mut())
    }

    pub fn attach<T: Any + Send>(&mut self, value: T) {
        self.attachments.push(Box::new(value));
    }

    /// Takes it away again.
    pub fn detach<T: Any>(&mut self) -> Option<Box<T>> {
        let at = self.attachments.iter().position(|attachment| attachment.is::<T>())?;
        (self.attachments.swap_remove(at) as Box<dyn Any>).downcast().ok()
    }
}

impl Link {
    /// Runs `work` under the object's lock, so it must not call a driver or lock another object.
    #[inline]
    pub fn with<T>(self, work: impl FnOnce(&mut Entry) -> T) -> Option<T> {
        self.slot.with(self.id, work)
    }

    pub fn known(self) -> Option<Known> {
        self.with(|entry| entry.known)
    }
}

impl Known {
    #[inline]
    pub fn link(&self) -> Link {
        Link { slot: self.slot, id: self.id }
    }

    /// As `Link::with`.
    #[inline]
    pub fn with<T>(&self, work: impl FnOnce(&mut Entry) -> T) -> Option<T> {
        self.link().with(work)
    }

    #[inline]
    pub fn object(&self) -> Object {
        self.id.noun().object()
    }

    #[inline]
    pub fn name(&self) -> Name<'static> {
        Name { id: self.id, title: self.title }
    }

    /// Whether its type is beyond doubt.
    #[inline]
    pub fn is_exact(&self) -> bool {
        matches!(self.source, Source::Made | Source::Permanent)
    }

    pub fn is_surely_alive(&self) -> bool {
        self.is_exact() && self.standing != Standing::Released && !super::pipeline::has_stopped()
    }

    pub fn parent(&self) -> Option<Known> {
        self.with(|entry| entry.parent)??.known()
    }

    /// Its name, its driver and where it was made.
    pub fn described(&self) -> String {
        let origin = self.with(|entry| entry.origin).flatten().map(|origin| format!(", {origin}"));
        format!(
            "{} (driver {}{})",
            self.name(),
            Shown(self.platform.driver.name.as_bytes()),
            origin.unwrap_or_default()
        )
    }
}

impl Names for Thread {
    #[inline]
    fn name(&self, handle: u64) -> Option<Name<'_>> {
        find(self, handle as usize).map(|known| known.name())
    }

    #[inline]
    fn parameter(&self, kernel: u64, index: u32) -> Option<&Parameter<'_>> {
        find(self, kernel as usize)?.parameters?.get(index as usize)
    }
}
