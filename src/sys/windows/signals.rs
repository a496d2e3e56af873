//! Gets a word in before a crash or Ctrl-C ends the process. Only an observer ever asks for this.

use crate::sys::signals::HOOK;
use std::sync::OnceLock;
use windows_sys::Win32::System::Console::SetConsoleCtrlHandler;
use windows_sys::Win32::System::Diagnostics::Debug::*;

#[derive(Clone, Copy)]
pub enum Signal {
    /// An exception that nothing handles.
    Exception,
    /// Ctrl-C, Ctrl-Break, or the closing of the console.
    Console,
}

pub const CRASHES: [Signal; 1] = [Signal::Exception];
pub const INTERRUPTIONS: [Signal; 1] = [Signal::Console];

static DISPLACED: OnceLock<LPTOP_LEVEL_EXCEPTION_FILTER> = OnceLock::new();

unsafe extern "system" fn on_exception(exception: *const EXCEPTION_POINTERS) -> i32 {
    let displaced = DISPLACED.get().copied().flatten();
    HOOK.get().inspect(|hook| hook(true, false, false));
    // SAFETY: the displaced filter gets what Windows would have given it.
    displaced.map_or(EXCEPTION_CONTINUE_SEARCH, |filter| unsafe { filter(exception) })
}

/// Windows calls this on a new thread, and then the handlers that were there before.
extern "system" fn on_console(_: u32) -> i32 {
    HOOK.get().inspect(|hook| hook(false, false, false));
    0
}

/// Puts our handler in front of the program's, once.
pub fn watch(signal: Signal) {
    static CONSOLE: OnceLock<i32> = OnceLock::new();
    // SAFETY: both handlers are this library's, which is never unloaded.
    unsafe {
        match signal {
            Signal::Exception => {
                _ = DISPLACED.get_or_init(|| SetUnhandledExceptionFilter(Some(on_exception)))
            }
            Signal::Console => _ = CONSOLE.get_or_init(|| SetConsoleCtrlHandler(Some(on_console), 1)),
        }
    }
}

/// A mapped file raises no fault here, so a thread has nothing to keep track of.
#[derive(Default)]
pub struct Care(bool);

impl Care {
    /// True the first time.
    #[inline]
    pub fn is_due(&mut self, _: u64, _: bool) -> bool {
        !std::mem::replace(&mut self.0, true)
    }

    #[inline]
    pub fn renew(&mut self, _: u64, _: bool) {}

    #[inline]
    pub fn unblock_bus(&mut self) -> Option<()> {
        None
    }
}
