//! `clmux run`: becomes a program, with the carried loader in front of any other.

use crate::settings::{self, Setting};
use crate::{carried, snapshot, text::shown};
use anyhow::Result;
use clap::Args;
use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

/// Variables for a child. An empty value unsets one, as the library sees it.
pub type Variables = Vec<(&'static str, OsString)>;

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
    #[arg(long, value_name = "LIST")]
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
/// The command becomes the program, so arguments, streams, signals and the exit status are the program's own. Each flag sets the variable shown beside it.
#[derive(Args)]
#[command(after_help = "Examples:
  clmux run --trace -- clinfo -l
  clmux run --trace=timeline --device-time -o trace.json -- ./program
  clmux run --drivers '!rusticl' --devices gpu -- hashcat -I
  clmux run --check=strict --fail clCreateBuffer@2=CL_OUT_OF_RESOURCES -- ./tests
  clmux run --simulate machine.json -- ./program")]
pub struct Options {
    /// Trace calls [CLMUX_TRACE]
    #[arg(long, value_name = "VIEW", num_args = 0..=1, require_equals = true, default_missing_value = "calls", ignore_case = true,
          value_parser = ["calls", "errors", "summary", "json", "timeline"])]
    trace: Option<String>,
    /// Append the trace to this file; %p is the process id [CLMUX_TRACE_FILE]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Trace only these function globs and drivers, with ! to exclude [CLMUX_TRACE_ONLY]
    #[arg(long, value_name = "LIST")]
    only: Vec<String>,
    /// Add each command's time on the device [CLMUX_TRACE_DEVICE]
    #[arg(long)]
    device_time: bool,
    /// Log what the loader found, loaded and skipped [CLMUX_LOG]
    #[arg(long, value_name = "LEVEL", num_args = 0..=1, require_equals = true, default_missing_value = "info", ignore_case = true,
          value_parser = ["error", "warn", "info", "debug"])]
    log: Option<String>,
    /// Refuse misused objects and report leaks; strict also fails the program [CLMUX_CHECK]
    #[arg(long, value_name = "MODE", num_args = 0..=1, require_equals = true, default_missing_value = "1", ignore_case = true,
          value_parser = ["1", "strict"])]
    check: Option<String>,
    /// Make calls fail: [driver:]function[@count]=error [CLMUX_FAIL]
    #[arg(long, value_name = "RULES")]
    fail: Vec<String>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM", value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    #[command(flatten)]
    view: View,
}

/// `first`, then what the `:` list in `variable` has now.
fn in_front(first: impl AsRef<OsStr>, variable: &'static str) -> (&'static str, OsString) {
    let rest = std::env::var_os(variable).filter(|rest| !rest.is_empty());
    (variable, [first.as_ref()].into_iter().chain(rest.as_deref()).collect::<Vec<_>>().join(OsStr::new(":")))
}

pub fn main(options: Options) -> Result<ExitCode> {
    let is_implied = (options.output.is_some() || options.device_time || !options.only.is_empty())
        && settings::CLMUX_TRACE.raw().is_none();
    let flags = variables([
        (&settings::CLMUX_TRACE, options.trace.map(OsString::from).or(is_implied.then(|| "calls".into()))),
        // A script may change folder between the programs that it starts.
        (&settings::CLMUX_TRACE_FILE, options.output.map(|path| settings::absolute_pattern(path).into())),
        (&settings::CLMUX_TRACE_ONLY, joined(&options.only)),
        (&settings::CLMUX_TRACE_DEVICE, options.device_time.then(|| "1".into())),
        (&settings::CLMUX_LOG, options.log.map(OsString::from)),
        (&settings::CLMUX_CHECK, options.check.map(OsString::from)),
        (&settings::CLMUX_FAIL, joined(&options.fail)),
    ]);
    // Preloading beats an RPATH and a bundled loader; the path serves `dlopen("libOpenCL.so")`.
    let folder = carried::loader_folder()?;
    let linker = [
        in_front(folder.join(carried::SONAME), "LD_PRELOAD"),
        in_front(&folder, "LD_LIBRARY_PATH"),
        // AddressSanitizer otherwise refuses to start behind any preloaded library.
        in_front("verify_asan_link_order=0", "ASAN_OPTIONS"),
    ];
    let program = &options.command[0];
    let error = Command::new(program)
        .args(&options.command[1..])
        .envs(flags)
        .envs(options.view.variables()?)
        .envs(linker)
        .exec();
    crate::output::note(format_args!("cannot run {}: {error}", shown(program)));
    Ok(ExitCode::from(if error.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 }))
}
