//! The objects that a replay has made. Each is live for as long as its `Object` is, whatever the file says.

use super::device::{Device, Failure};
use super::kernel::{Kernel, Use};
use super::memory::{Memory, Shape};
use super::program::Program;
use crate::api::{Function, Function::*, Object as Kind, Type};
use anyhow::{Result, bail};
use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

#[derive(Default)]
pub enum Detail {
    #[default]
    None,
    /// With a queue of the replay's own, which none of the program's events holds up.
    Context(OnceCell<Rc<Object>>),
    /// One of the program's queues, with its properties.
    Queue(u64),
    Memory(Memory),
    Program(Program),
    Kernel(Kernel),
    /// With whether it has normalised coordinates, its addressing mode and its filter.
    Sampler([u64; 3]),
    /// With the memory that its kernels use.
    CommandBuffer(RefCell<Vec<Use>>),
}

pub struct Object {
    kind: Kind,
    handle: u64,
    device: &'static Device,
    /// The objects from which it was made. A context comes first.
    parents: Vec<Rc<Object>>,
    detail: Detail,
}

impl Object {
    /// # Safety
    /// `handle` is a live object of this kind on `device`, `detail` is true of it, and the caller gives up one reference.
    /// Shared memory counts as a memory object, with its address as the handle.
    pub unsafe fn adopt(
        kind: Kind,
        handle: u64,
        device: &'static Device,
        parents: Vec<Rc<Self>>,
        detail: Detail,
    ) -> Rc<Self> {
        Rc::new(Self { kind, handle, device, parents, detail })
    }

    /// A context that has only this device.
    pub fn context_on(device: &'static Device) -> Result<Rc<Self>> {
        // SAFETY: the list has one live device, and the call has made a context.
        unsafe {
            let handle =
                device.call(clCreateContext, &[0, 1, [device.handle() as usize].as_ptr() as u64, 0, 0])?;
            Ok(Self::adopt(Kind::Context, handle, device, Vec::new(), Detail::Context(OnceCell::new())))
        }
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn handle(&self) -> u64 {
        self.handle
    }

    pub fn device(&self) -> &'static Device {
        self.device
    }

    pub fn detail(&self) -> &Detail {
        &self.detail
    }

    /// The nearest object of this kind from which it descends.
    pub fn parent(&self, kind: Kind) -> Option<&Rc<Self>> {
        let own = self.parents.iter().find(|parent| parent.kind == kind);
        own.or_else(|| self.parents.first()?.parent(kind))
    }

    /// Calls a function that takes this object first.
    ///
    /// # Safety
    /// The object and `rest` are valid arguments of `function`.
    pub unsafe fn call(&self, function: Function, rest: &[u64]) -> Result<u64, Failure> {
        // SAFETY: the caller's promise.
        unsafe { self.device.call(function, &[&[self.handle], rest].concat()) }
    }

    /// The same for a function that makes an object.
    ///
    /// # Safety
    /// As for `call`, and `detail` is true of what it makes.
    pub unsafe fn make(
        self: &Rc<Self>,
        function: Function,
        rest: &[u64],
        detail: Detail,
    ) -> Result<Rc<Self>> {
        let kind = if let Type::Handle(kind) = function.row().result { kind } else { Kind::Mem };
        // SAFETY: the caller's promise.
        unsafe { Ok(Self::adopt(kind, self.call(function, rest)?, self.device, vec![self.clone()], detail)) }
    }

    /// The replay's own queue in this object's context.
    pub fn own_queue(&self) -> Result<Rc<Self>> {
        let Some(context @ Self { detail: Detail::Context(queue), .. }) =
            self.parent(Kind::Context).map(|rc| &**rc)
        else {
            bail!("an object has no context");
        };
        if let Some(queue) = queue.get() {
            return Ok(queue.clone());
        }
        // SAFETY: the context is live and has that device. The queue has no parent, since its context holds it.
        let made = unsafe {
            let handle = context.call(clCreateCommandQueue, &[context.device.handle(), 0])?;
            Self::adopt(Kind::Queue, handle, context.device, Vec::new(), Detail::None)
        };
        Ok(queue.get_or_init(|| made).clone())
    }

    fn expect(&self, kind: Kind) -> u64 {
        assert_eq!(self.kind, kind);
        self.handle
    }

    /// Waits for an event, or for all the commands of a queue.
    pub fn wait(&self) -> Result<(), Failure> {
        // SAFETY: the object is live, and of the kind that the function takes.
        unsafe {
            match self.kind {
                // rusticl's `clFinish` does not wait for commands that have been flushed.
                Kind::Queue => {
                    self.call(clEnqueueMarkerWithWaitList, &[0, 0, 0]).and(self.call(clFinish, &[]))
                }
                _ => self
                    .device
                    .call(clWaitForEvents, &[1, [self.expect(Kind::Event) as usize].as_ptr() as u64]),
            }
        }
        .map(drop)
    }

    /// Whether an event's command has ended, well or not.
    pub fn is_over(&self) -> bool {
        let name = crate::api::constants::CL_EVENT_COMMAND_EXECUTION_STATUS.into();
        let mut status = 1i32;
        // SAFETY: the event is live, and the answer has its size.
        let _ = unsafe {
            self.device.call(clGetEventInfo, &[self.expect(Kind::Event), name, 4, &raw mut status as u64, 0])
        };
        status <= 0
    }

    pub fn memory(&self) -> Option<&Memory> {
        if let Detail::Memory(memory) = &self.detail { Some(memory) } else { None }
    }

    pub fn shape(&self) -> Shape {
        self.memory().map_or(Shape::Opaque, |memory| memory.shape)
    }

    pub fn program(&self) -> Option<&Program> {
        if let Detail::Program(program) = &self.detail { Some(program) } else { None }
    }

    pub fn kernel(&self) -> Option<&Kernel> {
        if let Detail::Kernel(kernel) = &self.detail { Some(kernel) } else { None }
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        let free = |function| (function, self.parent(Kind::Context));
        let (function, context) = match (self.kind, self.shape()) {
            (_, Shape::Shared { is_intel: true, .. }) => free(clMemBlockingFreeINTEL),
            (_, Shape::Shared { .. }) => free(clSVMFree),
            (Kind::Context, _) => (clReleaseContext, None),
            (Kind::Queue, _) => (clReleaseCommandQueue, None),
            (Kind::Mem, _) => (clReleaseMemObject, None),
            (Kind::Sampler, _) => (clReleaseSampler, None),
            (Kind::Program, _) => (clReleaseProgram, None),
            (Kind::Kernel, _) => (clReleaseKernel, None),
            (Kind::Event, _) => (clReleaseEvent, None),
            (Kind::CommandBuffer, _) => (clReleaseCommandBufferKHR, None),
            _ => return,
        };
        // SAFETY: this gives up the reference that `adopt` was given.
        let _ = unsafe {
            match context {
                Some(context) => context.call(function, &[self.handle]),
                None => self.call(function, &[]),
            }
        };
    }
}
