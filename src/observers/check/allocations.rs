//! The rules for SVM and USM: an allocation is freed once, by its first address, and is not used afterwards.

use super::report::{self, Refusal};
use super::{handles, mapped};
use crate::api::{Arguments, Param, constants::*};
use crate::observe::Call;
use crate::observe::model::memory::{self, Allocation};

fn described(allocation: &Allocation) -> String {
    let origin = allocation.origin.map(|origin| format!(", {origin}")).unwrap_or_default();
    format!("{allocation} ({} bytes{origin})", allocation.size)
}

fn freed(allocation: &Allocation) -> String {
    let by = allocation.freed_at.map(|at| format!(" by {} at {}", at.function.name(), at.stack.place()));
    format!("{}, which has been freed{}", described(allocation), by.unwrap_or_default())
}

/// Whether the queue's device can use any of the host's memory, which may by now lie at a freed address.
fn takes_any_address(call: &Call) -> Option<bool> {
    let device = *call.live(Param::command_queue)?.related(CL_QUEUE_DEVICE).first()?;
    let extensions = String::from_utf8(device.text(CL_DEVICE_EXTENSIONS)?).ok()?;
    Some(
        device
            .number(CL_DEVICE_SVM_CAPABILITIES)
            .is_some_and(|bits| bits & CL_DEVICE_SVM_FINE_GRAIN_SYSTEM != 0)
            || (extensions.contains("cl_intel_unified_shared_memory")
                && device
                    .number(CL_DEVICE_SHARED_SYSTEM_MEM_CAPABILITIES_INTEL)
                    .is_some_and(|bits| bits != 0)),
    )
}

/// Looks at an address that a command gives to the device. Gives the reason to refuse the command, if there is one.
pub fn examine_use(
    call: &Call,
    address: usize,
    size: Option<u64>,
    name: &dyn Fn() -> String,
) -> Option<String> {
    let allocation = memory::allocation_at(address)?;
    if !allocation.is_freed {
        let own = call.subject()?.context;
        if own != 0 && allocation.context != 0 && own != allocation.context {
            let (other, allocation) = (allocation.context, described(&allocation));
            let text = format!(
                "{} points into {allocation}, which belongs to context#{other}, not context#{own}",
                name()
            );
            report::warn_about(call, &text);
        }
        mapped::examine_allocation(call, &allocation, address, size, name);
        return None;
    }
    let reason = format!("{} points into {}", name(), freed(&allocation));
    // A free that was enqueued may be waiting for this very command.
    let may_be_pending = allocation.freed_at?.function.subject() == Some(crate::api::Object::Queue)
        && mapped::is_any_user_event_unset();
    if !may_be_pending
        && handles::sees_everything(allocation.platform)
        && takes_any_address(call) == Some(false)
    {
        return Some(reason);
    }
    report::warn_about(call, &format!("unless the address is still or again in use, {reason}"));
    None
}

/// A fill or a copy of SVM or USM.
pub fn examine_transfer(call: &Call) -> Option<Refusal> {
    [Param::svm_ptr, Param::dst_ptr, Param::src_ptr].into_iter().find_map(|param| {
        let (address, size, name) =
            (call.get(param)? as usize, call.get(Param::size), || param.text().into());
        // Either side of a copy may be the host's own memory, at an address that was once an allocation's.
        if call.get(Param::src_ptr).is_some() && memory::allocation_at(address)?.is_freed {
            return None;
        }
        Some(Refusal { status: CL_INVALID_VALUE, reason: examine_use(call, address, size, &name)? })
    })
}

pub fn examine_free(call: &Call) -> Option<Refusal> {
    memory::freed_by(call).into_iter().find_map(|address| {
        let allocation = memory::allocation_at(address as usize)?;
        let reason = match address as usize - allocation.address {
            _ if allocation.is_freed => format!("{address:#x} is in {}", freed(&allocation)),
            0 => return None,
            offset => format!("{address:#x} is {offset} bytes past the start of {}", described(&allocation)),
        };
        handles::sees_everything(allocation.platform).then_some(Refusal { status: CL_INVALID_VALUE, reason })
    })
}
