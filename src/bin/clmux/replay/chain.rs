//! Commands that run one after another, even on a queue that is out of order, and none of which blocks.

use super::device::{counted, words};
use super::memory::{Part, Shape, pointer_into};
use super::object::{Detail, Object};
use crate::api::{Function, Function::*, Object as Kind};
use anyhow::{Context, Result, bail, ensure};
use std::rc::Rc;

pub struct Chain {
    queue: Rc<Object>,
    /// The events that the first command waits for.
    waits: Vec<Rc<Object>>,
    last: Option<Rc<Object>>,
}

/// Host memory that a command reads or writes. It is not freed before that command is over.
pub struct Transfer {
    event: Rc<Object>,
    data: Vec<u8>,
}

impl Transfer {
    pub fn size(&self) -> usize {
        self.data.len()
    }

    pub fn is_over(&self) -> bool {
        self.event.is_over()
    }

    pub fn wait(mut self) -> Result<Vec<u8>> {
        self.event.wait()?;
        Ok(std::mem::take(&mut self.data))
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        if !self.data.is_empty() && !self.is_over() {
            std::mem::forget(std::mem::take(&mut self.data));
        }
    }
}

/// Memory of a size that a file has named.
pub fn filled(size: u64, byte: u8) -> Result<Vec<u8>> {
    // Trying first turns a size that is too large into an error, where `vec!` would abort.
    let fitting = usize::try_from(size).ok().filter(|size| Vec::<u8>::new().try_reserve_exact(*size).is_ok());
    Ok(vec![byte; fitting.with_context(|| format!("there is no room for {size} bytes"))?])
}

impl Chain {
    pub fn new(queue: Rc<Object>, waits: Vec<Rc<Object>>) -> Self {
        assert!(queue.kind() == Kind::Queue && waits.iter().all(|event| event.kind() == Kind::Event));
        Self { queue, waits, last: None }
    }

    pub fn queue(&self) -> &Rc<Object> {
        &self.queue
    }

    /// The event of the last command.
    pub fn last(&self) -> Option<&Rc<Object>> {
        self.last.as_ref()
    }

    pub fn wait(&self) -> Result<()> {
        Ok(self.last.iter().try_for_each(|event| event.wait())?)
    }

    /// Adds a command, and gives its event.
    ///
    /// # Safety
    /// `args` are valid as those of `function` that come before its wait list, until the command is over.
    pub unsafe fn add(&mut self, function: Function, args: &[u64]) -> Result<Rc<Object>> {
        let waits = self.last.as_ref().map_or(&self.waits[..], std::slice::from_ref);
        let (waits, mut event) = (words(waits.iter().map(|event| event.handle())), 0usize);
        let (device, parents) = (self.queue.device(), vec![self.queue.clone()]);
        // SAFETY: the caller's promise. The events are live, and the call has made one more.
        let event = unsafe {
            device.call(function, &[args, &counted(&waits), &[&raw mut event as u64]].concat())?;
            ensure!(event != 0, "{} gave no event", function.name());
            Object::adopt(Kind::Event, event as u64, device, parents, Detail::None)
        };
        Ok(self.last.insert(event).clone())
    }

    /// Adds a command that uses `data`.
    ///
    /// # Safety
    /// As for `add`, given that `data` stays where it is.
    pub unsafe fn transfer(&mut self, function: Function, args: &[u64], data: Vec<u8>) -> Result<Transfer> {
        // SAFETY: the caller's promise, and the transfer keeps the data.
        Ok(Transfer { event: unsafe { self.add(function, args) }?, data })
    }

    fn copy(&mut self, part: &Part, mut data: Vec<u8>, is_read: bool) -> Result<Transfer> {
        ensure!(data.len() as u64 == part.size(), "the data and its memory differ in size");
        let (queue, handle, host) = (self.queue.handle(), part.memory.handle(), data.as_mut_ptr() as u64);
        let pick = |read, write| if is_read { read } else { write };
        // SAFETY: the objects are live, and `data` is as large as the part, with an image's rows packed.
        unsafe {
            match part.memory.shape() {
                Shape::Buffer { .. } => {
                    let args = [queue, handle, 0, part.origin[0], part.size(), host];
                    self.transfer(pick(clEnqueueReadBuffer, clEnqueueWriteBuffer), &args, data)
                }
                Shape::Image(_) => {
                    let [origin, region] = [part.origin, part.region].map(words);
                    let args = [queue, handle, 0, origin.as_ptr() as u64, region.as_ptr() as u64, 0, 0, host];
                    self.transfer(pick(clEnqueueReadImage, clEnqueueWriteImage), &args, data)
                }
                Shape::Shared { is_intel, .. } => {
                    let shared = pointer_into(&part.memory, part.origin[0], part.size())?;
                    let [to, from] = if is_read { [host, shared] } else { [shared, host] };
                    let function = if is_intel { clEnqueueMemcpyINTEL } else { clEnqueueSVMMemcpy };
                    self.transfer(function, &[queue, 0, to, from, part.size()], data)
                }
                Shape::Opaque => bail!("it uses an object as memory that is none"),
            }
        }
    }

    pub fn read(&mut self, part: &Part) -> Result<Transfer> {
        self.copy(part, filled(part.size(), 0)?, true)
    }

    pub fn write(&mut self, part: &Part, data: Vec<u8>) -> Result<Transfer> {
        self.copy(part, data, false)
    }
}
