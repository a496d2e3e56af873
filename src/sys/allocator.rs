//! The library's memory: the system's, with a reserve behind it.
//!
//! Rust aborts when an allocation fails, and a guest must not. The reserve carries the work in hand, and the observers
//! then stop. It also serves a signal handler, which may have interrupted `malloc`.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering::Relaxed};

/// Its pages cost nothing until they are used. What may be larger than a part of this is asked for with `try_reserve`.
const RESERVE_SIZE: usize = 8 << 20;

/// NULL until an observer is switched on.
static RESERVE: AtomicPtr<u8> = AtomicPtr::new(std::ptr::null_mut());
static USED: AtomicUsize = AtomicUsize::new(0);
static HAS_RUN_OUT: AtomicBool = AtomicBool::new(false);

/// The thread that is in `for_handler`, or zero.
static HANDLER: AtomicUsize = AtomicUsize::new(0);

pub fn set_reserve_aside() {
    RESERVE.store(super::memory::new_pages(RESERVE_SIZE), Relaxed);
}

#[inline]
pub fn has_run_out() -> bool {
    HAS_RUN_OUT.load(Relaxed)
}

#[inline]
pub fn is_in_handler() -> bool {
    let handler = HANDLER.load(Relaxed);
    handler != 0 && handler == super::thread_token()
}

/// Runs `work` without `malloc`, unless another handler is at work or half of the reserve is gone.
pub fn for_handler(work: impl FnOnce()) {
    if !RESERVE.load(Relaxed).is_null()
        && USED.load(Relaxed) < RESERVE_SIZE / 2
        && HANDLER.compare_exchange(0, super::thread_token(), Relaxed, Relaxed).is_ok()
    {
        super::catch_panic(work);
        HANDLER.store(0, Relaxed);
    }
}

fn from_reserve(layout: Layout) -> *mut u8 {
    let base = RESERVE.load(Relaxed);
    let start = |used: usize| (base.addr() + used).next_multiple_of(layout.align()) - base.addr();
    let end =
        |used| start(used).checked_add(layout.size()).filter(|end| *end <= RESERVE_SIZE && !base.is_null());
    USED.fetch_update(Relaxed, Relaxed, end)
        .map_or(std::ptr::null_mut(), |used| base.wrapping_add(start(used)))
}

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

// SAFETY: a block is the system's, or a part of the reserve that is never handed out again.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if is_in_handler() {
            return from_reserve(layout);
        }
        // SAFETY: the caller's promise about the layout.
        let block = unsafe { System.alloc(layout) };
        if !block.is_null() {
            return block;
        }
        HAS_RUN_OUT.store(true, Relaxed);
        from_reserve(layout)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let is_reserve =
            USED.load(Relaxed) > 0 && block.addr().wrapping_sub(RESERVE.load(Relaxed).addr()) < RESERVE_SIZE;
        if !is_reserve && !is_in_handler() {
            // SAFETY: the caller's promise, and the block is the system's.
            unsafe { System.dealloc(block, layout) }
        }
    }
}
