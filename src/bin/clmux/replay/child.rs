//! The hidden subcommand that does one job, in the process that loads the drivers.

use super::contexts::Devices;
use super::device::Failure;
use super::job::{self, Event, Job, Stop, Task, Teller, Totals};
use super::launch::Watcher;
use super::player::Player;
use super::reads::Checker;
use crate::{compare, extract, system};
use anyhow::{Context, Result};
use clap::Args;
use std::path::PathBuf;

#[derive(Args)]
pub struct Options {
    folder: PathBuf,
    file: PathBuf,
}

fn play(options: &Options, job: &Job, teller: &Teller) -> Result<Totals> {
    let recording = super::open(&options.file)?;
    let common = options.folder.parent().context("a job's folder lies in another")?;
    let watcher: Box<dyn Watcher> = match &job.task {
        Task::Check => Box::new(Checker { job, teller }),
        Task::Lead => Box::new(compare::Leader::new(job, teller, common)?),
        Task::Follow(sizes) => Box::new(compare::Follower::new(job, teller, common, sizes)?),
        Task::Extract => Box::new(extract::Extractor::new(job, teller)),
    };
    let mut player = Player::new(job, teller, watcher, Devices::open(&recording, teller, job.is_pinned)?);
    match player.play(&recording) {
        Ok(()) => Ok(player.leave()),
        Err(error) => {
            // Releasing objects could hang a driver that has just failed.
            std::mem::forget(player);
            Err(error)
        }
    }
}

pub fn main(options: Options) -> Result<()> {
    system::die_plainly();
    let job: Job = serde_json::from_slice(&std::fs::read(options.folder.join(job::JOB))?)?;
    let teller = Teller::new(&options.folder)?;
    let error = match play(&options, &job, &teller) {
        Ok(totals) => return teller.tell(Event::Done(totals)),
        Err(error) => error,
    };
    teller.tell(match error.downcast_ref::<Failure>() {
        Some(failure) => {
            let reason = format!("failed at {}: {failure}", job::step_in(&options.folder));
            Event::Failed(Stop { reason, output: failure.build_log.clone() })
        }
        None => Event::Refused(format!("{error:#}")),
    })?;
    // SAFETY: it has no preconditions. A driver's exit handlers could wait for commands that will never run.
    unsafe { libc::_exit(2) }
}
