//! What the doctor finds, and how it is printed. The JSON has the same members as these structs.

use crate::probe::{Folder, Platform, Verdict};
use crate::style::{self, faint, strong};
use crate::text::shown;
use serde::Serialize;
use std::collections::BTreeMap;
use std::fmt;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    Remark,
    Problem,
}

#[derive(Clone, Serialize)]
pub struct Finding {
    pub level: Level,
    /// A stable word for programs to match on.
    pub kind: &'static str,
    pub message: String,
    /// A build log, or what a driver printed.
    pub details: Option<String>,
    /// A shell command.
    pub fix: Option<String>,
}

impl Finding {
    pub fn problem(kind: &'static str, message: impl Into<String>) -> Self {
        Self { level: Level::Problem, kind, message: message.into(), details: None, fix: None }
    }

    pub fn remark(kind: &'static str, message: impl Into<String>) -> Self {
        Self { level: Level::Remark, ..Self::problem(kind, message) }
    }

    pub fn ok(kind: &'static str, message: impl Into<String>) -> Self {
        Self { level: Level::Ok, ..Self::problem(kind, message) }
    }

    pub fn fixed_by(self, command: impl Into<String>) -> Self {
        Self { fix: Some(command.into()), ..self }
    }

    pub fn with_details(self, details: &str) -> Self {
        Self { details: Some(details.trim_end().to_string()).filter(|details| !details.is_empty()), ..self }
    }
}

/// A manifest, or a library named in a variable.
#[derive(Serialize)]
pub struct Patient {
    #[serde(flatten)]
    pub verdict: Verdict,
    pub platforms: Vec<Platform>,
    pub findings: Vec<Finding>,
}

impl Patient {
    /// One that does not load, for the reason that `explain` gives.
    pub fn new(verdict: Verdict, explain: fn(&Verdict) -> Finding) -> Self {
        Self { findings: vec![explain(&verdict)], verdict, platforms: Vec::new() }
    }

    pub fn has_working_device(&self) -> bool {
        self.platforms
            .iter()
            .flat_map(|platform| &platform.devices)
            .any(|device| device.kernel == Some(Ok(())))
    }
}

#[derive(Serialize)]
pub struct Loader {
    pub path: String,
    pub kind: &'static str,
}

#[derive(Serialize)]
pub struct Diagnosis {
    pub healthy: bool,
    /// The one that programs get, then those that it shadows.
    pub loaders: Vec<Loader>,
    pub folders: Vec<Folder>,
    pub variables: BTreeMap<String, String>,
    pub drivers: Vec<Patient>,
    /// What is not about one manifest.
    pub findings: Vec<Finding>,
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let level = match self.level {
            Level::Ok => style::good("ok     "),
            Level::Remark => style::notable("remark "),
            Level::Problem => style::bad("PROBLEM"),
        };
        writeln!(out, "  {level} {}", shown(&self.message))?;
        self.details
            .iter()
            .flat_map(|details| details.lines())
            .try_for_each(|line| writeln!(out, "          | {}", shown(line)))?;
        self.fix.iter().try_for_each(|fix| writeln!(out, "          fix: {}", strong(shown(fix))))
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "{}", strong("Loader"))?;
        for (index, loader) in self.loaders.iter().enumerate() {
            writeln!(
                out,
                "  {} {} ({})",
                if index == 0 { "programs get" } else { "it shadows  " },
                shown(&loader.path),
                loader.kind
            )?;
        }
        if self.loaders.is_empty() {
            writeln!(out, "  none installed")?;
        }
        writeln!(out, "{}", strong("Folders searched"))?;
        for folder in &self.folders {
            writeln!(
                out,
                "  {} {}",
                shown(&folder.path),
                faint(shown(folder.problem.as_deref().unwrap_or_default()))
            )?;
        }
        writeln!(
            out,
            "{}{}",
            strong("Variables in effect"),
            if self.variables.is_empty() { "\n  none" } else { "" }
        )?;
        self.variables
            .iter()
            .try_for_each(|(name, value)| writeln!(out, "  {}={}", shown(name), shown(value)))?;
        for driver in &self.drivers {
            writeln!(
                out,
                "\n{}  {}",
                strong(shown(&driver.verdict.name)),
                faint(shown(&driver.verdict.origin()))
            )?;
            driver.findings.iter().try_for_each(|finding| finding.fmt(out))?;
        }
        if !self.findings.is_empty() {
            writeln!(out, "\n{}", strong("The whole machine"))?;
            self.findings.iter().try_for_each(|finding| finding.fmt(out))?;
        }
        write!(
            out,
            "\n{}",
            if self.healthy {
                style::good("A device works, and nothing is broken.")
            } else {
                style::bad("Something needs fixing: see each PROBLEM above.")
            }
        )
    }
}
