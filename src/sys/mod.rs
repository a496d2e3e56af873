//! All that differs by operating system, and the few primitives that have to survive `fork` and exit.

pub mod allocator;
pub mod gate;
mod linux;
pub mod lock;
pub mod published;

pub use linux::*;
