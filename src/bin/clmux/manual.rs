//! Man pages and shell completions, made from the command's own help.

use crate::{Cli, output, settings};
use anyhow::{Context, Result};
use clap::{Args, CommandFactory};
use clap_complete::Shell;

/// The variables' part of the help.
pub fn variables() -> String {
    let entries = settings::ALL
        .iter()
        .map(|setting| format!("\n  {}\n      {}. Values: {}", setting.name, setting.help, setting.values));
    "Variables that the library reads:".to_string() + &entries.collect::<String>()
}

/// The command, without its hidden probe.
fn public() -> clap::Command {
    let all = Cli::command();
    let top = clap::Command::new("clmux").version(env!("CARGO_PKG_VERSION")).disable_help_subcommand(true);
    let top = top
        .about(all.get_about().cloned().unwrap_or_default())
        .long_about(all.get_long_about().cloned().unwrap_or_default())
        .after_long_help(all.get_after_long_help().cloned().unwrap_or_default());
    top.subcommands(all.get_subcommands().filter(|command| !command.is_hide_set()).cloned())
}

pub fn completions(shell: Shell) -> Vec<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut public(), "clmux", &mut script);
    script
}

/// Each page's file name and text.
pub fn pages() -> Result<Vec<(String, Vec<u8>)>> {
    let mut top = public();
    top.build();
    let (mut pages, mut commands) = (Vec::new(), vec![top]);
    while let Some(command) = commands.pop() {
        commands.extend(command.get_subcommands().cloned());
        let (page, mut text) =
            (clap_mangen::Man::new(command).source(concat!("clmux ", env!("CARGO_PKG_VERSION"))), Vec::new());
        page.render(&mut text)?;
        pages.push((page.get_filename(), text));
    }
    Ok(pages)
}

/// Print the completion script for a shell
#[derive(Args)]
#[command(after_help = "Example:\n  source <(clmux completions bash)")]
pub struct Completions {
    shell: Shell,
}

impl Completions {
    pub fn print(self) -> Result<()> {
        output::write(&completions(self.shell))
    }
}

/// Print a man page
#[derive(Args)]
#[command(after_help = "Example:\n  clmux man run | man -l -")]
pub struct Man {
    /// A subcommand; without one, the main page
    subcommand: Vec<String>,
}

impl Man {
    pub fn print(self) -> Result<()> {
        let name = [vec!["clmux".to_string()], self.subcommand].concat().join("-") + ".1";
        let (_, text) = pages()?
            .into_iter()
            .find(|page| page.0 == name)
            .with_context(|| format!("there is no page {name}"))?;
        output::write(&text)
    }
}
