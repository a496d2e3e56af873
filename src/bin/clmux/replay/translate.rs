//! Turns a recorded command's arguments into the replay's, as its row says.

use super::chain::filled;
use super::device::words;
use super::memory::{pointer_into, volume};
use super::object::Object;
use super::recorded::Recorded;
use super::table::Table;
use crate::api::{Arguments, Extent, Function, Kind, Object as Noun, Param, Type};
use anyhow::{Context, Result, bail, ensure};
use clmux_recording::{Call, Data, format::Role};
use std::rc::Rc;

/// The arguments that come before a command's wait list. They are valid for as long as this and its table are unchanged.
#[derive(Default)]
pub struct Translated {
    pub words: Vec<u64>,
    lists: Vec<Vec<usize>>,
    /// The host's memory that the command reads or writes.
    pub host: Vec<u8>,
    /// If the command writes that memory, what it wrote in the recording. With no source, the command is not to be made.
    pub expected: Option<Option<Data>>,
    /// The memory that it copies from, or the only one that it names.
    pub source: Option<Rc<Object>>,
    pub target: Option<Rc<Object>>,
}

impl Translated {
    fn note(&mut self, param: Param, memory: Rc<Object>) {
        let is_target = param.text().starts_with("dst_");
        *(if is_target { &mut self.target } else { &mut self.source }) = Some(memory);
    }

    /// The size of the host's data, whose rows are packed in a recording.
    fn size(&self, call: &Call, extent: Extent) -> Result<u64> {
        let region =
            || Some(call.numbers(Param::region)?).filter(|list| list.len() == 3).context("it has no region");
        let image = self.source.as_ref().and_then(|object| object.memory()?.shape.image());
        Ok(match extent {
            Extent::Length(at) => call.words()[usize::from(at)],
            Extent::Rectangle => volume(&region()?, 1),
            Extent::Pixels => volume(&region()?, image.context("it is not given an image")?.pixel),
            Extent::Colour | Extent::Contents => 16,
        })
    }

    fn data(&mut self, call: &Call, param: Param, kind: Kind, extent: Extent, table: &Table) -> Result<u64> {
        let size = self.size(call, extent)?;
        let is_pointer = matches!(param, Param::dst_ptr | Param::src_ptr);
        let recorded = call.data(Role::INPUT, param);
        // Any other command can do with the bytes, if they have been recorded.
        if let Some((shared, offset)) =
            table.shared(call.number(param)).filter(|_| is_pointer || recorded.is_none())
        {
            ensure!(
                matches!(extent, Extent::Length(_)),
                "clmux cannot replay a region that lies in shared memory"
            );
            let address = pointer_into(&shared, offset, size)?;
            self.note(param, shared);
            return Ok(address);
        }
        if let Kind::OutData(_) = kind {
            (self.host, self.expected) = (filled(size, 0)?, Some(call.data(Role::OUTPUT, param)));
        } else if extent == Extent::Colour {
            self.host = call.input(param, recorded.map_or(0, |colour| colour.length.min(size)))?;
            self.host.resize(size as usize, 0);
        } else if self.expected.is_none() {
            self.host = call.input(param, size)?;
        }
        Ok(self.host.as_mut_ptr() as u64)
    }

    fn word(&mut self, call: &Call, at: usize, table: &Table) -> Result<u64> {
        use Param::*;
        let (param, kind) = (call.function().row().params[at].name, call.kind(at));
        let word = call.number(param);
        Ok(match (kind, param) {
            (Kind::Value(Type::Bool) | Kind::Properties(_), _) => 0,
            (
                _,
                host_row_pitch | host_slice_pitch | row_pitch | slice_pitch | input_row_pitch
                | input_slice_pitch,
            ) => 0,
            (Kind::Value(Type::Handle(_)) | Kind::List(..), _) if word == 0 => 0,
            (Kind::Value(Type::Handle(noun)), _) => {
                let object = table.get(word, noun)?;
                let handle = object.handle();
                if noun == Noun::Mem {
                    self.note(param, object);
                }
                handle
            }
            (Kind::Value(Type::Pointer), svm_ptr) => {
                let (shared, start) = table.shared(word).context("its memory is not in the recording")?;
                pointer_into(&shared, start, call.number(size))?
            }
            (Kind::Value(Type::Uint | Type::Int | Type::Size | Type::Flags(_)), _) => word,
            (Kind::List(Type::Size, _), _) => {
                let list = if param == host_origin { vec![0; 3] } else { call.numbers(param)? };
                // A driver may read a fourth number of an origin.
                self.lists.push(words(list.into_iter().chain([0; 4])));
                self.lists[self.lists.len() - 1].as_ptr() as u64
            }
            (Kind::Data(extent) | Kind::OutData(extent), _) => self.data(call, param, kind, extent, table)?,
            _ => bail!("clmux cannot replay {}", call.function().name()),
        })
    }

    /// `function` is the one that will be called. It has the recorded one's parameters, but for a list of properties.
    pub fn new(call: &Call, function: Function, table: &Table) -> Result<Self> {
        let is_end =
            |param| matches!(param, Param::num_events_in_wait_list | Param::num_sync_points_in_wait_list);
        let mut all = Self::default();
        for (at, param) in
            call.function().row().params.iter().enumerate().take_while(|(_, param)| !is_end(param.name))
        {
            if param.name != Param::properties {
                let word = all.word(call, at, table)?;
                all.words.push(word);
            }
        }
        function.position(Param::properties).inspect(|at| all.words.insert(*at, 0));
        Ok(all)
    }
}
