//! Follows launches, and the command buffers that hold them.

use super::chain::Chain;
use super::device::{counted, words};
use super::job::Event;
use super::kernel::{self, Use};
use super::launch::{Launch, Sizes};
use super::memory::LastUse;
use super::object::{Detail, Object};
use super::player::{Player, property};
use super::recorded::Recorded;
use super::translate::Translated;
use crate::api::{Arguments, Function::*, Object as Kind, Param, constants::*};
use anyhow::{Context, Result, bail, ensure};
use clmux_recording::Call;
use std::cell::RefCell;
use std::rc::Rc;

fn uses_of(buffer: &Object) -> Result<&RefCell<Vec<Use>>> {
    if let Detail::CommandBuffer(uses) = buffer.detail() {
        Ok(uses)
    } else {
        bail!("it is not a command buffer")
    }
}

fn run_kernel(chain: &mut Chain, kernel: &Object, sizes: &Sizes, local: &[u64]) -> Result<()> {
    let lists = [&sizes.offset[..], &sizes.global, local].map(|list| words(list.iter().copied()));
    let [[_, offset], [dimensions, global], [_, local]] = lists.each_ref().map(|list| {
        assert!(list.is_empty() || list.len() == sizes.global.len());
        counted(list)
    });
    let args = [chain.queue().handle(), kernel.handle(), dimensions, offset, global, local];
    // SAFETY: the objects are live, and each list has a number for each dimension.
    unsafe { chain.add(clEnqueueNDRangeKernel, &args).map(drop) }
}

impl Player<'_> {
    fn describe_launch(&self, call: &Call) -> Result<Launch> {
        let (kernel, uses) = if call.function() == clEnqueueCommandBufferKHR {
            (
                None,
                uses_of(&*self.object(call, Param::command_buffer, Kind::CommandBuffer)?)?.borrow().clone(),
            )
        } else {
            let kernel = self.object(call, Param::kernel, Kind::Kernel)?;
            (Some(kernel.clone()), kernel::uses(&kernel))
        };
        let sizes = match call.function() {
            clEnqueueTask => Sizes { offset: Vec::new(), global: vec![1], local: vec![1] },
            _ => Sizes {
                offset: call.numbers(Param::global_work_offset)?,
                global: call.numbers(Param::global_work_size)?,
                local: call.numbers(Param::local_work_size)?,
            },
        };
        Ok(Launch { number: self.totals.launches + 1, kernel, sizes, uses, is_held: self.is_held() })
    }

    pub(super) fn launch(&mut self, call: &Call, chain: &mut Chain) -> Result<()> {
        let launch = self.describe_launch(call)?;
        self.totals.launches = launch.number;
        let name = launch
            .kernel
            .as_ref()
            .and_then(|object| object.kernel())
            .map_or("a command buffer", |kernel| &kernel.name);
        self.teller.step(format_args!("launch {} ({name})", launch.number));
        for used in &launch.uses {
            let last_use =
                used.kernel.parent(Kind::Program).zip(used.argument).map(|(program, argument)| LastUse {
                    launch: launch.number,
                    program: program.clone(),
                    kernel: used.kernel_name(),
                    argument,
                });
            for memory in [Some(&used.memory), used.memory.parent(Kind::Mem)].into_iter().flatten() {
                memory.memory().map(|memory| memory.last_use.replace(last_use.clone()));
            }
        }

        let is_watched = self.job.until.is_none_or(|last| launch.number <= last);
        let trial = if is_watched { self.watcher.before(&launch, chain)? } else { None };
        match &launch.kernel {
            // A launch with no range has no work.
            Some(_) if launch.sizes.global.is_empty() => {}
            Some(kernel) => {
                let has_worked = trial.map(|local| run_kernel(chain, kernel, &launch.sizes, &local).is_ok());
                if has_worked == Some(false) {
                    self.teller.tell(Event::RefusesSize(launch.number))?;
                }
                if has_worked != Some(true) {
                    run_kernel(chain, kernel, &launch.sizes, &launch.sizes.local)?;
                }
            }
            None => {
                let buffer = self.object(call, Param::command_buffer, Kind::CommandBuffer)?;
                // SAFETY: the command buffer is live, and runs on its own queue.
                unsafe { chain.add(clEnqueueCommandBufferKHR, &[0, 0, buffer.handle()])? };
            }
        }
        if is_watched { self.watcher.after(launch, chain) } else { Ok(()) }
    }

    pub(super) fn queue_of_command_buffer(&self, call: &Call) -> Result<Rc<Object>> {
        let buffer = self.object(call, Param::command_buffer, Kind::CommandBuffer)?;
        let own = buffer.parent(Kind::Queue).context("a command buffer has no queue")?;
        let is_own =
            self.objects(call, Param::queues, Kind::Queue)?.iter().all(|queue| Rc::ptr_eq(queue, own));
        ensure!(is_own, "clmux cannot replay a command buffer on another queue than its own");
        Ok(own.clone())
    }

    /// Makes or finalises one.
    pub(super) fn prepare_command_buffer(&mut self, call: &Call) -> Result<()> {
        if call.function() == clFinalizeCommandBufferKHR {
            // SAFETY: it is a command buffer.
            unsafe {
                self.object(call, Param::command_buffer, Kind::CommandBuffer)?.call(call.function(), &[])?
            };
            return Ok(());
        }
        let queues = self.objects(call, Param::queues, Kind::Queue)?;
        let [queue] = &queues[..] else { bail!("clmux cannot replay a command buffer with several queues") };
        let (device, handles) = (queue.device(), words([queue.handle()]));
        ensure!(device.has_extension("cl_khr_command_buffer"), "the device has no command buffers");
        let flags = property(call.value(Param::properties)?, CL_COMMAND_BUFFER_FLAGS_KHR).unwrap_or(0);
        let properties =
            [CL_COMMAND_BUFFER_FLAGS_KHR.into(), flags & CL_COMMAND_BUFFER_SIMULTANEOUS_USE_KHR, 0];
        // SAFETY: the list has one live queue, the properties end in a zero, and the call has made a command buffer.
        let buffer = unsafe {
            let handle =
                device.call(call.function(), &[1, handles.as_ptr() as u64, properties.as_ptr() as u64])?;
            Object::adopt(
                Kind::CommandBuffer,
                handle,
                device,
                queues,
                Detail::CommandBuffer(RefCell::default()),
            )
        };
        self.hand_out(call, call.result(), buffer);
        Ok(())
    }

    pub(super) fn add_to_command_buffer(&mut self, call: &Call) -> Result<()> {
        let (key, buffer) = (call.words()[0], self.object(call, Param::command_buffer, Kind::CommandBuffer)?);
        let function = buffer.device().signature(call.function());
        let args = Translated::new(call, function, &self.process.table)?;
        let has_host_memory = call.get(Param::src_ptr).is_some() && !args.host.is_empty();
        ensure!(!has_host_memory, "clmux cannot replay a command buffer that copies the host's memory");
        let known = |point| {
            self.process.sync_points.get(&(key, point)).copied().context("it waits for an unknown command")
        };
        let waits = call
            .numbers(Param::sync_point_wait_list)?
            .into_iter()
            .map(known)
            .collect::<Result<Vec<u32>>>()?;
        let mut point = 0u32;
        let words = [&args.words[..], &counted(&waits), &[&raw mut point as u64, 0]].concat();
        // SAFETY: the arguments are valid, and the call copies all that lies behind them.
        unsafe { buffer.device().call(function, &words)? };
        let recorded = call.list(Param::sync_point).unwrap_or_default();
        self.process.sync_points.extend(recorded.first().map(|recorded| ((key, *recorded), point)));

        let mut uses = uses_of(&buffer)?.borrow_mut();
        if call.function() == clCommandNDRangeKernelKHR {
            uses.extend(kernel::uses(&self.object(call, Param::kernel, Kind::Kernel)?));
        } else if let Some((earlier, memory)) = uses.last().cloned().zip(args.target) {
            // A copy may carry a kernel's result further.
            uses.push(Use { argument: None, memory, ..earlier });
        }
        Ok(())
    }
}
