//! One question to another process of this machine.

use super::{Uncancellable, output::without_signals};
use std::io::{Read, Result, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

const MAX_ANSWER: usize = 1 << 20;

/// Sends `question` on a connection of its own, and waits for the answer, but for no longer than `patience`.
pub fn ask(socket: &Path, question: &[u8], patience: Duration) -> Result<Vec<u8>> {
    let _cancel = Uncancellable::new();
    let (mut stream, mut answer) = (UnixStream::connect(socket)?, Vec::new());
    stream.set_write_timeout(Some(patience))?;
    without_signals(|| stream.write_all(question))?;
    stream.shutdown(std::net::Shutdown::Write)?;
    // A signal starts a wait anew, so a program's timer could make one endless.
    let (deadline, mut piece) = (Instant::now() + patience, [0; 512]);
    while answer.len() < MAX_ANSWER {
        // A time of zero is an error.
        stream.set_read_timeout(Some(deadline.saturating_duration_since(Instant::now())))?;
        match stream.read(&mut piece) {
            Ok(0) => break,
            Ok(length) => answer.extend(&piece[..length]),
            Err(error) if error.kind() == std::io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(answer)
}
