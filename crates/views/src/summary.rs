//! The `summary` view: counts of calls and of commands, and the tables that show them.

use crate::events::{Command, Field, Note, Times};
use crate::hints::Hints;
use crate::names::Name;
use clmux_api::Function;
use clmux_config::text::Shown;
use itertools::Itertools;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// How many different explanations are kept for each function.
const MAX_REASONS: usize = 3;

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub calls: u64,
    errors: u64,
    /// How many of the calls have a time. A command that has failed has none.
    timed: u64,
    total: u64,
    longest: u64,
    bytes: u64,
}

impl Tally {
    #[inline]
    pub fn count(&mut self, nanoseconds: Option<u64>, has_failed: bool, bytes: u64) {
        let (timed, total) = (nanoseconds.is_some().into(), nanoseconds.unwrap_or(0));
        self.add(&Self { calls: 1, errors: has_failed.into(), timed, total, longest: total, bytes });
    }

    #[inline]
    pub fn add(&mut self, other: &Self) {
        self.calls += other.calls;
        self.errors += other.errors;
        self.timed += other.timed;
        self.total = self.total.saturating_add(other.total);
        self.longest = self.longest.max(other.longest);
        self.bytes = self.bytes.saturating_add(other.bytes);
    }
}

/// One process's tallies, by driver and by what they count.
#[derive(Clone, Default)]
pub struct Summary<'a> {
    pub calls: BTreeMap<(&'a str, Function), Tally>,
    commands: BTreeMap<(&'a str, Option<Name<'a>>, &'a [u8]), Tally>,
    pub hints: Hints<'a>,
    /// By function, its first explanations and how often each was given.
    reasons: BTreeMap<Vec<u8>, Vec<(String, u64)>>,
}

struct Row<'a> {
    driver: &'a str,
    what: String,
    device: Option<String>,
    tally: Tally,
}

/// One column of times, all in the unit that suits the longest.
fn times(nanoseconds: Vec<Option<u64>>) -> Vec<String> {
    let (unit, size, decimals) = match nanoseconds.iter().flatten().max().unwrap_or(&0) {
        0..10_000 => ("ns", 1.0, 0),
        10_000..10_000_000 => ("us", 1e3, 1),
        10_000_000..100_000_000_000 => ("ms", 1e6, 3),
        _ => ("s", 1e9, 3),
    };
    let cell = |time: u64| format!("{:.decimals$} {unit}", time as f64 / size);
    nanoseconds.into_iter().map(|time| time.map_or(format!("- {unit}"), cell)).collect()
}

/// Lays out rows by driver, the most time first.
fn table<'a>(what: &str, rows: impl Iterator<Item = Row<'a>>) -> Vec<String> {
    let rows = rows.sorted_by_key(|row| (row.driver, Reverse(row.tally.total))).collect_vec();
    let all = rows.iter().map(|row| row.tally.total as f64).sum::<f64>().max(1.0);
    let texts = |cell: &dyn Fn(&Row) -> String| rows.iter().map(cell).collect_vec();
    let time = |figure: fn(&Tally) -> u64| {
        times(rows.iter().map(|row| (row.tally.timed > 0).then(|| figure(&row.tally))).collect())
    };
    let mut columns = vec![
        ("driver", texts(&|row| row.driver.into())),
        (what, texts(&|row| row.what.clone())),
        ("calls", texts(&|row| row.tally.calls.to_string())),
        ("errors", texts(&|row| row.tally.errors.to_string())),
        ("total", time(|tally| tally.total)),
        ("mean", time(|tally| tally.total / tally.timed)),
        ("longest", time(|tally| tally.longest)),
        ("bytes", texts(&|row| row.tally.bytes.to_string())),
        ("share", texts(&|row| format!("{:.1}%", 100.0 * row.tally.total as f64 / all))),
    ];
    if rows.iter().any(|row| row.device.is_some()) {
        columns.push(("device", texts(&|row| row.device.clone().unwrap_or_default())));
    }
    let mut lines = vec![String::new(); rows.len() + 1];
    for (position, (title, cells)) in columns.iter().enumerate() {
        let cells = || [*title].into_iter().chain(cells.iter().map(String::as_str));
        let width = cells().map(|cell| cell.chars().count()).max().unwrap_or(0).min(u16::MAX.into());
        for (line, cell) in lines.iter_mut().zip(cells()) {
            *line += &if (2..9).contains(&position) {
                format!("{cell:>width$}  ")
            } else {
                format!("{cell:<width$}  ")
            };
        }
    }
    lines.iter().map(|line| line.trim_end().into()).collect()
}

impl<'a> Summary<'a> {
    pub fn count_command(&mut self, driver: &'a str, command: &Command<'a>, outcome: Result<Times, i32>) {
        let tally = self.commands.entry((driver, command.device, command.name())).or_default();
        tally.count(outcome.ok().map(Times::length), outcome.is_err(), outcome.map_or(0, |_| command.bytes));
        outcome.into_iter().for_each(|times| self.hints.see_command(command, times));
    }

    /// Counts a note, if it explains a failed call.
    pub fn count_reason(&mut self, note: &Note) {
        let (Note::WHY, [(_, Field::Text(function))], Some(text)) = (note.title, &note.fields[..], note.text)
        else {
            return;
        };
        let text = text.split(|byte| *byte == b'\n').map(Shown).join(" ");
        let reasons = self.reasons.entry(function.to_vec()).or_default();
        match reasons.iter().position(|(known, _)| *known == text) {
            Some(at) => reasons[at].1 += 1,
            None if reasons.len() < MAX_REASONS => reasons.push((text, 1)),
            None => {}
        }
    }

    /// The tables that have a row, and then the hints. `whose` ends each title.
    pub fn text(&self, whose: &str) -> String {
        let calls = self.calls.iter().map(|((driver, function), tally)| Row {
            driver,
            what: function.name().into(),
            device: None,
            tally: *tally,
        });
        let commands = self.commands.iter().map(|((driver, device, name), tally)| Row {
            driver,
            what: crate::kernel_name(name),
            device: device.map(|device| device.to_string()),
            tally: *tally,
        });
        let reasons = self.reasons.iter().flat_map(|(function, reasons)| {
            reasons.iter().map(|(text, count)| format!("{count:>5}  {}: {text}", Shown(function)))
        });
        let reasons = ["calls  why".into()].into_iter().chain(reasons).collect();
        let tables = [
            ("calls", table("function", calls)),
            ("device time", table("command", commands)),
            ("first causes of errors", reasons),
        ];
        let filled = tables.into_iter().filter(|(_, lines)| lines.len() > 1);
        filled
            .flat_map(|(title, lines)| [format!("clmux: {title} of {whose}")].into_iter().chain(lines))
            .chain(self.hints.lines())
            .join("\n")
    }
}
