//! Has guards scanned right after each command that could change them, in its own queue, and reports what is found.
//!
//! Launches that follow each other share one scan if a finding would read the same for each of them.
//!
//! The scans note damage on the device. Those notes are fetched in batches, and no wait for them is without a limit.

use super::jobs::{Job, Target};
use super::tools::Tools;
use super::{is_launch, is_out_of_order};
use crate::api::{Arguments, Function, Object, Param};
use crate::observe::Call;
use crate::observe::live::{Live, Owned};
use crate::observe::model::order;
use crate::observe::scan::{Notes, Scan};
use crate::observe::thread::Thread;
use crate::sys::{self, lock::Lock};
use clmux_views::names::Id;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// A batch is closed when it has this many targets, if the program does not wait sooner.
const BATCH: usize = 4096;

/// The program's waits lead to a look at the notes at most this often, in nanoseconds.
const INTERVAL: u64 = 10_000_000;

/// On a busy machine a look is slow. The pause after it is at least this many times as long.
const PAUSE: u64 = 50;

struct Batch {
    notes: Notes,
    /// By ticket.
    targets: Vec<Target>,
}

/// Scans in one queue. A thread takes one out of `IDLE` for as long as it uses it.
struct Scanner {
    scan: Scan,
    /// That of the queue's latest command, which a launch that repeats it may take over.
    postponed: Option<Job>,
    open: Option<Batch>,
    /// Oldest first.
    closed: VecDeque<Batch>,
    queue: Owned,
    context: Id,
    tools: Arc<Tools>,
}

/// By queue.
static IDLE: Lock<BTreeMap<Id, Vec<Scanner>>> = Lock::new(BTreeMap::new());

/// How long to wait for commands. It is short if they may be waiting for this very thread.
pub fn deadline() -> Instant {
    Instant::now() + Duration::from_millis(if order::is_gated() { 20 } else { 3000 })
}

impl Scanner {
    fn new(call: &Call) -> Option<Self> {
        let context = call.subject()?.parent()?;
        let tools = Tools::of(context)?;
        let scan = Scan::new(&*tools.program(!call.thread.is_in_callback())?)?;
        static HAS_HANDLER: AtomicBool = AtomicBool::new(false);
        if !HAS_HANDLER.swap(true, Relaxed) {
            sys::exit::early(finish_at_exit);
        }
        let queue = call.live(Param::command_queue)?.retain()?;
        Some(Self {
            scan,
            postponed: None,
            open: None,
            closed: VecDeque::new(),
            queue,
            context: context.id,
            tools,
        })
    }

    fn add(&mut self, Job { padded, targets }: Job, after: Option<Live>) -> Option<()> {
        let batch = match &mut self.open {
            Some(batch) => batch,
            none => none.insert(Batch { notes: Notes::new(self.tools.context()?)?, targets: Vec::new() }),
        };
        let first_ticket = batch.targets.len();
        batch.targets.extend(targets);
        self.scan.enqueue(self.queue.live(), after, &mut batch.notes, &padded, first_ticket)
    }

    fn catch_up(&mut self) {
        self.postponed.take().map(|job| self.add(job, None));
    }

    fn open_targets(&self) -> usize {
        self.open.as_ref().map_or(0, |batch| batch.targets.len())
    }

    /// Closes the open batch, and reports those that are over by `until`.
    fn collect(&mut self, until: Instant) {
        if let Some(mut batch) = self.open.take_if(|batch| !batch.targets.is_empty()) {
            batch.notes.close(self.queue.live());
            self.closed.push_back(batch);
        }
        while self.closed.front().is_some_and(|batch| batch.notes.outcome(until).is_some())
            && let Some(Batch { mut notes, mut targets }) = self.closed.pop_front()
        {
            let Some(mut found) =
                notes.read(self.tools.queue.live(), Instant::now() + Duration::from_secs(3))
            else {
                continue;
            };
            found.sort_unstable_by_key(|damage| (damage.ticket, damage.bytes.start));
            found
                .iter()
                .for_each(|damage| _ = targets.get(damage.ticket).map(|target| target.report(damage)));
            if found.is_empty() {
                targets.clear();
                self.open = Some(Batch { notes, targets });
            }
        }
    }
}

fn put_back(queue: Id, scanner: Scanner) {
    IDLE.with(|idle| idle.entry(queue).or_default().push(scanner));
}

fn take(mut is_wanted: impl FnMut(Id, &Scanner) -> bool) -> Vec<(Id, Scanner)> {
    let mut taken = Vec::new();
    IDLE.with(|idle| {
        idle.retain(|queue, scanners| {
            taken.extend(scanners.extract_if(.., |one| is_wanted(*queue, one)).map(|one| (*queue, one)));
            !scanners.is_empty()
        })
    });
    // Their queues' next commands will not find them.
    taken.iter_mut().for_each(|(_, scanner)| scanner.catch_up());
    taken
}

/// Before any call on a queue: its command, or what waits for it, must come after the scan of the launch before it.
pub fn catch_up(call: &Call, next: Option<&Job>) -> Option<()> {
    let queue = call.subject().filter(|subject| subject.object() == Object::Queue)?.id;
    let is_due = |scanner: &Scanner| scanner.postponed.as_ref().is_some_and(|job| Some(job) != next);
    while let Some(mut scanner) = IDLE.with(|idle| {
        let scanners = idle.get_mut(&queue)?;
        Some(scanners.swap_remove(scanners.iter().position(is_due)?))
    })? {
        scanner.catch_up();
        put_back(queue, scanner);
    }
    Some(())
}

/// After a command.
pub fn follow(call: &Call, job: Job) -> Option<()> {
    let (queue, is_out_of_order) = (call.subject()?.id, is_out_of_order(call));
    let mut scanner = IDLE.with(|idle| idle.get_mut(&queue)?.pop())?.or_else(|| Scanner::new(call))?;
    scanner.postponed.take_if(|postponed| *postponed == job);
    scanner.catch_up();
    // With no event, nothing can be ordered after it except by another call on this queue.
    if is_launch(call) && !is_out_of_order && call.plan().event.is_some_and(|at| call.words()[at] == 0) {
        scanner.postponed = Some(job);
    } else {
        scanner.add(job, is_out_of_order.then(|| call.event()).flatten());
    }
    if scanner.open_targets() >= BATCH && !call.thread.is_in_callback() {
        scanner.collect(Instant::now());
    }
    put_back(queue, scanner);
    Some(())
}

/// Reports what is over. It waits only for the queue `drained`, in which nothing but our scans is left.
pub fn collect(drained: Option<Id>) {
    let has_work = |_, scanner: &Scanner| {
        scanner.postponed.is_some() || scanner.open_targets() > 0 || !scanner.closed.is_empty()
    };
    for (queue, mut scanner) in take(has_work) {
        scanner.collect(if Some(queue) == drained { deadline() } else { Instant::now() });
        put_back(queue, scanner);
    }
}

pub fn look_around(call: &Call) {
    if !call.thread.is_in_callback() {
        collect(None);
    }
}

/// The program has waited for something.
pub fn after_wait(call: &Call) {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let start = call.thread.clock.now();
    if start >= NEXT.load(Relaxed) && !call.thread.is_in_callback() {
        let is_drained = call.function() == Function::clFinish || !is_out_of_order(call);
        collect(call.subject().filter(|_| is_drained).map(|subject| subject.id));
        let end = call.thread.clock.now();
        NEXT.store(end + INTERVAL.max(PAUSE * end.saturating_sub(start)), Relaxed);
    }
}

fn finish(thread: &Thread, scanners: Vec<(Id, Scanner)>) {
    let until = deadline();
    scanners
        .into_iter()
        .filter(|_| !thread.is_in_callback())
        .for_each(|(_, mut scanner)| scanner.collect(until));
}

/// Reports all that is left in the call's queue or context, and gives up our references there.
pub fn leave(call: &Call) -> Option<()> {
    let subject = call.subject()?.id;
    finish(call.thread, take(|queue, scanner| [queue, scanner.context].contains(&subject)));
    Some(())
}

pub fn release_queue(call: &Call) -> Option<()> {
    call.subject()?.with(|entry| entry.references == 1)?.then(|| leave(call))?
}

/// Runs while the drivers are still alive.
extern "C" fn finish_at_exit() {
    sys::catch_panic(|| {
        crate::observe::pipeline::current();
        Thread::with(|thread| {
            let _level = thread.descend();
            finish(thread, take(|_, _| true))
        })
    });
}

/// In a forked child, where dropping an object does not release it.
pub fn forget() {
    IDLE.with(std::mem::take);
}
