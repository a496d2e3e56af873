//! The `clmux` command. It carries the library, and learns all that it says about a machine by running it.
#![warn(clippy::print_stdout, clippy::print_stderr)]

mod binary;
mod carried;
mod compare;
mod doctor;
#[cfg(unix)]
mod drivers;
mod extract;
mod files;
#[cfg(unix)]
mod install;
#[cfg(unix)]
mod known;
#[cfg(unix)]
mod libraries;
mod list;
mod manual;
mod opencl;
mod output;
mod probe;
mod record;
mod replay;
mod run;
mod show;
mod snapshot;
mod style;
mod system;

use anyhow::Context;
use clap::{Parser, Subcommand};
use clmux_api as api;
#[cfg(unix)]
use clmux_config::discovery::{folders, manifest};
use clmux_config::{pattern, settings, text};
use std::process::ExitCode;
#[cfg(windows)]
use system::{drivers, install};

/// Run, trace, list and diagnose OpenCL programs and drivers
///
/// clmux is an OpenCL ICD loader (libOpenCL.so.1). This command carries a copy of it, so it works with nothing installed.
#[derive(Parser)]
#[command(name = "clmux", version, after_help = EXAMPLES, after_long_help = format!("{EXAMPLES}\n\n{}", manual::variables()))]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXAMPLES: &str = "Examples:
  clmux doctor                          Why is a platform missing?
  clmux list                            What do programs see?
  clmux run --trace -- ./program        Which call went to which driver?
  clmux run --devices gpu -- ./program  Give a program only the GPUs";

#[derive(Subcommand)]
enum Command {
    Run(Box<run::Options>),
    Record(record::Options),
    Show(show::Options),
    List(list::Options),
    Doctor(doctor::Options),
    Drivers(drivers::Options),
    Snapshot(snapshot::Options),
    Replay(replay::Options),
    Compare(compare::Options),
    Extract(extract::Options),
    Install(install::Options),
    Completions(manual::Completions),
    Man(manual::Man),
    #[command(hide = true)]
    Probe(probe::Options),
    #[command(hide = true)]
    Play(replay::child::Options),
}

fn dispatch() -> anyhow::Result<ExitCode> {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(misuse) if misuse.use_stderr() => misuse.exit(),
        Err(help) => return help.print().context(output::CANNOT_WRITE).map(|()| ExitCode::SUCCESS),
    };
    let done = |result: anyhow::Result<()>| result.map(|()| ExitCode::SUCCESS);
    match cli.command {
        Command::Run(options) => run::main(*options),
        Command::Record(options) => record::main(options),
        Command::Show(options) => show::main(options),
        Command::List(options) => list::main(options),
        Command::Doctor(options) => doctor::main(options),
        Command::Drivers(options) => done(drivers::main(options)),
        Command::Snapshot(options) => done(snapshot::main(options)),
        Command::Replay(options) => replay::main(options),
        Command::Compare(options) => compare::main(options),
        Command::Extract(options) => done(extract::main(options)),
        Command::Install(options) => done(install::main(options)),
        Command::Completions(options) => done(options.print()),
        Command::Man(options) => done(options.print()),
        Command::Probe(options) => done(probe::child::main(options)),
        Command::Play(options) => done(replay::child::main(options)),
    }
}

fn main() -> ExitCode {
    // SAFETY: no other thread exists yet.
    unsafe { system::prepare() };
    dispatch().unwrap_or_else(|error| {
        output::to_stderr(format_args!("{} {}\n", style::bad("clmux:"), text::shown(&format!("{error:#}"))));
        ExitCode::from(2)
    })
}
