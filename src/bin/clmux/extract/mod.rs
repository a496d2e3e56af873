//! `clmux extract`: one launch as a C program that needs nothing of clmux.

mod case;
mod watcher;

pub use watcher::Extractor;

use crate::replay::job::{FILLS, Task};
use crate::replay::side::Side;
use crate::replay::stage::{Limits, Pass, Stage};
use crate::replay::{self, counted};
use crate::text::{list, shown};
use crate::{files, output, style};
use anyhow::{Result, ensure};
use clap::Args;
use std::fs;
use std::path::PathBuf;

/// The folder, within a job's, in which the files are made.
const CASE: &str = "case";

/// Write one launch of a recording as a C program, for a bug report
///
/// It replays the recording as far as that launch, and writes main.c, the kernel's source, its inputs and the results that it gave. The program exits 0 if a device gives the same results. This runs the file's kernels, so trust the file as you would a program.
#[derive(Args)]
#[command(after_help = "Example:
  clmux extract run.clmux --launch 17 -o case
  cd case && cc main.c -lOpenCL && ./a.out rusticl")]
pub struct Options {
    /// The recording
    file: PathBuf,
    /// The launch's number, from 1, as clmux compare gives it
    #[arg(long, value_name = "NUMBER", value_parser = clap::value_parser!(u64).range(1..))]
    launch: u64,
    /// The folder to write, which has to be new or empty
    #[arg(short, long, value_name = "FOLDER")]
    output: PathBuf,
    /// The reference: a driver's name, or a term of CLMUX_DEVICES [default: the recorded device]
    #[arg(long, value_name = "DEVICE")]
    on: Option<String>,
    #[command(flatten)]
    limits: Limits,
}

pub fn main(options: Options) -> Result<()> {
    let folder = &options.output;
    let is_free =
        !files::exists(folder) || fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none());
    ensure!(is_free, "{} exists, and is not an empty folder", folder.display());
    replay::warn_about(&options.file)?;
    let side = options.on.as_deref().map_or(Ok(Side::recorded()), Side::named)?;
    let stage = Stage::new(&options.file, options.limits)?;
    let pass = Pass { side: &side, task: Task::Extract, fill: Some(FILLS[0]), until: Some(options.launch) };
    let outcome = stage.run(pass)?.whole()?;
    outcome.notes.iter().for_each(output::note);
    let launches = outcome.totals.unwrap_or_default().launches;
    ensure!(launches >= options.launch, "the recording has only {}", counted(launches, "launch", "launches"));

    files::make_folders(folder)?;
    for entry in fs::read_dir(outcome.folder.join(CASE))? {
        let entry = entry?;
        // Like the recording, these hold the user's code and data.
        files::create(&folder.join(entry.file_name()), &fs::read(entry.path())?, 0o600)?;
    }
    output::print(format_args!(
        "Wrote launch {}, with the results of {}. To run it:\n  cd {} && cc main.c -lOpenCL && ./a.out [PLATFORM OR DEVICE]",
        options.launch,
        shown(&list(&outcome.devices)),
        style::quoted(folder)
    ))
}
