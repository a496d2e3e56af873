//! `clmux drivers`: edits the per-user folder of manifests.

mod add;
mod list;
mod slot;
mod vet;

use crate::probe::Limit;
use crate::text::shown;
use crate::{folders, manifest, output, settings, style};
use anyhow::{Context, Result, bail};
use clap::{Args, Subcommand};
use slot::{Entry, Slot};
use std::ffi::OsString;
use std::fs;
use std::path::Path;

/// List drivers, or add, remove, enable or disable one for this user, with no root
///
/// This edits OpenCL/vendors in your config folder, which only clmux reads. A file that this command did not write is never overwritten or deleted.
#[derive(Args)]
#[command(after_help = "Examples:
  clmux drivers list
  clmux drivers add nvidia
  clmux drivers add /opt/pocl/lib/libpocl.so.2 --name pocl7
  clmux drivers disable rusticl")]
pub struct Options {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show each registered driver and whether it is enabled, without loading any
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    #[command(flatten)]
    Edit(Action),
}

#[derive(Subcommand)]
enum Action {
    /// Register a driver, after trying it in a process of its own
    Add {
        /// A library, a .icd file, or a known driver's name
        library: OsString,
        /// What to call it; by default, after the file
        #[arg(long)]
        name: Option<OsString>,
        #[command(flatten)]
        limit: Limit,
    },
    /// Take back what `add` or `disable` wrote
    Remove { name: OsString },
    /// Use a disabled driver again
    Enable { name: OsString },
    /// Keep programs from loading a driver
    Disable { name: OsString },
}

fn act(folder: &Path, action: Action) -> Result<String> {
    let (slot, done) = match action {
        Action::Add { library, name, limit } => add::add(folder, &library, name, limit)?,
        Action::Remove { name } => {
            let slot = Slot::existing(folder, &name)?;
            match slot.entry {
                Entry::Ours { .. } => slot.clear()?,
                Entry::Absent => bail!(
                    "that driver is the system's; switch it off with `{} drivers disable {}`",
                    style::own_name(),
                    style::quoted(&name)
                ),
                Entry::Foreign => return slot.refuse(),
            }
            (slot, "removed".into())
        }
        Action::Enable { name } => {
            let slot = Slot::existing(folder, &name)?;
            match &slot.entry {
                Entry::Ours { library: Some(library), .. } => slot.write(Some(library), true)?,
                Entry::Ours { library: None, .. } => slot.clear()?,
                Entry::Foreign if manifest::read(&slot.path) == Err(manifest::Problem::Empty) => {
                    return slot.refuse();
                }
                Entry::Foreign | Entry::Absent => {}
            }
            (slot, "enabled".into())
        }
        Action::Disable { name } => {
            let slot = Slot::existing(folder, &name)?;
            match &slot.entry {
                Entry::Ours { library, .. } => slot.write(library.as_deref(), false)?,
                Entry::Absent => slot.write(None, false)?,
                Entry::Foreign if manifest::read(&slot.path) == Err(manifest::Problem::Empty) => {}
                Entry::Foreign => {
                    fs::hard_link(&slot.path, &slot.aside)
                        .with_context(|| format!("cannot keep your file as {}", slot.aside.display()))?;
                    slot.write(None, false)?;
                }
            }
            (slot, "disabled".into())
        }
    };
    Ok(format!("{}: {done}", shown(slot.path.file_stem().unwrap_or_default())))
}

fn edit(action: Action) -> Result<()> {
    let folder = folders::user_vendors().context("there is no config folder; set HOME or XDG_CONFIG_HOME")?;
    if let Some(owner) = folders::foreign_folder_owner(&folder, crate::system::user_id()) {
        bail!("{} belongs to another user (uid {owner}), so the loader would not read it", folder.display());
    }
    output::print(format_args!("{} (in {})", act(&folder, action)?, shown(&folder)))?;
    if settings::OCL_ICD_VENDORS.raw().is_some() {
        output::note("OCL_ICD_VENDORS is set, and replaces that folder; unset it for this to take effect");
    }
    Ok(())
}

pub fn main(options: Options) -> Result<()> {
    match options.command {
        Command::List { json } => list::print(json),
        Command::Edit(action) => edit(action),
    }
}
