//! Opens drivers and layers. None is ever closed: its threads, handlers and objects may outlive any use we know of.

use libloading::os::unix::{self as dl, RTLD_LAZY, RTLD_LOCAL, RTLD_NOW};
use std::ffi::{CStr, CString, OsStr, OsString, c_char, c_void};
use std::io::Read;
use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStrExt;

/// How a library is kept apart from the rest of the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    None,
    /// It prefers its own symbols, and those of its dependencies, to the program's.
    Deep,
    /// It gets its own copy of every dependency.
    Namespace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Library {
    handle: usize,
}

/// The public start of glibc's `struct link_map`.
#[repr(C)]
struct LinkMap {
    base: usize,
    path: *const c_char,
    dynamic: *const [usize; 2],
}

fn last_error() -> Vec<u8> {
    // SAFETY: `dlerror` gives NULL or a string that lasts until this thread's next call to it.
    unsafe {
        libc::dlerror().as_ref().map(|text| CStr::from_ptr(text).to_bytes().to_vec()).unwrap_or_default()
    }
}

fn look_up(library: &dl::Library, name: &str) -> Option<usize> {
    // SAFETY: the symbol is only taken as an address.
    let symbol = unsafe { library.get::<*mut c_void>(name) }.ok()?;
    Some(symbol.into_raw() as usize).filter(|address| *address != 0)
}

/// What would make `dlopen` hang or crash on this path. A bare name is the dynamic linker's to find.
fn hazard(path: &OsStr) -> Option<&'static str> {
    #[cfg(target_pointer_width = "32")]
    use libc::{Elf32_Ehdr as Header, Elf32_Phdr as Segment};
    #[cfg(target_pointer_width = "64")]
    use libc::{Elf64_Ehdr as Header, Elf64_Phdr as Segment};

    let file = std::fs::metadata(path).ok().filter(|_| path.as_bytes().contains(&b'/'))?;
    if !file.is_file() {
        return Some("not a regular file");
    }
    let mut start = [0; 2048];
    std::fs::File::open(path).ok()?.read_exact(&mut start).ok()?;
    // SAFETY: the buffer is larger than a header, which is only integers.
    let header = unsafe { start.as_ptr().cast::<Header>().read_unaligned() };
    let is_ours = start.starts_with(b"\x7fELF") && usize::from(header.e_phentsize) == size_of::<Segment>();
    let segments =
        start.get(header.e_phoff as usize..).filter(|_| is_ours)?.chunks_exact(size_of::<Segment>());
    // SAFETY: each chunk is as large as a segment's header, which is only integers.
    let mut segments = segments
        .take(header.e_phnum.into())
        .map(|bytes| unsafe { bytes.as_ptr().cast::<Segment>().read_unaligned() });
    let is_missing =
        |segment: Segment| segment.p_offset.saturating_add(segment.p_filesz) as usize > file.len() as usize;
    segments
        .any(|segment| segment.p_type == libc::PT_LOAD && is_missing(segment))
        .then_some("the file is cut short")
}

/// What `name` means to a library that does not bind its own symbols first.
pub fn global_symbol(name: &str) -> Option<usize> {
    look_up(&dl::Library::this(), name)
}

impl Library {
    fn open_with(name: &OsStr, isolation: Isolation, binding: i32) -> Result<Self, Vec<u8>> {
        let name = CString::new(name.as_bytes()).map_err(|error| error.to_string())?;
        let flags = binding | RTLD_LOCAL | if isolation == Isolation::Deep { libc::RTLD_DEEPBIND } else { 0 };
        if isolation == Isolation::Namespace {
            // SAFETY: as below; `libloading` has no form of this call.
            let handle = unsafe { libc::dlmopen(libc::LM_ID_NEWLM, name.as_ptr(), flags) } as usize;
            return if handle == 0 { Err(last_error()) } else { Ok(Self { handle }) };
        }
        // SAFETY: this runs the library's constructors, which is what the user's manifest asks for.
        match unsafe { dl::Library::open(Some(OsStr::from_bytes(name.as_bytes())), flags) } {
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
        if let Some(hazard) = hazard(name) {
            return Err([name.as_bytes(), b": ", hazard.as_bytes()].concat());
        }
        match Self::open_with(name, isolation, RTLD_NOW) {
            Ok(library) => Ok((library, None)),
            Err(strict) if String::from_utf8_lossy(&strict).contains("undefined symbol") => {
                Self::open_with(name, isolation, RTLD_LAZY).map(|library| (library, Some(strict)))
            }
            Err(message) => Err(message),
        }
    }

    /// The address of `name` in this library or its dependencies, unless that is our own export.
    pub fn symbol(self, name: &str) -> Option<usize> {
        // SAFETY: the handle came from `dlopen`, and `ManuallyDrop` keeps it open.
        let library = ManuallyDrop::new(unsafe { dl::Library::from_raw(self.handle as *mut c_void) });
        look_up(&library, name).filter(|address| !super::image::is_ours(*address))
    }

    /// Whether `name` is defined with exactly this symbol version.
    pub fn has_version(self, name: &CStr, version: &CStr) -> bool {
        // SAFETY: the handle is open and both strings end in NUL.
        let find = |version: &CStr| unsafe {
            libc::dlvsym(self.handle as *mut c_void, name.as_ptr(), version.as_ptr())
        };
        // A library with no versions at all answers to any.
        let found = !find(version).is_null() && find(c"NO_SUCH_VERSION").is_null();
        last_error();
        found
    }

    fn link_map(self) -> Option<&'static LinkMap> {
        let mut map = std::ptr::null::<LinkMap>();
        // SAFETY: the handle is open, and its map lasts as long as it does.
        unsafe {
            libc::dlinfo(self.handle as *mut c_void, libc::RTLD_DI_LINKMAP, (&raw mut map).cast());
            map.as_ref()
        }
    }

    /// The file that the dynamic linker chose.
    pub fn path(self) -> OsString {
        // SAFETY: the map's path is a C string.
        let path = self.link_map().map(|map| unsafe { CStr::from_ptr(map.path) });
        OsStr::from_bytes(path.unwrap_or_default().to_bytes()).into()
    }

    /// Some address inside the library.
    pub fn address(self) -> usize {
        self.link_map().map_or(0, |map| map.dynamic as usize)
    }

    pub fn soname(self) -> Option<&'static [u8]> {
        const STRING_TABLE: usize = 5;
        const SONAME: usize = 14;
        let map = self.link_map()?;
        // SAFETY: the dynamic section is an array of tag and value that ends in a zero tag.
        let entries = || (0..).map(|at| unsafe { *map.dynamic.add(at) }).take_while(|[tag, _]| *tag != 0);
        let value = |wanted| entries().find_map(|[tag, value]| (tag == wanted).then_some(value));
        let (strings, offset) = (value(STRING_TABLE)?, value(SONAME)?);
        // Most ports of glibc relocate this entry in place; the others leave it an offset.
        let strings = if strings < map.base { map.base + strings } else { strings };
        // SAFETY: the soname is a C string in the string table.
        Some(unsafe { CStr::from_ptr((strings + offset) as *const c_char) }.to_bytes())
    }
}
