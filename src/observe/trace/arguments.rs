//! Writes a call's arguments by their kinds: the inputs before the call, and the outputs after it.

use super::values::Writer;
use crate::api::{Count, Function, Kind, Type, shape_of};
use crate::observe::call::{Array, Call, property_words};
use crate::text::Snippet;

/// Of each text of a program, this many bytes are shown.
const MAX_SOURCE: usize = 256;

/// A parameter, with its name and what stands before and after that.
pub struct Key {
    text: Snippet<32>,
    at: u8,
    kind: Kind,
}

/// A function's inputs and outputs.
pub struct Keys {
    inputs: Vec<Key>,
    outputs: Vec<Key>,
}

impl Keys {
    #[inline(always)]
    pub fn has_outputs(&self, call: &Call) -> bool {
        self.outputs.iter().any(|key| call.args[usize::from(key.at)] != 0)
    }
}

pub fn keys(function: Function, is_json: bool) -> Keys {
    let params = function.row().params;
    let first = params.iter().position(|param| !param.kind.is_output()).unwrap_or(0);
    let key = |(at, param): (usize, &crate::api::Parameter)| {
        let comma = if at == first {
            ""
        } else if is_json {
            ","
        } else {
            ", "
        };
        let text = Snippet::new(&if is_json {
            [comma, "\"", param.name.text(), "\":"].concat()
        } else {
            [comma, param.name.text(), "="].concat()
        });
        Key { text, at: at as u8, kind: param.kind }
    };
    let (outputs, inputs) = params.iter().enumerate().map(key).partition(|key| key.kind.is_output());
    Keys { inputs, outputs }
}

impl<const JSON: bool> Writer<JSON> {
    #[inline(always)]
    pub fn inputs(&mut self, call: &Call, keys: &Keys) {
        const LAUNCH: Function = Function::clEnqueueNDRangeKernel;
        // The commonest call gets straight code, in which each kind is a constant.
        macro_rules! each {
            ($keys:ident: $($at:literal)*) => {{
                $(self.input(call, &$keys[$at].text, $at, const { LAUNCH.row().params[$at].kind });)*
            }};
        }
        match <&[Key; 8]>::try_from(&keys.inputs[..]) {
            Ok(keys) if call.function == LAUNCH && call.args.len() > 8 => each!(keys: 0 1 2 3 4 5 6 7),
            _ => keys.inputs.iter().for_each(
                #[inline(always)]
                |key| self.input(call, &key.text, key.at.into(), key.kind),
            ),
        }
    }

    #[inline(always)]
    fn input(&mut self, call: &Call, key: &Snippet<32>, at: usize, kind: Kind) {
        self.0.snippet(key);
        match (kind, call.args[at]) {
            (Kind::Value(kind), word) => self.value(kind, word),
            (_, 0) => self.null(),
            (Kind::List(element, count), _) => self.list(call, at, element, count),
            (Kind::Bytes, address) if call.function == Function::clSetKernelArg => {
                self.kernel_argument(address as usize, call.args[2] as usize)
            }
            (kind, _) => self.input_behind(call, at, kind),
        }
        self.seam();
    }

    #[inline(always)]
    fn list(&mut self, call: &Call, at: usize, element: Type, count: Count) {
        match call.list(at, element, count) {
            Some(array) => self.array(array),
            None => self.pointer(call.args[at]),
        }
    }

    #[inline(never)]
    fn input_behind(&mut self, call: &Call, at: usize, kind: Kind) {
        let (args, address) = (call.args, call.args[at] as usize);
        match kind {
            Kind::Bytes => self.bytes(address, args[at - 1] as usize),
            Kind::Ref(element) => {
                Array { element, address, count: 1 }.values().for_each(|word| self.value(element, word))
            }
            Kind::Properties(word) => self.properties(property_words(word, args[at])),
            Kind::Setting(name) => self.shaped(
                shape_of(Type::Uint.narrow(args[usize::from(name)])),
                address,
                args[at - 1] as usize,
            ),
            Kind::Sources => {
                let count = args[at - 1] as u32 as usize;
                let mut lengths =
                    Array { element: Type::Size, address: args[at + 1] as usize, count }.values();
                self.items(
                    Array { element: Type::Pointer, address, count }.values(),
                    count,
                    |out, source| {
                        out.c_string(
                            source,
                            lengths.next().filter(|length| *length != 0).map(|length| length as usize),
                            MAX_SOURCE,
                        );
                    },
                );
            }
            _ => self.pointer(args[at]),
        }
    }

    #[inline(always)]
    pub fn outputs(&mut self, call: &Call, keys: &Keys) {
        for key in &keys.outputs {
            let at = usize::from(key.at);
            self.0.snippet(&key.text);
            if call.args[at] == 0 {
                self.null()
            } else {
                self.output_behind(call, at)
            }
            self.seam();
        }
    }

    #[inline(never)]
    fn output_behind(&mut self, call: &Call, at: usize) {
        match call.kind(at) {
            Kind::Errcode => self.status(call.status),
            _ if call.has_failed() => self.name("unset"),
            Kind::Out(element) => self.value(element, call.output(at, element).unwrap_or(0)),
            Kind::OutList(element, count) => self.list(call, at, element, count),
            Kind::Found(element) => self.array(call.found(at, element)),
            Kind::Answer(name) => {
                let (shape, size) = call.answer(at, name);
                self.shaped(shape, call.args[at] as usize, size);
            }
            _ => self.pointer(call.args[at]),
        }
    }
}
