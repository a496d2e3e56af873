//! `--check=strict`: the run fails if any process in it has reported a failure, however that process has ended.

use super::mailbox;
use anyhow::Result;
use clmux_audit::protocol::FAILURES;
use std::io::{Read, Write};
use std::path::Path;
use std::process::Command;

fn append(path: impl AsRef<Path>, lines: &str) {
    let _ = std::fs::File::options()
        .append(true)
        .open(path)
        .and_then(|mut file| file.write_all(lines.as_bytes()));
}

/// The file in which the processes of a run report.
pub struct Failures(tempfile::TempPath);

impl Failures {
    pub fn collect(program: &mut Command, known_failure: Option<String>) -> Result<Self> {
        let path = mailbox()?;
        known_failure.inspect(|line| append(&path, &format!("{line}\n")));
        program.env(FAILURES, &path);
        Ok(Self(path))
    }

    /// Once the program has ended.
    pub fn first(self) -> Option<String> {
        let mut bytes = Vec::new();
        let failures =
            match std::fs::File::open(&self.0).and_then(|file| file.take(64 << 10).read_to_end(&mut bytes)) {
                Ok(_) => String::from_utf8_lossy(&bytes).into_owned(),
                Err(error) => format!("what its processes have reported cannot be read: {error}\n"),
            };
        // This run may itself be part of a strict one.
        std::env::var_os(FAILURES).inspect(|outer| append(outer, &failures));
        failures.lines().next().map(String::from)
    }
}
