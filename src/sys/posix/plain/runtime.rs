//! What stands in for `sys::linux::glibc` under another C library.

pub use crate::sys::absent::{audit, dry_run, lent_stack};
use crate::sys::library::{Isolation, Library};
use crate::sys::posix::image::{self, Loaded};
use crate::sys::published::keep;
use std::ffi::{CStr, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Only the user's own folders are known.
pub mod search {
    use super::*;

    pub fn folders(_: Library) -> (Vec<PathBuf>, Vec<PathBuf>) {
        let variable = if cfg!(elf) { "LD_LIBRARY_PATH" } else { "DYLD_LIBRARY_PATH" };
        let list = std::env::var_os(variable).filter(|_| !crate::sys::is_privileged());
        (list.iter().flat_map(std::env::split_paths).collect(), Vec::new())
    }

    pub fn cached(_: &OsStr) -> Option<Vec<PathBuf>> {
        None
    }

    pub fn with_lib_expanded(_: &OsStr) -> Option<PathBuf> {
        None
    }
}

pub fn after_destructors(_: extern "C" fn(i32, *mut c_void)) -> bool {
    false
}

impl Loaded {
    /// Its handle, which serves only for comparing unless something else keeps the library open.
    fn handle(&self) -> usize {
        let name = if self.file.is_empty() { std::ptr::null() } else { self.file.as_ptr() };
        // SAFETY: nothing is loaded, and only the reference that is taken here is given back.
        unsafe {
            let handle = libc::dlopen(name, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            _ = if handle.is_null() { libc::dlerror() as i32 } else { libc::dlclose(handle) };
            handle as usize
        }
    }
}

impl Library {
    pub(in crate::sys) fn open_isolated(name: &CStr, _: Isolation, flags: i32) -> Result<Self, Vec<u8>> {
        Self::open_with(name, flags)
    }

    pub fn own() -> Option<Self> {
        let own =
            image::all().into_iter().find(|loaded| loaded.image.contains(Self::own as *const () as usize))?;
        Some(Self { handle: own.handle() }).filter(|own| own.handle != 0)
    }

    /// A handle is opaque, but the same image always has the same one. Ours are among the latest.
    fn loaded(self) -> Option<Loaded> {
        image::all().into_iter().rfind(|loaded| loaded.handle() == self.handle)
    }

    /// The file that the dynamic linker chose.
    pub fn path(self) -> PathBuf {
        let file = self.loaded().map(|loaded| loaded.file).unwrap_or_default();
        Path::new(OsStr::from_bytes(file.to_bytes())).components().collect()
    }

    /// Some address inside the library.
    pub fn address(self) -> usize {
        self.loaded().and_then(|loaded| Some(loaded.image.segments.first()?.0.start)).unwrap_or(0)
    }

    /// The name of its real file has to do.
    pub fn soname(self) -> Option<&'static [u8]> {
        Some(keep(self.path().canonicalize().ok()?).file_name()?.as_bytes())
    }
}
