//! Memory that the host and a device share with no map: host and shared USM.
//!
//! An allocation is taken when a command uses it after the host has had it, and again when the host learns that all
//! commands which use it are over.

use super::writer::{Content, Part};
use super::{Recorder, gaps};
use crate::api::{Arguments, Function, Param, Type, constants::*};
use crate::observe::Call;
use crate::observe::host::Rows;
use crate::observe::model::memory::{self, Allocation, Effect};
use crate::observe::model::order::Position;
use crate::observe::model::{Argument, State};
use crate::sys::lock::Lock;
use clmux_recording::format::Role;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// Of the commands that use an allocation, only so many of the latest are waited for.
const MAX_USERS: usize = 4096;

/// The shared allocations that a command uses.
pub type Used = Vec<Allocation>;

/// By number, the allocations that commands may be using, with those commands.
static BUSY: Lock<BTreeMap<u64, (Allocation, Vec<Position>)>> = Lock::new(BTreeMap::new());

static HAS_SHARED: AtomicBool = AtomicBool::new(false);
/// All allocations lie between these two.
static LOWEST: AtomicU64 = AtomicU64::new(u64::MAX);
static HIGHEST: AtomicU64 = AtomicU64::new(0);

/// Goes with a kernel that may reach allocations which are not its arguments.
struct Indirect;

fn live_at(address: u64) -> Option<Allocation> {
    memory::allocation_at(address as usize).filter(|allocation| !allocation.is_freed)
}

fn rows_of(allocation: &Allocation) -> Rows {
    Rows::plain(allocation.address as u64, allocation.size as u64)
}

fn is_shared(allocation: &Allocation) -> bool {
    matches!(allocation.maker, Function::clHostMemAllocINTEL | Function::clSharedMemAllocINTEL)
}

#[inline]
pub fn has_any() -> bool {
    HIGHEST.load(Relaxed) != 0
}

/// Whether the address is in SVM or USM of any kind.
pub fn is_allocated(address: u64) -> bool {
    live_at(address).is_some()
}

/// Whether what a call takes for the host's memory is also an allocation that the host's view does not keep up with.
pub fn is_aliased(call: &Call, param: Param, address: u64) -> bool {
    live_at(address).is_some_and(|allocation| match param {
        Param::host_ptr if call.get(Param::flags).is_some_and(|flags| flags & CL_MEM_USE_HOST_PTR != 0) => {
            true
        }
        _ => !is_shared(&allocation) && memory::mappings_at(address as usize).is_empty(),
    })
}

/// Whether a word of `data` is an address in SVM or USM.
pub fn has_pointer(data: &[u8]) -> bool {
    let all = LOWEST.load(Relaxed)..HIGHEST.load(Relaxed);
    !all.is_empty() && Type::Pointer.values(data).any(|word| all.contains(&word) && is_allocated(word))
}

/// Drops the commands that are over from the end, and says whether any is left.
fn is_busy(users: &mut Vec<Position>) -> bool {
    while users.pop_if(|user| user.is_over() != Some(false)).is_some() {}
    !users.is_empty()
}

fn is_in_use(allocation: &Allocation) -> bool {
    BUSY.with(|busy| busy.get_mut(&allocation.number).is_some_and(|(_, users)| is_busy(users))) == Some(true)
}

/// Whether a command may yet write to these rows.
pub fn may_change(rows: &Rows) -> bool {
    HAS_SHARED.load(Relaxed) && live_at(rows.address()).is_some_and(|allocation| is_in_use(&allocation))
}

pub fn forget() {
    BUSY.with(std::mem::take);
}

pub fn is_relevant(function: Function) -> bool {
    use Function::*;
    Effect::of(function) == Some(Effect::Allocate)
        || function.name().starts_with("clEnqueue")
        || matches!(
            function,
            clFinish | clWaitForEvents | clGetEventInfo | clSetKernelExecInfo | clCloneKernel
        )
}

/// The allocations of any kind that a command may use.
fn used_by(call: &Call) -> Vec<Allocation> {
    let Some(kernel) = call.known(Param::kernel) else {
        let addresses = [Param::src_ptr, Param::dst_ptr].into_iter().filter_map(|param| call.get(param));
        let is_opaque = call.function() == Function::clEnqueueCommandBufferKHR;
        return if is_opaque { memory::allocations() } else { addresses.filter_map(live_at).collect() };
    };
    let addresses = kernel.with(|entry| match (entry.attachment::<Indirect>().is_some(), &entry.state) {
        (false, State::Kernel { arguments, .. }) => Some(
            arguments
                .iter()
                .filter_map(|argument| {
                    if let Argument::Pointer(address) = argument { Some(*address as u64) } else { None }
                })
                .collect::<Vec<_>>(),
        ),
        _ => None,
    });
    addresses
        .flatten()
        .map_or_else(memory::allocations, |addresses| addresses.into_iter().filter_map(live_at).collect())
}

#[inline]
pub fn before(recorder: &Recorder, call: &Call, used: &mut Used, parts: &mut Vec<Part>) {
    if !HAS_SHARED.load(Relaxed) || call.plan().event.is_none() {
        return;
    }
    *used = used_by(call);
    used.retain(is_shared);
    used.sort_unstable_by_key(|allocation| allocation.number);
    used.dedup_by_key(|allocation| allocation.number);
    for allocation in &*used {
        let rows = rows_of(allocation);
        if recorder.transfers.is_being_read_into(&rows) {
            recorder.output.mark_gap(gaps::READ_INTO_SHARED);
        } else if !is_in_use(allocation) {
            parts.push(Part::new(Role::SHARED_BEFORE, rows.address(), Content::Host(rows)));
        }
    }
}

/// For a call that has succeeded.
#[inline]
pub fn after(recorder: &Recorder, call: &Call, used: &mut Used, parts: &mut Vec<Part>) -> Option<()> {
    match call.function() {
        Function::clSetKernelExecInfo | Function::clCloneKernel => return note_indirect(call),
        function if Effect::of(function) == Some(Effect::Allocate) => return note_allocation(recorder, call),
        _ if !HAS_SHARED.load(Relaxed) => return None,
        _ => {}
    }
    BUSY.with(|busy| {
        for (allocation, position) in used.drain(..).zip(call.position.iter().cycle()) {
            let (_, users) = busy.entry(allocation.number).or_insert((allocation, Vec::new()));
            users.push(position.clone());
            if users.len() == 2 * MAX_USERS {
                users.drain(..MAX_USERS);
            }
        }
        if call.plan().event.is_none() || call.is_blocking() {
            busy.retain(|number, (allocation, users)| {
                let (rows, is_busy) = (rows_of(allocation), is_busy(users));
                if !is_busy && live_at(rows.address()).is_some_and(|now| now.number == *number) {
                    parts.push(Part::new(Role::SHARED_AFTER, rows.address(), Content::Host(rows)));
                }
                is_busy
            });
        }
    })
}

fn note_indirect(call: &Call) -> Option<()> {
    let kernel = match call.made() {
        None => call.subject(),
        Some(clone) => {
            call.subject()?.with(|entry| entry.attachment::<Indirect>().map(drop))??;
            crate::observe::model::find(call.thread, clone.handle())
        }
    };
    kernel?.with(|entry| entry.attachment::<Indirect>().is_none().then(|| entry.attach(Indirect)))?
}

fn note_allocation(recorder: &Recorder, call: &Call) -> Option<()> {
    let allocation = live_at(call.result())?;
    LOWEST.fetch_min(rows_of(&allocation).span().start, Relaxed);
    HIGHEST.fetch_max(rows_of(&allocation).span().end, Relaxed);
    HAS_SHARED.fetch_or(is_shared(&allocation), Relaxed);
    if allocation.flags & CL_MEM_SVM_FINE_GRAIN_BUFFER != 0 {
        recorder.output.mark_gap(gaps::FINE_GRAINED);
    } else if allocation.maker == Function::clSVMAllocWithPropertiesKHR {
        recorder.output.mark_gap(gaps::UNIFIED_SVM);
    }
    Some(())
}
