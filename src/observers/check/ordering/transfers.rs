//! The host's memory during a transfer that does not block: it is the driver's until the host knows that it is over.

use super::doubts::Doubts;
use crate::api::{Arguments, Function, Kind, Param, constants::*};
use crate::driver::Platform;
use crate::observe::Call;
use crate::observe::host::Rows;
use crate::observe::model::memory::{self, Effect};
use crate::observe::model::order::{self, Position};
use crate::observe::stack::Stack;
use crate::observers::check::report;
use crate::sys::lock::Lock;
use std::collections::VecDeque;
use std::hash::{BuildHasher, Hasher};
use std::ops::Range;

/// How many sources, destinations and shared ranges are remembered.
const MAX_EACH: usize = 128;

/// Sources are looked at whole until that has come to so many bytes.
const WHOLE_BYTES: u64 = 16 << 20;

/// Any other is looked at in up to so many pieces of this size, which are spread evenly from its start to its end.
const PIECES: u64 = 32;
const PIECE: usize = 2048;

struct Transfer {
    rows: Rows,
    position: Position,
    function: Function,
    platform: &'static Platform,
    stack: &'static Stack,
    doubts: Doubts,
}

#[derive(Clone, Copy, PartialEq)]
struct Fingerprint {
    pieces: u64,
    hash: u64,
}

#[derive(Default)]
struct Transfers {
    /// Each with the fingerprint that it had at its call.
    sources: Vec<(Transfer, Fingerprint)>,
    /// Of reads and of maps, the oldest first.
    destinations: VecDeque<Transfer>,
    /// Memory that a command may change without our knowing when.
    shared: Vec<Range<u64>>,
    /// How much of `WHOLE_BYTES` has been used.
    spent: u64,
}

/// A source is compared under this lock, so no other thread learns in the meantime that it may be used again.
static TRANSFERS: Lock<Transfers> =
    Lock::new(Transfers { sources: Vec::new(), destinations: VecDeque::new(), shared: Vec::new(), spent: 0 });

fn overlap(one: &Range<u64>, other: &Range<u64>) -> bool {
    one.start < other.end && other.start < one.end
}

impl Transfers {
    /// Something other than the host may change these bytes from now on.
    fn excuse(&mut self, bytes: &Range<u64>) {
        self.sources.retain(|(source, _)| !overlap(&source.rows.span(), bytes));
    }

    fn share(&mut self, bytes: Range<u64>) {
        self.excuse(&bytes);
        let distance = |old: &&mut Range<u64>| {
            old.start.saturating_sub(bytes.end).max(bytes.start.saturating_sub(old.end))
        };
        let is_full = self.shared.len() == MAX_EACH;
        match self.shared.iter_mut().min_by_key(distance).filter(|old| is_full || distance(old) == 0) {
            Some(nearest) => *nearest = nearest.start.min(bytes.start)..nearest.end.max(bytes.end),
            None => self.shared.push(bytes),
        }
    }

    /// How many pieces of a new source are looked at.
    fn grant_pieces(&mut self, length: u64) -> u64 {
        let is_whole = length <= WHOLE_BYTES - self.spent;
        self.spent += if is_whole { length } else { 0 };
        length.div_ceil(PIECE as u64).min(if is_whole { u64::MAX } else { PIECES })
    }

    fn is_left_to_host(&self, bytes: &Range<u64>) -> bool {
        !self.shared.iter().any(|shared| overlap(shared, bytes))
            && !self.destinations.iter().any(|destination| overlap(&destination.rows.span(), bytes))
    }
}

/// `None` if the memory cannot be read.
fn fingerprint(rows: &Rows, pieces: u64) -> Option<Fingerprint> {
    let (mut hasher, mut room) = (foldhash::fast::FixedState::default().build_hasher(), [0; PIECE]);
    let piece = &mut room[..rows.length().min(PIECE as u64) as usize];
    let last = rows.length() - piece.len() as u64;
    for index in 0..pieces {
        rows.copy(index.checked_mul(last)? / (pieces - 1).max(1), piece)?;
        hasher.write(piece);
    }
    Some(Fingerprint { pieces, hash: hasher.finish() })
}

/// The host's own memory that a transfer reads from or writes to. SVM and USM are the device's too.
fn host_side(call: &Call, is_wanted: fn(Kind) -> bool) -> Option<Rows> {
    call.plan().blocking?;
    let at = (0..call.words().len()).find(|at| is_wanted(call.kind(*at)))?;
    call.rows(at).filter(|rows| memory::allocation_at(rows.span().start as usize).is_none())
}

fn destination(call: &Call) -> Option<Rows> {
    host_side(call, |kind| matches!(kind, Kind::OutData(_)))
}

pub fn before(call: &Call) {
    let bytes = match call.get(Param::mapped_ptr) {
        Some(address) => Some(address..u64::MAX),
        None if call.function() == Function::clEnqueueNativeKernel => Some(0..u64::MAX),
        None => destination(call).map(|rows| rows.span()),
    };
    bytes.and_then(|bytes| TRANSFERS.with(|transfers| transfers.excuse(&bytes)));
}

pub fn after(call: &Call, position: &Position) -> Option<()> {
    let platform = call.platform().filter(|_| call.plan().blocking.is_some() && !call.is_blocking())?;
    let (function, stack) = (call.function(), call.thread.stack());
    let transfer = |rows| Transfer {
        rows,
        position: position.clone(),
        function,
        platform,
        stack,
        doubts: Doubts::so_far(),
    };
    let is_map = call.plan().effect == Some(Effect::Map);
    let destination = if is_map { call.mapped_rows() } else { destination(call) };
    // While a write is held back, the program may still be filling its source.
    let source = host_side(call, |kind| matches!(kind, Kind::Data(_))).filter(|_| !order::is_gated());
    TRANSFERS.with(|transfers| {
        // Another thread may have waited for it already.
        position.is_over().filter(|is_over| !is_over)?;
        transfers.destinations.extend(destination.map(transfer));
        if transfers.destinations.len() > MAX_EACH {
            let oldest = transfers.destinations.pop_front()?;
            transfers.share(oldest.rows.span());
        }
        let rows = source
            .filter(|rows| transfers.sources.len() < MAX_EACH && transfers.is_left_to_host(&rows.span()))?;
        let pieces = transfers.grant_pieces(rows.length());
        transfers.sources.push((transfer(rows), fingerprint(&rows, pieces)?));
        Some(())
    })?
}

/// Follows the making of a memory object, which may live in the host's memory.
pub fn note_memory_object(call: &Call) -> Option<()> {
    let address = call
        .get(Param::host_ptr)
        .filter(|_| call.get(Param::flags).is_some_and(|flags| flags & CL_MEM_USE_HOST_PTR != 0))?;
    let rows = call.rows(call.function().position(Param::host_ptr)?);
    TRANSFERS.with(|transfers| transfers.share(rows.map_or(address..u64::MAX, |rows| rows.span())))
}

/// A kernel that is given a pointer outside of any allocation can reach all of the host's memory.
pub fn note_pointer_argument(call: &Call) {
    if call
        .get(Param::arg_value)
        .is_some_and(|address| address != 0 && memory::allocation_at(address as usize).is_none())
    {
        TRANSFERS.with(|transfers| transfers.share(0..u64::MAX));
    }
}

impl Transfer {
    fn report(&self, mistake: &str) {
        let (function, queue) = (self.function.name(), self.position.queue());
        let text =
            format!("{function} of {} bytes in {queue} did not block, and {mistake}", self.rows.length());
        let is_certain = self.doubts.allow_certainty(self.platform);
        (if is_certain { report::finding } else { report::warning })(Some(self.platform), self.stack, &text)
    }
}

/// The host is about to learn that some commands are over.
pub fn examine_finished() {
    let spoilt = TRANSFERS.with(|transfers| {
        transfers.destinations.retain(|destination| destination.position.is_over() == Some(false));
        let ended = transfers.sources.extract_if(.., |(source, _)| source.position.is_over() != Some(false));
        let compare = |(source, then): (Transfer, Fingerprint)| {
            let now = source.position.is_over().map(|_| fingerprint(&source.rows, then.pieces))?;
            (now != Some(then)).then_some((source, if now.is_some() { "changed or freed" } else { "freed" }))
        };
        ended.filter_map(compare).collect::<Vec<_>>()
    });
    for (source, verb) in spoilt.unwrap_or_default() {
        source.report(&format!(
            "the host {verb} its source before it knew that the command was over; wait for the command first, or let it block"
        ));
    }
}

pub fn report_unfinished() {
    let destinations =
        TRANSFERS.with(|transfers| std::mem::take(&mut transfers.destinations)).unwrap_or_default();
    for read in destinations.iter().filter(|one| Effect::of(one.function).is_none()) {
        read.report("the program ended without waiting for it; wait for its event or call clFinish before using the data");
    }
}

/// In a forked child, where the parent's transfers are not its own.
pub fn reset() {
    TRANSFERS.with(std::mem::take);
}
