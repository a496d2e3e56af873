//! The observers. Each is a type behind `observe::Observer`, and sees only safe values.
#![forbid(unsafe_code)]

mod callers;
mod check;
mod explain;
mod fail;
mod programs;
mod record;
mod signature;
mod timing;
mod trace;

use crate::api::Function;
use crate::observe::pipeline::{Interest, Stage};
use crate::sys::published::keep;

pub use check::note_fault;

fn stage(observer: Option<impl Stage + 'static>) -> Option<&'static dyn Stage> {
    observer.map(|observer| keep(observer) as &dyn Stage)
}

/// Those that the variables ask for, from the nearest to the program to the nearest to the driver.
pub fn wanted() -> Vec<&'static dyn Stage> {
    let trace = trace::Trace::open();
    let recorder = record::Recorder::new();
    let is_recorded = recorder.is_some();
    let has_records = is_recorded || trace.is_some_and(|trace| trace.views.records.is_some());
    // A recording takes what a trace would leave out.
    let narrowed = trace.filter(|_| !is_recorded);
    let checker = check::Checker::new();
    let is_deep = checker.as_ref().is_some_and(|checker| checker.checks.is_deep);
    let all = [
        stage(recorder),
        stage(has_records.then(|| signature::Signatures::new(narrowed)).flatten()),
        stage(trace.and_then(trace::Records::new)),
        stage(trace.and_then(trace::Counts::new)),
        stage((has_records || trace.is_some()).then(|| explain::Explainer::new(narrowed))),
        stage((has_records || trace.is_some() || is_deep).then_some(explain::Cancellations)),
        stage(has_records.then(explain::Crashes::default)),
        stage(has_records.then_some(explain::Listener)),
        stage(has_records.then(|| callers::Callers::new(narrowed))),
        stage(checker),
        stage(fail::Injector::new()),
        stage(is_deep.then(check::Ordering::default)),
        stage(programs::Programs::new()),
        stage(timing::Timer::new(narrowed).filter(|_| is_recorded || trace.is_some())),
        stage(is_deep.then_some(check::Memory { names_suspects: !has_records })),
    ];
    all.into_iter().flatten().collect()
}

/// What an observer of failures wants: those that the trace has, or all if there is no trace.
fn interest_in_failures(trace: Option<&trace::Trace>, function: Function) -> Interest {
    if trace.is_none_or(|trace| trace.filter.has_function(function)) {
        Interest::Failures
    } else {
        Interest::None
    }
}
