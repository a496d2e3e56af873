//! The examination on Windows. Fixes are commands for PowerShell, and those for the registry need an administrator.

use super::findings::{Diagnosis, Driver, Finding, Searched};
use super::kinds::{Loader, Rules};
use super::{in_parallel, kernels, no_device, progress};
use crate::probe::{Depth, Prober, Survey, Through, Verdict};
use crate::run::Variables;
use crate::style::{own_name, quoted, term};
use crate::{binary, carried, settings, system, text};
use anyhow::Result;
use clmux_config::discovery::registered::VENDORS;
use std::path::{Path, PathBuf};

pub const GET_A_DRIVER: &str = "# install the driver from your GPU's vendor, or Intel's runtime for CPUs";

/// Looks through clmux at only these drivers.
fn look(prober: &Prober, depth: Depth, drivers: &str) -> Result<Survey> {
    prober.look(
        Through::Clmux,
        depth,
        &[quiet(), vec![(settings::CLMUX_DRIVERS.name, drivers.into())]].concat(),
    )
}

fn quiet() -> Variables {
    [&settings::CLMUX_TRACE, &settings::CLMUX_LOG].map(|setting| (setting.name, "".into())).into()
}

/// The command that does this to the driver's value, if it has one among the vendors.
fn change_value(verdict: &Verdict, action: &str, rest: &str) -> Option<String> {
    let library = verdict.library.as_ref().filter(|_| verdict.registered.as_deref() == Some(VENDORS))?;
    Some(format!("reg {action} {VENDORS} /v {} {rest}/f", quoted(library)))
}

fn set_value(verdict: &Verdict, value: u32) -> Option<String> {
    change_value(verdict, "add", &format!("/t REG_DWORD /d {value} "))
}

fn switch_off(verdict: &Verdict) -> String {
    let for_clmux = || {
        format!(
            "$env:CLMUX_DRIVERS = {}   # only clmux obeys this",
            quoted(format!("!{}", term(&verdict.name)))
        )
    };
    set_value(verdict, 1).unwrap_or_else(for_clmux)
}

/// The first library that `file` needs, itself or through those beside it, and that is nowhere.
fn missing_dependency(file: &Path) -> Option<String> {
    let (mut pending, mut seen) = (vec![file.to_path_buf()], std::collections::HashSet::new());
    while let Some(next) = pending.pop() {
        for name in binary::needs(&next).iter().map(|name| String::from_utf8_lossy(name).to_lowercase()) {
            // Windows itself answers for the sets of its API.
            if name.starts_with("api-") || name.starts_with("ext-") || !seen.insert(name.clone()) {
                continue;
            } else if file.with_file_name(&name).is_file() {
                pending.push(file.with_file_name(&name));
            } else if system::find_library(&name).is_empty() {
                return Some(name);
            }
        }
    }
    None
}

fn cannot_open(verdict: &Verdict) -> Finding {
    let library = verdict.library.as_deref().unwrap_or_default();
    let is_bare = Path::new(library).file_name() == Some(library.as_ref());
    let file =
        if is_bare { system::find_library(library).into_iter().next() } else { Some(PathBuf::from(library)) };
    let remove = change_value(verdict, "delete", "");
    let Some(file) = file.filter(|file| file.is_file()) else {
        let message = format!(
            "{library} does not exist, so this entry is stale; install the driver again, or drop the entry"
        );
        return Finding { fix: remove, ..Finding::problem("missing-library", message) };
    };
    let (bits, other_bits) = if usize::BITS == 64 { (64, 32) } else { (32, 64) };
    let size = |path: Option<object::Architecture>| path.and_then(|architecture| architecture.address_size());
    if size(binary::architecture(&file)).is_some_and(|other| Some(other) != size(binary::own_architecture()))
    {
        let message =
            format!("the driver is for {other_bits}-bit programs, but it is registered for {bits}-bit ones");
        let fix = remove
            .zip(set_value(verdict, 0))
            .map(|(remove, add)| format!("{add} /reg:{other_bits}; {remove}"));
        return Finding { fix, ..Finding::problem("other-word-size", message) };
    }
    let finding = match missing_dependency(&file) {
        Some(name) => Finding::problem(
            "missing-dependency",
            format!(
                "the driver needs {name}, which is not beside it, in the system's folder or on PATH; install the driver again"
            ),
        ),
        None => Finding::problem(
            "cannot-open",
            "the library is damaged, or does not fit the libraries that it needs; install the driver again",
        ),
    };
    finding.with_details(verdict.reason.as_deref().unwrap_or_default()).fixed_by(switch_off(verdict))
}

fn why_not_loaded(verdict: &Verdict) -> Finding {
    let reason = verdict.reason.clone().unwrap_or_default();
    match verdict.outcome.as_str() {
        "off" => Finding { fix: set_value(verdict, 0), ..Finding::remark("off", reason) },
        "replaced" | "duplicate" => Finding::remark("duplicate", reason),
        "loaded" | "no-platform" => {
            Finding::remark("no-hardware", "the driver loads, but finds none of its hardware here")
        }
        "cannot-open" => cannot_open(verdict),
        _ if reason.contains("DWORD") => {
            Finding { fix: set_value(verdict, 0), ..Finding::problem("bad-value", reason) }
        }
        _ if reason.contains("restart") => {
            Finding::problem("needs-restart", reason).fixed_by("Restart-Computer")
        }
        _ => Finding::problem("start-failed", format!("the driver does not start: {reason}"))
            .fixed_by(switch_off(verdict)),
    }
}

/// One driver by itself. `listed` is its entry in a report for which no driver was opened.
fn examine(prober: &Prober, listed: Verdict) -> Result<Driver> {
    if listed.outcome != "deselected" {
        return Ok(Driver::new(vec![why_not_loaded(&listed)], listed, Vec::new()));
    }
    progress(&format!("Trying {}...", listed.name));
    let survey = look(prober, Depth::Kernels, &term(&listed.name))?;
    let verdict = survey.report.drivers.iter().find(|verdict| verdict.has_source_of(&listed)).cloned();
    let verdict = verdict.unwrap_or(Verdict { outcome: "died".into(), reason: None, ..listed });
    let (mut findings, printed) =
        (kernels::outcomes(&survey, &switch_off(&verdict)), survey.printed_by_drivers());
    if let Some(death) = &survey.death {
        findings.push(kernels::death(death, &printed).fixed_by(switch_off(&verdict)));
        return Ok(Driver { is_fatal: true, ..Driver::new(findings, verdict, Vec::new()) });
    } else if findings.is_empty() {
        let finding = why_not_loaded(&verdict);
        findings.push(if finding.details.is_none() { finding.with_details(&printed) } else { finding });
    }
    Ok(Driver::new(findings, verdict, survey.platforms))
}

/// Whether programs get less than the registered drivers have by themselves.
fn shortfall(drivers: &[Driver], seen: &Survey) -> Option<Finding> {
    let registered = drivers.iter().filter(|driver| driver.verdict.registered.is_some());
    let names = registered.flat_map(|driver| &driver.platforms).map(|platform| &platform.name);
    let lost: Vec<_> =
        names.filter(|name| seen.platforms.iter().all(|platform| platform.name != **name)).collect();
    let symptom = match &seen.death {
        Some(_) if drivers.iter().any(|driver| driver.is_fatal) => return None,
        Some(death) => format!("a test program {}", death.text),
        None if lost.is_empty() => return None,
        None => format!("these are missing: {}", text::list(lost)),
    };
    let message = format!("the drivers work one at a time, but as programs get them, {symptom}");
    Some(Finding::problem("programs", message).with_details(&seen.output))
}

fn about_loader(loader: Option<&Loader>) -> Option<Finding> {
    let finding = match loader {
        Some(loader) if loader.rules == Rules::Clmux => return None,
        Some(Loader { kind, .. }) => Finding::remark(
            "other-loader",
            format!("programs get another loader ({kind}), which ignores CLMUX_ variables"),
        ),
        None => Finding::problem(
            "other-loader",
            format!(
                "no {} is installed, so an OpenCL program starts only if it brings its own",
                carried::SONAME
            ),
        ),
    };
    Some(finding.fixed_by(format!(
        "{} run -- PROGRAM   # or copy clmux's OpenCL.dll into the program's folder",
        own_name()
    )))
}

pub fn diagnose(prober: &Prober) -> Result<Diagnosis> {
    let paths = prober
        .program
        .as_ref()
        .map_or_else(system::installed_loaders, |program| Vec::from_iter(program.loader.clone()));
    let loaders: Vec<Loader> = paths.into_iter().map(Loader::at).collect();
    progress("Trying the loader that programs get...");
    let seen = prober.look(
        if loaders.is_empty() { Through::Clmux } else { Through::OwnLoader },
        Depth::Kernels,
        &quiet(),
    )?;
    let census = look(prober, Depth::List, "!*")?;
    if let Some(death) = census.death {
        anyhow::bail!("clmux itself {}: {}", death.text, census.output.trim());
    }
    let drivers = in_parallel(census.report.drivers, |verdict| examine(prober, verdict))?;

    let set: Vec<_> = settings::ALL
        .iter()
        .filter_map(|setting| Some((setting, std::env::var(setting.name).ok()?)))
        .collect();
    let ignored = set.iter().filter(|(setting, _)| setting.is_barred());
    let mut findings: Vec<_> = ignored
        .map(|(setting, _)| {
            Finding::remark("elevated", format!("an elevated program ignores {}", setting.name))
        })
        .collect();
    findings.extend(shortfall(&drivers, &seen));
    findings.extend(no_device(&drivers, &findings, &seen));
    findings.extend(about_loader(loaders.first()));
    let only_clmux = loaders.first().is_some_and(|loader| loader.rules != Rules::Clmux);
    let folders = census.report.folders.into_iter().map(|folder| Searched { folder, only_clmux }).collect();
    let variables = set.into_iter().map(|(setting, value)| (setting.name.into(), value)).collect();
    Ok(Diagnosis::new(loaders, folders, variables, seen, drivers, findings))
}
