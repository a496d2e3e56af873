//! The fast path's memory: for each function, the tables that the router has approved.
//!
//! Ways are filled in the order of first use and never change, so reading them needs no lock. Each way
//! has its own jump instruction, which keeps branch prediction right when calls alternate between drivers.

use crate::api::{EXPORTS, F};
use crate::driver::table::Cell;
use crate::os::memory::LOWEST_ADDRESS;
use std::sync::atomic::{AtomicUsize, Ordering::*};

/// Calls on more tables than this go through the router each time.
pub const WAYS: usize = 16;

/// No table is at this address, and it is no likely number: zero or one would match an object that has been wiped.
const NO_KEY: usize = 0x9e37_79b9_7f4a_7c15_u64 as usize;

#[repr(C)]
struct Way {
    key: AtomicUsize,
    cell: AtomicUsize,
}

impl Way {
    #[inline(always)]
    fn target(&self, key: usize) -> Option<usize> {
        // SAFETY: `remember` stores a key only after its cell.
        (self.key.load(Acquire) == key).then(|| unsafe { Cell::at(self.cell.load(Relaxed)) }.target())
    }
}

/// The assembly relies on this layout.
#[repr(C, align(64))]
pub struct Cache {
    /// A handle with none of these bits leaves the fast path, before anything reads through it. One test
    /// thus catches both NULL and, with no bits, a diverted function.
    mask: AtomicUsize,
    ways: [Way; WAYS],
}

pub static CACHES: [Cache; EXPORTS] = [const {
    Cache {
        mask: AtomicUsize::new(0),
        ways: [const { Way { key: AtomicUsize::new(0), cell: AtomicUsize::new(0) } }; WAYS],
    }
}; EXPORTS];

/// Empties the ways, before the first call reads one. Until then they are zeros, which take no room in the file.
pub fn prepare() {
    CACHES.iter().flat_map(|cache| &cache.ways).for_each(|way| way.key.store(NO_KEY, Relaxed));
}

#[inline(always)]
pub fn of(function: F) -> &'static Cache {
    &CACHES[function as usize]
}

impl Cache {
    pub fn divert(&self, is_diverted: bool) {
        self.mask.store(if is_diverted { 0 } else { !(LOWEST_ADDRESS - 1) }, Release);
    }

    #[inline(always)]
    pub fn is_diverted(&self) -> bool {
        self.mask.load(Acquire) == 0
    }

    /// What the first way has for `key`.
    #[allow(dead_code, reason = "only some fast paths use it")]
    #[inline(always)]
    pub fn first(&self, key: usize) -> Option<usize> {
        self.ways[0].target(key)
    }

    #[inline(always)]
    pub fn find(&self, key: usize) -> Option<usize> {
        self.ways.iter().find_map(|way| way.target(key))
    }

    pub fn remember(&self, key: usize, cell: Cell) {
        let claim = |way: &&Way| {
            way.cell.load(Relaxed) == 0
                && way.cell.compare_exchange(0, cell.address(), Relaxed, Relaxed).is_ok()
        };
        let mut others = self.ways.iter().take_while(|way| way.key.load(Relaxed) != key);
        if let Some(way) = others.find(claim) {
            way.key.store(key, Release);
        }
    }
}
