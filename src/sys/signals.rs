//! What an observer hears before a crash or the user ends the process.

pub use super::os::signals::*;
use super::published::Published;

/// Learns whether the signal is a crash, whether it is an abort, and whether it is sure to end the process. It must not call `malloc`.
pub type Hook = fn(bool, bool, bool);

pub static HOOK: Published<Hook> = Published::none();
