//! Gives the program the middle of a padded SVM allocation, and frees the whole in its place.

use super::scans;
use super::tools::{Hold, Tools};
use crate::api::{Arguments, Function, Param, constants::*, query};
use crate::observe::Call;
use crate::observe::changes::Answer;
use crate::observe::model::memory;
use crate::observe::padded::{KERNEL_ACCESS, Padded, Plan};
use crate::sys::lock::Lock;
use std::collections::BTreeMap;
use std::sync::Arc;

/// By the program's address.
static ALL: Lock<BTreeMap<usize, (Arc<Padded>, Hold)>> = Lock::new(BTreeMap::new());

pub fn padded(address: usize) -> Option<Arc<Padded>> {
    ALL.with(|all| Some(all.get(&address)?.0.clone()))?
}

/// Answers `clSVMAlloc`. If any step fails, the call goes to the driver as it is.
pub fn allocate(call: &mut Call) -> Option<()> {
    let flags = call.get(Param::flags).filter(|flags| (flags & KERNEL_ACCESS).count_ones() <= 1)?;
    let (tools, context) = (Tools::for_allocation(call)?, call.live(Param::context)?);
    let plan = Plan::new(call.get(Param::size)?, tools.limit)?;
    let padded =
        Arc::new(Padded::in_svm(context, tools.queue.live(), plan, flags, call.get(Param::alignment)?)?);
    let address = padded.address()?;
    ALL.with(|all| all.insert(address, (padded.clone(), tools.hold())))?;
    call.answer(Answer::Svm(padded));
    Some(())
}

/// Before a call for a buffer. The driver would let one over SVM reach into the guard.
pub fn bound_buffer(call: &mut Call) -> Option<()> {
    call.get(Param::flags).filter(|flags| flags & CL_MEM_USE_HOST_PTR != 0)?;
    let is_too_large = call.get(Param::size)? > padded(call.get(Param::host_ptr)? as usize)?.size();
    is_too_large.then(|| call.answer(Answer::Status(CL_INVALID_BUFFER_SIZE)))
}

/// Mends `CL_MEM_USES_SVM_POINTER`, for a driver that knows only the first address of an allocation.
pub fn disguise_buffer(call: &mut Call) -> Option<()> {
    let answer = call.live(Param::memobj)?.ask(CL_MEM_HOST_PTR).ok()?;
    padded(query::words(&answer).next()?)?;
    call.amend(Param::param_value, |_| 1)
}

/// Gives what has to last until the call is over. The model has yet to note the free, and no other thread may get the
/// address before that.
pub fn free(call: &mut Call) -> Option<Vec<Arc<Padded>>> {
    let ours: Vec<_> =
        memory::freed_by(call).into_iter().filter_map(|address| padded(address as usize)).collect();
    // Beside the list above and this one, only a scan can have it.
    let is_scanned = Arc::strong_count(ours.first()?) > 2;
    call.free_padded(ours.clone())?;
    if call.function() == Function::clSVMFree {
        forget(call);
        is_scanned.then(|| scans::look_around(call));
    }
    Some(ours)
}

/// The memory is freed once no command needs it.
pub fn forget(call: &Call) {
    memory::freed_by(call)
        .into_iter()
        .for_each(|address| drop(ALL.with(|all| all.remove(&(address as usize)))));
}
