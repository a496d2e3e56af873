//! Follows a failed call with what is known about the cause, as notes in the trace.
//!
//! | Module | Job |
//! |---|---|
//! | `rules` | The specification's error lists, a file for each area |
//! | `failure`, `words` | What a rule may find out, and how it says so |
//! | `suspects` | The launches that may be behind a late error or a crash |
//! | `builds`, `citations` | The log of a build that has failed, and the lines that it cites |

mod builds;
mod citations;
mod failure;
mod rules;
mod suspects;
mod words;

pub use suspects::{Cancellations, Crashes, suspects_of_crash, suspects_of_error};

use super::trace::Trace;
use crate::api::{Arguments, Function, constants::CL_INVALID_OPERATION};
use crate::observe::{Call, Event, Interest, Observer, model, publish};
use clmux_views::events::{Field, Note};
use failure::Failure;

pub struct Explainer(Option<&'static Trace>);

impl Explainer {
    /// With no trace to suit, it is for all calls.
    pub fn new(trace: Option<&'static Trace>) -> Self {
        Self(trace)
    }
}

/// The driver has no such function.
fn missing_function(call: &Call) -> Option<String> {
    let function = call.function();
    function.row().export.as_ref().filter(|_| call.status() == CL_INVALID_OPERATION)?;
    let fault = model::owner_of(call.subject()?.handle)?.vet(function).err()?;
    Some(format!("this driver has no {}: {fault}", function.name()))
}

impl Observer for Explainer {
    type State = ();

    fn interest(&self, function: Function) -> Interest {
        super::interest_in_failures(self.0, function)
    }

    fn after(&self, call: &mut Call, _: &mut ()) {
        if call.mark().is_some() {
            return;
        }
        let (function, failure) = (call.function().name(), Failure::new(call));
        if self.0.is_none_or(|trace| trace.views.records.is_some()) {
            builds::show_logs(call);
        }
        if let Some(text) = missing_function(call) {
            publish(call.platform(), &Event::Note(Note::new("loader", text.as_bytes())));
        } else if let Some(text) = rules::explain(&failure).or_else(|| suspects::of_late_error(&failure)) {
            let fields = vec![("function", Field::Text(function.as_bytes()))];
            publish(call.platform(), &Event::Note(Note { fields, ..Note::new(Note::WHY, text.as_bytes()) }));
        }
    }
}

/// Passes on what a driver says to a context's error callback, whether or not the program has given one.
pub struct Listener;

impl Observer for Listener {
    type State = ();

    fn interest(&self, function: Function) -> Interest {
        use Function::*;
        match function {
            clCreateContext | clCreateContextFromType | clBuildProgram | clCompileProgram => Interest::Calls,
            _ => Interest::None,
        }
    }

    fn before(&self, call: &mut Call, _: &mut ()) {
        call.listen_to_context();
        builds::begin(call);
    }
}
