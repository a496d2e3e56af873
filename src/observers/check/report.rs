//! How the checks speak, and what they add up to.

use crate::api::{Arguments, StatusText};
use crate::driver::Platform;
use crate::observe::{Call, Event, pipeline, publish};
use crate::{log, supervisor};
use clmux_views::events::Note;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// Refusals after this many are counted, but not printed.
const MAX_MESSAGES: u64 = 100;

static REFUSALS: AtomicU64 = AtomicU64::new(0);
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
            let place = call.thread.stack().place();
            say(
                call.platform(),
                &format!("{name} at {place} is refused with {}: {reason}", StatusText(*status)),
            )
        }
        MAX_MESSAGES => say(None, "further refusals are counted, but not shown"),
        _ => {}
    }
}

/// Our own code has panicked, so a call may have gone unchecked. Says whether this is the first time.
pub fn note_fault() -> bool {
    supervisor::report("had an internal fault in clmux");
    !HAS_FAULT.swap(true, Relaxed)
}

pub fn reset() {
    REFUSALS.store(0, Relaxed);
}

pub fn conclude(leaked: u64, is_strict: bool) {
    let refused = REFUSALS.load(Relaxed);
    if leaked > 0 {
        supervisor::report(format_args!("leaked objects: {leaked}"));
    }
    if leaked + refused > 0 {
        say(None, &format!("calls refused: {refused}; objects leaked: {leaked}"));
    }
    if is_strict && (leaked + refused > 0 || HAS_FAULT.load(Relaxed)) {
        pipeline::fail_process();
    }
}
