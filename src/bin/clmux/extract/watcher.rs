//! Takes one launch's inputs and results while the recording runs.

use super::case::Case;
use crate::api::Object as Kind;
use crate::replay::chain::{Chain, Transfer};
use crate::replay::job::{Job, Teller};
use crate::replay::kernel::Argument;
use crate::replay::launch::{Launch, Output, Watcher};
use crate::replay::memory::{Part, Shape};
use crate::replay::object::Object;
use anyhow::{Context, Result};
use itertools::Itertools;
use std::collections::BTreeMap;
use std::rc::Rc;

pub struct Extractor<'a> {
    job: &'a Job,
    teller: &'a Teller,
    /// As they were at the launch.
    arguments: BTreeMap<u32, Argument>,
    inputs: Vec<(Rc<Object>, Transfer)>,
    results: Option<(Launch, Vec<(Output, Transfer)>)>,
}

/// The memory that has to be made for an argument: for a sub-buffer, that is its parent.
pub fn root(object: &Rc<Object>) -> &Rc<Object> {
    let is_sub_buffer = matches!(object.shape(), Shape::Buffer { origin: Some(_), .. });
    object.parent(Kind::Mem).filter(|_| is_sub_buffer).unwrap_or(object)
}

impl<'a> Extractor<'a> {
    pub fn new(job: &'a Job, teller: &'a Teller) -> Self {
        Self { job, teller, arguments: BTreeMap::new(), inputs: Vec::new(), results: None }
    }
}

impl Watcher for Extractor<'_> {
    fn before(&mut self, launch: &Launch, chain: &mut Chain) -> Result<Option<Vec<u64>>> {
        if Some(launch.number) == self.job.until {
            let kernel = launch.kernel.as_ref().and_then(|object| object.kernel());
            self.arguments =
                kernel.context("clmux cannot extract a command buffer")?.arguments.borrow().clone();
            for memory in launch.uses.iter().map(|used| root(&used.memory)).unique_by(|root| Rc::as_ptr(root))
            {
                self.inputs.push((memory.clone(), chain.read(&Part::all(memory))?));
            }
        }
        Ok(None)
    }

    fn after(&mut self, launch: Launch, chain: &mut Chain) -> Result<()> {
        if Some(launch.number) == self.job.until {
            let results = launch.read_outputs(chain)?;
            self.results = Some((launch, results));
        }
        Ok(())
    }

    fn settle(&mut self) -> Result<()> {
        let Some((launch, results)) = self.results.take() else { return Ok(()) };
        let mut case = Case::new(self.teller.folder.join(super::CASE))?;
        for (memory, read) in std::mem::take(&mut self.inputs) {
            case.add_memory(memory, &read.wait()?)?;
        }
        for (index, argument) in &self.arguments {
            case.add_argument(*index, argument)?;
        }
        for (output, read) in results {
            case.add_result(
                &launch,
                &output,
                &read.wait()?,
                self.job.tolerance.beside(launch.size_beside(&output)?),
            )?;
        }
        case.finish(&launch)
    }
}
