//! One call of the program's, as safe values. This is where its raw arguments are read.
//!
//! People trace because their arguments are wrong, and a driver may reject a pointer without following it. Nothing is
//! therefore read here before the kernel has said that it can be.

use super::changes::{Answer, Changes};
use super::model::{self, Known};
use super::plan::Plan;
use super::thread::Thread;
use crate::api::{Args, Arguments, Extent, Function, Kind, Object, Param, Type, constants::*, properties};
use crate::driver::Platform;
use crate::registry::machine;
use crate::sys::memory::{LOWEST_ADDRESS, PAGE};
use std::cell::Cell;

/// No valid property list has this many words.
const MAX_PROPERTIES: usize = 4096;

pub struct Call<'a> {
    pub(super) function: Function,
    pub(super) args: &'a Args,
    pub(super) plan: &'static Plan,
    pub thread: &'a Thread,
    pub(super) changes: Option<Box<Changes>>,
    subject: Cell<Option<Known>>,
    has_subject: Cell<bool>,
    entered: Cell<u64>,
    /// When the driver got the call and when it gave it back, if an observer needs the times.
    pub time: (u64, u64),
    /// A successful command's place in the order, if an observer needs that.
    pub position: Option<model::order::Position>,
    pub(super) has_returned: bool,
    pub(super) result: usize,
    pub(super) status: i32,
    /// The size of the answer, or the length of the list that was found.
    pub(super) length: usize,
}

impl<'a> Call<'a> {
    /// # Safety
    /// `args` are a program's arguments to `function`, whose plan is `plan`, and that call is in flight on `thread` for
    /// as long as this lives. The program does not change or free what it has passed meanwhile, and its outputs can be
    /// written. It releases no object that it does not hold.
    #[inline]
    pub(super) unsafe fn new(
        function: Function,
        plan: &'static Plan,
        args: &'a Args,
        thread: &'a Thread,
    ) -> Self {
        Self {
            function,
            args,
            plan,
            thread,
            changes: None,
            subject: Cell::new(None),
            has_subject: Cell::new(false),
            entered: Cell::new(0),
            time: (0, 0),
            position: None,
            has_returned: false,
            result: 0,
            status: CL_SUCCESS,
            length: 0,
        }
    }

    #[inline]
    pub fn plan(&self) -> &'static Plan {
        self.plan
    }

    /// When the call entered the observers, on the monotonic clock.
    #[inline]
    pub fn entered(&self) -> u64 {
        if self.entered.get() == 0 {
            self.entered.set(self.thread.clock.now());
        }
        self.entered.get()
    }

    /// Whether an observer has answered in the driver's place.
    #[inline]
    pub fn is_answered(&self) -> bool {
        self.changes.as_ref().is_some_and(|changes| changes.answer.is_some())
    }

    /// `refused` or `injected`, if that is why the driver does not see the call.
    #[inline]
    pub fn mark(&self) -> Option<&'static str> {
        match self.changes.as_ref()?.answer {
            Some(Answer::Refused(_)) => Some("refused"),
            Some(Answer::Injected(_)) => Some("injected"),
            _ => None,
        }
    }

    /// Whether it is a command that has been told to block.
    #[inline]
    pub fn is_blocking(&self) -> bool {
        self.plan.blocking.is_some_and(|at| self.args[at] as u32 != 0)
    }

    /// The object that decides the call's driver.
    #[inline(always)]
    pub fn subject(&self) -> Option<Known> {
        if !self.has_subject.replace(true) {
            self.find_subject();
        }
        self.subject.get()
    }

    #[inline(never)]
    fn find_subject(&self) {
        match (self.plan.subject, self.args.first()) {
            (Some(object), Some(&handle)) if handle != 0 => {
                self.subject.set(model::meet(self.thread, handle as usize, object))
            }
            _ => self.subject.set(self.subject_elsewhere()),
        }
    }

    #[cold]
    fn subject_elsewhere(&self) -> Option<Known> {
        let platform = match self.function {
            Function::clCreateContextFromType | Function::clGetGLContextInfoKHR => {
                let named = properties(Type::Size, self.bytes(0, usize::MAX).unwrap_or_default())
                    .find(|property| property.key == CL_CONTEXT_PLATFORM.into());
                match named.and_then(|named| Type::Size.values(named.values).next()) {
                    Some(handle) => machine().platform(handle as usize),
                    None => machine().default,
                }
            }
            _ if self.plan.subject == Some(Object::Platform) => machine().default,
            _ if self.plan.subject.is_some() => None,
            _ => {
                let meet = |object: Option<Object>, handle| Some(model::meet(self.thread, handle, object?));
                return self.plan.handles_in.iter().find_map(|at| self.find_handle(*at, meet))?;
            }
        };
        model::meet(self.thread, platform?.handle, Object::Platform)
    }

    #[inline]
    pub fn platform(&self) -> Option<&'static Platform> {
        self.subject().map(|subject| subject.platform)
    }

    /// What the model knows of the handle in the parameter with this name.
    pub fn known(&self, param: Param) -> Option<Known> {
        model::find(self.thread, self.get(param)? as usize)
    }

    /// The value given to `clSetKernelArg`, if it could be a handle.
    #[inline(always)]
    pub fn kernel_argument(&self) -> Option<usize> {
        const SIZE: u64 = size_of::<usize>() as u64;
        let (Function::clSetKernelArg, &[_, _, SIZE, address]) = (self.function, self.args) else {
            return None;
        };
        let value = self.memory(address, SIZE as usize)?.try_into().ok()?;
        Some(usize::from_ne_bytes(value)).filter(|handle| *handle >= LOWEST_ADDRESS)
    }

    /// How many bytes a successful command reads, writes, copies, fills or maps.
    #[inline]
    pub fn bytes_moved(&self) -> u64 {
        if self.plan.moves_data && !self.has_failed() { self.size_of_transfer().unwrap_or(0) } else { 0 }
    }

    /// How many bytes a command is asked to read, write, copy, fill or map.
    pub fn size_of_transfer(&self) -> Option<u64> {
        self.get(Param::size).or_else(|| {
            let which = [Param::image, Param::src_image, Param::dst_image]
                .into_iter()
                .find(|param| self.get(*param).is_some());
            let pixel = which.map_or(Some(1), |which| self.live(which)?.number(CL_IMAGE_ELEMENT_SIZE))?;
            Some(self.list(Param::region)?.into_iter().fold(pixel, u64::saturating_mul))
        })
    }

    #[inline(always)]
    pub(super) fn memory(&self, address: u64, length: usize) -> Option<&[u8]> {
        let address = address as usize;
        (address != 0 && self.thread.can_read(address, length))
            // SAFETY: the bytes are readable, and the promise made to `new` keeps them as they are.
            .then(|| unsafe { std::slice::from_raw_parts(address as *const u8, length) })
    }

    /// The bytes from `address` on, up to where `end` finds that they stop. No page is read that is not needed.
    fn until(&self, address: u64, limit: usize, end: impl Fn(&[u8]) -> Option<usize>) -> Option<&[u8]> {
        let mut length = 0usize;
        loop {
            length = limit.min(length + PAGE - (address as usize).wrapping_add(length) % PAGE);
            let bytes = self.memory(address, length)?;
            if let Some(end) = end(bytes).or((length == limit).then_some(limit)) {
                return Some(&bytes[..end]);
            }
        }
    }

    /// How many bytes lie behind the pointer at this position, where its row gives a number.
    #[inline]
    fn length_at(&self, at: usize) -> Option<usize> {
        let (args, kind) = (self.args, self.kind(at));
        let count = |at: usize| args[at] as u32 as usize;
        // An invalid binary's status is the one output that comes with an error.
        let is_written = self.status == CL_SUCCESS
            || (self.status == CL_INVALID_BINARY && matches!(kind, Kind::OutList(Type::Status, _)));
        if kind.is_output() && !(self.has_returned && is_written && self.mark().is_none()) {
            return None;
        }
        match kind {
            Kind::List(Type::Size, crate::api::Count::Fixed(3)) if self.is_origin_with_level(at) => {
                Some(4 * Type::Size.size())
            }
            Kind::Ref(element) | Kind::Out(element) => Some(element.size()),
            Kind::List(element, count) | Kind::OutList(element, count) => {
                count.of(args)?.checked_mul(element.size())
            }
            Kind::Found(element) => self.length.min(count(at - 1)).checked_mul(element.size()),
            Kind::Answer(_) => Some(self.length.min(args[at - 1] as usize)),
            Kind::Bytes | Kind::Setting(_) => Some(args[at - 1] as usize),
            Kind::Sources => count(at - 1).checked_mul(Type::Pointer.size()),
            Kind::Binaries(number) => count(number.into()).checked_mul(Type::Pointer.size()),
            Kind::Data(Extent::Length(length)) => Some(args[usize::from(length)] as usize),
            _ => None,
        }
    }

    /// The origin in a mipmapped 3D image or 2D array has the level as its fourth number.
    fn is_origin_with_level(&self, at: usize) -> bool {
        let which = match self.function.row().params[at].name {
            Param::origin => Param::image,
            Param::src_origin => Param::src_image,
            Param::dst_origin => Param::dst_image,
            _ => return false,
        };
        self.known(which).is_some_and(|image| image.has_level_in_fourth_place)
    }
}

impl Arguments for Call<'_> {
    #[inline]
    fn function(&self) -> Function {
        self.function
    }

    #[inline]
    fn words(&self) -> &[u64] {
        self.args
    }

    #[inline]
    fn bytes(&self, at: usize, limit: usize) -> Option<&[u8]> {
        match self.kind(at) {
            Kind::Value(Type::String) => self.string_at(self.args[at], limit),
            Kind::Properties(word) => {
                self.until(self.args[at], limit.min(MAX_PROPERTIES * word.size()), |bytes| {
                    let end =
                        properties(word, bytes).map(|property| property.size).sum::<usize>() + word.size();
                    (end <= bytes.len()).then_some(end)
                })
            }
            _ => self.memory(self.args[at], self.length_at(at)?.min(limit)),
        }
    }

    fn item(&self, at: usize, index: usize, limit: usize) -> Option<&[u8]> {
        let nth = |at| Type::Pointer.values(self.bytes(at, (index + 1) * Type::Pointer.size())?).nth(index);
        let length = match self.kind(at) {
            Kind::Sources if self.args[at + 1] != 0 => Some(nth(at + 1)?).filter(|length| *length != 0),
            Kind::Binaries(_) => Some(nth(at - 1)?),
            Kind::Sources | Kind::List(Type::String, _) => None,
            _ => return None,
        };
        length.map_or_else(
            || self.string_at(nth(at)?, limit),
            |length| self.memory(nth(at)?, limit.min(length as usize)),
        )
    }

    fn string_at(&self, address: u64, limit: usize) -> Option<&[u8]> {
        let searched = Cell::new(0);
        self.until(address, limit, |bytes| {
            let from = searched.replace(bytes.len());
            crate::sys::memory::find_nul(&bytes[from..]).map(|at| from + at)
        })
    }

    #[inline]
    fn result(&self) -> u64 {
        self.result as u64
    }

    #[inline]
    fn status(&self) -> i32 {
        self.status
    }
}
