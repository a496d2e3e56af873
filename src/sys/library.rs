//! Opens libraries. None is ever closed: its threads, handlers and objects may outlive any use we know of.

pub use super::os::library::*;

/// Only glibc can keep a library apart.
pub const CAN_ISOLATE: bool = cfg!(glibc);

/// How a library is kept apart from the rest of the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    None,
    /// It prefers its own symbols, and those of its dependencies, to the program's.
    Deep,
    /// It gets its own copy of every dependency.
    Namespace,
}
