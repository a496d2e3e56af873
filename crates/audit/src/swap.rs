//! Answers a program's request for an OpenCL loader with clmux, and remembers what it asked for.
//!
//! The dynamic linker holds its lock over all of this.

use crate::c;
use crate::object::Object;
use crate::protocol::{GREETING, LIBRARY, Shared, is_loader_name};
use alloc::ffi::CString;
use core::ffi::{CStr, c_char};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering::Relaxed};

static SHARED: Shared =
    Shared { name: AtomicPtr::new(null_mut()), asker: AtomicUsize::new(0), starter: AtomicUsize::new(0) };
static LIBRARY_PATH: AtomicPtr<c_char> = AtomicPtr::new(null_mut());
static IS_LOADED: AtomicBool = AtomicBool::new(false);

/// Whether the request that the linker is working on was made for clmux.
static IS_FOR_CLMUX: AtomicBool = AtomicBool::new(false);

fn library_path() -> &'static CStr {
    if LIBRARY_PATH.load(Relaxed).is_null() {
        LIBRARY_PATH.store(c::joined(&[c::split(c::own_path()).0, LIBRARY.as_bytes()]).into_raw(), Relaxed);
    }
    // SAFETY: the string is never freed.
    unsafe { CStr::from_ptr(LIBRARY_PATH.load(Relaxed)) }
}

/// Whether `object` is clmux, or acts for it. A driver may itself be called `libOpenCL.so`, or wrap one that is.
pub fn acts_for_clmux(object: Object) -> bool {
    object.is_under_clmux() || SHARED.starter.load(Relaxed) == c::pthread_self()
}

pub fn is_clmux(object: Object) -> bool {
    is_loader_name(c::split(object.path()).1) && object.path() == library_path()
}

/// The file that a request with a slash in it means, if there is one.
fn existing(name: &CStr, asker: Object) -> Option<CString> {
    let bytes = name.to_bytes();
    let Some(rest) = bytes.strip_prefix(b"$ORIGIN/").or_else(|| bytes.strip_prefix(b"${ORIGIN}/")) else {
        return c::real_path(name);
    };
    let origin = if asker.path().is_empty() { c::real_path(c"/proc/self/exe")? } else { asker.path().into() };
    c::real_path(&c::joined(&[c::split(&origin).0, rest]))
}

/// What to look for in place of `name`. `None` makes the request fail.
pub fn request(name: &CStr, asker: Object) -> Option<&CStr> {
    if let Some(address) = name.to_str().ok().and_then(|name| name.strip_prefix(GREETING)) {
        // SAFETY: only the library makes up such a name, from the address of a word that waits for this.
        unsafe { *(address.parse::<usize>().ok()? as *mut &Shared) = &SHARED };
        return None;
    }
    IS_FOR_CLMUX.store(acts_for_clmux(asker), Relaxed);
    let (folder, file) = c::split(name);
    if IS_FOR_CLMUX.load(Relaxed) || !is_loader_name(file) {
        return Some(name);
    }
    // A program may try several paths, and the first that exists is its loader.
    let Some(wanted) = (if folder.is_empty() { Some(name.into()) } else { existing(name, asker) }) else {
        return Some(name);
    };
    if !IS_LOADED.load(Relaxed) {
        SHARED.name.store(wanted.into_raw(), Relaxed);
        SHARED.asker.store(asker.map(), Relaxed);
    } else if folder.is_empty() {
        // Swapped here, the name would not become one of the loaded library's, and glibc's check of symbol
        // versions would abort. So it is left to `attempt`.
        return Some(name);
    }
    // Swapped any later, the library would keep the other's path, and mislead debuggers.
    Some(library_path())
}

/// What to open in place of `path`, which the linker has come to in its search for a bare name.
pub fn attempt(path: &CStr) -> &CStr {
    if !IS_FOR_CLMUX.load(Relaxed) && is_loader_name(c::split(path).1) { library_path() } else { path }
}

/// Marks an object that has just been mapped.
pub fn opened(object: Object) -> Object {
    IS_LOADED.fetch_or(is_clmux(object), Relaxed);
    // No request comes before a path that `dlmopen` is given.
    let is_for_clmux = IS_FOR_CLMUX.swap(false, Relaxed) || acts_for_clmux(object);
    if is_for_clmux || is_clmux(object) { object.under_clmux() } else { object }
}

/// clmux is closed only at exit, or if the library that needs it fails to load.
pub fn closed(object: Object) {
    IS_LOADED.fetch_and(!is_clmux(object), Relaxed);
    let _ = SHARED.asker.compare_exchange(object.map(), 0, Relaxed, Relaxed);
}
