//! The moments at which the library acts when a thread or the process ends.
//!
//! `exit` runs the program's handlers. Windows then ends all other threads, and tells each library, the latest first.

use super::image;
use std::ffi::{CStr, c_void};
use std::mem::transmute;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use windows_sys::Win32::System::LibraryLoader::*;
use windows_sys::Win32::System::Threading::{GetCurrentProcess, TerminateProcess};
use windows_sys::w;

static LAST: OnceLock<fn(i32)> = OnceLock::new();
static THREAD_END: OnceLock<extern "C" fn(*mut c_void)> = OnceLock::new();
static HAS_ENDED_THREADS: AtomicBool = AtomicBool::new(false);

/// The function of this name in each shared C library that is loaded. The program's need not be ours.
fn in_c_libraries(names: [&'static CStr; 2]) -> impl Iterator<Item = usize> {
    [w!("ucrtbase.dll"), w!("msvcrt.dll")].into_iter().zip(names).filter_map(|(library, name)| {
        // SAFETY: both names end in a NUL.
        unsafe {
            GetProcAddress(std::ptr::NonNull::new(GetModuleHandleW(library))?.as_ptr(), name.as_ptr().cast())
        }
        .map(|function| function as usize)
    })
}

/// Runs `work` while the drivers still work, if the program ends through a shared C library's `exit`.
pub fn early(work: extern "C" fn()) {
    static WORK: OnceLock<extern "C" fn()> = OnceLock::new();
    // A C library that the program does not use runs its handlers as it is unloaded, which is too late.
    extern "C" fn if_in_time() {
        #[link(name = "ntdll")]
        unsafe extern "system" {
            safe fn RtlDllShutdownInProgress() -> u8;
        }
        WORK.get().filter(|_| RtlDllShutdownInProgress() == 0).inspect(|work| work());
    }
    let _ = WORK.set(work);
    for register in in_c_libraries([c"_crt_atexit", c"atexit"]) {
        // SAFETY: both functions have this signature, and this library is never unloaded.
        unsafe { transmute::<usize, extern "C" fn(extern "C" fn()) -> i32>(register)(if_in_time) };
    }
}

/// Ends the process at once with `status`.
pub fn with_status(status: i32) -> ! {
    // SAFETY: `fflush` has this signature, and NULL stands for every stream.
    unsafe {
        in_c_libraries([c"fflush"; 2])
            .for_each(|flush| _ = transmute::<usize, extern "C" fn(usize) -> i32>(flush)(0));
        TerminateProcess(GetCurrentProcess(), status as u32);
    }
    std::process::exit(status)
}

/// Never runs `work`: the libraries that this one has opened are told of the end before it is, and cannot be called then.
pub fn with_libraries(_work: fn()) {}

/// Runs `work` after the program's exit handlers and destructors. Windows does not say with which status, so it gets 0.
pub fn last(work: fn(i32)) {
    let _ = LAST.set(work);
}

/// Whether the process is ending, and no other thread is left to give a lock back.
pub fn has_ended_threads() -> bool {
    HAS_ENDED_THREADS.load(Relaxed)
}

/// Runs `destructor` when a thread ends.
pub struct ThreadEnd(());

impl ThreadEnd {
    pub fn new(destructor: extern "C" fn(*mut c_void)) -> Self {
        let _ = THREAD_END.set(destructor);
        Self(())
    }

    pub fn set(&self) {}
}

extern "system" fn hear(_: *mut c_void, reason: u32, _: *mut c_void) {
    const PROCESS_DETACH: u32 = 0;
    const PROCESS_ATTACH: u32 = 1;
    const THREAD_DETACH: u32 = 3;
    match reason {
        PROCESS_ATTACH => {
            // Drivers hold pointers into this library, so `FreeLibrary` must leave it mapped.
            let flags = GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS;
            // SAFETY: the address is this library's, and the handle is writable.
            unsafe { GetModuleHandleExW(flags, image::own_base() as *const u16, &mut std::ptr::null_mut()) };
        }
        THREAD_DETACH => _ = THREAD_END.get().inspect(|end| end(std::ptr::null_mut())),
        PROCESS_DETACH => {
            HAS_ENDED_THREADS.store(true, Relaxed);
            crate::sys::catch_panic(|| LAST.get().map(|work| work(0)));
        }
        _ => {}
    }
}

/// The name sorts before the standard library's own, which frees the thread-local values that a thread's end needs.
#[used]
#[unsafe(link_section = ".CRT$XLAB")]
static HEARER: extern "system" fn(*mut c_void, u32, *mut c_void) = hear;
