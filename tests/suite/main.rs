//! The built library and the command, tested from outside. Tests that need real drivers or other
//! programs are ignored by default; `ci/test` installs those and runs them.

#[macro_use]
#[path = "../support/mod.rs"]
mod support;

mod abi;
mod check;
mod device_time;
mod discovery;
mod drivers;
mod extensions;
mod fail;
mod guest;
mod layers;
mod real;
mod routing;
mod selection;
mod trace_records;
mod trace_survival;
mod trace_views;
