//! Follows the calls that put a command on a queue.

use super::chain::Chain;
use super::memory::{Part, pointer_into};
use super::object::Object;
use super::overlaps;
use super::player::{Later, Player};
use super::recorded::{self, Recorded};
use super::translate::Translated;
use crate::api::{
    Arguments, Function, Function::*, Kind as Passed, Object as Kind, Param, Type, constants::*,
};
use anyhow::{Context, Result, bail, ensure};
use clmux_recording::{Call, format::Role};

/// The function that does a recorded one's work on this queue. It has the same parameters.
fn counterpart(function: Function, queue: &Object) -> Function {
    match function {
        clEnqueueSVMMemcpyARM => clEnqueueSVMMemcpy,
        clEnqueueSVMMemFillARM => clEnqueueSVMMemFill,
        clEnqueueMemcpyINTEL if !queue.device().has_usm() => clEnqueueSVMMemcpy,
        clEnqueueMemFillINTEL if !queue.device().has_usm() => clEnqueueSVMMemFill,
        _ => function,
    }
}

impl Player<'_> {
    pub(super) fn shared_part(&self, address: u64, size: u64) -> Result<Part> {
        let (memory, offset) =
            self.process.table.shared(address).context("its memory is not in the recording")?;
        Ok(Part { memory, origin: [offset, 0, 0], region: [size, 1, 1] })
    }

    /// A map is replayed as a read and an unmap as a write, so that no driver's pitches or pointers are needed.
    fn map(&mut self, call: &Call, chain: &mut Chain) -> Result<()> {
        let triple = |param| call.numbers(param)?.try_into().ok().context("it has no region");
        let (key, mapping) = if let Some(address) = call.get(Param::svm_ptr) {
            ((0, address), self.shared_part(address, call.number(Param::size))?)
        } else {
            let (origin, region) = match call.function() {
                clEnqueueMapImage => (triple(Param::origin)?, triple(Param::region)?),
                _ => ([call.number(Param::offset), 0, 0], [call.number(Param::size), 1, 1]),
            };
            let memory = self.process.table.get(call.words()[1], Kind::Mem)?;
            ((call.words()[1], call.result()), Part { memory, origin, region })
        };
        if call.get(Param::map_flags).unwrap_or(call.number(Param::flags)) & CL_MAP_READ != 0 {
            let transfer = chain.read(&mapping)?;
            self.expect(call, transfer, Some(&mapping.memory), call.part(Role::MAPPED, 0))?;
        }
        self.process.mappings.entry(key).or_default().push(mapping);
        Ok(())
    }

    fn unmap(&mut self, call: &Call, chain: &mut Chain) -> Result<()> {
        let key =
            (call.number(Param::memobj), call.get(Param::mapped_ptr).unwrap_or(call.number(Param::svm_ptr)));
        let (mut open, data) =
            (self.process.mappings.remove(&key).unwrap_or_default(), call.part(Role::MAPPED, 0));
        // One address can be mapped several times.
        let at =
            open.iter().rposition(|mapping| data.as_ref().is_none_or(|data| data.length == mapping.size()));
        let mapping = at.map(|at| open.remove(at));
        self.process.mappings.extend((!open.is_empty()).then_some((key, open)));
        if data.is_some() {
            let mapping = mapping.context("it unmaps memory that is not mapped")?;
            self.keep(chain.write(&mapping, recorded::read(data, mapping.size())?)?)?;
        }
        Ok(())
    }

    fn set_bytes(&mut self, call: &Call, chain: &mut Chain) -> Result<()> {
        let (size, pattern) = (call.number(Param::size), [call.number(Param::value) as u8]);
        let part = self.shared_part(call.number(Param::dst_ptr), size)?;
        let address = pointer_into(&part.memory, part.origin[0], size)?;
        let (function, queue) = (counterpart(clEnqueueMemFillINTEL, chain.queue()), chain.queue().handle());
        // SAFETY: the memory is large enough, and the call copies the pattern.
        unsafe { chain.add(function, &[queue, address, pattern.as_ptr() as u64, 1, size]).map(drop) }
    }

    /// Reads, writes, copies and fills.
    fn move_data(&mut self, call: &Call, chain: &mut Chain) -> Result<()> {
        let function = counterpart(call.function(), chain.queue());
        let mut args = Translated::new(call, function, &self.process.table)?;
        // It may be a side queue.
        args.words[0] = chain.queue().handle();
        if args.source.is_none() && args.expected.is_some() {
            // A copy from the host to the host has no result on the device.
            return Ok(());
        }
        if let Some((source, target)) = args.source.as_ref().zip(args.target.as_ref()) {
            let last_use = source.memory().and_then(|memory| memory.last_use.borrow().clone());
            target.memory().map(|memory| memory.last_use.replace(last_use));
        }
        // SAFETY: the arguments are valid, and the transfer keeps the host's memory. The call copies the lists.
        let transfer = unsafe { chain.transfer(function, &args.words, std::mem::take(&mut args.host))? };
        match args.expected {
            Some(expected) => self.expect(call, transfer, args.source.as_ref(), expected),
            None => self.keep(transfer),
        }
    }

    pub(super) fn enqueue(&mut self, call: &Call) -> Result<()> {
        let (function, name) = (call.function(), call.function().name());
        ensure!(name.starts_with("clEnqueue") || function == clFinish, "clmux cannot replay {name}");
        let is_launch =
            matches!(function, clEnqueueNDRangeKernel | clEnqueueTask | clEnqueueCommandBufferKHR);
        if is_launch && self.watcher.wants_launches() {
            self.drain()?;
        }
        let queue = match function {
            clEnqueueCommandBufferKHR => self.queue_of_command_buffer(call)?,
            _ => self.object(call, Param::command_queue, Kind::Queue)?,
        };
        let list =
            if function == clEnqueueWaitForEvents { Param::event_list } else { Param::event_wait_list };
        let mut waits = self.objects(call, list, Kind::Event)?;
        waits.iter().for_each(|event| self.user_events.note_waiter(event));
        let is_held = self.is_held();
        let branch = if is_held {
            self.overlaps.begin(call.number, function, queue.clone(), &mut waits)?
        } else {
            queue.clone()
        };
        let mut chain = self.chain(branch, waits);
        for (address, _, data) in call.parts(Role::SHARED_BEFORE) {
            self.keep(chain.write(&self.shared_part(address, data.length)?, data.read()?)?)?;
        }

        let mut marker = clEnqueueMarkerWithWaitList;
        match function {
            _ if is_launch => self.launch(call, &mut chain)?,
            clEnqueueMapBuffer | clEnqueueMapImage | clEnqueueSVMMap | clEnqueueSVMMapARM => {
                self.map(call, &mut chain)?
            }
            clEnqueueUnmapMemObject | clEnqueueSVMUnmap | clEnqueueSVMUnmapARM => {
                self.unmap(call, &mut chain)?
            }
            clEnqueueSVMFree | clEnqueueSVMFreeARM => self.free(&call.numbers(Param::svm_pointers)?)?,
            clEnqueueMemsetINTEL => self.set_bytes(call, &mut chain)?,
            _ if overlaps::is_barrier(function) => marker = clEnqueueBarrierWithWaitList,
            clFinish | clEnqueueMarker | clEnqueueMarkerWithWaitList | clEnqueueMemAdviseINTEL => {}
            _ if name.contains("Migrate") => {}
            _ if name.contains("HostPipe") => bail!("clmux cannot replay {name}"),
            _ if ["Read", "Write", "Copy", "Memcpy", "Fill"].iter().any(|verb| name.contains(verb)) => {
                self.move_data(call, &mut chain)?
            }
            _ => bail!("clmux cannot replay {name}"),
        }
        // A command that has no work of its own in a replay still has its place in the order.
        let event = match chain.last() {
            Some(event) if marker == clEnqueueMarkerWithWaitList => event.clone(),
            // SAFETY: a marker and a barrier take only a queue.
            _ => unsafe { chain.add(marker, &[chain.queue().handle()])? },
        };
        if is_held {
            self.put_off(call, Later::Leave(queue, overlaps::is_barrier(function).then(|| event.clone())));
        }
        if let Some(handle) = call.list(Param::event).unwrap_or_default().first() {
            self.hand_out(call, *handle, event.clone());
        }
        let mut params = function.row().params.iter();
        let is_blocking =
            params.any(|param| param.kind == Passed::Value(Type::Bool) && call.number(param.name) != 0);
        if is_blocking || function == clFinish { self.wait(call, event) } else { Ok(()) }
    }
}
