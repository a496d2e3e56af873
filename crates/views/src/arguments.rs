//! Writes a call's arguments by their kinds: the inputs before the call, and the outputs after it.

use crate::values::{MAX_ITEMS, MAX_STRING, Writer};
use clmux_api::{Arguments, Function, Kind, Object, Shape, Type, shape_of};

/// Of each text of a program, this many bytes are shown.
const MAX_SOURCE: usize = 256;

/// A parameter, with its name and what stands before and after that.
struct Key {
    text: String,
    at: usize,
    kind: Kind,
}

/// A function's inputs and outputs.
pub struct Keys {
    inputs: Vec<Key>,
    outputs: Vec<Key>,
}

impl Keys {
    pub fn new(function: Function, is_json: bool) -> Self {
        let params = function.row().params;
        let first = params.iter().position(|param| !param.kind.is_output()).unwrap_or(0);
        let key = |(at, param): (usize, &clmux_api::Parameter)| {
            let name = param.name.text();
            let text = if is_json { format!(",\"{name}\":") } else { format!(", {name}=") };
            Key { text: if at == first { text[1..].trim_start().into() } else { text }, at, kind: param.kind }
        };
        let (outputs, inputs) = params.iter().enumerate().map(key).partition(|key| key.kind.is_output());
        Self { inputs, outputs }
    }

    pub fn has_outputs(&self, call: &impl Arguments) -> bool {
        self.outputs.iter().any(|key| call.words()[key.at] != 0)
    }
}

impl<const JSON: bool> Writer<'_, JSON> {
    pub fn inputs(&mut self, call: &impl Arguments, keys: &Keys) {
        self.each(call, &keys.inputs);
    }

    pub fn outputs(&mut self, call: &impl Arguments, keys: &Keys) {
        self.each(call, &keys.outputs);
    }

    #[inline]
    fn each(&mut self, call: &impl Arguments, keys: &[Key]) {
        for key in keys {
            self.line.push(&key.text);
            match (key.kind, call.words()[key.at]) {
                (Kind::Value(kind), word) if kind != Type::String => self.value(kind, word),
                (_, 0) => self.null(),
                (kind, address) => match self.behind(call, key.at, kind) {
                    Some(()) => {}
                    None if kind.is_output() && call.has_failed() => self.name("unset"),
                    None => self.pointer(address),
                },
            }
            self.seam();
        }
    }

    /// Writes what lies behind a pointer, unless that cannot be had or is the program's own data.
    fn behind(&mut self, call: &impl Arguments, at: usize, kind: Kind) -> Option<()> {
        let words = call.words();
        let all = || call.bytes(at, usize::MAX);
        let shape = |name: u8| shape_of(Type::Uint.narrow(words[usize::from(name)]));
        match kind {
            Kind::Value(_) => self.string(call.bytes(at, MAX_STRING + 1)?, MAX_STRING),
            Kind::Ref(element) | Kind::Out(element) => self.stored(element, all()?),
            Kind::List(Type::String, count) => self.texts(call, at, count.of(words)?, MAX_STRING)?,
            Kind::Sources => self.texts(call, at, words[at - 1] as u32 as usize, MAX_SOURCE)?,
            Kind::List(element, count) | Kind::OutList(element, count) => {
                // An origin may have a mip level besides what its row says.
                let bytes = call.bytes(at, MAX_ITEMS * element.size())?;
                self.array(element, bytes, count.of(words)?.max(element.values(bytes).len()))
            }
            Kind::Binaries(_) => self.shaped(Shape::Many(Type::Pointer), all()?),
            Kind::Found(element) => self.shaped(Shape::Many(element), all()?),
            Kind::Properties(word) => self.properties(word, all()?),
            Kind::Bytes => self.kernel_argument(call.bytes(at, MAX_ITEMS)?, words[at - 1] as usize),
            Kind::Answer(name) if shape(name) == Shape::Many(Type::String) => {
                let mut addresses = Type::Pointer.values(all()?);
                self.items(addresses.len(), |out, _| {
                    let address = addresses.next().unwrap_or(0);
                    out.text_at(address, call.string_at(address, MAX_STRING + 1), MAX_STRING)
                })
            }
            Kind::Setting(name) | Kind::Answer(name) => self.shaped(shape(name), all()?),
            Kind::Errcode => self.status(call.status()),
            Kind::Callback | Kind::Data(_) | Kind::OutData(_) => return None,
        }
        Some(())
    }

    fn text_at(&mut self, address: u64, text: Option<&[u8]>, limit: usize) {
        match text {
            Some(text) => self.string(text, limit),
            None => self.pointer(address),
        }
    }

    fn texts(&mut self, call: &impl Arguments, at: usize, count: usize, limit: usize) -> Option<()> {
        let mut addresses = Type::Pointer.values(call.bytes(at, MAX_ITEMS * Type::Pointer.size())?);
        self.items(count, |out, index| {
            out.text_at(addresses.next().unwrap_or(0), call.item(at, index, limit + 1), limit)
        });
        Some(())
    }

    /// The object that it is, or else its bytes.
    fn kernel_argument(&mut self, bytes: &[u8], size: usize) {
        let handle = Type::Pointer.values(bytes).next().filter(|_| size == Type::Pointer.size());
        match handle.and_then(|handle| self.names.name(handle)) {
            Some(name)
                if matches!(name.id.noun().object(), Object::Mem | Object::Sampler | Object::Queue) =>
            {
                self.object(name)
            }
            _ => self.raw(bytes, size),
        }
    }
}
