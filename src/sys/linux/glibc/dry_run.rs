//! Has another loader look for its drivers without letting it load one, and notes where it looks.

use super::search;
use crate::sys::library::{Isolation, Library};
use crate::sys::published::Chain;
use clmux_config::discovery::{folders, manifest};
use clmux_config::settings;
use itertools::Itertools;
use std::ffi::{CStr, OsStr, OsString, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub struct Findings {
    /// Those that it lists, or reads a manifest in.
    pub folders: Vec<PathBuf>,
    /// What it passes to `dlopen`, in order.
    pub libraries: Vec<OsString>,
    /// Where it would look for a bare name before the system's folders.
    pub library_path: Vec<PathBuf>,
}

static FOLDERS: Chain<PathBuf> = Chain::new();
static LIBRARIES: Chain<OsString> = Chain::new();

/// # Safety
/// `name` is NULL or a C string.
unsafe fn path<'a>(name: *const c_char) -> &'a Path {
    // SAFETY: the caller's promise.
    let name = if name.is_null() { c"" } else { unsafe { CStr::from_ptr(name) } };
    Path::new(OsStr::from_bytes(name.to_bytes()))
}

// Each of these has the safety contract of the function that it stands in for.

unsafe extern "C" fn dlopen(name: *const c_char) -> usize {
    // SAFETY: the caller's promise.
    LIBRARIES.push(unsafe { path(name) }.into());
    0
}

unsafe extern "C" fn opendir(name: *const c_char) -> *mut libc::DIR {
    // SAFETY: the caller's promise.
    unsafe {
        FOLDERS.push(path(name).into());
        libc::opendir(name)
    }
}

/// The other loaders hang on a manifest that is a pipe, and crash on one that is empty or huge.
unsafe extern "C" fn fopen(name: *const c_char, mode: *const c_char) -> *mut libc::FILE {
    // SAFETY: the caller's promise.
    let path = unsafe { path(name) };
    if let Some(folder) =
        path.parent().filter(|folder| folder.is_absolute() && folders::is_manifest(path.as_ref()))
    {
        FOLDERS.push(folder.into());
    }
    let is_fit =
        path.metadata().is_ok_and(|file| file.is_file() && (1..=manifest::MAX_SIZE).contains(&file.len()));
    // SAFETY: the caller's promise.
    if is_fit { unsafe { libc::fopen(name, mode) } } else { std::ptr::null_mut() }
}

/// Its own log would say that no driver can be opened.
unsafe extern "C" fn getenv(name: *const c_char) -> *mut c_char {
    let hidden = [settings::OCL_ICD_DEBUG.name, settings::OCL_ICD_ENABLE_TRACE.name].map(Path::new);
    // SAFETY: the caller's promise.
    unsafe { if hidden.contains(&path(name)) { std::ptr::null_mut() } else { libc::getenv(name) } }
}

fn oldest_first<T: Clone + Sync>(chain: &Chain<T>) -> impl Iterator<Item = T> {
    chain.iter().cloned().collect_vec().into_iter().rev()
}

/// Opens `loader` and asks it for the platforms. An error is a reason to show.
///
/// It stays mapped, but nothing can ask for it by name. Closing a library that has thread-local data sends glibc
/// into an endless recursion under LeakSanitizer.
pub fn of(loader: &Path) -> Result<Findings, Vec<u8>> {
    let (library, _) = Library::open(loader.as_ref(), Isolation::None)?;
    let list = library.symbol("clGetPlatformIDs").ok_or("it has no clGetPlatformIDs")?;
    let library_path = search::folders(library).0;
    // SAFETY: each stand-in takes the arguments of its namesake, and `clGetPlatformIDs` has this signature.
    // The program never got this library, so nothing else is using it.
    unsafe {
        library.forget_soname();
        library.redirect(c"opendir", opendir as *const ());
        library.redirect(c"fopen", fopen as *const ());
        library.redirect(c"fopen64", fopen as *const ());
        library.redirect(c"getenv", getenv as *const ());
        if !library.redirect(c"dlopen", dlopen as *const ()) {
            return Err("its calls to dlopen cannot be watched".into());
        }
        std::mem::transmute::<usize, unsafe extern "C" fn(u32, usize, &mut u32) -> i32>(list)(0, 0, &mut 0);
    }
    let (folders, libraries) =
        (oldest_first(&FOLDERS).unique().collect(), oldest_first(&LIBRARIES).collect());
    Ok(Findings { folders, libraries, library_path })
}
