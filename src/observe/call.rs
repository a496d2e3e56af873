//! The one description of a call that all observers share.
//!
//! A `Call` is made from a program's arguments, and that is the promise behind every read here: an input
//! is readable as its row describes it, and an output is once the call has succeeded.

use super::objects;
use super::plan::{Plan, positions};
use super::record::Record;
use crate::api::{
    Args, Count, Function, Kind, MAX_PARAMS, Object, Param, Shape, Type, constants::*, query, shape_of,
};
use crate::driver::Platform;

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
    pub function: Function,
    pub plan: &'static Plan,
    /// As the program gave them.
    pub args: &'a Args,
    /// The address of a word that takes an output which we need and the program does not, or zero. The plan says which.
    pub spare: u64,
    /// One more argument that the driver gets in place of the program's, with its position.
    pub swap: Option<(usize, u64)>,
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
    pub fn new(function: Function, args: &'a Args, caller: usize) -> Self {
        let plan = Plan::of(function);
        Self {
            function,
            plan,
            args,
            spare: 0,
            swap: None,
            caller,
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

    #[inline(always)]
    pub fn arg(&self, param: Param) -> Option<u64> {
        self.function.position(param).map(|at| self.args[at])
    }

    /// An argument as the driver gets it.
    #[inline(always)]
    pub fn passed(&self, at: usize) -> u64 {
        match self.swap {
            Some((swapped, word)) if swapped == at => word,
            _ if self.spare != 0 && at == self.plan.spare_position() => self.spare,
            _ => self.args[at],
        }
    }

    /// Runs `forward` on the arguments as the driver gets them.
    #[inline(always)]
    pub fn with_passed(&self, forward: &dyn Fn(&Args) -> usize) -> usize {
        if self.spare == 0 && self.swap.is_none() { forward(self.args) } else { self.with_changed(forward) }
    }

    #[inline(never)]
    fn with_changed(&self, forward: &dyn Fn(&Args) -> usize) -> usize {
        let mut passed = [0; MAX_PARAMS];
        let passed = &mut passed[..self.args.len()];
        passed.iter_mut().enumerate().for_each(|(at, word)| *word = self.passed(at));
        forward(passed)
    }

    /// Notes what the call returned.
    #[inline(always)]
    pub fn returned(&mut self, result: usize) {
        self.result = result;
        // SAFETY: the call has returned.
        self.status = unsafe { self.plan.status(result, |at| self.passed(at)) }.unwrap_or(self.status);
    }

    /// Whether it failed, also where there is no status to say so.
    #[inline(always)]
    pub fn has_failed(&self) -> bool {
        self.status != CL_SUCCESS
            || (self.result == 0 && matches!(self.function, Function::clSVMAlloc | Function::clSVMAllocARM))
    }

    /// The single output at this position.
    #[inline(always)]
    pub fn output(&self, at: usize, element: Type) -> Option<u64> {
        Array { element, address: self.passed(at) as usize, count: 1 }.values().next()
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

    /// Visits each handle in the inputs, until `visit` gives something.
    pub fn find_input<T>(&self, mut visit: impl FnMut(Use) -> Option<T>) -> Option<T> {
        let mut found = None;
        self.any_input(&mut |used| {
            found = visit(used);
            found.is_some()
        });
        found
    }

    fn any_input(&self, visit: &mut dyn FnMut(Use) -> bool) -> bool {
        positions(self.plan.handles).filter(|at| self.args[*at] != 0).any(|at| {
            let address = self.args[at] as usize;
            let mut each = |object, array: Array| {
                array.values().any(|handle| handle != 0 && visit(Use { at, object, handle: handle as usize }))
            };
            let one = |address| Array { element: Type::Pointer, address, count: 1 };
            match self.kind(at) {
                Kind::Value(Type::Handle(object)) => visit(Use { at, object: Some(object), handle: address }),
                Kind::Bytes => self.args[at - 1] == size_of::<usize>() as u64 && each(None, one(address)),
                Kind::List(Type::Handle(object), count) => {
                    self.list(at, Type::Pointer, count).is_some_and(|list| each(Some(object), list))
                }
                Kind::Ref(Type::Struct(layout)) => layout
                    .members()
                    .last()
                    .is_some_and(|(.., offset)| each(Some(Object::Mem), one(address + offset))),
                Kind::Properties(word) => properties(property_words(word, self.args[at])).any(|property| {
                    let (Shape::One(element) | Shape::Many(element)) = property.shape else { return false };
                    element == Type::Handle(Object::Device) && each(Some(Object::Device), property.values)
                }),
                _ => false,
            }
        })
    }

    /// The record of the handle in the parameter with this name.
    #[inline(always)]
    pub fn record(&self, param: Param) -> Option<&'static Record> {
        objects::find(self.arg(param)? as usize)
    }
}

/// A query that an observer makes for itself. `before` are its arguments up to `param_name`.
pub fn ask<const N: usize>(function: Function, before: [u64; N]) -> impl Fn([u64; 3]) -> usize {
    move |rest| {
        let mut args = [0; MAX_PARAMS];
        args[..N].copy_from_slice(&before);
        args[N..N + 3].copy_from_slice(&rest);
        // SAFETY: callers pass objects that the program has just used or made, and `query` passes valid buffers.
        unsafe { function.invoke(crate::route::below(function), &args[..N + 3]) }
    }
}

/// The handles that an object lists under `name`.
pub fn ask_handles(function: Function, object: usize, name: u32) -> Vec<usize> {
    query::words(&query::bytes(ask(function, [object as u64, name.into()])).unwrap_or_default()).collect()
}
