//! The one description of a call that all observers share.
//!
//! A `Call` is made from a program's arguments, and that is the promise behind every read here: an input
//! is readable as its row describes it, and an output is once the call has succeeded.

use super::objects;
use super::record::Record;
use crate::api::{
    Args, Count, F, Kind, Layout, MAX_PARAMS, Object, P, Shape, Type, constants::*, query, shape_of,
};
use crate::driver::Platform;

/// What follows from a function's row, worked out once. The masks have a bit per parameter.
#[derive(Clone, Copy)]
pub struct Plan {
    pub outputs: u16,
    /// The inputs that may hold handles.
    pub handles: u16,
    /// The outputs that may hold handles.
    pub new_handles: u16,
    pub errcode: u16,
    pub reference_change: i8,
}

impl Plan {
    pub const fn of(function: F) -> Self {
        let mut plan = Self {
            outputs: 0,
            handles: 0,
            new_handles: 0,
            errcode: 0,
            reference_change: function.reference_change() as i8,
        };
        let (params, mut at) = (function.row().params, 0);
        while at < params.len() {
            use {Kind::*, Type::*};
            match params[at].kind {
                Value(Handle(_)) | List(Handle(_), _) | Ref(Struct(Layout::ImageDesc)) | Properties(_) => {
                    plan.handles |= 1 << at
                }
                Bytes if matches!(function, F::clSetKernelArg) => plan.handles |= 1 << at,
                Out(Handle(_)) | OutList(Handle(_), _) | Found(Handle(_)) | Answer(_) => {
                    plan.new_handles |= 1 << at
                }
                Errcode => plan.errcode = 1 << at,
                _ => {}
            }
            plan.outputs |= (params[at].kind.is_output() as u16) << at;
            at += 1;
        }
        plan
    }
}

static PLANS: [Plan; F::ALL.len()] = {
    let (mut plans, mut at) = ([Plan::of(F::clFinish); F::ALL.len()], 0);
    while at < plans.len() {
        plans[at] = Plan::of(F::ALL[at]);
        at += 1;
    }
    plans
};

/// The positions of a mask's bits.
#[inline(always)]
pub fn positions(mut mask: u16) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let at = (mask != 0).then(|| mask.trailing_zeros() as usize % MAX_PARAMS)?;
        mask &= mask - 1;
        Some(at)
    })
}

/// Why an observer answered in the driver's place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intervention {
    Refused,
    Injected,
}

/// Values of one type in memory.
#[derive(Clone, Copy)]
pub struct Array {
    pub element: Type,
    pub address: usize,
    pub count: usize,
}

impl Array {
    /// As many as fit into `size` bytes.
    pub fn within(element: Type, address: usize, size: usize) -> Self {
        Self { element, address, count: size.checked_div(element.size()).unwrap_or(0) }
    }

    #[inline(always)]
    pub fn values(self) -> impl ExactSizeIterator<Item = u64> {
        let stride = self.element.size();
        // SAFETY: see the top of this file.
        (0..if self.address == 0 { 0 } else { self.count })
            .map(move |index| unsafe { self.element.read(self.address + index * stride) })
    }
}

/// One entry of a property list.
pub struct Property {
    pub key: u64,
    /// Its value, or the values of a list within the list, each as wide as the list's words.
    pub values: Array,
    pub shape: Shape,
}

/// The entries of the property list that starts `words`, as far as they lie within it.
pub fn properties(words: Array) -> impl Iterator<Item = Property> {
    let size = words.element.size();
    let rest = move |from: usize| Array {
        address: words.address + from * size,
        count: words.count.saturating_sub(from),
        ..words
    };
    let mut at = 0;
    std::iter::from_fn(move || {
        let key = rest(at).values().next().filter(|key| *key != 0)?;
        let (shape, mut values) = (shape_of(key), rest(at + 1));
        let end = if key == u64::from(CL_DEVICE_PARTITION_BY_NAMES_EXT) { u64::MAX } else { 0 };
        let is_list = matches!(shape, Shape::Many(_));
        values.count = if is_list {
            values.values().take_while(|value| *value != end).count()
        } else {
            values.count.min(1)
        };
        at += 1 + values.count + usize::from(is_list);
        Some(Property { key, values, shape })
    })
}

/// The words of a property list whose end is only marked in it. No valid list is this long.
pub fn property_words(word: Type, address: u64) -> Array {
    Array { element: word, address: address as usize, count: if address == 0 { 0 } else { 4096 } }
}

/// Where a handle was found among a call's inputs.
#[derive(Clone, Copy)]
pub struct Use {
    pub at: usize,
    /// `None` for a kernel's argument, which may be any object or none.
    pub object: Option<Object>,
    pub handle: usize,
}

pub struct Call<'a> {
    pub function: F,
    pub plan: &'static Plan,
    /// As the program gave them.
    pub args: &'a Args,
    /// As the driver gets them: where we need an output that the program does not, it goes to a spare word.
    pub passed: &'a mut Args,
    /// The return address in the program, or zero if only unwinding can tell.
    pub caller: usize,
    /// The first object among the arguments.
    pub subject: Option<&'static Record>,
    pub platform: Option<&'static Platform>,
    pub intervention: Option<Intervention>,
    pub result: usize,
    pub status: i32,
}

impl<'a> Call<'a> {
    #[inline(always)]
    pub fn new(function: F, args: &'a Args, passed: &'a mut Args) -> Self {
        let plan = &PLANS[function as usize];
        Self {
            function,
            plan,
            args,
            passed,
            caller: 0,
            subject: None,
            platform: None,
            intervention: None,
            result: 0,
            status: CL_SUCCESS,
        }
    }

    #[inline(always)]
    pub fn kind(&self, at: usize) -> Kind {
        self.function.row().params[at].kind
    }

    pub fn arg(&self, param: P) -> Option<u64> {
        self.function.position(param).map(|at| self.args[at])
    }

    /// Points `errcode_ret`, or the size of a result, at `spare` if the program passed NULL. No function has both.
    #[inline(always)]
    pub fn complete_outputs(&mut self, spare: u64) {
        for at in positions(self.plan.outputs) {
            let wanted = match self.kind(at) {
                Kind::Errcode => at,
                Kind::Answer(_) | Kind::Found(_) if self.args[at] != 0 => at + 1,
                _ => continue,
            };
            if self.passed[wanted] == 0 {
                self.passed[wanted] = spare;
            }
        }
    }

    /// Notes what the call returned.
    #[inline(always)]
    pub fn returned(&mut self, result: usize) {
        self.result = result;
        self.status = match (self.function.row().result, positions(self.plan.errcode).next()) {
            (Type::Status, _) => result as i32,
            // A result says nothing: a failed link gives a program, and PoCL a context for no device.
            (_, Some(at)) => self.output(at, Type::Status).unwrap_or(0) as i32,
            _ => self.status,
        };
    }

    /// Whether it failed, also where there is no status to say so.
    #[inline(always)]
    pub fn has_failed(&self) -> bool {
        self.status != CL_SUCCESS
            || (self.result == 0 && matches!(self.function, F::clSVMAlloc | F::clSVMAllocARM))
    }

    /// The single output at this position.
    #[inline(always)]
    pub fn output(&self, at: usize, element: Type) -> Option<u64> {
        Array { element, address: self.passed[at] as usize, count: 1 }.values().next()
    }

    /// The list at this position, if its length is believable.
    #[inline(always)]
    pub fn list(&self, at: usize, element: Type, count: Count) -> Option<Array> {
        count.of(self.args).map(|count| Array { element, address: self.args[at] as usize, count })
    }

    /// What a successful call wrote to the list at this position.
    pub fn found(&self, at: usize, element: Type) -> Array {
        let count = self.output(at + 1, Type::Uint).unwrap_or(0).min(Type::Uint.narrow(self.args[at - 1]));
        Array { element, address: self.args[at] as usize, count: count as usize }
    }

    /// The shape and the size of the answer that a successful query wrote to this position.
    pub fn answer(&self, at: usize, name_at: u8) -> (Shape, usize) {
        let size = self.output(at + 1, Type::Size).unwrap_or(0).min(self.args[at - 1]);
        (shape_of(Type::Uint.narrow(self.args[usize::from(name_at)])), size as usize)
    }

    /// Visits each handle in the inputs whose bits are in `among`, until `visit` gives something.
    #[inline(always)]
    pub fn find_input<T>(&self, among: u16, mut visit: impl FnMut(Use) -> Option<T>) -> Option<T> {
        let params = self.function.row().params;
        for at in positions(self.plan.handles & among) {
            let found = match params[at].kind {
                _ if self.args[at] == 0 => None,
                Kind::Bytes if self.args[at - 1] != size_of::<usize>() as u64 => None,
                Kind::Bytes => visit(Use {
                    at,
                    object: None,
                    // SAFETY: see the top of this file.
                    handle: unsafe { Type::Pointer.read(self.args[at] as usize) } as usize,
                }),
                Kind::Value(Type::Handle(object)) => {
                    visit(Use { at, object: Some(object), handle: self.args[at] as usize })
                }
                kind => self.find_behind(at, kind, &mut visit),
            };
            if found.is_some() {
                return found;
            }
        }
        None
    }

    #[inline(never)]
    fn find_behind<T>(&self, at: usize, kind: Kind, visit: &mut impl FnMut(Use) -> Option<T>) -> Option<T> {
        let address = self.args[at] as usize;
        let mut each = |object, array: Array| {
            array
                .values()
                .filter(|handle| *handle != 0)
                .find_map(|handle| visit(Use { at, object: Some(object), handle: handle as usize }))
        };
        let one = |address| Array { element: Type::Pointer, address, count: 1 };
        match kind {
            Kind::List(Type::Handle(object), count) => each(object, self.list(at, Type::Pointer, count)?),
            Kind::Ref(Type::Struct(layout)) => each(Object::Mem, one(address + layout.members().last()?.2)),
            Kind::Properties(word) => {
                properties(property_words(word, self.args[at])).find_map(|property| match property.shape {
                    Shape::One(Type::Handle(Object::Device)) | Shape::Many(Type::Handle(Object::Device)) => {
                        each(Object::Device, property.values)
                    }
                    _ => None,
                })
            }
            _ => None,
        }
    }

    /// The record of the handle in the parameter with this name.
    pub fn record(&self, param: P) -> Option<&'static Record> {
        objects::find(self.arg(param)? as usize)
    }
}

/// A query that an observer makes for itself. `before` are its arguments up to `param_name`.
pub fn ask<const N: usize>(function: F, before: [u64; N]) -> impl Fn([u64; 3]) -> usize {
    move |rest| {
        let mut args = [0; MAX_PARAMS];
        args[..N].copy_from_slice(&before);
        args[N..N + 3].copy_from_slice(&rest);
        // SAFETY: callers pass objects that the program has just used or made, and `query` passes valid buffers.
        unsafe { function.invoke(crate::dispatch::below(function), &args[..N + 3]) }
    }
}

/// The handles that an object lists under `name`.
pub fn ask_handles(function: F, object: usize, name: u32) -> Vec<usize> {
    query::words(&query::bytes(ask(function, [object as u64, name.into()])).unwrap_or_default()).collect()
}
