//! The queues, buffers and commands that an observer makes for itself.
//!
//! The host's memory is given only to commands that are over, or that own it, when their function returns. A command
//! that blocks must not go into one of the program's queues, where it could wait for a user event for ever.

use super::live::{Live, Owned, invoke};
use super::model::memory::allocation_at;
use crate::api::{Function, Object, constants::*};
use std::ops::Range;
use std::time::{Duration, Instant};

impl Live<'_> {
    /// Its handle, if it has this type.
    pub(super) fn word(self, object: Object) -> Option<u64> {
        (self.object == object).then_some(self.handle() as u64)
    }

    /// # Safety
    /// `args` are valid for `function`, which makes such an object, up to the place for its status.
    pub(super) unsafe fn make(function: Function, args: &[u64], object: Object) -> Option<Owned> {
        let mut status = CL_SUCCESS;
        // SAFETY: the caller's promise, and the new reference is ours.
        unsafe {
            let handle = invoke(function, &[args, &[&raw mut status as u64]].concat());
            (handle != 0 && status == CL_SUCCESS).then(|| Owned::new(handle, object))
        }
    }

    /// A new in-order queue for this queue's context and device.
    pub fn make_queue_beside(self) -> Option<Owned> {
        self.word(Object::Queue)?;
        let [context, device] =
            [CL_QUEUE_CONTEXT, CL_QUEUE_DEVICE].map(|name| self.related(name).first().copied());
        context?.make_queue(device?)
    }

    /// A new in-order queue in this context.
    pub fn make_queue(self, device: Live) -> Option<Owned> {
        let args = [self.word(Object::Context)?, device.word(Object::Device)?, 0];
        // SAFETY: both objects are alive.
        unsafe { Self::make(Function::clCreateCommandQueue, &args, Object::Queue) }
    }

    /// A new buffer in this context.
    pub fn make_buffer(self, flags: u64, size: u64) -> Option<Owned> {
        let args = [self.word(Object::Context)?, flags, size, 0];
        // SAFETY: the context is alive, and there is no pointer.
        unsafe { Self::make(Function::clCreateBuffer, &args, Object::Mem) }
    }

    /// A new sub-buffer of this buffer.
    pub fn make_sub_buffer(self, flags: u64, origin: usize, size: usize) -> Option<Owned> {
        let region = [origin, size];
        let args =
            [self.word(Object::Mem)?, flags, CL_BUFFER_CREATE_TYPE_REGION.into(), region.as_ptr() as u64];
        // SAFETY: the buffer is alive, and a region is two sizes.
        unsafe { Self::make(Function::clCreateSubBuffer, &args, Object::Mem) }
    }

    /// Enqueues a command in this queue, and gives its event.
    ///
    /// # Safety
    /// `args` are valid for `function`, between its queue and its wait list, for as long as the command needs them.
    pub(super) unsafe fn enqueue(self, function: Function, args: &[u64], after: &[Live]) -> Option<Owned> {
        let list: Vec<usize> =
            after.iter().map(|event| Some(event.word(Object::Event)? as usize)).collect::<Option<_>>()?;
        let (address, mut event) = (if list.is_empty() { 0 } else { list.as_ptr() as u64 }, 0usize);
        let args = [&[self.word(Object::Queue)?], args, &[list.len() as u64, address, &raw mut event as u64]];
        // SAFETY: the caller's promise; the queue and the events are alive, and the new reference is ours.
        unsafe {
            (invoke(function, &args.concat()) as i32 == CL_SUCCESS && event != 0)
                .then(|| Owned::new(event, Object::Event))
        }
    }

    /// An event that follows these, or all that is in this queue if there are none.
    pub fn marker(self, after: &[Live]) -> Option<Owned> {
        // SAFETY: there are no further arguments.
        unsafe { self.enqueue(Function::clEnqueueMarkerWithWaitList, &[], after) }
    }

    /// Enqueues a copy of some bytes of one buffer to an offset in another.
    pub fn copy(self, from: Live, bytes: Range<u64>, to: Live, offset: u64, after: &[Live]) -> Option<Owned> {
        let size = bytes.end.checked_sub(bytes.start)?;
        let args = [from.word(Object::Mem)?, to.word(Object::Mem)?, bytes.start, offset, size];
        // SAFETY: both objects are alive, and the driver checks the numbers.
        unsafe { self.enqueue(Function::clEnqueueCopyBuffer, &args, after) }
    }

    /// Moves a buffer to this queue's device.
    pub fn migrate(self, buffer: Live) -> Option<Owned> {
        let list = [buffer.word(Object::Mem)? as usize];
        // SAFETY: the list has one live buffer.
        unsafe { self.enqueue(Function::clEnqueueMigrateMemObjects, &[1, list.as_ptr() as u64, 0], &[]) }
    }

    /// Enqueues the filling of some bytes of a buffer.
    pub fn fill(self, buffer: Live, bytes: Range<u64>, pattern: &[u8], after: &[Live]) -> Option<Owned> {
        let (buffer, size) = (buffer.word(Object::Mem)?, bytes.end.checked_sub(bytes.start)?);
        let args = [buffer, pattern.as_ptr() as u64, pattern.len() as u64, bytes.start, size];
        // SAFETY: the buffer is alive, and the driver copies the pattern before it returns.
        unsafe { self.enqueue(Function::clEnqueueFillBuffer, &args, after) }
    }

    /// Some bytes of a buffer, unless they have not come by `deadline`.
    pub fn read(self, buffer: Live, bytes: Range<u64>, deadline: Instant) -> Option<Vec<u8>> {
        let mut data = vec![0; usize::try_from(bytes.end.checked_sub(bytes.start)?).ok()?];
        let args = [buffer.word(Object::Mem)?, 0, bytes.start, data.len() as u64, data.as_mut_ptr() as u64];
        // SAFETY: the buffer is alive, and `data` is never used or freed unless the command is complete.
        let event = unsafe { self.enqueue(Function::clEnqueueReadBuffer, &args, &[]) }?;
        let data = std::mem::ManuallyDrop::new(data);
        (self.flush() && event.live().completes_by(deadline))
            .then(|| std::mem::ManuallyDrop::into_inner(data))
    }

    /// Some bytes of an SVM allocation that the program has not freed. It blocks.
    pub fn read_svm(self, address: usize, size: usize) -> Option<Vec<u8>> {
        allocation_at(address).filter(|found| {
            found.maker == Function::clSVMAlloc
                && !found.is_freed
                && size <= found.size - (address - found.address)
        })?;
        let mut data = vec![0; size];
        let args = [1, data.as_mut_ptr() as u64, address as u64, size as u64];
        // SAFETY: both sides have that many bytes, and the command is over when this returns.
        unsafe { self.enqueue(Function::clEnqueueSVMMemcpy, &args, &[]) }.map(|_| data)
    }

    pub fn flush(self) -> bool {
        // SAFETY: the queue is alive.
        self.word(Object::Queue)
            .is_some_and(|queue| unsafe { invoke(Function::clFlush, &[queue]) } as i32 == CL_SUCCESS)
    }

    /// Waits for this event of a flushed queue, and says whether its command has ended well by `deadline`.
    ///
    /// A driver's own wait has no limit, and the command may need something of the waiting thread's: a callback before it
    /// may want a lock that the program holds.
    pub fn completes_by(self, deadline: Instant) -> bool {
        self.outcome_by(deadline) == Some(true)
    }

    /// The same, but `None` if the command has not ended.
    pub fn outcome_by(self, deadline: Instant) -> Option<bool> {
        let (start, _cancel) = (Instant::now(), crate::sys::Uncancellable::new());
        loop {
            match self.number(CL_EVENT_COMMAND_EXECUTION_STATUS).map(|status| status as i32) {
                Some(1..) if Instant::now() < deadline => match start.elapsed() / 16 {
                    pause if pause < Duration::from_micros(10) => std::thread::yield_now(),
                    pause => std::thread::sleep(pause.min(Duration::from_millis(1))),
                },
                Some(1..) => return None,
                status => return Some(status == Some(CL_COMPLETE)),
            }
        }
    }
}
