//! What the mock does with a call. Most of it follows from the function's row.

use crate::config::{Work, config};
use crate::objects::{self, Object};
use crate::queries::{self, word};
use api::{Args, Function, Kind, Object as Type, Param, constants::*, query};
use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

struct Call<'a> {
    function: Function,
    args: &'a Args,
}

impl Call<'_> {
    fn get(&self, param: Param) -> Option<u64> {
        self.function.position(param).map(|at| self.args[at])
    }

    fn word(&self, param: Param) -> usize {
        self.get(param).unwrap_or(0) as usize
    }

    /// The type of the property list's words, and the list with its closing zero.
    fn properties(&self) -> Option<(api::Type, &[u8])> {
        let (word, address) =
            self.function.row().params.iter().zip(self.args).find_map(|(param, address)| {
                let Kind::Properties(word) = param.kind else { return None };
                (*address != 0).then_some((word, *address as *const u8))
            })?;
        // SAFETY: the program's promise that the list ends in a zero key.
        let first = |count: usize| unsafe { std::slice::from_raw_parts(address, count * word.size()) };
        Some((word, (1..).step_by(2).map(first).find(|list| word.values(list).last() == Some(0))?))
    }

    fn property(&self, key: u32) -> Option<usize> {
        let words: Vec<u64> = self.properties().map(|(word, list)| word.values(list).collect())?;
        words.chunks_exact(2).find(|pair| pair[0] == u64::from(key)).map(|pair| pair[1] as usize)
    }

    /// The object that the call is about: the first handle among its arguments, or else its platform.
    fn subject(&self) -> Result<&'static Object, i32> {
        let first =
            self.function.row().params.iter().zip(self.args).find_map(|(param, arg)| match param.kind {
                Kind::Value(api::Type::Handle(kind)) => Some((kind, *arg as usize)),
                Kind::List(api::Type::Handle(kind), _) if *arg != 0 => {
                    // SAFETY: the program's promise that a list is not empty.
                    Some((kind, unsafe { *(*arg as *const usize) }))
                }
                _ => None,
            });
        let platform = || {
            self.property(CL_CONTEXT_PLATFORM).or(objects::platforms().first().map(|first| first.handle()))
        };
        let (kind, handle) = first.unwrap_or_else(|| (Type::Platform, platform().unwrap_or(0)));
        // SAFETY: the program's promise that a handle is NULL or live.
        (handle != 0)
            .then(|| unsafe { Object::at(handle) })
            .filter(|object| object.kind == kind)
            .ok_or(kind.invalid())
    }

    fn context_devices(&self, subject: &'static Object) -> Result<Vec<usize>, i32> {
        let Some(wanted) = self.get(Param::device_type) else {
            // SAFETY: the program's promise about its list of devices.
            return Ok(unsafe {
                std::slice::from_raw_parts(
                    self.word(Param::devices) as *const usize,
                    self.word(Param::num_devices) as u32 as usize,
                )
            }
            .into());
        };
        if subject.description.refuses_default && self.property(CL_CONTEXT_PLATFORM).is_none() {
            return Err(CL_INVALID_PLATFORM);
        }
        Some(queries::devices_of_type(subject, wanted)?)
            .filter(|devices| !devices.is_empty())
            .ok_or(CL_DEVICE_NOT_FOUND)
    }

    /// What a new object will answer about how it was made.
    fn facts(&self, kind: Type, subject: &'static Object) -> Result<Vec<(u32, Vec<u8>)>, i32> {
        let words = |words: Vec<usize>| words.into_iter().flat_map(word).collect::<Vec<u8>>();
        let flags = |value: u64| value.to_ne_bytes().to_vec();
        Ok(match kind {
            Type::Context => {
                let mut devices = self.context_devices(subject)?;
                if subject.description.has_one_device_contexts
                    && devices.drain(1..).count() > 0
                    && self.function == Function::clCreateContext
                {
                    return Err(CL_INVALID_VALUE);
                }
                vec![
                    (CL_CONTEXT_NUM_DEVICES, (devices.len() as u32).to_ne_bytes().into()),
                    (CL_CONTEXT_DEVICES, words(devices)),
                    (CL_CONTEXT_PROPERTIES, self.properties().map_or(Vec::new(), |(_, list)| list.into())),
                ]
            }
            Type::Queue => {
                let in_context = query::words(subject.fact(CL_CONTEXT_DEVICES).unwrap_or_default())
                    .any(|device| device == self.word(Param::device));
                vec![
                    (CL_QUEUE_CONTEXT, word(subject.handle())),
                    (
                        CL_QUEUE_DEVICE,
                        in_context.then(|| word(self.word(Param::device))).ok_or(CL_INVALID_DEVICE)?,
                    ),
                    (
                        CL_QUEUE_PROPERTIES_ARRAY,
                        self.properties().map_or(Vec::new(), |(_, list)| list.into()),
                    ),
                ]
            }
            Type::Mem if self.get(Param::size) == Some(0) => return Err(CL_INVALID_BUFFER_SIZE),
            Type::Mem if config().work == Work::Idle => Vec::new(),
            Type::Mem => {
                vec![
                    (CL_MEM_SIZE, word(self.word(Param::size))),
                    (CL_MEM_FLAGS, flags(self.word(Param::flags) as u64)),
                ]
            }
            Type::Kernel => {
                // SAFETY: the program's promise that the name is a C string.
                let given = self
                    .get(Param::kernel_name)
                    .map(|name| unsafe { CStr::from_ptr(name as *const c_char) }.to_bytes_with_nul());
                vec![(
                    CL_KERNEL_FUNCTION_NAME,
                    given.or(subject.fact(CL_KERNEL_FUNCTION_NAME)).unwrap_or(b"found\0").into(),
                )]
            }
            _ => Vec::new(),
        })
    }

    fn create(&self, kind: Type, subject: &'static Object) -> Result<usize, i32> {
        let facts = self.facts(kind, subject)?;
        let callback = if kind == Type::Context {
            [self.word(Param::pfn_notify), self.word(Param::user_data)]
        } else {
            [0; 2]
        };
        crate::idle::free_spare(kind);
        let mut object = subject.child(kind);
        (object.facts, object.callback) = (facts, callback);
        if kind == Type::Queue {
            let is_list = self.function != Function::clCreateCommandQueue;
            let bits = if is_list {
                self.property(CL_QUEUE_PROPERTIES).unwrap_or(0)
            } else {
                self.word(Param::properties)
            };
            object.properties.store(bits as u64, Relaxed);
        }
        Ok(object.place().handle())
    }

    /// Whether a simulated machine can really do this.
    fn is_real(&self) -> bool {
        use Function::*;
        let is_query = self.function.row().params.iter().any(|param| matches!(param.kind, Kind::Answer(_)));
        let makes = matches!(self.function.row().result, api::Type::Handle(Type::Context | Type::Queue));
        is_query
            || makes
            || matches!(
                self.function,
                clCreateBuffer | clCreateProgramWithSource | clFlush | clFinish | clUnloadPlatformCompiler
            )
    }

    fn refuse(&self) -> i32 {
        static HAS_SAID: AtomicBool = AtomicBool::new(false);
        if !HAS_SAID.swap(true, Relaxed) {
            use std::io::Write;
            let _ =
                writeln!(std::io::stderr(), "clmux: {} fails: {}", self.function.name(), queries::REFUSAL);
        }
        match self.function {
            Function::clBuildProgram => CL_BUILD_PROGRAM_FAILURE,
            Function::clCompileProgram => CL_COMPILE_PROGRAM_FAILURE,
            Function::clCreateKernel | Function::clCreateKernelsInProgram => CL_INVALID_PROGRAM_EXECUTABLE,
            _ => CL_INVALID_OPERATION,
        }
    }

    /// Fills in the outputs, and gives the result.
    unsafe fn complete(&self, subject: &'static Object) -> Result<usize, i32> {
        let (row, args) = (self.function.row(), self.args);
        let result = match row.result {
            api::Type::Handle(kind) => self.create(kind, subject)?,
            api::Type::Pointer => subject.handle(),
            _ => 0,
        };
        for (at, param) in row.params.iter().enumerate() {
            let address = args[at] as usize;
            // SAFETY: the program's promise about its outputs.
            unsafe {
                match param.kind {
                    Kind::Answer(name) => {
                        return queries::give(
                            self.function,
                            subject,
                            args,
                            args[usize::from(name)] as u32,
                            at,
                        );
                    }
                    Kind::Found(api::Type::Handle(kind)) => {
                        let made = if address == 0 || args[at - 1] as u32 == 0 {
                            0
                        } else {
                            self.create(kind, subject)?
                        };
                        return Ok(query::give_handles(
                            &[made],
                            args[at - 1] as u32,
                            address,
                            args[at + 1] as usize,
                            CL_SUCCESS,
                        ) as usize);
                    }
                    _ if address == 0 => {}
                    Kind::Out(api::Type::Handle(kind)) => {
                        *(address as *mut usize) = self.create(kind, subject)?
                    }
                    Kind::Out(value) => (address as *mut u8).write_bytes(0, value.size()),
                    Kind::OutList(value, count) => {
                        (address as *mut u8).write_bytes(0, value.size() * count.of(args).unwrap_or(0))
                    }
                    Kind::Errcode => *(address as *mut i32) = CL_SUCCESS,
                    _ => {}
                }
            }
        }
        Ok(result)
    }
}

/// # Safety
/// `args` are a program's arguments to `function`.
pub unsafe fn call(function: Function, args: &Args) -> Result<usize, i32> {
    let call = Call { function, args };
    let subject = call.subject()?;
    // SAFETY: the caller's promise covers each handle, callback and output.
    unsafe {
        match function {
            _ if function.reference_change() > 0 => subject.retain(),
            _ if function.reference_change() < 0 => Object::release(subject.handle()),
            Function::clGetExtensionFunctionAddressForPlatform => {
                return Ok(crate::clGetExtensionFunctionAddress(args[1] as *const c_char));
            }
            Function::clGetDeviceIDs => {
                let found = queries::devices_of_type(subject, args[1])?;
                return Ok(query::give_handles(
                    &found,
                    args[2] as u32,
                    args[3] as usize,
                    args[4] as usize,
                    CL_DEVICE_NOT_FOUND,
                ) as usize);
            }
            Function::clSetContextDestructorCallback | Function::clSetMemObjectDestructorCallback => {
                let callback =
                    Some(args[1] as usize).filter(|callback| *callback != 0).ok_or(CL_INVALID_VALUE)?;
                subject
                    .destructors
                    .lock()
                    .map_err(|_| CL_OUT_OF_RESOURCES)?
                    .push([callback, args[2] as usize]);
            }
            _ if config().work == Work::Refuse && !call.is_real() => return Err(call.refuse()),
            Function::clSetCommandQueueProperty => {
                let old = match args[2] as u32 {
                    0 => subject.properties.fetch_and(!args[1], Relaxed),
                    _ => subject.properties.fetch_or(args[1], Relaxed),
                };
                (args[3] as *mut u64).as_mut().into_iter().for_each(|output| *output = old);
            }
            Function::clSetEventCallback => {
                let callback = std::mem::transmute::<
                    usize,
                    Option<extern "system-unwind" fn(usize, i32, usize)>,
                >(args[2] as usize);
                callback.ok_or(CL_INVALID_VALUE)?(subject.handle(), CL_COMPLETE, args[3] as usize);
            }
            _ => return call.complete(subject),
        }
    }
    Ok(0)
}
