//! The hints under a summary: a few plain ways in which a program loses time.

use crate::events::{Command, Times};
use crate::names::Name;
use clmux_api::{Arguments, Function, Param};
use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

/// How many contexts, programs and builds are remembered.
const REMEMBERED: usize = 1 << 16;
/// So many blocking transfers make a loop.
const LOOP: u64 = 100;
/// A device is called idle only over so many commands and nanoseconds.
const ENOUGH: (u64, u64) = (10, 10_000_000);

/// A device's commands, on its own clock.
#[derive(Clone, Copy)]
struct Load {
    commands: u64,
    busy: u64,
    first: u64,
    last: u64,
}

#[derive(Clone, Default)]
pub struct Hints<'a> {
    /// By handle, the hash of what decides a build: a context's devices, and those with a program's source.
    hashes: BTreeMap<u64, u64>,
    /// By that hash with the options, how often it was built, and how long all but the first took.
    builds: BTreeMap<u64, (u64, u64)>,
    /// How many there were, and how long they took.
    blocking: BTreeMap<Function, (u64, u64)>,
    devices: BTreeMap<Name<'a>, Load>,
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn milliseconds(nanoseconds: u64) -> String {
    format!("{:.1} ms", nanoseconds as f64 / 1e6)
}

/// Whether `Hints::see` has any use for this call.
#[inline]
pub fn is_telling(call: &impl Arguments) -> bool {
    use Function::*;
    match call.function() {
        clCreateContext | clCreateContextFromType | clCreateProgramWithSource | clBuildProgram => true,
        clCreateProgramWithBinary | clCreateProgramWithIL | clCreateProgramWithILKHR => true,
        clEnqueueReadBuffer | clEnqueueReadBufferRect | clEnqueueReadImage => call.words()[2] as u32 != 0,
        clEnqueueWriteBuffer | clEnqueueWriteBufferRect | clEnqueueWriteImage => call.words()[2] as u32 != 0,
        clEnqueueSVMMemcpy | clEnqueueMemcpyINTEL => call.words()[1] as u32 != 0,
        _ => false,
    }
}

impl<'a> Hints<'a> {
    /// Takes in a call for which `is_telling` holds, and which has succeeded in so many nanoseconds.
    pub fn see(&mut self, call: &impl Arguments, length: u64) {
        use Function::*;
        let of_subject = call.words().first().and_then(|subject| self.hashes.get(subject)).copied();
        let made = match call.function() {
            clCreateContext => Some(hash(call.behind(Param::devices))),
            clCreateContextFromType => {
                Some(hash((call.behind(Param::properties), call.get(Param::device_type))))
            }
            clCreateProgramWithSource => of_subject.and_then(|devices| {
                let mut texts =
                    (0..call.words()[1] as u32 as usize).map(|index| call.item(2, index, usize::MAX));
                texts.try_fold(devices, |so_far, text| Some(hash((so_far, text?))))
            }),
            clCreateProgramWithBinary | clCreateProgramWithIL | clCreateProgramWithILKHR => None,
            clBuildProgram => {
                if let Some(program) = of_subject.filter(|_| self.builds.len() < REMEMBERED) {
                    let key = hash((program, call.behind(Param::options), call.behind(Param::device_list)));
                    let (count, lost) = self.builds.entry(key).or_default();
                    (*count, *lost) = (*count + 1, lost.saturating_add(if *count > 0 { length } else { 0 }));
                }
                return;
            }
            transfer => {
                let (count, total) = self.blocking.entry(transfer).or_default();
                return (*count, *total) = (*count + 1, total.saturating_add(length));
            }
        };
        self.hashes.remove(&call.result());
        self.hashes.extend(made.filter(|_| self.hashes.len() < REMEMBERED).map(|made| (call.result(), made)));
    }

    pub(crate) fn see_command(&mut self, command: &Command<'a>, times: Times) {
        let Some(device) = command.device.filter(|_| times.start != 0 && times.end >= times.start) else {
            return;
        };
        let load =
            self.devices.entry(device).or_insert(Load { commands: 0, busy: 0, first: u64::MAX, last: 0 });
        (load.commands, load.busy) = (load.commands + 1, load.busy.saturating_add(times.length()));
        (load.first, load.last) = (load.first.min(times.start), load.last.max(times.end));
    }

    pub(crate) fn lines(&self) -> impl Iterator<Item = String> {
        let again = self.builds.values().map(|(count, _)| count - 1).sum::<u64>();
        let builds = (again > 0).then(|| {
            let lost = milliseconds(self.builds.values().fold(0, |sum, (_, lost)| lost.saturating_add(sum)));
            let builds = if again == 1 { "1 build".into() } else { format!("{again} builds") };
            format!(
                "{builds} repeated an earlier one's source, options and devices, for {lost}; keep the program"
            )
        });
        let loops = self.blocking.iter().filter(|(_, (count, _))| *count >= LOOP).map(|(function, (count, total))| {
            let (name, total) = (function.name(), milliseconds(*total));
            format!("{count} calls of {name} blocked, for {total}; enqueue transfers without blocking, and wait once")
        });
        let idle = self.devices.iter().filter_map(|(device, load)| {
            let span = load.last - load.first;
            (load.commands >= ENOUGH.0 && span >= ENOUGH.1 && load.busy < span / 2).then(|| {
                let (share, span) =
                    ((100.0 - 100.0 * load.busy as f64 / span as f64).floor(), milliseconds(span));
                format!("{device} was idle for {share}% of the {span} from its first command to its last")
            })
        });
        builds.into_iter().chain(loops).chain(idle).map(|hint| format!("clmux: hint: {hint}"))
    }
}
