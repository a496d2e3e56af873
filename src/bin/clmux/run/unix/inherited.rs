//! What this process was started with, and Rust's runtime changes before `main`. The program gets it back.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static IGNORES_SIGPIPE: AtomicBool = AtomicBool::new(false);
/// The runtime opens `/dev/null` in the place of a standard stream that is closed.
static IS_CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];

extern "C" fn note() {
    // SAFETY: these calls only ask, and the zeroed answer is writable.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGPIPE, std::ptr::null(), &mut action);
        IGNORES_SIGPIPE.store(action.sa_sigaction == libc::SIG_IGN, Relaxed);
        (0..)
            .zip(&IS_CLOSED)
            .for_each(|(fd, is_closed)| is_closed.store(libc::fcntl(fd, libc::F_GETFD) < 0, Relaxed));
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = note;

/// The last step before `exec`.
pub fn restore() -> std::io::Result<()> {
    // SAFETY: only numbers are passed, and a stream is closed no sooner than at the `exec`.
    unsafe {
        if IGNORES_SIGPIPE.load(Relaxed) {
            libc::signal(libc::SIGPIPE, libc::SIG_IGN);
        }
        for (fd, _) in (0..).zip(&IS_CLOSED).filter(|(_, is_closed)| is_closed.load(Relaxed)) {
            libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC);
        }
    }
    Ok(())
}
