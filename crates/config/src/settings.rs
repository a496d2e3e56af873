//! Every environment variable, declared once. A test holds `docs/variables.md` to this list.

use clmux_os::{LIST_SEPARATOR, os_string};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub struct Setting {
    pub name: &'static str,
    /// What may be written, as the message about a bad value says it.
    pub values: &'static str,
    pub help: &'static str,
}

macro_rules! settings {
    ($($name:ident: $values:literal, $help:literal;)*) => {
        $(pub static $name: Setting = Setting { name: stringify!($name), values: $values, help: $help };)*
        pub static ALL: &[&Setting] = &[$(&$name),*];
    };
}

settings! {
    CLMUX_LOG: "off, error, warn, info or debug", "Log what the loader found, loaded and skipped, and why";
    CLMUX_TRACE: "off, or one of calls (or 1), errors, json and timeline, or summary, or such a view and summary", "Trace calls, in these views";
    CLMUX_TRACE_FILE: "a path; %p is the process id", "Append the trace to this file, not to stderr";
    CLMUX_TRACE_ONLY: "function globs and driver names, with ! to exclude", "Trace only these calls";
    CLMUX_TRACE_DEVICE: "0 or 1", "Add each command's time on the device to the trace";
    CLMUX_RECORD: "a path; %p is the process id", "Record the calls and their data in this file";
    CLMUX_RECORD_DATA: "0 or 1", "With 0, record the calls alone";
    CLMUX_DRIVERS: "driver names or globs, with ! to drop", "Load only these drivers, in this order";
    CLMUX_DEVICES: "cpu, gpu, accelerator, custom, name globs or driver:index, with ! to drop", "Show only these devices, in this order";
    CLMUX_ISOLATE: "driver names or globs, each with an optional :namespace or :deep", "Open these drivers apart from the rest of the process";
    CLMUX_CHECK: "0, or a list of 1, deep, strict and !leaks", "Refuse misused objects and report leaks; deep also looks at memory and ordering; strict also fails the process";
    CLMUX_FAIL: "[driver:]function[@count]=error, such as clCreateBuffer@2=CL_OUT_OF_RESOURCES", "Make these calls fail without reaching the driver";
    CLMUX_PROGRAMS: "a folder", "Write each program's source, options and build logs here, and build the edited ones";
    CLMUX_BUILD_OPTIONS: "options for the OpenCL compiler", "Append these to every build";
    OCL_ICD_VENDORS: "folders, .icd files or libraries, joined by :", "Use these in place of all default folders";
    OPENCL_VENDOR_PATH: "folders, joined by :", "Use these in place of the system's folders";
    OCL_ICD_FILENAMES: "libraries, joined by :", "Load these drivers too, and list them first";
    OCL_ICD_PLATFORM_SORT: "devices or none", "Order platforms by their devices (the default), or as found";
    OCL_ICD_DEFAULT_PLATFORM: "a platform's position, from 0", "The platform that NULL stands for";
    OCL_ICD_ASSUME_ICD_EXTENSION: "any value", "Do not ask platforms for their extensions at start-up";
    OCL_ICD_ENABLE_TRACE: "0 or 1", "The same as CLMUX_LOG=info";
    OCL_ICD_DEBUG: "a sum of 1, 2, 4 and 8", "1, 2 and 8 set CLMUX_LOG to warn, info and debug; 4 sets CLMUX_TRACE=calls";
    OCL_ICD_FORCE_LEGACY_TERMINATION: "0 or 1", "Start layers with clInitLayer, and never call clDeinitLayer";
    OCL_ICD_DISABLE_DYNAMIC_LIBRARY_UNLOADING: "0 or 1", "Always in force: no driver or layer is ever unloaded";
    OPENCL_LAYERS: "libraries, joined by :", "Load these layers; the last one sees a call first";
    OPENCL_LAYER_PATH: "folders, joined by :", "Look for .lay files here, not in /etc/OpenCL/layers";
}

static IS_TRUSTED: AtomicBool = AtomicBool::new(false);

/// Lets the environment count. A process that has more rights than its caller (set-id or capabilities) never calls this.
pub fn trust_environment() {
    IS_TRUSTED.store(true, Relaxed);
}

/// What still counts in an elevated process on Windows, which is how many people work. None loads code or names a file.
static HARMLESS: &[&Setting] = &[
    &CLMUX_LOG,
    &CLMUX_TRACE,
    &CLMUX_TRACE_ONLY,
    &CLMUX_TRACE_DEVICE,
    &CLMUX_DRIVERS,
    &CLMUX_DEVICES,
    &CLMUX_CHECK,
    &CLMUX_FAIL,
    &OCL_ICD_PLATFORM_SORT,
    &OCL_ICD_DEFAULT_PLATFORM,
    &OCL_ICD_ENABLE_TRACE,
    &OCL_ICD_FORCE_LEGACY_TERMINATION,
];

/// Whether variables and per-user folders are to be ignored.
pub fn is_privileged() -> bool {
    !IS_TRUSTED.load(Relaxed)
}

/// The words for on and off, as people write them.
pub fn switch(word: &str) -> Option<bool> {
    match word {
        "1" | "t" | "true" | "on" | "yes" => Some(true),
        "0" | "f" | "false" | "off" | "no" => Some(false),
        _ => None,
    }
}

/// A value of `CLMUX_TRACE_FILE`, safe from a later change of folder.
pub fn absolute_pattern(pattern: PathBuf) -> PathBuf {
    literal_pattern(&std::env::current_dir().unwrap_or_default()).join(pattern)
}

/// The pattern that stands for exactly this path.
pub fn literal_pattern(path: &Path) -> PathBuf {
    let parts: Vec<&[u8]> = path.as_os_str().as_encoded_bytes().split(|byte| *byte == b'%').collect();
    os_string(&parts.join(&b"%%"[..])).into()
}

/// Replaces `%p` by the process id, and `%%` by `%`.
pub fn expand_pattern(pattern: &Path, process: u32) -> PathBuf {
    let (mut path, mut rest) = (Vec::new(), pattern.as_os_str().as_encoded_bytes());
    loop {
        rest = match rest {
            [b'%', b'p', rest @ ..] => {
                path.extend(process.to_string().bytes());
                rest
            }
            [b'%', byte @ b'%', rest @ ..] | [byte, rest @ ..] => {
                path.push(*byte);
                rest
            }
            [] => return os_string(&path).into(),
        };
    }
}

impl Setting {
    /// Whether this process ignores it.
    pub fn is_barred(&self) -> bool {
        is_privileged() && !(cfg!(windows) && HARMLESS.iter().any(|harmless| harmless.name == self.name))
    }

    /// The value, less the blanks around it. Empty is unset.
    pub fn raw(&self) -> Option<OsString> {
        let value = std::env::var_os(self.name).filter(|_| !self.is_barred())?;
        Some(os_string(value.as_encoded_bytes().trim_ascii())).filter(|value| !value.is_empty())
    }

    pub fn text(&self) -> Option<String> {
        Some(self.raw()?.to_string_lossy().into_owned())
    }

    /// The entries of a list of paths. A value that names an existing file is one entry, whatever is in it.
    pub fn paths(&self) -> Option<Vec<OsString>> {
        let value = self.raw()?;
        if Path::new(&value).exists() {
            return Some(vec![value]);
        }
        let entries =
            value.as_encoded_bytes().split(|byte| *byte == LIST_SEPARATOR as u8).map(<[u8]>::trim_ascii);
        let entries: Vec<_> = entries.filter(|entry| !entry.is_empty()).map(os_string).collect();
        Some(entries).filter(|entries| !entries.is_empty())
    }

    /// Whether one of the other loaders' switches is on. They take any unknown word for off.
    pub fn is_on(&self) -> bool {
        self.text().and_then(|value| switch(&value.to_ascii_lowercase())) == Some(true)
    }
}
