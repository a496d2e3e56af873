//! What the user has asked for, and what became of it: settings, patterns, manifests and verdicts.
//!
//! The library and the command share all of this. Nothing here loads a library or calls OpenCL.
#![forbid(unsafe_code)]

pub mod discovery;
pub mod fail;
pub mod modes;
pub mod pattern;
pub mod settings;
pub mod text;
pub mod verdict;

use clmux_api as api;
