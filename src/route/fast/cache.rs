//! The fast path's memory: for each function, the tables that the router has approved.
//!
//! Lines are filled in the order of first use and never change, so reading them needs no lock. Each line
//! has its own jump instruction, which keeps branch prediction right when calls alternate between drivers.

use crate::api::{EXPORTS, Function};
use crate::driver::table::Cell;
use crate::sys::memory::LOWEST_ADDRESS;
use std::sync::atomic::{AtomicUsize, Ordering::*};

/// Calls on more tables than this go through the router each time.
pub const LINES: usize = 16;

/// No table is at this address, and it is no likely number: zero or one would match an object that has been wiped.
const NO_KEY: usize = 0x9e37_79b9_7f4a_7c15_u64 as usize;

#[repr(C)]
struct Line {
    key: AtomicUsize,
    cell: AtomicUsize,
}

impl Line {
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
    lines: [Line; LINES],
}

pub static CACHES: [Cache; EXPORTS] = [const {
    Cache {
        mask: AtomicUsize::new(0),
        lines: [const { Line { key: AtomicUsize::new(0), cell: AtomicUsize::new(0) } }; LINES],
    }
}; EXPORTS];

/// Empties the lines, before the first call reads one. Until then they are zeros, which take no room in the file.
pub fn prepare() {
    CACHES.iter().flat_map(|cache| &cache.lines).for_each(|line| line.key.store(NO_KEY, Relaxed));
}

#[inline(always)]
pub fn of(function: Function) -> &'static Cache {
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

    #[inline(always)]
    pub fn find(&self, key: usize) -> Option<usize> {
        self.lines.iter().find_map(|line| line.target(key))
    }

    pub fn remember(&self, key: usize, cell: Cell) {
        let claim = |line: &&Line| {
            line.cell.load(Relaxed) == 0
                && line.cell.compare_exchange(0, cell.address(), Relaxed, Relaxed).is_ok()
        };
        let mut others = self.lines.iter().take_while(|line| line.key.load(Relaxed) != key);
        if let Some(line) = others.find(claim) {
            line.key.store(key, Release);
        }
    }
}
