//! What the replaying process does around each launch: the leader keeps its results, and a follower compares its own.

use super::picture::Picture;
use super::store::{self, Stored};
use crate::replay::chain::{Chain, Transfer};
use crate::replay::difference::{Difference, excuse_unwritten};
use crate::replay::job::{Event, FILLS, ImageDifference, Job, LaunchDifference, Teller};
use crate::replay::launch::{Launch, Output, Watcher};
use crate::replay::object::Object;
use crate::replay::reads::{Checker, Read};
use crate::replay::types;
use anyhow::Result;
use clmux_recording::hash;
use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::rc::Rc;

fn tell_data(teller: &Teller, read: &Read, data: &[u8]) -> Result<()> {
    teller.tell(Event::Data(read.call, read.function.name().into(), hash(data) as u64))
}

pub fn picture_name(launch: u64) -> String {
    format!("launch-{launch}.png")
}

pub struct Leader<'a> {
    checker: Checker<'a>,
    store: store::Writer,
    /// For each launch whose results have yet to be kept.
    pending: Vec<Vec<(Output, Transfer)>>,
}

impl<'a> Leader<'a> {
    pub fn new(job: &'a Job, teller: &'a Teller, folder: &Path) -> Result<Self> {
        Ok(Self {
            checker: Checker { job, teller },
            store: store::Writer::create(folder)?,
            pending: Vec::new(),
        })
    }
}

impl Watcher for Leader<'_> {
    fn after(&mut self, launch: Launch, chain: &mut Chain) -> Result<()> {
        self.pending.push(launch.read_outputs(chain)?);
        if launch.is_held { Ok(()) } else { chain.wait().and_then(|()| self.settle()) }
    }

    fn settle(&mut self) -> Result<()> {
        for launch in std::mem::take(&mut self.pending) {
            let results = launch.into_iter().map(|(output, read)| Ok((output, read.wait()?)));
            self.store.add(results.collect::<Result<_>>()?)?;
        }
        Ok(())
    }

    fn read(&mut self, read: Read, actual: &[u8]) -> Result<()> {
        tell_data(self.checker.teller, &read, actual)?;
        if self.checker.job.is_pinned { Ok(()) } else { self.checker.read(read, actual) }
    }
}

/// A launch whose results have been asked for.
struct Pending {
    launch: Launch,
    queue: Rc<Object>,
    results: Vec<(Stored, Transfer)>,
    /// The reference's results, on their way to the device.
    writes: Vec<Transfer>,
}

pub struct Follower<'a> {
    job: &'a Job,
    teller: &'a Teller,
    sizes: &'a BTreeMap<u64, Vec<u64>>,
    store: store::Reader,
    pending: Vec<Pending>,
    /// The kernels that have differed, by their names and their programs.
    known: HashSet<(Rc<str>, u64)>,
}

impl<'a> Follower<'a> {
    pub fn new(
        job: &'a Job,
        teller: &'a Teller,
        folder: &Path,
        sizes: &'a BTreeMap<u64, Vec<u64>>,
    ) -> Result<Self> {
        Ok(Self {
            job,
            teller,
            sizes,
            store: store::Reader::open(folder)?,
            pending: Vec::new(),
            known: HashSet::new(),
        })
    }

    fn tell_chosen_size(&self, launch: &Launch, queue: &Object) -> Result<()> {
        let is_free = launch.sizes.local.is_empty() && !launch.sizes.global.is_empty();
        let size = is_free.then(|| types::chosen_size(queue, &launch.sizes.global)).flatten();
        size.map_or(Ok(()), |size| self.teller.tell(Event::Chooses(launch.number, size)))
    }

    fn compare(
        &mut self,
        launch: &Launch,
        queue: &Object,
        output: &Output,
        expected: &[u8],
        actual: &[u8],
    ) -> Result<()> {
        let (used, element) = (&launch.uses[output.position], launch.element(output, expected));
        // Other memory is read only if the result's own size does not account for the difference.
        if Difference::between(expected, actual, element, self.job.tolerance, drop).is_none() {
            return Ok(());
        }
        let tolerance = self.job.tolerance.beside(launch.size_beside(output)?);
        let (kernel, image) = ((used.kernel_name(), used.program_hash()), used.memory.shape().image());
        let mut picture = image
            .filter(|_| !self.known.contains(&kernel))
            .map(|image| (Picture::new(image.region), image.pixel));
        let mark =
            |offset| picture.iter_mut().for_each(|(picture, pixel)| picture.mark(offset / *pixel as usize));
        let Some(difference) = Difference::between(expected, actual, element, tolerance, mark) else {
            return Ok(());
        };
        if let Some((picture, _)) = &picture {
            std::fs::write(self.teller.folder.join(picture_name(launch.number)), picture.png()?)?;
        }
        self.teller.tell(Event::Launch(Box::new(LaunchDifference {
            launch: launch.number,
            kernel: kernel.0.to_string(),
            program: format!("{:016x}", kernel.1),
            sizes: launch.sizes.clone(),
            argument: used.argument,
            parameter: output.parameter.clone(),
            difference,
            image: image.map(|image| ImageDifference {
                size: image.region,
                channels: image.pixel / element.size as u64,
                picture: picture.map(|(picture, _)| picture.lines()).unwrap_or_default(),
            }),
            hash: format!("{:016x}", hash(actual) as u64),
        })))?;
        if self.known.insert(kernel) { self.tell_chosen_size(launch, queue) } else { Ok(()) }
    }

    /// Compares a launch's results. With a chain, it also puts the reference's in their place.
    fn judge(&mut self, pending: Pending, chain: Option<&mut Chain>) -> Result<()> {
        let Pending { launch, queue, results, mut writes } = pending;
        let mut unequal = Vec::new();
        for (stored, read) in results {
            let (actual, mut expected) = (read.wait()?, self.store.data(&stored)?);
            if let Some(fill) = self.job.fill.filter(|fill| *fill != FILLS[0]) {
                excuse_unwritten(&mut expected, &actual, (Some(FILLS[0]), fill), 8);
            }
            if expected != actual {
                self.compare(&launch, &queue, &stored.output, &expected, &actual)?;
                unequal.push((launch.part(&stored.output)?, expected));
            }
        }
        if let Some(chain) = chain {
            for (part, expected) in unequal {
                writes.push(chain.write(&part, expected)?);
            }
        }
        writes.into_iter().try_for_each(|write| write.wait().map(drop))
    }
}

impl Watcher for Follower<'_> {
    fn before(&mut self, launch: &Launch, chain: &mut Chain) -> Result<Option<Vec<u64>>> {
        let size = self.sizes.get(&launch.number);
        if size.is_some() {
            self.tell_chosen_size(launch, chain.queue())?;
        }
        Ok(size.cloned())
    }

    fn after(&mut self, launch: Launch, chain: &mut Chain) -> Result<()> {
        let read = |stored: Stored| chain.read(&launch.part(&stored.output)?).map(|read| (stored, read));
        let results = self.store.next_launch()?.into_iter().flatten().map(read).collect::<Result<_>>()?;
        let mut pending = Pending { launch, queue: chain.queue().clone(), results, writes: Vec::new() };
        if !pending.launch.is_held {
            chain.wait()?;
            return self.judge(pending, Some(chain));
        }
        // Its results cannot be looked at yet, so they are replaced whatever they are.
        for (stored, _) in &pending.results {
            pending
                .writes
                .push(chain.write(&pending.launch.part(&stored.output)?, self.store.data(stored)?)?);
        }
        self.pending.push(pending);
        Ok(())
    }

    fn settle(&mut self) -> Result<()> {
        std::mem::take(&mut self.pending).into_iter().try_for_each(|pending| self.judge(pending, None))
    }

    fn read(&mut self, read: Read, actual: &[u8]) -> Result<()> {
        tell_data(self.teller, &read, actual)
    }
}
