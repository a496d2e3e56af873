//! A helper that names the callers in the library's messages, so that no debug information is read inside the program.
//!
//! It is not the program's child, is in a session of its own, holds none of its streams, and ends when the run does.

mod names;

use super::parent;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::ptr::null_mut;
use std::time::Duration;

const MAX_QUESTION: u64 = 64 << 10;

fn answer(mut asker: UnixStream, files: &mut names::Files) -> std::io::Result<()> {
    let (patience, mut question) = (Some(Duration::from_secs(1)), Vec::new());
    asker.set_read_timeout(patience)?;
    asker.set_write_timeout(patience)?;
    (&asker).take(MAX_QUESTION).read_to_end(&mut question)?;
    asker.write_all(files.answer(&question).as_bytes())
}

/// Answers until the process `run` has ended, or a signal asks for the end.
///
/// # Safety
/// Nothing will use or close any descriptor but the listener's.
unsafe fn serve(listener: &UnixListener, run: i32) {
    let mut files = names::Files::default();
    // SAFETY: the caller's promise. Only numbers, C strings and valid structures are passed.
    unsafe {
        libc::setsid();
        libc::chdir(c"/".as_ptr());
        libc::prctl(libc::PR_SET_NAME, c"clmux-symbols".as_ptr());
        parent::close_all_but(&[listener.as_raw_fd()]);
        // A panic's message must not go to an asker.
        (0..3).for_each(|_| _ = libc::open(c"/dev/null".as_ptr(), libc::O_RDWR));
        libc::signal(libc::SIGPIPE, libc::SIG_IGN);
        let ending = parent::signals(Some(libc::SIGTERM));
        libc::sigprocmask(libc::SIG_BLOCK, &ending, null_mut());
        // An older kernel has no descriptor for a process, which is then looked for every second.
        let process = libc::syscall(libc::SYS_pidfd_open, run, 0) as i32;
        let exists = || libc::kill(run, 0) == 0 || *libc::__errno_location() == libc::EPERM;
        let mut news = [listener.as_raw_fd(), process, libc::signalfd(-1, &ending, 0)]
            .map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
        while exists() && news[1].revents | news[2].revents == 0 {
            if libc::poll(news.as_mut_ptr(), 3, if process < 0 { 1000 } else { -1 }) > 0
                && news[0].revents != 0
            {
                let _ = listener.accept().and_then(|(asker, _)| answer(asker, &mut files));
            }
        }
    }
}

/// Whether an orphan would become a child of this process, and so of the program.
fn adopts_orphans() -> bool {
    let mut is_reaper = 0;
    // SAFETY: the answer is writable.
    unsafe { libc::prctl(libc::PR_GET_CHILD_SUBREAPER, &raw mut is_reaper) };
    std::process::id() == 1 || is_reaper != 0
}

/// Starts the helper, and gives its socket. Without one, callers are shown as places in files.
///
/// # Safety
/// The process has one thread.
pub unsafe fn start() -> Option<PathBuf> {
    if adopts_orphans() {
        return None;
    }
    let private = PermissionsExt::from_mode(0o700);
    let folder = tempfile::Builder::new().prefix("clmux-symbols-").permissions(private).tempdir().ok()?;
    let socket = folder.path().join("socket");
    let (listener, run) = (UnixListener::bind(&socket).ok()?, std::process::id() as i32);
    // SAFETY: the caller's promise. Neither child returns, and only numbers and valid structures are passed.
    unsafe {
        let (child_signal, mut pending) = (parent::signals(Some(libc::SIGCHLD)), parent::signals(None));
        libc::sigpending(&mut pending);
        match libc::fork() {
            ..0 => return None,
            0 => {
                match libc::fork() {
                    ..0 => drop(folder),
                    0 => _ = std::panic::catch_unwind(move || (serve(&listener, run), drop(folder))),
                    _ => {}
                }
                libc::_exit(0)
            }
            go_between => libc::waitpid(go_between, null_mut(), 0),
        };
        // If the signal is blocked, the program would get the news of that child.
        if libc::sigismember(&pending, libc::SIGCHLD) == 0 {
            libc::sigtimedwait(&child_signal, null_mut(), &std::mem::zeroed());
        }
    }
    let _ = folder.keep();
    Some(socket)
}
