//! The built library and the command, tested from outside. Tests that need real drivers or other
//! programs are ignored by default; `ci/test` installs those and runs them.

#[macro_use]
#[path = "../support/mod.rs"]
mod support;

mod abi;
mod discovery;
mod drivers;
mod extensions;
mod guest;
mod layers;
mod real;
mod routing;
mod selection;
