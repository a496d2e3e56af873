//! Starts a program under clmux on Unix.

mod caches;
mod first_call;
mod inherited;
mod parent;
mod reach;
mod symbols;

pub use caches::{has_cached_binaries, hide_caches};
pub use first_call::first_call;
pub use reach::{for_valgrind as for_tools, locate, obstacle, past_clmux, under_clmux};
pub use symbols::start as serve_symbols;

use anyhow::Result;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};

fn become_program(command: &mut Command) -> u8 {
    // SAFETY: `exec` does not fork, so nothing limits what may run before it.
    let error = unsafe { command.pre_exec(inherited::restore) }.exec();
    super::cannot_run(command, &error)
}

/// Becomes the program, or else gives the status that a shell would.
pub fn exec(command: &mut Command) -> Result<ExitCode> {
    Ok(become_program(command).into())
}

/// Runs the program, and says how it has ended.
///
/// # Safety
/// The process has one thread, and owns no descriptor that it will use again, apart from stderr.
pub unsafe fn outlive(command: &mut Command) -> Result<ExitStatus> {
    // SAFETY: the caller's promise.
    Ok(unsafe { parent::stay_behind() }?
        .unwrap_or_else(|| std::process::exit(become_program(command).into())))
}

/// Ends as the program has.
pub fn end_as(status: ExitStatus) -> ExitCode {
    status.signal().inspect(|signal| parent::suffer(*signal));
    ExitCode::from(status.code().unwrap_or(128 + status.signal().unwrap_or(0)) as u8)
}
