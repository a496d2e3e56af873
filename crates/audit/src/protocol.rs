//! What the module, the library and the command agree on. All three come from one build.

use core::ffi::c_char;
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize};

/// The module's file, which lies beside the library's.
pub const MODULE: &str = "clmux-audit.so";
pub const LIBRARY: &str = if cfg!(windows) { "OpenCL.dll" } else { "libOpenCL.so.1" };

/// Names a file to which each process appends a line for whatever must fail a strict run.
pub const FAILURES: &str = "CLMUX_RUN_FAILURES";

/// Names a file in which the first process to need the platforms describes itself, and then ends.
///
/// Each entry ends in a NUL: the displaced loader, the working folder, the folders that are searched for
/// libraries (joined by `:`), each variable, and an empty one.
pub const FIRST_CALL: &str = "CLMUX_RUN_FIRST_CALL";

/// Names a socket at which the command turns places in files into places in their sources.
///
/// A question has a line for each place: its offset in hexadecimal, a tab and the file. The answer has a line for each
/// function there, inlined ones first: the place's index, the function and `file:line`, between tabs. Either may be empty.
pub const SYMBOLS: &str = "CLMUX_RUN_SYMBOLS";

/// No file can have a name that starts so. The library tries to open this and the decimal address of a
/// word, in which the module then stores the address of its `Shared`.
pub const GREETING: &str = "/dev/null/clmux-";

/// Bytes that only clmux's library has.
pub const OWN_MARK: &str = "The clmux project";

#[repr(C)]
pub struct Shared {
    /// What the program asked for when it got clmux: a bare name or an absolute path. It is never freed.
    pub name: AtomicPtr<c_char>,
    /// The link map of the object that asked, or zero once that has been closed.
    pub asker: AtomicUsize,
    /// The id of the thread that is running the library's start-up, if any. Who calls `dlopen` says too little,
    /// since a sanitizer makes every such call itself.
    pub starter: AtomicU32,
}

/// Whether a file's name is one that programs know a loader by. Python's wheels add a hash to it.
pub fn is_loader_name(name: &[u8]) -> bool {
    let Some(mut rest) = name.strip_prefix(b"libOpenCL") else { return false };
    while let [b'-', hash @ ..] = rest {
        let digits = hash.iter().take_while(|byte| byte.is_ascii_hexdigit()).count();
        if digits < 8 {
            return false;
        }
        rest = &hash[digits..];
    }
    rest.strip_prefix(b".so").is_some_and(|version| version.iter().all(|byte| b".0123456789".contains(byte)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_loaders_names_are_taken_for_one() {
        for name in ["libOpenCL.so", "libOpenCL.so.1", "libOpenCL-a5a9c2e2.so.1.0.0"] {
            assert!(super::is_loader_name(name.as_bytes()), "{name}");
        }
        for name in ["libOpenCL_adreno.so", "libOpenCL-pixel.so", "libOpenCLExt.so", "libOpenCL.solver.so"] {
            assert!(!super::is_loader_name(name.as_bytes()), "{name}");
        }
    }
}
