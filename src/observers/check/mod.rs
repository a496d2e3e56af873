//! `CLMUX_CHECK`: refuses a call that misuses an object, before its driver sees it, and reports leaks.
//!
//! The rule throughout is no false alarm: what cannot be known for certain goes through.

mod accesses;
mod allocations;
mod forks;
mod handles;
mod launches;
mod leaks;
mod mapped;
mod memory;
mod ordering;
pub mod report;

pub use handles::examine;
pub use memory::Memory;
pub use ordering::Ordering;
pub use report::note_fault;

use crate::api::{Arguments, Function};
use crate::observe::changes::Answer;
use crate::observe::model::memory::{Effect, has_any_been_allocated, is_any_mapped_for_writing};
use crate::observe::{Call, End, Interest, Needs, Observer};
use crate::sys::fork;
use crate::{log, settings};
use clmux_config::modes::Checks;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub struct Checker {
    pub checks: Checks,
    /// By function, whether it has been said to be newer than a device.
    has_warned: Vec<AtomicBool>,
}

impl Checker {
    pub fn new() -> Option<Self> {
        let checks = log::choice(&settings::CLMUX_CHECK, Checks::parse).filter(|checks| checks.is_on)?;
        Some(Self { checks, has_warned: Function::ALL.iter().map(|_| false.into()).collect() })
    }

    #[inline]
    fn warn_if_too_new(&self, call: &Call) -> Option<()> {
        let since = Some(call.plan().since).filter(|since| *since > 10)?;
        let subject = call.subject().filter(|subject| (1..since).contains(&subject.version))?;
        if !self.has_warned[call.function() as usize].swap(true, Relaxed) {
            let [since, version] =
                [since, subject.version].map(|version| format!("{}.{}", version / 10, version % 10));
            let (name, subject) = (call.function().name(), subject.described());
            report::say(
                call.platform(),
                &format!(
                    "warning: {name} is from OpenCL {since}, but the device of {subject} has OpenCL {version}"
                ),
            );
        }
        Some(())
    }
}

/// The rules about the memory that a call uses.
#[inline]
fn examine_memory(call: &Call) -> Option<report::Refusal> {
    use Function::*;
    let plan = call.plan();
    match call.function() {
        clEnqueueNDRangeKernel | clEnqueueTask => return launches::examine(call, call.words()[1] as usize),
        clReleaseMemObject | clReleaseSampler | clReleaseCommandQueue => launches::note_release(),
        _ if plan.effect == Some(Effect::Free) => return allocations::examine_free(call),
        _ if plan.moves_data
            && plan.effect.is_none()
            && (is_any_mapped_for_writing() || has_any_been_allocated()) =>
        {
            mapped::examine_transfer(call);
            return allocations::examine_transfer(call);
        }
        _ => {}
    }
    None
}

impl Observer for Checker {
    /// A handle of another context.
    type State = Option<handles::Use>;

    fn interest(&self, _: Function) -> Interest {
        Interest::Calls
    }

    fn needs(&self) -> Needs {
        Needs { origins: true, ..Needs::default() }
    }

    fn before(&self, call: &mut Call, other_context: &mut Self::State) {
        if fork::generation() != fork::FIRST {
            forks::examine(call);
        }
        if let Some(refusal) = handles::examine(call, other_context).or_else(|| examine_memory(call)) {
            report::refuse(call, &refusal);
            return call.answer(Answer::Refused(refusal.status));
        }
        self.warn_if_too_new(call);
    }

    fn after(&self, call: &mut Call, other_context: &mut Self::State) {
        if !call.has_failed() {
            mapped::count_user_events(call.function());
            other_context.inspect(|used| handles::report_other_context(call, *used));
        }
    }

    fn on_fork(&self) {
        report::reset();
    }

    fn on_end(&self, end: End) {
        if end == End::Exit {
            let leaked = if self.checks.ignores_leaks { 0 } else { leaks::report() };
            report::conclude(leaked, self.checks.is_strict);
        }
    }
}
