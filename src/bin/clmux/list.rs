//! `clmux list`: drivers, platforms, devices and layers, in the order that programs see.

use crate::probe::{Depth, Device, Platform, Subject, Survey, Verdict};
use crate::style::{self, faint, strong};
use crate::text::shown;
use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};
use std::process::ExitCode;

/// Show the drivers, platforms, devices and layers that programs see, in their order
///
/// Beside each device is the driver:index that chooses it in --devices. The exit status is 1 if there is no platform.
#[derive(Args)]
#[command(after_help = "Examples:
  clmux list
  clmux list --devices gpu
  clmux list -- python train.py
  clmux list --json | jq -r '.platforms[].devices[].name'")]
pub struct Options {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    view: crate::run::View,
}

/// The `1.2` in `OpenCL 1.2 AMD-APP` or `OpenCL C 1.2`.
fn number(version: &str) -> Option<&str> {
    version.split_whitespace().find(|word| word.starts_with(|c: char| c.is_ascii_digit()))
}

/// Says which version decides what, if they differ.
fn explanation(platform: &Platform, device: &Device) -> Option<String> {
    let (of_platform, of_device, of_c) =
        (number(&platform.version)?, number(&device.version)?, number(&device.opencl_c_version));
    let kernels = of_c
        .map(|of_c| format!(", and OpenCL C {of_c} decides the language of its kernels"))
        .unwrap_or_default();
    if of_platform != of_device {
        Some(format!(
            "The platform's {of_platform} is only what the driver as a whole offers: the device's {of_device} decides which calls work on it{kernels}."
        ))
    } else {
        let newer = if of_device >= "3" {
            " (CL_DEVICE_OPENCL_C_ALL_VERSIONS may list newer ones for -cl-std)"
        } else {
            ""
        };
        of_c.filter(|of_c| *of_c != of_device)
            .map(|_| format!("The device's {of_device} decides which calls work on it{kernels}{newer}."))
    }
}

fn skipped(verdict: &Verdict) -> String {
    format!(
        "{}: {}",
        shown(&verdict.name),
        shown(verdict.reason.as_deref().unwrap_or("hidden by CLMUX_DEVICES"))
    )
}

fn tree(survey: &Survey, doctor: &str) -> Vec<String> {
    let mut lines = Vec::new();
    let branches = |is_last| if is_last { ("`- ", "   ") } else { ("+- ", "|  ") };
    let mut index = 0;
    for platforms in survey.platforms.chunk_by(|a, b| a.driver == b.driver) {
        let verdict = survey
            .report
            .drivers
            .iter()
            .find(|verdict| verdict.is_loaded() && verdict.name == platforms[0].driver);
        lines.push(format!(
            "Driver {}  {}",
            strong(shown(&platforms[0].driver)),
            faint(shown(&verdict.map(Verdict::origin).unwrap_or_default()))
        ));
        for (position, platform) in platforms.iter().enumerate() {
            let (branch, stem) = branches(position + 1 == platforms.len());
            lines.push(format!("{branch}Platform {index}: {}", strong(shown(&platform.name))));
            lines.push(format!(
                "{stem}{}platform version  {}",
                branches(platform.devices.is_empty()).1,
                shown(&platform.version)
            ));
            if platform.devices.is_empty() {
                lines.push(format!("{stem}   {}", style::notable("no device")));
            }
            for (position, device) in platform.devices.iter().enumerate() {
                let (branch, twig) = branches(position + 1 == platform.devices.len());
                lines.push(format!(
                    "{stem}{branch}Device {position}: {} ({}){}",
                    strong(shown(&device.name)),
                    device.device_type,
                    device.selector.as_ref().map(|term| format!("  {}", shown(term))).unwrap_or_default()
                ));
                let facts =
                    [("device version   ", &device.version), ("OpenCL C version ", &device.opencl_c_version)];
                lines.extend(
                    facts
                        .iter()
                        .filter(|fact| !fact.1.is_empty())
                        .map(|(label, text)| format!("{stem}{twig}   {label} {}", shown(text))),
                );
                lines.extend(
                    explanation(platform, device)
                        .map(|text| format!("{stem}{twig}   {}", style::notable(shown(&text)))),
                );
            }
            index += 1;
        }
    }
    for layer in survey.report.layers.iter().rev().filter(|layer| layer.is_loaded()) {
        lines.push(format!(
            "Layer {}: {}  {}",
            strong(shown(&layer.name)),
            shown(&layer.provides.concat()),
            faint(shown(&layer.origin()))
        ));
    }
    let is_listed = |verdict: &&Verdict| {
        verdict.is_loaded() && survey.platforms.iter().any(|platform| platform.driver == verdict.name)
    };
    let unused = survey
        .report
        .drivers
        .iter()
        .filter(|verdict| !is_listed(verdict))
        .chain(survey.report.layers.iter().filter(|layer| !layer.is_loaded()));
    lines.extend(unused.map(|verdict| faint(format!("Not used: {}", skipped(verdict)))));
    if survey.platforms.is_empty() {
        lines.push(format!("No platform. `{doctor}` says why."));
    }
    lines
}

fn as_json(survey: &Survey) -> Value {
    let platform = |platform: &Platform| {
        let mut value = json!(platform);
        for (index, device) in platform.devices.iter().enumerate() {
            value["devices"][index]["note"] = json!(explanation(platform, device));
        }
        value
    };
    let layers: Vec<_> = survey.report.layers.iter().rev().collect();
    json!({"platforms": survey.platforms.iter().map(platform).collect::<Vec<_>>(), "drivers": survey.report.drivers, "layers": layers})
}

pub fn main(options: Options) -> Result<ExitCode> {
    let survey = options.subject.survey(Depth::List, &options.view.variables()?)?;
    crate::output::print(if options.json {
        style::json(&as_json(&survey))?
    } else {
        tree(&survey, &options.subject.doctor()).join("\n")
    })?;
    Ok(u8::from(survey.platforms.is_empty()).into())
}
