//! Follows the calls that make kernels and give them arguments.

use super::device::{counted, words};
use super::kernel::{self, Argument};
use super::memory::Shape;
use super::object::Detail;
use super::player::Player;
use super::recorded::Recorded;
use crate::api::{Arguments, Function::*, Object as Kind, Param, Type, constants::*};
use anyhow::{Context, Result, bail, ensure};
use clmux_recording::Call;

impl Player<'_> {
    pub(super) fn create_kernels(&mut self, call: &Call) -> Result<()> {
        let program = self.build_of(call.number(Param::program))?.program()?;
        let kernels = match call.function() {
            clCreateKernel => vec![(call.result(), Some(call.value(Param::kernel_name)?))],
            _ => call
                .numbers(Param::kernels)?
                .into_iter()
                .map(|handle| (handle, super::title(call, handle)))
                .collect(),
        };
        for (handle, name) in kernels {
            let name = String::from_utf8_lossy(name.context("a kernel's name is not in the recording")?);
            self.hand_out(call, handle, kernel::create(&program, &name)?);
        }
        Ok(())
    }

    /// Makes a new kernel and gives it the same arguments, which also a driver from before OpenCL 2.1 can do.
    pub(super) fn clone_kernel(&mut self, call: &Call) -> Result<()> {
        let source = self.object(call, Param::source_kernel, Kind::Kernel)?;
        let (kernel, program) =
            source.kernel().zip(source.parent(Kind::Program)).context("it is not a kernel")?;
        let copy = kernel::create(program, &kernel.name)?;
        for (index, argument) in kernel.arguments.borrow().iter() {
            kernel::set(&copy, *index, argument.clone())?;
        }
        self.hand_out(call, call.result(), copy);
        Ok(())
    }

    /// Points each word of a value that lies in recorded shared memory at the replay's.
    fn rebased(&self, value: &[u8]) -> Argument {
        let (mut bytes, mut reached) = (value.to_vec(), Vec::new());
        for word in bytes.as_chunks_mut().0 {
            if let Some((shared, offset)) = self.process.table.shared(usize::from_ne_bytes(*word) as u64) {
                *word = ((shared.handle() + offset) as usize).to_ne_bytes();
                reached.push(shared);
            }
        }
        Argument::Value(bytes, reached)
    }

    pub(super) fn set_argument(&mut self, call: &Call) -> Result<()> {
        let (object, index) =
            (self.object(call, Param::kernel, Kind::Kernel)?, call.number(Param::arg_index) as u32);
        let argument = match (call.function(), call.number(Param::arg_value)) {
            (clSetKernelArg, 0) => Argument::Empty(call.number(Param::arg_size)),
            (clSetKernelArg, _) => {
                let value = call.value(Param::arg_value)?;
                let word = value.try_into().map_or(0, usize::from_ne_bytes) as u64;
                match self.process.table.find(word) {
                    Some(found) if matches!(found.kind(), Kind::Mem | Kind::Sampler | Kind::Queue) => {
                        Argument::Object(found)
                    }
                    _ => self.rebased(value),
                }
            }
            (_, 0) => Argument::Empty(Type::Pointer.size() as u64),
            (_, address) => match self.process.table.shared(address) {
                Some((shared, offset)) => Argument::Pointer(shared, offset),
                None => bail!("it gives a kernel memory of the host's own, which is not in the recording"),
            },
        };
        kernel::set(&object, index, argument)
    }

    /// Only what says which shared memory a kernel reaches is passed on. The rest is a driver's own tuning.
    pub(super) fn set_execution_info(&mut self, call: &Call) -> Result<()> {
        let (object, value) =
            (self.object(call, Param::kernel, Kind::Kernel)?, call.value(Param::param_value)?);
        let (name, table) = (call.number(Param::param_name) as u32, &self.process.table);
        let Detail::Kernel(kernel) = object.detail() else { bail!("it is not a kernel") };
        match name {
            CL_KERNEL_EXEC_INFO_SVM_PTRS
            | CL_KERNEL_EXEC_INFO_SVM_PTRS_ARM
            | CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL => {
                let shared: Vec<_> = Type::Pointer
                    .values(value)
                    .filter_map(|address| Some(table.shared(address)?.0))
                    .collect();
                let is_intel = shared
                    .iter()
                    .any(|shared| matches!(shared.shape(), Shape::Shared { is_intel: true, .. }));
                let name = if is_intel { name } else { CL_KERNEL_EXEC_INFO_SVM_PTRS };
                let addresses = words(shared.iter().map(|shared| shared.handle()));
                ensure!(
                    !addresses.is_empty() || value.is_empty(),
                    "it names memory that is not in the recording"
                );
                let args = [name.into(), size_of_val(&addresses[..]) as u64, counted(&addresses)[1]];
                // SAFETY: the size is that of the list.
                unsafe { object.call(clSetKernelExecInfo, &args)? };
                kernel.indirect.replace(shared);
            }
            CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL
                ..=CL_KERNEL_EXEC_INFO_INDIRECT_SHARED_ACCESS_INTEL
                if object.device().has_usm() && value.len() == Type::Bool.size() =>
            {
                // SAFETY: the size is that of the value.
                unsafe {
                    object.call(
                        clSetKernelExecInfo,
                        &[name.into(), value.len() as u64, value.as_ptr() as u64],
                    )?
                };
            }
            _ => {}
        }
        Ok(())
    }
}
