//! Gets a word in before a fatal signal takes its course. Only a trace ever asks for this.
//!
//! Our handler takes the place of the program's, with the same flags and mask, and then calls it. A
//! program may install another on top and chain to ours, or put ours back later. Each action that we
//! displace therefore gets a handler function of its own, which keeps every such chain straight.

use crate::sys::published::Published;
use std::ffi::c_void;

pub const FATAL: [i32; 5] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT];

/// Gets the signal and the faulting address, and says whether it has cured the fault.
/// It may only do what is safe in a signal handler.
pub type Hook = fn(i32, usize) -> bool;

const HANDLERS: [extern "C-unwind" fn(i32, *mut libc::siginfo_t, *mut c_void); 8] =
    [handle::<0>, handle::<1>, handle::<2>, handle::<3>, handle::<4>, handle::<5>, handle::<6>, handle::<7>];

static HOOK: Published<Hook> = Published::none();
static DISPLACED: [[Published<libc::sigaction>; HANDLERS.len()]; FATAL.len()] =
    [const { [const { Published::none() }; HANDLERS.len()] }; FATAL.len()];

fn displaced(signal: i32) -> Option<&'static [Published<libc::sigaction>; HANDLERS.len()]> {
    DISPLACED.get(FATAL.iter().position(|fatal| *fatal == signal)?)
}

extern "C-unwind" fn handle<const WHICH: usize>(
    signal: i32,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
) {
    let Some(action) = displaced(signal).and_then(|actions| actions[WHICH].get()) else { return };
    // SAFETY: `errno` is this thread's. The kernel passes `info`; a program that chains to us may pass
    // anything there, so it is read with care. The displaced handler gets the arguments it asked for.
    unsafe {
        let errno = *libc::__errno_location();
        let has_address = signal == libc::SIGBUS && super::memory::read_word(info as usize).is_some();
        let address = if has_address { (*info).si_addr() as usize } else { 0 };
        let is_cured = HOOK.get().is_some_and(|hook| hook(signal, address));
        *libc::__errno_location() = errno;
        if is_cured {
            return;
        }
        if action.sa_sigaction == libc::SIG_DFL {
            // The signal is blocked here. It arrives on return, where the core dump should show it.
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        } else {
            std::mem::transmute::<usize, extern "C-unwind" fn(i32, *mut libc::siginfo_t, *mut c_void)>(
                action.sa_sigaction,
            )(signal, info, context);
        }
    }
}

/// Puts `hook` in front of whatever handles `signal` now, unless it is there already.
pub fn watch(signal: i32, hook: Hook) {
    HOOK.get_or_keep(hook);
    // SAFETY: a zeroed action is valid, and this call only reads the current one.
    let current = unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut current);
        current
    };
    let is_default = current.sa_sigaction == libc::SIG_DFL;
    // PoCL handles SIGFPE to let kernels divide by zero, and passes the other cases down the chain.
    let is_left_alone = current.sa_sigaction == libc::SIG_IGN || (signal == libc::SIGFPE && !is_default);
    if is_left_alone || super::image::is_ours(current.sa_sigaction) {
        return;
    }
    let is_same = |known: &libc::sigaction| {
        (known.sa_sigaction, known.sa_flags) == (current.sa_sigaction, current.sa_flags)
    };
    let Some(which) = displaced(signal)
        .and_then(|actions| actions.iter().position(|slot| is_same(slot.get_or_keep(current))))
    else {
        return;
    };
    let mut ours = current;
    ours.sa_sigaction = HANDLERS[which] as usize;
    ours.sa_flags = libc::SA_SIGINFO | if is_default { libc::SA_ONSTACK } else { current.sa_flags };
    let mut replaced = current;
    // SAFETY: both actions are valid. If another thread got in between, its action is put back.
    unsafe {
        libc::sigaction(signal, &ours, &mut replaced);
        if replaced.sa_sigaction != current.sa_sigaction {
            libc::sigaction(signal, &replaced, std::ptr::null_mut());
        }
    }
}
