//! What a process tells the `clmux` command that it runs under, however many processes lie between them.

use crate::settings;
use crate::sys::{self, library::Library, search};
use clmux_audit::protocol::{FAILURES, FIRST_CALL, SYMBOLS};
use std::ffi::OsString;
use std::fmt::Display;
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

fn file_in(variable: &str) -> Option<OsString> {
    std::env::var_os(variable).filter(|path| !path.is_empty() && !settings::is_privileged())
}

/// The file is opened anew each time, since a program may close any descriptor.
fn append(path: OsString, bytes: &[u8]) {
    let _cancel = sys::Uncancellable::new();
    let _ =
        sys::output::without_signals(|| std::fs::File::options().append(true).open(path)?.write_all(bytes));
}

/// Makes `clmux run --check=strict` fail, however this process ends. Anywhere else it does nothing.
///
/// `what` completes the sentence "process 12 ...", as "leaked 3 objects" does.
pub fn report(what: impl Display) {
    const ENOUGH: u32 = 16;
    static COUNT: AtomicU32 = AtomicU32::new(0);
    if COUNT.load(Relaxed) < ENOUGH
        && let Some(path) = file_in(FAILURES)
    {
        COUNT.fetch_add(1, Relaxed);
        append(path, format!("process {} {what}\n", sys::process_id()).as_bytes());
    }
}

/// The command's answer to a question about `SYMBOLS`. One that has failed to answer is not asked again.
pub fn ask_for_symbols(question: &[u8]) -> Option<String> {
    const PATIENCE: std::time::Duration = std::time::Duration::from_secs(3);
    static HAS_FAILED: AtomicBool = AtomicBool::new(false);
    let socket = file_in(SYMBOLS).filter(|_| !HAS_FAILED.load(Relaxed))?;
    let answer = sys::socket::ask(socket.as_ref(), question, PATIENCE);
    String::from_utf8(answer.inspect_err(|_| HAS_FAILED.store(true, Relaxed)).ok()?).ok()
}

/// Under `clmux doctor -- PROGRAM`, says how this process would find its drivers, and goes no further.
pub fn stop_if_asked(loader: Option<&Path>) {
    let Some(path) = file_in(FIRST_CALL) else { return };
    let library_path = Library::own().map(|own| search::folders(own).0).unwrap_or_default();
    let mut entries: Vec<OsString> = vec![
        loader.unwrap_or(Path::new("")).into(),
        std::env::current_dir().unwrap_or_default().into(),
        std::env::join_paths(library_path).unwrap_or_default(),
    ];
    entries.extend(std::env::vars_os().map(|(name, value)| [name, value].join("=".as_ref())));
    entries.extend([OsString::new(), OsString::new()]);
    append(path, entries.join("\0".as_ref()).as_encoded_bytes());
    // The command ends the whole process group. Until then, a script must not go on to its next step.
    std::thread::sleep(std::time::Duration::from_secs(10));
    sys::exit::with_status(1);
}
