//! `--check=strict`: the run fails if any process in it has reported a failure, however that process has ended.

use super::{mailbox, parent};
use crate::{output, text::shown};
use anyhow::Result;
use clmux_audit::protocol::FAILURES;
use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitCode};

fn append(path: impl AsRef<Path>, lines: &str) {
    let _ = std::fs::File::options()
        .append(true)
        .open(path)
        .and_then(|mut file| file.write_all(lines.as_bytes()));
}

/// Returns `None` in the process that is to become `program`, and the run's status in the one that waits for it.
pub fn supervise(program: &mut Command, known_failure: Option<&str>) -> Result<Option<ExitCode>> {
    let path = mailbox()?;
    known_failure.inspect(|line| append(&path, line));
    program.env(FAILURES, &path);
    // SAFETY: `clmux run` starts no thread, and keeps no file open for itself.
    let Some(status) = unsafe { parent::stay_behind() }? else {
        path.keep()?;
        return Ok(None);
    };
    let mut bytes = Vec::new();
    let read = std::fs::File::open(&path).and_then(|file| file.take(64 << 10).read_to_end(&mut bytes));
    drop(path);
    let failures = match read {
        Ok(_) => String::from_utf8_lossy(&bytes).into_owned(),
        Err(error) => format!("what its processes have reported cannot be read: {error}\n"),
    };
    // This run may itself be part of a strict one.
    std::env::var_os(FAILURES).inspect(|outer| append(outer, &failures));
    status.signal().inspect(|signal| parent::suffer(*signal));
    Ok(Some(match (status.code(), failures.lines().next()) {
        (Some(0), Some(first)) => {
            output::note(format_args!("check: the run fails, because {}", shown(first)));
            ExitCode::FAILURE
        }
        (code, _) => ExitCode::from(code.unwrap_or(128 + status.signal().unwrap_or(0)) as u8),
    }))
}
