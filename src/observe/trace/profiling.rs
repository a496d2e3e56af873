//! For `CLMUX_TRACE_DEVICE`: makes every queue profile and every command give an event, and hides both
//! from the program.

use crate::api::{Function, Type, constants::*, query};
use crate::observe::call::{Array, Call, ask, properties, property_words};
use crate::observe::interned::Interned;
use crate::observe::objects;
use crate::observe::record::{HELD, HIDES_PROFILING};
use crate::route;

/// What is lent to the driver for one call.
#[derive(Default)]
pub struct Spare {
    pub event: usize,
    /// The properties that a new queue gets, if they are not the program's.
    properties: Option<Vec<u64>>,
}

/// The program's property list, with its closing zero if it has one.
fn given_properties(call: &Call) -> Vec<u64> {
    let pairs = properties(property_words(Type::Ulong, call.args[2]));
    let words = pairs.flat_map(|property| std::iter::once(property.key).chain(property.values.values()));
    words.chain((call.args[2] != 0).then_some(0)).collect()
}

fn add_profiling(call: &mut Call, spare: &mut Spare) {
    let is_list = call.function != Function::clCreateCommandQueue;
    let mut words =
        if is_list { given_properties(call) } else { vec![CL_QUEUE_PROPERTIES.into(), call.args[2], 0] };
    words.pop();
    let at =
        words.chunks(2).position(|pair| pair[0] == u64::from(CL_QUEUE_PROPERTIES)).unwrap_or_else(|| {
            words.extend([CL_QUEUE_PROPERTIES.into(), 0]);
            words.len() / 2 - 1
        });
    let bits = &mut words[2 * at + 1];
    if *bits & (CL_QUEUE_PROFILING_ENABLE | CL_QUEUE_ON_DEVICE) == 0 {
        *bits |= CL_QUEUE_PROFILING_ENABLE;
        let bits = *bits;
        words.push(0);
        let words = spare.properties.insert(words);
        call.swap = Some((2, if is_list { words.as_ptr() as u64 } else { bits }));
    }
}

/// Changes a call before the driver gets it, or gives the status with which to answer it here.
pub fn before(call: &mut Call, spare: &mut Spare, needs_event: bool) -> Option<i32> {
    let hiding = call.subject.filter(|subject| subject.has(HIDES_PROFILING));
    match (call.function, needs_event.then_some(usize::from(call.plan.event))) {
        // This one must fail without an event.
        (Function::clEnqueueMarker, _) => {}
        (_, Some(at)) if call.args[at] == 0 => call.swap = Some((at, &raw mut spare.event as u64)),
        (Function::clGetEventProfilingInfo, _) => return hiding.map(|_| CL_PROFILING_INFO_NOT_AVAILABLE),
        (Function::clGetCommandQueueInfo, _) if call.args[1] as u32 == CL_QUEUE_PROPERTIES_ARRAY => {
            let given = call.subject?.properties.get()?;
            // A driver that does not know the query says so itself.
            query::bytes(ask(call.function, [call.args[0], call.args[1]])).ok()?;
            // SAFETY: the program's promise about its buffer.
            return Some(unsafe {
                query::give_bytes(
                    given.bytes(),
                    call.args[2] as usize,
                    call.args[3] as usize,
                    call.passed(4) as usize,
                )
            });
        }
        (
            Function::clCreateCommandQueue
            | Function::clCreateCommandQueueWithProperties
            | Function::clCreateCommandQueueWithPropertiesKHR,
            _,
        ) => add_profiling(call, spare),
        _ => {}
    }
    None
}

/// Follows the program's own switching of a queue's properties, after which the queue still has to profile.
fn keep_profiling(call: &Call) -> Option<()> {
    let (queue, &[handle, properties, enable, old]) = (call.subject?, call.args) else { return None };
    if let Some(bits) = call.output(3, Type::Ulong).filter(|_| queue.has(HIDES_PROFILING)) {
        // SAFETY: the driver has just written the old properties there.
        unsafe { (old as *mut u64).write_unaligned(bits & !CL_QUEUE_PROFILING_ENABLE) };
    }
    if properties & CL_QUEUE_PROFILING_ENABLE != 0 {
        // SAFETY: the driver has just accepted this call on this queue.
        let switch_on = || unsafe {
            call.function.invoke(route::below(call.function), &[handle, CL_QUEUE_PROFILING_ENABLE, 1, 0])
        };
        queue.set(HIDES_PROFILING, enable as u32 == 0 && switch_on() as i32 == CL_SUCCESS);
    }
    Some(())
}

/// Takes our part out of what a successful call has given the program.
pub fn after(call: &Call, spare: &Spare) -> Option<()> {
    if spare.properties.is_some() {
        let given =
            if call.function == Function::clCreateCommandQueue { Vec::new() } else { given_properties(call) };
        let queue = objects::find(call.result)?;
        queue
            .properties
            .set(Some(Interned::new(&given.into_iter().flat_map(u64::to_ne_bytes).collect::<Vec<u8>>())));
        queue.set(HIDES_PROFILING, true);
        return Some(());
    }
    if call.function == Function::clSetCommandQueueProperty {
        return keep_profiling(call);
    }
    let (subject, &[_, name, _, value, _]) = (call.subject?, call.args) else { return None };
    let answer = |element| Array { element, address: value as usize, count: 1 }.values().next();
    // SAFETY: the driver has just written an answer of this type there.
    unsafe {
        match (call.function, name as u32) {
            (Function::clGetCommandQueueInfo, CL_QUEUE_PROPERTIES) if subject.has(HIDES_PROFILING) => {
                (value as *mut u64).write_unaligned(answer(Type::Ulong)? & !CL_QUEUE_PROFILING_ENABLE);
            }
            (Function::clGetEventInfo, CL_EVENT_REFERENCE_COUNT) if subject.has(HELD) => {
                (value as *mut u32).write_unaligned((answer(Type::Uint)? as u32).saturating_sub(1));
            }
            _ => {}
        }
    }
    Some(())
}
