//! Turns one thread's calls and events into records.

use super::blocks::Blocks;
use super::file::Output;
use super::gaps;
use super::lane::Lane;
use crate::api::{Arguments, Function, Kind, Shape, Type, shape_of};
use crate::driver::Platform;
use crate::observe::host::Rows;
use crate::observe::model::{self, Source};
use crate::observe::thread::Thread;
use crate::observe::{Call, Event};
use crate::sys::{self, fork};
use clmux_recording::encode::{Encoder, Ending, Value};
use clmux_recording::format::{MAX_PARTS, Role};
use clmux_views::names::{Id, Name};

/// Anything longer goes into blocks.
const MAX_INLINE: usize = 128;
/// The most that is kept of one argument, and of one source or binary.
const MAX_ARGUMENT: usize = 16 << 20;
const MAX_ITEM: usize = 1 << 30;

pub enum Content {
    Bytes(Vec<u8>),
    Host(Rows),
    /// So many bytes, which are stored when they are known.
    Later(u64),
}

/// Something that goes with a call, besides its arguments.
pub struct Part {
    pub place: (Role, u64, u64),
    pub content: Content,
    /// Once the call has been written: where in the file the offset of its data is, and that offset.
    pub stored: Option<(u64, u64)>,
}

impl Part {
    pub fn new(role: Role, key: u64, content: Content) -> Self {
        Self { place: (role, key, 0), content, stored: None }
    }
}

/// The positions of a function's inputs and outputs that have something behind them, which is not the program's data.
pub struct Pointers([Vec<usize>; 2]);

impl Pointers {
    pub fn new(function: Function) -> Self {
        let params = function.row().params;
        let has_bytes = |at: &usize| match params[*at].kind {
            Kind::Value(value) => value == Type::String,
            kind => !matches!(kind, Kind::Callback | Kind::Data(_) | Kind::OutData(_) | Kind::Errcode),
        };
        let (inputs, outputs) =
            (0..params.len()).filter(has_bytes).partition(|at| !params[*at].kind.is_output());
        Self([inputs, outputs])
    }
}

pub struct Writer {
    pub generation: u32,
    thread: u32,
    lane: Lane,
    encoder: Encoder,
    blocks: Blocks,
    /// What the lane has been told: by function, its name; the drivers; and the latest object that no call has made.
    functions: Vec<bool>,
    platforms: Vec<usize>,
    stranger: Option<Id>,
    objects: Vec<(u64, Name<'static>)>,
    parts: usize,
}

fn query_shape(call: &Call, at: usize) -> Option<Shape> {
    let Kind::Answer(name) = call.kind(at) else { return None };
    Some(shape_of(Type::Uint.narrow(call.words()[usize::from(name)])))
}

impl Writer {
    pub fn new(output: &'static Output, time: u64) -> Option<Self> {
        Some(Self {
            generation: fork::generation(),
            thread: 0,
            lane: Lane::new(output, time)?,
            encoder: Encoder::new(time),
            blocks: Blocks::default(),
            functions: vec![false; Function::ALL.len()],
            platforms: Vec::new(),
            stranger: None,
            objects: Vec::new(),
            parts: 0,
        })
    }

    /// Has to come before anything is written. `is_entering` unless the thread has been in the driver since the last time.
    #[inline]
    pub fn prepare(&mut self, thread: &Thread, now: u64, is_entering: bool) -> Option<()> {
        self.lane.care.renew(now, is_entering);
        if self.thread != thread.id {
            self.thread = thread.id;
            self.encoder.thread(now, thread.id, &sys::thread_name(), &sys::process_name());
            self.commit()?;
        }
        Some(())
    }

    /// Writes the encoder's record, and gives its offset.
    #[inline]
    fn commit(&mut self) -> Option<u64> {
        let Some(record) = self.encoder.finish() else {
            self.lane.output.stop(&std::io::Error::other("a call is too large for the format"));
            return None;
        };
        let offset = self.lane.put(record)?;
        (self.lane.time, self.parts) = (self.encoder.time(), 0);
        Some(offset)
    }

    #[inline]
    fn introduce(&mut self, function: Function) -> Option<()> {
        if !std::mem::replace(&mut self.functions[function as usize], true) {
            self.encoder.function(function);
            self.commit()?;
        }
        Some(())
    }

    /// Its number in this lane.
    #[inline]
    fn driver(&mut self, platform: Option<&Platform>) -> Option<usize> {
        let key = platform.map_or(0, |platform| platform.handle);
        self.platforms.iter().position(|known| *known == key).or_else(|| {
            self.platforms.push(key);
            self.encoder.driver(crate::observers::trace::driver_name(platform));
            self.commit().map(|_| self.platforms.len() - 1)
        })
    }

    /// Stores the host's data, and gives its offset.
    pub fn store(&mut self, rows: &Rows) -> Option<u64> {
        let output = self.lane.output;
        let fill = |position, room: &mut [u8]| {
            rows.copy(position, room).map(|()| gaps::look_for_pointers(output, room))
        };
        let offset = self.blocks.store(&mut self.lane, rows.length(), fill);
        offset.is_none().then(|| output.mark_gap(gaps::UNREADABLE));
        offset
    }

    /// Adds a part to the encoder's record, if there is room for another.
    #[inline]
    fn add(&mut self, (role, key, index): (Role, u64, u64), value: Value) {
        self.parts += 1;
        if self.parts <= MAX_PARTS {
            self.encoder.part(role, key, index, value);
        } else {
            self.lane.output.mark_gap(gaps::LARGE_CALL);
        }
    }

    #[inline]
    fn add_bytes(&mut self, place: (Role, u64, u64), bytes: &[u8]) {
        if bytes.len() <= MAX_INLINE {
            self.add(place, Value::Here(bytes))
        } else {
            self.add_long(place, bytes)
        }
    }

    fn add_long(&mut self, place: (Role, u64, u64), bytes: &[u8]) {
        let fill = |position, room: &mut [u8]| {
            bytes.get(position as usize..)?.get(..room.len()).map(|piece| room.copy_from_slice(piece))
        };
        let length = bytes.len() as u64;
        let offset = self.blocks.store(&mut self.lane, length, fill).unwrap_or(0);
        self.add(place, Value::Stored { length, offset });
    }

    /// Adds what lies behind the pointers at these positions.
    #[inline]
    fn add_arguments(&mut self, call: &Call, positions: &[usize]) {
        for &at in positions.iter().filter(|at| call.words()[**at] != 0) {
            let Some(bytes) = call.bytes(at, MAX_ARGUMENT) else { continue };
            self.add_bytes((Role::ARGUMENT, at as u64, 0), bytes);
            if bytes.len() == MAX_ARGUMENT {
                self.lane.output.mark_gap(gaps::LARGE_CALL);
            }
            if matches!(
                call.kind(at),
                Kind::Sources | Kind::Binaries(_) | Kind::List(Type::String, _) | Kind::Answer(_)
            ) {
                self.add_items(call, at, bytes);
            }
        }
    }

    /// Adds what the addresses in `list` lead to.
    fn add_items(&mut self, call: &Call, at: usize, list: &[u8]) {
        let shape = query_shape(call, at);
        if shape.is_some_and(|shape| shape != Shape::Many(Type::String))
            || (matches!(call.kind(at), Kind::Binaries(_)) && !self.lane.output.has_data)
        {
            return;
        }
        for (index, address) in Type::Pointer.values(list).enumerate().take(MAX_PARTS) {
            let (place, item) = match shape {
                Some(_) => ((Role::STRING, address, 0), call.string_at(address, MAX_ARGUMENT)),
                None => ((Role::ITEM, at as u64, index as u64), call.item(at, index, MAX_ITEM)),
            };
            item.inspect(|item| self.add_bytes(place, item));
            item.filter(|item| item.len() == MAX_ITEM)
                .inspect(|_| self.lane.output.mark_gap(gaps::LARGE_CALL));
        }
    }

    /// Adds the parts, and writes the record.
    #[inline]
    fn finish(&mut self, parts: &mut [Part]) -> Option<()> {
        for part in parts.iter_mut() {
            let (length, offset) = match &part.content {
                Content::Bytes(bytes) => {
                    self.add_bytes(part.place, bytes);
                    continue;
                }
                Content::Host(rows) => (rows.length(), self.store(rows).unwrap_or(0)),
                Content::Later(length) => (*length, 0),
            };
            self.add(part.place, Value::Stored { length, offset });
            let slot = self.encoder.length().saturating_sub(size_of::<u64>()) as u64;
            part.stored = (self.parts <= MAX_PARTS).then_some((slot, offset));
        }
        let start = self.commit();
        parts.iter_mut().for_each(|part| {
            part.stored = part.stored.zip(start).map(|((slot, offset), start)| (start + slot, offset))
        });
        start.map(drop)
    }

    #[inline]
    pub fn begin(&mut self, call: &Call, pointers: &Pointers, parts: &mut [Part]) -> Option<()> {
        let (now, subject) = (call.entered(), call.subject());
        self.introduce(call.function())?;
        let driver = self.driver(subject.map(|subject| subject.platform))?;
        if let Some(subject) =
            subject.filter(|subject| subject.source != Source::Made && self.stranger != Some(subject.id))
        {
            self.stranger = Some(subject.id);
            self.encoder.object(now, subject.handle as u64, subject.name());
            self.commit()?;
        }
        self.encoder.begin(now, call.thread.depth(), driver, call);
        self.add_arguments(call, &pointers.0[0]);
        self.finish(parts)
    }

    #[inline]
    pub fn end(
        &mut self,
        call: &Call,
        pointers: &Pointers,
        bytes_moved: u64,
        parts: &mut [Part],
    ) -> Option<()> {
        self.objects.clear();
        let mut hand_out = |handle: u64| {
            let known = (handle != 0 && self.objects.len() < MAX_PARTS)
                .then(|| model::find(call.thread, handle as usize));
            self.objects.extend(known.flatten().map(|known| (handle, known.name())));
        };
        call.plan().makes.inspect(|_| hand_out(call.result()));
        for &at in call.plan().handles_out.iter().filter(|at| call.words()[**at] != 0) {
            if matches!(
                query_shape(call, at),
                None | Some(Shape::One(Type::Handle(_)) | Shape::Many(Type::Handle(_)) | Shape::Pairs(_))
            ) {
                Type::Pointer
                    .values(call.bytes(at, MAX_ARGUMENT).unwrap_or_default())
                    .for_each(&mut hand_out);
            }
        }
        let ending = Ending { depth: call.thread.depth(), time: call.time, mark: call.mark(), bytes_moved };
        self.encoder.end(call, ending, &self.objects);
        self.add_arguments(call, &pointers.0[1]);
        self.finish(parts)
    }

    pub fn event(&mut self, now: u64, platform: Option<&Platform>, event: &Event) -> Option<()> {
        let driver = self.driver(platform)?;
        match event {
            Event::Note(note) | Event::Said(note) => self.encoder.note(now, driver, note),
            Event::Command(command, outcome) => {
                self.introduce(command.function)?;
                self.encoder.command(now, driver, command, *outcome)
            }
            Event::Callback(event) => self.encoder.callback(now, *event),
            Event::Progress => return None,
        }
        self.commit().map(drop)
    }
}
