//! What the tracer keeps for each thread. A thread that ends leaves its entry to the next one, so there
//! are only as many entries as there were threads at once.

use super::crash::Slot;
use super::line::Line;
use super::summary::Tally;
use crate::driver::Driver;
use crate::sys::published::Chain;
use crate::sys::{ThreadEnd, clock::Clock, sanitizer};
use crate::text::Snippet;
use std::cell::Cell;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::*};

/// A thread's calls to one driver, or to the loader itself.
pub struct Lane {
    pub driver: Option<&'static Driver>,
    /// The driver's part of a record.
    pub label: String,
    pub is_selected: bool,
    /// By function, for a summary.
    pub tallies: Box<[Tally]>,
}

impl Lane {
    pub fn name(&self) -> &'static str {
        self.driver.map_or(super::filter::LOADER, |driver| &driver.name)
    }
}

/// How deep calls may nest, through callbacks, before a crash no longer shows the innermost ones.
const DEPTH: usize = 8;

pub struct Thread {
    is_taken: AtomicBool,
    pub lanes: Chain<Lane>,
    /// The calls in flight, outermost first.
    pub slots: [Slot; DEPTH],
    // The rest is for the thread itself.
    pub id: Cell<u32>,
    pub ids: Cell<Snippet<32>>,
    pub clock: Clock,
    pub depth: Cell<usize>,
    /// When it last made sure of the stream and the signal handlers.
    pub last_watch: Cell<u64>,
    lines: [Cell<Option<Box<Line>>>; DEPTH],
}

// SAFETY: the cells are used only by the thread that has set `is_taken`.
unsafe impl Sync for Thread {}

pub static THREADS: Chain<Thread> = Chain::new();

// With no destructor, this stays usable in exit handlers and in other keys' destructors.
thread_local!(static CURRENT: Cell<Option<&'static Thread>> = const { Cell::new(None) });

static END: LazyLock<ThreadEnd> = LazyLock::new(|| {
    extern "C" fn end(_: *mut std::ffi::c_void) {
        CURRENT.take().inspect(|thread| thread.give_up());
    }
    ThreadEnd::new(end)
});

impl Thread {
    /// This thread's entry. `introduce` runs when it gets one.
    #[inline(always)]
    pub fn current(introduce: impl FnOnce(&'static Thread)) -> &'static Thread {
        CURRENT.get().unwrap_or_else(|| {
            let thread = Self::take();
            introduce(thread);
            thread
        })
    }

    #[cold]
    fn take() -> &'static Thread {
        let free = THREADS
            .iter()
            .find(|thread| !thread.is_taken.load(Relaxed) && !thread.is_taken.swap(true, Acquire));
        let thread = free.unwrap_or_else(|| {
            THREADS.push(Thread {
                is_taken: AtomicBool::new(true),
                lanes: Chain::new(),
                slots: Default::default(),
                id: Cell::new(0),
                ids: Cell::new(Snippet::new("")),
                clock: Clock::default(),
                depth: Cell::new(0),
                last_watch: Cell::new(0),
                lines: Default::default(),
            })
        });
        sanitizer::acquire(thread);
        thread.depth.set(0);
        thread.id.set(crate::sys::thread_id());
        CURRENT.set(Some(thread));
        END.set();
        thread
    }

    fn give_up(&self) {
        sanitizer::release(self);
        self.is_taken.store(false, Release);
    }

    /// In a forked child, no call of the parent's is in flight or counted. The other threads' entries may
    /// be half-changed, and stay taken.
    pub fn in_child() {
        for thread in THREADS.iter() {
            thread.slots.iter().for_each(Slot::forget);
            thread.lanes.iter().flat_map(|lane| &lane.tallies).for_each(Tally::clear);
        }
        CURRENT.set(None);
    }

    /// A buffer for a record at this depth.
    #[inline(always)]
    pub fn take_line(&self, depth: usize) -> Box<Line> {
        self.lines.get(depth).and_then(Cell::take).unwrap_or_default()
    }

    #[inline(always)]
    pub fn keep_line(&self, depth: usize, line: Box<Line>) {
        if let Some(kept) = self.lines.get(depth) {
            kept.set(Some(line));
        }
    }
}
