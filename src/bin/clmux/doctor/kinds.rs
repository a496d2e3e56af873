//! Tells the kinds of loader apart.

use serde::Serialize;
use std::path::{Path, PathBuf};

/// Whose rules a loader follows when it looks for drivers.
#[derive(Clone, Copy, PartialEq)]
pub enum Rules {
    Clmux,
    OclIcd,
    Khronos,
    /// A tracer in front of a loader, or a driver that has the loader's name.
    Unknown,
}

/// A text that only one kind of loader has in its file, that kind's name, and its rules.
const MARKS: [(&str, &str, Rules); 5] = [
    ("The clmux project", "clmux", Rules::Clmux),
    ("OCL Icd free software", "ocl-icd", Rules::OclIcd),
    ("Khronos OpenCL ICD Loader", "Khronos", Rules::Khronos),
    ("CLIntercept", "Intercept Layer", Rules::Unknown),
    ("OCL_ICD_FILENAMES", "derived from Khronos", Rules::Khronos),
];

#[derive(Serialize)]
pub struct Loader {
    #[serde(serialize_with = "as_text")]
    pub path: PathBuf,
    pub kind: &'static str,
    #[serde(skip)]
    pub rules: Rules,
}

fn as_text<S: serde::Serializer>(path: &Path, out: S) -> Result<S::Ok, S::Error> {
    out.collect_str(&path.display())
}

impl Loader {
    pub fn at(path: PathBuf) -> Self {
        let bytes = std::fs::read(&path).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let mark = MARKS.iter().find(|mark| text.contains(mark.0));
        let (kind, rules) = mark.map_or(("unknown", Rules::Unknown), |mark| (mark.1, mark.2));
        let is_roundabout = path.components().any(|part| part == std::path::Component::ParentDir);
        let path = path.canonicalize().ok().filter(|_| is_roundabout).unwrap_or(path);
        Self { path, kind, rules }
    }
}
