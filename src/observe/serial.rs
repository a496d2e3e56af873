//! The numbers in objects' names. Each noun is numbered on its own.
//!
//! A thread that makes very many objects takes their numbers in blocks, so that it does not fight the others for
//! the counter. That depends only on how many it has made, so a program with a fixed order keeps fixed names.

use super::record::NOUNS;
use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// How many numbers of a noun a thread takes one by one.
const SINGLE: u32 = 4096;
const BLOCK: u32 = 256;

/// The latest number that has been given out, in a cache line of its own.
#[repr(align(64))]
struct Counter(AtomicU64);

static COUNTERS: [Counter; NOUNS.len()] = [const { Counter(AtomicU64::new(0)) }; NOUNS.len()];

/// A thread's numbers of one noun.
struct Share {
    latest: Cell<u64>,
    left: Cell<u32>,
    visits: Cell<u32>,
}

thread_local!(static SHARES: [Share; NOUNS.len()] = const {
    [const { Share { latest: Cell::new(0), left: Cell::new(0), visits: Cell::new(0) } }; NOUNS.len()]
});

impl Share {
    #[inline(never)]
    fn refill(&self, counter: &Counter) {
        let count = if self.visits.get() < SINGLE { 1 } else { BLOCK };
        self.visits.set(self.visits.get().saturating_add(1));
        self.latest.set(counter.0.fetch_add(count.into(), Relaxed));
        self.left.set(count);
    }
}

#[inline(always)]
pub fn next(noun: u8) -> u64 {
    let noun = usize::from(noun) % NOUNS.len();
    // SAFETY: the shares have no destructor, so they last as long as this thread.
    let share = unsafe { &(*SHARES.with(std::ptr::from_ref))[noun] };
    if share.left.get() == 0 {
        share.refill(&COUNTERS[noun]);
    }
    share.left.set(share.left.get() - 1);
    share.latest.set(share.latest.get() + 1);
    share.latest.get()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_thread_counts_without_gaps_and_several_never_share_a_number() {
        const MANY: u64 = 3 * SINGLE as u64 + 7;
        let take = |noun| (0..MANY).map(|_| next(noun)).collect::<Vec<_>>();
        assert_eq!(take(14), Vec::from_iter(1..=MANY));

        let threads = [(); 4].map(|()| std::thread::spawn(move || take(15)));
        let numbers = threads.map(|thread| thread.join().unwrap_or_default());
        assert!(numbers.iter().all(|own| own.is_sorted()));
        let all: std::collections::BTreeSet<u64> = numbers.into_iter().flatten().collect();
        assert_eq!(all.len() as u64, 4 * MANY);
        assert!(all.last() < Some(&(4 * (MANY + u64::from(BLOCK)))));
    }
}
