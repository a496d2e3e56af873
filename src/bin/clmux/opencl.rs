//! A loader, opened in this process. Only a probe or a replay does that, since drivers may crash.

use crate::api::{Function, StatusText, constants::*, query};
use anyhow::{Context, Result};
use libloading::Library;
use std::mem::ManuallyDrop;
use std::path::Path;

/// It is never closed, so its platforms and devices stay valid.
pub struct OpenCl(ManuallyDrop<Library>);

/// A platform that the loader gave.
#[derive(Clone, Copy)]
pub struct Platform<'a> {
    cl: &'a OpenCl,
    handle: usize,
}

/// A device that the loader gave.
#[derive(Clone, Copy)]
pub struct Device<'a> {
    cl: &'a OpenCl,
    handle: usize,
}

/// A platform or a device, with the function that answers queries about it.
#[derive(Clone, Copy)]
pub struct Info<'a> {
    cl: &'a OpenCl,
    function: Function,
    handle: usize,
}

/// Why a kernel did not run, and the build log if there is one.
pub type KernelFailure = (String, String);

impl OpenCl {
    /// Opens it in the global scope, so that drivers meet it as they do in a program linked to it.
    ///
    /// # Safety
    /// `path` names an implementation of OpenCL.
    pub unsafe fn open(path: &Path) -> Result<Self> {
        // SAFETY: the caller's promise.
        let library = unsafe { crate::system::open_library(path)? };
        let cl = Self(ManuallyDrop::new(library));
        cl.address(Function::clGetPlatformIDs).context("the library has no clGetPlatformIDs")?;
        Ok(cl)
    }

    pub fn address(&self, function: Function) -> Option<usize> {
        // SAFETY: the symbol is only taken as an address.
        unsafe { self.0.get::<*mut ()>(function.name()) }.ok().map(|symbol| *symbol as usize)
    }

    /// # Safety
    /// `args` are valid for `function`.
    unsafe fn call(&self, function: Function, args: &[u64]) -> usize {
        // SAFETY: the caller's promise, and that of `open`.
        unsafe {
            match self.address(function) {
                Some(address) => function.invoke(address, args),
                None => function.fail(args, CL_INVALID_OPERATION),
            }
        }
    }

    pub fn platforms(&self) -> Result<Vec<Platform<'_>>, i32> {
        // SAFETY: `handles` passes a valid list and count.
        let handles = query::handles(|args| unsafe { self.call(Function::clGetPlatformIDs, &args) })?;
        Ok(handles.into_iter().map(|handle| Platform { cl: self, handle }).collect())
    }

    /// What the loader answers about itself.
    pub fn loader_info(&self, name: u32) -> Option<Vec<u8>> {
        type GetInfo = unsafe extern "system" fn(u32, usize, usize, usize) -> usize;
        let function = c"clGetICDLoaderInfoOCLICD".as_ptr() as u64;
        // SAFETY: the name is a C string. The extension gives its function this signature, and `bytes`
        // passes a valid buffer.
        unsafe {
            let address = self.call(Function::clGetExtensionFunctionAddress, &[function]);
            let get_info = std::mem::transmute::<usize, Option<GetInfo>>(address)?;
            query::bytes(|[size, value, ret]| get_info(name, size as usize, value as usize, ret as usize))
                .ok()
        }
    }
}

impl Info<'_> {
    pub fn function(self) -> Function {
        self.function
    }

    pub fn ask(self, name: u32) -> Result<Vec<u8>, i32> {
        // SAFETY: the object is live and of the function's type, and `bytes` passes a valid buffer.
        query::bytes(|[size, value, ret]| unsafe {
            self.cl.call(self.function, &[self.handle as u64, name.into(), size, value, ret])
        })
    }

    pub fn text(self, name: u32) -> String {
        String::from_utf8_lossy(query::until_nul(&self.ask(name).unwrap_or_default())).trim().into()
    }

    /// Whether fetching an empty answer fails, as it does with NVIDIA's driver.
    pub fn refuses_empty_buffer(self, name: u32) -> bool {
        let mut buffer = [0u8; 8];
        let args = [self.handle as u64, name.into(), 0, buffer.as_mut_ptr() as u64, 0];
        // SAFETY: the object is live and of the function's type, and the buffer is larger than it is said to be.
        unsafe { self.cl.call(self.function, &args) as i32 != CL_SUCCESS }
    }
}

impl<'a> Platform<'a> {
    pub fn handle(self) -> usize {
        self.handle
    }

    pub fn info(self) -> Info<'a> {
        Info { cl: self.cl, function: Function::clGetPlatformInfo, handle: self.handle }
    }

    pub fn devices(self, device_type: u64) -> Result<Vec<Device<'a>>, i32> {
        // SAFETY: the platform is live, and `handles` passes a valid list and count.
        let handles = query::handles(|[room, list, count]| unsafe {
            self.cl.call(Function::clGetDeviceIDs, &[self.handle as u64, device_type, room, list, count])
        })?;
        Ok(handles.into_iter().map(|handle| Device { cl: self.cl, handle }).collect())
    }
}

impl<'a> Device<'a> {
    pub fn handle(self) -> usize {
        self.handle
    }

    pub fn info(self) -> Info<'a> {
        Info { cl: self.cl, function: Function::clGetDeviceInfo, handle: self.handle }
    }

    /// Makes one call of the test kernel, with `errcode_ret` added if the function has one.
    ///
    /// # Safety
    /// `args` are valid for `function`.
    unsafe fn step(self, function: Function, args: &[u64]) -> Result<u64, KernelFailure> {
        let mut errcode = CL_SUCCESS;
        let args = [args, function.errcode().map(|_| &raw mut errcode as u64).as_slice()].concat();
        // SAFETY: the caller's promise, and the error code is writable.
        let result = unsafe { self.cl.call(function, &args) };
        match if function.errcode().is_some() { errcode } else { result as i32 } {
            CL_SUCCESS => Ok(result as u64),
            status => Err((format!("{} returned {}", function.name(), StatusText(status)), String::new())),
        }
    }

    /// Runs the test kernel over `numbers`. Nothing is released: the process ends soon.
    fn compute(self, numbers: &mut [i32]) -> Result<(), KernelFailure> {
        use Function::*;
        let source =
            c"__kernel void clmux_doctor(__global int *x) { int i = get_global_id(0); x[i] = x[i] * 3 + i; }"
                .as_ptr();
        let (bytes, count, data) = (size_of_val(numbers) as u64, numbers.len(), numbers.as_mut_ptr() as u64);
        let (device, devices) = (self.handle as u64, &raw const self.handle as u64);
        // SAFETY: each object is live because the step that made it succeeded. Each pointer is to a value
        // that outlives its call, and the read is a blocking one.
        unsafe {
            let context = self.step(clCreateContext, &[0, 1, devices, 0, 0])?;
            let queue = self.step(clCreateCommandQueue, &[context, device, 0])?;
            let program = self.step(clCreateProgramWithSource, &[context, 1, &raw const source as u64, 0])?;
            self.step(clBuildProgram, &[program, 1, devices, 0, 0, 0]).map_err(|(cause, _)| {
                let log = query::string(|[size, value, ret]| {
                    self.cl.call(
                        clGetProgramBuildInfo,
                        &[program, device, CL_PROGRAM_BUILD_LOG.into(), size, value, ret],
                    )
                });
                (cause, String::from_utf8_lossy(&log.unwrap_or_default()).into())
            })?;
            let kernel = self.step(clCreateKernel, &[program, c"clmux_doctor".as_ptr() as u64])?;
            let flags = CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR;
            let buffer = self.step(clCreateBuffer, &[context, flags, bytes, data])? as usize;
            self.step(clSetKernelArg, &[kernel, 0, size_of::<usize>() as u64, &raw const buffer as u64])?;
            self.step(clEnqueueNDRangeKernel, &[queue, kernel, 1, 0, &raw const count as u64, 0, 0, 0, 0])?;
            self.step(clEnqueueReadBuffer, &[queue, buffer as u64, 1, 0, bytes, data, 0, 0, 0])?;
        }
        Ok(())
    }

    /// Builds and runs a small kernel, and checks every result.
    pub fn run_kernel(self) -> Result<(), KernelFailure> {
        let mut numbers: [i32; 64] = std::array::from_fn(|index| 1000 - index as i32);
        self.compute(&mut numbers)?;
        let mut results = (0..).zip(numbers).map(|(index, got)| (index, got, 3000 - 2 * index));
        match results.find(|(_, got, wanted)| got != wanted) {
            Some((index, got, wanted)) => {
                Err((format!("the result is wrong: item {index} is {got}, not {wanted}"), String::new()))
            }
            None => Ok(()),
        }
    }
}
