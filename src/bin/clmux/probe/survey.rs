//! All that one probe found, gathered from its events.

use super::{Device, Event, Platform, Report};
use crate::system::{ending, signal_name};
use std::collections::BTreeSet;
use std::process::ExitStatus;
use std::time::Duration;

/// How a probe ended, if not by itself.
pub struct Death {
    pub is_hang: bool,
    /// Such as "crashed with SIGSEGV while listing devices".
    pub text: String,
}

#[derive(Default)]
pub struct Survey {
    pub has_opened_loader: bool,
    /// The error of `clGetPlatformIDs`.
    pub status: Option<i32>,
    /// Only clmux gives one.
    pub report: Report,
    pub platforms: Vec<Platform>,
    /// The signals for which the drivers set a handler.
    pub caught_signals: Vec<String>,
    pub death: Option<Death>,
    /// The end of what the loader and the drivers printed.
    pub output: String,
    files: BTreeSet<String>,
    /// What the probe is doing.
    step: Option<String>,
}

impl Survey {
    /// Takes in an event, and says whether more are to come.
    pub(super) fn add(&mut self, event: Event) -> bool {
        match event {
            Event::Opened => (self.has_opened_loader, self.step) = (true, Some("loading".into())),
            Event::Loaded { status, files } => {
                (self.status, self.files, self.step) = (status, files, Some("listing devices".into()))
            }
            Event::Report(report) => self.report = report,
            Event::Platform(platform) => self.platforms.push(platform),
            Event::Running(device) => self.step = Some(format!("running a kernel on \"{device}\"")),
            Event::Kernel { platform, device, outcome } => {
                self.platforms[platform].devices[device].kernel = Some(outcome)
            }
            Event::Done { caught_signals } => {
                self.caught_signals = caught_signals.into_iter().map(signal_name).collect();
                return false;
            }
        }
        true
    }

    fn die(&mut self, is_hang: bool, how: String) {
        let text = format!("{how} while {}", self.step.as_deref().unwrap_or("starting"));
        self.death = Some(Death { is_hang, text });
    }

    pub(super) fn hung(&mut self, limit: Duration) {
        self.die(true, format!("hung for {} s", limit.as_secs()));
    }

    pub(super) fn ended_early(&mut self, status: ExitStatus) {
        self.die(false, ending(status));
    }

    pub fn devices(&self) -> impl Iterator<Item = &Device> {
        self.platforms.iter().flat_map(|platform| &platform.devices)
    }

    /// Whether this library was in the process once the drivers had loaded.
    #[cfg(unix)]
    pub fn has_loaded(&self, library: &std::path::Path) -> bool {
        library.canonicalize().is_ok_and(|real| self.files.contains(&*real.to_string_lossy()))
    }

    /// The output less clmux's own lines.
    pub fn printed_by_drivers(&self) -> String {
        self.output.split_inclusive('\n').filter(|line| !line.starts_with("clmux: ")).collect()
    }
}
