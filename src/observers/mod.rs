//! The observers. Each is a type behind `observe::Observer`, and sees only safe values.
#![forbid(unsafe_code)]

mod callers;
mod check;
mod explain;
mod fail;
mod signature;
mod timing;
mod trace;

use crate::observe::pipeline::Stage;
use crate::sys::published::keep;

pub use check::note_fault;

fn stage(observer: Option<impl Stage + 'static>) -> Option<&'static dyn Stage> {
    observer.map(|observer| keep(observer) as &dyn Stage)
}

/// Those that the variables ask for, from the nearest to the program to the nearest to the driver.
pub fn wanted() -> Vec<&'static dyn Stage> {
    let trace = trace::Trace::open();
    let all = [
        stage(trace.and_then(signature::Signatures::new)),
        stage(trace.and_then(trace::Records::new)),
        stage(trace.and_then(trace::Counts::new)),
        stage(trace.and_then(explain::Explainer::new)),
        stage(trace.and_then(|trace| trace.views.records).map(|_| explain::Listener)),
        stage(trace.and_then(callers::Callers::new)),
        stage(check::Checker::new()),
        stage(fail::Injector::new()),
        stage(timing::Timer::new(trace)),
    ];
    all.into_iter().flatten().collect()
}
