//! Merges the lanes by time. It holds one chunk of each lane that has begun and not ended.

use crate::call::{Call, Object};
use crate::data::Store;
use crate::decode::{self, Fields};
use crate::file::{Recording, Span};
use crate::format::{MAX_DEPTH, RECORD_HEAD, kind};
use crate::{Error, Result};
use clmux_api::Function;
use clmux_views::events::{Command, Note, Times};
use foldhash::HashMap;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::rc::Rc;

/// How much memory the chunks, the open calls and the names may take together.
const MAX_HELD: usize = 768 << 20;
const MAX_FUNCTIONS: u64 = 1 << 12;
const MAX_DRIVERS: usize = 256;
const MAX_NAME: usize = 256;
/// What an object's name is taken to cost, title and all.
const OBJECT_WEIGHT: usize = 128;

pub enum Record<'a> {
    /// A thread makes its first call.
    Thread {
        name: &'a [u8],
        process_name: &'a [u8],
    },
    /// A call begins. It is complete: it has its outputs, and data that reached the file only later.
    Call(&'a Call),
    /// The same call returns. What other threads and callbacks did meanwhile has come in between.
    Return(&'a Call),
    /// A call to a function that only a newer clmux knows, with that function's name.
    Unknown(&'a str),
    Note(Note<'a>),
    /// A command is over: with its times on the device, or with its error.
    Command(Command<'a>, std::result::Result<Times, i32>),
    /// A callback tells the program that the event with this handle is over. The program may have released it.
    Callback(u64),
}

pub struct Entry<'a> {
    /// Its place in `Recording::processes`. Handles, addresses and ids mean something only within one process.
    pub process: usize,
    pub thread: u32,
    /// On the monotonic clock.
    pub time: u64,
    /// This is text from the file. It is empty for a `Thread` and a `Callback`.
    pub driver: &'a str,
    pub record: Record<'a>,
}

/// A place in a lane.
#[derive(Clone, Default)]
struct Cursor {
    /// How many of the lane's chunks have been loaded, and the last of them.
    loaded: usize,
    chunk: Rc<Vec<u8>>,
    offset: u64,
    /// The record that it stands on: its kind, its time, and where its fields start and end.
    kind: u8,
    time: u64,
    start: usize,
    end: usize,
}

impl Cursor {
    #[inline]
    fn fields(&self) -> Fields<'_> {
        Fields(&self.chunk[self.start..self.end])
    }

    fn damaged(&self) -> Error {
        Error::Damaged(self.offset + self.start as u64)
    }

    /// Moves to the next record, if there is one.
    #[inline]
    fn advance(&mut self, spans: &[Span], store: &Store) -> Result<bool> {
        loop {
            if let Some((kind @ 1.., length)) = decode::head(&self.chunk[self.end..]) {
                self.start = self.end + RECORD_HEAD;
                let Some(body) = self.chunk.get(self.start..self.start + length) else {
                    let is_cut = self.chunk.len() < spans[self.loaded - 1].length as usize;
                    return if is_cut { Ok(false) } else { Err(self.damaged()) };
                };
                let mut fields = Fields(body);
                let time = fields.number().and_then(|step| self.time.checked_add(step));
                (self.kind, self.time) = (kind, time.ok_or_else(|| self.damaged())?);
                self.end = self.start + length;
                self.start = self.end - fields.0.len();
                return Ok(true);
            }
            let Some(span) = spans.get(self.loaded) else { return Ok(false) };
            // A chunk takes up the time where the one before has left it, so records are lost if it does not.
            if self.loaded > 0 && span.time != self.time {
                return if span.offset < store.size { Err(self.damaged()) } else { Ok(false) };
            }
            let chunk = Rc::new(store.read(span.offset, span.length as usize)?);
            *self = Self {
                loaded: self.loaded + 1,
                chunk,
                offset: span.offset,
                time: span.time,
                ..Self::default()
            };
        }
    }
}

#[derive(Default)]
struct Lane {
    cursor: Cursor,
    /// Whether the cursor stands on a record that has yet to be taken.
    is_ready: bool,
    thread: u32,
    /// By their numbers in the file. One that this clmux does not know has only a name.
    functions: HashMap<u64, std::result::Result<Function, String>>,
    drivers: Vec<String>,
    /// The calls that are open, and after them spare ones.
    calls: Vec<Call>,
    open: usize,
    /// How much memory it took when it was last weighed.
    weight: usize,
}

#[derive(Default)]
struct Process {
    objects: HashMap<u64, Object>,
    /// How many of its lanes have not ended.
    lanes: usize,
}

/// What `take` has found, for `next` to lend out.
enum Found {
    Thread,
    Call,
    Return,
    Unknown { function: u64, driver: usize },
    Note,
    Command(Function),
    Callback,
}

pub struct Reader<'a> {
    recording: &'a Recording,
    lanes: Vec<Lane>,
    processes: Vec<Process>,
    /// The lanes that wait their turn, each with the time of its next record.
    waiting: BinaryHeap<Reverse<(u64, usize)>>,
    current: Option<usize>,
    calls: u64,
    held: usize,
}

fn short(text: &[u8]) -> String {
    String::from_utf8_lossy(&text[..text.len().min(MAX_NAME)]).into()
}

impl<'a> Reader<'a> {
    pub(crate) fn new(recording: &'a Recording) -> Self {
        let mut processes: Vec<_> = recording.processes.iter().map(|_| Process::default()).collect();
        recording.lanes.iter().for_each(|lane| processes[lane.process].lanes += 1);
        let waiting =
            recording.lanes.iter().enumerate().map(|(at, lane)| Reverse((lane.spans[0].time, at))).collect();
        let lanes = recording.lanes.iter().map(|_| Lane::default()).collect();
        Self { recording, lanes, processes, waiting, current: None, calls: 0, held: 0 }
    }

    /// How far into the file it has come, for showing progress.
    pub fn offset(&self) -> u64 {
        self.current.map_or(0, |at| self.lanes[at].cursor.offset + self.lanes[at].cursor.end as u64)
    }

    /// The lane whose record is the earliest, with its cursor on that record.
    #[inline]
    fn earliest(&mut self) -> Result<Option<usize>> {
        while let Some(at) = self.current.or_else(|| self.waiting.pop().map(|Reverse((_, at))| at)) {
            let (lane, source) = (&mut self.lanes[at], &self.recording.lanes[at]);
            self.current = None;
            lane.is_ready = lane.is_ready || lane.cursor.advance(&source.spans, &self.recording.store)?;
            let calls = lane.calls.iter().map(Call::weight).sum::<usize>();
            let weight =
                lane.cursor.chunk.len() + calls + MAX_NAME * (lane.functions.len() + lane.drivers.len());
            self.held = self.held + weight - std::mem::replace(&mut lane.weight, weight);
            if self.held > MAX_HELD {
                return Err(Error::TooMuch("threads and objects at once"));
            } else if !lane.is_ready {
                self.held -= std::mem::take(lane).weight;
                let process = &mut self.processes[source.process];
                process.lanes -= 1;
                if process.lanes == 0 {
                    self.held -= OBJECT_WEIGHT * std::mem::take(&mut process.objects).len();
                }
            } else if self.waiting.peek().is_some_and(|Reverse(other)| *other < (lane.cursor.time, at)) {
                self.waiting.push(Reverse((lane.cursor.time, at)));
            } else {
                (self.current, lane.is_ready) = (Some(at), false);
                break;
            }
        }
        Ok(self.current)
    }

    /// Completes the lane's newest call with its end, which may lie beyond the calls of its callbacks.
    fn look_ahead(&mut self, at: usize) -> Result<()> {
        let (lane, store) = (&mut self.lanes[at], &self.recording.store);
        let (mut ahead, call) = (lane.cursor.clone(), &mut lane.calls[lane.open - 1]);
        while ahead.advance(&self.recording.lanes[at].spans, store)? && ahead.kind != kind::THREAD {
            let mut fields = ahead.fields();
            match (ahead.kind, fields.number()) {
                (kind::END, Some(depth)) if depth == call.depth => {
                    return call.end(ahead.time, fields, store).ok_or_else(|| ahead.damaged());
                }
                (kind::BEGIN | kind::END, Some(depth)) if depth <= call.depth => break,
                _ => {}
            }
        }
        Ok(())
    }

    /// Takes the record under a lane's cursor. The outer `None` is for a damaged one.
    #[inline]
    fn take(&mut self, at: usize) -> Option<Option<Found>> {
        let Lane { cursor, thread, functions, drivers, calls, open, .. } = &mut self.lanes[at];
        let objects = &mut self.processes[self.recording.lanes[at].process].objects;
        let mut enter = |handle, object| {
            self.held += OBJECT_WEIGHT * usize::from(objects.insert(handle, object).is_none())
        };
        let mut fields = cursor.fields();
        match cursor.kind {
            kind::THREAD => {
                (*thread, *open) = (fields.number()? as u32, 0);
                return Some(Some(Found::Thread));
            }
            kind::FUNCTION => {
                let ([number, count], name) = (fields.numbers()?, fields.text()?);
                let is_it = |function: &Function| {
                    function.row().params.len() as u64 == count && function.name().as_bytes() == name
                };
                let function = Function::ALL.iter().copied().find(is_it).ok_or_else(|| short(name));
                functions.insert(Some(number).filter(|number| *number < MAX_FUNCTIONS)?, function);
            }
            kind::DRIVER if drivers.len() == MAX_DRIVERS => return None,
            kind::DRIVER => drivers.push(short(fields.text()?)),
            kind::OBJECT => enter(fields.number()?, fields.name()?.into()),
            kind::BEGIN => {
                let [depth, function, driver] = fields.numbers()?;
                let driver = usize::try_from(driver).ok().filter(|driver| *driver < drivers.len())?;
                // An exception has passed through any open call that is as deep.
                *open = calls[..*open].partition_point(|call| call.depth < depth);
                self.calls += 1;
                let Ok(known) = functions.get(&function)? else {
                    return Some(Some(Found::Unknown { function, driver }));
                };
                if *open == calls.len() && *open < MAX_DEPTH {
                    calls.push(Call::empty());
                }
                let call = calls.get_mut(*open)?;
                (call.number, call.entered, call.depth, call.driver) =
                    (self.calls, cursor.time, depth, driver);
                call.begin(*known, fields, &self.recording.store)?;
                *open += 1;
                return Some(Some(Found::Call));
            }
            kind::END => {
                let depth = fields.number()?;
                *open = calls[..*open].partition_point(|call| call.depth <= depth);
                if let Some(call) =
                    calls[..*open].last().filter(|call| call.depth == depth && call.outcome.is_some())
                {
                    call.handed_out().for_each(|(handle, object)| enter(handle, object.clone()));
                    *open -= 1;
                    return Some(Some(Found::Return));
                }
            }
            kind::NOTE => return Some(Some(Found::Note)),
            kind::CALLBACK => return Some(Some(Found::Callback)),
            kind::COMMAND => {
                let [_, function] = fields.numbers()?;
                return Some(
                    functions.get(&function)?.as_ref().ok().map(|function| Found::Command(*function)),
                );
            }
            _ => {}
        }
        Some(None)
    }

    #[inline]
    fn lend(&self, at: usize, found: Found) -> Option<Entry<'_>> {
        let lane = &self.lanes[at];
        let mut fields = lane.cursor.fields();
        let name = |driver: usize| lane.drivers.get(driver).map(String::as_str);
        let (driver, record) = match found {
            Found::Thread => {
                fields.number()?;
                ("", Record::Thread { name: fields.text()?, process_name: fields.text()? })
            }
            Found::Call => {
                (name(lane.calls[lane.open - 1].driver)?, Record::Call(&lane.calls[lane.open - 1]))
            }
            Found::Return => (name(lane.calls[lane.open].driver)?, Record::Return(&lane.calls[lane.open])),
            Found::Unknown { function, driver } => {
                (name(driver)?, Record::Unknown(lane.functions.get(&function)?.as_ref().err()?))
            }
            Found::Note => (name(fields.number()? as usize)?, Record::Note(fields.note()?)),
            Found::Callback => ("", Record::Callback(fields.number()?)),
            Found::Command(function) => {
                let [driver, _] = fields.numbers()?;
                let (command, outcome) = fields.command(function)?;
                (name(driver as usize)?, Record::Command(command, outcome))
            }
        };
        let process = self.recording.lanes[at].process;
        Some(Entry { process, thread: lane.thread, time: lane.cursor.time, driver, record })
    }

    /// The next record of any thread. After an error, what is left is not to be trusted.
    pub fn next_entry(&mut self) -> Result<Option<Entry<'_>>> {
        while let Some(at) = self.earliest()? {
            let Some(found) = self.take(at).ok_or_else(|| self.lanes[at].cursor.damaged())? else { continue };
            if let Found::Call = found {
                self.look_ahead(at)?;
                let (lane, objects) =
                    (&mut self.lanes[at], &self.processes[self.recording.lanes[at].process].objects);
                let (call, known) = (&mut lane.calls[lane.open - 1], |handle| objects.get(&handle).cloned());
                if self.recording.lanes[at].is_narrow {
                    call.widen(known);
                }
                call.name_inputs(known);
            }
            return self.lend(at, found).map(Some).ok_or_else(|| self.lanes[at].cursor.damaged());
        }
        Ok(None)
    }
}
