//! Feeds a recording to the views, as the tracer feeds them a running program.

use super::choice::{self, Choice};
use super::parameters::Parameters;
use super::texts::Texts;
use crate::api::Arguments;
use crate::{output, text::shown};
use anyhow::{Context, Result};
use clmux_config::modes::{View, Views};
use clmux_recording::{Call, Entry, Record, Recording};
use clmux_views::events::{Command, Note, Times};
use clmux_views::hints;
use clmux_views::layout::{Ending, Format, Label, Layout};
use clmux_views::line::Line;
use clmux_views::names::Name;
use clmux_views::summary::Summary;
use clmux_views::timeline::{self, Tracks};
use std::collections::{BTreeMap, BTreeSet, btree_map};
use std::io::{BufWriter, IsTerminal, StdoutLock, Write};
use std::path::Path;

pub fn format_of(views: Views) -> Format {
    match views.records {
        Some(View::Json) => Format::Json,
        Some(View::Timeline) => Format::Timeline,
        _ => {
            let is_wanted = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
            Format::Text { has_colour: is_wanted && std::io::stdout().is_terminal() }
        }
    }
}

/// Where the records go.
struct Page {
    out: BufWriter<StdoutLock<'static>>,
    is_array: bool,
    is_empty: bool,
}

impl Page {
    /// A record starts with a separator, which the first has no need of.
    fn put(&mut self, number: Option<u64>, line: &Line) -> Result<()> {
        let (out, record) = (&mut self.out, &line.bytes()[1..]);
        match (self.is_array, std::mem::take(&mut self.is_empty)) {
            (true, is_first) => {
                out.write_all(if is_first { b"[" } else { b"," }).and_then(|()| out.write_all(record))
            }
            (false, _) => number
                .map_or(Ok(()), |number| write!(out, "{number} "))
                .and_then(|()| out.write_all(record))
                .and_then(|()| out.write_all(b"\n")),
        }
        .context(output::CANNOT_WRITE)
    }

    fn close(&mut self) -> Result<()> {
        let closer = if self.is_empty { "[\n]\n" } else { "\n]\n" };
        let closed = self.out.write_all(if self.is_array { closer.as_bytes() } else { b"" });
        closed.and_then(|()| self.out.flush()).context(output::CANNOT_WRITE)
    }
}

/// A thread's calls to one driver.
struct Lane {
    key: (usize, u32),
    driver: &'static [u8],
    /// That name, safe to print.
    shown: &'static str,
    label: Label,
}

struct Viewer<'a> {
    recording: &'a Recording,
    views: Views,
    has_numbers: bool,
    choice: Choice,
    layout: Layout,
    line: Line,
    page: Page,
    texts: Texts,
    parameters: Parameters,
    /// The latest few.
    lanes: Vec<Lane>,
    /// For their colours.
    drivers: Vec<&'static str>,
    /// The number of the latest call.
    calls: u64,
    /// By process.
    summaries: BTreeMap<usize, Summary<'static>>,
    tracks: BTreeMap<usize, Tracks>,
    unknown: BTreeSet<&'static [u8]>,
}

impl Viewer<'_> {
    /// Its place in `lanes`.
    fn lane(&mut self, entry: &Entry) -> Result<usize> {
        const REMEMBERED: usize = 64;
        let key = (entry.process, entry.thread);
        if let Some(at) =
            self.lanes.iter().position(|lane| lane.key == key && lane.driver == entry.driver.as_bytes())
        {
            return Ok(at);
        }
        let driver = self.texts.keep(entry.driver.as_bytes())?;
        let shown = str::from_utf8(self.texts.keep(shown(entry.driver).to_string().as_bytes())?)?;
        if !self.drivers.contains(&shown) && self.drivers.len() < REMEMBERED {
            self.drivers.push(shown);
        }
        let colour = self.drivers.iter().position(|known| *known == shown).unwrap_or(0);
        let label = self.layout.label(self.recording.processes[entry.process], entry.thread, shown, colour);
        self.lanes.truncate(REMEMBERED);
        self.lanes.insert(0, Lane { key, driver, shown, label });
        Ok(0)
    }

    fn call(&mut self, entry: &Entry, call: &Call) -> Result<()> {
        let lane = self.lane(entry)?;
        let (Lane { shown, label, .. }, layout, line) = (&self.lanes[lane], &self.layout, &mut self.line);
        let names = self.parameters.names(entry.process, call, &mut self.texts)?;
        self.calls = call.number;
        if !self.choice.has_call(entry.driver, call) {
            return Ok(());
        }
        if let Some(outcome) = call.outcome.filter(|_| self.views.has_summary) {
            let summary = self.summaries.entry(entry.process).or_default();
            let tally = summary.calls.entry((shown, call.function())).or_default();
            tally.count(Some(outcome.time.1), call.has_failed(), outcome.bytes_moved);
            if hints::is_telling(call) && !call.has_failed() {
                summary.hints.see(call, outcome.time.1);
            }
        }
        match (self.views.records, call.outcome) {
            (None, _) | (Some(View::Errors | View::Timeline), None) => return Ok(()),
            (Some(View::Errors), _) if !call.has_failed() => return Ok(()),
            _ => layout.opening(line, label, call.entered, call, &names),
        }
        match call.outcome {
            Some(outcome) => {
                let time = Some(outcome.time).filter(|_| self.views.records != Some(View::Errors));
                layout.outcome(line, call, &names, Ending { mark: outcome.mark, time })
            }
            None => layout.in_flight(line),
        }
        self.page.put(self.has_numbers.then_some(call.number), line)
    }

    fn note(&mut self, entry: &Entry, note: &Note) -> Result<()> {
        if self.views.has_summary && note.title == Note::WHY {
            self.summaries.entry(entry.process).or_default().count_reason(note);
        }
        if self.views.records.is_none() {
            return Ok(());
        }
        let lane = self.lane(entry)?;
        self.layout.note(&mut self.line, &self.lanes[lane].label, entry.time, note);
        self.page.put(None, &self.line)
    }

    fn command(&mut self, entry: &Entry, command: &Command, outcome: Result<Times, i32>) -> Result<()> {
        let driver = self.lane(entry).map(|lane| self.lanes[lane].shown)?;
        if self.views.has_summary {
            let mut keep = |text: Option<&[u8]>| text.map(|text| self.texts.keep(text)).transpose();
            let launch =
                command.launch.map(|(number, _)| number).zip(keep(command.launch.map(|(_, kernel)| kernel))?);
            let title = keep(command.device.and_then(|device| device.title))?;
            let (queue, device) = (
                Name { title: None, ..command.queue },
                command.device.map(|name| Name { id: name.id, title }),
            );
            let Command { function, thread, entered, call, bytes, .. } = *command;
            let lasting = Command { function, launch, queue, device, thread, entered, call, bytes };
            self.summaries.entry(entry.process).or_default().count_command(driver, &lasting, outcome);
        }
        match (self.views.records, outcome) {
            (Some(View::Errors), Ok(_)) => Ok(()),
            (Some(View::Timeline), Ok(times)) => {
                let tracks = self.tracks.entry(entry.process).or_default();
                let events = tracks.draw(self.recording.processes[entry.process], driver, command, times);
                events.iter().try_for_each(|event| self.page.put(None, event))
            }
            _ => self.note(entry, &command.note(outcome)),
        }
    }

    fn entry(&mut self, entry: &Entry) -> Result<()> {
        let is_in_range = self.choice.calls.contains(&self.calls.max(1));
        match &entry.record {
            Record::Call(call) => self.call(entry, call),
            Record::Note(note) if is_in_range && self.choice.has_driver(entry.driver) => {
                self.note(entry, note)
            }
            Record::Command(command, outcome)
                if is_in_range
                    && self.choice.has(
                        entry.driver,
                        command.function,
                        command.launch.map(|(_, name)| name),
                    ) =>
            {
                self.command(entry, command, *outcome)
            }
            Record::Thread { name, process_name } if self.page.is_array => {
                let process = self.recording.processes[entry.process];
                if let btree_map::Entry::Vacant(tracks) = self.tracks.entry(entry.process) {
                    tracks.insert(Tracks::default());
                    self.page
                        .put(None, &timeline::name_track("process_name", process, process, process_name))?;
                }
                self.page.put(None, &timeline::name_track("thread_name", process, entry.thread, name))
            }
            Record::Unknown(name) => {
                self.texts.keep(name.as_bytes()).map(|name| _ = self.unknown.insert(name))
            }
            _ => Ok(()),
        }
    }

    fn all(&mut self, path: &Path) -> Result<()> {
        let mut reader = self.recording.read();
        while let Some(entry) = reader.next_entry().with_context(|| super::cannot_read(path))? {
            self.entry(&entry)?;
            if self.calls > *self.choice.calls.end() {
                return Ok(());
            }
        }
        self.choice.report_unknown();
        Ok(())
    }
}

pub fn show(path: &Path, views: Views, has_numbers: bool, choice: &choice::Options) -> Result<()> {
    let (recording, format) = (&super::open(path)?, format_of(views));
    let out = BufWriter::with_capacity(64 << 10, std::io::stdout().lock());
    let mut viewer = Viewer {
        recording,
        views,
        has_numbers,
        choice: Choice::new(choice),
        layout: Layout::new(format, recording.epoch),
        line: Line::default(),
        page: Page { out, is_array: format == Format::Timeline, is_empty: true },
        texts: Texts::default(),
        parameters: Parameters::default(),
        lanes: Vec::new(),
        drivers: Vec::new(),
        calls: 0,
        summaries: BTreeMap::new(),
        tracks: BTreeMap::new(),
        unknown: BTreeSet::new(),
    };
    // What has been read of a damaged file is shown, and is still whole JSON.
    let result = viewer.all(path);
    viewer.page.close()?;
    for (process, summary) in &viewer.summaries {
        let text = summary.text(&format!("process {}", recording.processes[*process]));
        if format.is_json() { output::to_stderr(text + "\n") } else { output::print(text)? }
    }
    for name in viewer.unknown {
        output::note(format_args!(
            "calls of {} are left out: they need a newer clmux",
            String::from_utf8_lossy(name)
        ));
    }
    result
}
