//! Times the library beside whichever peers it is given, and prints ratios. `docs/performance.md` has the method.

#[macro_use]
#[path = "../../tests/support/mod.rs"]
mod support;

mod deep;
mod device_time;
mod observers;
mod programs;
mod recording;
mod replaying;
mod routing;
mod startup;

use std::path::PathBuf;
use std::time::Instant;

const USAGE: &str =
    "usage: cargo bench -- [--peer NAME=LOADER]... [--intercept LIBRARY] [--only TEXT] [SECTION]...
sections: routing surface views workloads growth startup (the default), and programs launches deep device-time recording replaying (real drivers)";

#[derive(Default)]
pub struct Options {
    /// Ours first.
    pub loaders: Vec<(String, PathBuf)>,
    /// Intel's Intercept Layer.
    pub intercept: Option<PathBuf>,
    /// Only the rows whose name has this in it.
    pub only: String,
}

/// Nanoseconds for each of `count` steps of `work`, at best in five rounds.
pub fn best_time(count: usize, mut work: impl FnMut(usize)) -> f64 {
    let round = |_| {
        let start = Instant::now();
        work(count);
        start.elapsed().as_nanos() as f64 / count as f64
    };
    (0..5).map(round).fold(f64::INFINITY, f64::min)
}

/// The numbers that a child printed, a line each. None if it failed.
pub fn figures(outcome: support::Outcome) -> Vec<f64> {
    outcome.stdout.lines().filter(|_| outcome.status.success()).filter_map(|line| line.parse().ok()).collect()
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

pub fn cell(value: f64) -> String {
    match value {
        _ if !value.is_finite() => "-".into(),
        ..10.0 => format!("{value:.2}"),
        ..100.0 => format!("{value:.1}"),
        _ => format!("{value:.0}"),
    }
}

pub fn header<T: AsRef<str>>(title: &str, columns: impl IntoIterator<Item = T>) {
    let columns: Vec<String> = columns.into_iter().map(|column| column.as_ref().into()).collect();
    println!("\n{title}\n\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

pub fn row(name: &str, values: impl IntoIterator<Item = f64>) {
    println!("| {name} | {} |", values.into_iter().map(cell).collect::<Vec<_>>().join(" | "));
}

/// The best peer's figure over ours, which comes first.
pub fn ratio(values: &[f64]) -> f64 {
    values[1..].iter().copied().fold(f64::INFINITY, f64::min) / values[0]
}

fn main() -> Result<(), &'static str> {
    let mut options = Options { loaders: vec![("clmux".into(), support::library())], ..Options::default() };
    let (mut args, mut sections) = (std::env::args().skip(1), Vec::new());
    let existing = |path: &str| std::fs::canonicalize(path).map_err(|_| "a peer's path does not exist");
    while let Some(arg) = args.next() {
        match arg.as_str() {
            "--bench" => {}
            "--peer" => {
                let peer = args.next().ok_or(USAGE)?;
                let (name, path) = peer.split_once('=').ok_or(USAGE)?;
                options.loaders.push((name.into(), existing(path)?));
            }
            "--intercept" => options.intercept = Some(existing(&args.next().ok_or(USAGE)?)?),
            "--only" => options.only = args.next().ok_or(USAGE)?,
            _ => sections.push(arg),
        }
    }
    if sections.is_empty() {
        sections = ["routing", "surface", "views", "workloads", "growth", "startup"].map(String::from).into();
    }
    for section in sections {
        match section.as_str() {
            "routing" => routing::headline(&options),
            "surface" => routing::surface(&options),
            "views" => observers::views(&options),
            "workloads" => observers::workloads(&options),
            "growth" => observers::growth(&options),
            "startup" => startup::run(&options),
            "programs" => programs::run(&options),
            "recording" => recording::run(&options),
            "replaying" => replaying::run(&options),
            "deep" => deep::run(&options),
            "launches" => programs::launches(&options),
            "device-time" => device_time::run(&options),
            _ => return Err(USAGE),
        }
    }
    Ok(())
}
