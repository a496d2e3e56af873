//! Stays behind as a program's parent, and gets in its way as little as a parent can.
//!
//! A signal that is sent to this process alone is passed on. One that is sent to the whole process group has
//! reached the program already. Nothing in a signal tells the two apart, so a third process in the group, the
//! witness, is asked whether it got the signal too.

use anyhow::{Context, Result};
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::ptr::null_mut;

/// One signal, or all of them.
pub fn signals(only: Option<i32>) -> libc::sigset_t {
    // SAFETY: a zeroed set is an empty one.
    unsafe {
        let mut set = std::mem::zeroed();
        only.map(|signal| libc::sigaddset(&mut set, signal)).unwrap_or_else(|| libc::sigfillset(&mut set));
        set
    }
}

/// Gives the child's id, or zero in the child, which cannot outlive this process.
///
/// # Safety
/// The process has one thread.
unsafe fn fork() -> Result<i32> {
    // SAFETY: the caller's promise. The other calls take only numbers.
    unsafe {
        let (parent, child) = (libc::getpid(), libc::fork());
        if child == 0 && (libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL), libc::getppid()).1 != parent {
            libc::_exit(1);
        }
        if child < 0 {
            Err(std::io::Error::last_os_error()).context("cannot start a process")
        } else {
            Ok(child)
        }
    }
}

/// Whoever reads one of the program's pipes must see its end when the program closes it.
///
/// # Safety
/// Nothing will use or close any other descriptor.
pub unsafe fn close_all_but(kept: &[i32]) {
    let entries = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open: Vec<i32> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    // SAFETY: the caller's promise.
    open.into_iter().filter(|fd| !kept.contains(fd)).for_each(|fd| _ = unsafe { libc::close(fd) });
}

struct Witness {
    id: i32,
    line: UnixStream,
}

impl Witness {
    /// # Safety
    /// The process has one thread, and has blocked all signals.
    unsafe fn start() -> Result<Self> {
        let (line, mut far_end) = UnixStream::pair()?;
        // SAFETY: the caller's promise. The child never returns, and its zeroed time means no waiting.
        unsafe {
            let id = fork()?;
            if id == 0 {
                close_all_but(&[far_end.as_raw_fd()]);
                // `killall clmux` must not look like a signal to the group.
                libc::prctl(libc::PR_SET_NAME, c"signal-witness".as_ptr());
                let mut signal = [0];
                while far_end.read_exact(&mut signal).is_ok() {
                    let got =
                        libc::sigtimedwait(&signals(Some(signal[0].into())), null_mut(), &std::mem::zeroed());
                    let _ = far_end.write_all(&[u8::from(got > 0)]);
                }
                libc::_exit(0);
            }
            Ok(Self { id, line })
        }
    }

    /// The kernel signals a group's newest members first, so the witness has the signal before this process does.
    fn got(&mut self, signal: i32) -> bool {
        let mut answer = [0];
        self.line.write_all(&[signal as u8]).and_then(|()| self.line.read_exact(&mut answer)).is_ok()
            && answer == [1]
    }
}

/// Lets `signal` do to this process what it has done to the program.
pub fn suffer(signal: i32) {
    // SAFETY: only numbers and valid structures are passed. The program has left a core file if one is wanted.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
        libc::sigprocmask(libc::SIG_UNBLOCK, &signals(Some(signal)), null_mut());
        libc::sigprocmask(libc::SIG_BLOCK, &signals(Some(signal)), null_mut());
    }
}

fn wait_for(program: i32, witness: &mut Witness) -> ExitStatus {
    loop {
        // SAFETY: only numbers and valid structures are passed.
        unsafe {
            let (mut about, mut raw) = (std::mem::zeroed::<libc::siginfo_t>(), 0);
            let signal = libc::sigwaitinfo(&signals(None), &mut about);
            if libc::waitpid(program, &mut raw, libc::WNOHANG | libc::WUNTRACED) == program {
                match ExitStatus::from_raw(raw).stopped_signal() {
                    None => return ExitStatus::from_raw(raw),
                    // Whoever stops the program by its id will wake only the program.
                    Some(libc::SIGSTOP) => {}
                    // The shell must see its job stop.
                    Some(stop) => suffer(stop),
                }
            }
            let is_news_of_a_child = signal == libc::SIGCHLD && about.si_code > 0;
            if signal > 0
                && !is_news_of_a_child
                && !(witness.got(signal) && libc::getpgid(program) == libc::getpgrp())
            {
                // What the program sends to its parent is meant for ours.
                let is_from_program = about.si_code <= 0 && about.si_pid() == program;
                libc::kill(if is_from_program { libc::getppid() } else { program }, signal);
            }
        }
    }
}

/// Forks. The child returns `None` at once, to become the program. The parent returns how that has ended.
///
/// # Safety
/// The process has one thread, and owns no descriptor that it will use again, apart from stderr.
pub unsafe fn stay_behind() -> Result<Option<ExitStatus>> {
    let mut mask = signals(None);
    // SAFETY: the caller's promise. Only numbers and valid sets are passed.
    unsafe {
        libc::sigprocmask(libc::SIG_SETMASK, &signals(None), &mut mask);
        // While this signal is ignored, the kernel throws a child's status away.
        let on_child = libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        let program = fork()?;
        if program == 0 {
            libc::signal(libc::SIGCHLD, on_child);
            libc::sigprocmask(libc::SIG_SETMASK, &mask, null_mut());
            return Ok(None);
        }
        let mut witness = Witness::start()?;
        close_all_but(&[libc::STDERR_FILENO, witness.line.as_raw_fd()]);
        let status = wait_for(program, &mut witness);
        libc::kill(witness.id, libc::SIGKILL);
        libc::waitpid(witness.id, null_mut(), 0);
        Ok(Some(status))
    }
}
