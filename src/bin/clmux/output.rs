//! All that the command prints. `println!` would panic where the disk is full.

use crate::text::shown;
use anyhow::{Context, Result};
use std::fmt::Display;
use std::io::Write;

pub const CANNOT_WRITE: &str = "cannot write the output";

/// Writes to stdout as it is.
pub fn write(bytes: &[u8]) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    stdout.write_all(bytes).and_then(|()| stdout.flush()).context(CANNOT_WRITE)
}

/// Prints a line on stdout, without its colours where they are not wanted.
pub fn print(text: impl Display) -> Result<()> {
    let mut stdout = anstream::stdout().lock();
    writeln!(stdout, "{text}").and_then(|()| stdout.flush()).context(CANNOT_WRITE)
}

/// Writes to stderr, with no newline. If that fails, there is nowhere left to say so.
pub fn to_stderr(text: impl Display) {
    let _ = write!(anstream::stderr(), "{text}");
}

/// Tells the user something on stderr. Whatever the message holds stays text.
pub fn note(message: impl Display) {
    to_stderr(format_args!("clmux: {}\n", shown(&message.to_string())));
}

/// Replaces the last line of a terminal.
pub fn progress(text: &str) {
    let _ = write!(std::io::stderr(), "\r\x1b[K{}", shown(text));
}
