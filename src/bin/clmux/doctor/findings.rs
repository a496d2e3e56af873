//! What the doctor finds, and how it is printed. The JSON has the same members as these structs.

use super::kinds::Loader;
use crate::probe::{Death, Folder, Platform, Survey, Verdict};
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

    pub fn death(death: &Death, message: String) -> Self {
        Self::problem(if death.is_hang { "hang" } else { "crash" }, message)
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
pub struct Driver {
    #[serde(flatten)]
    pub verdict: Verdict,
    /// What it has by itself under clmux.
    pub platforms: Vec<Platform>,
    pub findings: Vec<Finding>,
    /// Whether it crashes or hangs programs.
    #[serde(skip)]
    pub is_fatal: bool,
    /// Whether it fails under the programs' loader, though not under clmux.
    #[serde(skip)]
    pub is_lost: bool,
}

impl Driver {
    pub fn new(findings: Vec<Finding>, verdict: Verdict, platforms: Vec<Platform>) -> Self {
        Self { verdict, platforms, findings, is_fatal: false, is_lost: false }
    }

    /// Whether programs load it and live. One that has no hardware is loaded all the same.
    pub fn is_usable(&self) -> bool {
        !self.is_fatal
            && !self.is_lost
            && (self.verdict.outcome == "no-platform" || !self.platforms.is_empty())
    }

    pub fn has_problem(&self) -> bool {
        self.findings.iter().any(|finding| finding.level == Level::Problem)
    }

    pub fn has_working_device(&self) -> bool {
        self.platforms.iter().any(|platform| platform.working_devices() > 0)
    }
}

#[derive(Serialize)]
pub struct Searched {
    #[serde(flatten)]
    pub folder: Folder,
    /// Whether the loader that programs get passes it over.
    pub only_clmux: bool,
}

#[derive(Serialize)]
pub struct Diagnosis {
    pub healthy: bool,
    /// The one that programs get, then those that it shadows.
    pub loaders: Vec<Loader>,
    pub folders: Vec<Searched>,
    pub variables: BTreeMap<String, String>,
    /// What programs get, in their order.
    pub platforms: Vec<Platform>,
    /// Or how they end.
    pub failure: Option<String>,
    pub drivers: Vec<Driver>,
    /// What is not about one manifest.
    pub findings: Vec<Finding>,
}

impl Diagnosis {
    /// `seen` is what programs get.
    pub fn new(
        loaders: Vec<Loader>,
        folders: Vec<Searched>,
        variables: BTreeMap<String, String>,
        seen: Survey,
        drivers: Vec<Driver>,
        findings: Vec<Finding>,
    ) -> Self {
        let healthy = !drivers.iter().any(Driver::has_problem)
            && findings.iter().all(|finding| finding.level != Level::Problem);
        let platforms = if seen.death.is_some() { Vec::new() } else { seen.platforms };
        Self {
            healthy,
            loaders,
            folders,
            variables,
            platforms,
            failure: seen.death.map(|death| death.text),
            drivers,
            findings,
        }
    }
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
        for Searched { folder, only_clmux } in &self.folders {
            let notes =
                only_clmux.then_some("only by `clmux run`").into_iter().chain(folder.problem.as_deref());
            let notes: String = notes.map(|note| format!("  ({})", shown(note))).collect();
            writeln!(out, "  {}{}", shown(&folder.path), faint(notes))?;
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
        writeln!(out, "{}", strong("Platforms that programs get"))?;
        for platform in &self.platforms {
            let devices = match platform.devices.len() {
                1 => "1 device".into(),
                count => format!("{count} devices"),
            };
            writeln!(out, "  {} ({devices})", shown(&platform.name))?;
        }
        match &self.failure {
            Some(failure) => writeln!(out, "  none: a test program {}", shown(failure))?,
            None if self.platforms.is_empty() => writeln!(out, "  none")?,
            None => {}
        }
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
