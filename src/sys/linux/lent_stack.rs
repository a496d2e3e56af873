//! Lends start-up a stack where the calling thread has little. Opening a driver alone can take 16 KiB.

use std::ffi::c_void;
use std::mem::MaybeUninit;

/// With this much left, a thread keeps to its own stack, which is what debuggers and garbage collectors expect.
const ENOUGH: usize = 64 << 10;
const SIZE: usize = 2 << 20;
const GUARD: usize = 64 << 10;

unsafe extern "C" {
    fn getcontext(context: *mut libc::ucontext_t) -> i32;
    // Unlike other C libraries, glibc passes on a whole word for each argument.
    fn makecontext(context: *mut libc::ucontext_t, entry: extern "C" fn(*const fn()), count: i32, ...);
    fn swapcontext(from: *mut libc::ucontext_t, to: *const libc::ucontext_t) -> i32;
}

/// The main thread's stack grows, and asking about it would mean reading `/proc`.
fn is_short() -> bool {
    let (mut attributes, mut low, mut size) = (MaybeUninit::uninit(), std::ptr::null_mut::<c_void>(), 0);
    // SAFETY: the attributes are read and destroyed only once they have been filled in.
    unsafe {
        if super::thread_id() == super::process_id()
            || libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) != 0
        {
            return false;
        }
        libc::pthread_attr_getstack(attributes.as_ptr(), &mut low, &mut size);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
    }
    (&raw const size as usize).wrapping_sub(low as usize) < ENOUGH
}

/// Says whether it could.
fn run_on_another(work: fn()) -> bool {
    extern "C" fn entry(work: *const fn()) {
        // SAFETY: this is the caller's argument, and the caller is waiting.
        super::catch_panic(unsafe { *work });
    }
    let mut contexts = Box::<[libc::ucontext_t; 2]>::new_uninit();
    // SAFETY: the stack is a new mapping, which outlives its use. glibc fills in both contexts, and when `entry`
    // returns it goes on from `swapcontext`.
    unsafe {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_STACK;
        let stack = libc::mmap(std::ptr::null_mut(), SIZE, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
        if stack == libc::MAP_FAILED {
            return false;
        }
        libc::mprotect(stack, GUARD, libc::PROT_NONE);
        let here = contexts.as_mut_ptr().cast::<libc::ucontext_t>();
        let there = here.add(1);
        here.write_bytes(0, 2);
        getcontext(there);
        ((*there).uc_stack.ss_sp, (*there).uc_stack.ss_size, (*there).uc_link) = (stack, SIZE, here);
        makecontext(there, entry, 1, &raw const work);
        let has_run = swapcontext(here, there) == 0;
        libc::munmap(stack, SIZE);
        has_run
    }
}

/// Runs `work` with room to spare, and contains a panic in it.
pub fn with_room(work: fn()) {
    if !(is_short() && run_on_another(work)) {
        super::catch_panic(work);
    }
}
