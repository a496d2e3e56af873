//! `clmux run`: becomes a program, with the carried loader in the place of the program's own.

mod strict;
#[cfg(unix)]
mod unix;
pub mod values;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub use windows::*;

use crate::settings::{self, Setting};
use crate::{carried, files, output, snapshot, text::shown};
use anyhow::{Context, Result, anyhow, bail};
use clap::Args;
use clap::builder::{PathBufValueParser, TypedValueParser};
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

/// Variables for a child. An empty value unsets one, as the library sees it.
pub type Variables = Vec<(&'static str, OsString)>;

/// How a program would find its drivers.
pub struct FirstCall {
    /// The `libOpenCL` that the program gets without clmux, if there is one. It may be a driver.
    pub loader: Option<PathBuf>,
    pub folder: PathBuf,
    /// Where a bare name in a manifest is looked for before the system's folders. It includes the `RPATH`s that the
    /// loader inherits, which another process can only match with `LD_LIBRARY_PATH`.
    pub library_path: Vec<PathBuf>,
    /// The whole environment at that call, less what this command has added.
    pub variables: Vec<(OsString, OsString)>,
}

fn variables<const N: usize>(flags: [(&'static Setting, Option<OsString>); N]) -> Variables {
    flags.into_iter().filter_map(|(setting, value)| Some((setting.name, value?))).collect()
}

fn joined(values: &[String]) -> Option<OsString> {
    (!values.is_empty()).then(|| values.join(",").into())
}

/// The flags that decide what a program sees.
#[derive(Args)]
#[command(next_help_heading = "What programs see", about = None, long_about = None)]
pub struct View {
    /// Load only these drivers, in this order: names or globs, with ! to drop [CLMUX_DRIVERS]
    #[arg(long, value_name = "LIST")]
    drivers: Vec<String>,
    /// Show only these devices, in this order: cpu, gpu, a name glob or driver:index, with ! to drop [CLMUX_DEVICES]
    #[arg(long, value_name = "LIST")]
    devices: Vec<String>,
    /// Open these drivers apart from the rest: NAME, or NAME:deep [CLMUX_ISOLATE]
    #[arg(long, value_name = "LIST", value_parser = values::isolations)]
    isolate: Vec<String>,
    /// Present the machine in this snapshot in place of the real one [OCL_ICD_VENDORS]
    #[arg(long, value_name = "FILE")]
    simulate: Option<PathBuf>,
}

impl View {
    pub fn variables(&self) -> Result<Variables> {
        let mut all = variables([
            (&settings::CLMUX_DRIVERS, joined(&self.drivers)),
            (&settings::CLMUX_DEVICES, joined(&self.devices)),
            (&settings::CLMUX_ISOLATE, joined(&self.isolate)),
        ]);
        all.extend(self.simulate.as_deref().map(snapshot::simulate).transpose()?.unwrap_or_default());
        Ok(all)
    }
}

/// Run a program on this loader, with nothing installed
///
/// The program sees the platforms that its own loader would show it. Its arguments, streams, signals and exit status stay its own. Each flag sets the variable shown beside it.
#[derive(Args)]
#[command(after_help = "Examples:
  clmux run --trace -- clinfo -l
  clmux run --trace=timeline --device-time -o trace.json -- ./program
  clmux run --drivers '!rusticl' --devices gpu -- hashcat -I
  clmux run --check=strict --fail clCreateBuffer@2=CL_OUT_OF_RESOURCES -- ./tests
  clmux run --simulate machine.json -- ./program")]
pub struct Options {
    /// Trace calls: calls, errors, json or timeline, or summary, or one of those and summary [CLMUX_TRACE]
    #[arg(long, value_name = "VIEWS", num_args = 0..=1, require_equals = true, default_missing_value = "calls",
          value_parser = values::views)]
    trace: Option<String>,
    /// Append the trace to this file; - is stdout, and %p is the process id [CLMUX_TRACE_FILE]
    #[arg(short, long, value_name = "FILE", value_parser = PathBufValueParser::new().try_map(values::output))]
    output: Option<PathBuf>,
    /// Trace only these function globs and drivers, with ! to exclude [CLMUX_TRACE_ONLY]
    #[arg(long, value_name = "LIST", value_parser = values::functions_and_drivers)]
    only: Vec<String>,
    /// Add each command's time on the device [CLMUX_TRACE_DEVICE]
    #[arg(long)]
    device_time: bool,
    /// Log what the loader found, loaded and skipped [CLMUX_LOG]
    #[arg(long, value_name = "LEVEL", num_args = 0..=1, require_equals = true, default_missing_value = "info", ignore_case = true,
          value_parser = values::LEVELS.to_vec())]
    log: Option<String>,
    /// Refuse misused objects and report leaks; =strict also fails the run [CLMUX_CHECK]
    #[arg(long, value_name = "MODE", num_args = 0..=1, require_equals = true, default_missing_value = "1",
          value_parser = values::checks)]
    check: Option<String>,
    /// Make calls fail: [driver:]function[@count]=error [CLMUX_FAIL]
    #[arg(long, value_name = "RULES", value_parser = values::rules)]
    fail: Vec<String>,
    /// Write each program's source, options and logs to this folder, and build the edited ones [CLMUX_PROGRAMS]
    #[arg(long, value_name = "DIR", value_parser = PathBufValueParser::new().try_map(values::folder))]
    programs: Option<PathBuf>,
    /// Append these options to every build [CLMUX_BUILD_OPTIONS]
    #[arg(long, value_name = "OPTIONS", allow_hyphen_values = true)]
    build_options: Option<OsString>,
    /// With those two, let the program load and store its cached binaries
    #[arg(long)]
    keep_caches: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM", value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    #[command(flatten)]
    view: View,
}

/// A new file to which the processes of a run can append, as whichever user they have become. Only they know its name.
fn mailbox() -> Result<tempfile::TempPath> {
    let folder = carried::loader_folder()?;
    let file = tempfile::Builder::new().prefix("run-").rand_bytes(20).tempfile_in(&folder);
    let file = file.with_context(|| format!("cannot write in {}", folder.display()))?;
    files::set_mode(file.as_file(), 0o622)?;
    Ok(file.into_temp_path())
}

impl Options {
    /// Catches `--trace json`, where the value is taken for the program.
    fn refuse_a_value_as_program(&self) -> Result<()> {
        let (first, next) = (self.command[0].to_string_lossy(), self.command.get(1));
        let flags = [
            ("trace", self.trace.is_some() && values::views(&first).is_ok()),
            ("check", self.check.is_some() && values::checks(&first).is_ok()),
            ("log", self.log.is_some() && values::LEVELS.contains(&&*first)),
        ];
        match flags.iter().find(|(_, fits)| *fits) {
            Some((flag, _))
                if locate(&self.command[0]).is_none() || next.is_some_and(|next| next == "--") =>
            {
                bail!("cannot run {first}; to give --{flag} a value, write --{flag}={first}")
            }
            _ => Ok(()),
        }
    }
}

/// What the program will find in a variable that decides whether a test passes.
fn effective(
    setting: &Setting,
    flags: &Variables,
    check: fn(&str) -> Result<String, String>,
) -> Result<String> {
    let flag =
        flags.iter().find(|(name, _)| *name == setting.name).map(|(_, value)| value.to_string_lossy().into());
    let value = flag.or_else(|| setting.text()).map(|value| check(&value)).transpose();
    Ok(value.map_err(|reason| anyhow!("{} is not valid: {reason}", setting.name))?.unwrap_or_default())
}

pub fn main(options: Options) -> Result<ExitCode> {
    options.refuse_a_value_as_program()?;
    let is_implied = (options.output.is_some() || options.device_time || !options.only.is_empty())
        && settings::CLMUX_TRACE.raw().is_none();
    let flags = variables([
        (&settings::CLMUX_TRACE, options.trace.map(OsString::from).or(is_implied.then(|| "calls".into()))),
        (&settings::CLMUX_TRACE_FILE, options.output.map(OsString::from)),
        (&settings::CLMUX_TRACE_ONLY, joined(&options.only)),
        (&settings::CLMUX_TRACE_DEVICE, options.device_time.then(|| "1".into())),
        (&settings::CLMUX_LOG, options.log.map(OsString::from)),
        (&settings::CLMUX_CHECK, options.check.map(OsString::from)),
        (&settings::CLMUX_FAIL, joined(&options.fail)),
        (&settings::CLMUX_PROGRAMS, options.programs.map(OsString::from)),
        (&settings::CLMUX_BUILD_OPTIONS, options.build_options),
    ]);
    effective(&settings::CLMUX_FAIL, &flags, values::rules)?;
    let is_strict = values::has(&effective(&settings::CLMUX_CHECK, &flags, values::checks)?, "strict");
    let is_set =
        |setting: &Setting| setting.raw().is_some() || flags.iter().any(|(name, _)| *name == setting.name);
    let has_callers = is_set(&settings::CLMUX_TRACE) || is_set(&settings::CLMUX_CHECK);
    let changes_builds = is_set(&settings::CLMUX_PROGRAMS) || is_set(&settings::CLMUX_BUILD_OPTIONS);

    let (mut command, bypass) = prepare(&options.command, &options.view)?;
    command.envs(flags);
    if has_callers {
        // SAFETY: `clmux run` starts no thread.
        unsafe { name_callers(&mut command) };
    }
    // A binary that is left in a cache would keep the user's edit in force for good.
    let caches = if changes_builds && !options.keep_caches { hide_caches(&mut command)? } else { None };
    if !is_strict && caches.is_none() {
        return exec(&mut command);
    }
    let failures = is_strict.then(|| strict::Failures::collect(&mut command, bypass)).transpose()?;
    // SAFETY: `clmux run` starts no thread, and keeps no file open for itself.
    let status = unsafe { outlive(&mut command) }?;
    drop(caches);
    Ok(match failures.and_then(strict::Failures::first).filter(|_| status.success()) {
        Some(first) => {
            output::note(format_args!("check: the run fails, because {}", shown(&first)));
            ExitCode::FAILURE
        }
        None => end_as(status),
    })
}

/// Lets the library's messages name lines of source.
///
/// # Safety
/// The process has one thread.
pub unsafe fn name_callers(command: &mut Command) {
    // SAFETY: the caller's promise.
    command.envs(unsafe { serve_symbols() }.map(|socket| (clmux_audit::protocol::SYMBOLS, socket)));
}

/// The command that runs a program on this loader, and what has been said if the program is out of reach.
pub fn prepare(words: &[OsString], view: &View) -> Result<(Command, Option<String>)> {
    let program = &words[0];
    let mut command = Command::new(program);
    command.args(&words[1..]).envs(view.variables()?).envs(under_clmux()?).envs(for_tools()?);
    let bypass =
        obstacle(program).map(|why| format!("{} {why}, so it uses OpenCL without clmux", shown(program)));
    bypass.as_ref().inspect(|bypass| output::note(format_args!("{bypass}")));
    Ok((command, bypass))
}

/// Says so, and gives the status that a shell would.
fn cannot_run(command: &Command, error: &std::io::Error) -> u8 {
    output::note(format_args!("cannot run {}: {error}", shown(command.get_program())));
    if error.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 }
}
