//! How the checks speak, and what they add up to.

use crate::api::{Arguments, StatusText};
use crate::driver::Platform;
use crate::observe::stack::Stack;
use crate::observe::{Call, Event, pipeline, publish};
use crate::sys::lock::Lock;
use crate::{log, supervisor};
use clmux_views::events::Note;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// Of refusals, of findings and of warnings, this many each are printed.
const MAX_MESSAGES: u64 = 100;

static REFUSALS: AtomicU64 = AtomicU64::new(0);
static FINDINGS: AtomicU64 = AtomicU64::new(0);

/// The stacks and the kinds of the warnings, and of the findings, that have been printed.
static SAID: Lock<[BTreeSet<(&'static Stack, String)>; 2]> = Lock::new([const { BTreeSet::new() }; 2]);
static HAS_FAULT: AtomicBool = AtomicBool::new(false);

/// Why a call does not reach its driver.
pub struct Refusal {
    pub status: i32,
    pub reason: String,
}

/// Prints on stderr, and in the trace if that goes elsewhere.
pub fn say(platform: Option<&'static Platform>, text: &str) {
    log::say(format_args!("check: {text}"));
    publish(platform, &Event::Said(Note::new("check", text.as_bytes())));
}

#[cold]
pub fn refuse(call: &Call, Refusal { status, reason }: &Refusal) {
    let name = call.function().name();
    supervisor::report(format_args!("had a call to {name} refused"));
    match REFUSALS.fetch_add(1, Relaxed) {
        ..MAX_MESSAGES => {
            let stack = call.thread.stack();
            let (place, callers) = (stack.place(), stack.outer_callers());
            say(
                call.platform(),
                &format!("{name} at {place} is refused with {}: {reason}{callers}", StatusText(*status)),
            )
        }
        MAX_MESSAGES => say(None, "further refusals are counted, but not shown"),
        _ => {}
    }
}

/// Prints a message unless one of its kind has come from this stack before. Two that differ only in numbers are of a kind.
fn say_once(
    platform: Option<&'static Platform>,
    stack: &'static Stack,
    text: &str,
    is_finding: bool,
) -> Option<()> {
    let kind = text
        .split(' ')
        .filter(|word| !word.contains(|c: char| c.is_ascii_digit()) || word.contains('"'))
        .collect();
    let count = SAID.with(|said| {
        let said = &mut said[usize::from(is_finding)];
        (said.len() as u64 <= MAX_MESSAGES && said.insert((stack, kind))).then_some(said.len() as u64)
    })??;
    match (count > MAX_MESSAGES, is_finding) {
        (true, true) => say(None, "further findings are counted, but not shown"),
        (true, false) => say(None, "further warnings are not shown"),
        (false, _) => {
            let (level, place) = (if is_finding { "" } else { "warning: " }, stack.place());
            say(platform, &format!("{level}{text}\n    at {place}{}", stack.outer_callers()))
        }
    }
    Some(())
}

/// A certain mistake, in a call that goes through. It is counted and fails a strict run.
#[cold]
pub fn finding(platform: Option<&'static Platform>, stack: &'static Stack, text: &str) {
    FINDINGS.fetch_add(1, Relaxed);
    supervisor::report(format_args!("had a finding: {}", text.lines().next().unwrap_or_default()));
    say_once(platform, stack, text, true);
}

/// What is suspicious, but not certain. A strict run still passes.
#[cold]
pub fn warning(platform: Option<&'static Platform>, stack: &'static Stack, text: &str) {
    say_once(platform, stack, text, false);
}

/// A finding about the call in flight.
pub fn find_in(call: &Call, text: &str) {
    finding(call.platform(), call.thread.stack(), &format!("{}: {text}", call.function().name()));
}

/// A warning about the call in flight.
pub fn warn_about(call: &Call, text: &str) {
    warning(call.platform(), call.thread.stack(), &format!("{}: {text}", call.function().name()));
}

/// Our own code has panicked, so a call may have gone unchecked. Says whether this is the first time.
pub fn note_fault() -> bool {
    supervisor::report("had an internal fault in clmux");
    !HAS_FAULT.swap(true, Relaxed)
}

pub fn reset() {
    REFUSALS.store(0, Relaxed);
    FINDINGS.store(0, Relaxed);
    SAID.with(std::mem::take);
}

pub fn conclude(leaked: u64, is_strict: bool) {
    let (refused, found) = (REFUSALS.load(Relaxed), FINDINGS.load(Relaxed));
    if leaked > 0 {
        supervisor::report(format_args!("leaked objects: {leaked}"));
    }
    if leaked + refused + found > 0 {
        let found = if found == 0 { String::new() } else { format!("; other findings: {found}") };
        say(None, &format!("calls refused: {refused}; objects leaked: {leaked}{found}"));
    }
    if is_strict && (leaked + refused + found > 0 || HAS_FAULT.load(Relaxed)) {
        pipeline::fail_process();
    }
}
