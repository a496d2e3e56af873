//! `dlopen` and `dlsym`. The C library's part of the back end adds what else it knows of a library.

use super::{elf, search};
use crate::sys::{library::Isolation, published::Chain};
use libloading::os::unix::{self as dl, RTLD_LAZY, RTLD_LOCAL, RTLD_NOW};
use std::ffi::{CStr, CString, OsStr, c_void};
use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Library {
    /// In glibc, this is also the address of its link map.
    pub(in crate::sys) handle: usize,
}

fn look_up(library: &dl::Library, name: &str) -> Option<usize> {
    // SAFETY: the symbol is only taken as an address.
    let symbol = unsafe { library.get::<*mut c_void>(name) }.ok()?;
    Some(symbol.into_raw() as usize).filter(|address| *address != 0)
}

/// What would make `dlopen` hang or crash on this name.
fn hazard(name: &OsStr) -> Option<Vec<u8>> {
    let path = search::find(name, Library::own()?).into_iter().next()?;
    let reason = match path.is_file() {
        true => elf::is_cut_short(&path).then_some("the file is cut short")?,
        false => "not a regular file",
    };
    Some([path.as_os_str().as_bytes(), b": ", reason.as_bytes()].concat())
}

fn is_about_a_symbol(message: &[u8]) -> bool {
    let message = String::from_utf8_lossy(message).to_lowercase();
    message.contains("undefined symbol") || message.contains("symbol not found")
}

/// What `name` means to a library that does not bind its own symbols first.
pub fn global_symbol(name: &str) -> Option<usize> {
    look_up(&dl::Library::this(), name)
}

static OPENED: Chain<PathBuf> = Chain::new();

/// Whether this is the file of a library that we have opened for ourselves.
pub fn is_opened_by_us(file: &[u8]) -> bool {
    OPENED.iter().any(|path| path.canonicalize().is_ok_and(|real| real.as_os_str().as_bytes() == file))
}

impl Library {
    /// `dlopen`, with these flags.
    pub(in crate::sys) fn open_with(name: &CStr, flags: i32) -> Result<Self, Vec<u8>> {
        // SAFETY: this runs the library's constructors, which is what the user's manifest asks for.
        match unsafe { dl::Library::open(Some(OsStr::from_bytes(name.to_bytes())), flags) } {
            Ok(library) => Ok(Self { handle: library.into_raw() as usize }),
            Err(error) => {
                Err(std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string).into())
            }
        }
    }

    /// Opens a library, or gives the dynamic linker's message.
    ///
    /// Binding every symbol now keeps a library from picking up a later driver's copy of LLVM. One that
    /// lacks a function it may never call still loads, as under ocl-icd, and the message comes with it.
    pub fn open(name: &OsStr, isolation: Isolation) -> Result<(Self, Option<Vec<u8>>), Vec<u8>> {
        hazard(name).map_or(Ok(()), Err)?;
        let name = &CString::new(name.as_bytes()).map_err(|error| error.to_string())?;
        let opened = match Self::open_isolated(name, isolation, RTLD_NOW | RTLD_LOCAL) {
            Ok(library) => Ok((library, None)),
            Err(strict) if is_about_a_symbol(&strict) => {
                Self::open_isolated(name, isolation, RTLD_LAZY | RTLD_LOCAL)
                    .map(|library| (library, Some(strict)))
            }
            Err(message) => Err(message),
        };
        opened.inspect(|(library, _)| _ = OPENED.push(library.path()))
    }

    /// The address of `name` in this library or its dependencies, unless that is our own export.
    pub fn symbol(self, name: &str) -> Option<usize> {
        // SAFETY: the handle came from `dlopen`, and `ManuallyDrop` keeps it open.
        let library = ManuallyDrop::new(unsafe { dl::Library::from_raw(self.handle as *mut c_void) });
        look_up(&library, name).filter(|address| !super::image::is_ours(*address))
    }
}
