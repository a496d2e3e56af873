//! The library's end of `clmux run`: what the audit module knows about the loader that it has displaced.

use crate::sys::library::Library;
use clmux_audit::protocol::{GREETING, Shared};
use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// While this lives, the module takes whatever this thread opens to be opened for clmux, and leaves it alone.
pub struct Audit(&'static Shared);

impl Audit {
    /// `None` unless the process runs under the module.
    pub fn greet() -> Option<Self> {
        let answer = AtomicPtr::<Shared>::default();
        let name = CString::new(format!("{GREETING}{}", answer.as_ptr().expose_provenance())).ok()?;
        let _ = Library::open_with(&name, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        // SAFETY: the module stores the address of a static, and is never unloaded.
        let shared = unsafe { answer.load(Relaxed).as_ref() }?;
        shared.starter.store(crate::sys::thread_id(), Relaxed);
        Some(Self(shared))
    }

    /// What the program asked for when it got clmux, and the object whose search path applies to that.
    pub fn request(&self) -> Option<(&'static OsStr, Library)> {
        // SAFETY: the name is NULL or a C string that is never freed, and the module clears a map that is closed.
        unsafe {
            let name = CStr::from_ptr(std::ptr::NonNull::new(self.0.name.load(Relaxed))?.as_ptr());
            let asker = Library::from_link_map(self.0.asker.load(Relaxed)).or_else(Library::own)?;
            Some((OsStr::from_bytes(name.to_bytes()), asker))
        }
    }
}

impl Drop for Audit {
    fn drop(&mut self) {
        self.0.starter.store(0, Relaxed);
    }
}
