//! `CLMUX_FAIL`: calls that fail on purpose, without reaching the driver.

use crate::api::{Arguments, Function};
use crate::observe::changes::Answer;
use crate::observe::{Call, End, Interest, Observer};
use crate::sys::fork;
use crate::text::shown;
use crate::{log, pattern, settings};
use clmux_config::fail::Rule;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The rules, each with the number of calls that it has matched.
pub struct Injector(Vec<(Rule, AtomicU64)>);

impl Injector {
    pub fn new() -> Option<Self> {
        let list = settings::CLMUX_FAIL.text()?;
        let parse =
            |item| Rule::parse(item).inspect_err(|_| log::bad_value(&settings::CLMUX_FAIL, item)).ok();
        let rules: Vec<_> =
            pattern::items(&list).filter_map(parse).map(|rule| (rule, AtomicU64::new(0))).collect();
        (!rules.is_empty()).then_some(Self(rules))
    }
}

impl Observer for Injector {
    type State = ();

    fn interest(&self, function: Function) -> Interest {
        if self.0.iter().any(|(rule, _)| rule.functions[function as usize]) {
            Interest::Calls
        } else {
            Interest::None
        }
    }

    /// Every rule counts the call, and the first that fires decides.
    fn before(&self, call: &mut Call, _: &mut ()) {
        for (rule, seen) in self.0.iter().filter(|_| !call.is_answered()).collect::<Vec<_>>() {
            let is_for = |glob: &String| {
                call.platform().is_some_and(|platform| pattern::matches(glob, &platform.driver.name))
            };
            if rule.functions[call.function() as usize] && rule.driver.as_ref().is_none_or(is_for) {
                let seen = seen.fetch_add(1, Relaxed) + 1;
                if rule.nth.is_none_or(|nth| nth == seen) {
                    call.answer(Answer::Injected(rule.status));
                }
            }
        }
    }

    fn on_end(&self, end: End) {
        for (rule, seen) in self.0.iter().filter(|_| end == End::Exit && fork::generation() == fork::FIRST) {
            let seen = seen.load(Relaxed);
            if seen < rule.nth.unwrap_or(1) {
                log::say(format_args!(
                    "CLMUX_FAIL: \"{}\" never fired; matching calls: {seen}",
                    shown(&rule.text)
                ));
            }
        }
    }
}
