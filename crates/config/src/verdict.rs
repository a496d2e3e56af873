//! What became of each driver and layer, as data. The log, `clmux list` and `clmux doctor` all print these.

use crate::api::StatusText;
use crate::discovery::manifest::Problem;
use crate::discovery::{Candidate, Source};
use crate::text::{Milliseconds, Shown, shown};
use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

/// Why something is not used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Skip {
    Manifest(Problem),
    /// By this file of the same name.
    Replaced(PathBuf),
    ForeignOwner(u32),
    /// By this value in the registry.
    Disabled(u32),
    Deselected,
    /// With the dynamic linker's message.
    CannotOpen(Vec<u8>),
    /// Of the driver or layer with this name.
    Duplicate(String),
    Loader,
    Lacks(&'static str),
    /// The driver works but finds no hardware, and says so with this status.
    NoPlatform(i32),
    Failed(&'static str, i32),
    Invalid(&'static str),
}

impl Skip {
    /// A stable word for programs to match on.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Manifest(Problem::Empty) | Self::Disabled(_) => "off",
            Self::Manifest(Problem::Unreadable(_)) => "unreadable",
            Self::Manifest(_) => "bad-manifest",
            Self::Replaced(_) => "replaced",
            Self::ForeignOwner(_) => "foreign-owner",
            Self::Deselected => "deselected",
            Self::CannotOpen(_) => "cannot-open",
            Self::Duplicate(_) => "duplicate",
            Self::Loader => "loader",
            Self::Lacks(_) => "not-a-driver",
            Self::NoPlatform(_) => "no-platform",
            Self::Failed(..) | Self::Invalid(_) => "failed",
        }
    }

    /// Whether it is something that the user may want to mend.
    pub fn is_fault(&self) -> bool {
        use Skip::*;
        !matches!(
            self,
            Manifest(Problem::Empty) | Replaced(_) | Disabled(_) | Deselected | Duplicate(_) | NoPlatform(_)
        )
    }
}

impl fmt::Display for Skip {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Manifest(problem) => problem.fmt(out),
            Self::Replaced(path) => write!(out, "replaced by {}", shown(path)),
            Self::ForeignOwner(user) => {
                write!(out, "the file or its folder is owned by another user (uid {user})")
            }
            Self::Disabled(value) => write!(out, "switched off: its value in the registry is {value}, not 0"),
            Self::Deselected => write!(out, "not selected by CLMUX_DRIVERS"),
            Self::CannotOpen(message) => write!(
                out,
                "{} failed: {}",
                if cfg!(windows) { "LoadLibrary" } else { "dlopen" },
                Shown(message)
            ),
            Self::Duplicate(name) => write!(out, "the same library as {name}"),
            Self::Loader => write!(out, "an OpenCL loader, not a driver"),
            Self::Lacks(function) => write!(out, "the library has no {function}"),
            Self::NoPlatform(status) => {
                write!(out, "no platform: clIcdGetPlatformIDsKHR returned {}", StatusText(*status))
            }
            Self::Failed(step, status) => write!(out, "{step} returned {}", StatusText(*status)),
            Self::Invalid(reason) => reason.fmt(out),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Verdict {
    pub candidate: Candidate,
    /// The file that the dynamic linker opened.
    pub path: Option<OsString>,
    /// What opening it, probing it and counting its devices have taken.
    pub time: Duration,
    /// The names of a driver's platforms, or a layer's own name.
    pub outcome: Result<Vec<Vec<u8>>, Skip>,
    pub remarks: Vec<String>,
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.candidate.source {
            Source::Manifest(path) => write!(out, "{}: {}", self.candidate.name, shown(path))?,
            Source::Variable(place) | Source::Registered(place) => {
                write!(out, "{}: {place}", self.candidate.name)?
            }
            Source::Program => write!(out, "{}: the program's own library", self.candidate.name)?,
        }
        if let Some(library) = &self.candidate.library {
            write!(out, " -> {}", shown(library))?;
        }
        if let Some(path) = self.path.as_ref().filter(|path| Some(*path) != self.candidate.library.as_ref()) {
            write!(out, " = {}", shown(path))?;
        }
        write!(out, " ({}): ", Milliseconds(self.time))?;
        match &self.outcome {
            Ok(names) => write!(
                out,
                "loaded {}",
                crate::text::list(names.iter().map(|name| format!("\"{}\"", Shown(name))))
            )?,
            Err(skip) => write!(out, "skipped: {skip}")?,
        }
        self.remarks.iter().try_for_each(|remark| write!(out, "; {remark}"))
    }
}
