//! Keeps the host's memory until its command is over, and checks what has been read.

use super::chain::{Chain, Transfer};
use super::difference::{Difference, as_used, excuse_unwritten};
use super::element::Element;
use super::job::{Event, Job, ReadDifference, Teller};
use super::launch::Watcher;
use super::memory::LastUse;
use super::object::Object;
use super::player::Player;
use super::{kernel, recorded, types};
use crate::api::{Arguments, Function};
use anyhow::Result;
use clmux_recording::{Call, Data, Error};
use std::collections::VecDeque;
use std::rc::Rc;

/// How much of the host's memory may be waiting for commands before the replay waits too.
const MAX_PENDING: usize = 256 << 20;

pub struct Read {
    pub call: u64,
    pub function: Function,
    /// An image's.
    element: Option<Element>,
    last_use: Option<LastUse>,
    expected: Option<Data>,
}

#[derive(Default)]
pub struct Transfers {
    pending: VecDeque<(Transfer, Option<Read>)>,
    bytes: usize,
}

impl Player<'_> {
    fn add_transfer(&mut self, transfer: Transfer, read: Option<Read>) -> Result<()> {
        if transfer.size() > 0 {
            self.transfers.bytes += transfer.size();
            self.transfers.pending.push_back((transfer, read));
        }
        if self.transfers.bytes > MAX_PENDING { self.collect(!self.is_held()) } else { Ok(()) }
    }

    pub(super) fn keep(&mut self, transfer: Transfer) -> Result<()> {
        self.add_transfer(transfer, None)
    }

    pub(super) fn expect(
        &mut self,
        call: &Call,
        transfer: Transfer,
        from: Option<&Rc<Object>>,
        expected: Option<Data>,
    ) -> Result<()> {
        let memory = from.and_then(|object| object.memory());
        let (element, last_use) = memory
            .map(|memory| (memory.shape.element(), memory.last_use.borrow().clone()))
            .unwrap_or_default();
        let read = Read { call: call.number, function: call.function(), element, last_use, expected };
        self.add_transfer(transfer, Some(read))
    }

    /// Checks shared memory that the host could look at without a command.
    pub(super) fn check_shared(&mut self, call: &Call, address: u64, expected: Data) -> Result<()> {
        let part = self.shared_part(address, expected.length)?;
        let mut chain = Chain::new(part.memory.own_queue()?, Vec::new());
        let transfer = chain.read(&part)?;
        chain.wait()?;
        self.expect(call, transfer, Some(&part.memory), Some(expected))
    }

    /// Is done with the transfers that are over, or waits for all.
    pub(super) fn collect(&mut self, is_waiting: bool) -> Result<()> {
        while self.transfers.pending.front().is_some_and(|(transfer, _)| is_waiting || transfer.is_over()) {
            let Some((transfer, read)) = self.transfers.pending.pop_front() else { break };
            self.transfers.bytes -= transfer.size();
            // A command fails if the program has failed a user event that it waits for. No data is recorded then.
            match (transfer.wait(), read) {
                (Ok(actual), Some(read)) => {
                    self.totals.reads += u64::from(read.has_data());
                    self.watcher.read(read, &actual)?
                }
                (Err(error), Some(read)) if read.has_data() => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }
}

impl Read {
    fn has_data(&self) -> bool {
        self.expected.as_ref().is_some_and(|data| !data.is_missing())
    }

    fn element(&self, data: &[u8]) -> Element {
        let by_last_use = || {
            let last = self.last_use.as_ref()?;
            let parameter =
                kernel::parameter(&*kernel::create(&last.program, &last.kernel).ok()?, last.argument);
            Some(as_used(types::element(&last.program, &parameter.type_name), data))
        };
        self.element.or_else(by_last_use).unwrap_or(Element::UNKNOWN)
    }
}

/// Checks each read against the recorded one.
pub struct Checker<'a> {
    pub job: &'a Job,
    pub teller: &'a Teller,
}

impl Watcher for Checker<'_> {
    fn wants_launches(&self) -> bool {
        false
    }

    fn read(&mut self, read: Read, actual: &[u8]) -> Result<()> {
        let mut expected = match recorded::read(read.expected.clone(), actual.len() as u64) {
            Err(error) if matches!(error.downcast_ref(), Some(Error::Missing)) => {
                return self.teller.tell(Event::Note(
                    "some reads are not checked, since the recording lacks their data".into(),
                ));
            }
            expected => expected?,
        };
        if expected == actual {
            return Ok(());
        }
        if let Some(fill) = self.job.fill
            && excuse_unwritten(&mut expected, actual, (None, fill), 4)
        {
            self.teller.tell(Event::Unwritten(read.call))?;
        }
        if expected == actual {
            return Ok(());
        }
        let element = read.element(&expected);
        self.teller.tell(match Difference::between(&expected, actual, element, self.job.tolerance, drop) {
            None => Event::Rounded,
            Some(difference) => Event::Read(ReadDifference {
                call: read.call,
                function: read.function.name().into(),
                launch: read.last_use.as_ref().map(|last| last.launch),
                kernel: read.last_use.map(|last| last.kernel.to_string()),
                difference,
            }),
        })
    }
}
