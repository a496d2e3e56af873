//! Notices a program that reaches a driver or another loader without clmux, as one with a static loader does.

use crate::files::{self, File};
use crate::object::Object;
use crate::protocol::OWN_MARK;
use crate::swap;
use alloc::vec::Vec;
use core::ffi::{CStr, c_char};
use core::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};

/// Nothing uses a driver or a loader without one of these.
const WAYS_IN: [&CStr; 3] =
    [c"clGetPlatformIDs", c"clGetExtensionFunctionAddress", c"clIcdGetPlatformIDsKHR"];

static FAILURES_FILE: AtomicPtr<c_char> = AtomicPtr::new(core::ptr::null_mut());
static HAS_TOLD: AtomicBool = AtomicBool::new(false);

pub fn prepare(failures_file: &[u8]) {
    FAILURES_FILE.store(files::joined(&[failures_file]).into_raw(), Relaxed);
}

/// A tool that only passes these functions on to clmux has no reason to know the name.
fn is_driver_or_loader(path: &CStr) -> bool {
    File::open(path).is_some_and(|file| file.contains("clIcdGetPlatformIDsKHR", usize::MAX))
        && !files::has_mark(path, OWN_MARK)
}

/// Looks at a symbol that `from` is about to call, or has looked up.
pub fn examine(symbol: &CStr, from: Object, to: Object) {
    let is_suspect = WAYS_IN.contains(&symbol) && !swap::acts_for_clmux(from) && !swap::is_clmux(to);
    if !is_suspect || HAS_TOLD.load(Relaxed) || !is_driver_or_loader(to.path()) {
        return;
    }
    HAS_TOLD.store(true, Relaxed);
    let program = files::real_path(c"/proc/self/exe").unwrap_or_else(|| c"a program".into());
    let parts = [program.to_bytes(), b" uses OpenCL without clmux, through ", to.path().to_bytes()];
    let mut line: Vec<u8> = parts.concat();
    line.iter_mut().filter(|byte| byte.is_ascii_control()).for_each(|byte| *byte = b'?');
    files::write(2, &[b"clmux: ", &line[..], b"; those calls are neither traced nor checked\n"].concat());
    line.push(b'\n');
    // SAFETY: `prepare` has stored a C string, which is never freed.
    File::append(unsafe { CStr::from_ptr(FAILURES_FILE.load(Relaxed)) }, &line);
}
