//! clmux: an OpenCL ICD loader. This crate is `libOpenCL.so.1`; `docs/architecture.md` is the tour.
//!
//! A module imports only those below it in this table, and a test keeps it so.
//!
//! | Module | Job |
//! |---|---|
//! | `entry` | The exports, start-up, and the wiring of all the rest |
//! | `observers` | Tracing, explanations, checks, injected errors and device time |
//! | `observe` | The pipeline that a watched call goes through, and the model of the program's objects |
//! | `route` | The router, its fast path, and layers |
//! | `registry` | The machine: drivers, platforms, and the user's selection |
//! | `driver` | Opens one driver, probes its platforms, vets its table |
//! | `supervisor` | What a process tells the command that it runs under |
//! | `log` | The loader's own messages |
//! | `sys` | All that differs by operating system |
#![allow(non_snake_case, reason = "the crate's name is the library's")]
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::print_stdout, clippy::print_stderr)]

#[macro_use]
extern crate clmux_api;

mod driver;
mod log;
mod registry;
mod supervisor;
mod sys;
#[macro_use]
mod route;
mod entry;
mod observe;
mod observers;

use clmux_api as api;
use clmux_config::{discovery, pattern, settings, text, verdict};
