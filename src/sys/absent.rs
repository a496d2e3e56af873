//! What stands in for the parts that only Linux with glibc has.

use super::library::Library;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// There is no `LD_AUDIT`, so clmux never displaces another loader.
pub mod audit {
    use super::*;

    pub enum Audit {}

    impl Audit {
        pub fn greet() -> Option<Self> {
            None
        }

        pub fn request(&self) -> Option<(&'static OsStr, Library)> {
            match *self {}
        }
    }
}

pub mod dry_run {
    use super::*;

    pub struct Findings {
        pub folders: Vec<PathBuf>,
        pub libraries: Vec<std::ffi::OsString>,
        pub library_path: Vec<PathBuf>,
    }

    pub fn of(_: &Path) -> Result<Findings, Vec<u8>> {
        Err("that needs glibc".into())
    }
}

/// There is no `makecontext`, so each thread keeps to its own stack.
pub mod lent_stack {
    #[cfg(unix)]
    pub fn run_on_another(_: &dyn Fn()) -> bool {
        false
    }

    pub fn with_room(work: fn()) {
        crate::sys::catch_panic(work);
    }
}

/// A driver's file is not vetted before it is opened.
#[cfg(not(linux))]
pub mod elf {
    use std::io::Read;
    use std::path::Path;

    #[cfg(unix)]
    pub fn is_foreign(_: &Path) -> bool {
        false
    }

    #[cfg(unix)]
    pub fn is_cut_short(_: &Path) -> bool {
        false
    }

    /// Whether a library has this text near its start, which is where a loader, being small, has all of its own.
    pub fn has_mark(path: &Path, text: &str) -> bool {
        let mut start = Vec::new();
        path.is_file()
            && std::fs::File::open(path).and_then(|file| file.take(4 << 20).read_to_end(&mut start)).is_ok()
            && start.windows(text.len()).any(|bytes| bytes == text.as_bytes())
    }
}
