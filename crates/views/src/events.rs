//! What a trace has besides its calls.

use crate::names::Name;
use clmux_api::Function;

pub enum Field<'a> {
    Object(Name<'a>),
    Text(&'a [u8]),
    Number(u64),
    Status(i32),
    /// A moment on the monotonic clock, written as a record's own start is.
    Time(u64),
}

/// A remark in the trace, such as a build log.
pub struct Note<'a> {
    /// A few plain words.
    pub title: &'a str,
    pub fields: Vec<(&'a str, Field<'a>)>,
    /// For people, this follows on lines of its own.
    pub text: Option<&'a [u8]>,
}

impl<'a> Note<'a> {
    /// The title of the note that explains a failed call. Its one field is the function.
    pub const WHY: &'static str = "why";

    pub fn new(title: &'a str, text: &'a [u8]) -> Self {
        Self { title, fields: Vec::new(), text: Some(text) }
    }
}

/// When a command was queued, started and ended, on its device's clock.
#[derive(Clone, Copy)]
pub struct Times {
    pub queued: u64,
    pub start: u64,
    pub end: u64,
}

impl Times {
    pub fn length(self) -> u64 {
        self.end.saturating_sub(self.start)
    }
}

/// A command that has been enqueued.
#[derive(Clone, Copy)]
pub struct Command<'a> {
    pub function: Function,
    /// For a launch, its number among the process's launches, from 1, and its kernel's name.
    pub launch: Option<(u64, &'a [u8])>,
    pub queue: Name<'a>,
    pub device: Option<Name<'a>>,
    /// The thread that enqueued it, and when that call entered the loader, reached the driver and returned.
    pub thread: u32,
    pub entered: u64,
    pub call: (u64, u64),
    /// How much it reads, writes, copies, fills or maps.
    pub bytes: u64,
}

impl<'a> Command<'a> {
    /// Its kernel's name, or else its function's.
    pub fn name(&self) -> &'a [u8] {
        self.launch.map_or(self.function.name().as_bytes(), |(_, kernel)| kernel)
    }

    /// The note that says how it ended: with its times, or with the error that it failed with.
    pub fn note(&self, outcome: Result<Times, i32>) -> Note<'a> {
        let mut fields = vec![("queue", Field::Object(self.queue)), ("command", Field::Text(self.name()))];
        fields.push(match outcome {
            Ok(times) => ("device_ns", Field::Number(times.length())),
            Err(status) => ("status", Field::Status(status)),
        });
        fields.extend(self.device.map(|device| ("device", Field::Object(device))));
        fields.extend(self.launch.map(|(number, _)| ("launch", Field::Number(number))));
        fields.push(("call_start", Field::Time(self.entered)));
        Note { title: if outcome.is_ok() { "device time" } else { "failed command" }, fields, text: None }
    }
}
