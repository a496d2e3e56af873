//! The three layouts of a record: a line of text, a JSON object, and an event of a Chrome trace.
//!
//! Every record starts with the separator that stands between it and the one before.

use super::arguments::Keys;
use super::line::Line;
use super::threads::{Lane, Thread};
use super::values::{MAX_STRING, Writer};
use crate::api::Type;
use crate::observe::call::{Call, Intervention};
use crate::text::{Json, Snippet};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Text { has_colour: bool },
    Json,
    Timeline,
}

/// What the head of a record says.
pub struct Head<'a> {
    /// From `Layout::name`.
    pub name: &'a Snippet<64>,
    pub thread: &'a Thread,
    pub lane: &'a Lane,
    /// On the monotonic clock.
    pub start: u64,
    /// The same, from the start of the trace.
    pub elapsed: u64,
}

/// Writes a length of time with its unit.
pub fn duration(line: &mut Line, nanoseconds: u64) {
    let (tenths, unit) = match nanoseconds {
        0..10_000 => {
            line.number(nanoseconds);
            return line.push(" ns");
        }
        10_000..10_000_000 => (nanoseconds / 100, " us"),
        10_000_000..10_000_000_000 => (nanoseconds / 100_000, " ms"),
        _ => (nanoseconds / 100_000_000, " s"),
    };
    line.number(tenths / 10);
    line.push(".");
    line.number(tenths % 10);
    line.push(unit);
}

/// Writes a number with three decimals, such as nanoseconds as the microseconds of a Chrome trace.
pub fn thousandths(line: &mut Line, value: u64) {
    line.number(value / 1000);
    line.push(".");
    line.digits(value % 1000, 3);
}

impl Layout {
    pub fn is_json(self) -> bool {
        !matches!(self, Self::Text { .. })
    }

    /// A function's or a note's part of the head.
    pub fn name(self, name: &str) -> Snippet<64> {
        Snippet::new(&match self {
            Self::Text { .. } => name.into(),
            Self::Json => ["\n{\"call\":\"", name, "\""].concat(),
            Self::Timeline => [",\n{\"name\":\"", name, "\""].concat(),
        })
    }

    fn driver_key(self) -> &'static str {
        if self == Self::Json { "driver" } else { "cat" }
    }

    /// A driver's part of the head. `number` picks its colour.
    pub fn driver(self, name: &str, number: usize) -> String {
        match self {
            Self::Text { has_colour: true } => {
                format!("\x1b[{}m{name}\x1b[0m ", [36, 32, 35, 33, 34, 96, 92, 95][number % 8])
            }
            Self::Text { has_colour: false } => format!("{name} "),
            _ => format!(",\"{}\":{}", self.driver_key(), Json(name.as_bytes())),
        }
    }

    /// A thread's part of the head. Linux's ids have at most seven digits.
    pub fn ids(self, process: u32, thread: u32) -> Snippet<32> {
        Snippet::new(&match self {
            Self::Text { .. } => format!(" {process}:{thread} "),
            Self::Json => format!(",\"pid\":{process},\"thread\":{thread}"),
            Self::Timeline => format!(",\"pid\":{process},\"tid\":{thread}"),
        })
    }

    /// Writes a record up to its first argument.
    #[inline(always)]
    pub fn head(self, line: &mut Line, head: &Head) {
        line.clear();
        if !self.is_json() {
            line.push("\n");
            line.number(head.elapsed / 1_000_000_000);
            line.push(".");
            line.digits(head.elapsed % 1_000_000_000 / 1000, 6);
            line.snippet(&head.thread.ids.get());
            line.push(&head.lane.label);
            return line.snippet(head.name);
        }
        line.snippet(head.name);
        line.owe(b'}');
        line.seam();
        if head.lane.label.len() <= 64 {
            line.push(&head.lane.label)
        } else {
            self.long_label(line, head.lane)
        }
        line.snippet(&head.thread.ids.get());
        line.seam();
        if self == Self::Json {
            line.push(",\"start_ns\":");
            line.number(head.start);
        }
        line.push(",\"args\":{");
        line.owe(b'}');
        line.seam();
    }

    /// A label that needs seams of its own.
    #[cold]
    fn long_label(self, line: &mut Line, lane: &Lane) {
        let out = Writer::<true>::on(line);
        out.comma();
        out.key(self.driver_key());
        out.string(lane.name().as_bytes(), MAX_STRING);
        out.seam();
    }

    /// Writes the record of a call as far as its inputs.
    #[inline(never)]
    pub fn opening(self, line: &mut Line, head: &Head, call: &Call, keys: &Keys) {
        self.head(line, head);
        if self.is_json() {
            Writer::<true>::on(line).inputs(call, keys);
        } else {
            line.push("(");
            Writer::<false>::on(line).inputs(call, keys);
        }
    }

    /// Ends the record of a call that has not returned.
    #[inline(always)]
    pub fn in_flight(self, line: &mut Line) {
        if self.is_json() {
            line.close();
            line.push(",\"status\":null,\"duration_ns\":null,\"in_flight\":true");
            line.close();
            line.seam();
        } else {
            line.push(") = ? (in flight)");
        }
    }

    /// Ends the record of a call that has returned. `time` is when it reached the driver and how long it took there.
    #[inline(never)]
    pub fn outcome(self, line: &mut Line, call: &Call, keys: &Keys, time: Option<(u64, u64)>) {
        let mark = match call.intervention {
            Some(Intervention::Refused) => Some("refused"),
            Some(Intervention::Injected) => Some("injected"),
            None => None,
        };
        match self {
            Self::Text { has_colour } => {
                text_outcome(Writer::on(line), call, keys, mark, time, has_colour && call.has_failed())
            }
            _ => self.json_outcome(Writer::on(line), call, keys, mark, time),
        }
    }

    #[inline(always)]
    fn json_outcome(
        self,
        out: &mut Writer<true>,
        call: &Call,
        keys: &Keys,
        mark: Option<&str>,
        time: Option<(u64, u64)>,
    ) {
        out.outputs(call, keys);
        if self == Self::Json {
            out.0.close();
        }
        // In a timeline the status is the last of the arguments, and may be the only one.
        out.0.push(if self == Self::Json || !call.args.is_empty() { ",\"status\":" } else { "\"status\":" });
        out.status(call.status);
        out.seam();
        if let result @ (Type::Handle(_) | Type::Pointer) = call.function.row().result {
            out.0.push(",\"result\":");
            out.value(result, call.result as u64);
            out.seam();
        }
        if let Some(mark) = mark {
            out.comma();
            out.key(mark);
            out.0.push("true");
        }
        let (start, length) = time.unwrap_or_default();
        self.json_end(&mut out.0, start, Some(length));
    }

    /// Ends a JSON record with its time. In a timeline, one with no length is an instant.
    #[inline(always)]
    pub fn json_end(self, line: &mut Line, start: u64, length: Option<u64>) {
        line.seam();
        if self == Self::Json {
            line.push(",\"duration_ns\":");
            line.number(length.unwrap_or(0));
        } else {
            line.close();
            line.push(",\"ts\":");
            thousandths(line, start);
            match length {
                Some(length) => {
                    line.push(",\"ph\":\"X\",\"dur\":");
                    thousandths(line, length);
                }
                None => line.push(",\"ph\":\"i\",\"s\":\"t\""),
            }
        }
        line.close();
        line.seam();
    }
}

#[inline(always)]
fn text_outcome(
    out: &mut Writer<false>,
    call: &Call,
    keys: &Keys,
    mark: Option<&str>,
    time: Option<(u64, u64)>,
    is_red: bool,
) {
    out.outputs(call, keys);
    out.0.push(") = ");
    if is_red {
        out.0.push("\x1b[1;31m");
    }
    match call.function.row().result {
        Type::Status => out.status(call.status),
        Type::Void => out.0.push("void"),
        result => out.value(result, call.result as u64),
    }
    if call.status != 0 && call.function.row().result != Type::Status {
        out.0.push(", ");
        out.status(call.status);
    }
    if is_red {
        out.0.push("\x1b[0m");
    }
    if let Some(mark) = mark {
        out.0.push(" ");
        out.between(*b"()", |out| out.0.push(mark));
    }
    if let Some((_, length)) = time {
        out.0.push(" <");
        duration(&mut out.0, length);
        out.0.push(">");
    }
}
