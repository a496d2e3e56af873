//! Turns records into bytes. Where those go is the caller's business.

use crate::format::{LONG_NUMBER, MARKS, MAX_RECORD, RECORD_HEAD, Role, field, kind};
use clmux_api::{Arguments, Function};
use clmux_views::events::{Command, Field, Note, Times};
use clmux_views::names::Name;

/// A note's texts are cut after this many bytes, which is more than a view shows.
const MAX_TEXT: usize = 128 << 10;

/// The bytes of one part of a call.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    Here(&'a [u8]),
    /// So many bytes, in the block or the list at this offset. An offset of zero is filled in later.
    Stored {
        length: u64,
        offset: u64,
    },
}

/// How a call ended, besides what its arguments say.
pub struct Ending {
    pub depth: usize,
    /// When the driver got it and gave it back.
    pub time: (u64, u64),
    pub mark: Option<&'static str>,
    pub bytes_moved: u64,
}

/// Holds one record, from the call that starts it until the next.
#[derive(Default)]
pub struct Encoder {
    /// It only grows; the record is its first `length` bytes.
    bytes: Vec<u8>,
    length: usize,
    time: u64,
}

impl Encoder {
    pub fn new(time: u64) -> Self {
        Self { time, ..Self::default() }
    }

    /// The time of the latest record, from which the next one's counts.
    #[inline]
    pub fn time(&self) -> u64 {
        self.time
    }

    /// How long the record is so far. After a stored part, its last eight bytes are that part's offset.
    #[inline]
    pub fn length(&self) -> usize {
        self.length
    }

    /// The whole record, unless it is too long for the format.
    #[inline]
    pub fn finish(&mut self) -> Option<&[u8]> {
        let length = self.length - RECORD_HEAD;
        self.bytes[1..RECORD_HEAD].copy_from_slice(&length.to_le_bytes()[..RECORD_HEAD - 1]);
        (length <= MAX_RECORD).then(|| &self.bytes[..self.length])
    }

    #[inline(always)]
    fn room(&mut self, size: usize) -> &mut [u8] {
        if self.bytes.len() < self.length + size {
            self.grow(size);
        }
        &mut self.bytes[self.length..][..size]
    }

    #[cold]
    fn grow(&mut self, size: usize) {
        self.bytes.resize(self.length + size + 256, 0);
    }

    #[inline(always)]
    fn raw(&mut self, bytes: &[u8]) {
        self.room(bytes.len()).copy_from_slice(bytes);
        self.length += bytes.len();
    }

    #[inline(always)]
    fn numbers(&mut self, values: &[u64]) {
        let (room, mut at) = (self.room(9 * values.len()), 0);
        for value in values {
            if *value < LONG_NUMBER.into() {
                room[at] = *value as u8;
            } else {
                let more = value.ilog2() as u8 / 8;
                room[at] = LONG_NUMBER + more;
                room[at + 1..at + 9].copy_from_slice(&value.to_le_bytes());
                at += usize::from(more) + 1;
            }
            at += 1;
        }
        self.length += at;
    }

    fn text(&mut self, text: &[u8]) {
        let text = &text[..text.len().min(MAX_TEXT)];
        self.numbers(&[text.len() as u64]);
        self.raw(text);
    }

    fn optional(&mut self, text: Option<&[u8]>) {
        self.numbers(&[text.is_some().into()]);
        text.into_iter().for_each(|text| self.text(text));
    }

    fn name(&mut self, name: Name) {
        self.text(name.id.noun().text().as_bytes());
        self.numbers(&[name.id.number()]);
        self.optional(name.title);
    }

    /// A time that is earlier than the latest counts as the latest.
    #[inline(always)]
    fn start(&mut self, kind: u8, time: u64) {
        let step = time.saturating_sub(self.time);
        (self.length, self.time) = (0, self.time + step);
        self.raw(&[kind, 0, 0, 0]);
        self.numbers(&[step]);
    }

    /// The lane's records are this thread's from here on.
    pub fn thread(&mut self, time: u64, id: u32, name: &[u8], process_name: &[u8]) {
        self.start(kind::THREAD, time);
        self.numbers(&[id.into()]);
        [name, process_name].into_iter().for_each(|name| self.text(name));
    }

    /// It has to come before the lane's first record about that function.
    pub fn function(&mut self, function: Function) {
        self.start(kind::FUNCTION, 0);
        self.numbers(&[function as u64, function.row().params.len() as u64]);
        self.text(function.name().as_bytes());
    }

    /// A lane's drivers are numbered from 0, in the order of these records.
    pub fn driver(&mut self, name: &str) {
        self.start(kind::DRIVER, 0);
        self.text(name.as_bytes());
    }

    /// Names an object that no call has handed out.
    pub fn object(&mut self, time: u64, handle: u64, name: Name) {
        self.start(kind::OBJECT, time);
        self.numbers(&[handle]);
        self.name(name);
    }

    /// Parts may follow.
    #[inline]
    pub fn begin(&mut self, time: u64, depth: usize, driver: usize, call: &impl Arguments) {
        self.start(kind::BEGIN, time);
        self.numbers(&[depth as u64, call.function() as u64, driver as u64]);
        self.numbers(call.words());
    }

    /// `objects` are those that the call has handed out, each with its handle. Parts may follow.
    #[inline]
    pub fn end(&mut self, call: &impl Arguments, ending: Ending, objects: &[(u64, Name)]) {
        let (start, end) = ending.time;
        self.start(kind::END, end);
        let mark = ending.mark.and_then(|mark| MARKS.iter().position(|known| *known == mark));
        self.numbers(&[
            ending.depth as u64,
            self.time - end,
            end.saturating_sub(start),
            call.status().wrapping_neg() as u32 as u64,
            if call.function().row().result == clmux_api::Type::Status { 0 } else { call.result() },
            mark.map_or(0, |at| at as u64 + 1),
            ending.bytes_moved,
            objects.len() as u64,
        ]);
        for (handle, name) in objects {
            self.numbers(&[*handle]);
            self.name(*name);
        }
    }

    #[inline]
    pub fn part(&mut self, role: Role, key: u64, index: u64, value: Value) {
        match value {
            Value::Here(bytes) => {
                self.numbers(&[role.0.into(), key, index, 2 * bytes.len() as u64]);
                self.raw(bytes);
            }
            Value::Stored { length, offset } => {
                self.numbers(&[role.0.into(), key, index, length << 1 | 1]);
                self.raw(&offset.to_le_bytes());
            }
        }
    }

    pub fn note(&mut self, time: u64, driver: usize, note: &Note) {
        self.start(kind::NOTE, time);
        self.numbers(&[driver as u64]);
        self.text(note.title.as_bytes());
        self.optional(note.text);
        for (name, value) in &note.fields {
            self.text(name.as_bytes());
            let mut inner = Self::default();
            let code = match *value {
                Field::Object(name) => (field::OBJECT, inner.name(name)),
                Field::Text(text) => (field::TEXT, inner.text(text)),
                Field::Number(number) => (field::NUMBER, inner.numbers(&[number])),
                Field::Status(status) => {
                    (field::STATUS, inner.numbers(&[status.wrapping_neg() as u32 as u64]))
                }
                Field::Time(time) => (field::TIME, inner.numbers(&[time])),
            };
            self.numbers(&[code.0, inner.length as u64]);
            self.raw(&inner.bytes[..inner.length]);
        }
    }

    pub fn callback(&mut self, time: u64, event: u64) {
        self.start(kind::CALLBACK, time);
        self.numbers(&[event]);
    }

    pub fn command(&mut self, time: u64, driver: usize, command: &Command, outcome: Result<Times, i32>) {
        self.start(kind::COMMAND, time);
        let Times { queued, start, end } = outcome.unwrap_or(Times { queued: 0, start: 0, end: 0 });
        self.numbers(&[driver as u64, command.function as u64, command.thread.into(), command.entered]);
        self.numbers(&[command.call.0, command.call.1, command.bytes, outcome.is_err().into()]);
        self.numbers(&[outcome.err().unwrap_or(0).wrapping_neg() as u32 as u64, queued, start, end]);
        self.numbers(&[command.launch.map_or(0, |(number, _)| number), command.device.is_some().into()]);
        self.optional(command.launch.map(|(_, kernel)| kernel));
        [command.queue].into_iter().chain(command.device).for_each(|name| self.name(name));
    }

    /// At most `MAX_BLOCK` bytes, whose hash is `hash`. Says whether they are compressed, which has to save an eighth.
    pub fn block(&mut self, hash: u128, bytes: &[u8], may_compress: bool) -> bool {
        self.start(kind::BLOCK, 0);
        self.raw(&hash.to_le_bytes());
        self.numbers(&[bytes.len() as u64]);
        let room = self.room(lz4_flex::block::get_maximum_output_size(bytes.len()));
        let length = may_compress.then(|| lz4_flex::block::compress_into(bytes, room).ok()).flatten();
        let length = length.filter(|length| *length < bytes.len() - bytes.len() / 8);
        match length {
            Some(length) => self.length += length,
            None => self.raw(bytes),
        }
        length.is_some()
    }

    /// The offsets of the blocks that make up some data.
    pub fn list(&mut self, blocks: &[u64]) {
        self.start(kind::LIST, 0);
        self.numbers(blocks);
    }
}
