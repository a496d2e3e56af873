//! A launch's arguments were sound when they were set. These rules ask whether they still are.

use super::report::Refusal;
use super::{allocations, handles, mapped};
use crate::api::constants::*;
use crate::observe::Call;
use crate::observe::model::{self, Argument, Known, Link, Source, Standing, State, memory};
use crate::observe::thread::PerThread;
use crate::observers::signature;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// How many releases there have been of objects that can be arguments.
static RELEASES: AtomicU64 = AtomicU64::new(0);

/// Kernels' numbers, each with the count of releases at which its arguments were last found alive.
static SOUND: PerThread<[[AtomicU64; 2]; 32]> = PerThread::new();

pub fn note_release() {
    RELEASES.fetch_add(1, Relaxed);
}

/// `argument 2 (global float* x) of kernel#1 "scale"`
pub fn argument_of(kernel: &Known, index: usize) -> String {
    let declared =
        kernel.parameters.and_then(|all| Some(format!(" ({})", all.get(index)?))).unwrap_or_default();
    format!("argument {index}{declared} of {}", kernel.name())
}

/// The same, for a kernel whose parameters may not have been worked out.
pub fn argument_name(call: &Call, kernel: &Known, index: usize) -> String {
    call.revive(*kernel).map(|kernel| signature::parameters(call, kernel));
    argument_of(&kernel.link().known().unwrap_or(*kernel), index)
}

/// What the object was, if it has certainly gone. The model forgets only one that has.
fn released(call: &Call, kernel: &Known, index: usize, object: Link) -> Option<String> {
    let known = object.known();
    let has_gone = known.is_none_or(|known| {
        known.standing == Standing::Released && known.source == Source::Made && !known.is_lent
    });
    (has_gone && handles::sees_everything(kernel.platform) && handles::takes_object(call, index as u32)?)
        .then(|| known.map_or(object.id.to_string(), |known| known.described()))
}

#[inline(never)]
fn examine_arguments(call: &Call, kernel: &Known) -> Option<Refusal> {
    let arguments = kernel.with(|entry| match &entry.state {
        State::Kernel { arguments, .. } => arguments.clone(),
        _ => Vec::new(),
    })?;
    arguments.into_iter().enumerate().find_map(|(index, argument)| {
        let name = || argument_name(call, kernel, index);
        let reason = match argument {
            Argument::Object(object) => {
                mapped::examine_object(call, object, None, &name);
                format!(
                    "{1} is {0}, which has been released; a kernel does not retain its arguments, so release it after the launch",
                    released(call, kernel, index, object)?,
                    name()
                )
            }
            Argument::Pointer(address) => allocations::examine_use(call, address, None, &name)?,
            _ => return None,
        };
        Some(Refusal { status: CL_INVALID_KERNEL_ARGS, reason })
    })
}

/// Takes no lock unless something has happened that could spoil an argument.
#[inline]
pub fn examine(call: &Call, kernel: usize) -> Option<Refusal> {
    let kernel = model::find(call.thread, kernel)?;
    let now = [kernel.id.number(), RELEASES.load(Relaxed)];
    let sound = &SOUND.of(call.thread)[now[0] as usize % 32];
    if sound.each_ref().map(|word| word.load(Relaxed)) == now
        && !memory::is_any_mapped_for_writing()
        && !memory::has_any_been_allocated()
    {
        return None;
    }
    let refusal = examine_arguments(call, &kernel);
    sound[0].store(if refusal.is_none() { now[0] } else { 0 }, Relaxed);
    sound[1].store(now[1], Relaxed);
    refusal
}
