//! Looks at the machine from a child process, so that a driver's crash or hang is reported and not suffered.

pub mod child;
mod facts;
mod survey;

pub use facts::*;
pub use survey::{Death, Survey};

use crate::carried;
use crate::run::Variables;
use crate::settings;
use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Depth {
    /// Platforms and devices.
    List,
    /// And a kernel on each device.
    Kernels,
    /// And every answer.
    Answers,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Through {
    /// As under `clmux run`.
    Clmux,
    /// The loader that programs get, with nothing of this command's library in the process.
    OwnLoader,
}

#[derive(Args)]
pub struct Options {
    loader: PathBuf,
    through: Through,
    depth: Depth,
}

/// The flag that limits a probe.
#[derive(Args, Clone, Copy)]
#[command(about = None, long_about = None)]
pub struct Limit {
    /// Give up on a driver that takes longer than this over one step
    #[arg(long, value_name = "SECONDS", default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..=86_400))]
    timeout: u64,
}

/// The flags that say whose view of the machine is probed, and for how long.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct Subject {
    #[command(flatten)]
    limit: Limit,
}

pub struct Prober {
    /// A private folder from which libraries can be loaded.
    folder: PathBuf,
    loader: Option<PathBuf>,
    limit: Duration,
}

impl Subject {
    pub fn prober(&self, _view: &Variables) -> Result<Prober> {
        Prober::new(self.limit)
    }

    /// The whole picture under clmux, for a command that needs it. What was printed is passed on.
    pub fn survey(&self, depth: Depth, view: &Variables) -> Result<Survey> {
        let survey = self.prober(view)?.look(Through::Clmux, depth, view)?;
        survey
            .output
            .lines()
            .for_each(|line| crate::output::to_stderr(format_args!("{}\n", crate::text::shown(line))));
        match &survey.death {
            Some(death) => {
                anyhow::bail!(
                    "a driver {}; `{} doctor` finds out which",
                    death.text,
                    crate::style::own_name()
                )
            }
            None => Ok(survey),
        }
    }
}

fn word(value: impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
}

fn end_of(mut file: File) -> Result<String> {
    const KEPT: u64 = 16 << 10;
    let mut bytes = Vec::new();
    file.seek(std::io::SeekFrom::Start(file.metadata()?.len().saturating_sub(KEPT)))?;
    file.take(KEPT).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

impl Prober {
    pub fn new(limit: Limit) -> Result<Self> {
        Ok(Self {
            folder: carried::loader_folder()?,
            loader: None,
            limit: Duration::from_secs(limit.timeout),
        })
    }

    /// The loader of the program that the user named.
    pub fn programs_loader(&self) -> Option<&Path> {
        self.loader.as_deref()
    }

    pub fn with_loader(self, loader: Option<PathBuf>) -> Self {
        Self { loader, ..self }
    }

    pub fn scratch_folder(&self) -> Result<tempfile::TempDir> {
        tempfile::tempdir_in(&self.folder).context("cannot make a scratch folder")
    }

    fn command(&self, through: Through, depth: Depth, variables: &Variables) -> Result<Command> {
        let loader = match through {
            Through::Clmux => self.folder.join(carried::SONAME),
            Through::OwnLoader => self.loader.clone().unwrap_or(carried::SONAME.into()),
        };
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["probe", "--"]).arg(loader).args([word(through), word(depth)]);
        // The observers would report on the probe, not on the machine.
        command.env_remove(settings::CLMUX_CHECK.name).env_remove(settings::CLMUX_FAIL.name);
        for (name, value) in variables {
            // Not every loader takes an empty value for none.
            if value.is_empty() {
                command.env_remove(name)
            } else {
                command.env(name, value)
            };
        }
        Ok(command)
    }

    pub fn look(&self, through: Through, depth: Depth, variables: &Variables) -> Result<Survey> {
        let output = tempfile::tempfile_in(&self.folder)?;
        let mut command = self.command(through, depth, variables)?;
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(output.try_clone()?);
        let mut child = command.spawn().context("cannot start a probe")?;

        let (sender, events) = mpsc::channel();
        let lines =
            BufReader::new(child.stdout.take().context("a probe has a pipe")?).lines().map_while(Result::ok);
        std::thread::spawn(move || {
            lines.filter_map(|line| serde_json::from_str(&line).ok()).all(|event| sender.send(event).is_ok())
        });

        let mut survey = Survey::default();
        let end = loop {
            match events.recv_timeout(self.limit).map(|event| survey.add(event)) {
                Ok(true) => {}
                end => break end,
            }
        };
        // A process that is stuck in the kernel outlives even this signal, so only a dead one is waited for.
        let _ = child.kill();
        match end {
            Ok(_) => {}
            Err(RecvTimeoutError::Timeout) => survey.hung(self.limit),
            Err(RecvTimeoutError::Disconnected) => survey.ended_early(child.wait()?),
        }
        survey.output = end_of(output)?;
        Ok(survey)
    }
}
