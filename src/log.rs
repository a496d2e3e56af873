//! The loader's own voice: `CLMUX_LOG`, and the few messages that are always printed.

use crate::settings::{self, Setting};
use crate::{sys, text};
use std::cell::Cell;
use std::fmt::{self, Display, Write};
use std::time::Instant;
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id};
use tracing::{Event, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::{LookupSpan, SpanRef};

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

/// Prints a line for each event. A span with a `name` field puts that in front of the lines within it. Any other is a
/// step: it gets a line when it begins, which a crash leaves as the last, and one with its time when it ends.
///
/// Unlike the `fmt` layer, this uses nothing that has a thread-local destructor, such as the registry's own
/// idea of the current span. So it still works in exit handlers.
struct Lines;

thread_local!(static CURRENT: Cell<Option<Id>> = const { Cell::new(None) });

#[derive(Default)]
struct Fields {
    name: Option<String>,
    text: String,
}

struct Began(Instant);

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let _ = match field.name() {
            "name" => write!(self.name.get_or_insert_default(), "{value:?}"),
            "message" => write!(self.text, "{value:?}"),
            key => write!(self.text, " {key}={value:?}"),
        };
    }
}

fn print<'a>(about: &Metadata, within: Option<SpanRef<'a, impl LookupSpan<'a>>>, text: impl Display) {
    let mut spans = within.iter().flat_map(SpanRef::scope);
    let name = spans.find_map(|span| Some(span.extensions().get::<Fields>()?.name.clone()? + ": "));
    say(format_args!("{}: {}{text}", about.level().as_str().to_ascii_lowercase(), name.unwrap_or_default()));
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Lines {
    fn on_event(&self, event: &Event, context: Context<S>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let current = CURRENT.take();
        CURRENT.set(current.clone());
        print(
            event.metadata(),
            current.filter(|_| event.is_contextual()).and_then(|id| context.span(&id)),
            fields.text,
        );
    }

    fn on_new_span(&self, attributes: &Attributes, id: &Id, context: Context<S>) {
        let (Some(span), mut fields) = (context.span(id), Fields::default()) else { return };
        attributes.record(&mut fields);
        if fields.name.is_some() {
            span.extensions_mut().insert(fields);
        } else {
            print(span.metadata(), span.parent(), format_args!("{}{}", span.name(), fields.text));
            span.extensions_mut().insert(Began(Instant::now()));
        }
    }

    fn on_enter(&self, id: &Id, _: Context<S>) {
        CURRENT.set(Some(id.clone()));
    }

    fn on_exit(&self, id: &Id, context: Context<S>) {
        CURRENT.set(context.span(id).and_then(|span| Some(span.parent()?.id())));
    }

    fn on_close(&self, id: Id, context: Context<S>) {
        let Some(span) = context.span(&id) else { return };
        if let Some(Began(began)) = span.extensions().get() {
            let time = text::Milliseconds(began.elapsed());
            print(span.metadata(), span.parent(), format_args!("{} took {time}", span.name()));
        }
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
