//! `clmux record`: runs a program with `CLMUX_RECORD`, and then says what the file holds.

mod contents;

use crate::run::{self, View};
use crate::{files, output, settings, text::shown};
use anyhow::{Context, Result, bail};
use clap::Args;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Record a program's calls and data, to show, replay or compare them later
///
/// The file gets the calls of all the program's threads and child processes, with its kernels and its data. Only you can read it. The program's streams, signals and exit status stay its own.
#[derive(Args)]
#[command(after_help = "Examples:
  clmux record -o run.clmux -- ./program
  clmux record -o run.clmux --no-data --device-time -- ./program")]
pub struct Options {
    /// The file to make [CLMUX_RECORD]
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Replace that file if it exists
    #[arg(short, long)]
    force: bool,
    /// Keep the calls alone, which can be shown but not replayed [CLMUX_RECORD_DATA]
    #[arg(long)]
    no_data: bool,
    /// Add each command's time on the device [CLMUX_TRACE_DEVICE]
    #[arg(long)]
    device_time: bool,
    /// Let the program load the binaries that it has cached, which run on no other driver
    #[arg(long)]
    keep_caches: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM", value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    #[command(flatten)]
    view: View,
}

/// Makes the file, empty, and gives its name as `CLMUX_RECORD` wants it.
fn create(path: &Path, may_replace: bool) -> Result<OsString> {
    match path.symlink_metadata() {
        Ok(about) if !about.is_file() => bail!("{} is not a regular file", path.display()),
        Ok(_) if may_replace => files::remove(path)?,
        Ok(_) => bail!("{} exists; --force replaces it", path.display()),
        Err(_) => {}
    }
    clmux_os::create_private(path).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(settings::literal_pattern(&std::path::absolute(path)?).into())
}

pub fn main(options: Options) -> Result<ExitCode> {
    let (path, program) = (&options.output, &options.command[0]);
    let (mut command, _) = run::prepare(&options.command, &options.view)?;
    let switches = [
        (&settings::CLMUX_RECORD_DATA, options.no_data, "0"),
        (&settings::CLMUX_TRACE_DEVICE, options.device_time, "1"),
    ];
    command.envs(
        switches
            .into_iter()
            .filter(|(_, is_given, _)| *is_given)
            .map(|(setting, _, value)| (setting.name, value)),
    );
    let hides_caches = !options.keep_caches && !options.no_data && run::has_cached_binaries();
    let caches = if hides_caches { run::hide_caches(&mut command)? } else { None };
    command.env(settings::CLMUX_RECORD.name, create(path, options.force)?);

    // SAFETY: the command has started no thread.
    unsafe { run::name_callers(&mut command) };
    // SAFETY: the command has started no thread, and keeps no file open.
    let status = unsafe { run::outlive(&mut command) }?;
    drop(caches);
    if path.metadata().is_ok_and(|about| about.len() == 0) {
        files::remove(path)?;
        output::note(format_args!("nothing was recorded: {} made no OpenCL call", shown(program)));
    } else if let Err(error) = contents::describe(path) {
        output::note(format_args!("cannot read {}: {error}", path.display()));
    }
    Ok(run::end_as(status))
}
