//! What all observers stand on. None of it runs unless a variable switches an observer on.
//!
//! | Module | Job |
//! |---|---|
//! | `pipeline` | The `Observer` trait, and the life cycle of a call |
//! | `call`, `changes` | One call as safe values, and the ways in which an observer may change it |
//! | `host` | Where the program's data lies in the host's memory |
//! | `live`, `commands` | The calls that an observer makes for itself |
//! | `padded`, `scan` | Memory with guards, and the kernel that looks at them |
//! | `model` | The program's objects |
//! | `stack`, `thread` | Who made a call, and what is kept for each thread |

pub mod call;
pub mod changes;
mod commands;
pub mod host;
pub mod live;
pub mod model;
pub mod padded;
pub mod pipeline;
mod plan;
pub mod scan;
pub mod stack;
pub mod thread;

pub use call::Call;
pub use pipeline::{End, Event, Interest, Needs, Observer, publish};
