//! What the tests and the benchmarks share: a machine of mock drivers, and a child process to use it from.
#![allow(unused)]

#[macro_use]
mod client;
mod child;
mod doctor;
mod machine;
mod mock;
mod real;
mod trace;
mod wine;

pub use api::{Function, constants::*, exported};
pub use child::*;
pub use client::*;
pub use clmux_api as api;
pub use doctor::*;
pub use machine::*;
pub use mock::*;
pub use real::*;
pub use trace::*;
pub use wine::*;
