//! From a handle to its object: maps behind locks, and in front of them each thread's copies of what it used last.
//!
//! A released object stays a while, so that its use can be named and refused. Memory therefore follows the number of
//! live objects, plus a fixed number.

use super::stamp::Stamp;
use super::{Entry, Known, Link, Source, Standing};
use crate::api::Object;
use crate::observe::thread::Thread;
use crate::sys::lock::Lock;
use clmux_views::names::Id;
use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};

/// How many released objects are remembered, of the contexts and queues and of the others.
const REMEMBERED: usize = 1 << 16;

/// Where the object at one address lives. A slot is never freed, but serves another address once its object is forgotten.
#[derive(Default)]
pub struct Slot {
    stamp: Stamp,
    content: Lock<Content>,
}

#[derive(Default)]
struct Content {
    entry: Option<Entry>,
    /// Whether the slot is in the line of those that wait to be forgotten.
    is_waiting: bool,
}

#[derive(Default)]
struct Shard {
    /// Not a hash table, which valgrind would report as possibly lost in the program's own report.
    slots: BTreeMap<usize, &'static Slot>,
}

#[repr(align(128))]
struct Apart(Lock<Shard>);

static SHARDS: [Apart; 256] = [const { Apart(Lock::new(Shard { slots: BTreeMap::new() })) }; 256];

/// The slots of forgotten objects. All shards share them, since a driver's addresses may wander from one to the next.
static FREE: Lock<Vec<&'static Slot>> = Lock::new(Vec::new());

/// The released objects, oldest first.
static RELEASED: Lock<[VecDeque<Link>; 2]> = Lock::new([const { VecDeque::new() }; 2]);

#[inline]
fn scatter(handle: usize) -> usize {
    ((handle as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as usize
}

fn shard(handle: usize) -> &'static Lock<Shard> {
    // Neighbours in memory are made by one thread, and share a shard.
    &SHARDS[scatter(handle >> 16)].0
}

impl Slot {
    /// Runs `work` on the object with this id, and keeps its facts in step with what that did.
    #[inline]
    pub(super) fn with<T>(&'static self, id: Id, work: impl FnOnce(&mut Entry) -> T) -> Option<T> {
        let mut has_ended = None;
        let result = self.content.with(|content| {
            let entry = content.entry.as_mut().filter(|entry| entry.known.id == id)?;
            let changing = |known: &Known| {
                (known.standing, known.source, known.is_lent, known.context, known.parameters.is_some())
            };
            let before = changing(&entry.known);
            let result = work(entry);
            entry.known.standing = entry.standing();
            if changing(&entry.known) != before {
                self.stamp.advance();
                if entry.known.standing == Standing::Released
                    && !std::mem::replace(&mut content.is_waiting, true)
                {
                    has_ended = Some(entry.known.link());
                }
            }
            Some(result)
        });
        has_ended.into_iter().for_each(line_up);
        result?
    }
}

impl Entry {
    #[inline]
    pub(super) fn standing(&self) -> Standing {
        match self.known.source {
            Source::Permanent | Source::Unborn => Standing::Held,
            _ if self.references > 0 => Standing::Held,
            _ if self.dependents > 0 => Standing::Kept,
            _ => Standing::Released,
        }
    }
}

/// Puts a released object in line to be forgotten, and forgets the oldest if the line is too long.
#[inline(never)]
fn line_up(link: Link) {
    let mut next = Some(link);
    while let Some(link) = next {
        let line = usize::from(matches!(link.id.noun().object(), Object::Context | Object::Queue));
        let oldest = RELEASED.with(|lines| {
            lines[line].push_back(link);
            (lines[line].len() > REMEMBERED).then(|| lines[line].pop_front())?
        });
        next = oldest.flatten().and_then(forget);
    }
}

/// Forgets an object that has had its turn. A later one that has come and gone at its address gets a turn of its own.
fn forget(Link { slot, id }: Link) -> Option<Link> {
    let handle = slot.content.with(|content| content.entry.as_ref().map(|entry| entry.known.handle))??;
    let (later, _forgotten) = shard(handle).with(|shard| {
        slot.content.with(|content| {
            let known = content
                .entry
                .as_ref()
                .map(|entry| entry.known)
                .filter(|known| known.standing == Standing::Released);
            let later = known.filter(|known| known.id != id).map(|known| known.link());
            content.is_waiting = later.is_some();
            if known.is_none() || later.is_some() {
                return (later, None);
            }
            slot.stamp.advance();
            shard.slots.remove(&handle);
            FREE.with(|free| free.push(slot));
            (None, content.entry.take())
        })
    })??;
    later
}

/// A thread's copies, each with its slot's stamp.
pub struct Cache([Cell<Option<(Known, u64)>>; 256]);

impl Default for Cache {
    fn default() -> Self {
        Self([const { Cell::new(None) }; 256])
    }
}

/// The answer always comes from the thread's copy, so that a caller loads only the facts that it uses.
#[inline(always)]
pub fn find(thread: &Thread, handle: usize) -> Option<Known> {
    let copy = &thread.objects.0[scatter(handle)];
    if !copy.get().is_some_and(|(known, stamp)| known.handle == handle && known.slot.stamp.read() == stamp) {
        refresh(copy, handle)?;
    }
    copy.get().map(|(known, _)| known)
}

#[inline(never)]
fn refresh(copy: &Cell<Option<(Known, u64)>>, handle: usize) -> Option<()> {
    let read = |slot: &Slot| {
        let found = slot.content.with(|content| Some((content.entry.as_ref()?.known, slot.stamp.read())))?;
        found.filter(|(known, _)| known.handle == handle)
    };
    // A driver mostly gives a new object the address of one that has just gone.
    let same_slot =
        copy.get().filter(|(known, _)| known.handle == handle).and_then(|(known, _)| read(known.slot));
    let found =
        same_slot.or_else(|| read(shard(handle).with(|shard| shard.slots.get(&handle).copied())??))?;
    copy.set(Some(found));
    Some(())
}

/// Lets `make` put a new object at `handle`. It gets the slot and the object that is there, and may leave that be.
/// Gives the object that is there afterwards, and the one that has been displaced.
pub(super) fn put(
    thread: &Thread,
    handle: usize,
    make: impl FnOnce(&'static Slot, Option<&mut Entry>) -> Option<Entry>,
) -> Option<(Known, Option<Entry>)> {
    let (known, stamp, displaced, has_ended) = shard(handle).with(|shard| {
        let slot = *shard
            .slots
            .entry(handle)
            .or_insert_with(|| FREE.with(Vec::pop).flatten().unwrap_or_else(|| Box::leak(Box::default())));
        slot.content.with(|content| {
            let displaced = make(slot, content.entry.as_mut()).and_then(|new| content.entry.replace(new));
            let entry = content.entry.as_mut()?;
            entry.known.standing = entry.standing();
            slot.stamp.advance();
            let has_ended = entry.known.standing == Standing::Released
                && !std::mem::replace(&mut content.is_waiting, true);
            Some((entry.known, slot.stamp.read(), displaced, has_ended))
        })
    })???;
    thread.objects.0[scatter(handle)].set(Some((known, stamp)));
    has_ended.then(|| line_up(known.link()));
    Some((known, displaced))
}

/// Visits every object, under its lock.
pub fn all(mut visit: impl FnMut(&mut Entry)) {
    for shard in &SHARDS {
        shard.0.with(|shard| {
            shard
                .slots
                .values()
                .for_each(|slot| _ = slot.content.with(|content| content.entry.as_mut().map(&mut visit)))
        });
    }
}
