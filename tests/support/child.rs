//! Runs a closure, or a command, as a process of its own.

use super::*;
use std::ffi::{CString, OsStr};
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::panic::{self, AssertUnwindSafe};
use std::process::{Command, ExitStatus};

/// A child that hangs is ended by `SIGALRM` after this long.
const TIME_LIMIT_SECONDS: u32 = 120;

#[derive(Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// A panic in the library is caught there, so only its message gives it away. It fails any test.
    #[track_caller]
    pub(super) fn new(status: ExitStatus, stdout: String, stderr: String) -> Self {
        assert_lacks(&stderr, "internal fault");
        Self { status, stdout, stderr }
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(
            self.status.success(),
            "{}\n--- stdout\n{}--- stderr\n{}",
            self.status,
            self.stdout,
            self.stderr
        );
        self
    }

    pub fn lines(&self) -> Vec<&str> {
        self.stdout.lines().collect()
    }
}

#[track_caller]
pub fn outcome(command: &mut Command) -> Outcome {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
    Outcome::new(output.status, text(output.stdout), text(output.stderr))
}

#[track_caller]
pub fn assert_has(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "{wanted:?} is not in:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: &str, unwanted: &str) {
    assert!(!text.contains(unwanted), "{unwanted:?} is in:\n{text}");
}

pub fn c_string(text: impl AsRef<OsStr>) -> CString {
    CString::new(text.as_ref().as_bytes()).unwrap()
}

/// Writes to a descriptor, past the test harness's capture.
pub fn write_to(fd: i32, text: &str) {
    // SAFETY: the buffer is valid.
    unsafe { libc::write(fd, text.as_ptr().cast(), text.len()) };
}

/// Makes `fd` the same as `file`.
pub fn redirect(fd: i32, file: &impl AsRawFd) {
    // SAFETY: only descriptors are passed.
    assert_eq!(unsafe { libc::dup2(file.as_raw_fd(), fd) }, fd);
}

/// Forks, runs `work` in the child and exits as a C program would. Gives the child's id.
pub fn spawn(work: impl FnOnce()) -> i32 {
    // SAFETY: glibc keeps `malloc` and `dlopen` usable in the child of a threaded process.
    unsafe {
        let child = libc::fork();
        assert!(child >= 0);
        if child == 0 {
            libc::alarm(TIME_LIMIT_SECONDS);
            libc::exit(if panic::catch_unwind(AssertUnwindSafe(work)).is_ok() { 0 } else { 101 });
        }
        child
    }
}

pub fn wait(child: i32) -> ExitStatus {
    let mut status = 0;
    // SAFETY: the status is writable.
    assert_eq!(unsafe { libc::waitpid(child, &mut status, 0) }, child);
    ExitStatus::from_raw(status)
}

pub fn kill(process: u32, signal: i32) {
    // SAFETY: only numbers are passed.
    assert_eq!(unsafe { libc::kill(process as i32, signal) }, 0);
}

/// Runs `handler` at exit.
pub fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the handler is a function of this program.
    assert_eq!(unsafe { libc::atexit(handler) }, 0);
}

impl Machine {
    /// Makes the calling process a program on this machine, as a C program would start.
    fn enter(&self, stdout: &File, stderr: &File) {
        redirect(1, stdout);
        redirect(2, stderr);
        std::env::set_current_dir(self.path("")).unwrap();
        panic::set_hook(Box::new(|panic| write_to(2, &format!("{panic}\n"))));
        // SAFETY: the child has one thread, and owns nothing that it inherited. Rust's own functions for the
        // environment take a lock that another test may have held at the fork.
        unsafe {
            // Another test's pipe, or a program that it is still writing, must not be kept open here.
            (3..256).for_each(|fd| _ = libc::close(fd));
            libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
            [libc::SIGPIPE, libc::SIGSEGV, libc::SIGBUS]
                .iter()
                .for_each(|signal| _ = libc::signal(*signal, libc::SIG_DFL));
            for (name, _) in std::env::vars_os().filter(|(name, _)| is_loader_variable(name)) {
                libc::unsetenv(c_string(name).as_ptr());
            }
            self.variables.iter().for_each(|(name, value)| {
                _ = libc::setenv(c_string(name).as_ptr(), c_string(value).as_ptr(), 1)
            });
        }
        use_loader(&self.loader);
    }

    /// Runs `program` in a child process, where its first call opens the loader.
    pub fn run(&self, program: impl FnOnce()) -> Outcome {
        let [stdout, stderr] = [(); 2].map(|()| tempfile::NamedTempFile::new_in(self.path("")).unwrap());
        let status = wait(spawn(|| {
            self.enter(stdout.as_file(), stderr.as_file());
            program();
        }));
        let text = |file| String::from_utf8(fs::read(file).unwrap()).expect("the output is text");
        Outcome::new(status, text(stdout.path()), text(stderr.path()))
    }
}
