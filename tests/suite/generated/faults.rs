//! The mistakes that can be planted in a generated program.

use super::actor::Actor;
use super::objects::*;
use crate::support::{Function::*, *};
use std::sync::Arc;

pub struct Fault {
    /// What the one finding says.
    pub finding: &'static str,
    /// It is made while the other threads pause.
    pub make: fn(&mut Actor),
    pub moment: Moment,
}

#[derive(PartialEq)]
pub enum Moment {
    /// With commands in flight.
    Busy,
    /// After all commands have been waited for. `deep` cannot wait for a queue that was released while it was busy.
    Rest,
    End,
}

pub const ALL: [Fault; 9] = [
    Fault { finding: "it changed bytes 68..72 of buffer#", make: overflow, moment: Moment::Busy },
    Fault { finding: "which nothing has written", make: read_unwritten, moment: Moment::Busy },
    Fault { finding: "nothing orders the two", make: race, moment: Moment::Busy },
    Fault { finding: "the host changed or freed its source", make: change_source, moment: Moment::Busy },
    Fault { finding: "the program ended without waiting for it", make: forget_read, moment: Moment::End },
    Fault {
        finding: "the kernel has changed bytes 20..22 of buffer#",
        make: write_read_only,
        moment: Moment::Rest,
    },
    Fault {
        finding: "mapped for writing by clEnqueueMapBuffer",
        make: launch_on_mapped,
        moment: Moment::Busy,
    },
    Fault {
        finding: "which has been released; a kernel does not retain",
        make: release_argument,
        moment: Moment::Busy,
    },
    Fault {
        finding: "made by clCreateBuffer",
        make: |actor| std::mem::forget(zeros(actor, 0)),
        moment: Moment::Busy,
    },
];

fn zeros(actor: &Actor, flags: u64) -> Handle {
    actor.world.buffer(flags | CL_MEM_COPY_HOST_PTR, 16, [0u32; 16].word())
}

/// Gives the status of a launch that changes one number. `meanwhile` runs after the arguments have been set.
fn poke(actor: &Actor, buffer: usize, at: i32, meanwhile: impl FnOnce()) -> i32 {
    let (kernel, queue) = (actor.world.kernel(c"poke"), actor.own_queue.handle.0);
    must!(clSetKernelArg(kernel.0, 0, size_of::<usize>(), &buffer));
    must!(clSetKernelArg(kernel.0, 1, 4, &at));
    meanwhile();
    let status = status!(clEnqueueNDRangeKernel(queue, kernel.0, 1, 0, &1usize, &1usize, 0, 0, 0));
    must!(clFinish(queue));
    status
}

/// Two fills follow all that they should, except each other. Their numbers are equal, so the program can go on.
fn race(actor: &mut Actor) {
    let touches = [actor.touch(true)];
    let mut slots = [actor.slot(&touches), actor.slot(&touches)];
    while Arc::ptr_eq(&slots[0].queue, &slots[1].queue) && slots[0].queue.is_in_order {
        slots[1] = actor.slot(&touches);
    }
    actor.come_to_rest();
    let [Touch { memory, part, .. }] = touches;
    let (function, args) = actor.memories[memory].fill(&part, &7);
    actor.memories[memory].numbers[part].fill(7);
    slots.map(|slot| slot.enqueue(function, &args).0).iter().for_each(|command| actor.wait(command));
}

fn change_source(actor: &mut Actor) {
    let (buffer, mut numbers) = (zeros(actor, 0), [1u32; 16]);
    let (command, _) =
        actor.enqueue(&[], clEnqueueWriteBuffer, &[buffer.0 as u64, 0, 0, 64, (&mut numbers).word()]);
    *std::hint::black_box(&mut numbers[actor.random.below(16)]) = 2;
    actor.wait(&command);
}

fn forget_read(actor: &mut Actor) {
    let buffer = zeros(actor, 0);
    actor.enqueue(&[], clEnqueueReadBuffer, &[buffer.0 as u64, 0, 0, 64, vec![0u32; 16].leak().word()]);
}

fn write_read_only(actor: &mut Actor) {
    assert_eq!(poke(actor, zeros(actor, CL_MEM_READ_ONLY).0, 5, || {}), CL_SUCCESS);
}

fn overflow(actor: &mut Actor) {
    assert_eq!(poke(actor, zeros(actor, 0).0, 17, || {}), CL_SUCCESS);
}

fn read_unwritten(actor: &mut Actor) {
    let (buffer, mut numbers) = (actor.world.buffer(0, 16, 0), [0u32; 16]);
    actor.enqueue(&[], clEnqueueReadBuffer, &[buffer.0 as u64, 1, 0, 64, (&mut numbers).word()]);
}

fn launch_on_mapped(actor: &mut Actor) {
    let buffer = zeros(actor, 0);
    let (_, address) = actor.enqueue(&[], clEnqueueMapBuffer, &[buffer.0 as u64, 1, CL_MAP_WRITE, 0, 64]);
    assert_eq!(poke(actor, buffer.0, 0, || {}), CL_SUCCESS);
    let (command, _) = actor.enqueue(&[], clEnqueueUnmapMemObject, &[buffer.0 as u64, address as u64]);
    actor.wait(&command);
}

fn release_argument(actor: &mut Actor) {
    let buffer = zeros(actor, 0);
    assert_eq!(poke(actor, buffer.0, 0, || drop(buffer)), CL_INVALID_KERNEL_ARGS);
}
