//! The module that `clmux run` names in `LD_AUDIT`. The dynamic linker asks it about every library, so it
//! reaches a program however that finds its loader: by name, through an `RPATH`, renamed, or by a full path.
//!
//! It runs in every process under the command, in a namespace of its own, and needs no other library.
//! `build.rs` compiles it with `--cfg module`. Without that the crate exports nothing, and gives the library and
//! the command the `protocol`.
#![no_std]

extern crate alloc;

#[cfg(unix)]
mod bypass;
#[cfg(unix)]
mod environment;
#[cfg(unix)]
mod files;
#[cfg(unix)]
pub mod hooks;
#[cfg(unix)]
mod object;
pub mod protocol;
#[cfg(unix)]
mod static_tls;
#[cfg(unix)]
mod swap;
#[cfg(unix)]
mod system;

#[cfg(unix)]
pub use files::has_mark;
