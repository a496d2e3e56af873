//! Says what a new recording holds.

use crate::api::{Arguments, Function};
use crate::output;
use clmux_recording::format::Role;
use clmux_recording::{Call, Record, Recording, Result, hash};
use std::collections::HashSet;
use std::path::Path;

#[derive(Default)]
struct Contents {
    calls: u64,
    launches: u64,
    programs: u64,
    data: u64,
    /// The hashes of the binaries that the program has got from a driver, and how many programs it made from others.
    binaries: HashSet<Vec<u8>>,
    foreign: u64,
}

fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

fn size(bytes: u64) -> String {
    match bytes.max(1).ilog2() / 10 {
        0 => counted(bytes, "byte", "bytes"),
        power => format!(
            "{:.1} {}iB",
            bytes as f64 / 1024f64.powi(power as i32),
            b"KMGTPE"[power as usize - 1] as char
        ),
    }
}

impl Contents {
    fn count(&mut self, call: &Call) {
        use Function::*;
        self.calls += 1;
        for role in [Role::INPUT, Role::OUTPUT, Role::MAPPED, Role::SHARED_BEFORE, Role::SHARED_AFTER] {
            let kept = call.parts(role).filter(|(.., data)| !data.is_missing());
            self.data = kept.fold(self.data, |sum, (.., data)| sum.saturating_add(data.length));
        }
        match call.function() {
            _ if call.has_failed() => {}
            clEnqueueNDRangeKernel | clEnqueueTask => self.launches += 1,
            clCreateProgramWithSource | clCreateProgramWithIL | clCreateProgramWithILKHR => {
                self.programs += 1
            }
            clGetProgramInfo => {
                self.binaries.extend(call.parts(Role::BINARY_HASH).filter_map(|(.., hash)| hash.read().ok()))
            }
            clCreateProgramWithBinary => {
                let mut binaries = call.parts(Role::ITEM).filter_map(|(.., binary)| binary.read().ok());
                let is_foreign =
                    binaries.any(|binary| !self.binaries.contains(&hash(&binary).to_le_bytes()[..]));
                (self.programs, self.foreign) = (self.programs + 1, self.foreign + u64::from(is_foreign));
            }
            _ => {}
        }
    }
}

pub fn describe(path: &Path) -> Result<()> {
    let (recording, mut contents) = (Recording::open(path)?, Contents::default());
    let mut reader = recording.read();
    while let Some(entry) = reader.next_entry()? {
        if let Record::Call(call) = entry.record {
            contents.count(call);
        }
    }
    output::note(format_args!(
        "recorded {} and {} of {} in {} ({})",
        counted(contents.calls, "call", "calls"),
        counted(contents.launches, "launch", "launches"),
        counted(recording.processes.len() as u64, "process", "processes"),
        path.display(),
        size(recording.size())
    ));
    let programs = counted(contents.programs, "program", "programs");
    output::note(if recording.has_data {
        format!("it holds the code of {programs}, the kernels' arguments and {} of data", size(contents.data))
    } else {
        "it holds the kernels' sources and arguments, and no other data".into()
    });
    if contents.foreign > 0 {
        let programs = counted(contents.foreign, "program comes", "programs come");
        output::note(format_args!(
            "{programs} from a binary whose source it lacks, which other drivers cannot run"
        ));
    }
    recording.warnings().into_iter().for_each(output::note);
    Ok(())
}
