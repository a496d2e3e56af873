//! The loader's own voice: `CLMUX_LOG`, and the few messages that are always printed.

use crate::settings::{self, Setting};
use crate::{sys, text};
use std::fmt::{self, Display, Write};
use tracing::{
    Event, Subscriber,
    field::{Field, Visit},
    level_filters::LevelFilter,
};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

/// Prints a line on stderr, whatever the log level. For answers to something that the user switched on.
pub fn say(message: impl Display) {
    sys::output::to_stderr(format!("clmux: {message}\n").as_bytes());
}

/// Says that `value` is not valid in `setting`.
pub fn bad_value(setting: &Setting, value: &str) {
    say(format_args!("ignoring \"{}\" in {}; valid: {}", text::shown(value), setting.name, setting.values));
}

/// A setting that is one of a few words, which `parse` gets in lower case. A bad one gets its line.
pub fn choice<T>(setting: &Setting, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
    let value = setting.text()?;
    parse(&value.to_ascii_lowercase()).or_else(|| {
        bad_value(setting, &value);
        None
    })
}

/// The bits of ocl-icd's debugging variable.
pub fn debug_bits() -> u32 {
    settings::OCL_ICD_DEBUG.text().and_then(|value| value.parse::<i32>().ok()).unwrap_or(0) as u32
}

fn level() -> LevelFilter {
    let own = choice(&settings::CLMUX_LOG, |word| match settings::switch(word) {
        Some(true) => Some(LevelFilter::INFO),
        Some(false) => Some(LevelFilter::OFF),
        None if word == "warning" => Some(LevelFilter::WARN),
        None => word.parse().ok(),
    });
    own.unwrap_or_else(|| match debug_bits() {
        bits if bits & 8 != 0 => LevelFilter::DEBUG,
        bits if bits & 2 != 0 || settings::OCL_ICD_ENABLE_TRACE.is_on() => LevelFilter::INFO,
        bits if bits & 1 != 0 => LevelFilter::WARN,
        _ => LevelFilter::OFF,
    })
}

/// Prints each event as one line. Unlike the `fmt` layer it has no thread-local buffer, so it still
/// works in exit handlers and thread destructors.
struct Lines;

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event, _: Context<S>) {
        let mut line = Message(event.metadata().level().as_str().to_ascii_lowercase() + ":");
        event.record(&mut line);
        say(line.0);
    }
}

struct Message(String);

impl Visit for Message {
    fn record_debug(&mut self, _: &Field, value: &dyn fmt::Debug) {
        let _ = write!(self.0, " {value:?}");
    }
}

/// Switches the log on if a variable asks for it. The dispatcher is this library's own copy, so a host
/// program that uses `tracing` is not affected.
pub fn start() {
    let level = level();
    if level != LevelFilter::OFF {
        let _ =
            tracing::subscriber::set_global_default(tracing_subscriber::registry().with(level).with(Lines));
    }
}
