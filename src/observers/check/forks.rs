//! A forked child has copies of its parent's drivers, without their threads and their hold on the device.

use super::report;
use crate::api::Object;
use crate::observe::Call;
use crate::sys::fork;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

const ADVICE: &str = "fork before the first OpenCL call, or exec in the child";

/// The generation of the latest process that has been warned.
static WARNED: AtomicU32 = AtomicU32::new(fork::FIRST);

/// Looks at a call in a child. Its exit handlers may well release what its parent made.
#[cold]
pub fn examine(call: &Call) -> Option<()> {
    let subject = call.subject().filter(|_| call.plan().reference_change == 0)?;
    let is_command = subject.object() == Object::Queue && call.plan().event.is_some();
    if is_command && subject.with(|entry| entry.generation)? != fork::generation() {
        let queue = subject.described();
        report::find_in(call, &format!("{queue} was made before a fork, and is the parent's; {ADVICE}"));
    } else if WARNED.swap(fork::generation(), Relaxed) != fork::generation() {
        report::warn_about(
            call,
            &format!("OpenCL is used after a fork, which few drivers survive; {ADVICE}"),
        );
    }
    Some(())
}
