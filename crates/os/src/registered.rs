//! What Windows says about drivers and layers, as it says it. Other systems say nothing.
//!
//! `clmux_config::discovery::registered` decides what follows from it.

use std::ffi::OsString;
use std::path::PathBuf;

/// Under `HKEY_LOCAL_MACHINE`.
pub const VENDORS: &str = r"SOFTWARE\Khronos\OpenCL\Vendors";
pub const LAYERS: &str = r"SOFTWARE\Khronos\OpenCL\Layers";

/// A value of one of those keys.
pub struct Value {
    pub library: OsString,
    /// `None` unless it is a `DWORD`.
    pub number: Option<u32>,
}

/// A node of the device tree.
#[derive(Default)]
pub struct Device {
    /// What its driver's key names.
    pub library: Option<OsString>,
    pub needs_restart: bool,
    /// Those of its children that are software components.
    pub components: Vec<Device>,
}

#[derive(Default)]
pub struct Drivers {
    /// Each adapter of the graphics kernel that names a library, with its identifier.
    pub adapters: Vec<(u64, OsString)>,
    /// Those identifiers in DXGI's order, which follows the user's choice of a GPU.
    pub preferred: Vec<u64>,
    pub displays: Vec<Device>,
    /// `OpenCLOn12.dll`, if its package is installed.
    pub package: Option<PathBuf>,
    pub vendors: Vec<Value>,
}

#[cfg(windows)]
pub use crate::windows::registry::{drivers, layers};

#[cfg(not(windows))]
pub fn drivers() -> Drivers {
    Drivers::default()
}

#[cfg(not(windows))]
pub fn layers() -> Vec<Value> {
    Vec::new()
}
