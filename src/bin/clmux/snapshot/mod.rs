//! `clmux snapshot`: what every platform and device answers, as JSON. `docs/testing.md` gives the format.

mod cache;
mod codec;
mod identifiers;
mod json;
mod read;
mod simulate;

pub use read::QUIRKS;
pub use simulate::simulate;

use crate::api::{Function, constants::*, shape_of};
use crate::probe::{Answers, Depth, Platform, Subject};
use anyhow::Result;
use clap::Args;
use read::{FORMAT, VERSION};
use serde_json::{Map, Value, json};

/// Record what every platform and device answers, for `clmux run --simulate`
///
/// The JSON goes to stdout. UUIDs, PCI addresses and other identifiers of the hardware are left out.
#[derive(Args)]
#[command(after_help = "Example:
  clmux snapshot > machine.json
  clmux run --simulate machine.json -- clinfo -l")]
pub struct Options {
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    view: crate::run::View,
}

/// The queries that are recorded for `clGetPlatformInfo` or `clGetDeviceInfo`. A number that is not known
/// could be a serial number, so none is guessed at.
pub fn queries(function: Function) -> Vec<u32> {
    /// NVIDIA's count of copy engines, which the registry lacks.
    const COPY_ENGINES_NV: u32 = 0x4007;
    let prefixes: &[&str] = if function == Function::clGetPlatformInfo {
        &["CL_PLATFORM_"]
    } else {
        &["CL_DEVICE_", "CL_DRIVER_"]
    };
    let is_wanted = |value: &u32, name: &str| {
        let is_partition_key =
            (CL_DEVICE_PARTITION_EQUALLY..=CL_DEVICE_PARTITION_BY_AFFINITY_DOMAIN).contains(value);
        prefixes.iter().any(|prefix| name.starts_with(prefix))
            && !is_partition_key
            && !codec::holds_addresses(shape_of((*value).into()))
            && !identifiers::ALL.contains(value)
    };
    let named = NAMED.iter().filter(|named| is_wanted(&named.value, named.name)).map(|named| named.value);
    named.chain(Some(COPY_ENGINES_NV).filter(|_| function == Function::clGetDeviceInfo)).collect()
}

/// A query that is not there fails with `CL_INVALID_VALUE` in a simulation, so that error is not written down.
fn info(answers: &Answers) -> Map<String, Value> {
    answers
        .iter()
        .filter(|(_, answer)| *answer != Err(CL_INVALID_VALUE))
        .map(|(name, answer)| codec::write(*name, answer))
        .collect()
}

pub fn main(options: Options) -> Result<()> {
    let survey = options.subject.survey(Depth::Answers, &options.view.variables()?)?;
    let platform = |platform: &Platform| {
        let devices: Vec<_> = platform.devices.iter().map(|device| info(&device.answers)).collect();
        json!({"driver": platform.driver, "quirks": platform.quirks, "info": info(&platform.answers), "devices": devices})
    };
    let source = concat!("Recorded by clmux ", env!("CARGO_PKG_VERSION"));
    let platforms: Vec<_> = survey.platforms.iter().map(platform).collect();
    let snapshot = json!({"format": FORMAT, "version": VERSION, "source": source, "platforms": platforms});
    crate::output::print(crate::style::json(&snapshot)?)
}
