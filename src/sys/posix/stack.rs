//! This thread's callers, and the files that they are in. On Linux, nothing here takes the dynamic linker's lock: the program may
//! hold it on another thread, in a constructor that waits for this one.

pub use super::kernel::code;
use std::ffi::{c_int, c_void};
use std::ops::ControlFlow;

unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        state: *mut c_void,
    ) -> c_int;
}

/// A frame's return address, and where the stack stood.
///
/// # Safety
/// The unwinder has just passed this frame.
#[cfg(not(target_arch = "arm"))]
unsafe fn place(frame: *mut c_void) -> [usize; 2] {
    unsafe extern "C" {
        fn _Unwind_GetIP(frame: *mut c_void) -> usize;
        fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
    }
    // SAFETY: the caller's promise.
    unsafe { [_Unwind_GetIP(frame), _Unwind_GetCFA(frame)] }
}

/// The same from the unwinder of 32-bit Arm, which only gives registers. An address's lowest bit marks Thumb code.
#[cfg(target_arch = "arm")]
unsafe fn place(frame: *mut c_void) -> [usize; 2] {
    unsafe extern "C" {
        fn _Unwind_VRS_Get(
            frame: *mut c_void,
            class: c_int,
            number: u32,
            form: c_int,
            value: &mut usize,
        ) -> c_int;
    }
    [15, 13].map(|register| {
        let mut value = 0;
        // SAFETY: the caller's promise. The two zeros ask for a core register as a word.
        unsafe { _Unwind_VRS_Get(frame, 0, register, 0, &mut value) };
        value & !1
    })
}

/// Visits each return address, the innermost first, with where the stack stood when that call was made.
pub fn walk(mut visit: &mut dyn FnMut(usize, usize) -> ControlFlow<()>) {
    extern "C" fn each(frame: *mut c_void, visit: *mut c_void) -> c_int {
        const GO_ON: c_int = 0;
        const STOP: c_int = 5;
        // SAFETY: the unwinder passes a valid frame, and `visit` is the reference below.
        let flow = unsafe {
            let [address, top] = place(frame);
            (*visit.cast::<&mut dyn FnMut(usize, usize) -> ControlFlow<()>>())(address, top)
        };
        if flow.is_break() { STOP } else { GO_ON }
    }
    // SAFETY: `each` matches the callback's type, and `visit` outlives the call.
    unsafe { _Unwind_Backtrace(each, (&raw mut visit).cast()) };
}
