//! Looks at the machine from a child process, so that a driver's crash or hang is reported and not suffered.

pub mod child;
mod facts;

pub use facts::*;

use crate::run::Variables;
use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use std::io::{BufRead, BufReader, Read, Seek};
use std::os::unix::process::ExitStatusExt;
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

#[derive(Args)]
pub struct Options {
    loader: PathBuf,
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

pub struct Prober {
    loader: PathBuf,
    limit: Duration,
}

/// How a probe ended, if not by itself.
pub struct Death {
    pub is_hang: bool,
    /// Such as "crashed with SIGSEGV while listing devices".
    pub text: String,
}

#[derive(Default)]
pub struct Sight {
    pub report: Report,
    pub platforms: Vec<Platform>,
    pub death: Option<Death>,
    /// The end of what the loader and the drivers printed.
    pub output: String,
}

fn signal_name(signal: i32) -> String {
    macro_rules! names {
        ($($name:ident)*) => { [$((libc::$name, stringify!($name))),*] };
    }
    let names = names!(SIGSEGV SIGBUS SIGILL SIGFPE SIGABRT SIGTRAP SIGSYS SIGKILL SIGTERM SIGPIPE SIGXCPU SIGXFSZ SIGALRM SIGINT SIGHUP);
    names.iter().find(|name| name.0 == signal).map_or(format!("signal {signal}"), |name| name.1.into())
}

impl Prober {
    pub fn new(limit: Limit) -> Result<Self> {
        Ok(Self {
            loader: crate::carried::loader_folder()?.join(crate::carried::SONAME),
            limit: Duration::from_secs(limit.timeout),
        })
    }

    pub fn look(&self, depth: Depth, variables: &Variables) -> Result<Sight> {
        let mut output = tempfile::tempfile_in(self.loader.parent().unwrap_or(&self.loader))?;
        let depth = depth.to_possible_value().context("a depth has a name")?;
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("probe").arg(&self.loader).arg(depth.get_name()).envs(variables.iter().cloned());
        // The observers would report on the probe, not on the machine.
        command.env_remove(crate::settings::CLMUX_CHECK.name).env_remove(crate::settings::CLMUX_FAIL.name);
        let mut child = command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(output.try_clone()?)
            .spawn()
            .context("cannot start a probe")?;

        let (sender, events) = mpsc::channel();
        let lines =
            BufReader::new(child.stdout.take().context("a probe has a pipe")?).lines().map_while(Result::ok);
        std::thread::spawn(move || {
            lines.filter_map(|line| serde_json::from_str(&line).ok()).all(|event| sender.send(event).is_ok())
        });

        let (mut sight, mut step) = (Sight::default(), String::from("starting"));
        let end = loop {
            match events.recv_timeout(self.limit) {
                Ok(Event::Step(text)) => step = text,
                Ok(Event::Report(report)) => sight.report = report,
                Ok(Event::Platform(platform)) => sight.platforms.push(platform),
                Ok(Event::Kernel { platform, device, outcome }) => {
                    sight.platforms[platform].devices[device].kernel = Some(outcome)
                }
                Ok(Event::Done) => break Ok(()),
                Err(error) => break Err(error),
            }
        };
        // A process that is stuck in the kernel outlives even this signal, so only a dead one is waited for.
        let _ = child.kill();
        sight.death = match end {
            Ok(()) => None,
            Err(RecvTimeoutError::Timeout) => Some(Death {
                is_hang: true,
                text: format!("hung for {} s while {step}", self.limit.as_secs()),
            }),
            Err(RecvTimeoutError::Disconnected) => {
                let status = child.wait()?;
                let how = status.signal().map_or(
                    format!("ended the process with status {}", status.code().unwrap_or(0)),
                    |signal| format!("crashed with {}", signal_name(signal)),
                );
                Some(Death { is_hang: false, text: format!("{how} while {step}") })
            }
        };
        const KEPT: u64 = 16 << 10;
        let mut bytes = Vec::new();
        output.seek(std::io::SeekFrom::Start(output.metadata()?.len().saturating_sub(KEPT)))?;
        output.take(KEPT).read_to_end(&mut bytes)?;
        sight.output = String::from_utf8_lossy(&bytes).into();
        Ok(sight)
    }

    /// The same for a command that needs the whole picture. What was printed is passed on.
    pub fn survey(&self, depth: Depth, variables: &Variables) -> Result<Sight> {
        let sight = self.look(depth, variables)?;
        sight
            .output
            .lines()
            .for_each(|line| crate::output::to_stderr(format_args!("{}\n", crate::text::shown(line))));
        match &sight.death {
            Some(death) => anyhow::bail!(
                "a driver {}; `{} doctor` finds out which",
                death.text,
                crate::style::own_name()
            ),
            None => Ok(sight),
        }
    }
}
