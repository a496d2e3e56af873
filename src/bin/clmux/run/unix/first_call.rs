//! Runs a program as far as its first OpenCL call, to learn how it would find its drivers. No driver is loaded.

use super::reach;
use crate::run::{FirstCall, Variables, mailbox};
use anyhow::{Context, Result, bail, ensure};
use clmux_audit::protocol::{FAILURES, FIRST_CALL};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// `None` until all of it has been written.
fn parse(bytes: &[u8]) -> Option<FirstCall> {
    let mut entries = bytes.strip_suffix(b"\0\0")?.split(|byte| *byte == 0).map(OsStr::from_bytes);
    let (loader, folder, library_path) = (entries.next()?, entries.next()?, entries.next()?);
    let variables = entries.take_while(|entry| !entry.is_empty()).filter_map(|entry| {
        let (name, value) =
            entry.as_bytes().split_at(entry.as_bytes().iter().position(|byte| *byte == b'=')?);
        Some((OsStr::from_bytes(name).into(), OsStr::from_bytes(&value[1..]).into()))
    });
    let is_added =
        |name: &OsString| [FIRST_CALL, FAILURES, reach::LD_AUDIT].iter().any(|added| name == added);
    Some(FirstCall {
        loader: (!loader.is_empty()).then(|| loader.into()),
        folder: folder.into(),
        library_path: std::env::split_paths(library_path).filter(|path| path.is_dir()).collect(),
        variables: variables.filter(|(name, _)| !is_added(name)).collect(),
    })
}

/// Runs `command`, which is a program and its arguments, with these variables, and ends it and its children at
/// that call. What it prints goes to stderr. An error says why there is no answer.
pub fn first_call(command: &[OsString], variables: &Variables, limit: Duration) -> Result<FirstCall> {
    let (program, arguments) = command.split_first().context("no program is named")?;
    let name = program.display();
    ensure!(reach::obstacle(program).is_none(), "{name} is set-id, so it cannot be watched");
    let (answer, bypasses) = (mailbox()?, mailbox()?);
    let mut command = Command::new(program);
    command
        .args(arguments)
        .envs(variables.iter().cloned())
        .envs(reach::under_clmux()?)
        .env(FIRST_CALL, &answer)
        .env(FAILURES, &bypasses);
    command.stdin(Stdio::null()).stdout(std::io::stderr()).process_group(0);
    // In a group of its own, the program does not get the terminal's interrupt.
    // SAFETY: the call is safe between `fork` and `exec`.
    unsafe { command.pre_exec(|| Ok(_ = libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL))) };
    let (mut child, began) = (command.spawn().with_context(|| format!("cannot run {name}"))?, Instant::now());
    let mut watch = || loop {
        let status = child.try_wait()?;
        if let Some(call) = parse(&std::fs::read(&answer)?) {
            return Ok(call);
        } else if let Some(bypass) = std::fs::read_to_string(&bypasses)?.lines().next() {
            bail!("{bypass}");
        } else if let Some(status) = status {
            bail!("{name} ended ({status}) without asking for the OpenCL platforms");
        }
        ensure!(
            began.elapsed() < limit,
            "{name} did not ask for the OpenCL platforms within {} s",
            limit.as_secs()
        );
        std::thread::sleep(Duration::from_millis(10));
    };
    let outcome = watch();
    // SAFETY: only numbers are passed, and the group is the one that was made for the child.
    unsafe { libc::killpg(child.id() as i32, libc::SIGKILL) };
    let _ = child.kill().and_then(|()| child.wait());
    outcome
}
