//! What glibc knows of a library, and the two ways in which it can isolate one.

use crate::sys::library::{Isolation, Library};
use std::ffi::{CStr, CString, OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The public start of glibc's `struct link_map`.
#[repr(C)]
struct LinkMap {
    base: usize,
    path: *const c_char,
    dynamic: *const [usize; 2],
}

const SONAME: usize = 14;

/// Writes to a library's data, which the dynamic linker may have made read-only.
///
/// # Safety
/// The word is in such data, and may have this value.
unsafe fn overwrite(address: usize, value: usize) -> bool {
    // SAFETY: the caller's promise. The word is written only once its page allows that.
    unsafe {
        let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let is_writable =
            libc::mprotect((address & !(page - 1)) as *mut c_void, page, libc::PROT_READ | libc::PROT_WRITE)
                == 0;
        is_writable.then(|| *(address as *mut usize) = value).is_some()
    }
}

fn last_error() -> Vec<u8> {
    // SAFETY: `dlerror` gives NULL or a string that lasts until this thread's next call to it.
    unsafe {
        libc::dlerror().as_ref().map(|text| CStr::from_ptr(text).to_bytes().to_vec()).unwrap_or_default()
    }
}

/// Under `clmux run`, the path by which the program asked for its loader is one of this library's own names. So
/// the file that is really there is opened by another spelling.
fn unambiguous(name: &OsStr) -> PathBuf {
    let path = Path::new(name);
    let file = path.file_name().filter(|file| clmux_audit::protocol::is_loader_name(file.as_bytes()));
    file.filter(|file| *file != name).map_or(path.into(), |file| path.with_file_name(".").join(file))
}

impl Library {
    pub(in crate::sys) fn open_isolated(
        name: &CStr,
        isolation: Isolation,
        flags: i32,
    ) -> Result<Self, Vec<u8>> {
        let name = unambiguous(OsStr::from_bytes(name.to_bytes()));
        let name = CString::new(name.as_os_str().as_bytes()).unwrap_or_default();
        match isolation {
            Isolation::None => Self::open_with(&name, flags),
            Isolation::Deep => Self::open_with(&name, flags | libc::RTLD_DEEPBIND),
            Isolation::Namespace => {
                // SAFETY: as in `open_with`; `libloading` has no form of this call.
                match unsafe { libc::dlmopen(libc::LM_ID_NEWLM, name.as_ptr(), flags) } as usize {
                    0 => Err(last_error()),
                    handle => Ok(Self { handle }),
                }
            }
        }
    }

    /// # Safety
    /// `map` is zero, or the link map of a library that stays open.
    pub(super) unsafe fn from_link_map(map: usize) -> Option<Self> {
        (map != 0).then_some(Self { handle: map })
    }

    /// The library that holds `address`, which must be one that stays open.
    pub(super) fn holding(address: usize) -> Option<Self> {
        const WANT_LINK_MAP: i32 = 2;
        let mut map = std::ptr::null_mut();
        // SAFETY: `dladdr1` fills in the zeroed description and the map.
        unsafe {
            libc::dladdr1(address as *const _, &mut std::mem::zeroed(), &mut map, WANT_LINK_MAP);
            Self::from_link_map(map as usize)
        }
    }

    pub fn own() -> Option<Self> {
        Self::holding(Self::own as *const () as usize)
    }

    fn link_map(&self) -> &LinkMap {
        // SAFETY: the handle is open, and its map lasts as long as it does.
        unsafe { &*(self.handle as *const LinkMap) }
    }

    /// The file that the dynamic linker chose.
    pub fn path(self) -> PathBuf {
        // SAFETY: the map's path is a C string.
        Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(self.link_map().path) }.to_bytes()))
            .components()
            .collect()
    }

    /// Some address inside the library.
    pub fn address(self) -> usize {
        self.link_map().dynamic as usize
    }

    /// The folders in which a bare name is looked up for this library. The linker's cache is not among them.
    pub(super) fn search_path(self) -> Vec<PathBuf> {
        // The answer is its own size, the number of folders, and for each a name and some flags.
        let mut answer = vec![[0usize; 2]; 2];
        // SAFETY: the first query says how much room the second needs, and the names lie in that room.
        unsafe {
            libc::dlinfo(self.handle as *mut c_void, libc::RTLD_DI_SERINFOSIZE, answer.as_mut_ptr().cast());
            let count = *(&raw const answer[0][1]).cast::<u32>() as usize;
            answer.resize(answer[0][0].div_ceil(size_of::<[usize; 2]>()).max(2), [0; 2]);
            libc::dlinfo(self.handle as *mut c_void, libc::RTLD_DI_SERINFO, answer.as_mut_ptr().cast());
            let names =
                answer[1..].iter().take(count).map(|[name, _]| CStr::from_ptr(*name as *const c_char));
            names.map(|name| OsStr::from_bytes(name.to_bytes()).into()).collect()
        }
    }

    /// Where the dynamic section has the value of this tag.
    fn place_of(&self, wanted: usize) -> Option<&usize> {
        // SAFETY: the dynamic section is an array of tag and value that ends in a zero tag.
        let entries = (0..).map(|at| unsafe { &*self.link_map().dynamic.add(at) });
        entries.take_while(|[tag, _]| *tag != 0).find_map(|[tag, value]| (*tag == wanted).then_some(value))
    }

    fn entry(self, tag: usize) -> Option<usize> {
        self.place_of(tag).copied()
    }

    /// The same for an address. Most ports of glibc relocate it in place; the others leave it an offset.
    fn table(self, tag: usize) -> Option<usize> {
        let base = self.link_map().base;
        self.entry(tag).map(|value| if value < base { base + value } else { value })
    }

    /// # Safety
    /// A string of the library's starts at `offset`.
    unsafe fn string(self, offset: usize) -> Option<&'static CStr> {
        const STRINGS: usize = 5;
        // SAFETY: the caller's promise.
        Some(unsafe { CStr::from_ptr((self.table(STRINGS)? + offset) as *const c_char) })
    }

    pub fn soname(self) -> Option<&'static [u8]> {
        // SAFETY: the entry is a string's offset.
        Some(unsafe { self.string(self.entry(SONAME)?) }?.to_bytes())
    }

    /// Keeps the dynamic linker from answering a later request for the soname with this library.
    pub(super) fn forget_soname(self) {
        let place = self.place_of(SONAME).map(|value| std::ptr::from_ref(value) as usize);
        // SAFETY: a library's first string is the empty one.
        place.map(|place| unsafe { overwrite(place, 0) });
    }

    /// Sends the library's calls to the function `import` to `target`, and says whether it makes any.
    ///
    /// # Safety
    /// `target` can stand in for that function, and no thread is running the library's code.
    pub(super) unsafe fn redirect(self, import: &CStr, target: *const ()) -> bool {
        const WORD: usize = size_of::<usize>();
        const SYMBOLS: usize = 6;
        const SYMBOL_SIZE: usize = 11;
        // The tags of a table of relocations and of its size: with addends, without, and those for lazy calls.
        const TABLES: [[usize; 2]; 3] = [[7, 8], [17, 18], [23, 2]];
        let (Some(symbols), Some(symbol_size)) = (self.table(SYMBOLS), self.entry(SYMBOL_SIZE)) else {
            return false;
        };
        let step = if self.entry(TABLES[1][0]).is_some() { 2 * WORD } else { 3 * WORD };
        let tables =
            TABLES.iter().filter_map(|[table, size]| Some((self.table(*table)?, self.entry(*size)?)));
        let mut is_found = false;
        for relocation in tables.flat_map(|(table, size)| (table..table + size).step_by(step)) {
            // SAFETY: a relocation starts with its slot and its symbol's number, and a symbol with its name.
            unsafe {
                let [slot, info] = *(relocation as *const [usize; 2]);
                let name =
                    *((symbols + (info >> if WORD == 8 { 32 } else { 8 }) * symbol_size) as *const u32);
                is_found |= self.string(name as usize) == Some(import)
                    && overwrite(self.link_map().base + slot, target as usize);
            }
        }
        is_found
    }
}
