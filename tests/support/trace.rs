//! Reads traces back.

use super::*;
use serde_json::Value;

/// Parses JSON Lines strictly: every line is one object.
#[track_caller]
pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line:?}")))
        .collect()
}

/// How many calls of `function` a summary counts.
#[track_caller]
pub fn calls_in_summary(summary: &str, function: &str) -> usize {
    let rows = summary.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    rows.filter(|row| row.get(1) == Some(&function)).map(|row| row[2].parse::<usize>().unwrap()).sum()
}

/// Whether a line of text begins the caller or the explanation of a failed call.
pub fn follows_failure(line: &str) -> bool {
    line.trim_end().ends_with(" (caller)") || line.contains(" (why) ")
}

/// A `calls` or `errors` trace without times, ids, and the notes that follow any failed call.
pub fn stable_lines(text: &str) -> Vec<String> {
    let stable = |line: &str| {
        let line = line.trim_end();
        let line = if line.starts_with(|c: char| c.is_ascii_digit()) {
            line.splitn(3, ' ').last().unwrap()
        } else {
            line
        };
        line.strip_suffix('>')
            .and_then(|line| line.rsplit_once(" <"))
            .map_or(line, |parts| parts.0)
            .to_string()
    };
    let mut is_note = false;
    let is_stable = |line: &String| {
        is_note = follows_failure(line) || (is_note && line.starts_with("    | "));
        !is_note
    };
    text.lines().map(stable).filter(is_stable).collect()
}

pub fn records_of<'a>(records: &'a [Value], call: &str) -> Vec<&'a Value> {
    records.iter().filter(|record| record["call"] == call || record["name"] == call).collect()
}

impl Machine {
    /// The same machine, tracing in this view to the file `trace`, which starts out absent.
    pub fn tracing(&self, view: &str) -> Self {
        let _ = std::fs::remove_file(self.path("trace"));
        self.with("CLMUX_TRACE", view).with("CLMUX_TRACE_FILE", "trace")
    }

    /// The trace of `program`, which has to succeed and print nothing on stderr.
    #[track_caller]
    pub fn trace(&self, view: &str, program: impl FnOnce()) -> String {
        assert_eq!(self.tracing(view).run(program).ok().stderr, "");
        self.read("trace")
    }

    #[track_caller]
    pub fn timeline(&self, program: impl FnOnce()) -> Vec<Value> {
        serde_json::from_str(&self.trace("timeline", program)).unwrap()
    }
}

impl Machine {
    /// The same machine, recording to the file `recording`, which starts out absent.
    pub fn recording(&self) -> Self {
        let _ = std::fs::remove_file(self.path("recording"));
        self.with("CLMUX_RECORD", "recording")
    }
}
