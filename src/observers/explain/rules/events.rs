//! Events: their status, their callbacks and their times.

use super::prelude::*;
use crate::api::StatusText;

pub const RULES: &[Rule] = &[
    Rule(CORE, &[CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST], waits_for_failure),
    Rule(&[clSetUserEventStatus], &[CL_INVALID_EVENT], not_a_user_event),
    Rule(&[clSetUserEventStatus], &[CL_INVALID_VALUE], not_an_end),
    Rule(&[clSetUserEventStatus], &[CL_INVALID_OPERATION], set_twice),
    Rule(&[clSetEventCallback], &[CL_INVALID_VALUE], no_such_stage),
    Rule(&[clGetEventProfilingInfo], &[CL_PROFILING_INFO_NOT_AVAILABLE], no_times),
];

fn status(event: Item) -> Option<i32> {
    event.number(CL_EVENT_COMMAND_EXECUTION_STATUS).map(|status| status as i32)
}

fn is_user_event(event: Item) -> Option<bool> {
    Some(event.number(CL_EVENT_COMMAND_TYPE)? == CL_COMMAND_USER.into())
}

fn waits_for_failure(f: &Failure) -> Option<String> {
    let (list, _) = f.any_of(&[Param::event_wait_list, Param::event_list])?;
    f.objects(list, Object::Event).find_map(|event| {
        let (status, kind) =
            (status(event).filter(|status| *status < 0)?, event.number(CL_EVENT_COMMAND_TYPE)?);
        let suspects =
            (kind != CL_COMMAND_USER.into()).then(|| super::super::suspects::of_late_error(f)).flatten();
        let suspects = suspects.map(|text| format!("; {text}")).unwrap_or_default();
        // PoCL gives any command that fails this number, which is also that of CL_DEVICE_NOT_FOUND.
        let status = if status == -1 { "status -1".into() } else { StatusText(status).to_string() };
        Some(format!("{event}, a {}, has ended with {status}{suspects}", name(kind)))
    })
}

fn not_a_user_event(f: &Failure) -> Option<String> {
    let event = f.first()?;
    (!is_user_event(event)?).then(|| format!("{event} is a command's event, not one from clCreateUserEvent"))
}

fn not_an_end(f: &Failure) -> Option<String> {
    let given = f.get(Param::execution_status)? as i32;
    (given > 0).then(|| format!("execution_status is {given}, and must be CL_COMPLETE or negative"))
}

fn set_twice(f: &Failure) -> Option<String> {
    let event = f.first()?;
    (is_user_event(event)? && status(event)? <= CL_COMPLETE)
        .then(|| format!("the status of {event} has been set already"))
}

fn no_such_stage(f: &Failure) -> Option<String> {
    let given = f.get(Param::command_exec_callback_type)? as i32;
    (!(CL_COMPLETE..=CL_SUBMITTED).contains(&given)).then(|| {
        format!("command_exec_callback_type is {given}, and must be CL_SUBMITTED, CL_RUNNING or CL_COMPLETE")
    })
}

fn no_times(f: &Failure) -> Option<String> {
    let event = f.first()?;
    if is_user_event(event)? {
        return Some(format!("{event} is a user event, which has no times"));
    }
    // A driver may let go of a queue that the program has released, whatever events it has.
    let queue =
        event.known()?.parent().filter(|queue| queue.standing == crate::observe::model::Standing::Held)?;
    let queue = f.item_at(queue.handle as u64, Object::Queue)?;
    if queue.number(CL_QUEUE_PROPERTIES)? & CL_QUEUE_PROFILING_ENABLE == 0 {
        return Some(format!("{queue} was made without CL_QUEUE_PROFILING_ENABLE"));
    }
    (status(event)? > CL_COMPLETE).then(|| format!("the command of {event} is not over; wait for it first"))
}
