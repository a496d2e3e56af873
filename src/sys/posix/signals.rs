//! Gets a word in before a signal takes its course. Only an observer ever asks for this.
//!
//! Our handler takes the place of the program's, with the same flags and mask, and then calls it. A
//! program may install another on top and chain to ours, or put ours back later. Each action that we
//! displace therefore gets a handler function of its own, which keeps every such chain straight.

use crate::sys::{published::Published, signals::HOOK};
use std::ffi::c_void;

/// The signals with which a process crashes, and those with which a user ends it.
pub const CRASHES: [i32; 5] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT];
pub const INTERRUPTIONS: [i32; 2] = [libc::SIGINT, libc::SIGTERM];
const COUNT: usize = CRASHES.len() + INTERRUPTIONS.len();

const HANDLERS: [extern "C-unwind" fn(i32, *mut libc::siginfo_t, *mut c_void); 8] =
    [handle::<0>, handle::<1>, handle::<2>, handle::<3>, handle::<4>, handle::<5>, handle::<6>, handle::<7>];

static DISPLACED: [[Published<libc::sigaction>; HANDLERS.len()]; COUNT] =
    [const { [const { Published::none() }; HANDLERS.len()] }; COUNT];

fn displaced(signal: i32) -> Option<&'static [Published<libc::sigaction>; HANDLERS.len()]> {
    DISPLACED.get(CRASHES.iter().chain(&INTERRUPTIONS).position(|known| *known == signal)?)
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
        let errno = *super::errno();
        let has_address = signal == libc::SIGBUS && crate::sys::memory::read_word(info as usize).is_some();
        let address = if has_address { (*info).si_addr() as usize } else { 0 };
        let is_cured = has_address && super::mapping::cure(address);
        if let Some(hook) = HOOK.get().filter(|_| !is_cured) {
            on_large_stack(&|| {
                hook(CRASHES.contains(&signal), signal == libc::SIGABRT, action.sa_sigaction == libc::SIG_DFL)
            });
        }
        *super::errno() = errno;
        if is_cured {
            return;
        }
        // A fault cannot be ignored.
        let is_fault = has_address && (*info).si_code > 0;
        if action.sa_sigaction == libc::SIG_DFL || (action.sa_sigaction == libc::SIG_IGN && is_fault) {
            // The signal is blocked here. It arrives on return, where the core dump should show it.
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        } else if action.sa_sigaction != libc::SIG_IGN {
            std::mem::transmute::<usize, extern "C-unwind" fn(i32, *mut libc::siginfo_t, *mut c_void)>(
                action.sa_sigaction,
            )(signal, info, context);
        }
    }
}

/// A handler may run on a signal stack of a few KiB, which has no room for the hook.
fn on_large_stack(work: &dyn Fn()) {
    const ENOUGH: usize = 64 << 10;
    // SAFETY: the zeroed description is valid, and this call only fills it in.
    let current = unsafe {
        let mut current: libc::stack_t = std::mem::zeroed();
        libc::sigaltstack(std::ptr::null(), &mut current);
        current
    };
    if current.ss_flags & libc::SS_ONSTACK == 0
        || (!super::lent_stack::run_on_another(work) && current.ss_size >= ENOUGH)
    {
        work();
    }
}

/// What one thread knows of the program's signal mask and handlers, which it may change at any time.
#[derive(Default)]
pub struct Care {
    is_mask_known: bool,
    /// A thread that has once blocked `SIGBUS` is asked at every record.
    has_blocked_bus: bool,
    /// When the thread last left the mapped file, and last made sure of the handlers.
    left: u64,
    watched: u64,
    watches: u32,
}

impl Care {
    /// Making sure takes system calls, so a thread in a tight loop does it only now and then.
    #[inline]
    pub fn is_due(&mut self, now: u64, is_entering: bool) -> bool {
        const ALWAYS_AT_FIRST: u32 = 1000;
        const PAUSE_NS: u64 = 2_000;
        const INTERVAL_NS: u64 = 50_000;
        let has_paused = is_entering && now.wrapping_sub(self.left) > PAUSE_NS;
        let is_due =
            self.watches < ALWAYS_AT_FIRST || has_paused || now.wrapping_sub(self.watched) > INTERVAL_NS;
        if is_due {
            (self.watched, self.watches) = (now, self.watches.saturating_add(1));
        }
        is_due
    }

    /// Makes sure of the handler if that is due, and has `unblock_bus` look at the mask again.
    #[inline]
    pub fn renew(&mut self, now: u64, is_entering: bool) {
        if self.is_due(now, is_entering) {
            watch(libc::SIGBUS);
            self.is_mask_known = false;
        }
        self.left = now;
    }

    /// For touching a mapped file, since a fault ends a thread that blocks `SIGBUS`. `None` if this thread does not.
    #[inline]
    pub fn unblock_bus(&mut self) -> Option<BusUnblocked> {
        if self.is_mask_known && !self.has_blocked_bus {
            return None;
        }
        let was_blocked = mask_bus(libc::SIG_UNBLOCK);
        (self.is_mask_known, self.has_blocked_bus) = (true, self.has_blocked_bus || was_blocked);
        was_blocked.then(|| BusUnblocked(()))
    }
}

/// Blocks `SIGBUS` again when it is dropped.
pub struct BusUnblocked(());

/// Says whether the signal was blocked before.
fn mask_bus(how: i32) -> bool {
    // SAFETY: the zeroed sets are valid.
    unsafe {
        let [mut bus, mut before] = [std::mem::zeroed(); 2];
        libc::sigaddset(&mut bus, libc::SIGBUS);
        libc::pthread_sigmask(how, &bus, &mut before);
        libc::sigismember(&before, libc::SIGBUS) == 1
    }
}

impl Drop for BusUnblocked {
    fn drop(&mut self) {
        mask_bus(libc::SIG_BLOCK);
    }
}

/// Puts our handler in front of whatever handles `signal` now, unless it is there already.
pub fn watch(signal: i32) {
    // SAFETY: a zeroed action is valid, and this call only reads the current one.
    let current = unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut current);
        current
    };
    let is_default = current.sa_sigaction == libc::SIG_DFL;
    // PoCL handles SIGFPE to let kernels divide by zero, and passes the other cases down the chain.
    let is_left_alone = (current.sa_sigaction == libc::SIG_IGN && signal != libc::SIGBUS)
        || (signal == libc::SIGFPE && !is_default);
    if is_left_alone || super::image::is_ours(current.sa_sigaction) {
        return;
    }
    let is_same = |known: &libc::sigaction| {
        (known.sa_sigaction, known.sa_flags) == (current.sa_sigaction, current.sa_flags)
    };
    let Some(which) = displaced(signal)
        .and_then(|actions| actions.iter().position(|slot| is_same(slot.get_or_keep(|| current))))
    else {
        return;
    };
    let mut ours = current;
    ours.sa_sigaction = HANDLERS[which] as usize;
    // The signal stack serves after an overflow, but is usually too small unless another can be lent.
    let own_flags = if cfg!(glibc) { libc::SA_ONSTACK } else { 0 };
    ours.sa_flags = libc::SA_SIGINFO | if is_default { own_flags } else { current.sa_flags };
    let mut replaced = current;
    // SAFETY: both actions are valid. If another thread got in between, its action is put back.
    unsafe {
        libc::sigaction(signal, &ours, &mut replaced);
        if replaced.sa_sigaction != current.sa_sigaction {
            libc::sigaction(signal, &replaced, std::ptr::null_mut());
        }
    }
}
