//! The three layouts of a record: a line of text, a JSON object, and an event of a Chrome trace.
//!
//! Every record starts with the separator that stands between it and the one before.

use crate::arguments::Keys;
use crate::events::{Field, Note};
use crate::line::Line;
use crate::names::Names;
use crate::values::{CUT, MAX_STRING, Writer};
use clmux_api::{Arguments, Function, Type};
use clmux_config::text::{Json, Shown};

/// A note's text is cut after this many bytes.
const MAX_NOTE: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text { has_colour: bool },
    Json,
    Timeline,
}

impl Format {
    pub fn is_json(self) -> bool {
        !matches!(self, Self::Text { .. })
    }
}

/// The part of a record's head that is the same for all of one thread's calls to one driver.
pub struct Label {
    text: String,
    /// A name that is too long to be copied in one piece.
    long_driver: Option<String>,
}

/// How a call ended, besides what its arguments say.
#[derive(Clone, Copy, Default)]
pub struct Ending {
    /// `refused` or `injected`, if the driver never saw it.
    pub mark: Option<&'static str>,
    /// When it reached the driver, and how long it took there.
    pub time: Option<(u64, u64)>,
}

pub struct Layout {
    pub format: Format,
    /// When the trace began, on the monotonic clock.
    epoch: u64,
    /// By function, its name and its parameters.
    functions: Vec<(&'static str, Keys)>,
}

/// Writes a length of time with its unit.
fn duration(line: &mut Line, nanoseconds: u64) {
    let (tenths, unit) = match nanoseconds {
        0..10_000 => {
            line.number(nanoseconds);
            return line.push(" ns");
        }
        10_000..10_000_000 => (nanoseconds / 100, " us"),
        10_000_000..10_000_000_000 => (nanoseconds / 100_000, " ms"),
        _ => (nanoseconds / 100_000_000, " s"),
    };
    line.decimal::<1>(tenths);
    line.push(unit);
}

impl Layout {
    pub fn new(format: Format, epoch: u64) -> Self {
        let prepare = |function: &Function| (function.name(), Keys::new(*function, format.is_json()));
        Self { format, epoch, functions: Function::ALL.iter().map(prepare).collect() }
    }

    fn driver_key(&self) -> &'static str {
        if self.format == Format::Json { "driver" } else { "cat" }
    }

    /// `number` picks the driver's colour.
    pub fn label(&self, process: u32, thread: u32, driver: &str, number: usize) -> Label {
        let named = format!(",\"{}\":{}", self.driver_key(), Json(driver.as_bytes()));
        let is_long = self.format.is_json() && named.len() > 64;
        let named = if is_long { "" } else { &named };
        let text = match self.format {
            Format::Text { has_colour: true } => {
                format!(
                    " {process}:{thread} \x1b[{}m{driver}\x1b[0m ",
                    [36, 32, 35, 33, 34, 96, 92, 95][number % 8]
                )
            }
            Format::Text { has_colour: false } => format!(" {process}:{thread} {driver} "),
            Format::Json => format!("{named},\"pid\":{process},\"thread\":{thread}"),
            Format::Timeline => format!("{named},\"pid\":{process},\"tid\":{thread}"),
        };
        Label { text, long_driver: is_long.then(|| driver.into()) }
    }

    fn seconds(&self, line: &mut Line, time: u64) {
        line.decimal::<6>(time.saturating_sub(self.epoch) / 1000);
    }

    /// Writes a record up to its first argument.
    #[inline]
    fn head(&self, line: &mut Line, name: &str, label: &Label, start: u64) {
        line.clear();
        if !self.format.is_json() {
            line.push("\n");
            self.seconds(line, start);
            line.push(&label.text);
            return line.push(name);
        }
        if self.format == Format::Json {
            line.push("\n{\"call\":\"")
        } else {
            line.push(",\n{\"name\":\"")
        }
        line.push(name);
        line.push("\"");
        line.owe(b'}');
        line.seam();
        if let Some(driver) = &label.long_driver {
            let out = &mut Writer::<true> { line, names: &() };
            out.comma();
            out.key(self.driver_key());
            out.string(driver.as_bytes(), MAX_STRING);
            out.seam();
        }
        line.push(&label.text);
        line.seam();
        if self.format == Format::Json {
            line.push(",\"start_ns\":");
            line.number(start);
        }
        line.push(",\"args\":{");
        line.owe(b'}');
        line.seam();
    }

    /// Writes the record of a call as far as its inputs.
    pub fn opening(
        &self,
        line: &mut Line,
        label: &Label,
        start: u64,
        call: &impl Arguments,
        names: &dyn Names,
    ) {
        let (name, keys) = &self.functions[call.function() as usize];
        self.head(line, name, label, start);
        if self.format.is_json() {
            Writer::<true> { line, names }.inputs(call, keys);
        } else {
            line.push("(");
            Writer::<false> { line, names }.inputs(call, keys);
        }
    }

    /// Whether the finished record will have more than a status and a time after its inputs.
    pub fn has_outputs(&self, call: &impl Arguments) -> bool {
        call.function().row().result != Type::Status
            || self.functions[call.function() as usize].1.has_outputs(call)
    }

    /// Ends the record of a call that has not returned.
    pub fn in_flight(&self, line: &mut Line) {
        if self.format.is_json() {
            line.close();
            line.push(",\"status\":null,\"duration_ns\":null,\"in_flight\":true");
            line.close();
            line.seam();
        } else {
            line.push(") = ? (in flight)");
        }
    }

    /// Ends the record of a call that has returned.
    pub fn outcome(&self, line: &mut Line, call: &impl Arguments, names: &dyn Names, ending: Ending) {
        let keys = &self.functions[call.function() as usize].1;
        match self.format {
            Format::Text { has_colour } => {
                text_outcome(&mut Writer { line, names }, call, keys, ending, has_colour && call.has_failed())
            }
            _ => self.json_outcome(&mut Writer { line, names }, call, keys, ending),
        }
    }

    fn json_outcome(&self, out: &mut Writer<true>, call: &impl Arguments, keys: &Keys, ending: Ending) {
        out.outputs(call, keys);
        if self.format == Format::Json {
            out.line.close();
        }
        // In a timeline the status is the last of the arguments, and may be the only one.
        if self.format == Format::Json || !call.words().is_empty() {
            out.line.push(",");
        }
        out.line.push("\"status\":");
        out.status(call.status());
        out.seam();
        if let result @ (Type::Handle(_) | Type::Pointer) = call.function().row().result {
            out.line.push(",\"result\":");
            out.value(result, call.result());
            out.seam();
        }
        if let Some(mark) = ending.mark {
            out.comma();
            out.key(mark);
            out.line.push("true");
        }
        let (start, length) = ending.time.unwrap_or_default();
        self.json_end(out.line, start, Some(length));
    }

    /// Ends a JSON record with its time. In a timeline, one with no length is an instant.
    fn json_end(&self, line: &mut Line, start: u64, length: Option<u64>) {
        line.seam();
        if self.format == Format::Json {
            line.push(",\"duration_ns\":");
            line.number(length.unwrap_or(0));
        } else {
            line.close();
            line.push(",\"ts\":");
            line.decimal::<3>(start);
            match length {
                Some(length) => {
                    line.push(",\"ph\":\"X\",\"dur\":");
                    line.decimal::<3>(length);
                }
                None => line.push(",\"ph\":\"i\",\"s\":\"t\""),
            }
        }
        line.close();
        line.seam();
    }

    fn fields<const JSON: bool>(&self, out: &mut Writer<JSON>, note: &Note) {
        for (index, (name, field)) in note.fields.iter().enumerate() {
            if index > 0 {
                out.comma();
            }
            out.key(name);
            match *field {
                Field::Object(name) => out.object(name),
                Field::Text(text) => out.string(text, MAX_NOTE),
                Field::Number(number) => out.line.number(number),
                Field::Status(status) => out.status(status),
                Field::Time(time) if JSON => out.line.number(time),
                Field::Time(time) => self.seconds(out.line, time),
            }
        }
        out.seam();
    }

    pub fn note(&self, line: &mut Line, label: &Label, now: u64, note: &Note) {
        self.head(line, &format!("({})", note.title), label, now);
        if self.format.is_json() {
            let out = &mut Writer::<true> { line, names: &() };
            self.fields(out, note);
            if let Some(text) = note.text {
                out.line.push(if note.fields.is_empty() { "\"text\":" } else { ",\"text\":" });
                out.string(text, MAX_NOTE);
            }
            if self.format == Format::Json {
                line.close();
                line.push(",\"note\":true,\"status\":null");
            }
            return self.json_end(line, now, None);
        }
        line.push(if note.fields.is_empty() { "" } else { " " });
        self.fields(&mut Writer::<false> { line, names: &() }, note);
        let text = note.text.unwrap_or_default().trim_ascii_end();
        for part in text[..text.len().min(MAX_NOTE)].split(|byte| *byte == b'\n').filter(|_| !text.is_empty())
        {
            line.push(format!("\n    | {}", Shown(part.trim_ascii_end())));
        }
        line.push(if text.len() > MAX_NOTE { CUT } else { "" });
    }
}

fn text_outcome(out: &mut Writer<false>, call: &impl Arguments, keys: &Keys, ending: Ending, is_red: bool) {
    out.outputs(call, keys);
    out.line.push(") = ");
    if is_red {
        out.line.push("\x1b[1;31m");
    }
    let result = call.function().row().result;
    match result {
        Type::Status => out.status(call.status()),
        Type::Void => out.line.push("void"),
        _ => out.value(result, call.result()),
    }
    if call.status() != 0 && result != Type::Status {
        out.line.push(", ");
        out.status(call.status());
    }
    if is_red {
        out.line.push("\x1b[0m");
    }
    if let Some(mark) = ending.mark {
        out.line.push(format!(" ({mark})"));
    }
    if let Some((_, length)) = ending.time {
        out.line.push(" <");
        duration(out.line, length);
        out.line.push(">");
    }
}
