//! The queues of each context, and a way to bring them all to rest.

use crate::api::{Arguments, constants::*};
use crate::observe::Call;
use crate::observe::live::Owned;
use crate::observe::model::order::{self, Clock};
use crate::observe::model::{self, Known, Link, Standing};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::*};
use std::time::{Duration, Instant};

/// A context with more queues than this is never brought to rest.
const MAX_QUEUES: usize = 64;

/// How long one wait may take, and how many may be in vain before there are no more.
const PATIENCE: Duration = Duration::from_secs(3);
const MAX_VAIN_WAITS: u32 = 2;

/// How often a wait asks whether another thread has made it pointless.
const GLANCE: Duration = Duration::from_millis(5);

/// Goes with a context.
#[derive(Default)]
struct Queues {
    held: Vec<Link>,
    /// The commands of released queues, which go on running.
    orphans: Clock,
    may_overlap: bool,
    has_too_many: bool,
}

static MAY_ANY_OVERLAP: AtomicBool = AtomicBool::new(false);
static VAIN_WAITS: AtomicU32 = AtomicU32::new(0);

/// How many activities have begun, in the upper half, and how many are going on.
static ACTIVITIES: AtomicU64 = AtomicU64::new(0);
const BEGINNING: u64 = 1 << 32 | 1;

/// How many threads are taking references to queues that their own calls do not name.
static BORROWERS: AtomicU32 = AtomicU32::new(0);

/// A call that enqueues a command or releases a queue.
pub struct Activity(u64);

impl Activity {
    pub fn begin() -> Self {
        Self(ACTIVITIES.fetch_add(BEGINNING, SeqCst).wrapping_add(BEGINNING))
    }

    /// Whether there has been no other at any time since this one began.
    pub fn is_alone(&self) -> bool {
        self.0 as u32 == 1 && ACTIVITIES.load(SeqCst) == self.0
    }
}

impl Drop for Activity {
    fn drop(&mut self) {
        ACTIVITIES.fetch_sub(1, SeqCst);
    }
}

/// Whether any context has had two queues at once, or one that is out of order.
pub fn may_any_overlap() -> bool {
    MAY_ANY_OVERLAP.load(Relaxed)
}

fn with_queues<T>(queue: Known, work: impl FnOnce(&mut Queues) -> T) -> Option<T> {
    queue.with(|entry| entry.parent)??.with(|context| {
        if context.attachment::<Queues>().is_none() {
            context.attach(Queues::default());
        }
        context.attachment().map(work)
    })?
}

/// The same for this queue's context.
pub fn may_overlap(queue: Known) -> bool {
    may_any_overlap() && with_queues(queue, |queues| queues.may_overlap) == Some(true)
}

pub fn note_queue(call: &Call) -> Option<()> {
    let properties =
        call.made()?.number(CL_QUEUE_PROPERTIES).filter(|bits| bits & CL_QUEUE_ON_DEVICE == 0)?;
    let queue = model::find(call.thread, call.result() as usize)?;
    with_queues(queue, |queues| {
        queues.may_overlap |= properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0
            || !(queues.held.is_empty() && queues.orphans.is_over());
        MAY_ANY_OVERLAP.fetch_or(queues.may_overlap, Relaxed);
        queues.has_too_many |= queues.held.len() == MAX_QUEUES;
        if !queues.has_too_many {
            queues.held.push(queue.link());
        }
    })
}

pub fn before_release(call: &Call) -> Activity {
    let activity = Activity::begin();
    while BORROWERS.load(SeqCst) != 0 {
        std::thread::yield_now();
    }
    if let Some(queue) = call.subject().filter(|queue| queue.with(|entry| entry.references) == Some(1)) {
        let commands = order::commands_of(queue);
        with_queues(queue, |queues| {
            queues.held.retain(|held| held.id != queue.id);
            queues.orphans.join(&commands);
            queues.orphans.prune();
        });
    }
    activity
}

/// All queues of the call's context. A release that begins meanwhile waits until we have our references.
fn borrow(call: &Call, activity: &Activity) -> Option<Vec<Owned>> {
    struct Borrowing;
    impl Drop for Borrowing {
        fn drop(&mut self) {
            BORROWERS.fetch_sub(1, SeqCst);
        }
    }
    let own = call.subject()?;
    let held = with_queues(own, |queues| {
        let is_whole = !queues.has_too_many && queues.held.iter().any(|held| held.id == own.id);
        (is_whole && queues.orphans.is_over()).then(|| queues.held.clone())
    })??;
    BORROWERS.fetch_add(1, SeqCst);
    let _borrowing = Borrowing;
    let retain =
        |queue: Link| call.revive(queue.known().filter(|queue| queue.standing == Standing::Held)?)?.retain();
    activity.is_alone().then(|| held.into_iter().map(retain).collect())?
}

/// Whether a wait is likely to end. It is given up anyway after a while.
pub fn can_wait(call: &Call) -> bool {
    !order::is_gated() && VAIN_WAITS.load(Relaxed) < MAX_VAIN_WAITS && !call.thread.is_in_callback()
}

pub fn deadline() -> Instant {
    Instant::now() + PATIENCE
}

/// Waits for every command in the call's context. `None` unless they have all ended well.
pub fn bring_to_rest(call: &Call, activity: &Activity) -> Option<()> {
    let (queues, deadline) = (borrow(call, activity)?, deadline());
    let mark = |queue: &Owned| queue.live().marker(&[]).filter(|_| queue.live().flush());
    let markers: Vec<Owned> = queues.iter().map(mark).collect::<Option<_>>()?;
    // Another thread's new command may hold a marker back until this thread has gone on.
    let ends_well = |marker: &Owned| {
        std::iter::repeat_with(Instant::now)
            .take_while(|now| *now < deadline && activity.is_alone())
            .find_map(|now| marker.live().outcome_by(now + GLANCE))
    };
    let is_at_rest = markers.iter().all(|marker| ends_well(marker) == Some(true));
    VAIN_WAITS.fetch_add((Instant::now() >= deadline).into(), Relaxed);
    is_at_rest.then_some(())
}

/// In a forked child, which has none of the other threads.
pub fn reset() {
    ACTIVITIES.store(0, SeqCst);
    BORROWERS.store(0, SeqCst);
}
