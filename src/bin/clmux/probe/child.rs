//! The probe itself: the hidden subcommand that loads drivers and says what it finds.

use super::{Answers, Depth, Device, Event, Options, Platform, Report, Through};
use crate::api::constants::*;
use crate::opencl::{self, Info, OpenCl};
use crate::snapshot;
use crate::style::term;
use crate::system::{self, caught_signals, mapped_files};
use anyhow::{Context, Result};
use std::collections::HashMap;
use std::io::Write;

struct Probe {
    depth: Depth,
    /// Each device's position among its driver's, by its handle. Only clmux says.
    indexes: HashMap<usize, usize>,
}

fn refuses_empty(info: Info, answers: &Answers) -> bool {
    answers
        .iter()
        .any(|(name, answer)| answer.as_ref().is_ok_and(Vec::is_empty) && info.refuses_empty_buffer(*name))
}

impl Probe {
    fn answers(&self, info: Info) -> Answers {
        let names =
            if self.depth == Depth::Answers { snapshot::queries(info.function()) } else { Vec::new() };
        names.into_iter().map(|name| (name, info.ask(name))).collect()
    }

    fn device(&self, device: opencl::Device, driver: &str) -> Device {
        let info = device.info();
        let about = |name| info.ask(name).unwrap_or_default();
        let bits = about(CL_DEVICE_TYPE).try_into().map_or(0, u64::from_ne_bytes);
        let types = [
            (CL_DEVICE_TYPE_GPU, "gpu"),
            (CL_DEVICE_TYPE_CPU, "cpu"),
            (CL_DEVICE_TYPE_ACCELERATOR, "accelerator"),
            (CL_DEVICE_TYPE_CUSTOM, "custom"),
        ];
        let types: Vec<_> = types.iter().filter(|(bit, _)| bits & bit != 0).map(|(_, word)| *word).collect();
        Device {
            name: info.text(CL_DEVICE_NAME),
            selector: self.indexes.get(&device.handle()).map(|index| format!("{}:{index}", term(driver))),
            device_type: types.join("+"),
            version: info.text(CL_DEVICE_VERSION),
            opencl_c_version: info.text(CL_DEVICE_OPENCL_C_VERSION),
            answers: self.answers(info),
            can_build: [CL_DEVICE_AVAILABLE, CL_DEVICE_COMPILER_AVAILABLE]
                .iter()
                .all(|name| about(*name) != 0u32.to_ne_bytes()),
            kernel: None,
        }
    }

    fn platform<'a>(
        &self,
        platform: opencl::Platform<'a>,
        driver: String,
    ) -> (Platform, Vec<opencl::Device<'a>>) {
        let mut handles = platform.devices(CL_DEVICE_TYPE_ALL).unwrap_or_default();
        let custom = platform.devices(CL_DEVICE_TYPE_CUSTOM);
        let refuses_custom = matches!(custom, Err(CL_INVALID_DEVICE_TYPE)) && self.depth == Depth::Answers;
        let mut custom = custom.unwrap_or_default();
        custom.retain(|device| handles.iter().all(|listed| listed.handle() != device.handle()));
        handles.extend(custom);

        let devices: Vec<Device> = handles.iter().map(|device| self.device(*device, &driver)).collect();
        let (info, answers) = (platform.info(), self.answers(platform.info()));
        let refuses_empty = refuses_empty(info, &answers)
            || handles
                .iter()
                .zip(&devices)
                .any(|(handle, device)| refuses_empty(handle.info(), &device.answers));
        let quirks = snapshot::QUIRKS.iter().zip([refuses_custom, refuses_empty]);
        let quirks = quirks.filter(|quirk| quirk.1).map(|quirk| quirk.0.to_string()).collect();
        let (name, version) = (info.text(CL_PLATFORM_NAME), info.text(CL_PLATFORM_VERSION));
        (Platform { driver, name, version, devices, quirks, answers }, handles)
    }
}

pub fn main(options: Options) -> Result<()> {
    // What drivers print must not mix with the events.
    let mut parent = system::take_stdout()?;
    system::die_plainly();
    let mut tell = |event: Event| -> Result<()> {
        // SAFETY: NULL stands for every stream. What a driver has printed must not be lost in a buffer.
        unsafe { libc::fflush(std::ptr::null_mut()) };
        Ok(parent.write_all((serde_json::to_string(&event)? + "\n").as_bytes())?)
    };

    let own_signals = caught_signals();
    // SAFETY: the command names the file that programs open as OpenCL. If it is not, only this process suffers.
    let cl = unsafe { OpenCl::open(&options.loader)? };
    tell(Event::Opened)?;
    let platforms = cl.platforms();
    tell(Event::Loaded { status: platforms.as_ref().err().copied(), files: mapped_files() })?;

    let (mut report, mut indexes) = (Report::default(), HashMap::new());
    if options.through == Through::Clmux {
        let json = cl.loader_info(crate::api::REPORT_QUERY).context("the loader gave no report")?;
        report = serde_json::from_slice(&json)?;
        tell(Event::Report(report.clone()))?;
        indexes = serde_json::from_slice(&cl.loader_info(crate::api::INDEXES_QUERY).unwrap_or_default())?;
    }

    let (probe, mut to_run) = (Probe { depth: options.depth, indexes }, Vec::new());
    for (index, platform) in platforms.unwrap_or_default().into_iter().enumerate() {
        let (platform, handles) =
            probe.platform(platform, report.platform_drivers.get(index).cloned().unwrap_or_default());
        for (position, (device, handle)) in platform.devices.iter().zip(handles).enumerate() {
            if device.can_build && probe.depth == Depth::Kernels {
                to_run.push((index, position, handle, device.name.clone()));
            }
        }
        tell(Event::Platform(platform))?;
    }
    for (platform, device, handle, name) in to_run {
        tell(Event::Running(name))?;
        tell(Event::Kernel { platform, device, outcome: handle.run_kernel() })?;
    }
    let mut caught_signals = caught_signals();
    caught_signals.retain(|signal| !own_signals.contains(signal));
    tell(Event::Done { caught_signals })
}
