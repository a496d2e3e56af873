//! Follows each failed call in the trace with the place in the program that made it.

use super::trace::Trace;
use crate::api::Function;
use crate::observe::{Call, Event, Interest, Observer, publish};
use clmux_views::events::Note;

pub struct Callers(&'static Trace);

impl Callers {
    pub fn new(trace: &'static Trace) -> Option<Self> {
        trace.views.records.map(|_| Self(trace))
    }
}

impl Observer for Callers {
    type State = ();

    fn interest(&self, function: Function) -> Interest {
        if self.0.filter.has_function(function) { Interest::Failures } else { Interest::None }
    }

    fn after(&self, call: &mut Call, _: &mut ()) {
        // A refusal has named its callers already.
        if call.mark() != Some("refused") && self.0.filter.has_driver(call.platform()) {
            let callers = call.thread.stack().callers().join("\n");
            publish(call.platform(), &Event::Note(Note::new("caller", callers.as_bytes())));
        }
    }
}
