//! Undoes the one way in which auditing breaks programs.
//!
//! With any module in `LD_AUDIT`, glibc sizes each thread's static TLS before it has seen the program's libraries.
//! One that needs much, such as ThreadSanitizer, jemalloc or rustc's driver, then fails to load. A tunable makes
//! room, but takes it from every thread's stack. So a process that needs the room is started again with just
//! enough, before any of its code has run, and the tunable is not passed on to its children.

use crate::files::{self, File};
use crate::{environment, system};
use alloc::format;
use alloc::vec::Vec;
use core::ffi::{CStr, c_char};
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

const TUNABLE: &str = "glibc.rtld.optional_static_tls=";
/// How much of glibc's own reserve, which is also for libraries that come later, may be used up.
const RESERVE: usize = 768;
/// The tunable's default.
const DEFAULT: usize = 512;

static NEEDED: AtomicUsize = AtomicUsize::new(0);
static GRANTED: AtomicUsize = AtomicUsize::new(0);
/// What the tunable would be without the module.
static BASELINE: AtomicUsize = AtomicUsize::new(DEFAULT);
static HAS_STARTED: AtomicBool = AtomicBool::new(false);

/// The tunable's value in a list of them.
fn value_in(tunables: &[u8]) -> Option<usize> {
    let value = str::from_utf8(tunables).ok()?.split(':').find_map(|item| item.split_once(TUNABLE))?.1;
    value.strip_prefix("0x").map_or(value.parse(), |digits| usize::from_str_radix(digits, 16)).ok()
}

/// glibc reads every such entry. The leading zeros tell this one from a user's.
fn grant(size: usize) -> alloc::ffi::CString {
    files::joined(&[format!("GLIBC_TUNABLES={TUNABLE}{size:#018x}").as_bytes()])
}

/// Notes the room that this process was started again with, and takes that entry out of the environment.
///
/// # Safety
/// None of the program's code has run.
pub unsafe fn take_grant() {
    // SAFETY: the caller's promise.
    unsafe {
        let last = environment::entries().last().unwrap_or_default();
        let granted = value_in(last.to_bytes())
            .filter(|size| *grant(*size) == *last)
            .inspect(|_| environment::remove_last());
        BASELINE.store(value_in(environment::value("GLIBC_TUNABLES")).unwrap_or(DEFAULT), Relaxed);
        GRANTED.store(granted.unwrap_or(0).saturating_sub(BASELINE.load(Relaxed)), Relaxed);
    }
}

/// The size of a library's thread-local data, with room to align it.
fn size_in(library: &CStr) -> Option<usize> {
    const WORD: usize = size_of::<usize>();
    const THREAD_LOCAL: u32 = 7;
    // The offsets in the file's header and in a segment's, for 64 bits and for 32.
    let [table, count, entry_size, size, alignment] =
        if WORD == 8 { [32, 56, 56, 40, 48] } else { [28, 44, 32, 20, 28] };
    let word = |bytes: &[u8], at: usize| Some(usize::from_ne_bytes(*bytes.get(at..)?.first_chunk()?));
    let file = File::open(library)?;
    let header = file.read(0, 64);
    let count = usize::from(u16::from_ne_bytes(*header.get(count..)?.first_chunk()?));
    let segments = file.read(word(&header, table)?, count * entry_size);
    let segment =
        segments.chunks(entry_size).find(|segment| segment.starts_with(&THREAD_LOCAL.to_ne_bytes()))?;
    word(segment, size)?.checked_add(word(segment, alignment)?)
}

/// The path that was given to `exec`.
fn started_as() -> Option<&'static CStr> {
    const AT_EXECFN: usize = 31;
    let vector = File::open(c"/proc/self/auxv")?.read(0, 4096);
    let words: Vec<_> = vector.as_chunks().0.iter().copied().map(usize::from_ne_bytes).collect();
    let [_, path] = words.as_chunks().0.iter().find(|[key, _]| *key == AT_EXECFN)?;
    // SAFETY: the entry is a C string on the first stack.
    Some(unsafe { CStr::from_ptr(*path as *const c_char) })
}

/// Returns only if the process cannot be started again.
fn start_again(room: usize) -> Option<()> {
    const SELF: &CStr = c"/proc/self/exe";
    // The kernel allows no more than 6 MiB of arguments.
    let line = File::open(c"/proc/self/cmdline")?.read(0, 8 << 20);
    let arguments = line.split_inclusive(|byte| *byte == 0).map(CStr::from_bytes_with_nul);
    let arguments = arguments.collect::<Result<Vec<_>, _>>().ok()?;
    // The path names the process, so it stays the same if it can. A script's leads to the script.
    let mut paths = started_as().into_iter().chain(arguments.first().copied());
    let path = paths.find(|path| files::real_path(path) == files::real_path(SELF)).unwrap_or(SELF);

    let grant = grant(BASELINE.load(Relaxed).checked_add(room)?);
    let end = [core::ptr::null()];
    let arguments: Vec<_> = arguments.iter().map(|argument| argument.as_ptr()).chain(end).collect();
    // SAFETY: none of the program's code has run, and both arrays are of C strings and end in NULL.
    unsafe {
        let variables: Vec<_> =
            environment::entries().map(CStr::as_ptr).chain([grant.as_ptr()]).chain(end).collect();
        system::execve(path.as_ptr(), arguments.as_ptr(), variables.as_ptr());
    }
    None
}

/// Counts one of the libraries that the program starts with.
pub fn make_room_for(library: &CStr) {
    if !HAS_STARTED.load(Relaxed)
        && let Some(size) = size_in(library)
    {
        let needed = NEEDED.load(Relaxed).saturating_add(size);
        NEEDED.store(needed, Relaxed);
        if needed > GRANTED.load(Relaxed).saturating_add(RESERVE) {
            start_again(needed);
        }
    }
}

/// From here on the program's code runs.
pub fn finish() {
    HAS_STARTED.store(true, Relaxed);
}
