//! The observers: tracing, checks and injected errors. None of this runs unless a variable asks for it.
//!
//! They share one description of a call (`call`) and one table of objects (`objects`). A fault in one of
//! them is contained, and the program's call is still made exactly once.
#![allow(dead_code, unused_imports)]

#[macro_use]
mod addresses;
mod by_address;
mod call;
mod check;
mod fail;
mod full;
mod index;
mod interned;
mod objects;
mod plan;
mod record;
mod serial;
mod trace;
mod tracking;

pub use full::call;

use crate::api::Function;
use crate::sys::{self, contained, published::Published};
use crate::verdict::Verdict;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

struct Observers {
    trace: Option<trace::Tracer>,
    check: Option<check::Checker>,
    fail: Option<fail::Rules>,
    /// By function, whether its calls may need more than a record.
    is_special: Vec<bool>,
}

static OBSERVERS: Published<Observers> = Published::none();

/// How many forks lie between the process that started the observers and this one.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// Starts the observers that the variables ask for.
pub fn start() {
    let (trace, check, fail) = (trace::Tracer::new(), check::Checker::new(), fail::Rules::new());
    IS_CHECKING.store(check.is_some(), Relaxed);
    IS_SUMMING.store(trace.as_ref().is_some_and(trace::Tracer::is_summary), Relaxed);
    if trace.is_some() || check.is_some() || fail.is_some() {
        let mut observers = Observers { trace, check, fail, is_special: Vec::new() };
        observers.is_special =
            Function::ALL.iter().map(|function| observers.needs_more_than_a_record(*function)).collect();
        OBSERVERS.set(Some(Box::leak(Box::new(observers))));
        sys::around_fork(before_fork, after_fork, in_child);
        sys::exit::last(at_exit);
    }
}

static IS_CHECKING: AtomicBool = AtomicBool::new(false);
static IS_SUMMING: AtomicBool = AtomicBool::new(false);

#[inline(always)]
fn is_summing() -> bool {
    IS_SUMMING.load(Relaxed)
}

#[inline(always)]
fn is_checking() -> bool {
    IS_CHECKING.load(Relaxed)
}

#[inline]
fn tracer() -> Option<&'static trace::Tracer> {
    OBSERVERS.get()?.trace.as_ref()
}

pub fn drivers_are_known(drivers: &[Verdict]) {
    tracer().inspect(|tracer| tracer.filter.report_unknown(drivers));
}

extern "C" fn before_fork() {
    tracer().inspect(|tracer| tracer.before_fork());
    objects::TABLE.hold();
}

extern "C" fn after_fork() {
    objects::TABLE.let_go();
}

/// A child reports only what it does itself.
extern "C" fn in_child() {
    after_fork();
    FORKS.fetch_add(1, Relaxed);
    contained(|| {
        let observers = OBSERVERS.get()?;
        // SAFETY: this is the handler that runs in the child.
        observers.trace.as_ref().inspect(|tracer| unsafe { tracer.in_child() });
        observers.check.as_ref().inspect(|checker| checker.in_child());
        Some(())
    });
}

fn at_exit(status: i32) {
    let Some(observers) = OBSERVERS.get() else { return };
    contained(|| observers.trace.as_ref().inspect(|tracer| tracer.at_exit()));
    observers.fail.as_ref().inspect(|rules| rules.at_exit());
    observers.check.as_ref().inspect(|checker| checker.at_exit(status));
}

pub fn is_on() -> bool {
    OBSERVERS.get().is_some()
}
