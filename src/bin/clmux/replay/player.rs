//! Goes through a recording on one thread, and makes each of its calls that has an effect.
//!
//! A call is made where it began. If it waited while a user event was unset, the wait is put off until where it returned,
//! so that another thread's calls can set that event.

use super::builds::Build;
use super::chain::Chain;
use super::contexts::Devices;
use super::job::{Event, Job, Teller, Totals};
use super::launch::Watcher;
use super::memory::{self, Part};
use super::object::{Detail, Object};
use super::overlaps::Overlaps;
use super::program::Recipe;
use super::reads::Transfers;
use super::recorded::Recorded;
use super::table::Table;
use super::user_events::UserEvents;
use crate::api::{self, Arguments, Function, Function::*, Object as Kind, Param, Type, constants::*};
use anyhow::{Context, Result, bail};
use clmux_recording::{Call, Record, Recording, format::Role};
use foldhash::HashMap;
use std::rc::Rc;

/// What belongs to one recorded process.
#[derive(Default)]
pub(super) struct Process {
    pub table: Table,
    pub builds: HashMap<u64, Build>,
    /// By the memory object, which is zero for SVM, and the address.
    pub mappings: HashMap<(u64, u64), Vec<Part>>,
    /// By the command buffer and the recorded number.
    pub sync_points: HashMap<(u64, u64), u32>,
    /// By their handles, the events whose callbacks have yet to run, once for each callback.
    announced: HashMap<u64, Vec<Rc<Object>>>,
}

/// What is left to do where a call returns.
pub(super) enum Later {
    Wait(Rc<Object>),
    Enter(u64, Rc<Object>),
    EnterShared(u64, Rc<Object>),
    /// With the queue of a command, and its event if it is a barrier.
    Leave(Rc<Object>, Option<Rc<Object>>),
}

pub struct Player<'a> {
    pub(super) job: &'a Job,
    pub(super) teller: &'a Teller,
    pub(super) watcher: Box<dyn Watcher + 'a>,
    pub(super) devices: Devices<'a>,
    pub(super) totals: Totals,
    /// The process whose call is being made. The others wait under their numbers.
    pub(super) process: Process,
    others: HashMap<usize, Process>,
    /// By a binary's hash.
    pub(super) binaries: HashMap<Vec<u8>, Recipe>,
    pub(super) transfers: Transfers,
    /// The queues that may have commands.
    busy: Vec<Rc<Object>>,
    pub(super) user_events: UserEvents,
    pub(super) overlaps: Overlaps,
    /// Shared memory that the program has freed, and that a command may still use.
    freed: Vec<Rc<Object>>,
    later: HashMap<u64, Vec<Later>>,
}

/// Whether leaving a call out changes no result.
fn is_idle(function: Function) -> bool {
    let name = function.name();
    name.starts_with("clGet")
        || name.starts_with("clUnload")
        || name.starts_with("clCreateSubDevices")
        || (name.starts_with("clSet") && function.position(Param::pfn_notify).is_some())
        || function == clSetPerfHintQCOM
}

impl<'a> Player<'a> {
    pub fn new(
        job: &'a Job,
        teller: &'a Teller,
        watcher: Box<dyn Watcher + 'a>,
        devices: Devices<'a>,
    ) -> Self {
        let (totals, process, others, binaries, transfers, busy, user_events, overlaps, freed, later) =
            Default::default();
        #[rustfmt::skip]
        let player = Self {
            job, teller, watcher, devices, totals, process, others, binaries, transfers, busy, user_events, overlaps, freed,
            later,
        };
        player
    }

    pub fn play(&mut self, recording: &Recording) -> Result<()> {
        let (mut reader, mut current) = (recording.read(), 0);
        while !self.is_done() {
            let Some(entry) = reader.next_entry()? else { break };
            if entry.process != current {
                let next = self.others.remove(&entry.process).unwrap_or_default();
                self.others.insert(current, std::mem::replace(&mut self.process, next));
                current = entry.process;
            }
            let (call, done) = match entry.record {
                Record::Call(call) if !call.has_failed() || call.outcome.is_none() => {
                    (call, self.begin(call, entry.driver))
                }
                Record::Return(call) if !call.has_failed() => (call, self.end(call)),
                Record::Callback(event) => {
                    self.call_back(event)?;
                    continue;
                }
                Record::Unknown(name) => bail!("the recording calls {name}, which needs a newer clmux"),
                _ => continue,
            };
            let is_missing =
                |error: &anyhow::Error| matches!(error.downcast_ref(), Some(clmux_recording::Error::Missing));
            match done {
                Err(error) if is_missing(&error) && (recording.cut.is_some() || call.outcome.is_none()) => {
                    self.teller.tell(Event::Note(format!(
                        "the replay ends at call {}, whose data is cut off",
                        call.number
                    )))?;
                    break;
                }
                done => done.with_context(|| format!("call {}", call.number))?,
            }
        }
        self.teller.step(format_args!("the last wait, after launch {}", self.totals.launches));
        for event in self.user_events.take_all() {
            // SAFETY: it is a user event.
            unsafe { event.call(clSetUserEventStatus, &[CL_COMPLETE as u64])? };
        }
        self.drain()
    }

    /// Releases what the program has released, and no more.
    pub fn leave(self) -> Totals {
        for process in self.others.into_values().chain([self.process]) {
            process.builds.into_values().for_each(Build::leak);
            process.table.leak();
        }
        self.totals
    }

    fn is_done(&self) -> bool {
        self.job.until.is_some_and(|last| self.totals.launches >= last) && !self.is_held()
    }

    /// Whether some command might be waiting for a call that has yet to come.
    pub(super) fn is_held(&self) -> bool {
        self.user_events.hold_commands()
    }

    /// Lets all commands end, unless some cannot.
    pub(super) fn drain(&mut self) -> Result<()> {
        if self.is_held() {
            return Ok(());
        }
        self.flush_all()?;
        std::mem::take(&mut self.busy).iter().try_for_each(|queue| queue.wait())?;
        self.freed.clear();
        self.watcher.settle()?;
        self.collect(true)
    }

    fn end_side_queues(&mut self) -> Result<()> {
        for side in if self.is_held() { Vec::new() } else { self.overlaps.close() } {
            self.flush_all()?;
            side.wait()?;
            self.busy.retain(|busy| !Rc::ptr_eq(busy, &side));
        }
        Ok(())
    }

    /// A command may wait for one on another queue, which a driver need not start by itself.
    fn flush_all(&self) -> Result<()> {
        for queue in self.busy.iter().filter(|_| self.busy.len() > 1) {
            // SAFETY: it is a queue.
            unsafe { queue.call(clFlush, &[])? };
        }
        Ok(())
    }

    pub(super) fn object(&self, call: &Call, param: Param, kind: Kind) -> Result<Rc<Object>> {
        self.process.table.get(call.number(param), kind)
    }

    pub(super) fn objects(&self, call: &Call, param: Param, kind: Kind) -> Result<Vec<Rc<Object>>> {
        call.numbers(param)?.into_iter().map(|handle| self.process.table.get(handle, kind)).collect()
    }

    pub(super) fn chain(&mut self, queue: Rc<Object>, waits: Vec<Rc<Object>>) -> Chain {
        if !self.busy.iter().any(|busy| Rc::ptr_eq(busy, &queue)) {
            self.busy.push(queue.clone());
        }
        Chain::new(queue, waits)
    }

    /// Until the call returns, other threads may have, make and release objects with this handle.
    pub(super) fn hand_out(&mut self, call: &Call, handle: u64, object: Rc<Object>) {
        if handle != 0 {
            self.put_off(call, Later::Enter(handle, object));
        }
    }

    pub(super) fn put_off(&mut self, call: &Call, later: Later) {
        self.later.entry(call.number).or_default().push(later);
    }

    pub(super) fn wait(&mut self, call: &Call, event: Rc<Object>) -> Result<()> {
        self.flush_all()?;
        if self.is_held() || self.user_events.is_unset(&event) {
            self.put_off(call, Later::Wait(event));
            return Ok(());
        }
        event.wait()?;
        self.collect(false)
    }

    /// The program may have taken a callback as the sign to go on. Any user event before it has been set by now.
    fn call_back(&mut self, handle: u64) -> Result<()> {
        let mut events = self.process.announced.remove(&handle).unwrap_or_default();
        if let Some(event) = events.pop() {
            self.teller.step(format_args!("the wait for a callback, after launch {}", self.totals.launches));
            self.flush_all()?;
            // A callback also runs for a command that has failed.
            _ = event.wait();
        }
        self.process.announced.extend((!events.is_empty()).then_some((handle, events)));
        self.collect(false)
    }

    fn end(&mut self, call: &Call) -> Result<()> {
        for later in self.later.remove(&call.number).unwrap_or_default() {
            match later {
                Later::Wait(event) => {
                    self.step(call);
                    self.flush_all()?;
                    event.wait()?
                }
                Later::Leave(queue, barrier) => _ = self.overlaps.end(call.number, &queue, barrier),
                Later::Enter(handle, object) => self.process.table.enter(handle, object),
                Later::EnterShared(address, object) => self.process.table.enter_shared(address, object),
            }
        }
        call.parts(Role::SHARED_AFTER)
            .try_for_each(|(address, _, data)| self.check_shared(call, address, data))
    }

    fn step(&self, call: &Call) {
        let (number, name) = (call.number, call.function().name());
        match self.totals.launches {
            0 => self.teller.step(format_args!("call {number} ({name})")),
            launches => self.teller.step(format_args!("call {number} ({name}), after launch {launches}")),
        }
    }

    fn count(&mut self, function: Function, handle: u64) -> Result<()> {
        match (function.subject(), function.reference_change()) {
            (Some(Kind::Program), change) => _ = self.build_of(handle).map(|build| build.count(change)),
            (_, 1) => self.process.table.retain(handle),
            _ => self.process.table.release(handle),
        }
        // This lets go of a queue that the program has given up.
        if function == clReleaseCommandQueue && !self.process.table.is_taken(handle) {
            self.drain()
        } else {
            Ok(())
        }
    }

    pub(super) fn free(&mut self, addresses: &[u64]) -> Result<()> {
        self.freed.extend(addresses.iter().filter_map(|address| self.process.table.remove_shared(*address)));
        self.drain()
    }

    fn create_memory(&mut self, call: &Call) -> Result<()> {
        let (table, function) = (&self.process.table, call.function());
        let context = || self.object(call, Param::context, Kind::Context);
        let object = match function {
            clCreateSubBuffer => memory::sub_buffer(call, &self.object(call, Param::buffer, Kind::Mem)?)?,
            _ if function.row().result == Type::Pointer => memory::shared(call, &context()?)?,
            _ if function.position(Param::image_format).is_some() => {
                let base = Some(memory::image_base(call)).filter(|base| *base != 0);
                memory::image(call, &context()?, base.map(|base| table.get(base, Kind::Mem)).transpose()?)?
            }
            _ => memory::buffer(call, &context()?, table.shared(call.number(Param::host_ptr)))?,
        };
        let is_blank = call.number(Param::host_ptr) == 0 && object.parent(Kind::Mem).is_none();
        if let Some((byte, memory)) = self.job.fill.filter(|_| is_blank).zip(object.memory()) {
            let fill = super::chain::filled(memory.shape.size(), byte)?;
            Chain::new(object.own_queue()?, Vec::new()).write(&Part::all(&object), fill)?.wait()?;
        }
        if function.row().result == Type::Pointer {
            self.put_off(call, Later::EnterShared(call.result(), object));
        } else {
            self.hand_out(call, call.result(), object);
        }
        Ok(())
    }

    /// Whether a query has told the program that a command is over.
    fn tells_the_end(call: &Call) -> bool {
        call.function() == clGetEventProfilingInfo
            || (call.number(Param::param_name) == u64::from(CL_EVENT_COMMAND_EXECUTION_STATUS)
                && call.behind(Param::param_value) == Some(&CL_COMPLETE.to_ne_bytes()))
    }

    fn begin(&mut self, call: &Call, driver: &str) -> Result<()> {
        let function = call.function();
        self.totals.calls += 1;
        // These are too quick, and too many, to leave word of each.
        match function {
            clSetKernelArg
            | clSetKernelArgSVMPointer
            | clSetKernelArgSVMPointerARM
            | clSetKernelArgMemPointerINTEL => {
                return self.set_argument(call);
            }
            clGetProgramInfo => return self.note_binaries(call),
            clSetEventCallback if call.number(Param::command_exec_callback_type) == CL_COMPLETE as u64 => {
                let (handle, event) =
                    (call.number(Param::event), self.object(call, Param::event, Kind::Event)?);
                // No callback is recorded for a user event, which only the program ends.
                if event.parent(Kind::Queue).is_some() {
                    self.process.announced.entry(handle).or_default().push(event);
                }
                return Ok(());
            }
            clGetEventInfo | clGetEventProfilingInfo if Self::tells_the_end(call) => {}
            _ if function.reference_change() != 0 => return self.count(function, call.words()[0]),
            _ if is_idle(function) => return Ok(()),
            _ => {}
        }
        self.step(call);
        match function {
            clCreateContext | clCreateContextFromType => {
                let context = Object::context_on(self.devices.for_context(call, driver)?)?;
                self.hand_out(call, call.result(), context);
            }
            clCreateCommandQueue
            | clCreateCommandQueueWithProperties
            | clCreateCommandQueueWithPropertiesKHR => {
                let queue =
                    self.devices.create_queue(call, &self.object(call, Param::context, Kind::Context)?)?;
                self.hand_out(call, call.result(), queue);
            }
            clCreateBuffer
            | clCreateBufferWithProperties
            | clCreateBufferWithPropertiesINTEL
            | clCreateSubBuffer
            | clCreateImage
            | clCreateImage2D
            | clCreateImage3D
            | clCreateImageWithProperties
            | clSVMAlloc
            | clSVMAllocARM
            | clHostMemAllocINTEL
            | clDeviceMemAllocINTEL
            | clSharedMemAllocINTEL => self.create_memory(call)?,
            clSVMFree | clSVMFreeARM | clMemFreeINTEL | clMemBlockingFreeINTEL => {
                self.free(&call.words()[1..])?
            }
            clCreateSampler | clCreateSamplerWithProperties | clCreatePipe | clCreateUserEvent => {
                self.create_plain(call)?
            }
            clCreateProgramWithSource
            | clCreateProgramWithBinary
            | clCreateProgramWithIL
            | clCreateProgramWithILKHR => self.create_program(call, driver)?,
            clSetProgramSpecializationConstant => self.specialize(call)?,
            clBuildProgram | clCompileProgram => self.build(call)?,
            clLinkProgram => self.link(call)?,
            clCreateKernel | clCreateKernelsInProgram => self.create_kernels(call)?,
            clCloneKernel => self.clone_kernel(call)?,
            clSetKernelExecInfo | clSetKernelExecInfoARM => self.set_execution_info(call)?,
            clSetUserEventStatus => {
                let event = self.object(call, Param::event, Kind::Event)?;
                // SAFETY: it is an event.
                unsafe { event.call(function, &[call.number(Param::execution_status)])? };
                self.user_events.remove(&event);
                self.end_side_queues()?
            }
            clGetEventInfo | clGetEventProfilingInfo => {
                self.wait(call, self.object(call, Param::event, Kind::Event)?)?
            }
            clWaitForEvents => self
                .objects(call, Param::event_list, Kind::Event)?
                .into_iter()
                .try_for_each(|event| self.wait(call, event))?,
            clFinish if !self.is_held() => {
                self.wait(call, self.object(call, Param::command_queue, Kind::Queue)?)?
            }
            clFlush => {
                // SAFETY: it is a queue.
                _ = unsafe { self.object(call, Param::command_queue, Kind::Queue)?.call(function, &[])? }
            }
            clCreateCommandBufferKHR | clFinalizeCommandBufferKHR => self.prepare_command_buffer(call)?,
            _ if function.name().starts_with("clCommand") => self.add_to_command_buffer(call)?,
            _ => self.enqueue(call)?,
        }
        Ok(())
    }

    /// Makes an object that a few numbers describe.
    fn create_plain(&mut self, call: &Call) -> Result<()> {
        let context = self.object(call, Param::context, Kind::Context)?;
        let (function, args, detail) = match call.function() {
            clCreateUserEvent => (clCreateUserEvent, Vec::new(), Detail::None),
            clCreatePipe => {
                let args =
                    vec![0, call.number(Param::pipe_packet_size), call.number(Param::pipe_max_packets), 0];
                (clCreatePipe, args, Detail::None)
            }
            _ => {
                let list = call.value(Param::sampler_properties)?;
                let setting = |param, key, default: u32| {
                    call.get(param).or_else(|| property(list, key)).unwrap_or(default.into())
                };
                let settings = [
                    setting(Param::normalized_coords, CL_SAMPLER_NORMALIZED_COORDS, 1),
                    setting(Param::addressing_mode, CL_SAMPLER_ADDRESSING_MODE, CL_ADDRESS_CLAMP),
                    setting(Param::filter_mode, CL_SAMPLER_FILTER_MODE, CL_FILTER_NEAREST),
                ];
                (clCreateSampler, settings.into(), Detail::Sampler(settings))
            }
        };
        // SAFETY: only numbers are passed.
        let object = unsafe { context.make(function, &args, detail)? };
        if function == clCreateUserEvent {
            self.user_events.add(object.clone());
        }
        self.hand_out(call, call.result(), object);
        Ok(())
    }
}

/// The value for a key in a list of 64-bit properties.
pub(super) fn property(list: &[u8], key: u32) -> Option<u64> {
    let found = api::properties(Type::Ulong, list).find(|property| property.key == u64::from(key))?;
    Type::Ulong.values(found.values).next()
}
