//! `CLMUX_FAIL`: calls that fail on purpose, without reaching the driver.

use super::call::{Call, Intervention};
use crate::api::{Function, Kind, constants::*};
use crate::text::shown;
use crate::{log, pattern, settings};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

struct Rule {
    rule: clmux_config::fail::Rule,
    seen: AtomicU64,
}

impl std::ops::Deref for Rule {
    type Target = clmux_config::fail::Rule;

    fn deref(&self) -> &Self::Target {
        &self.rule
    }
}

impl Rule {
    fn fires_on(&self, call: &Call) -> bool {
        let is_for = |glob: &String| {
            call.platform.is_some_and(|platform| pattern::matches(glob, &platform.driver.name))
        };
        self.functions[call.function as usize] && self.driver.as_ref().is_none_or(is_for) && {
            let seen = self.seen.fetch_add(1, Relaxed) + 1;
            self.nth.is_none_or(|nth| nth == seen)
        }
    }
}

pub struct Rules(Vec<Rule>);

impl Rules {
    pub fn new() -> Option<Self> {
        let list = settings::CLMUX_FAIL.text()?;
        let parse = |item| {
            let rule =
                clmux_config::fail::Rule::parse(item).ok().map(|rule| Rule { rule, seen: AtomicU64::new(0) });
            if rule.is_none() {
                log::bad_value(&settings::CLMUX_FAIL, item);
            }
            rule
        };
        Some(Self(pattern::items(&list).filter_map(parse).collect())).filter(|rules| !rules.0.is_empty())
    }

    pub fn cover(&self, function: Function) -> bool {
        self.0.iter().any(|rule| rule.functions[function as usize])
    }

    /// The error for this call. Every rule counts it, and the first that fires decides.
    pub fn apply(&self, call: &Call) -> Option<i32> {
        self.0.iter().filter(|rule| rule.fires_on(call)).fold(None, |first, rule| first.or(Some(rule.status)))
    }

    pub fn at_exit(&self) {
        for rule in self.0.iter().filter(|_| super::FORKS.load(Relaxed) == 0) {
            let seen = rule.seen.load(Relaxed);
            if seen < rule.nth.unwrap_or(1) {
                log::say(format_args!(
                    "CLMUX_FAIL: \"{}\" never fired; matching calls: {seen}",
                    shown(&rule.text)
                ));
            }
        }
    }
}

/// Ends a call with `status` as a driver would, and gives the word to return.
///
/// # Safety
/// The call's arguments are a program's.
#[cold]
pub unsafe fn answer(call: &Call, status: i32) -> usize {
    // SAFETY: the caller's promise covers the outputs and the callback.
    unsafe {
        let lists = (0..call.args.len()).filter(|at| matches!(call.kind(*at), Kind::Found(_)));
        for count in lists.map(|at| call.passed(at + 1) as *mut u32).filter(|count| !count.is_null()) {
            if matches!(status, CL_DEVICE_NOT_FOUND | CL_PLATFORM_NOT_FOUND_KHR) {
                count.write_unaligned(0);
            }
        }
        // A build that was tried reports its end, and the program may be waiting for that.
        let was_tried = matches!(
            (call.function, status),
            (Function::clBuildProgram, CL_BUILD_PROGRAM_FAILURE)
                | (Function::clCompileProgram, CL_COMPILE_PROGRAM_FAILURE)
        );
        if let (true, Some(Intervention::Injected), &[program, .., notify, data]) =
            (was_tried, call.intervention, call.args)
        {
            let notify =
                std::mem::transmute::<usize, Option<extern "C-unwind" fn(usize, usize)>>(notify as usize);
            notify.inspect(|notify| notify(program as usize, data as usize));
        }
        call.with_passed(&|passed| call.function.fail(passed, status))
    }
}
