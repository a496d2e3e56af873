//! Makes every queue profile, and hides that from the program.

use super::queue_of;
use crate::api::{Arguments, Function, Param, Type, constants::*, properties};
use crate::observe::Call;
use crate::observe::changes::{Answer, Replacement};
use crate::observe::model::{self, Known, Standing};
use crate::sys::lock::Lock;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// Goes with a queue that profiles only for us.
struct Hidden;

/// Goes with a queue whose property list we have changed: the program's own.
struct Given(Vec<u8>);

fn is_hidden(queue: Option<Known>) -> bool {
    queue.and_then(|queue| queue.with(|entry| entry.attachment::<Hidden>().is_some())) == Some(true)
}

/// Whether an event's driver gives times also for a queue that does not profile, as rusticl does. It is tried once.
fn gives_times_anyway(call: &Call) -> Option<bool> {
    static VERDICTS: Lock<BTreeMap<usize, bool>> = Lock::new(BTreeMap::new());
    let platform = call.platform()?.handle;
    VERDICTS.with(|all| all.get(&platform).copied())?.or_else(|| {
        let own = queue_of(call.subject())
            .filter(|queue| queue.standing == Standing::Held && !call.thread.is_in_callback())?;
        let queue = call.revive(own)?.make_queue_beside()?;
        let marker = queue.live().marker(&[]);
        let verdict = marker.is_some_and(|marker| {
            queue.live().flush()
                && marker.live().completes_by(Instant::now() + Duration::from_millis(200))
                && marker.live().number(CL_PROFILING_COMMAND_END).is_some()
        });
        VERDICTS.with(|all| *all.entry(platform).or_insert(verdict))
    })
}

fn makes_queue(function: Function) -> bool {
    use Function::*;
    matches!(
        function,
        clCreateCommandQueue | clCreateCommandQueueWithProperties | clCreateCommandQueueWithPropertiesKHR
    )
}

/// The flags of a new queue and its other properties, if it has to be made to profile.
fn lacking(call: &Call) -> Option<(u64, Vec<u64>)> {
    let (mut bits, mut others) = (0, Vec::new());
    match call.get(Param::properties)? {
        given if call.function() == Function::clCreateCommandQueue => bits = given,
        0 => {}
        _ => {
            for property in properties(Type::Ulong, call.behind(Param::properties)?) {
                let value = Type::Ulong.values(property.values).next()?;
                // A second list of flags is an error, which the driver has to see.
                if property.key == CL_QUEUE_PROPERTIES.into() && bits == 0 {
                    bits = value
                } else {
                    others.extend([property.key, value])
                }
            }
        }
    }
    (bits & (CL_QUEUE_PROFILING_ENABLE | CL_QUEUE_ON_DEVICE) == 0)
        .then_some((bits | CL_QUEUE_PROFILING_ENABLE, others))
}

pub fn before(call: &mut Call) -> Option<()> {
    match call.function() {
        Function::clGetEventProfilingInfo
            if is_hidden(queue_of(call.subject())) && gives_times_anyway(call) != Some(true) =>
        {
            call.answer(Answer::Status(CL_PROFILING_INFO_NOT_AVAILABLE))
        }
        Function::clGetCommandQueueInfo
            if call.get(Param::param_name)? == CL_QUEUE_PROPERTIES_ARRAY.into() =>
        {
            let given = call.subject()?.with(|entry| Some(entry.attachment::<Given>()?.0.clone()))??;
            // A driver that does not know the query says so itself.
            call.live(Param::command_queue)?.ask(CL_QUEUE_PROPERTIES_ARRAY).ok()?;
            call.answer(Answer::Bytes(given))
        }
        Function::clCreateCommandQueue => {
            call.replace(Param::properties, Replacement::Number(lacking(call)?.0))?
        }
        function if makes_queue(function) => {
            let (bits, others) = lacking(call)?;
            let words = [CL_QUEUE_PROPERTIES.into(), bits].into_iter().chain(others).chain([0]);
            call.replace(
                Param::properties,
                Replacement::Bytes(&words.flat_map(u64::to_ne_bytes).collect::<Vec<_>>()),
            )?
        }
        _ => {}
    }
    Some(())
}

/// Takes our part out of what a successful call has given the program.
pub fn after(call: &mut Call) -> Option<()> {
    let without = |bits| bits & !CL_QUEUE_PROFILING_ENABLE;
    match call.function() {
        Function::clGetCommandQueueInfo
            if call.get(Param::param_name)? == CL_QUEUE_PROPERTIES.into() && is_hidden(call.subject()) =>
        {
            call.amend(Param::param_value, without)
        }
        // The program's own switching is followed, and the queue still has to profile after it.
        Function::clSetCommandQueueProperty => {
            if is_hidden(call.subject()) {
                call.amend(Param::old_properties, without);
            }
            call.get(Param::properties).filter(|bits| bits & CL_QUEUE_PROFILING_ENABLE != 0)?;
            let hides = call.get(Param::enable)? == 0 && call.live(Param::command_queue)?.enable_profiling();
            call.subject()?.with(|entry| {
                entry.detach::<Hidden>();
                hides.then(|| entry.attach(Hidden))
            })?
        }
        function if makes_queue(function) => {
            lacking(call)?;
            let given = Given(call.behind(Param::properties).unwrap_or_default().into());
            model::find(call.thread, call.result() as usize)?.with(|entry| {
                entry.attach(Hidden);
                entry.attach(given);
            })
        }
        _ => None,
    }
}
