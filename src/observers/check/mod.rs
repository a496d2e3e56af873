//! `CLMUX_CHECK`: refuses a call that misuses an object, before its driver sees it, and reports leaks.
//!
//! The rule throughout is no false alarm: what cannot be known for certain goes through.

mod handles;
mod leaks;
pub mod report;

pub use report::note_fault;

use crate::api::{Arguments, Function};
use crate::observe::changes::Answer;
use crate::observe::{Call, End, Interest, Needs, Observer};
use crate::{log, settings};
use clmux_config::modes::Checks;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub struct Checker {
    checks: Checks,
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

impl Observer for Checker {
    type State = ();

    fn interest(&self, _: Function) -> Interest {
        Interest::Calls
    }

    fn needs(&self) -> Needs {
        Needs { origins: true, ..Needs::default() }
    }

    fn before(&self, call: &mut Call, _: &mut ()) {
        if let Some(refusal) = handles::examine(call) {
            report::refuse(call, &refusal);
            return call.answer(Answer::Refused(refusal.status));
        }
        self.warn_if_too_new(call);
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
