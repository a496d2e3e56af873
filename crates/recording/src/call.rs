//! A recorded call. It has the `Arguments` of a live one, and the `Names` that its objects had at the time.

use crate::data::{Data, Place, Store};
use crate::decode::{self, Fields};
use crate::format::{MARKS, MAX_PARTS, Role};
use crate::widen;
use clmux_api::{Arguments, Function, Kind, Object as Handle, Type};
use clmux_views::names::{Id, Name, Names};
use std::cell::{Cell, OnceCell};
use std::sync::Arc;

/// The most that `Arguments` fetches for one call. Anything larger is to be had through `Call::part`.
const MAX_FETCHED: u64 = 1 << 30;

/// The most that it fetches where only the start of a part is wanted.
const MAX_GLANCE: u64 = 64 << 20;

/// An object's name, which it owns.
#[derive(Clone)]
pub(crate) struct Object(Id, Option<Arc<[u8]>>);

impl From<Name<'_>> for Object {
    fn from(name: Name) -> Self {
        Self(name.id, name.title.map(Arc::from))
    }
}

#[derive(Clone)]
enum Value {
    /// Where it starts among the call's bytes.
    Here(usize),
    Stored(Arc<Store>, u64, OnceCell<Option<Vec<u8>>>),
}

#[derive(Clone)]
struct Part {
    place: (Role, u64, u64),
    length: u64,
    value: Value,
}

/// How a call ended, besides its status and its result.
#[derive(Clone, Copy)]
pub struct Outcome {
    /// When it reached the driver, and how long it took there.
    pub time: (u64, u64),
    /// `refused` or `injected`, if the driver never saw it.
    pub mark: Option<&'static str>,
    pub bytes_moved: u64,
}

#[derive(Clone)]
pub struct Call {
    /// Its place among all calls of the recording, from 1.
    pub number: u64,
    /// When it entered the loader.
    pub entered: u64,
    /// More than 1 for a call from a callback that runs inside another call.
    pub depth: u64,
    /// `None` for a call that never returned.
    pub outcome: Option<Outcome>,
    pub(crate) driver: usize,
    function: Function,
    words: Vec<u64>,
    status: i32,
    result: u64,
    bytes: Vec<u8>,
    parts: Vec<Part>,
    fetched: Cell<u64>,
    /// By handle, each with whether the call has handed it out.
    objects: Vec<(u64, bool, Object)>,
}

impl Call {
    pub(crate) fn empty() -> Self {
        Self {
            number: 0,
            entered: 0,
            depth: 0,
            outcome: None,
            driver: 0,
            function: Function::clUnloadCompiler,
            words: Vec::new(),
            status: 0,
            result: 0,
            bytes: Vec::new(),
            parts: Vec::new(),
            fetched: Cell::new(0),
            objects: Vec::new(),
        }
    }

    /// How much memory it takes.
    pub(crate) fn weight(&self) -> usize {
        self.bytes.capacity() + 128 * (4 + self.parts.capacity() + self.objects.capacity())
    }

    /// Becomes a call that has not returned. `fields` start at its words.
    pub(crate) fn begin(&mut self, function: Function, mut fields: Fields, store: &Arc<Store>) -> Option<()> {
        (self.function, self.outcome, self.status, self.result) = (function, None, 0, 0);
        self.fetched.set(0);
        self.words.clear();
        self.bytes.clear();
        self.parts.clear();
        self.objects.clear();
        for _ in function.row().params {
            self.words.push(fields.number()?);
        }
        self.add_parts(fields, store)
    }

    /// `fields` start after the depth.
    pub(crate) fn end(&mut self, time: u64, mut fields: Fields, store: &Arc<Store>) -> Option<()> {
        let [since, length, status, result, mark, bytes_moved, objects] = fields.numbers()?;
        let mark = mark.checked_sub(1).map(|at| *MARKS.get(at as usize).unwrap_or(&MARKS[0]));
        self.outcome = Some(Outcome {
            time: (time.checked_sub(since)?.checked_sub(length)?, length),
            mark,
            bytes_moved,
        });
        self.status = decode::status(status);
        self.result = if self.function.row().result == Type::Status { self.status as u64 } else { result };
        for _ in 0..Some(objects).filter(|count| *count <= MAX_PARTS as u64)? {
            self.objects.push((fields.number()?, true, fields.name()?.into()));
        }
        self.add_parts(fields, store)
    }

    fn add_parts(&mut self, mut fields: Fields, store: &Arc<Store>) -> Option<()> {
        for _ in 0..=MAX_PARTS {
            if fields.0.is_empty() {
                self.parts.sort_by_key(|part| part.place);
                return Some(());
            }
            let [role, key, index, size] = fields.numbers()?;
            let value = if size & 1 == 0 {
                let start = self.bytes.len();
                self.bytes.extend_from_slice(fields.take(size / 2)?);
                Value::Here(start)
            } else {
                let offset = u64::from_le_bytes(fields.take(8)?.try_into().ok()?);
                Value::Stored(store.clone(), offset, OnceCell::new())
            };
            let role = Role(role.try_into().unwrap_or(0));
            self.parts.push(Part { place: (role, key, index), length: size / 2, value });
        }
        None
    }

    /// Makes a complete call of a 32-bit process look like that of a 64-bit one.
    #[cold]
    pub(crate) fn widen(&mut self, known: impl Fn(u64) -> Option<Object>) {
        for at in 0..self.words.len() {
            let wide = match self.kind(at) {
                // Only its value tells that a kernel's argument is a handle.
                Kind::Bytes if self.function == Function::clSetKernelArg && self.words[at - 1] == 4 => {
                    let is_argument = |object: Object| {
                        matches!(object.0.noun().object(), Handle::Mem | Handle::Sampler | Handle::Queue)
                    };
                    let value = self.bytes(at, 4).and_then(|bytes| Type::Uint.values(bytes).next());
                    let handle = value.filter(|value| known(*value).is_some_and(is_argument));
                    handle.inspect(|_| self.words[at - 1] = 8).map(|handle| handle.to_ne_bytes().into())
                }
                kind => widen::argument(kind, &self.words, || self.bytes(at, usize::MAX)),
            };
            let place = (Role::ARGUMENT, at as u64, 0);
            if let Some((wide, index)) =
                wide.zip(self.parts.binary_search_by_key(&place, |part| part.place).ok())
            {
                self.parts[index] =
                    Part { place, length: wide.len() as u64, value: Value::Here(self.bytes.len()) };
                self.bytes.extend(wide);
            }
        }
    }

    /// Takes the names of its inputs from `known`.
    pub(crate) fn name_inputs(&mut self, known: impl Fn(u64) -> Option<Object>) {
        let mut objects = std::mem::take(&mut self.objects);
        let mut name = |handle: u64| {
            objects.extend(known(handle).map(|object| (handle, false, object)));
            (objects.len() > 2 * MAX_PARTS).then_some(())
        };
        for at in 0..self.words.len() {
            match self.kind(at) {
                // A platform may stand there too.
                Kind::Properties(word) => {
                    word.values(self.bytes(at, usize::MAX).unwrap_or_default()).find_map(&mut name)
                }
                _ => self.find_handle(at, |_, handle| name(handle as u64)),
            };
        }
        objects.sort_by_key(|object| object.0);
        self.objects = objects;
    }

    pub(crate) fn handed_out(&self) -> impl Iterator<Item = (u64, &Object)> {
        self.objects.iter().filter(|object| object.1).map(|(handle, _, object)| (*handle, object))
    }

    /// The objects among its inputs and outputs.
    pub fn objects(&self) -> impl Iterator<Item = Name<'_>> {
        self.objects.iter().map(|(.., Object(id, title))| Name { id: *id, title: title.as_deref() })
    }

    #[inline]
    fn find(&self, place: (Role, u64, u64)) -> Option<&Part> {
        self.parts.binary_search_by_key(&place, |part| part.place).ok().map(|at| &self.parts[at])
    }

    fn data(&self, part: &Part) -> Data {
        let place = match &part.value {
            Value::Here(start) => Place::Here(self.bytes[*start..][..part.length as usize].into()),
            Value::Stored(store, offset, _) => Place::Stored(store.clone(), *offset),
        };
        Data { length: part.length, place }
    }

    /// The part with this role and key, and with no index.
    pub fn part(&self, role: Role, key: u64) -> Option<Data> {
        self.find((role, key, 0)).map(|part| self.data(part))
    }

    /// All parts with this role, each with its key and its index.
    pub fn parts(&self, role: Role) -> impl Iterator<Item = (u64, u64, Data)> {
        let wanted = self.parts.iter().filter(move |part| part.place.0 == role);
        wanted.map(|part| (part.place.1, part.place.2, self.data(part)))
    }

    /// The kernels that it has made, by their handles, each with the text of its parameters.
    pub fn parameters(&self) -> impl Iterator<Item = (u64, &[u8])> {
        let wanted = self.parts.iter().filter(|part| part.place.0 == Role::PARAMETERS);
        wanted.filter_map(|part| Some((part.place.1, self.fetch(part.place, MAX_GLANCE as usize)?)))
    }

    #[inline]
    fn fetch(&self, place: (Role, u64, u64), limit: usize) -> Option<&[u8]> {
        let part = self.find(place)?;
        let bytes = match &part.value {
            Value::Here(start) => &self.bytes[*start..][..part.length as usize],
            Value::Stored(.., kept) => {
                let total = self.fetched.get().saturating_add(part.length);
                let is_whole = limit == usize::MAX && place.0 != Role::ARGUMENT;
                if kept.get().is_none() && total > if is_whole { MAX_FETCHED } else { MAX_GLANCE } {
                    return None;
                }
                let read = || {
                    self.fetched.set(total);
                    self.data(part).read().ok()
                };
                kept.get_or_init(read).as_deref()?
            }
        };
        Some(&bytes[..bytes.len().min(limit)])
    }
}

impl Arguments for Call {
    #[inline]
    fn function(&self) -> Function {
        self.function
    }

    #[inline]
    fn words(&self) -> &[u64] {
        &self.words
    }

    #[inline]
    fn bytes(&self, at: usize, limit: usize) -> Option<&[u8]> {
        let role = if matches!(self.kind(at), Kind::Data(_)) { Role::INPUT } else { Role::ARGUMENT };
        self.fetch((role, at as u64, 0), limit)
    }

    fn item(&self, at: usize, index: usize, limit: usize) -> Option<&[u8]> {
        self.fetch((Role::ITEM, at as u64, index as u64), limit)
    }

    fn string_at(&self, address: u64, limit: usize) -> Option<&[u8]> {
        self.fetch((Role::STRING, address, 0), limit)
    }

    #[inline]
    fn result(&self) -> u64 {
        self.result
    }

    #[inline]
    fn status(&self) -> i32 {
        self.status
    }
}

impl Names for Call {
    #[inline]
    fn name(&self, handle: u64) -> Option<Name<'_>> {
        let at = self.objects.partition_point(|object| object.0 < handle);
        let (.., Object(id, title)) = self.objects.get(at).filter(|object| object.0 == handle)?;
        Some(Name { id: *id, title: title.as_deref() })
    }
}
