//! The views of a trace. They take decoded values (`clmux_api::Arguments`), so they know nothing of a live call.
//!
//! | Module | Job |
//! |---|---|
//! | `line` | The buffer in which one record is laid out |
//! | `values`, `arguments` | One value by its type, and a call's arguments by their kinds |
//! | `layout` | Whole records: a line of text, a JSON object or an event of a timeline |
//! | `events` | What is not a call: notes, and commands on the device |
//! | `names`, `parameter` | What objects and a kernel's parameters are called |
//! | `summary`, `timeline` | The tables, and the tracks of commands |
//! | `hints`, `demangle` | The remarks under those tables, and the names of SYCL kernels in them |
//! | `filter` | Which calls are shown |
#![forbid(unsafe_code)]

mod arguments;
mod demangle;
pub mod events;
pub mod filter;
pub mod hints;
pub mod layout;
pub mod line;
pub mod names;
pub mod parameter;
pub mod summary;
pub mod timeline;
mod values;

pub use demangle::kernel_name;
