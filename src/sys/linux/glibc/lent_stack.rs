//! Lends start-up and signal handlers a stack where the calling thread has little. Opening a driver alone can take 16 KiB.

use crate::sys;
use std::ffi::c_void;
use std::mem::MaybeUninit;

/// With this much left, a thread keeps to its own stack, which is what debuggers and garbage collectors expect.
const ENOUGH: usize = 64 << 10;
const SIZE: usize = 2 << 20;
const GUARD: usize = 64 << 10;

unsafe extern "C" {
    fn getcontext(context: *mut libc::ucontext_t) -> i32;
    // Unlike other C libraries, glibc passes on a whole word for each argument.
    fn makecontext(context: *mut libc::ucontext_t, entry: extern "C" fn(*const &dyn Fn()), count: i32, ...);
    fn swapcontext(from: *mut libc::ucontext_t, to: *const libc::ucontext_t) -> i32;
}

/// The main thread's stack grows, and asking about it would mean reading `/proc`.
fn is_short() -> bool {
    let (mut attributes, mut low, mut size) = (MaybeUninit::uninit(), std::ptr::null_mut::<c_void>(), 0);
    // SAFETY: the attributes are read and destroyed only once they have been filled in.
    unsafe {
        if sys::thread_id() == sys::process_id()
            || libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) != 0
        {
            return false;
        }
        libc::pthread_attr_getstack(attributes.as_ptr(), &mut low, &mut size);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
    }
    (&raw const size as usize).wrapping_sub(low as usize) < ENOUGH
}

/// Runs `work` on a new stack, and says whether it could. Safe in a signal handler.
pub fn run_on_another(work: &dyn Fn()) -> bool {
    extern "C" fn entry(work: *const &dyn Fn()) {
        // SAFETY: this is the caller's argument, and the caller is waiting.
        sys::catch_panic(unsafe { *work });
    }
    // Two contexts lie above the stack. `libc`'s type is shorter than glibc's on some processors.
    const CONTEXT: usize = 16 << 10;
    // SAFETY: the stack is a new mapping, which outlives its use. glibc fills in both contexts, and when `entry`
    // returns it goes on from `swapcontext`.
    unsafe {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_STACK;
        let stack = libc::mmap(std::ptr::null_mut(), SIZE, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
        if stack == libc::MAP_FAILED {
            return false;
        }
        libc::mprotect(stack, GUARD, libc::PROT_NONE);
        let room = SIZE - 2 * CONTEXT;
        let [here, there] = [room, room + CONTEXT].map(|at| stack.byte_add(at).cast::<libc::ucontext_t>());
        getcontext(there);
        ((*there).uc_stack.ss_sp, (*there).uc_stack.ss_size, (*there).uc_link) = (stack, room, here);
        makecontext(there, entry, 1, &raw const work);
        let has_run = swapcontext(here, there) == 0;
        libc::munmap(stack, SIZE);
        has_run
    }
}

/// Runs `work` with room to spare, and contains a panic in it.
pub fn with_room(work: fn()) {
    if !(is_short() && run_on_another(&work)) {
        sys::catch_panic(work);
    }
}
