//! What can end a command, or tell the program of its end, without the model's order showing it.
//!
//! A memory object's destructor says that the object's commands are over, and a user event's error cancels those that
//! wait for it. After either, a mistake about an earlier command is only a warning.

use crate::api::{Arguments, Function, Param};
use crate::driver::Platform;
use crate::observe::Call;
use crate::observe::model::{Entry, memory, order};
use crate::observers::check::handles;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// Goes with an outermost memory object if it, or a part of it, has a destructor.
struct Destructor;

static HAS_DESTRUCTORS: AtomicBool = AtomicBool::new(false);
static DOUBTS: AtomicU64 = AtomicU64::new(0);

/// How many reasons for doubt there had been when a command was enqueued.
#[derive(Clone, Copy)]
pub struct Doubts(u64);

impl Doubts {
    pub fn so_far() -> Self {
        Self(DOUBTS.load(Relaxed))
    }

    /// Whether the model knows all that the program does about that command.
    pub fn allow_certainty(self, platform: &Platform) -> bool {
        self.0 == DOUBTS.load(Relaxed) && !order::has_unseen_order() && handles::sees_everything(platform)
    }
}

/// Runs `work` on the object whose memory the call's own object has.
fn with_outermost<T>(call: &Call, work: impl FnOnce(&mut Entry) -> T) -> Option<T> {
    memory::extent(call.subject()?.link())?.0.with(work)
}

/// Looks at a call before the driver does, which may call back at once.
pub fn follow(call: &Call) {
    let is_reason = match call.function() {
        Function::clSetMemObjectDestructorCallback => {
            HAS_DESTRUCTORS.store(true, Relaxed);
            with_outermost(call, |entry| entry.attach(Destructor));
            false
        }
        Function::clReleaseMemObject => {
            HAS_DESTRUCTORS.load(Relaxed)
                && with_outermost(call, |entry| entry.attachment::<Destructor>().is_some()) != Some(false)
        }
        Function::clSetUserEventStatus => {
            call.get(Param::execution_status).is_some_and(|status| (status as i32) < 0)
        }
        _ => false,
    };
    if is_reason {
        DOUBTS.fetch_add(1, Relaxed);
    }
}
