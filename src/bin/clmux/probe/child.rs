//! The probe itself: the hidden subcommand that loads drivers and says what it finds.

use super::{Answers, Depth, Device, Event, Options, Platform, Report};
use crate::api::{Function, constants::*, query};
use crate::opencl::OpenCl;
use crate::snapshot;
use anyhow::Result;
use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;

struct Probe {
    cl: OpenCl,
    depth: Depth,
}

impl Probe {
    fn text(&self, function: Function, object: usize, name: u32) -> String {
        String::from_utf8_lossy(query::until_nul(&self.cl.ask(function, object, name).unwrap_or_default()))
            .trim()
            .into()
    }

    fn answers(&self, function: Function, object: usize) -> Answers {
        let names = if self.depth == Depth::Answers { snapshot::queries(function) } else { Vec::new() };
        names.into_iter().map(|name| (name, self.cl.ask(function, object, name))).collect()
    }

    fn refuses_empty(&self, function: Function, object: usize, answers: &Answers) -> bool {
        answers.iter().any(|(name, answer)| {
            answer.as_ref().is_ok_and(Vec::is_empty) && self.cl.refuses_empty_buffer(function, object, *name)
        })
    }

    fn device(&self, device: usize) -> Device {
        let about = |name| self.cl.ask(Function::clGetDeviceInfo, device, name).unwrap_or_default();
        let bits = about(CL_DEVICE_TYPE).try_into().map_or(0, u64::from_ne_bytes);
        let types = [
            (CL_DEVICE_TYPE_GPU, "gpu"),
            (CL_DEVICE_TYPE_CPU, "cpu"),
            (CL_DEVICE_TYPE_ACCELERATOR, "accelerator"),
            (CL_DEVICE_TYPE_CUSTOM, "custom"),
        ];
        Device {
            name: self.text(Function::clGetDeviceInfo, device, CL_DEVICE_NAME),
            device_type: types
                .iter()
                .filter(|(bit, _)| bits & bit != 0)
                .map(|(_, word)| *word)
                .collect::<Vec<_>>()
                .join("+"),
            version: self.text(Function::clGetDeviceInfo, device, CL_DEVICE_VERSION),
            opencl_c_version: self.text(Function::clGetDeviceInfo, device, CL_DEVICE_OPENCL_C_VERSION),
            answers: self.answers(Function::clGetDeviceInfo, device),
            can_build: [CL_DEVICE_AVAILABLE, CL_DEVICE_COMPILER_AVAILABLE]
                .iter()
                .all(|name| about(*name) != 0u32.to_ne_bytes()),
            kernel: None,
        }
    }
}

pub fn main(options: Options) -> Result<()> {
    let mut parent = File::from(std::io::stdout().as_fd().try_clone_to_owned()?);
    // SAFETY: only numbers and a valid limit are passed. What drivers print must not mix with the events,
    // a crash is to be a plain one with no core file, and a probe must not outlive the command.
    unsafe {
        libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO);
        [libc::SIGSEGV, libc::SIGBUS].iter().for_each(|signal| _ = libc::signal(*signal, libc::SIG_DFL));
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
    }
    let mut tell = |event: Event| -> Result<()> {
        Ok(parent.write_all((serde_json::to_string(&event)? + "\n").as_bytes())?)
    };

    let probe = Probe { cl: OpenCl::open(&options.loader)?, depth: options.depth };
    tell(Event::Step("loading".into()))?;
    let platforms = probe.cl.platforms();
    let report: Report = serde_json::from_slice(&probe.cl.report()?)?;
    tell(Event::Report(report.clone()))?;

    let mut to_run = Vec::new();
    for (index, handle) in platforms.into_iter().enumerate() {
        tell(Event::Step("listing devices".into()))?;
        let mut handles = probe.cl.devices(handle, CL_DEVICE_TYPE_ALL).unwrap_or_default();
        let custom = probe.cl.devices(handle, CL_DEVICE_TYPE_CUSTOM);
        let refuses_custom = custom == Err(CL_INVALID_DEVICE_TYPE) && probe.depth == Depth::Answers;
        handles.extend(
            custom.into_iter().flatten().filter(|device| !handles.contains(device)).collect::<Vec<_>>(),
        );
        let devices: Vec<Device> = handles.iter().map(|device| probe.device(*device)).collect();
        let buildable = devices
            .iter()
            .enumerate()
            .filter(|(_, device)| device.can_build && probe.depth == Depth::Kernels);
        to_run.extend(
            buildable.map(|(position, device)| (index, position, handles[position], device.name.clone())),
        );
        let answers = probe.answers(Function::clGetPlatformInfo, handle);
        let refuses_empty = probe.refuses_empty(Function::clGetPlatformInfo, handle, &answers)
            || handles.iter().zip(&devices).any(|(handle, device)| {
                probe.refuses_empty(Function::clGetDeviceInfo, *handle, &device.answers)
            });
        let quirks = snapshot::QUIRKS
            .iter()
            .zip([refuses_custom, refuses_empty])
            .filter(|quirk| quirk.1)
            .map(|quirk| quirk.0.to_string())
            .collect();
        tell(Event::Platform(Platform {
            driver: report.platform_drivers.get(index).cloned().unwrap_or_default(),
            name: probe.text(Function::clGetPlatformInfo, handle, CL_PLATFORM_NAME),
            version: probe.text(Function::clGetPlatformInfo, handle, CL_PLATFORM_VERSION),
            devices,
            quirks,
            answers,
        }))?;
    }
    for (platform, device, handle, name) in to_run {
        tell(Event::Step(format!("running a kernel on \"{name}\"")))?;
        tell(Event::Kernel { platform, device, outcome: probe.cl.run_kernel(handle) })?;
    }
    tell(Event::Done)
}
