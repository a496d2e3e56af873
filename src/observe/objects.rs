//! The table of live objects, by handle. Looking one up takes no lock; making and ending one does.
//!
//! A released object stays a while, so that its use can be named and refused. Memory therefore follows
//! the number of live objects, plus `REMEMBERED` records.

use super::record::*;
use crate::driver::Platform;
use crate::os::lock::Lock;
use crate::os::published::{Published, keep};
use std::collections::VecDeque;

use std::sync::atomic::{AtomicUsize, Ordering::*, fence};

/// How many released objects are remembered.
const REMEMBERED: usize = 1 << 16;

/// Chains of records. A table that has been outgrown is not freed, since a reader may be in it.
struct Buckets(Box<[Published<Record>]>);

static BUCKETS: Published<Buckets> = Published::none();
/// Odd while records move between chains, which can make a reader miss one.
static MOVES: AtomicUsize = AtomicUsize::new(0);

pub struct Table {
    serials: [u64; NOUNS.len()],
    count: usize,
    spare: Vec<&'static Record>,
    waiting: VecDeque<&'static Record>,
    blocks: Vec<&'static [Record]>,
}

pub static TABLE: Lock<Table> = Lock::new(Table {
    serials: [0; NOUNS.len()],
    count: 0,
    spare: Vec::new(),
    waiting: VecDeque::new(),
    blocks: Vec::new(),
});

impl Buckets {
    /// Handles that are neighbours in memory get neighbouring buckets.
    #[inline(always)]
    fn of(&self, handle: usize) -> &Published<Record> {
        let page = ((handle as u64 >> 12).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize;
        &self.0[page.wrapping_add((handle & 0xfff) >> 5) & (self.0.len() - 1)]
    }

    fn link(&self, record: &'static Record) {
        let head = self.of(record.handle.load(Relaxed));
        record.next.set(head.get());
        head.set(Some(record));
    }
}

#[inline(always)]
fn chain(handle: usize) -> impl Iterator<Item = &'static Record> {
    std::iter::successors(BUCKETS.get().and_then(|buckets| buckets.of(handle).get()), |record| {
        record.next.get()
    })
}

#[inline(always)]
pub fn find(handle: usize) -> Option<&'static Record> {
    match BUCKETS.get()?.of(handle).get() {
        _ if handle == 0 => None,
        Some(first) if first.handle.load(Acquire) == handle => Some(first),
        _ => find_further(handle),
    }
}

#[inline(never)]
fn find_further(handle: usize) -> Option<&'static Record> {
    let is_wanted = |record: &&Record| record.handle.load(Acquire) == handle;
    let moves = MOVES.load(Acquire);
    let found = chain(handle).find(is_wanted);
    fence(Acquire);
    if found.is_some() || (moves.is_multiple_of(2) && moves == MOVES.load(Relaxed)) {
        return found;
    }
    let _table = TABLE.lock()?;
    chain(handle).find(is_wanted)
}

fn while_moving(work: impl FnOnce()) {
    MOVES.fetch_add(1, AcqRel);
    work();
    MOVES.fetch_add(1, AcqRel);
}

/// What a new record starts with.
#[derive(Default)]
pub struct New {
    pub noun: u8,
    pub flags: u8,
    pub version: u8,
    pub size: u64,
    pub platform: Option<&'static Platform>,
    pub parent: Option<&'static Record>,
    pub title: Option<&'static Interned>,
    pub origin: Option<&'static Interned>,
}

impl Table {
    /// Every record that is in the table.
    pub fn records(&self) -> impl Iterator<Item = &'static Record> {
        self.blocks.iter().flat_map(|block| block.iter()).filter(|record| record.handle.load(Relaxed) != 0)
    }

    fn existing(&self, handle: usize) -> Option<&'static Record> {
        chain(handle).find(|record| record.handle.load(Relaxed) == handle)
    }

    fn take_spare(&mut self) -> Option<&'static Record> {
        if self.spare.is_empty() {
            let block: &'static [Record] = (0..256).map(|_| Record::default()).collect::<Vec<_>>().leak();
            self.blocks.push(block);
            self.spare.extend(block.iter().rev());
        }
        if BUCKETS.get().is_none_or(|buckets| buckets.0.len() < 2 * self.count) {
            let length = (4 * self.count).next_power_of_two().max(4096);
            let buckets = keep(Buckets((0..length).map(|_| Published::none()).collect()));
            while_moving(|| {
                self.records().for_each(|record| buckets.link(record));
                BUCKETS.set(Some(buckets));
            });
        }
        self.spare.pop()
    }

    /// Takes a record out of its chain, if it is in one.
    fn unlink(&mut self, record: &'static Record) {
        let Some((handle, buckets)) =
            Some(record.handle.load(Relaxed)).filter(|handle| *handle != 0).zip(BUCKETS.get())
        else {
            return;
        };
        let mut links = std::iter::once(buckets.of(handle)).chain(chain(handle).map(|record| &record.next));
        if let Some(link) = links.find(|link| link.get().is_some_and(|next| std::ptr::eq(next, record))) {
            while_moving(|| {
                link.set(record.next.get());
                record.handle.store(0, Release);
            });
            self.count -= 1;
        }
    }

    /// If nothing holds `record` any more, lets go of its parent and puts it in line to be forgotten.
    pub fn settle(&mut self, record: &'static Record) {
        let mut next = Some(record);
        while let Some(record) = next.filter(|record| record.is_unheld() && !record.has(PERMANENT)) {
            next = record.parent.get();
            record.parent.set(None);
            next.inspect(|parent| parent.dependents.store(parent.dependents.load(Relaxed) - 1, Relaxed));
            if !record.has(WAITING) {
                record.set(WAITING, true);
                self.waiting.push_back(record);
            }
        }
        while let Some(oldest) = (self.waiting.len() > REMEMBERED).then(|| self.waiting.pop_front()).flatten()
        {
            oldest.set(WAITING, false);
            // Its address may have come to life again since it joined the line.
            if oldest.is_unheld() && !oldest.has(PERMANENT) {
                self.unlink(oldest);
                self.spare.push(oldest);
            }
        }
    }

    /// Gives `handle` a new name, in place of whatever was at its address.
    pub fn create(&mut self, handle: usize, new: New) -> Option<&'static Record> {
        let mut references = u32::from(new.flags & COUNTED != 0);
        let mut old = self.existing(handle);
        if let Some(record) = old.filter(|record| !record.is_unheld()) {
            // A callback can retain an object before the call that makes it has returned.
            if !record.has(COUNTED) && record.object() == NOUNS[usize::from(new.noun)].1 {
                references += record.references.load(Relaxed);
            }
            // Its children still point to it, so it cannot become the new one.
            record.references.store(0, Relaxed);
            self.unlink(record);
            self.settle(record);
            old = None;
        }
        let record = old.or_else(|| self.take_spare())?;
        let serial = &mut self.serials[usize::from(new.noun)];
        *serial += 1;
        record.serial.store(*serial, Relaxed);
        record.noun.store(new.noun, Relaxed);
        record.flags.store(new.flags | record.flags.load(Relaxed) & WAITING, Relaxed);
        record.version.store(new.version, Relaxed);
        record.references.store(references, Relaxed);
        record.size.store(new.size, Relaxed);
        record.platform.set(new.platform);
        record.origin.set(new.origin);
        record.title.set(new.title);
        let parent =
            new.parent.filter(|parent| !std::ptr::eq(*parent, record) && parent.handle.load(Relaxed) != 0);
        record.parent.set(
            parent.inspect(|parent| parent.dependents.store(parent.dependents.load(Relaxed) + 1, Relaxed)),
        );
        if old.is_none() {
            record.handle.store(handle, Release);
            BUCKETS.get()?.link(record);
            self.count += 1;
        }
        self.settle(record);
        Some(record)
    }

    /// The record of `handle`, or a new one. Two threads may meet an object for the first time together.
    pub fn adopt(&mut self, handle: usize, new: New) -> Option<&'static Record> {
        let object = NOUNS[usize::from(new.noun)].1;
        self.existing(handle).filter(|record| record.object() == object).or_else(|| self.create(handle, new))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn released_objects_are_forgotten_oldest_first_and_live_ones_never() {
        let create =
            |handle, parent| TABLE.lock()?.create(handle, New { flags: COUNTED, parent, ..New::default() });
        let release = |record: &'static Record| {
            record.references.store(0, Relaxed);
            TABLE.lock().map(|mut table| table.settle(record))
        };
        let parent = create(16, None);
        let child = create(32, parent);
        parent.and_then(release);
        let handle = |index: usize| 4096 + 48 * index;
        (0..3 * REMEMBERED).for_each(|index| _ = create(handle(index), None).and_then(release));

        let serial = |handle| find(handle).map(|record| record.serial.load(Relaxed));
        assert_eq!(
            [16, 32, handle(0), handle(2 * REMEMBERED - 1)].map(serial),
            [Some(1), Some(2), None, None]
        );
        assert_eq!(serial(handle(2 * REMEMBERED)), Some(2 * REMEMBERED as u64 + 3));
        assert_eq!(TABLE.lock().map(|table| table.blocks.len() * 256), Some(REMEMBERED + 256));
        assert_eq!(parent.map(Record::is_unheld), Some(false));
        child.and_then(release);
        assert_eq!(parent.map(Record::is_unheld), Some(true));
    }
}
