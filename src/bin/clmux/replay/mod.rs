//! `clmux replay`, and the means of running a recording that `compare` and `extract` use too.
//!
//! | Modules | Job |
//! |---|---|
//! | `stage`, `side`, `job`, `child` | Start a process for one pass over a recording, and gather what it says |
//! | `player`, `contexts`, `builds`, `arguments`, `commands`, `launches`, `reads` | Follow each kind of call |
//! | `overlaps` | Keep apart the commands that several threads have enqueued at once |
//! | `recorded`, `translate`, `table` | Check a recorded call's arguments, and turn them into the replay's |
//! | `device`, `object`, `memory`, `program`, `kernel`, `chain`, `launch` | The driver's objects and commands |
//! | `element`, `types`, `difference` | The type of some data, and whether two results agree |

mod arguments;
mod builds;
pub mod chain;
pub mod child;
mod commands;
mod contexts;
mod device;
pub mod difference;
pub mod element;
pub mod job;
pub mod kernel;
pub mod launch;
mod launches;
pub mod memory;
pub mod object;
mod overlaps;
mod player;
pub mod program;
pub mod reads;
mod recorded;
pub mod side;
pub mod stage;
mod table;
mod translate;
pub mod types;
mod user_events;

use crate::run::{View, values};
use crate::text::{list, shown};
use crate::{output, settings, style};
use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use clap::builder::{PathBufValueParser, TypedValueParser};
use clmux_recording::{Call, Recording};
use clmux_views::names::Names;
use job::{FILLS, ReadDifference, Stop, Task};
use side::Side;
use stage::{Limits, Outcome, Pass, Stage};
use std::path::{Path, PathBuf};
use std::process::{ExitCode, Stdio};

/// How many reads that differ are shown.
const MAX_SHOWN: usize = 5;

/// Run a recording again, and check each read against the recorded one
///
/// It runs on the recorded device, or on the first that --drivers or --devices leaves. It exits 0 if the reads agree, 1 if not, and 2 if it cannot run. It runs the file's kernels, so trust the file as you would a program.
#[derive(Args)]
#[command(after_help = "Examples:
  clmux replay run.clmux
  clmux replay --drivers rusticl run.clmux
  clmux replay --check --trace=summary run.clmux")]
pub struct Options {
    /// The recording
    file: PathBuf,
    /// Trace the replay's calls, as clmux run does [CLMUX_TRACE]
    #[arg(long, value_name = "VIEWS", num_args = 0..=1, require_equals = true, default_missing_value = "calls",
          value_parser = values::views)]
    trace: Option<String>,
    /// Check the replay's calls, as clmux run does [CLMUX_CHECK]
    #[arg(long, value_name = "MODE", num_args = 0..=1, require_equals = true, default_missing_value = "1",
          value_parser = values::checks)]
    check: Option<String>,
    /// Write each program's source, options and logs to this folder, and build the edited ones [CLMUX_PROGRAMS]
    #[arg(long, value_name = "DIR", value_parser = PathBufValueParser::new().try_map(values::folder))]
    programs: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    view: View,
    #[command(flatten)]
    limits: Limits,
}

/// Opens a recording that can be replayed.
pub fn open(file: &Path) -> Result<Recording> {
    let recording = Recording::open(file).with_context(|| format!("cannot read {}", file.display()))?;
    ensure!(
        recording.has_data,
        "{} has the program's calls but not its data, so it cannot run",
        file.display()
    );
    Ok(recording)
}

/// Says what a recording lacks, and gives the same.
pub fn warn_about(file: &Path) -> Result<Vec<String>> {
    let warnings = open(file)?.warnings();
    warnings.iter().for_each(output::note);
    Ok(warnings)
}

/// The name of a kernel or a device.
fn title(call: &Call, handle: u64) -> Option<&[u8]> {
    call.name(handle)?.title
}

pub fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

impl Stop {
    /// Its output, indented, and without the middle if it is long.
    pub fn lines(&self) -> Vec<String> {
        let mut lines: Vec<_> = self.output.lines().filter(|line| !line.trim().is_empty()).collect();
        if lines.len() > 20 {
            lines.splice(10..lines.len() - 9, ["..."]);
        }
        lines.iter().map(|line| format!("  | {}", shown(line))).collect()
    }
}

impl Outcome {
    /// Fails unless the replay has reached its end.
    pub fn whole(self) -> Result<Self> {
        let outcome = self.unless_refused()?;
        let Some(stop) = &outcome.stop else { return Ok(outcome) };
        stop.lines().iter().for_each(|line| output::to_stderr(format_args!("{line}\n")));
        bail!("the replay {}", stop.reason)
    }
}

/// Takes out the reads that differ only in memory that nothing has written, which a second pass with a fill shows.
/// It gives how many those were.
pub fn excuse_reads(stage: &Stage, side: &Side, reads: &mut Vec<ReadDifference>) -> Result<u64> {
    if reads.is_empty() {
        return Ok(0);
    }
    let filled = stage.run(Pass { side, task: Task::Check, fill: Some(FILLS[1]), until: None })?;
    let still: std::collections::HashSet<u64> = filled.reads.iter().map(|read| read.call).collect();
    let before = reads.len();
    reads.retain(|read| still.contains(&read.call) || !filled.unwritten.contains(&read.call));
    Ok((before - reads.len()) as u64)
}

fn print(file: &Path, outcome: &Outcome, unwritten: u64) -> Result<()> {
    for read in outcome.reads.iter().take(MAX_SHOWN) {
        output::print(style::bad(format_args!(
            "call {} ({}) has read other data",
            read.call, read.function
        )))?;
        for line in read.difference.lines(["recorded", "now"], |index| format!("at {index}")) {
            output::print(format_args!("  {line}"))?;
        }
        if let Some((launch, kernel)) = read.launch.zip(read.kernel.as_ref()) {
            output::print(format_args!("  launch {launch} ({}) had this memory last", shown(kernel)))?;
        }
    }
    let totals = outcome.totals.unwrap_or_default();
    let reads = counted(totals.reads, "read", "reads");
    let mut verdict = match (totals.reads, outcome.reads.len()) {
        (0, _) => "the program has read nothing back".into(),
        (_, 0) if outcome.rounded + unwritten == 0 => {
            style::good(format_args!("{reads}, all exactly as recorded"))
        }
        (_, 0) => style::good(format_args!("{reads}, all as recorded")),
        (_, differing) => style::bad(format_args!("{differing} of {reads} not as recorded")),
    };
    for (count, how) in
        [(outcome.rounded, "within the tolerance"), (unwritten, "but for memory that nothing has written")]
    {
        verdict += &if count > 0 { format!(", {count} {how}") } else { String::new() };
    }
    let devices = if outcome.devices.is_empty() { "no device".into() } else { list(&outcome.devices) };
    output::print(format_args!(
        "Replayed {} on {}: {verdict}.",
        counted(totals.launches, "launch", "launches"),
        shown(&devices)
    ))?;
    if !outcome.reads.is_empty() {
        output::print(format_args!(
            "To find the launch at fault: {} compare {}",
            style::own_name(),
            style::quoted(file)
        ))?;
    }
    Ok(())
}

pub fn main(options: Options) -> Result<ExitCode> {
    let warnings = warn_about(&options.file)?;
    let mut variables = options.view.variables()?;
    variables.extend(options.programs.map(|folder| (settings::CLMUX_PROGRAMS.name, folder.into())));
    let is_pinned = [&settings::CLMUX_DRIVERS, &settings::CLMUX_DEVICES]
        .iter()
        .any(|setting| setting.raw().is_some() || variables.iter().any(|(name, _)| *name == setting.name));
    let side = Side { label: "replaying".into(), variables, is_pinned, ..Side::recorded() };
    let stage = Stage::new(&options.file, options.limits)?;

    let observers = [(&settings::CLMUX_TRACE, &options.trace), (&settings::CLMUX_CHECK, &options.check)];
    let outcome =
        stage.run_with(Pass { side: &side, task: Task::Check, fill: None, until: None }, |command| {
            // What a kernel prints must not mix with the JSON.
            let stdout = if options.json { std::io::stderr().into() } else { Stdio::inherit() };
            command.stdout(stdout).stderr(Stdio::inherit());
            command
                .envs(observers.iter().filter_map(|(setting, value)| Some((setting.name, value.as_ref()?))));
            observers.iter().all(|(setting, value)| value.is_none() && setting.raw().is_none())
        });
    let mut outcome = outcome?.whole()?;
    outcome.notes.iter().for_each(output::note);
    let unwritten = excuse_reads(&stage, &side, &mut outcome.reads)?;
    if options.json {
        let totals = outcome.totals.unwrap_or_default();
        output::print(style::json(&serde_json::json!({
            "agrees": outcome.reads.is_empty(),
            "devices": outcome.devices,
            "calls": totals.calls,
            "launches": totals.launches,
            "reads": totals.reads,
            "rounded_reads": outcome.rounded,
            "unwritten_reads": unwritten,
            "differences": outcome.reads,
            "notes": ([warnings, outcome.notes.clone()].concat()),
        }))?)?;
    } else {
        print(&options.file, &outcome, unwritten)?;
    }
    Ok(ExitCode::from(u8::from(!outcome.reads.is_empty() || outcome.has_failed_at_exit)))
}
