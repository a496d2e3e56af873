//! What two uses of the same memory amount to when nothing orders them.

use super::history::Use;
use crate::api::constants::*;
use crate::observe::model::order;
use crate::observers::check::accesses::{Memory, Mode, Role};
use crate::observers::check::report;
use crate::sys::lock::Lock;
use itertools::{Either, Itertools};
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

/// How many pairs wait for the user events to be set, and how many pairs of places are remembered.
const MAX_DEFERRED: usize = 64;
const MAX_DISMISSED: usize = 1 << 14;

static DEFERRED: Lock<Vec<[Arc<Use>; 2]>> = Lock::new(Vec::new());

/// The pairs of places that draw no warning: they have drawn one, or their kernels have been seen to keep apart.
static DISMISSED: Lock<BTreeSet<[[usize; 3]; 2]>> = Lock::new(BTreeSet::new());

enum Verdict {
    /// Both touch these bytes.
    Certain(Range<u64>),
    Possible,
    Apart,
}

impl Use {
    /// The bytes that it is certain to touch, in runs that ascend.
    fn touched(&self) -> impl Iterator<Item = Range<u64>> {
        let runs = match &self.changes {
            Some(changes) => Either::Left(changes.runs()),
            None => {
                Either::Right(self.access.is_exact.then(|| self.access.area.runs()).into_iter().flatten())
            }
        };
        runs.coalesce(
            |one, next| if one.end == next.start { Ok(one.start..next.end) } else { Err((one, next)) },
        )
    }

    fn is_known(&self) -> bool {
        self.access.is_exact || self.changes.is_some() || self.access.mode == Mode::Read
    }

    fn writes(&self) -> bool {
        match &self.changes {
            Some(changes) => !changes.is_empty(),
            None => self.access.is_exact && self.access.mode != Mode::Read,
        }
    }

    /// Whether it is a kernel's argument that, as far as is known, the kernel has for reading.
    fn is_input(&self) -> bool {
        !self.access.is_exact && self.is_known() && !self.writes()
    }

    /// Whether it writes into each word of these bytes. A kernel's write may leave some bytes of a word as they were.
    fn fills(&self, bytes: &Range<u64>) -> bool {
        let word = if self.changes.is_some() { 4 } else { 1 };
        let reach = self.touched().fold(bytes.start, |reach, run| match run.start / word * word <= reach {
            true => reach.max(run.end.next_multiple_of(word)),
            false => reach,
        });
        self.writes() && reach >= bytes.end
    }

    fn place(&self) -> [usize; 3] {
        let kernel = self.kernel.and_then(|kernel| kernel.title).map_or(0, |title| title.as_ptr().addr());
        let index = if let Role::Argument(index) = self.access.role { index } else { 0 };
        [std::ptr::from_ref(self.stack).addr(), kernel, index]
    }

    /// `kernel#1 "scale" in queue#2, through argument 0 (global float* x),`
    fn subject(&self) -> String {
        let (queue, function) = (self.position.queue(), self.function.name());
        let (Some(kernel), Role::Argument(index)) = (self.kernel, self.access.role) else {
            return format!("{function} in {queue}");
        };
        let declared =
            kernel.parameters.and_then(|all| all.get(index)).map(|declared| format!(" ({declared})"));
        format!("{} in {queue}, through argument {index}{},", kernel.name(), declared.unwrap_or_default())
    }

    fn verb(&self, is_certain: bool) -> &'static str {
        match (self.writes(), self.is_known()) {
            (true, _) => "writes",
            (false, false) => "may write",
            _ if is_certain || self.access.is_exact => "reads",
            _ => "may read",
        }
    }
}

fn common(one: &Range<u64>, other: &Range<u64>) -> Range<u64> {
    one.start.max(other.start)..one.end.min(other.end)
}

/// The first bytes that two lists of ascending runs have in common.
fn first_common(
    mut ones: impl Iterator<Item = Range<u64>>,
    mut others: impl Iterator<Item = Range<u64>>,
) -> Option<Range<u64>> {
    let (mut one, mut other) = (ones.next()?, others.next()?);
    while common(&one, &other).is_empty() {
        if one.end <= other.end { one = ones.next()? } else { other = others.next()? }
    }
    Some(common(&one, &other))
}

fn judge(old: &Use, new: &Use) -> Verdict {
    let pairs = [(old, new), (new, old)];
    if (old.writes() || new.writes())
        && let Some(bytes) = first_common(old.touched(), new.touched())
    {
        return Verdict::Certain(bytes);
    }
    for (writer, reader) in pairs.into_iter().filter(|(writer, reader)| writer.writes() && reader.is_input())
    {
        let bytes = reader.access.area.span();
        // A kernel that can only read an argument has it for that, so whatever it reads there is at stake.
        if reader.access.mode == Mode::Read && writer.fills(&bytes) {
            return Verdict::Certain(bytes);
        } else if first_common(writer.touched(), std::iter::once(bytes)).is_some() {
            return Verdict::Possible;
        }
    }
    // A kernel's argument may lie between the rows of a rectangle.
    let misses = |(one, other): (&Use, &Use)| {
        one.access.is_exact
            && first_common(one.touched(), std::iter::once(other.access.area.span())).is_none()
    };
    if (old.is_known() && new.is_known()) || pairs.into_iter().any(misses) {
        Verdict::Apart
    } else {
        Verdict::Possible
    }
}

fn describe(old: &Use, new: &Use, bytes: Option<Range<u64>>) -> String {
    let (memory, is_certain) = (new.access.memory, bytes.is_some());
    let (part, them) = match (bytes, memory.is_image()) {
        (Some(_), true) => ("pixels of ".into(), "the same pixels"),
        (Some(bytes), false) => (format!("bytes {bytes:?} of "), "the same bytes"),
        (None, _) => (String::new(), "it"),
    };
    let cure = match old.event {
        Some(event) => format!("add {event} to this command's wait list"),
        None => "ask the earlier command for an event, and add that to this command's wait list".into(),
    };
    let queue =
        if old.position.queue() == new.position.queue() { "the queue is out of order, and " } else { "" };
    let proviso = if is_certain { "" } else { "unless they keep to different bytes, " };
    format!(
        "{} {} {part}{memory}, and {} {} {them}; {queue}nothing orders the two, so {proviso}{cure}\n    the earlier command is at {}",
        new.subject(),
        new.verb(is_certain),
        old.subject(),
        old.verb(is_certain),
        old.stack.place(),
    )
}

/// Says whether the pair of places is new.
fn dismiss(old: &Use, new: &Use) -> bool {
    let mut places = [old.place(), new.place()];
    places.sort_unstable();
    DISMISSED.with(|all| all.len() < MAX_DISMISSED && all.insert(places)) == Some(true)
}

/// Reports a race, if there is one, and says whether that is certain.
fn report(old: &Use, new: &Use) -> bool {
    match judge(old, new) {
        Verdict::Certain(bytes)
            if new.platform.is_some_and(|platform| old.doubts.allow_certainty(platform)) =>
        {
            dismiss(old, new);
            report::finding(new.platform, new.stack, &describe(old, new, Some(bytes)));
            return true;
        }
        Verdict::Apart if old.changes.is_some() || new.changes.is_some() => _ = dismiss(old, new),
        Verdict::Apart => {}
        _ if dismiss(old, new) => report::warning(new.platform, new.stack, &describe(old, new, None)),
        _ => {}
    }
    false
}

/// `unordered` are the earlier uses that `new` does not follow. One finding is enough for them all.
pub fn examine(mut unordered: Vec<Arc<Use>>, new: &Arc<Use>) {
    // Atomic operations order what kernels do in such memory.
    if matches!(new.access.memory, Memory::Allocation(found) if found.flags & CL_MEM_SVM_ATOMICS != 0) {
        return;
    }
    if unordered.is_empty() || !order::is_gated() {
        // Another thread may have waited for one of them meanwhile, and then set the new command's user event.
        unordered.retain(|old| old.is_open());
        unordered.sort_by_key(|old| !old.is_known());
        _ = unordered.iter().any(|old| report(old, new));
    } else {
        // The host may yet order the two, by waiting for one before it sets the other's user event.
        let pairs = unordered.into_iter().map(|old| [old, new.clone()]);
        DEFERRED.with(|deferred| deferred.extend(pairs.take(MAX_DEFERRED - deferred.len())));
    }
}

/// A user event has been set. Once none is left, two commands that the host has not waited for are free to run together.
pub fn settle_deferred() {
    let pairs = (!order::is_gated()).then(|| DEFERRED.with(std::mem::take)).flatten().unwrap_or_default();
    let is_open = |pair: &&[Arc<Use>; 2]| pair.iter().all(|one| one.is_open());
    pairs.iter().filter(is_open).for_each(|[old, new]| _ = report(old, new));
}

pub fn reset() {
    DEFERRED.with(Vec::clear);
}
