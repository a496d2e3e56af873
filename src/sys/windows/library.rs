//! Opens libraries, and never from the current folder by accident. None is ever closed.

use super::image;
use crate::sys::library::Isolation;
use crate::sys::published::{Chain, keep};
use libloading::os::windows::{
    self as dl, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS, LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR,
};
use std::error::Error as _;
use std::ffi::OsStr;
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use windows_sys::Win32::System::LibraryLoader::{AddDllDirectory, RemoveDllDirectory};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Library {
    /// This is also its first address.
    pub(super) handle: usize,
}

/// Each library is bound to the file that it names, so no other loader's function gets into a driver's table.
pub fn global_symbol(_: &str) -> Option<usize> {
    None
}

static OPENED: Chain<PathBuf> = Chain::new();

/// Whether this is the file of a library that we have opened for ourselves.
pub fn is_opened_by_us(file: &[u8]) -> bool {
    OPENED.iter().any(|path| path.as_os_str().as_encoded_bytes() == file)
}

/// Looks beside the library, beside the program and in the system's folder.
fn load(name: &Path) -> Result<Library, Vec<u8>> {
    let beside = if name.is_absolute() { LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR } else { 0 };
    // SAFETY: this runs the library's constructors, which is what registering it asks for.
    match unsafe { dl::Library::load_with_flags(name, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | beside) } {
        Ok(library) => Ok(Library { handle: library.into_raw() as usize }),
        Err(error) => Err(error.source().map_or(error.to_string(), ToString::to_string).into()),
    }
}

/// Looks in the folders of `PATH` too, as the Khronos loader does. Asking Windows for that would add the current folder.
fn load_with_path(name: &Path) -> Result<Library, Vec<u8>> {
    let list = std::env::var_os("PATH").unwrap_or_default();
    let mut folders: Vec<PathBuf> =
        std::env::split_paths(&list).filter(|folder| folder.is_absolute()).collect();
    // The one that is added last is searched first.
    folders.reverse();
    // SAFETY: each name ends in a NUL, and each cookie is given back once.
    unsafe {
        let cookies: Vec<_> =
            folders.iter().map(|folder| AddDllDirectory(clmux_os::wide(folder).as_ptr())).collect();
        let library = load(name);
        cookies
            .into_iter()
            .filter(|cookie| !cookie.is_null())
            .for_each(|cookie| _ = RemoveDllDirectory(cookie));
        library
    }
}

impl Library {
    /// Opens a library, or gives the system's message. Nobody asks for isolation, since `CAN_ISOLATE` is false.
    pub fn open(name: &OsStr, _: Isolation) -> Result<(Self, Option<Vec<u8>>), Vec<u8>> {
        let path = match Path::new(name) {
            bare if bare.file_name() == Some(name) => bare.into(),
            path => std::path::absolute(path).map_err(|error| error.to_string())?,
        };
        let library = load(&path).or_else(|_| load_with_path(&path))?;
        OPENED.push(library.path());
        Ok((library, None))
    }

    /// The address of `name` in this library, unless that is our own export.
    pub fn symbol(self, name: &str) -> Option<usize> {
        // SAFETY: the handle is open, and `ManuallyDrop` keeps it so. The symbol is only taken as an address.
        let symbol =
            unsafe { ManuallyDrop::new(dl::Library::from_raw(self.handle as _)).get::<*mut ()>(name) };
        Some(symbol.ok()?.into_raw()? as usize).filter(|address| !image::is_ours(*address))
    }

    pub fn own() -> Option<Self> {
        Some(Self { handle: image::own_base() })
    }

    /// The file that Windows chose.
    pub fn path(self) -> PathBuf {
        clmux_os::module_path(self.handle)
    }

    /// Some address inside the library.
    pub fn address(self) -> usize {
        self.handle
    }

    /// Windows knows a library by the name of its file.
    pub fn soname(self) -> Option<&'static [u8]> {
        Some(keep(self.path()).file_name()?.as_encoded_bytes())
    }
}
