//! Answers a program's request for an OpenCL loader with clmux, and remembers what it asked for.
//!
//! The dynamic linker holds its lock over all of this, so plain loads and stores do. On aarch64, any other atomic
//! operation would need libc.

use crate::object::Object;
use crate::protocol::{GREETING, LIBRARY, MODULE, Shared, is_loader_name};
use crate::{files, system};
use alloc::ffi::CString;
use core::ffi::{CStr, c_char};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize, Ordering::Relaxed};

static SHARED: Shared =
    Shared { name: AtomicPtr::new(null_mut()), asker: AtomicUsize::new(0), starter: AtomicU32::new(0) };
static LIBRARY_PATH: AtomicPtr<c_char> = AtomicPtr::new(null_mut());
static IS_LOADED: AtomicBool = AtomicBool::new(false);

/// Whether the request that the linker is working on was made for clmux.
static IS_FOR_CLMUX: AtomicBool = AtomicBool::new(false);

/// Finds the library beside the module, which is among these.
pub fn prepare(modules: &[u8]) {
    let folder = modules.split(|byte| *byte == b':').find_map(|path| path.strip_suffix(MODULE.as_bytes()));
    LIBRARY_PATH.store(files::joined(&[folder.unwrap_or_default(), LIBRARY.as_bytes()]).into_raw(), Relaxed);
}

fn library_path() -> &'static CStr {
    // SAFETY: `prepare` has stored a C string, which is never freed.
    unsafe { CStr::from_ptr(LIBRARY_PATH.load(Relaxed)) }
}

/// Whether `object` is clmux, or acts for it. A driver may itself be called `libOpenCL.so`, or wrap one that is.
pub fn acts_for_clmux(object: Object) -> bool {
    let starter = SHARED.starter.load(Relaxed);
    // SAFETY: `gettid` has no arguments.
    object.is_under_clmux() || (starter != 0 && starter == unsafe { system::gettid() } as u32)
}

pub fn is_clmux(object: Object) -> bool {
    object.path() == library_path()
}

/// The file that a request with a slash in it means, if there is one.
fn existing(name: &CStr, asker: Object) -> Option<CString> {
    let bytes = name.to_bytes();
    let Some(rest) = bytes.strip_prefix(b"$ORIGIN/").or_else(|| bytes.strip_prefix(b"${ORIGIN}/")) else {
        return files::real_path(name);
    };
    let origin =
        if asker.path().is_empty() { files::real_path(c"/proc/self/exe")? } else { asker.path().into() };
    files::real_path(&files::joined(&[files::split(&origin).0, rest]))
}

/// What to look for in place of `name`.
pub fn request(name: &CStr, asker: Object) -> &CStr {
    if let Some(address) =
        name.to_str().ok().and_then(|name| name.strip_prefix(GREETING)?.parse::<usize>().ok())
    {
        // SAFETY: only the library makes up such a name, from the address of a word that waits for this.
        unsafe { *(address as *mut &Shared) = &SHARED };
        return name;
    }
    IS_FOR_CLMUX.store(acts_for_clmux(asker), Relaxed);
    let (folder, file) = files::split(name);
    if IS_FOR_CLMUX.load(Relaxed) || !is_loader_name(file) {
        return name;
    }
    // A program may try several paths, and the first that exists is its loader.
    let Some(wanted) = (if folder.is_empty() { Some(name.into()) } else { existing(name, asker) }) else {
        return name;
    };
    if !IS_LOADED.load(Relaxed) {
        SHARED.name.store(wanted.into_raw(), Relaxed);
        SHARED.asker.store(asker.map(), Relaxed);
    } else if folder.is_empty() {
        // Swapped here, the name would not become one of the loaded library's, and glibc's check of symbol
        // versions would abort. So it is left to `attempt`.
        return name;
    }
    // Swapped any later, the library would keep the other's path, and mislead debuggers.
    library_path()
}

/// What to open in place of `path`, which the linker has come to in its search for a bare name.
pub fn attempt(path: &CStr) -> &CStr {
    if !IS_FOR_CLMUX.load(Relaxed) && is_loader_name(files::split(path).1) { library_path() } else { path }
}

/// Marks an object that has just been mapped.
pub fn opened(object: Object) -> Object {
    IS_LOADED.store(IS_LOADED.load(Relaxed) || is_clmux(object), Relaxed);
    // No request comes before a path that `dlmopen` is given.
    let is_for_clmux = IS_FOR_CLMUX.load(Relaxed) || acts_for_clmux(object);
    IS_FOR_CLMUX.store(false, Relaxed);
    if is_for_clmux || is_clmux(object) { object.under_clmux() } else { object }
}

/// clmux is closed only at exit, or if the library that needs it fails to load.
pub fn closed(object: Object) {
    IS_LOADED.store(IS_LOADED.load(Relaxed) && !is_clmux(object), Relaxed);
    if SHARED.asker.load(Relaxed) == object.map() {
        SHARED.asker.store(0, Relaxed);
    }
}
