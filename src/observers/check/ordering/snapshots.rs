//! What a launch has changed: the difference between its arguments before and after it, with nothing else running.
//!
//! That takes two waits and two reads, so only some launches are looked at, and only the start of a large argument.

use super::queues::{self, Activity};
use super::read_only;
use crate::api::{Arguments, Param, constants::*};
use crate::observe::Call;
use crate::observe::live::{Live, Owned};
use crate::observe::model::memory;
use crate::observers::check::accesses::{Access, Memory, Mode};
use crate::sys::lock::Lock;
use clmux_views::names::Noun;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

/// How much of an argument is looked at.
const WINDOW: u64 = 4 << 20;

/// So many launches of a kernel from one place are looked at, and then each whose number is a power of two.
const FIRST_LAUNCHES: u64 = 8;

/// The bytes that may be looked at: these at the start, and more as time goes by. A launch counts as some bytes too.
const ALLOWANCE: u64 = 32 << 20;
const BYTES_PER_MILLISECOND: u64 = 8 << 10;
const BYTES_PER_LAUNCH: u64 = 128 << 10;

#[derive(Default)]
struct Budget {
    /// By the addresses of a stack and of a kernel's name.
    launches: BTreeMap<[usize; 2], u64>,
    start: Option<Instant>,
    spent: u64,
}

static BUDGET: Lock<Budget> = Lock::new(Budget { launches: BTreeMap::new(), start: None, spent: 0 });

impl Budget {
    fn grants(&mut self, place: [usize; 2], bytes: u64) -> bool {
        let launches = self.launches.entry(place).or_default();
        *launches += 1;
        let is_granted = (*launches <= FIRST_LAUNCHES || launches.is_power_of_two()) && {
            let earned = self.start.get_or_insert_with(Instant::now).elapsed().as_millis() as u64
                * BYTES_PER_MILLISECOND;
            // Half of the allowance is kept for launches from new places.
            self.spent < earned + if *launches == 1 { ALLOWANCE } else { ALLOWANCE / 2 }
        };
        self.spent += if is_granted { bytes + BYTES_PER_LAUNCH } else { 0 };
        is_granted
    }
}

/// The bytes whose values a launch has changed, with a bit for each. They count from the start of the memory.
pub struct Changes {
    start: u64,
    bits: Vec<u64>,
}

impl Changes {
    fn between(start: u64, before: &[u8], after: &[u8]) -> Self {
        let word = |(old, new): (&[u8], &[u8])| match old == new {
            true => 0,
            false => old.iter().zip(new).rev().fold(0, |bits, (old, new)| bits << 1 | u64::from(old != new)),
        };
        let bits = if before == after {
            Vec::new()
        } else {
            before.chunks(64).zip(after.chunks(64)).map(word).collect()
        };
        Self { start, bits }
    }

    pub fn is_empty(&self) -> bool {
        self.bits.is_empty()
    }

    /// The runs of changed bytes, which ascend.
    pub fn runs(&self) -> impl Iterator<Item = Range<u64>> {
        let words = self.bits.iter().zip((self.start..).step_by(64));
        words.flat_map(|(&(mut bits), start)| {
            std::iter::from_fn(move || {
                let first = Some(bits.trailing_zeros()).filter(|_| bits != 0)?;
                let end = first + (bits >> first).trailing_ones();
                bits &= u64::MAX.checked_shl(end).unwrap_or(0);
                Some(start + u64::from(first)..start + u64::from(end))
            })
        })
    }
}

/// Whether the host can change these bytes while the kernel runs, so that a difference would prove nothing.
fn is_open_to_host(access: &Access) -> bool {
    let mappings = match access.memory {
        Memory::Object(object) => memory::mappings_of(object),
        Memory::Allocation(found) if found.flags & CL_MEM_SVM_FINE_GRAIN_BUFFER != 0 => return true,
        Memory::Allocation(found) => memory::mappings_at(found.address),
    };
    mappings.iter().any(|mapping| mapping.is_for_writing)
}

fn window(access: &Access) -> Range<u64> {
    let span = access.area.span();
    span.start..span.end.min(span.start.saturating_add(WINDOW))
}

fn read(call: &Call, queue: Live, access: &Access) -> Option<Vec<u8>> {
    let (window, deadline) = (window(access), queues::deadline());
    let size = window.end - window.start;
    if let Memory::Allocation(allocation) = access.memory {
        return queue.read_svm(allocation.address, size as usize);
    }
    let buffer = call.revive(
        access
            .object?
            .known()
            .filter(|buffer| Some(buffer.context) == call.subject().map(|own| own.context))?,
    )?;
    if buffer.number(CL_MEM_FLAGS)? & (CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_NO_ACCESS) == 0 {
        return queue.read(buffer, 0..size, deadline);
    }
    let copy = queue.related(CL_QUEUE_CONTEXT).first()?.make_buffer(CL_MEM_READ_WRITE, size)?;
    queue.copy(buffer, 0..size, copy.live(), 0, &[])?;
    queue.read(copy.live(), 0..size, deadline)
}

/// Some of a launch's arguments as they were, and the queue of our own that has read them.
pub struct Before {
    queue: Owned,
    arguments: Vec<(Access, Vec<u8>)>,
}

impl Before {
    /// Takes those arguments that the kernel could write, if that would be a mistake or could be a race.
    pub fn take(call: &Call, activity: &Activity, accesses: &[Access]) -> Option<Self> {
        let may_overlap = queues::may_overlap(call.subject()?);
        let is_wanted = |access: &&Access| {
            access.mode == Mode::Either
                && access.object.is_none_or(|object| object.id.noun() == Noun::BUFFER)
                && (may_overlap || read_only::is_only_way_to_write(access, accesses))
        };
        let wanted = || accesses.iter().filter(is_wanted);
        let bytes =
            wanted().map(window).map(|window| window.end - window.start).reduce(|sum, size| sum + size)?;
        let kernel = call.known(Param::kernel)?.title?;
        let place = [std::ptr::from_ref(call.thread.stack()).addr(), kernel.as_ptr().addr()];
        (activity.is_alone()
            && queues::can_wait(call)
            && BUDGET.with(|budget| budget.grants(place, bytes))?)
        .then(|| queues::bring_to_rest(call, activity))??;
        let queue = call.live(Param::command_queue)?.make_queue_beside()?;
        let arguments = wanted()
            .filter(|access| !is_open_to_host(access))
            .filter_map(|access| Some((*access, read(call, queue.live(), access)?)))
            .collect();
        Some(Self { queue, arguments })
    }

    /// Waits for the launch. `None` if another command may have had a hand in the changes.
    pub fn compare(self, call: &Call, activity: &Activity) -> Option<Vec<(Access, Arc<Changes>)>> {
        (!self.arguments.is_empty() && !call.has_failed())
            .then(|| queues::bring_to_rest(call, activity))??;
        let compare = |(access, before): (Access, Vec<u8>)| {
            let after = read(call, self.queue.live(), &access)?;
            Some((access, Arc::new(Changes::between(window(&access).start, &before, &after))))
        };
        Some(self.arguments.into_iter().filter_map(compare).collect()).filter(|_| activity.is_alone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_runs_are_exactly_the_bytes_that_differ() {
        let after: Vec<u8> =
            (0..200).map(|at| u8::from(at == 0 || (60..128).contains(&at) || at == 199)).collect();
        let runs: Vec<_> = Changes::between(1000, &[0; 200], &after).runs().collect();
        assert_eq!(runs, [1000..1001, 1060..1064, 1064..1128, 1199..1200]);
    }
}
