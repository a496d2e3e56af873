//! What a timeline has besides its calls: the names of tracks, and the commands on the device.

use crate::events::{Command, Times};
use crate::line::Line;
use crate::names::Id;
use crate::values::{MAX_STRING, Writer};
use std::collections::BTreeMap;

/// A queue's tracks take thread ids from here on, which Linux never gives out.
const FIRST_TRACK: u32 = 1 << 23;

/// How many queues' tracks are remembered. After that, a queue that is used again gets a new track.
const MAX_QUEUES: usize = 4096;

struct Queue {
    /// What to add to the device's clock to get the host's.
    offset: i128,
    /// Each track's id, and when its latest command ends. Commands that overlap need more than one.
    tracks: Vec<(u32, u64)>,
}

/// The tracks of one process's queues.
#[derive(Default)]
pub struct Tracks {
    queues: BTreeMap<Id, Queue>,
    tracks: u32,
    arrows: u64,
}

/// An event. `rest` adds its other members, each after a comma.
fn event(
    phase: &str,
    name: &[u8],
    (process, track): (u32, u32),
    rest: impl FnOnce(&mut Writer<true>),
) -> Line {
    let mut line = Line::default();
    line.push(",\n");
    Writer::<true> { line: &mut line, names: &() }.between(*b"{}", |out| {
        out.line.push(format!("\"ph\":\"{phase}\",\"pid\":{process},\"tid\":{track},\"name\":"));
        out.string(name, MAX_STRING);
        out.seam();
        rest(out);
    });
    line.seam();
    line
}

/// `what` is `process_name` or `thread_name`.
pub fn name_track(what: &str, process: u32, track: u32, name: &[u8]) -> Line {
    event("M", what.as_bytes(), (process, track), |out| {
        out.line.push(",\"args\":");
        out.between(*b"{}", |out| {
            out.key("name");
            out.string(name, MAX_STRING);
        });
    })
}

fn time(out: &mut Writer<true>, key: &str, nanoseconds: u64) {
    out.comma();
    out.key(key);
    out.line.decimal::<3>(nanoseconds);
}

impl Tracks {
    /// The events that draw a command on its queue's track, with an arrow from the call that enqueued it.
    pub fn draw(&mut self, process: u32, driver: &str, command: &Command, times: Times) -> Vec<Line> {
        if self.queues.len() >= MAX_QUEUES {
            self.queues.clear();
        }
        // A command is queued during the call that enqueues it, which bounds the offset on both sides.
        let [least, most] =
            [command.call.0, command.call.1].map(|time| i128::from(time) - i128::from(times.queued));
        let queue =
            self.queues.entry(command.queue.id).or_insert(Queue { offset: least, tracks: Vec::new() });
        queue.offset = queue.offset.clamp(least, most.max(least));
        let start = (i128::from(times.start.max(times.queued)) + queue.offset) as u64;

        let mut events = Vec::new();
        let index =
            queue.tracks.iter().position(|(_, busy_until)| *busy_until <= start).unwrap_or_else(|| {
                self.tracks += 1;
                queue.tracks.push((FIRST_TRACK + self.tracks, 0));
                let device = command.device.map(|device| format!(" on {device}")).unwrap_or_default();
                let name = format!("{} ({driver}){device}", command.queue);
                events.push(name_track("thread_name", process, FIRST_TRACK + self.tracks, name.as_bytes()));
                queue.tracks.len() - 1
            });
        queue.tracks[index].1 = start.saturating_add(times.length());
        let track = queue.tracks[index].0;
        events.push(event("X", command.name(), (process, track), |out| {
            out.line.push(",\"cat\":\"device\"");
            time(out, "ts", start);
            time(out, "dur", times.length());
            out.seam();
            command.launch.inspect(|(number, _)| out.line.push(format!(",\"args\":{{\"launch\":{number}}}")));
        }));
        // An arrow binds to the slices that are open at its two times. Its id has to differ between processes.
        self.arrows += 1;
        for (phase, track, at) in [("s", command.thread, command.call.0), ("f", track, start)] {
            events.push(event(phase, b"enqueue", (process, track), |out| {
                out.line.push(format!(
                    ",\"cat\":\"device\",\"bp\":\"e\",\"id\":{}",
                    self.arrows << 22 | u64::from(process)
                ));
                time(out, "ts", at);
            }));
        }
        events
    }
}
