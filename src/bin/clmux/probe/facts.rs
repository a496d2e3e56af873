//! What a probe tells its parent: a line of JSON for each event.

use crate::opencl::KernelFailure;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

#[derive(Serialize, Deserialize)]
pub enum Event {
    /// The loader is open, and the drivers are about to be.
    Opened,
    /// `clGetPlatformIDs` has returned, with this error, and with these files in the process.
    Loaded {
        status: Option<i32>,
        files: BTreeSet<String>,
    },
    Report(Report),
    Platform(Platform),
    /// A kernel is about to run on the device of this name.
    Running(String),
    Kernel {
        platform: usize,
        device: usize,
        outcome: Result<(), KernelFailure>,
    },
    Done {
        caught_signals: Vec<i32>,
    },
}

/// The library's own account of start-up; `src/registry/report.rs` writes it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Report {
    pub folders: Vec<Folder>,
    pub drivers: Vec<Verdict>,
    pub layers: Vec<Verdict>,
    pub platform_drivers: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Folder {
    pub path: String,
    pub problem: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Verdict {
    pub name: String,
    pub manifest: Option<String>,
    pub variable: Option<String>,
    /// Where Windows has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub registered: Option<String>,
    /// As it is named, and the file that was opened for it.
    pub library: Option<String>,
    pub path: Option<String>,
    pub microseconds: u64,
    /// `loaded`, or a word from `Skip::code`.
    pub outcome: String,
    pub reason: Option<String>,
    pub provides: Vec<String>,
    pub remarks: Vec<String>,
}

impl Verdict {
    pub fn is_loaded(&self) -> bool {
        self.outcome == "loaded"
    }

    /// Whether it is the library that the program opens as its `libOpenCL`.
    #[cfg(unix)]
    pub fn is_programs_own(&self) -> bool {
        self.manifest.is_none() && self.variable.is_none() && self.registered.is_none()
    }

    /// Whether both are about the same manifest, or the same entry of a variable.
    pub fn has_source_of(&self, other: &Self) -> bool {
        (&self.manifest, &self.variable, &self.library) == (&other.manifest, &other.variable, &other.library)
    }

    /// Where it was named, and what it names.
    pub fn origin(&self) -> String {
        let (source, library) = (
            self.manifest.as_ref().or(self.variable.as_ref()).or(self.registered.as_ref()),
            self.path.as_ref().or(self.library.as_ref()),
        );
        source.into_iter().chain(library).map(String::as_str).collect::<Vec<_>>().join(" -> ")
    }
}

/// Each query's number, with its answer or its error.
pub type Answers = Vec<(u32, Result<Vec<u8>, i32>)>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Platform {
    /// Only clmux says which it is.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub driver: String,
    pub name: String,
    pub version: String,
    pub devices: Vec<Device>,
    /// For a snapshot, those of `snapshot::QUIRKS` that it has.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub quirks: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub answers: Answers,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Device {
    pub name: String,
    /// The `driver:index` that stands for it in `CLMUX_DEVICES`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,
    #[serde(rename = "type")]
    pub device_type: String,
    pub version: String,
    pub opencl_c_version: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub answers: Answers,
    /// Whether it is there and has a compiler, which a test kernel needs.
    pub can_build: bool,
    #[serde(skip)]
    pub kernel: Option<Result<(), KernelFailure>>,
}

impl Platform {
    pub fn working_devices(&self) -> usize {
        self.devices.iter().filter(|device| device.works()).count()
    }
}

impl Device {
    /// Whether it has run the test kernel correctly.
    pub fn works(&self) -> bool {
        self.kernel == Some(Ok(()))
    }
}
