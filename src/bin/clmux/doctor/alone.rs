//! One driver, by itself.

use super::Doctor;
use super::findings::{Finding, Patient};
use super::opening::{self, switch_off};
use crate::known::{KNOWN, Known};
use crate::probe::{Depth, Sight, Verdict};
use crate::run::Variables;
use crate::style::quoted;
use crate::{libraries, pattern, settings};
use anyhow::Result;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A start that takes longer than this is worth a remark: every OpenCL program pays for it.
const SLOW_MICROSECONDS: u64 = 1_000_000;

pub fn device_names(sight: &Sight) -> Vec<String> {
    sight
        .platforms
        .iter()
        .flat_map(|platform| &platform.devices)
        .map(|device| format!("\"{}\"", device.name))
        .collect()
}

/// The device nodes of a known driver's hardware that this user cannot open.
fn closed_nodes(known: &Known) -> Vec<PathBuf> {
    let matching = |glob: &&str| {
        let glob = Path::new("/dev").join(glob);
        let name = glob.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let entries =
            glob.parent().and_then(|folder| std::fs::read_dir(folder).ok()).into_iter().flatten().flatten();
        entries
            .filter(move |entry| pattern::matches(&name, &entry.file_name().to_string_lossy()))
            .map(|entry| entry.path())
    };
    let is_its_hardware = |node: &PathBuf| {
        let vendor = std::fs::read_to_string(
            Path::new("/sys/class/drm").join(node.file_name().unwrap_or_default()).join("device/vendor"),
        );
        known.pci_vendor.zip(vendor.ok()).is_none_or(|(wanted, vendor)| vendor.trim() == wanted)
    };
    let is_closed = |node: &PathBuf| {
        let path = std::ffi::CString::new(node.as_os_str().as_encoded_bytes()).unwrap_or_default();
        // SAFETY: the path is a C string. Opening the node would wake the hardware, so only the rights are asked.
        unsafe { libc::access(path.as_ptr(), libc::R_OK | libc::W_OK) != 0 }
    };
    known.nodes.iter().flat_map(matching).filter(is_its_hardware).filter(is_closed).collect()
}

fn closed_node(node: &Path) -> Finding {
    let is_open_to_group = node.metadata().is_ok_and(|node| node.mode() & 0o060 == 0o060 && node.gid() != 0);
    let node_word = quoted(node);
    let fix = if is_open_to_group {
        format!("sudo usermod -aG \"$(stat -c %G {node_word})\" \"$USER\"   # then log in again")
    } else {
        format!("sudo setfacl -m \"u:$USER:rw\" {node_word}")
    };
    Finding::problem(
        "device-node",
        format!("the driver shows no device, and you may not open {}", node.display()),
    )
    .fixed_by(fix)
}

impl Doctor {
    /// Why a driver that works shows no device.
    fn without_device(&self, verdict: &Verdict) -> Result<Finding> {
        let known = verdict.library.as_deref().and_then(Known::of_library);
        if let Some(node) = known.and_then(|known| closed_nodes(known).into_iter().next()) {
            return Ok(closed_node(&node));
        }
        for (variable, value) in known.map_or(&[][..], |known| known.switches) {
            let devices =
                device_names(&self.look(Depth::List, &[&verdict.name], vec![(variable, value.into())])?);
            if !devices.is_empty() {
                let message = format!(
                    "the driver shows a device only if {variable} is set; with it, there is {}",
                    devices.join(", ")
                );
                return Ok(
                    Finding::remark("needs-variable", message).fixed_by(format!("export {variable}={value}"))
                );
            }
        }
        let detail = verdict.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
        Ok(Finding::remark(
            "no-hardware",
            format!("the driver loads, but finds none of its hardware here{detail}"),
        ))
    }

    pub(super) fn examine(&self, listed: Verdict) -> Result<Patient> {
        self.progress(&format!("Trying {}...", listed.name));
        let sight = self.look(Depth::Kernels, &[&listed.name], Variables::new())?;
        let is_it =
            |verdict: &&Verdict| (&verdict.name, &verdict.manifest) == (&listed.name, &listed.manifest);
        let verdict = sight.report.drivers.iter().find(is_it).cloned().unwrap_or(Verdict {
            outcome: "died".into(),
            reason: None,
            ..listed.clone()
        });

        let mut findings = Vec::new();
        for (platform, device) in sight
            .platforms
            .iter()
            .flat_map(|platform| platform.devices.iter().map(move |device| (platform, device)))
        {
            let name = format!("\"{}\" on \"{}\"", device.name, platform.name);
            findings.extend(match &device.kernel {
                Some(Ok(())) => Some(Finding::ok("kernel", format!("{name} runs a kernel correctly"))),
                Some(Err((cause, log))) => Some(
                    Finding::problem("kernel", format!("{name} fails a test kernel: {cause}"))
                        .with_details(log)
                        .fixed_by(switch_off(&verdict)),
                ),
                None => (!device.can_build).then(|| {
                    Finding::remark(
                        "not-tested",
                        format!("{name} is unavailable or has no compiler, so no kernel was tried"),
                    )
                }),
            });
        }
        match (&sight.death, verdict.outcome.as_str()) {
            (Some(death), _) => {
                let finding = Finding::problem(
                    if death.is_hang { "hang" } else { "crash" },
                    format!("the driver {}, and will do that to any program", death.text),
                );
                findings.push(finding.with_details(&sight.output).fixed_by(switch_off(&verdict)));
            }
            (None, "loaded" | "no-platform") if findings.is_empty() => {
                findings.push(self.without_device(&verdict)?)
            }
            (None, "loaded") => {}
            (None, _) => findings.push(opening::explain(&verdict)),
        }
        findings.extend(verdict.remarks.iter().map(|remark| Finding::remark("loader-remark", remark)));
        if verdict.microseconds > SLOW_MICROSECONDS {
            let message = format!(
                "the driver takes {:.1} s to start, which every OpenCL program waits for",
                verdict.microseconds as f64 / 1e6
            );
            findings.push(Finding::remark("slow-start", message).fixed_by(switch_off(&verdict)));
        }
        let platforms = if sight.death.is_some() { Vec::new() } else { sight.platforms };
        Ok(Patient { verdict, platforms, findings })
    }

    /// The known drivers that are installed, have a device and have no manifest.
    pub(super) fn unregistered(&self, drivers: &[Patient]) -> Result<Vec<Finding>> {
        let registered: Vec<PathBuf> =
            drivers.iter().filter_map(|driver| libraries::find(driver.verdict.library.as_ref()?)).collect();
        let is_mentioned = |known: &Known| {
            drivers.iter().any(|driver| driver.verdict.name == known.name && !driver.verdict.is_loaded())
        };
        let installed = KNOWN
            .iter()
            .filter(|known| !is_mentioned(known))
            .filter_map(|known| Some((known, known.installed()?)));
        let strays = installed
            .filter(|(_, library)| libraries::find(library).is_some_and(|path| !registered.contains(&path)))
            .collect();
        let findings = Self::each(strays, |(known, library): (&Known, String)| {
            self.progress(&format!("Trying {library}..."));
            let only = [
                (settings::OCL_ICD_VENDORS.name, library.as_str()),
                (settings::OCL_ICD_FILENAMES.name, ""),
                (settings::CLMUX_DRIVERS.name, ""),
            ];
            let sight = self.look(Depth::List, &[], only.map(|(name, value)| (name, value.into())).into())?;
            let devices = device_names(&sight).join(", ");
            let is_taken = drivers.iter().any(|driver| driver.verdict.name == known.name);
            let name = if is_taken { format!("{}-system", known.name) } else { known.name.into() };
            let message = format!(
                "the {} driver ({library}) is installed, but has no manifest, so programs do not see",
                known.name
            );
            Ok(match closed_nodes(known).first() {
                _ if sight.death.is_some() => None,
                _ if !devices.is_empty() => Some(format!("{message} {devices}")),
                Some(node) => Some(format!("{message} it; nor may you open {}", node.display())),
                None => None,
            }
            .map(|message| {
                Finding::remark("unregistered", message).fixed_by(opening::register(&name, &library))
            }))
        });
        Ok(findings?.into_iter().flatten().collect())
    }
}

/// Each driver was tried alone, so the library could not tell which are one and the same.
pub fn mark_duplicates(drivers: &mut [Patient]) {
    let mut first = std::collections::HashMap::new();
    for driver in drivers {
        let Some(file) = driver.verdict.path.as_ref().and_then(|path| std::fs::metadata(path).ok()) else {
            continue;
        };
        let name = first.entry((file.dev(), file.ino())).or_insert_with(|| driver.verdict.name.clone());
        if *name != driver.verdict.name {
            let message = format!(
                "a duplicate of {name}: it names the same library, which clmux lists once and ocl-icd twice"
            );
            (driver.findings, driver.platforms) = (
                vec![Finding::remark("duplicate", message).fixed_by(switch_off(&driver.verdict))],
                Vec::new(),
            );
            driver.verdict.outcome = "duplicate".into();
        }
    }
}
