//! Follows each failed call in a trace or a recording with the place in the program that made it.

use super::trace::Trace;
use crate::api::Function;
use crate::observe::{Call, Event, Interest, Observer, publish};
use clmux_views::events::Note;

pub struct Callers(Option<&'static Trace>);

impl Callers {
    /// With no trace to suit, it is for all calls.
    pub fn new(trace: Option<&'static Trace>) -> Self {
        Self(trace)
    }
}

impl Observer for Callers {
    type State = ();

    fn interest(&self, function: Function) -> Interest {
        super::interest_in_failures(self.0, function)
    }

    fn after(&self, call: &mut Call, _: &mut ()) {
        // A refusal has named its callers already.
        if call.mark() != Some("refused")
            && self.0.is_none_or(|trace| trace.filter.has_driver(call.platform()))
        {
            let callers = call.thread.stack().callers().join("\n");
            publish(call.platform(), &Event::Note(Note::new("caller", callers.as_bytes())));
        }
    }
}
