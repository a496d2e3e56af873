//! Pins a fault on its launch. Nothing can be read from a device that has faulted, so the first launch of each kernel from
//! each place is put on trial: it runs alone in its queue, and we wait for it. For a later launch there are only suspects.

use super::super::report;
use super::scans;
use crate::api::{Arguments, Param, constants::*};
use crate::observe::Call;
use crate::observe::live::Live;
use crate::observe::model::{Known, order};
use crate::observe::stack::Stack;
use crate::observers::explain;
use crate::sys::{lock::Lock, signals};
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The addresses of the stacks and of the kernels' names that have had their trial.
static TRIED: Lock<BTreeSet<[usize; 2]>> = Lock::new(BTreeSet::new());

/// The launch on trial.
static ACCUSED: Lock<Option<(Known, &'static Stack)>> = Lock::new(None);

/// Trials end once one has taken too long, or a command may fail for another reason than its own.
static HAVE_ENDED: AtomicBool = AtomicBool::new(false);

/// Whether failed commands have a known cause, so that suspects would mislead.
static IS_EXPLAINED: AtomicBool = AtomicBool::new(false);

const ADVICE: &str = "look for an access far outside its memory";

pub struct Trial {
    kernel: Known,
    stack: &'static Stack,
}

/// A user event that is set to an error makes the commands behind it fail.
pub fn note_status(call: &Call) {
    if call.words()[1] as i32 != CL_COMPLETE {
        HAVE_ENDED.store(true, Relaxed);
        IS_EXPLAINED.store(true, Relaxed);
    }
}

/// Waits for all that is in a queue, and says whether that has ended well. `None` if it has not ended in time.
fn drain(queue: Live) -> Option<bool> {
    let marker = queue.marker(&[]).filter(|_| queue.flush());
    let outcome = marker.map_or(Some(false), |marker| marker.live().outcome_by(scans::deadline()));
    HAVE_ENDED.fetch_or(outcome != Some(true), Relaxed);
    outcome
}

/// Before a launch.
pub fn begin(call: &Call) -> Option<Trial> {
    if HAVE_ENDED.load(Relaxed) || order::is_gated() || call.thread.is_in_callback() {
        return None;
    }
    let (kernel, stack) = (call.known(Param::kernel)?, call.thread.stack());
    let place = [std::ptr::from_ref(stack).addr(), kernel.title?.as_ptr().addr()];
    if !TRIED.with(|tried| tried.insert(place))? || !drain(call.live(Param::command_queue)?)? {
        return None;
    }
    signals::CRASHES.into_iter().for_each(signals::watch);
    ACCUSED.with(|accused| *accused = Some((kernel, stack)));
    Some(Trial { kernel, stack })
}

impl Trial {
    /// After the launch, and after its scan has been enqueued.
    pub fn end(self, call: &Call) -> Option<()> {
        if drain(call.live(Param::command_queue)?)? {
            scans::collect(call.subject().map(|queue| queue.id));
        } else {
            let text = format!(
                "the device failed during a launch of {}, which was alone in its queue; {ADVICE}",
                self.kernel.name()
            );
            IS_EXPLAINED.store(true, Relaxed);
            report::finding(call.platform(), self.stack, &text);
        }
        Some(())
    }
}

impl Drop for Trial {
    fn drop(&mut self) {
        ACCUSED.with(|accused| accused.take_if(|(kernel, _)| kernel.id == self.kernel.id));
    }
}

/// After a call that has failed, perhaps for a fault in a launch that was not on trial.
pub fn report_late_error(call: &Call) -> Option<()> {
    let is_news = call.mark().is_none() && !IS_EXPLAINED.load(Relaxed);
    let text = is_news.then(|| explain::suspects_of_error(call))??;
    report::warn_about(call, &text.replace('\n', " "));
    Some(())
}

/// On a CPU, a kernel's fault is the process's. Another thread may have crashed instead, so this is only a warning.
pub fn report_crash(names_suspects: bool) {
    let has_spoken = IS_EXPLAINED.swap(true, Relaxed);
    if let Some((kernel, stack)) = ACCUSED.with(Option::take).flatten() {
        let text = format!("the process crashed during a launch of {}; {ADVICE}", kernel.name());
        report::warning(Some(kernel.platform), stack, &text);
    } else if names_suspects && !has_spoken {
        for (platform, text) in explain::suspects_of_crash() {
            report::say(Some(platform), &format!("warning: {}", text.replace('\n', " ")));
        }
    }
}
