//! Writes a call's arguments by their kinds: the inputs before the call, and the outputs after it.

use crate::parameter::{Numeric, Scalar};
use crate::values::{MAX_ITEMS, MAX_STRING, Writer, number_in};
use clmux_api::{Arguments, Function, Kind, Object, Shape, Type, shape_of};
use std::io::Write;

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
    sets_argument: bool,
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
        Self { inputs, outputs, sets_argument: function.name().starts_with("clSetKernelArg") }
    }

    pub fn has_outputs(&self, call: &impl Arguments) -> bool {
        self.outputs.iter().any(|key| call.words()[key.at] != 0)
    }
}

impl<const JSON: bool> Writer<'_, JSON> {
    pub fn inputs(&mut self, call: &impl Arguments, keys: &Keys) {
        self.each(call, &keys.inputs);
        if keys.sets_argument {
            self.parameter(call);
        }
    }

    /// The kernel's parameter that is being set, and the value as its type has it.
    fn parameter(&mut self, call: &impl Arguments) -> Option<()> {
        let (words, names) = (call.words(), self.names);
        let parameter = names.parameter(words[0], words[1] as u32)?;
        let value = parameter
            .numeric
            .filter(|numeric| {
                call.function() == Function::clSetKernelArg && numeric.size() as u64 == words[2]
            })
            .and_then(|numeric| Some((numeric, call.bytes(3, usize::MAX)?)));
        if JSON {
            self.line.push(",\"arg_name\":");
            self.string(parameter.name.as_bytes(), MAX_STRING);
            self.comma();
            self.key("arg_type");
            self.string(parameter.type_name.as_bytes(), MAX_STRING);
            self.seam();
        } else {
            [" (", parameter.qualifiers(), parameter.type_name, " ", parameter.name]
                .iter()
                .for_each(|text| self.line.push(text));
        }
        if let Some((numeric, bytes)) = value {
            self.either(" = ", ",\"typed_value\":");
            let element = |out: &mut Self, index| {
                out.element(numeric, &bytes[index * numeric.width..][..numeric.width])
            };
            if numeric.count == 1 {
                element(self, 0)
            } else {
                self.items(numeric.count, element)
            }
            self.seam();
        }
        self.either(")", "");
        Some(())
    }

    /// A scalar, or one element of a vector.
    fn element(&mut self, numeric: Numeric, bytes: &[u8]) {
        let (bits, unused) = (number_in(bytes), 64 - 8 * numeric.width);
        match (numeric.scalar, numeric.width) {
            (Scalar::Unsigned, _) => self.line.number(bits),
            (Scalar::Signed, _) => self.line.signed((bits << unused) as i64 >> unused),
            (Scalar::Float, 2) => self.raw(bytes, 2),
            (Scalar::Float, 4) => self.float(f32::from_bits(bits as u32)),
            (Scalar::Float, _) => self.float(f64::from_bits(bits)),
        }
    }

    /// In the fewest digits that give it back. JSON has no number for an infinity or a NaN.
    fn float(&mut self, value: impl Into<f64> + std::fmt::Debug + Copy) {
        if !value.into().is_finite() {
            return self.name(&format!("{value:?}"));
        }
        let mut digits = std::io::Cursor::new([0; 32]);
        let _ = write!(digits, "{value:?}");
        self.line.push(&digits.get_ref()[..digits.position() as usize]);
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
