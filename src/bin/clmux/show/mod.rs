//! `clmux show`: lays a recording out in the views of a trace, or finds where two recordings part.

mod choice;
mod difference;
mod parameters;
mod texts;
mod views;

use crate::output;
use anyhow::{Context, Result, bail};
use clap::Args;
use clmux_config::modes::Views;
use clmux_recording::Recording;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Show a recording's calls, or where those of two recordings first differ
///
/// It runs nothing from the file. With two files it passes over times, addresses, drivers and the answers to queries, and exits with 0 if the calls are the same and with 1 if not.
#[derive(Args)]
#[command(after_help = "Examples:
  clmux show run.clmux
  clmux show run.clmux --view summary
  clmux show run.clmux --kernel 'blur*' --calls 1000..2000
  clmux show run.clmux --view timeline > timeline.json
  clmux show good.clmux bad.clmux")]
pub struct Options {
    /// The recording
    file: PathBuf,
    /// Another, to compare its calls with
    other: Option<PathBuf>,
    /// calls, errors, json or timeline, or summary, or one of those and summary
    #[arg(long, value_name = "VIEWS", default_value = "calls", value_parser = views, conflicts_with = "other")]
    view: Views,
    /// Start each call's line with its number, which --calls takes
    #[arg(short, long, conflicts_with = "other")]
    numbers: bool,
    #[command(flatten)]
    choice: choice::Options,
}

fn views(list: &str) -> Result<Views, String> {
    Views::parse(&crate::run::values::views(list)?).ok_or_else(|| "it names no view".into())
}

fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

fn open(path: &Path) -> Result<Recording> {
    let recording = Recording::open(path).with_context(|| cannot_read(path))?;
    recording
        .warnings()
        .iter()
        .for_each(|warning| output::note(format_args!("{}: {warning}", path.display())));
    Ok(recording)
}

pub fn main(options: Options) -> Result<ExitCode> {
    let Options { file, other, view, numbers, choice } = options;
    if numbers && views::format_of(view).is_json() {
        bail!("--numbers goes with the views calls and errors");
    }
    match other {
        Some(other) => difference::show([&file, &other], &choice),
        None => views::show(&file, view, numbers, &choice).map(|()| ExitCode::SUCCESS),
    }
}
