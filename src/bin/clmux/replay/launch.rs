//! A launch, and those who look at launches and reads while a recording runs.

use super::chain::{Chain, Transfer};
use super::difference::{as_used, typical_size};
use super::element::{Class, Element};
use super::kernel::{Parameter, Use};
use super::memory::Part;
use super::object::Object;
use super::reads::Read;
use super::types;
use crate::api::Object as Kind;
use anyhow::{Context, Result};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::rc::Rc;

/// Each list has a number for each dimension, or is empty where the program gave none.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Sizes {
    pub offset: Vec<u64>,
    pub global: Vec<u64>,
    pub local: Vec<u64>,
}

/// One kernel, or one run of a command buffer.
pub struct Launch {
    /// From 1, through all processes of the recording.
    pub number: u64,
    /// A command buffer has none.
    pub kernel: Option<Rc<Object>>,
    pub sizes: Sizes,
    pub uses: Vec<Use>,
    /// Whether a user event is unset. Waiting could then last for ever.
    pub is_held: bool,
}

/// One of a launch's uses that it may write.
#[derive(Clone, Serialize, Deserialize)]
pub struct Output {
    pub position: usize,
    pub parameter: Parameter,
}

impl Launch {
    fn outputs(&self) -> Vec<Output> {
        let all = self
            .uses
            .iter()
            .enumerate()
            .map(|(position, used)| Output { position, parameter: used.parameter() });
        let memory = |output: &Output| &self.uses[output.position].memory;
        // Programs do write to memory that they have called read-only, so its flags count only if nothing else is known.
        let is_flagged = |output: &Output| memory(output).memory().is_some_and(|memory| memory.is_read_only);
        all.filter(|output| {
            !(output.parameter.is_read_only || (output.parameter.type_name.is_empty() && is_flagged(output)))
        })
        .unique_by(|output| Rc::as_ptr(memory(output)))
        .collect()
    }

    /// Adds a read of each output to the chain.
    pub fn read_outputs(&self, chain: &mut Chain) -> Result<Vec<(Output, Transfer)>> {
        self.outputs()
            .into_iter()
            .map(|output| chain.read(&self.part(&output)?).map(|read| (output, read)))
            .collect()
    }

    /// The type of the values in an output, which has `data` in it.
    pub fn element(&self, output: &Output, data: &[u8]) -> Element {
        let used = &self.uses[output.position];
        let declared = || {
            Some(as_used(
                types::element(used.kernel.parent(Kind::Program)?, &output.parameter.type_name),
                data,
            ))
        };
        used.memory.shape().element().or_else(declared).unwrap_or(Element::UNKNOWN)
    }

    /// The largest typical size of the values in the launch's other memory. No command may be running.
    pub fn size_beside(&self, output: &Output) -> Result<f64> {
        let mut largest = 0.0;
        for (position, used) in self.uses.iter().enumerate() {
            if largest < 1.0 && !Rc::ptr_eq(&used.memory, &self.uses[output.position].memory) {
                let data = Chain::new(used.memory.own_queue()?, Vec::new())
                    .read(&Part::all(&used.memory))?
                    .wait()?;
                let element = self.element(&Output { position, parameter: used.parameter() }, &data);
                let element =
                    if element == Element::UNKNOWN { Element::new(Class::Float, 4) } else { element };
                largest = typical_size(element, &data).unwrap_or(0.0).max(largest);
            }
        }
        Ok(largest)
    }

    pub fn part(&self, output: &Output) -> Result<Part> {
        Ok(Part::all(&self.uses.get(output.position).context("the reference has other arguments")?.memory))
    }
}

pub trait Watcher {
    /// Whether each launch is to run alone, between `before` and `after`.
    fn wants_launches(&self) -> bool {
        true
    }

    /// May give a work-group size to try.
    fn before(&mut self, _: &Launch, _: &mut Chain) -> Result<Option<Vec<u64>>> {
        Ok(None)
    }

    /// The program's event for the launch will be that of the chain's last command.
    fn after(&mut self, _: Launch, _: &mut Chain) -> Result<()> {
        Ok(())
    }

    /// All commands so far are free to run, so it can wait for those that it has added.
    fn settle(&mut self) -> Result<()> {
        Ok(())
    }

    fn read(&mut self, _: Read, _: &[u8]) -> Result<()> {
        Ok(())
    }
}
