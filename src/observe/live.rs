//! The calls that an observer makes for itself. They go to the layers and the driver, and no observer sees them.

use super::call::Call;
use super::model::Known;
use crate::api::{Arguments, Function, Kind, Object, Param, Shape, Type, constants::*, query, shape_of};
use crate::route;
use crate::sys::fork;
use std::marker::PhantomData;

/// # Safety
/// `args` are valid for `function`.
pub(super) unsafe fn invoke(function: Function, args: &[u64]) -> usize {
    // SAFETY: the caller's promise.
    unsafe { function.invoke(route::below(function), args) }
}

/// An object that is alive for `'a`, and of this type, so that its driver may be asked about it.
#[derive(Clone, Copy, PartialEq)]
pub struct Live<'a> {
    handle: usize,
    pub(super) object: Object,
    lifetime: PhantomData<&'a ()>,
}

/// The functions that answer about an object of this type, retain it and release it.
fn functions_of(object: Object) -> Option<[Function; 3]> {
    use Function::*;
    Some(match object {
        Object::Platform => [clGetPlatformInfo; 3],
        Object::Device => [clGetDeviceInfo, clRetainDevice, clReleaseDevice],
        Object::Context => [clGetContextInfo, clRetainContext, clReleaseContext],
        Object::Queue => [clGetCommandQueueInfo, clRetainCommandQueue, clReleaseCommandQueue],
        Object::Mem => [clGetMemObjectInfo, clRetainMemObject, clReleaseMemObject],
        Object::Sampler => [clGetSamplerInfo, clRetainSampler, clReleaseSampler],
        Object::Program => [clGetProgramInfo, clRetainProgram, clReleaseProgram],
        Object::Kernel => [clGetKernelInfo, clRetainKernel, clReleaseKernel],
        Object::Event => [clGetEventInfo, clRetainEvent, clReleaseEvent],
        _ => return None,
    })
}

impl<'a> Live<'a> {
    /// # Safety
    /// `handle` is such an object for `'a`.
    pub(super) unsafe fn new(handle: usize, object: Object) -> Self {
        Self { handle, object, lifetime: PhantomData }
    }

    pub fn handle(self) -> usize {
        self.handle
    }

    /// A query, for one of the functions of `api::query`. `about` is the device or the index that some queries take.
    fn query(self, about: Option<u64>, name: u32) -> impl Fn([u64; 3]) -> usize {
        let function = match (self.object, name, about) {
            // The driver would write through the pointers in the answer.
            (_, CL_PROGRAM_BINARIES, _) => None,
            (Object::Mem, CL_IMAGE_FORMAT..=CL_IMAGE_NUM_SAMPLES, None) => Some(Function::clGetImageInfo),
            (Object::Event, CL_PROFILING_COMMAND_QUEUED..=CL_PROFILING_COMMAND_COMPLETE, None) => {
                Some(Function::clGetEventProfilingInfo)
            }
            (Object::Program, _, Some(_)) => Some(Function::clGetProgramBuildInfo),
            (Object::Kernel, CL_KERNEL_ARG_ADDRESS_QUALIFIER..=CL_KERNEL_ARG_NAME, Some(_)) => {
                Some(Function::clGetKernelArgInfo)
            }
            (Object::Kernel, _, Some(_)) => Some(Function::clGetKernelWorkGroupInfo),
            (object, _, None) => functions_of(object).map(|functions| functions[0]),
            _ => None,
        };
        let (handle, name) = (self.handle as u64, u64::from(name));
        // SAFETY: the object is alive, and only `api::query` passes the last three arguments.
        move |[size, value, ret]| unsafe {
            match (function, about) {
                (Some(function), None) => invoke(function, &[handle, name, size, value, ret]),
                (Some(function), Some(about)) => invoke(function, &[handle, about, name, size, value, ret]),
                (None, _) => CL_INVALID_VALUE as usize,
            }
        }
    }

    pub fn ask(self, name: u32) -> Result<Vec<u8>, i32> {
        query::bytes(self.query(None, name))
    }

    pub fn text(self, name: u32) -> Option<Vec<u8>> {
        query::string(self.query(None, name)).ok()
    }

    /// An answer that is one number, or flags.
    pub fn number(self, name: u32) -> Option<u64> {
        match shape_of(name.into()) {
            Shape::One(word) if word.size() == 4 => {
                query::number::<u32>(self.query(None, name)).ok().map(u64::from)
            }
            _ => query::number(self.query(None, name)).ok(),
        }
    }

    /// What a program or a kernel says about one device.
    pub fn ask_on(self, device: Live, name: u32) -> Result<Vec<u8>, i32> {
        let is_sound = device.object == Object::Device
            && !(CL_KERNEL_ARG_ADDRESS_QUALIFIER..=CL_KERNEL_ARG_NAME).contains(&name);
        if is_sound {
            query::bytes(self.query(Some(device.handle as u64), name))
        } else {
            Err(CL_INVALID_VALUE)
        }
    }

    /// What a kernel says about one of its parameters.
    pub fn ask_about_argument(self, index: u32, name: u32) -> Result<Vec<u8>, i32> {
        let is_sound = self.object == Object::Kernel
            && (CL_KERNEL_ARG_ADDRESS_QUALIFIER..=CL_KERNEL_ARG_NAME).contains(&name);
        if is_sound { query::bytes(self.query(Some(index.into()), name)) } else { Err(CL_INVALID_VALUE) }
    }

    /// The objects that it names in an answer, and so keeps alive.
    pub fn related(self, name: u32) -> Vec<Live<'a>> {
        let (Shape::One(Type::Handle(object)) | Shape::Many(Type::Handle(object))) = shape_of(name.into())
        else {
            return Vec::new();
        };
        let answer = self.ask(name).unwrap_or_default();
        query::words(&answer)
            .filter(|handle| *handle != 0)
            .map(|handle| Self { handle, object, ..self })
            .collect()
    }

    /// The order and the type of each format that a context has for such images.
    pub fn image_formats(self, flags: u64, image_type: u32) -> Option<Vec<[u32; 2]>> {
        const ROOM: u32 = 1024;
        let (mut formats, mut count) = (vec![[0; 2]; ROOM as usize], 0u32);
        let args = [
            self.handle as u64,
            flags,
            image_type.into(),
            ROOM.into(),
            formats.as_mut_ptr() as u64,
            &raw mut count as u64,
        ];
        // SAFETY: the context is alive, and the list has the room that the driver is told of.
        let has_answered = self.object == Object::Context
            && unsafe { invoke(Function::clGetSupportedImageFormats, &args) } as i32 == CL_SUCCESS;
        formats.truncate(count as usize);
        (has_answered && count <= ROOM).then_some(formats)
    }

    pub fn retain(self) -> Option<Owned> {
        let [_, retain, _] = functions_of(self.object).filter(|_| self.object != Object::Platform)?;
        // SAFETY: the object is alive, and the new reference is the `Owned`'s.
        unsafe {
            (invoke(retain, &[self.handle as u64]) as i32 == CL_SUCCESS)
                .then(|| Owned::new(self.handle, self.object))
        }
    }

    /// Switches a queue's profiling on, as only OpenCL 1.0 can.
    pub fn enable_profiling(self) -> bool {
        // SAFETY: the queue is alive.
        self.object == Object::Queue
            && unsafe {
                invoke(
                    Function::clSetCommandQueueProperty,
                    &[self.handle as u64, CL_QUEUE_PROFILING_ENABLE, 1, 0],
                )
            } as i32
                == CL_SUCCESS
    }

    /// Whether a copy of this kernel takes NULL for an argument of a pointer's size.
    pub fn accepts_null(self, index: u32) -> Option<bool> {
        let (program, name) =
            (*self.related(CL_KERNEL_PROGRAM).first()?, self.ask(CL_KERNEL_FUNCTION_NAME).ok()?);
        // SAFETY: the program and the name are the driver's own answers, and the copy is used only here.
        unsafe {
            let copy = invoke(Function::clCreateKernel, &[program.handle as u64, name.as_ptr() as u64, 0]);
            let copy = (copy != 0).then(|| Owned::new(copy, Object::Kernel))?;
            let args = [copy.handle as u64, index.into(), size_of::<usize>() as u64, 0];
            Some(invoke(Function::clSetKernelArg, &args) as i32 == CL_SUCCESS)
        }
    }
}

/// A reference of our own. Dropping it calls the driver, so that must not happen under a lock.
pub struct Owned {
    handle: usize,
    object: Object,
    generation: u32,
}

impl Owned {
    /// # Safety
    /// The caller has a reference to such an object, and gives it up.
    pub(super) unsafe fn new(handle: usize, object: Object) -> Self {
        Self { handle, object, generation: fork::generation() }
    }

    pub fn live(&self) -> Live<'_> {
        Live { handle: self.handle, object: self.object, lifetime: PhantomData }
    }

    /// Makes the reference the program's.
    pub(super) fn give_away(&mut self) -> usize {
        self.generation = 0;
        self.handle
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // A forked child has none of the driver's threads.
        if let Some([.., release]) =
            functions_of(self.object).filter(|_| self.generation == fork::generation())
        {
            // SAFETY: the reference is ours.
            unsafe { invoke(release, &[self.handle as u64]) };
        }
    }
}

impl Call<'_> {
    /// An object of the model, if it is certain to be alive.
    pub fn revive(&self, known: Known) -> Option<Live<'_>> {
        let now = super::model::find(self.thread, known.handle)
            .filter(|now| now.id == known.id && now.is_surely_alive())?;
        // SAFETY: the program holds the object, or another that keeps it alive.
        Some(unsafe { Live::new(now.handle, now.object()) })
    }

    /// The object in the parameter with this name, if it is certain to be alive and of the parameter's type.
    pub fn live(&self, param: Param) -> Option<Live<'_>> {
        let at = self.function.position(param)?;
        let Kind::Value(Type::Handle(object)) = self.kind(at) else { return None };
        self.revive(self.known(param)?).filter(|live| live.object == object)
    }

    /// Repeats a query for the size of its answer alone, if it takes only numbers and objects that are certain to be alive.
    pub fn size_of_answer(&self) -> Option<Result<u64, i32>> {
        let [inputs @ .., _, answer, _] = self.function.row().params else { return None };
        let is_sound = |input: &crate::api::Parameter| match input.kind {
            Kind::Value(Type::Handle(_)) => self.live(input.name).is_some(),
            kind => matches!(kind, Kind::Value(Type::Constant | Type::Uint)),
        };
        (matches!(answer.kind, Kind::Answer(_)) && inputs.iter().all(is_sound)).then(|| {
            let mut size = 0usize;
            let args = [&self.args[..inputs.len()], &[0, 0, &raw mut size as u64]].concat();
            // SAFETY: the objects are alive, and the one pointer is ours.
            match unsafe { invoke(self.function, &args) } as i32 {
                CL_SUCCESS => Ok(size as u64),
                status => Err(status),
            }
        })
    }

    /// The object that the call has made. A link that fails may make one too.
    pub fn made(&self) -> Option<Live<'_>> {
        let object = self.plan.makes?.object();
        let is_real = self.result != 0 && (self.status == CL_SUCCESS || object == Object::Program);
        // SAFETY: the driver has just made it, and the program has yet to see it.
        is_real.then(|| unsafe { Live::new(self.result, object) })
    }

    /// A successful command's event.
    pub fn event(&self) -> Option<Live<'_>> {
        // SAFETY: as above.
        self.event_handle()
            .filter(|_| !self.has_failed())
            .map(|event| unsafe { Live::new(event, Object::Event) })
    }
}
