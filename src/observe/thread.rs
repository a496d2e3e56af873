//! What is kept for each thread. A thread that ends leaves its place to the next one, so there are only as many places
//! as there were threads at once.

use super::{model, stack};
use crate::driver::Driver;
use crate::sys::clock::Clock;
use crate::sys::lock::Lock;
use crate::sys::memory::{PAGE, is_readable};
use crate::sys::published::{Published, keep};
use crate::sys::{self, ThreadEnd, fork};
use std::cell::{Cell, OnceCell};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub struct Thread {
    /// Its place among the values of a `PerThread`.
    place: usize,
    generation: u32,
    /// The kernel's id.
    pub id: u32,
    pub clock: Clock,
    /// How many calls, the program's or our own, it is inside of.
    depth: Cell<u32>,
    is_drivers: OnceCell<bool>,
    /// Pages that the kernel has said are readable.
    readable: [Cell<usize>; 64],
    pub(super) objects: model::Cache,
    pub(super) stacks: stack::Cache,
}

// With no destructor, this stays usable in exit handlers and in other keys' destructors.
thread_local!(static CURRENT: Cell<*const Thread> = const { Cell::new(std::ptr::null()) });

static PLACES: AtomicUsize = AtomicUsize::new(0);
static FREE_PLACES: Lock<Vec<usize>> = Lock::new(Vec::new());
static END: Published<ThreadEnd> = Published::none();

extern "C" fn end(_: *mut std::ffi::c_void) {
    let current = CURRENT.replace(std::ptr::null());
    if !current.is_null() {
        // SAFETY: it came from a box. A thread's destructors run after its last call has returned or been unwound.
        let thread = unsafe { Box::from_raw(current.cast_mut()) };
        FREE_PLACES.with(|places| places.push(thread.place));
    }
}

pub fn prepare() {
    END.set(Some(keep(ThreadEnd::new(end))));
}

/// Ends one level of `Thread::descend`, also when an exception from a callback passes through.
pub struct Level<'a>(&'a Thread);

impl Drop for Level<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.depth.set(self.0.depth.get().saturating_sub(1));
    }
}

impl Thread {
    #[inline(always)]
    pub fn with<T>(work: impl FnOnce(&Thread) -> T) -> T {
        // SAFETY: it is freed only as this thread ends.
        let current =
            unsafe { CURRENT.get().as_ref() }.filter(|thread| thread.generation == fork::generation());
        // SAFETY: as above.
        work(current.unwrap_or_else(|| unsafe { &*Self::begin() }))
    }

    /// A forked child's thread begins anew. Its old self stays, since a call may be in flight on it.
    #[cold]
    fn begin() -> *const Thread {
        let place = FREE_PLACES.with(Vec::pop).flatten().unwrap_or_else(|| PLACES.fetch_add(1, Relaxed));
        let thread = Box::into_raw(Box::new(Thread {
            place,
            generation: fork::generation(),
            id: sys::thread_id(),
            clock: Clock::default(),
            depth: Cell::new(0),
            is_drivers: OnceCell::new(),
            readable: [const { Cell::new(usize::MAX) }; 64],
            objects: model::Cache::default(),
            stacks: stack::Cache::default(),
        }));
        let old = CURRENT.replace(thread);
        if !old.is_null() {
            keep(old);
        }
        END.get().inspect(|end| end.set());
        thread
    }

    #[inline]
    pub fn descend(&self) -> Level<'_> {
        self.depth.set(self.depth.get() + 1);
        Level(self)
    }

    /// How many calls it is inside of.
    #[inline]
    pub fn depth(&self) -> usize {
        self.depth.get() as usize
    }

    /// Whether the current call comes from a callback, where the driver may hold its own locks.
    pub fn is_in_callback(&self) -> bool {
        // A driver calls back either inside another call or on a thread of its own, so one look at the stack settles it.
        self.depth.get() > 1 || *self.is_drivers.get_or_init(Driver::is_on_stack)
    }

    /// Whether reading these bytes would not fault. A page that has been readable is taken to stay so.
    #[inline(always)]
    pub(super) fn can_read(&self, address: usize, length: usize) -> bool {
        let Some(last) = address.checked_add(length.saturating_sub(1)) else { return false };
        let is_known = |page: usize| self.readable[page % self.readable.len()].get() == page;
        (address / PAGE == last / PAGE && is_known(last / PAGE)) || self.probe(address, last)
    }

    #[inline(never)]
    fn probe(&self, address: usize, last: usize) -> bool {
        (address / PAGE..last / PAGE + 1).all(|page| {
            let known = &self.readable[page % self.readable.len()];
            known.get() == page
                || (is_readable(address.max(page * PAGE)) && {
                    known.set(page);
                    true
                })
        })
    }
}

/// A value for each thread, which all threads can see. It stays when its thread ends, and the next thread takes it over.
pub struct PerThread<T: 'static>([Published<Vec<Apart<T>>>; usize::BITS as usize]);

/// In a cache line of its own.
#[derive(Default)]
#[repr(align(128))]
struct Apart<T>(T);

impl<T: Default + Sync> PerThread<T> {
    pub const fn new() -> Self {
        Self([const { Published::none() }; usize::BITS as usize])
    }

    /// Each block is twice as long as the one before.
    #[inline(always)]
    pub fn of(&self, thread: &Thread) -> &'static T {
        let block = (thread.place + 1).ilog2();
        &self.0[block as usize].get_or_keep(|| (0..1 << block).map(|_| Apart::default()).collect())
            [thread.place + 1 - (1 << block)]
            .0
    }

    pub fn all(&self) -> impl Iterator<Item = &'static T> {
        self.0
            .iter()
            .filter(|block| block.get().is_some())
            .flat_map(|block| block.get_or_keep(Vec::new))
            .map(|value| &value.0)
    }
}
