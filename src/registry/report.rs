//! The verdicts as JSON, for the `clmux` command. Both come from one build, so the form is private.

use super::{HISTORY, machine};
use crate::discovery::Source;
use crate::text::{Json, list};
use crate::verdict::Verdict;
use std::ffi::OsStr;

fn string(text: &(impl AsRef<OsStr> + ?Sized)) -> String {
    Json(text.as_ref().as_encoded_bytes()).to_string()
}

fn optional(text: Option<impl AsRef<OsStr>>) -> String {
    text.map_or("null".into(), |text| string(&text))
}

fn verdict(verdict: &Verdict) -> String {
    let (manifest, variable, registered) = match &verdict.candidate.source {
        Source::Manifest(path) => (Some(path), None, None),
        Source::Variable(variable) => (None, Some(variable), None),
        Source::Registered(place) => (None, None, Some(place)),
        Source::Program => (None, None, None),
    };
    let skip = verdict.outcome.as_ref().err();
    format!(
        r#"{{"name":{},"manifest":{},"variable":{},"registered":{},"library":{},"path":{},"microseconds":{},"outcome":"{}","reason":{},"provides":[{}],"remarks":[{}]}}"#,
        string(&verdict.candidate.name),
        optional(manifest),
        optional(variable),
        optional(registered),
        optional(verdict.candidate.library.as_ref()),
        optional(verdict.path.as_ref()),
        verdict.time.as_micros(),
        skip.map_or("loaded", |skip| skip.code()),
        optional(skip.map(ToString::to_string)),
        list(verdict.outcome.iter().flatten().map(|name| Json(name))),
        list(verdict.remarks.iter().map(string)),
    )
}

/// `None` until start-up has finished.
pub fn json() -> Option<String> {
    let history = HISTORY.get()?;
    let folders = history.folders.iter();
    let folders = folders.map(|folder| {
        format!(r#"{{"path":{},"problem":{}}}"#, string(&folder.path), optional(folder.problem.as_ref()))
    });
    Some(format!(
        r#"{{"folders":[{}],"drivers":[{}],"layers":[{}],"platform_drivers":[{}]}}"#,
        list(folders),
        list(history.drivers.iter().map(verdict)),
        list(history.layers.iter().map(verdict)),
        list(machine().platforms.iter().map(|platform| string(&platform.driver.name))),
    ))
}

/// This makes every driver start its devices, so it is no part of the report.
pub fn device_indexes() -> String {
    let devices = super::selection::all_devices(&machine().loaded);
    format!("{{{}}}", list(devices.iter().map(|device| format!(r#""{}":{}"#, device.handle, device.index))))
}
