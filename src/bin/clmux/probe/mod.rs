//! Looks at the machine from a child process, so that a driver's crash or hang is reported and not suffered.

pub mod child;
mod facts;
mod subject;
mod survey;

pub use facts::*;
pub use subject::Subject;
pub use survey::{Death, Survey};

use crate::carried;
use crate::run::{self, FirstCall, Variables};
use crate::settings;
use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek};
use std::path::PathBuf;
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
    #[arg(long, value_name = "SECONDS", default_value_t = Limit::default().timeout, value_parser = clap::value_parser!(u64).range(1..=86_400))]
    timeout: u64,
}

impl Default for Limit {
    fn default() -> Self {
        Self { timeout: 20 }
    }
}

pub struct Prober {
    /// A private folder from which libraries can be loaded.
    folder: PathBuf,
    /// The variables that put a probe under clmux.
    under_clmux: Variables,
    /// The program whose view is probed, if the user has named one.
    pub program: Option<FirstCall>,
    limit: Duration,
}

fn word(value: impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
}

/// A probe lacks the program's `RPATH`, and comes closest with those folders at the front of `LD_LIBRARY_PATH`.
fn inherit_rpath(command: &mut Command, library_path: &[PathBuf]) {
    const NAME: &str = "LD_LIBRARY_PATH";
    let value = command.get_envs().find(|(name, _)| *name == NAME).and_then(|(_, value)| value);
    let listed: Vec<PathBuf> = value.into_iter().flat_map(std::env::split_paths).collect();
    let folders = library_path.iter().filter(|folder| !listed.contains(folder)).chain(&listed);
    command.envs(std::env::join_paths(folders).map(|value| (NAME, value)));
}

pub fn end_of(mut file: File) -> Result<String> {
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
            under_clmux: run::under_clmux()?,
            program: None,
            limit: Duration::from_secs(limit.timeout),
        })
    }

    #[cfg(unix)]
    pub fn scratch_folder(&self) -> Result<tempfile::TempDir> {
        tempfile::tempdir_in(&self.folder).context("cannot make a scratch folder")
    }

    /// What a probe opens as its loader.
    #[cfg_attr(unix, expect(unused_variables, reason = "the audit module decides there"))]
    fn loader(&self, through: Through) -> Result<PathBuf> {
        Ok(match &self.program {
            #[cfg(windows)]
            _ if through == Through::Clmux => carried::loader()?,
            Some(program) => program.loader.clone().unwrap_or(self.folder.join(carried::SONAME)),
            #[cfg(windows)]
            None => {
                crate::system::installed_loaders().into_iter().next().context("no loader is installed")?
            }
            #[cfg(unix)]
            None => carried::loader()?,
        })
    }

    fn command(&self, through: Through, depth: Depth, variables: &Variables) -> Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["probe", "--"]).arg(self.loader(through)?).args([word(through), word(depth)]);
        if let Some(program) = &self.program {
            command.env_clear().envs(program.variables.iter().cloned()).current_dir(&program.folder);
        }
        // The observers would report on the probe, not on the machine.
        command.env_remove(settings::CLMUX_CHECK.name).env_remove(settings::CLMUX_FAIL.name);
        let linker = if through == Through::Clmux { &self.under_clmux } else { &run::past_clmux() };
        for (name, value) in linker.iter().chain(variables) {
            // Not every loader takes an empty value for none.
            if value.is_empty() {
                command.env_remove(name)
            } else {
                command.env(name, value)
            };
        }
        if let Some(program) = &self.program {
            inherit_rpath(&mut command, &program.library_path);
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
