//! Whose view of the machine is probed: any program's, or that of one which the user names.

use super::{Depth, Limit, Prober, Survey, Through};
use crate::run::{Variables, first_call};
use crate::{output, style, text};
use anyhow::{Result, bail};
use clap::Args;
use std::ffi::OsString;

#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct Subject {
    #[command(flatten)]
    limit: Limit,
    /// Use this program's loader and variables. It is run, and ended when it first asks for the platforms
    #[arg(last = true, value_name = "PROGRAM", value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

impl Subject {
    /// Runs the program, if there is one, with the variables in `view`.
    pub fn prober(&self, view: &Variables) -> Result<Prober> {
        let mut prober = Prober::new(self.limit)?;
        if !self.command.is_empty() {
            prober.program = Some(first_call(&self.command, view, prober.limit)?);
        }
        Ok(prober)
    }

    /// The whole picture as under `clmux run`, for a command that needs it. What was printed is passed on.
    pub fn survey(&self, depth: Depth, view: &Variables) -> Result<Survey> {
        let prober = self.prober(view)?;
        // A program has had the variables already, and may have changed them.
        let view = if prober.program.is_some() { &Variables::new() } else { view };
        let survey = prober.look(Through::Clmux, depth, view)?;
        survey.output.lines().for_each(|line| output::to_stderr(format_args!("{}\n", text::shown(line))));
        match &survey.death {
            Some(death) => bail!("a driver {}; `{}` finds out which", death.text, self.doctor()),
            None => Ok(survey),
        }
    }

    /// The command that examines the same subject.
    pub fn doctor(&self) -> String {
        let dashes = (!self.command.is_empty()).then(|| "--".into());
        let words = [style::own_name(), "doctor".into()].into_iter().chain(dashes);
        words.chain(self.command.iter().map(style::quoted)).collect::<Vec<_>>().join(" ")
    }
}
