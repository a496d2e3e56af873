//! Runs a job in a process of its own, so that a driver's crash or hang is a result.

use super::difference::Tolerance;
use super::job::{self, Event, Job, LaunchDifference, ReadDifference, Stop, Task, Totals, step_in};
use super::side::Side;
use crate::{output, probe, run, settings, system};
use anyhow::{Context, Result, bail};
use clap::Args;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// The flags that every command which replays has.
#[derive(Args, Clone, Copy)]
#[command(next_help_heading = "Limits", about = None, long_about = None)]
pub struct Limits {
    #[command(flatten)]
    tolerance: Tolerance,
    /// Call it a hang if one call, such as a build or a wait, takes longer than this
    #[arg(long, value_name = "SECONDS", default_value_t = 300, value_parser = clap::value_parser!(u64).range(1..))]
    timeout: u64,
}

pub struct Stage {
    file: PathBuf,
    limits: Limits,
    /// It has a folder for each job, and what the jobs share.
    folder: TempDir,
}

/// One job, as the command asks for it.
pub struct Pass<'a> {
    pub side: &'a Side,
    pub task: Task,
    pub fill: Option<u8>,
    pub until: Option<u64>,
}

#[derive(Default)]
pub struct Outcome {
    /// It lasts as long as the stage.
    pub folder: PathBuf,
    pub devices: Vec<String>,
    pub notes: Vec<String>,
    pub launches: Vec<LaunchDifference>,
    pub chosen_sizes: BTreeMap<u64, Vec<u64>>,
    pub refused_sizes: BTreeSet<u64>,
    pub reads: Vec<ReadDifference>,
    pub data: BTreeMap<u64, (String, u64)>,
    pub unwritten: BTreeSet<u64>,
    pub rounded: u64,
    /// The last launch that has begun.
    pub reached: u64,
    pub totals: Option<Totals>,
    pub stop: Option<Stop>,
    pub refusal: Option<String>,
    /// Whether the process has failed after its last call, as a strict check makes it.
    pub has_failed_at_exit: bool,
}

impl Outcome {
    fn read(folder: PathBuf) -> Self {
        let events = File::open(folder.join(job::EVENTS));
        let mut all = Self { folder, ..Self::default() };
        let lines = events.into_iter().flat_map(|file| BufReader::new(file).lines().map_while(Result::ok));
        for event in lines.filter_map(|line| serde_json::from_str(&line).ok()) {
            match event {
                Event::Device(device) if !all.devices.contains(&device) => all.devices.push(device),
                Event::Note(note) if !all.notes.contains(&note) => all.notes.push(note),
                Event::Device(_) | Event::Note(_) => {}
                Event::Launch(difference) => all.launches.push(*difference),
                Event::Chooses(launch, size) => _ = all.chosen_sizes.insert(launch, size),
                Event::RefusesSize(launch) => _ = all.refused_sizes.insert(launch),
                Event::Read(difference) => all.reads.push(difference),
                Event::Data(call, function, hash) => _ = all.data.insert(call, (function, hash)),
                Event::Unwritten(call) => _ = all.unwritten.insert(call),
                Event::Rounded => all.rounded += 1,
                Event::Failed(stop) => all.stop = Some(stop),
                Event::Refused(reason) => all.refusal = Some(reason),
                Event::Done(totals) => all.totals = Some(totals),
            }
        }
        all
    }

    /// Fails if the recording could not be replayed, for a reason that is not the driver's.
    pub fn unless_refused(mut self) -> Result<Self> {
        match self.refusal.take() {
            Some(reason) => {
                self.notes.iter().for_each(output::note);
                bail!(reason)
            }
            None => Ok(self),
        }
    }
}

impl Stage {
    pub fn new(file: &Path, limits: Limits) -> Result<Self> {
        let folder = private_folder(&std::env::temp_dir()).context("cannot make a temporary folder")?;
        Ok(Self { file: file.into(), limits, folder })
    }

    /// Waits for the child to end, or kills it once it has stood still for too long.
    fn watch(&self, child: &mut Child, folder: &Path, label: Option<&str>) -> Result<Option<ExitStatus>> {
        let (start, limit) = (Instant::now(), Duration::from_secs(self.limits.timeout));
        let (mut step, mut since, mut has_shown) = (String::new(), start, false);
        let status = loop {
            let status = child.try_wait()?;
            if system::IS_INTERRUPTED.load(Relaxed) {
                let _ = child.kill();
                bail!("interrupted");
            } else if status.is_some() {
                break status;
            }
            let now = step_in(folder);
            if now != step {
                (step, since) = (now, Instant::now());
            } else if since.elapsed() > limit {
                // A process that is stuck in the kernel outlives even this signal, so it is not waited for.
                let _ = child.kill();
                break None;
            }
            if let Some(label) = label.filter(|_| start.elapsed().as_millis() > 500) {
                output::progress(&format!("{label}: {step}").chars().take(78).collect::<String>());
                has_shown = true;
            }
            std::thread::sleep(
                (start.elapsed() / 50).clamp(Duration::from_millis(1), Duration::from_millis(100)),
            );
        };
        if has_shown {
            output::progress("");
        }
        Ok(status)
    }

    /// Runs a pass with no observer and with nothing printed.
    pub fn run(&self, pass: Pass) -> Result<Outcome> {
        self.run_with(pass, |command| {
            for setting in [
                &settings::CLMUX_TRACE,
                &settings::CLMUX_CHECK,
                &settings::CLMUX_FAIL,
                &settings::CLMUX_RECORD,
            ] {
                command.env_remove(setting.name);
            }
            true
        })
    }

    /// `prepare` may change the process's streams and variables, and says whether the terminal is free for progress.
    pub fn run_with(&self, pass: Pass, prepare: impl FnOnce(&mut Command) -> bool) -> Result<Outcome> {
        let (folder, printed) =
            (private_folder(self.folder.path())?.keep(), tempfile::tempfile_in(self.folder.path())?);
        let Pass { side, task, fill, until } = pass;
        let job = Job { task, fill, until, is_pinned: side.is_pinned, tolerance: self.limits.tolerance };
        fs::write(folder.join(job::JOB), serde_json::to_vec(&job)?)?;

        let mut command = Command::new(std::env::current_exe()?);
        command.args(["play", "--"]).arg(&folder).arg(&self.file);
        command.envs(run::under_clmux()?).envs(side.variables.clone());
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(printed.try_clone()?);
        let shows_progress = prepare(&mut command) && std::io::stderr().is_terminal();
        let mut child = command.spawn().context("cannot start a replay")?;
        let status = self.watch(&mut child, &folder, shows_progress.then_some(&side.label))?;

        let step = step_in(&folder);
        let mut outcome = Outcome { reached: job::launch_in(&step), ..Outcome::read(folder) };
        if outcome.totals.is_some() {
            outcome.has_failed_at_exit =
                status.is_some_and(|status| status.code().is_some_and(|code| code != 0));
        } else if outcome.stop.is_none() && outcome.refusal.is_none() {
            let how = status.map_or(format!("hung for {} s", self.limits.timeout), system::ending);
            outcome.stop = Some(Stop { reason: format!("{how} at {step}"), output: probe::end_of(printed)? });
        }
        Ok(outcome)
    }
}

/// A temporary folder for the user's data, which others cannot enter.
pub fn private_folder(parent: &Path) -> std::io::Result<TempDir> {
    // A request to end becomes an error, so that the replay is ended too and its files are removed.
    system::outlive_signals();
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix("clmux-").tempdir_in(parent)
}
