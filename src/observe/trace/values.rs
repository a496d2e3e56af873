//! Writes one value by its type. The same code writes text for people and, with `JSON`, for programs.

use super::line::Line;
use crate::api::constants::Group;
use crate::api::{Object, Shape, Type, constant, query, status_name};
use crate::observe::call::{Array, properties};
use crate::observe::objects;
use crate::observe::record::{NOUNS, Record};
use crate::text::{self, Context, Snippet};
use std::sync::atomic::Ordering::Relaxed;

/// Strings are cut after this many bytes.
pub const MAX_STRING: usize = 4096;
/// Lists are cut after this many items, and values of unknown type after this many bytes.
pub const MAX_ITEMS: usize = 32;

const CUT: &str = "...[cut]";

static NOUN_SNIPPETS: [Snippet<16>; NOUNS.len()] = {
    let (mut snippets, mut at) = ([Snippet::new(""); NOUNS.len()], 0);
    while at < NOUNS.len() {
        snippets[at] = Snippet::new(NOUNS[at].0);
        at += 1;
    }
    snippets
};

#[repr(transparent)]
pub struct Writer<const JSON: bool>(pub Line);

impl<const JSON: bool> Writer<JSON> {
    /// A view of the line itself. Through a second pointer, its length could not stay in a register.
    #[inline(always)]
    pub fn on(line: &mut Line) -> &mut Self {
        // SAFETY: the type is transparent.
        unsafe { &mut *std::ptr::from_mut(line).cast() }
    }

    #[inline(always)]
    pub fn either(&mut self, text: &'static str, json: &'static str) {
        self.0.push(if JSON { json } else { text });
    }

    #[inline(always)]
    pub fn seam(&mut self) {
        if JSON {
            self.0.seam();
        }
    }

    #[inline(always)]
    pub fn null(&mut self) {
        self.either("NULL", "null");
    }

    #[inline(always)]
    pub fn comma(&mut self) {
        self.seam();
        self.either(", ", ",");
    }

    pub fn key(&mut self, name: &str) {
        self.either("", "\"");
        self.0.push(name);
        self.either("=", "\":");
    }

    #[inline(always)]
    pub fn between(&mut self, [opener, closer]: [u8; 2], inside: impl FnOnce(&mut Self)) {
        self.0.push([opener]);
        self.0.owe(closer);
        // A key and a name can each be long, and must not have to share a piece.
        self.seam();
        inside(self);
        self.seam();
        self.0.close();
    }

    /// Something that is a string in JSON, and bare for people.
    #[inline(always)]
    fn word(&mut self, inside: impl FnOnce(&mut Self)) {
        if JSON { self.between(*b"\"\"", inside) } else { inside(self) }
    }

    #[inline(always)]
    pub fn name(&mut self, name: &str) {
        self.word(|out| out.0.push(name));
    }

    /// The inside of a quoted string.
    #[inline(never)]
    fn characters(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            self.seam();
            // The zeros after the last bytes are not plain.
            let eight = bytes.first_chunk().copied().unwrap_or_else(|| {
                bytes.iter().rfold(0u64, |word, byte| word << 8 | u64::from(*byte)).to_le_bytes()
            });
            let plain = text::plain_length_of_eight(eight);
            self.0.start_of(&eight, plain);
            // Apart, so that the next step need not wait for the count.
            if plain == 8 {
                bytes = &bytes[8..];
                continue;
            }
            bytes = match &bytes[plain..] {
                [] => &[],
                [b'\n', rest @ ..] => {
                    self.0.push("\\n");
                    rest
                }
                rest => self.escapes(rest),
            };
        }
        self.seam();
    }

    /// Writes the bytes up to the next plain one, and gives the rest.
    #[inline(never)]
    fn escapes<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        let (others, rest) =
            bytes.split_at(bytes.iter().take_while(|byte| text::plain_length(&[**byte]) == 0).count());
        let _ = text::escape(others, if JSON { Context::Json } else { Context::Quoted }, &mut self.0);
        rest
    }

    pub fn string(&mut self, bytes: &[u8], limit: usize) {
        self.between(*b"\"\"", |out| {
            out.characters(&bytes[..bytes.len().min(limit)]);
            if bytes.len() > limit {
                out.0.push(CUT);
            }
        });
    }

    /// The string at `address`, which has `length` bytes or ends in a NUL.
    pub fn c_string(&mut self, address: u64, length: Option<usize>, limit: usize) {
        if address == 0 {
            return self.null();
        }
        // SAFETY: the row says that this is a string; no more is read than it has.
        let bytes = unsafe {
            let length = length.unwrap_or_else(|| libc::strnlen(address as *const _, limit + 1));
            std::slice::from_raw_parts(address as *const u8, length.min(limit + 1))
        };
        self.string(bytes, limit);
    }

    #[inline(never)]
    pub fn pointer(&mut self, address: u64) {
        if address == 0 {
            return self.null();
        }
        self.word(|out| {
            out.0.push("0x");
            out.0.hex(address, 1);
        });
    }

    #[inline(always)]
    fn object(&mut self, record: &Record) {
        self.word(
            #[inline(always)]
            |out| {
                out.0.snippet(&NOUN_SNIPPETS[usize::from(record.noun.load(Relaxed)) % NOUNS.len()]);
                out.0.push("#");
                out.0.number(record.serial.load(Relaxed));
                if let Some(title) = record.title.get() {
                    out.either(" \"", " \\\"");
                    out.seam();
                    match &title.plain {
                        Some(plain) => out.0.snippet(plain),
                        None => out.characters(title.bytes()),
                    }
                    out.either("\"", "\\\"");
                }
            },
        );
    }

    #[inline(never)]
    pub fn handle(&mut self, handle: u64) {
        match objects::find(handle as usize) {
            Some(record) => self.object(record),
            None => self.pointer(handle),
        }
    }

    fn named(&mut self, name: Option<&str>, value: i32) {
        match name {
            Some(name) => self.name(name),
            None => self.0.signed(value.into()),
        }
    }

    #[inline(always)]
    pub fn status(&mut self, status: i32) {
        if status == 0 { self.either("CL_SUCCESS", "\"CL_SUCCESS\"") } else { self.error(status) }
    }

    #[inline(never)]
    fn error(&mut self, status: i32) {
        self.named(status_name(status), status)
    }

    fn constant(&mut self, value: u64) {
        match constant(value) {
            Some(named) => self.name(named.name),
            None if JSON || value == 0 => self.0.number(value),
            None => self.pointer(value),
        }
    }

    fn flags(&mut self, group: Group, value: u64) {
        if let Some(name) = group.name_of(value as i64) {
            return self.name(name);
        } else if value == 0 {
            return self.0.number(0);
        }
        self.word(|out| {
            let mut rest = value;
            for (bit, name) in
                group.members().iter().filter(|(bit, _)| bit.count_ones() == 1 && *bit as u64 & value != 0)
            {
                rest &= !(*bit as u64);
                out.0.push(name);
                out.seam();
                out.0.push(if rest == 0 { "" } else { "|" });
            }
            if rest != 0 {
                out.0.push("0x");
                out.0.hex(rest, 1);
            }
        });
    }

    #[inline(always)]
    pub fn value(&mut self, kind: Type, word: u64) {
        match kind {
            Type::Uint => self.0.number((word as u32).into()),
            Type::Size | Type::Ulong | Type::Byte => self.0.number(word),
            Type::Handle(_) => self.handle(word),
            _ => self.other_value(kind, kind.narrow(word)),
        }
    }

    #[inline(never)]
    fn other_value(&mut self, kind: Type, value: u64) {
        match kind {
            Type::Byte | Type::Uint | Type::Size | Type::Ulong | Type::Handle(_) => self.value(kind, value),
            Type::Void => self.null(),
            Type::Int => self.0.signed((value as i32).into()),
            Type::Float => match f32::from_bits(value as u32) {
                // Only a sampler's levels of detail are floats. `std`'s formatting of them would add 30 KB.
                float @ 0.0..1e9 => {
                    super::layout::thousandths(&mut self.0, (f64::from(float) * 1e3 + 0.5) as u64)
                }
                _ => self.pointer(value),
            },
            Type::Bool => self.named(["CL_FALSE", "CL_TRUE"].get(value as usize).copied(), value as i32),
            Type::Pointer => self.pointer(value),
            Type::String => self.c_string(value, None, MAX_STRING),
            Type::Chars => self.text(value as usize, kind.size()),
            Type::Status => self.status(value as i32),
            Type::Execution if (value as i32) < 0 => self.status(value as i32),
            Type::Execution => self.value(Type::Enum(Group::ClCommandExecutionStatus), value),
            Type::Version => self.word(|out| {
                for (part, after) in [(value >> 22, "."), (value >> 12 & 0x3ff, "."), (value & 0xfff, "")] {
                    out.0.number(part);
                    out.0.push(after);
                }
            }),
            Type::Constant | Type::WordConstant => self.constant(value),
            Type::Enum(group) => self.named(group.name_of((value as i32).into()), value as i32),
            Type::Flags(group) => self.flags(group, value),
            Type::Struct(layout) => self.between(*b"{}", |out| {
                for (name, element, offset) in layout.members() {
                    if offset > 0 {
                        out.comma();
                    }
                    out.key(name);
                    Array { element, address: value as usize + offset, count: 1 }
                        .values()
                        .for_each(|member| out.value(element, member));
                }
            }),
        }
    }

    /// A list of `count` items, of which `item` writes those that are shown.
    #[inline(always)]
    pub fn items<T>(
        &mut self,
        mut items: impl Iterator<Item = T>,
        count: usize,
        mut item: impl FnMut(&mut Self, T),
    ) {
        self.between(
            *b"[]",
            #[inline(always)]
            |out| {
                let mut index = 0;
                while index < MAX_ITEMS
                    && let Some(next) = items.next()
                {
                    if index > 0 {
                        out.comma();
                    }
                    item(out, next);
                    index += 1;
                }
                if count > MAX_ITEMS {
                    out.comma();
                    out.more(count - MAX_ITEMS);
                }
            },
        );
    }

    #[inline(never)]
    fn more(&mut self, count: usize) {
        self.word(|out| {
            out.0.push("...[");
            out.0.number(count as u64);
            out.0.push(" more]");
        });
    }

    pub fn array(&mut self, array: Array) {
        // The commonest types get loops of their own.
        match array.element {
            Type::Size => self.array_of(Type::Size, array),
            Type::Handle(object) => self.array_of(Type::Handle(object), array),
            other => self.array_of(other, array),
        }
    }

    #[inline(always)]
    fn array_of(&mut self, element: Type, array: Array) {
        let array = Array { element, ..array };
        self.items(
            array.values(),
            array.count,
            #[inline(always)]
            |out, word| out.value(element, word),
        );
    }

    pub fn properties(&mut self, words: Array) {
        self.between(*b"{}", |out| {
            for (index, property) in properties(words).take(MAX_ITEMS + 1).enumerate() {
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
                let fitting = |element: Type| {
                    if matches!(element, Type::Struct(_) | Type::Chars | Type::String) {
                        Type::Ulong
                    } else {
                        element
                    }
                };
                match (property.shape, property.values.values().next()) {
                    (Shape::Many(element), _) => {
                        out.items(property.values.values(), property.values.count, |out, word| {
                            out.value(fitting(element), word)
                        })
                    }
                    (Shape::One(element), Some(word)) => out.value(fitting(element), word),
                    (_, Some(word)) => out.0.number(word),
                    (_, None) => out.null(),
                }
            }
        });
    }

    /// The string in the `size` bytes at `address`.
    fn text(&mut self, address: usize, size: usize) {
        // SAFETY: callers pass memory that the call's contract makes readable.
        let bytes = unsafe { std::slice::from_raw_parts(address as *const u8, size.min(MAX_STRING + 1)) };
        self.string(query::until_nul(bytes), MAX_STRING);
    }

    /// A value of unknown type: a number in hexadecimal if it has a number's size, or else its bytes.
    #[inline(never)]
    pub fn bytes(&mut self, address: usize, size: usize) {
        let bytes = Array { element: Type::Byte, address, count: size.min(MAX_ITEMS) };
        self.word(|out| {
            if size.is_power_of_two() && size <= 8 {
                out.0.push("0x");
                let position = |index| if cfg!(target_endian = "little") { index } else { size - 1 - index };
                return out.0.hex(
                    bytes
                        .values()
                        .enumerate()
                        .fold(0, |value, (index, byte)| value | byte << (8 * position(index))),
                    2 * size,
                );
            }
            out.0.push("bytes:");
            bytes.values().for_each(|byte| out.0.hex(byte, 2));
            out.0.push(if size > MAX_ITEMS { CUT } else { "" });
        });
    }

    /// A kernel's argument: the object that it is, or else its bytes.
    #[inline(never)]
    pub fn kernel_argument(&mut self, address: usize, size: usize) {
        let word = Array { element: Type::Pointer, address, count: usize::from(size == size_of::<usize>()) }
            .values()
            .next();
        match word.and_then(|handle| objects::find(handle as usize)) {
            Some(record) if matches!(record.object(), Object::Mem | Object::Sampler | Object::Queue) => {
                self.object(record)
            }
            _ => self.bytes(address, size),
        }
    }

    /// The `size` bytes at `address`, as what `shape` says they are.
    pub fn shaped(&mut self, shape: Shape, address: usize, size: usize) {
        match shape {
            Shape::Text => self.text(address, size),
            Shape::One(element) if size == element.size() => {
                Array::within(element, address, size).values().for_each(|word| self.value(element, word))
            }
            Shape::Many(element) if element != Type::Byte => {
                self.array(Array::within(element, address, size))
            }
            Shape::Pairs(word) => self.properties(Array::within(word, address, size)),
            _ => self.bytes(address, size),
        }
    }
}

#[cfg(all(test, feature = "command"))]
mod tests {
    use super::*;
    use crate::api::constants::*;
    use crate::sys::mapping::INDIVISIBLE;

    /// Copies pieces as the sink does, and parses what a kill after each would leave.
    fn copy(line: &mut Line, from: usize, file: &mut Vec<u8>) {
        let result = line.in_pieces(from, file.len(), |at, piece| {
            assert!(piece.len() <= INDIVISIBLE);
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
        let numbers = [u64::MAX; 40];
        let longest = NAMED.iter().max_by_key(|named| named.name.len()).map_or(0, |named| named.value.into());
        let long_names = [CL_PLATFORM_COMMAND_BUFFER_CAPABILITIES_KHR.into(), 1, longest, u64::MAX, 0];
        for (before, after) in (0..300).flat_map(|before| [0, 30, 70, 300].map(|after| (before, after))) {
            let (mut line, mut file) = (Line::default(), Vec::new());
            let out = Writer::<true>::on(&mut line);
            out.0.push("[");
            out.0.owe(b']');
            out.string(&text[..before], MAX_STRING);
            out.comma();
            out.array(Array { element: Type::Ulong, address: numbers.as_ptr() as usize, count: before % 40 });
            out.comma();
            out.0.push("\"as long as a parameter's key\",");
            out.properties(Array { element: Type::Ulong, address: long_names.as_ptr() as usize, count: 5 });
            out.seam();
            let inputs = out.0.end();
            out.comma();
            out.name("a tail that stands here while the call is in flight");
            out.0.close();
            out.seam();
            copy(&mut out.0, 0, &mut file);

            out.0.rewind(inputs);
            out.comma();
            out.string(&text[text.len() - after..], MAX_STRING);
            out.0.close();
            out.seam();
            copy(&mut out.0, inputs.at, &mut file);
        }
    }
}
