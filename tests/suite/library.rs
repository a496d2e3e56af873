//! The part of the suite that tests the library alone, for the systems that `ci/cross.sh` builds for.
//!
//! That script builds the library and the mock, and names them in `CLMUX_LIBRARY` and `CLMUX_MOCK`.

#[macro_use]
#[path = "../support/mod.rs"]
mod support;

mod abi;
mod check;
mod check_certainty;
mod check_memory;
mod device_time;
mod discovery;
mod drivers;
mod extensions;
mod fail;
mod guest;
mod layers;
mod routing;
mod selection;
mod trace_records;
mod trace_signals;
mod trace_survival;
mod trace_views;
mod watching;
