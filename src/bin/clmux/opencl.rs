//! The carried loader, opened in this process. Only a probe does that, since drivers may crash.

use crate::api::{Function, StatusText, constants::*, query};
use anyhow::{Result, anyhow, ensure};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};
use std::path::Path;

pub struct OpenCl(Vec<usize>);

/// Why a kernel did not run, and the build log if there is one.
pub type KernelFailure = (String, String);

impl OpenCl {
    /// Opens it in the global scope, so that drivers meet it as they do in a program linked to it.
    pub fn open(path: &Path) -> Result<Self> {
        // SAFETY: it is our own library, and each symbol is only taken as an address.
        unsafe {
            let library = std::mem::ManuallyDrop::new(Library::open(Some(path), RTLD_NOW | RTLD_GLOBAL)?);
            Ok(Self(
                Function::exported()
                    .map(|function| Ok(library.get::<*mut ()>(function.name())?.into_raw() as usize))
                    .collect::<Result<_>>()?,
            ))
        }
    }

    /// # Safety
    /// `args` are valid for `function`.
    unsafe fn call(&self, function: Function, args: &[u64]) -> usize {
        // SAFETY: the caller's promise.
        unsafe { function.invoke(self.0[function as usize], args) }
    }

    pub fn platforms(&self) -> Vec<usize> {
        // SAFETY: `handles` passes a valid list and count.
        query::handles(|args| unsafe { self.call(Function::clGetPlatformIDs, &args) }).unwrap_or_default()
    }

    pub fn devices(&self, platform: usize, device_type: u64) -> Result<Vec<usize>, i32> {
        // SAFETY: the platform is one that `platforms` gave, and `handles` passes a valid list and count.
        query::handles(|[room, list, count]| unsafe {
            self.call(Function::clGetDeviceIDs, &[platform as u64, device_type, room, list, count])
        })
    }

    /// What a platform or a device answers.
    pub fn ask(&self, function: Function, object: usize, name: u32) -> Result<Vec<u8>, i32> {
        // SAFETY: the object is one that this loader gave, and `bytes` passes a valid buffer.
        query::bytes(|[size, value, ret]| unsafe {
            self.call(function, &[object as u64, name.into(), size, value, ret])
        })
    }

    /// Whether fetching an empty answer fails, as it does with NVIDIA's driver.
    pub fn refuses_empty_buffer(&self, function: Function, object: usize, name: u32) -> bool {
        // SAFETY: the object is one that this loader gave, and the buffer is larger than it is said to be.
        unsafe {
            self.call(function, &[object as u64, name.into(), 0, [0u8; 8].as_mut_ptr() as u64, 0]) as i32
                != CL_SUCCESS
        }
    }

    /// The library's verdicts, as JSON.
    pub fn report(&self) -> Result<Vec<u8>> {
        // SAFETY: the name is a C string.
        let address = unsafe {
            self.call(Function::clGetExtensionFunctionAddress, &[c"clGetICDLoaderInfoOCLICD".as_ptr() as u64])
        };
        ensure!(address != 0, "a layer hides the loader");
        // SAFETY: the function has this signature, and `bytes` passes a valid buffer.
        let report = query::bytes(|[size, value, ret]| unsafe {
            std::mem::transmute::<usize, extern "C" fn(u32, usize, usize, usize) -> usize>(address)(
                crate::api::REPORT_QUERY,
                size as usize,
                value as usize,
                ret as usize,
            )
        });
        report.map_err(|status| anyhow!("the loader gave no report: {}", StatusText(status)))
    }

    /// Builds and runs a small kernel, and checks every result. Nothing is released: the process ends soon.
    pub fn run_kernel(&self, device: usize) -> Result<(), KernelFailure> {
        const COUNT: usize = 64;
        let source =
            c"__kernel void clmux_doctor(__global int *x) { int i = get_global_id(0); x[i] = x[i] * 3 + i; }";
        let step = |function: Function, args: &[u64]| {
            let mut errcode = CL_SUCCESS;
            let args = [args, &[&raw mut errcode as u64][..function.errcode().map_or(0, |_| 1)]].concat();
            // SAFETY: each use below passes live objects and valid buffers.
            let result = unsafe { self.call(function, &args) };
            let status = if function.errcode().is_some() { errcode } else { result as i32 };
            if status == CL_SUCCESS {
                Ok(result as u64)
            } else {
                Err((format!("{} returned {}", function.name(), StatusText(status)), String::new()))
            }
        };
        let (mut numbers, text): ([i32; COUNT], _) =
            (std::array::from_fn(|index| 1000 - index as i32), source.as_ptr());
        let (bytes, work_size) = (size_of_val(&numbers) as u64, COUNT);
        let context = step(Function::clCreateContext, &[0, 1, &raw const device as u64, 0, 0])?;
        let queue = step(Function::clCreateCommandQueue, &[context, device as u64, 0])?;
        let program = step(Function::clCreateProgramWithSource, &[context, 1, &raw const text as u64, 0])?;
        step(Function::clBuildProgram, &[program, 1, &raw const device as u64, 0, 0, 0]).map_err(
            |(cause, _)| {
                // SAFETY: the program and the device are live, and `string` passes a valid buffer.
                let log = query::string(|[size, value, ret]| unsafe {
                    self.call(
                        Function::clGetProgramBuildInfo,
                        &[program, device as u64, CL_PROGRAM_BUILD_LOG.into(), size, value, ret],
                    )
                });
                (cause, String::from_utf8_lossy(&log.unwrap_or_default()).into())
            },
        )?;
        let kernel = step(Function::clCreateKernel, &[program, c"clmux_doctor".as_ptr() as u64])?;
        let buffer = step(
            Function::clCreateBuffer,
            &[context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, bytes, numbers.as_mut_ptr() as u64],
        )? as usize;
        step(Function::clSetKernelArg, &[kernel, 0, size_of::<usize>() as u64, &raw const buffer as u64])?;
        step(
            Function::clEnqueueNDRangeKernel,
            &[queue, kernel, 1, 0, &raw const work_size as u64, 0, 0, 0, 0],
        )?;
        step(
            Function::clEnqueueReadBuffer,
            &[queue, buffer as u64, 1, 0, bytes, numbers.as_mut_ptr() as u64, 0, 0, 0],
        )?;
        match (0..)
            .zip(numbers)
            .map(|(index, got)| (index, got, 3000 - 2 * index))
            .find(|(_, got, wanted)| got != wanted)
        {
            Some((index, got, wanted)) => {
                Err((format!("the result is wrong: item {index} is {got}, not {wanted}"), String::new()))
            }
            None => Ok(()),
        }
    }
}
