//! clmux: an OpenCL ICD loader. This crate is `libOpenCL.so.1`; `docs/architecture.md` is the tour.
//!
//! | Module | Job |
//! |---|---|
//! | `api` | The API declared once: a row per function, and the names of constants |
//! | `settings` | Every variable declared once |
//! | `discovery` | Manifests and folders, to an ordered list of candidates |
//! | `driver` | Open one driver, probe its platforms, vet its table |
//! | `startup` | Runs those steps once, and leaves a `verdict` for each candidate |
//! | `dispatch` | Exports, fast path, router, hand-routed calls, layers |
//! | `observe` | Live objects, tracing, checks and injected errors |
//! | `os` | All that is Linux or glibc |
//! | `log`, `pattern`, `sort`, `text` | The loader's messages, globs, sorting and escaping |
#![allow(non_snake_case, reason = "the crate's name is the library's")]
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::print_stdout, clippy::print_stderr)]

#[macro_use]
mod api;
#[macro_use]
mod os;
mod discovery;
mod dispatch;
mod driver;
mod log;
mod observe;
mod pattern;
mod settings;
mod sort;
mod startup;
mod text;
mod verdict;
