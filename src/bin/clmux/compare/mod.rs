//! `clmux compare`: names the first launch whose results differ between devices, and says why.

mod inquiry;
mod passes;
mod picture;
mod report;
mod store;

pub use passes::{Follower, Leader};

use crate::replay::side::Side;
use crate::replay::stage::{Limits, Stage, private_folder};
use crate::replay::{self, counted};
use crate::text::{list, shown};
use crate::{files, output, style};
use anyhow::{Context, Result, bail};
use clap::Args;
use inquiry::Inquiry;
use itertools::Itertools;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

/// Name the first kernel whose results differ between devices
///
/// It replays a recording on each device, and compares what each launch has written. It also runs the reference again, to find results that depend on unwritten memory or on a race. It exits 0 if all agree, 1 if not, and 2 if it cannot run. It runs the file's kernels, so trust the file as you would a program.
#[derive(Args)]
#[command(after_help = "Examples:
  clmux compare --on nvidia --on rusticl -- ./program
  clmux compare run.clmux
  clmux compare --on gpu --on pocl:0 --relative 1e-3 --json run.clmux")]
pub struct Options {
    /// A driver's name, or a term of CLMUX_DEVICES. The first of several is the reference; otherwise the recorded device is [default: every other device]
    #[arg(long, value_name = "DEVICE")]
    on: Vec<String>,
    /// Write a PNG file here for each kernel whose image differs
    #[arg(long, value_name = "FOLDER")]
    pictures: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    /// The recording
    #[arg(required_unless_present = "command", conflicts_with = "command")]
    file: Option<PathBuf>,
    /// Or a program to record first, on the reference
    #[arg(last = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
    #[command(flatten)]
    limits: Limits,
}

fn record(command: &[OsString], reference: &Side, file: &Path) -> Result<()> {
    let mut recorder = Command::new(std::env::current_exe()?);
    recorder.args(["record", "-o"]).arg(file).arg("--").args(command).envs(reference.variables.clone());
    // The result is all that goes to stdout.
    let status = recorder.stdout(std::io::stderr()).status().context("cannot start the program")?;
    if !status.success() {
        output::note(format_args!("{} {}", shown(&command[0]), crate::system::ending(status)));
    }
    Ok(())
}

struct Comparison<'a> {
    file: &'a Path,
    reference: &'a Side,
    inquiry: Inquiry<'a>,
    compared: Vec<Side>,
    /// The sides on which the recording cannot run to its end, each with the reason.
    skipped: Vec<(String, String)>,
}

impl Comparison<'_> {
    fn agrees(&self) -> bool {
        self.inquiry.findings.is_empty() && self.inquiry.incidents.is_empty()
    }

    fn launches(&self) -> u64 {
        self.inquiry.limit().or(self.inquiry.lead.totals.map(|totals| totals.launches)).unwrap_or(0)
    }

    fn text(&self) -> Vec<String> {
        let (Inquiry { findings, incidents, lead, .. }, reference) = (&self.inquiry, &self.reference.label);
        let devices =
            if lead.devices.is_empty() { self.reference.device.clone() } else { list(&lead.devices) };
        let mut lines = vec![format!("The reference is {}.", shown(&format!("{reference}, {devices}")))];
        // Each device's first finding comes in full.
        let firsts: Vec<_> = findings.iter().unique_by(|finding| &finding.on).collect();
        let blocks = firsts.iter().map(|finding| finding.in_full(reference));
        for block in blocks.chain(incidents.iter().map(|incident| incident.lines())) {
            lines.extend([String::new()].into_iter().chain(block));
        }
        if findings.len() > firsts.len() {
            let others =
                findings.iter().filter(|finding| !firsts.iter().any(|first| std::ptr::eq(*first, *finding)));
            lines.extend([String::new(), "The other kernels:".into()]);
            lines.extend(others.map(|finding| finding.in_short()));
        }
        let launches = counted(self.launches(), "launch", "launches");
        let is_clean = |side: &&Side| {
            !findings
                .iter()
                .map(|finding| &finding.on)
                .chain(incidents.iter().map(|incident| &incident.on))
                .contains(&side.label)
        };
        for side in self.compared.iter().filter(is_clean) {
            let but = if self.agrees() { "" } else { "Apart from that, " };
            lines.push(style::good(shown(&format!(
                "{but}{}, {}, agrees with it over {launches}.",
                side.label, side.device
            ))));
        }
        if self.compared.is_empty() && self.agrees() {
            lines.push(style::good(format_args!("It agrees with itself over {launches}.")));
        }
        if let Some(finding) = findings.first().filter(|finding| !finding.first.sizes.global.is_empty()) {
            let on = if self.reference.is_pinned {
                format!(" --on {}", style::quoted(reference))
            } else {
                String::new()
            };
            let (clmux, file, launch) = (style::own_name(), style::quoted(self.file), finding.first.launch);
            lines.extend([
                String::new(),
                format!("To make a C program of it: {clmux} extract {file} --launch {launch}{on} -o case"),
            ]);
        }
        lines
    }

    fn json(&self, warnings: Vec<String>) -> Result<String> {
        let skipped: Vec<_> = self
            .skipped
            .iter()
            .map(|(on, reason)| serde_json::json!({ "on": on, "reason": reason }))
            .collect();
        style::json(&serde_json::json!({
            "agrees": self.agrees(),
            "recording": self.file.to_string_lossy(),
            "reference": self.reference.label,
            "compared": self.compared.iter().map(|side| &side.label).collect::<Vec<_>>(),
            "skipped": skipped,
            "launches": self.launches(),
            "findings": self.inquiry.findings,
            "incidents": self.inquiry.incidents,
            "notes": ([warnings, self.inquiry.notes.clone()].concat()),
        }))
    }

    fn write_pictures(&self, folder: &Path) -> Result<()> {
        for finding in self.inquiry.findings.iter().filter(|finding| finding.first.image.is_some()) {
            let side = finding.on.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
            let path = folder.join(format!("{side}-{}", passes::picture_name(finding.first.launch)));
            files::make_folders(folder)?;
            files::replace(&path, &std::fs::read(&finding.picture)?, 0o644)?;
        }
        Ok(())
    }
}

/// Says whether all agree.
fn compare(options: &Options, file: &Path, reference: &Side, mut others: Vec<Side>) -> Result<bool> {
    let warnings = replay::warn_about(file)?;
    let stage = Stage::new(file, options.limits)?;
    let mut inquiry = Inquiry::lead(&stage, reference)?;
    match (inquiry.limit(), inquiry.lead.totals) {
        // What the recording lacks may be what has stopped it.
        (Some(limit), _) if limit == 0 || !warnings.is_empty() => return inquiry.lead.whole().map(|_| false),
        (_, Some(totals)) if totals.launches == 0 => bail!("the recording has no launch"),
        _ => {}
    }
    replay::excuse_reads(&stage, reference, &mut inquiry.lead.reads)?;
    let stray = inquiry.lead.reads.first().map(|read| read.call);
    inquiry.notes.extend(
        stray.map(|call| format!("already on the reference, call {call} reads other data than was recorded")),
    );
    if options.on.is_empty() {
        others = Side::all()?;
        others.retain(|side| inquiry.lead.devices != [&*side.device]);
        inquiry.notes.extend(others.is_empty().then(|| "there is no other device to compare with".into()));
    }
    inquiry.doubt_the_reference()?;

    let mut all = Comparison { file, reference, inquiry, compared: Vec::new(), skipped: Vec::new() };
    for side in others {
        match all.inquiry.compare(&side)? {
            Some(reason) => all.skipped.push((side.label, reason)),
            None => all.compared.push(side),
        }
    }
    all.inquiry.findings.sort_by_key(|finding| finding.first.launch);
    all.inquiry.notes.iter().for_each(output::note);
    let reasons = all.skipped.iter().map(|(on, reason)| format!("it cannot run on {on}: {reason}"));
    if all.agrees() && !all.skipped.is_empty() && (all.compared.is_empty() || !options.on.is_empty()) {
        bail!(reasons.format("; ").to_string());
    }
    reasons.for_each(output::note);
    options.pictures.as_deref().map(|folder| all.write_pictures(folder)).transpose()?;
    output::print(if options.json { all.json(warnings)? } else { all.text().join("\n") })?;
    Ok(all.agrees())
}

pub fn main(options: Options) -> Result<ExitCode> {
    let mut others = options.on.iter().map(|name| Side::named(name)).collect::<Result<Vec<_>>>()?;
    let reference = if others.len() > 1 { others.remove(0) } else { Side::recorded() };
    let agrees = match &options.file {
        Some(file) => compare(&options, file, &reference, others)?,
        None => {
            let mut folder =
                private_folder(&std::env::temp_dir()).context("cannot make a temporary folder")?;
            let file = folder.path().join("run.clmux");
            record(&options.command, &reference, &file)?;
            let agrees = compare(&options, &file, &reference, others)?;
            // A launch's number is of use only with the recording.
            folder.disable_cleanup(!agrees);
            if !agrees {
                output::note(format_args!("the recording is kept as {}", file.display()));
            }
            agrees
        }
    };
    Ok(ExitCode::from(u8::from(!agrees)))
}
