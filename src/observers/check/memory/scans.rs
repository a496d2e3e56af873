//! Has guards scanned right after each command that could change them, in its own queue, and reports what is found.
//!
//! The scans note damage on the device. Those notes are fetched in batches, and no wait for them is without a limit.

use super::super::accesses::{Access, Memory, Mode, Role};
use super::super::{launches, report};
use super::tools::Tools;
use super::{buffers, svm, writes_first};
use crate::api::{Arguments, Function, Param, constants::*};
use crate::driver::Platform;
use crate::observe::Call;
use crate::observe::live::Owned;
use crate::observe::model::memory::Effect;
use crate::observe::model::{Known, State, order};
use crate::observe::padded::{GUARD, Padded};
use crate::observe::scan::{Damage, Notes, Scan};
use crate::observe::stack::Stack;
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

/// Who is to blame if a guard has changed.
#[derive(Clone, Copy)]
enum Writer {
    /// A kernel, through the argument with this index.
    Launch(Known, usize),
    /// The host, through the mapping that has just ended.
    Host,
    Transfer(Function),
}

/// One allocation of one command.
struct Target {
    writer: Writer,
    platform: &'static Platform,
    stack: &'static Stack,
    memory: Memory,
    size: u64,
}

struct Batch {
    notes: Notes,
    /// By ticket.
    targets: Vec<Target>,
}

/// Scans in one queue. A thread takes one out of `IDLE` for as long as it uses it.
struct Scanner {
    scan: Scan,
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

impl Target {
    fn report(&self, Damage { bytes, .. }: &Damage) {
        let (size, is_before) = (self.size as i64, bytes.start < 0);
        let (side, base) = if is_before { ("before the start", 0) } else { ("past the end", size) };
        let fills_guard = bytes.start <= -(GUARD as i64) || bytes.end >= GUARD as i64;
        let is_open_to_host = matches!(self.memory, Memory::Allocation(found) if found.flags & CL_MEM_SVM_FINE_GRAIN_BUFFER != 0);
        let or_host = if is_open_to_host { ", or the host before it," } else { "" };
        let deed = match self.writer {
            Writer::Launch(kernel, index) => {
                format!("a launch{or_host} wrote {side} of {}", launches::argument_of(&kernel, index))
            }
            Writer::Host => format!("the host wrote {side} of the memory that it unmaps here"),
            Writer::Transfer(function) => format!("{} wrote {side} of its destination", function.name()),
        };
        let text = format!(
            "{deed}: it changed bytes {}..{}{} of {}, which has {size}; keep the index within the memory, or allocate more",
            base + bytes.start,
            base + bytes.end,
            if fills_guard { ", and perhaps more," } else { "" },
            self.memory,
        );
        report::finding(Some(self.platform), self.stack, &text);
    }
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
        Some(Self { scan, open: None, closed: VecDeque::new(), queue, context: context.id, tools })
    }

    fn add(&mut self, call: &Call, Job { padded, targets }: Job) -> Option<()> {
        let batch = match &mut self.open {
            Some(batch) => batch,
            none => none.insert(Batch { notes: Notes::new(self.tools.context()?)?, targets: Vec::new() }),
        };
        let (first_ticket, after) =
            (batch.targets.len(), is_out_of_order(call).then(|| call.event()).flatten());
        batch.targets.extend(targets);
        self.scan.enqueue(self.queue.live(), after, &mut batch.notes, &padded, first_ticket)?;
        if batch.targets.len() >= BATCH && !call.thread.is_in_callback() {
            self.collect(Instant::now());
        }
        Some(())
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
            found.sort_by_key(|damage| (damage.ticket, damage.bytes.start));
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
    taken
}

fn is_out_of_order(call: &Call) -> bool {
    let ask = |queue: Known| {
        queue.with(|entry| matches!(&entry.state, State::Queue(queue) if queue.is_out_of_order))
    };
    call.subject().and_then(ask) == Some(true)
}

/// The padded memory whose guards an access could change, and who would have done it.
fn exposed_by(call: &Call, access: &Access) -> Option<(Arc<Padded>, Writer)> {
    let writer = match (access.role, call.plan().effect) {
        (Role::Argument(index), _) => Writer::Launch(call.known(Param::kernel)?, index),
        (_, Some(Effect::Unmap)) => Writer::Host,
        // A driver checks the bounds of a transfer only for a buffer.
        (_, None) if access.mode == Mode::Write && access.object.is_none() => {
            Writer::Transfer(call.function())
        }
        _ => return None,
    };
    let padded = match access.memory {
        Memory::Object(buffer) => buffers::guarded(buffer)?.padded,
        Memory::Allocation(allocation) => svm::padded(allocation.address)?,
    };
    let is_exposed = match writer {
        Writer::Launch(..) => true,
        // A mapping of a device's memory is a copy, which has no guards.
        Writer::Host => padded.parent().is_none(),
        Writer::Transfer(_) => access.area.span().end > padded.size(),
    };
    is_exposed.then_some((padded, writer))
}

/// What is to be scanned after a command.
#[derive(Default)]
pub struct Job {
    padded: Vec<Arc<Padded>>,
    targets: Vec<Target>,
}

/// Before a command.
pub fn prepare(call: &mut Call, accesses: &[Access]) -> Option<Job> {
    let (mut job, mut stack, platform) = (Job::default(), None, call.platform()?);
    // Of several arguments with the same memory, one that can be written is named.
    for access in writes_first(accesses) {
        if job.targets.iter().all(|target| target.memory != access.memory)
            && let Some((padded, writer)) = exposed_by(call, access)
        {
            let stack = *stack.get_or_insert_with(|| call.thread.stack());
            job.targets.push(Target { writer, platform, stack, memory: access.memory, size: padded.size() });
            job.padded.push(padded);
        }
    }
    job.targets.first()?;
    if is_out_of_order(call) {
        call.ask_for_event();
    }
    Some(job)
}

/// After a command.
pub fn follow(call: &Call, job: Job) -> Option<()> {
    let queue = call.subject()?.id;
    let mut scanner = IDLE.with(|idle| idle.get_mut(&queue)?.pop())?.or_else(|| Scanner::new(call))?;
    scanner.add(call, job);
    put_back(queue, scanner);
    Some(())
}

/// Reports what is over. It waits only for the queue `drained`, in which nothing but our scans is left.
pub fn collect(drained: Option<Id>) {
    let has_work = |_, scanner: &Scanner| {
        !scanner.closed.is_empty() || scanner.open.as_ref().is_some_and(|batch| !batch.targets.is_empty())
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
    static LAST: AtomicU64 = AtomicU64::new(0);
    if call.thread.clock.now().saturating_sub(LAST.load(Relaxed)) >= INTERVAL && !call.thread.is_in_callback()
    {
        let is_drained = call.function() == Function::clFinish || !is_out_of_order(call);
        collect(call.subject().filter(|_| is_drained).map(|subject| subject.id));
        LAST.store(call.thread.clock.now(), Relaxed);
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
