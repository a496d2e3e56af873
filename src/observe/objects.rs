//! The table of live objects, by handle.
//!
//! A released object stays a while, so that its use can be named and refused. Memory therefore follows
//! the number of live objects, plus a fixed number of records. Drivers reuse addresses, so most new objects
//! take over such a record in place. Only an address that is new to the table needs the lock.

use super::index;
use super::interned::Interned;
use super::record::*;
use super::serial;
use crate::api::Object;
use crate::driver::Platform;
use crate::sys::lock::Lock;
use std::collections::VecDeque;
use std::sync::atomic::Ordering::*;

/// How many released objects each line remembers.
const REMEMBERED: usize = 1 << 16;

/// The records that there are. Its holder may change the index.
pub struct Table {
    count: usize,
    spare: Vec<&'static Record>,
    /// The released ones with their numbers, oldest first. Contexts and queues have a line of their own: the driver
    /// may keep one for a buffer or an event, which only the checks count as a hold.
    waiting: [VecDeque<(&'static Record, u64)>; 2],
    blocks: Vec<&'static [Record]>,
}

pub static TABLE: Lock<Table> = Lock::new(Table {
    count: 0,
    spare: Vec::new(),
    waiting: [const { VecDeque::new() }; 2],
    blocks: Vec::new(),
});

#[inline(always)]
pub fn find(handle: usize) -> Option<&'static Record> {
    index::search(handle).or_else(|| find_surely(handle))
}

#[inline(never)]
fn find_surely(handle: usize) -> Option<&'static Record> {
    index::search_unlocked(handle).unwrap_or_else(|| TABLE.lock().and_then(|_table| index::search(handle)))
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

impl New {
    #[inline(always)]
    fn fill(&self, record: &'static Record) {
        record.serial.store(serial::next(self.noun), Relaxed);
        record.set_kind(self.noun, self.platform);
        record.flags.store(self.flags, Relaxed);
        record.version.store(self.version, Relaxed);
        record.size.store(self.size, Relaxed);
        record.origin.set(self.origin);
        record.title.set(self.title);
        record.properties.set(None);
        record
            .parent
            .set(self.parent.filter(|parent| !std::ptr::eq(*parent, record) && parent.hold(Hold::Dependent)));
    }

    /// A record is filled while it has one reference, which only some objects keep.
    #[inline(always)]
    fn finish(&self, record: &'static Record) -> &'static Record {
        if self.flags & (COUNTED | PERMANENT) == 0 {
            release(record);
        }
        record
    }
}

impl Table {
    /// Every record that is in the table.
    pub fn records(&self) -> impl Iterator<Item = &'static Record> {
        self.blocks.iter().flat_map(|block| block.iter()).filter(|record| record.handle.load(Relaxed) != 0)
    }

    fn take_spare(&mut self) -> Option<&'static Record> {
        if self.spare.is_empty() {
            // Long blocks keep records that were made in a row side by side, which the processor then reads ahead.
            let block: &'static [Record] =
                (0..(self.count / 16).max(256)).map(|_| Record::default()).collect::<Vec<_>>().leak();
            self.blocks.push(block);
            self.spare.extend(block.iter().rev());
        }
        index::make_room(self.count + 1, self.records());
        self.spare.pop()
    }

    fn unlink(&mut self, record: &'static Record) {
        self.count -= usize::from(index::unlink(record));
    }
}

/// Puts an unheld record in line to be forgotten, and forgets the oldest if the line is too long.
#[inline(never)]
fn line_up(record: &'static Record) -> Option<()> {
    let mut table = TABLE.lock()?;
    let line = usize::from(record.is(Object::Context) || record.is(Object::Queue));
    if record.is_unheld() && !record.is_forgotten() && !record.is_waiting.swap(true, SeqCst) {
        table.waiting[line].push_back((record, record.serial.load(Relaxed)));
    }
    while table.waiting[line].len() > REMEMBERED {
        let (oldest, serial) = table.waiting[line].pop_front()?;
        if oldest.is_unheld() && oldest.serial.load(Relaxed) != serial {
            // A later object has come and gone at its address, and gets its own turn.
            table.waiting[line].push_back((oldest, oldest.serial.load(Relaxed)));
            continue;
        }
        // Its address may have come to life again. It then joins the line anew at its next end.
        oldest.is_waiting.store(false, SeqCst);
        if oldest.forget() {
            table.unlink(oldest);
            table.spare.push(oldest);
        }
    }
    Some(())
}

/// Follows the last hold on `record`. `parent` was read before that went, since the record may now be another's.
#[inline(always)]
fn end(mut record: &'static Record, mut parent: Option<&'static Record>) {
    loop {
        if !record.is_waiting.load(SeqCst) {
            line_up(record);
        }
        let Some(next) = parent else { return };
        (record, parent) = (next, next.parent.get());
        if record.unhold(Hold::Dependent) != Some(true) {
            return;
        }
    }
}

/// Gives up one of the program's references, and says whether there was one.
#[inline(never)]
pub fn release(record: &'static Record) -> bool {
    release_inline(record)
}

#[inline(always)]
pub fn release_inline(record: &'static Record) -> bool {
    let parent = record.parent.get();
    let was_last = if record.has(PERMANENT) { None } else { record.unhold(Hold::Reference) };
    if was_last == Some(true) {
        end(record, parent);
    }
    was_last.is_some()
}

pub fn retain(record: &'static Record) {
    if !record.has(PERMANENT) {
        record.hold(Hold::Reference);
    }
}

/// Gives `handle` a new name, in place of whatever was at its address.
#[inline(always)]
pub fn create(handle: usize, new: New) -> Option<&'static Record> {
    if let Some(record) = index::search(handle).filter(|record| record.claim()) {
        // It may have been forgotten and used for another address since it was found.
        if record.handle.load(Acquire) == handle {
            new.fill(record);
            return Some(new.finish(record));
        }
        record.parent.set(None);
        release(record);
    }
    // A copy, so that the way above can keep `new` in registers.
    insert(handle, New { ..new }, false)
}

/// The record of `handle`, or a new one. Two threads may meet an object for the first time together.
pub fn adopt(handle: usize, new: New) -> Option<&'static Record> {
    insert(handle, new, true)
}

#[inline(never)]
fn insert(handle: usize, new: New, may_exist: bool) -> Option<&'static Record> {
    let mut table = TABLE.lock()?;
    let old = index::search(handle);
    let alike = old.filter(|old| old.is(NOUNS[usize::from(new.noun)].1));
    if may_exist && alike.is_some() {
        return alike;
    }
    let record = table.take_spare()?;
    // A callback can retain an object before the call that makes it has returned.
    record.start_with(1 + alike.filter(|old| !old.has(COUNTED)).map_or(0, Record::references));
    new.fill(record);
    index::link(record, handle);
    table.count += 1;
    // Its children still point to it, so the old record cannot become the new one.
    let ended = old.map(|old| (old, old.parent.get())).filter(|(old, _)| {
        table.unlink(old);
        old.drop_references()
    });
    drop(table);
    ended.inspect(|(old, parent)| end(old, *parent));
    Some(new.finish(record))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn released_objects_are_forgotten_oldest_first_and_live_ones_never() {
        let create = |handle, parent| create(handle, New { flags: COUNTED, parent, ..New::default() });
        let release = |record| release(record).then_some(());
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
        let (used, spare) = TABLE.lock().map(|table| (table.count, table.spare.len())).unwrap_or_default();
        assert_eq!(used, REMEMBERED + 2);
        assert!(spare <= used / 16, "{spare}");
        assert_eq!(parent.map(Record::is_unheld), Some(false));
        child.and_then(release);
        assert_eq!(parent.map(Record::is_unheld), Some(true));

        // The oldest address is used again, and is then the newest.
        let oldest = handle(2 * REMEMBERED + 2);
        assert!(serial(oldest).is_some() && serial(handle(2 * REMEMBERED + 1)).is_none());
        create(oldest, None).and_then(release);
        (3 * REMEMBERED..4 * REMEMBERED - 1)
            .for_each(|index| _ = create(handle(index), None).and_then(release));
        assert_eq!(serial(oldest), Some(3 * REMEMBERED as u64 + 3));
    }
}
