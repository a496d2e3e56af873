//! Writes one value by its type. The same code writes text for people and, with `JSON`, for programs.

use crate::line::Line;
use crate::names::{Name, Names};
use clmux_api::constants::Group;
use clmux_api::{Shape, Type, constant, properties, query, status_name};
use clmux_config::text::{self, Context};

/// Strings are cut after this many bytes.
pub const MAX_STRING: usize = 4096;
/// Lists are cut after this many items, and values of unknown type after this many bytes.
pub const MAX_ITEMS: usize = 32;

pub const CUT: &str = "...[cut]";

/// The unsigned number that up to eight bytes hold.
#[inline]
pub fn number_in(bytes: &[u8]) -> u64 {
    let append = |value: u64, byte: &u8| value << 8 | u64::from(*byte);
    if cfg!(target_endian = "little") { bytes.iter().rfold(0, append) } else { bytes.iter().fold(0, append) }
}

pub struct Writer<'a, const JSON: bool> {
    pub line: &'a mut Line,
    pub names: &'a dyn Names,
}

impl<const JSON: bool> Writer<'_, JSON> {
    #[inline(always)]
    pub fn either(&mut self, text: &'static str, json: &'static str) {
        self.line.push(if JSON { json } else { text });
    }

    #[inline(always)]
    pub fn seam(&mut self) {
        if JSON {
            self.line.seam();
        }
    }

    #[inline]
    pub fn null(&mut self) {
        self.either("NULL", "null");
    }

    #[inline]
    pub fn comma(&mut self) {
        self.seam();
        self.either(", ", ",");
    }

    pub fn key(&mut self, name: &str) {
        self.either("", "\"");
        self.line.push(name);
        self.either("=", "\":");
    }

    #[inline(always)]
    pub fn between(&mut self, [opener, closer]: [u8; 2], inside: impl FnOnce(&mut Self)) {
        self.line.push([opener]);
        self.line.owe(closer);
        // A key and a name can each be long, and must not have to share a piece.
        self.seam();
        inside(self);
        self.seam();
        self.line.close();
    }

    /// Something that is a string in JSON, and bare for people.
    #[inline(always)]
    fn word(&mut self, inside: impl FnOnce(&mut Self)) {
        if JSON { self.between(*b"\"\"", inside) } else { inside(self) }
    }

    pub fn name(&mut self, name: &str) {
        self.word(|out| out.line.push(name));
    }

    /// The inside of a quoted string.
    fn characters(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            self.seam();
            let plain = text::plain_length(&bytes[..bytes.len().min(64)]);
            let others = bytes[plain..].iter().take_while(|byte| text::plain_length(&[**byte]) == 0).count();
            self.line.push(&bytes[..plain]);
            if others > 0 {
                self.seam();
                let _ = text::escape(
                    &bytes[plain..][..others],
                    if JSON { Context::Json } else { Context::Quoted },
                    self.line,
                );
            }
            bytes = &bytes[plain + others..];
        }
        self.seam();
    }

    pub fn string(&mut self, bytes: &[u8], limit: usize) {
        self.between(*b"\"\"", |out| {
            out.characters(&bytes[..bytes.len().min(limit)]);
            if bytes.len() > limit {
                out.line.push(CUT);
            }
        });
    }

    pub fn pointer(&mut self, address: u64) {
        if address == 0 {
            return self.null();
        }
        self.word(|out| {
            out.line.push("0x");
            out.line.hex(address, 1);
        });
    }

    #[inline]
    pub fn object(&mut self, name: Name) {
        self.word(|out| {
            out.line.push(name.id.noun().text());
            out.line.push("#");
            out.line.number(name.id.number());
            if let Some(title) = name.title {
                out.either(" \"", " \\\"");
                out.characters(title);
                out.either("\"", "\\\"");
            }
        });
    }

    fn handle(&mut self, handle: u64) {
        match self.names.name(handle) {
            Some(name) => self.object(name),
            None => self.pointer(handle),
        }
    }

    fn named(&mut self, name: Option<&str>, value: i32) {
        match name {
            Some(name) => self.name(name),
            None => self.line.signed(value.into()),
        }
    }

    #[inline]
    pub fn status(&mut self, status: i32) {
        if status == 0 {
            self.either("CL_SUCCESS", "\"CL_SUCCESS\"")
        } else {
            self.named(status_name(status), status)
        }
    }

    fn flags(&mut self, group: Group, value: u64) {
        if let Some(name) = group.name_of(value as i64) {
            return self.name(name);
        } else if value == 0 {
            return self.line.number(0);
        }
        self.word(|out| {
            let mut rest = value;
            for (bit, name) in
                group.members().iter().filter(|(bit, _)| bit.count_ones() == 1 && *bit as u64 & value != 0)
            {
                rest &= !(*bit as u64);
                out.line.push(name);
                out.seam();
                out.line.push(if rest == 0 { "" } else { "|" });
            }
            if rest != 0 {
                out.line.push("0x");
                out.line.hex(rest, 1);
            }
        });
    }

    /// A value that fits a word.
    #[inline]
    pub fn value(&mut self, kind: Type, word: u64) {
        match kind {
            Type::Uint => self.line.number((word as u32).into()),
            Type::Size | Type::Ulong | Type::Byte => self.line.number(word),
            Type::Handle(_) => self.handle(word),
            _ => self.rarer_value(kind, kind.narrow(word)),
        }
    }

    fn rarer_value(&mut self, kind: Type, value: u64) {
        match kind {
            Type::Void => self.null(),
            Type::Int => self.line.signed((value as i32).into()),
            Type::Float if f32::from_bits(value as u32).is_finite() => {
                self.line.push(format!("{:.3}", f32::from_bits(value as u32)))
            }
            Type::Bool => self.named(["CL_FALSE", "CL_TRUE"].get(value as usize).copied(), value as i32),
            Type::Status => self.status(value as i32),
            Type::Execution if (value as i32) < 0 => self.status(value as i32),
            Type::Execution => self.rarer_value(Type::Enum(Group::ClCommandExecutionStatus), value),
            Type::Version => self.name(&format!("{}.{}.{}", value >> 22, value >> 12 & 0x3ff, value & 0xfff)),
            Type::Constant | Type::WordConstant => match constant(value) {
                Some(named) => self.name(named.name),
                None if JSON || value == 0 => self.line.number(value),
                None => self.pointer(value),
            },
            Type::Enum(group) => self.named(group.name_of((value as i32).into()), value as i32),
            Type::Flags(group) => self.flags(group, value),
            _ => self.pointer(value),
        }
    }

    /// The value that starts `bytes`.
    #[inline]
    pub fn stored(&mut self, kind: Type, bytes: &[u8]) {
        match kind {
            Type::Chars => self.string(query::until_nul(&bytes[..bytes.len().min(kind.size())]), MAX_STRING),
            Type::Struct(layout) => self.between(*b"{}", |out| {
                for (name, member, offset) in layout.members() {
                    if offset > 0 {
                        out.comma();
                    }
                    out.key(name);
                    out.stored(member, bytes.get(offset..).unwrap_or_default());
                }
            }),
            _ => match kind.values(bytes).next() {
                Some(word) => self.value(kind, word),
                None => self.null(),
            },
        }
    }

    /// A list of `count` items, of which `item` writes those that are shown.
    #[inline]
    pub fn items(&mut self, count: usize, mut item: impl FnMut(&mut Self, usize)) {
        self.between(*b"[]", |out| {
            for index in 0..count.min(MAX_ITEMS) {
                if index > 0 {
                    out.comma();
                }
                item(out, index);
            }
            if count > MAX_ITEMS {
                out.comma();
                out.word(|out| {
                    out.line.push("...[");
                    out.line.number((count - MAX_ITEMS) as u64);
                    out.line.push(" more]");
                });
            }
        });
    }

    /// A list of `count` values, of which `bytes` has at least those that are shown.
    #[inline]
    pub fn array(&mut self, element: Type, bytes: &[u8], count: usize) {
        let size = element.size();
        self.items(count, |out, index| out.stored(element, bytes.get(index * size..).unwrap_or_default()));
    }

    pub fn properties(&mut self, word: Type, bytes: &[u8]) {
        self.between(*b"{}", |out| {
            for (index, property) in properties(word, bytes).take(MAX_ITEMS + 1).enumerate() {
                if index > 0 {
                    out.comma();
                }
                if index == MAX_ITEMS {
                    out.key(CUT);
                    return out.null();
                }
                match constant(property.key) {
                    Some(named) => out.key(named.name),
                    None => out.key(&format!("{:#x}", property.key)),
                }
                // Only what fits a word can stand in a list, whatever the same name means as a query.
                let fitting = |element| {
                    if matches!(element, Type::Struct(_) | Type::Chars | Type::String) {
                        Type::Ulong
                    } else {
                        element
                    }
                };
                let mut values = word.values(property.values);
                match property.shape {
                    Shape::Many(element) => out.items(values.len(), |out, _| {
                        out.value(fitting(element), values.next().unwrap_or(0))
                    }),
                    _ if values.len() == 0 => out.null(),
                    Shape::One(element) => values.for_each(|value| out.value(fitting(element), value)),
                    _ => values.for_each(|value| out.line.number(value)),
                }
            }
        });
    }

    /// A value of unknown type and of `size` bytes: a number in hexadecimal if it has a number's size, or else its bytes.
    pub fn raw(&mut self, bytes: &[u8], size: usize) {
        self.word(|out| {
            if size.is_power_of_two() && size <= 8 {
                out.line.push("0x");
                return out.line.hex(number_in(bytes), 2 * size as u32);
            }
            out.line.push("bytes:");
            bytes.iter().take(MAX_ITEMS).for_each(|byte| out.line.hex((*byte).into(), 2));
            out.line.push(if size > MAX_ITEMS { CUT } else { "" });
        });
    }

    /// `bytes` as what `shape` says they are.
    pub fn shaped(&mut self, shape: Shape, bytes: &[u8]) {
        match shape {
            Shape::Text => {
                self.string(query::until_nul(&bytes[..bytes.len().min(MAX_STRING + 1)]), MAX_STRING)
            }
            Shape::One(element) if bytes.len() == element.size() => self.stored(element, bytes),
            Shape::Many(element) if element != Type::Byte => {
                self.array(element, bytes, bytes.len() / element.size().max(1))
            }
            Shape::Pairs(word) => self.properties(word, bytes),
            _ => self.raw(bytes, bytes.len()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::line::MAX_PIECE;
    use clmux_api::constants::*;

    /// Copies pieces as the sink does, and parses what a kill after each would leave.
    fn copy(line: &mut Line, from: usize, file: &mut Vec<u8>) {
        let result = line.in_pieces(from, file.len(), |at, piece| {
            assert!(piece.len() <= MAX_PIECE);
            file.resize(file.len().max(at + piece.len()), b' ');
            file[at..][..piece.len()].copy_from_slice(piece);
            serde_json::from_slice::<serde_json::Value>(file).map(drop)
        });
        assert!(result.is_ok() && file.trim_ascii_end() == line.bytes(), "{}", file.escape_ascii());
    }

    #[test]
    fn json_is_valid_after_every_piece_of_a_record_and_of_its_completion() {
        let text =
            b"plain \"quoted\" \x1b\xff\n and then a run of plain text that is longer than any piece may be"
                .repeat(4);
        let longest = NAMED.iter().max_by_key(|named| named.name.len()).map_or(0, |named| named.value.into());
        let long_names = [CL_PLATFORM_COMMAND_BUFFER_CAPABILITIES_KHR.into(), 1, longest, u64::MAX, 0];
        for (before, after) in (0..300).flat_map(|before| [0, 30, 70, 300].map(|after| (before, after))) {
            let (mut line, mut file) = (Line::default(), Vec::new());
            let out = &mut Writer::<true> { line: &mut line, names: &() };
            out.line.push("[");
            out.line.owe(b']');
            out.string(&text[..before], MAX_STRING);
            out.comma();
            out.array(Type::Ulong, &[0xff; 320], before % 40);
            out.comma();
            out.line.push("\"as long as a parameter's key\",");
            out.properties(Type::Ulong, &long_names.map(u64::to_ne_bytes).concat());
            out.seam();
            let inputs = out.line.end();
            out.comma();
            out.name("a tail that stands here while the call is in flight");
            out.line.close();
            out.seam();
            copy(out.line, 0, &mut file);

            out.line.rewind(inputs);
            out.comma();
            out.string(&text[text.len() - after..], MAX_STRING);
            out.line.close();
            out.seam();
            copy(out.line, inputs.at, &mut file);
        }
    }
}
