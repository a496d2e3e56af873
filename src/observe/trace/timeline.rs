//! What a timeline has besides its calls: the names of tracks, and the commands on the device.

use super::Tracer;
use super::device::Command;
use super::line::Line;
use super::values::{MAX_STRING, Writer};
use crate::sys;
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

#[derive(Default)]
pub struct Tracks {
    /// Not a `HashMap`: valgrind takes one that is alive at exit for a possible leak.
    queues: BTreeMap<u64, Queue>,
    tracks: u32,
    links: u64,
}

/// Where a command is drawn.
pub struct Place {
    track: u32,
    is_new_track: bool,
    start: u64,
    length: u64,
    link: u64,
}

impl Tracks {
    pub fn place(&mut self, command: &Command, [queued, start, end]: [u64; 3]) -> Place {
        if self.queues.len() >= MAX_QUEUES {
            self.queues.clear();
        }
        // A command is queued during the call that enqueues it, which bounds the offset on both sides.
        let [least, most] =
            [command.call.0, command.call.1].map(|time| i128::from(time) - i128::from(queued));
        let queue = self.queues.entry(command.queue).or_insert(Queue { offset: least, tracks: Vec::new() });
        queue.offset = queue.offset.clamp(least, most.max(least));
        let (start, length) =
            ((i128::from(start.max(queued)) + queue.offset) as u64, end.saturating_sub(start));

        let free = queue.tracks.iter().position(|(_, busy_until)| *busy_until <= start);
        let index = free.unwrap_or_else(|| {
            self.tracks += 1;
            queue.tracks.push((FIRST_TRACK + self.tracks, 0));
            queue.tracks.len() - 1
        });
        queue.tracks[index].1 = start.saturating_add(length);
        self.links += 1;
        Place { track: queue.tracks[index].0, is_new_track: free.is_none(), start, length, link: self.links }
    }
}

impl Tracer {
    /// Writes an event of this process. `rest` adds its other members, each after a comma.
    fn event(&self, phase: &str, name: &[u8], track: u32, rest: impl FnOnce(&mut Writer<true>)) {
        let mut line = Line::default();
        line.push(",\n");
        Writer::<true>::on(&mut line).between(*b"{}", |out| {
            out.0.push(format!("\"ph\":\"{phase}\",\"pid\":{},\"tid\":{track},\"name\":", sys::process_id()));
            out.string(name, MAX_STRING);
            out.seam();
            rest(out);
        });
        line.seam();
        self.sink.append(&mut line);
    }

    /// `what` is `process_name` or `thread_name`.
    pub(super) fn name_track(&self, what: &str, track: u32, name: &[u8]) {
        self.event("M", what.as_bytes(), track, |out| {
            out.0.push(",\"args\":");
            out.between(*b"{}", |out| {
                out.key("name");
                out.string(name, MAX_STRING);
            });
        });
    }

    /// Draws a command on its queue's track, with an arrow from the call that enqueued it.
    pub(super) fn device_slice(&self, command: &Command, place: Place) {
        if place.is_new_track {
            self.name_track(
                "thread_name",
                place.track,
                format!("queue#{} ({})", command.queue, command.platform.driver.name).as_bytes(),
            );
        }
        let time = |out: &mut Writer<true>, key: &str, nanoseconds| {
            out.comma();
            out.key(key);
            super::layout::thousandths(&mut out.0, nanoseconds);
        };
        self.event("X", command.name(), place.track, |out| {
            out.0.push(",\"cat\":\"device\"");
            time(out, "ts", place.start);
            time(out, "dur", place.length);
        });
        // An arrow binds to the slices that are open at its two times. Its id has to differ between processes.
        for (phase, track, at) in [("s", command.thread, command.call.0), ("f", place.track, place.start)] {
            self.event(phase, b"enqueue", track, |out| {
                out.0.push(format!(
                    ",\"cat\":\"device\",\"bp\":\"e\",\"id\":{}",
                    place.link << 22 | u64::from(sys::process_id())
                ));
                time(out, "ts", at);
            });
        }
    }
}
