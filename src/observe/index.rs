//! From a handle to its record: a hash table of chains, which readers walk without a lock.
//!
//! Only the holder of `objects::TABLE` changes it.

use super::record::Record;
use crate::sys::published::{Published, keep};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize, Ordering::*, fence};

/// Handles this many bits apart get different buckets. No real driver's objects are smaller.
const GRAIN: u32 = 6;

#[derive(Clone, Copy)]
pub struct Index {
    /// Those that have been outgrown are not freed, since a reader may be in them.
    buckets: *const Published<Record>,
    /// One less than a power of two, and less than the number of buckets.
    mask: usize,
    /// How many bits of address one lap of the buckets covers.
    lap_bits: u32,
}

// The parts of the current index. A reader that mixes two indexes only misses: the buckets are stored before their
// mask and loaded after it, and they never get fewer.
static NO_BUCKET: Published<Record> = Published::none();
static BUCKETS: AtomicPtr<Published<Record>> = AtomicPtr::new((&raw const NO_BUCKET).cast_mut());
static MASK: AtomicUsize = AtomicUsize::new(0);
static LAP_BITS: AtomicU32 = AtomicU32::new(GRAIN);

/// Odd while records move between chains, which can make a reader miss one.
static MOVES: AtomicUsize = AtomicUsize::new(0);

#[inline(always)]
pub fn current() -> Index {
    let mask = MASK.load(Acquire);
    Index { buckets: BUCKETS.load(Acquire), mask, lap_bits: LAP_BITS.load(Relaxed) }
}

impl Index {
    /// Neighbours in memory get neighbouring buckets, which suits the cache, and collide only with other laps.
    /// Each lap starts at a scattered place, so that no spacing of objects is a bad one.
    #[inline(always)]
    fn bucket(self, handle: usize) -> &'static Published<Record> {
        let start = handle.wrapping_shr(self.lap_bits).wrapping_mul(0x61c8_8647);
        // SAFETY: the mask keeps the position within the buckets, which are never freed.
        unsafe { &*self.buckets.add(start.wrapping_add(handle >> GRAIN) & self.mask) }
    }

    fn chain(self, handle: usize) -> impl Iterator<Item = &'static Record> {
        let mut link = self.bucket(handle);
        std::iter::from_fn(move || link.get().inspect(|record| link = &record.next))
    }

    /// Without the table's lock, this may miss.
    #[inline(always)]
    pub fn search(self, handle: usize) -> Option<&'static Record> {
        let mut record = self.bucket(handle).get().filter(|_| handle != 0)?;
        while record.handle.load(Acquire) != handle {
            record = record.next.get()?;
        }
        Some(record)
    }

    fn link(self, record: &'static Record) {
        let head = self.bucket(record.handle.load(Relaxed));
        record.next.set(head.get());
        head.set(Some(record));
    }
}

#[inline(always)]
pub fn search(handle: usize) -> Option<&'static Record> {
    current().search(handle)
}

/// The answer of `search`, if it is sure.
#[inline(always)]
pub fn search_unlocked(handle: usize) -> Option<Option<&'static Record>> {
    let moves = MOVES.load(Acquire);
    let found = search(handle);
    fence(Acquire);
    (found.is_some() || (moves.is_multiple_of(2) && moves == MOVES.load(Relaxed))).then_some(found)
}

fn while_moving(work: impl FnOnce()) {
    MOVES.fetch_add(1, AcqRel);
    work();
    MOVES.fetch_add(1, AcqRel);
}

/// Makes sure of enough buckets for `count` records. `records` are those in the index.
pub fn make_room(count: usize, records: impl Iterator<Item = &'static Record>) {
    if current().mask + 1 < 2 * count {
        let length = (4 * count).next_power_of_two().max(1 << 14);
        let buckets = keep((0..length).map(|_| Published::none()).collect::<Vec<_>>()).as_ptr();
        let index = Index { buckets, mask: length - 1, lap_bits: length.ilog2() + GRAIN };
        while_moving(|| {
            records.for_each(|record| index.link(record));
            BUCKETS.store(buckets.cast_mut(), Release);
            MASK.store(index.mask, Release);
            LAP_BITS.store(index.lap_bits, Relaxed);
        });
    }
}

pub fn link(record: &'static Record, handle: usize) {
    record.handle.store(handle, Release);
    current().link(record);
}

/// Takes a record out of its chain, and says whether it was in one.
pub fn unlink(record: &'static Record) -> bool {
    let (index, handle) = (current(), record.handle.load(Relaxed));
    let mut links =
        std::iter::once(index.bucket(handle)).chain(index.chain(handle).map(|record| &record.next));
    let link = links.find(|link| link.get().is_some_and(|next| std::ptr::eq(next, record)));
    link.inspect(|link| {
        while_moving(|| {
            link.set(record.next.get());
            record.handle.store(0, Release);
        })
    })
    .is_some()
}
