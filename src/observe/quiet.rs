//! The short way, for calls that need no record before they are made: the observers hear what came of them.
//!
//! Each export has `call` inlined, where the plan is a constant. Its part must not panic.

use super::call::Call;
use super::plan::Plan;
use super::record::NOUNS;
use super::{OBSERVERS, check, is_checking, objects, trace, tracking};
use crate::api::{Args, F, Object};
use crate::os::{contained, memory::first_word};

/// Whether the observers need nothing from a call of `function` before it is made, but what `call` gives them.
pub const fn suits(function: F) -> bool {
    let plan = Plan::new(function);
    let has_status = plan.returns_status || function.errcode().is_some();
    let is_on_object = !function.is_by_hand() || matches!(function, F::clWaitForEvents);
    has_status && is_on_object && plan.callback == 0
}

/// The argument at one of a plan's positions, or zero if the function has none such.
#[inline(always)]
fn given(args: &Args, at: u8) -> u64 {
    if at == 0 { 0 } else { args[usize::from(at)] }
}

/// Makes a call through `forward`, or gives `None` if it has to take the full way. `is_busy` is a constant that says
/// whether checks or a summary may be on. They have work to do on every call, which `errors` should not pay for.
///
/// # Safety
/// `args` are a program's arguments to `function`, which `suits`, and whose plan is `plan`.
#[inline(always)]
pub unsafe fn call<const N: usize>(
    function: F,
    plan: Plan,
    is_busy: bool,
    args: &mut [u64; N],
    caller: usize,
    forward: impl FnOnce(&[u64; N]) -> usize,
) -> Option<usize> {
    // Only a check asks who made an object.
    let caller = if is_busy { caller } else { 0 };
    // SAFETY: the caller's promise covers the arguments, and the outputs once the call has succeeded.
    unsafe {
        if is_busy && is_checking() && !check::quick::passes(function, &plan, args) {
            return None;
        }
        let was_released = plan.reference_change < 0 && release(args[0] as usize);
        let (mut spare, mut stopwatch) = (0u64, None);
        let spare = &raw mut spare as u64;
        if plan.needs_spare(args) {
            args[plan.spare_position()] = spare;
        }
        if is_busy && super::is_summing() {
            trace::Stopwatch::start(&mut stopwatch, function, args);
        }
        let result = forward(args);
        let has_failed = plan.status(result, |at| args[at]) != Some(0);
        if let Some(stopwatch) = &stopwatch {
            stopwatch.stop(args, has_failed);
        }
        let (answer, event) = (given(args, plan.answer), given(args, plan.event));
        let has_news =
            || !tracking::is_nothing_new(given(args, plan.name), answer, given(args, plan.answer - 1));
        if has_failed
            || given(args, plan.found) != 0
            || (is_busy && answer != 0 && is_checking() && has_news())
        {
            let spare = if plan.spare_position() == 0 { 0 } else { spare };
            return Some(conclude(function, args, result, caller, spare, was_released));
        } else if plan.reference_change > 0 {
            retain(args[0] as usize, plan.subject.unwrap_or(Object::Mem));
        } else if let Some(object) = plan.result {
            made(function, args, result, caller, object);
        } else if event != 0 {
            made(function, args, first_word(event as usize), caller, Object::Event);
        }
        Some(result)
    }
}

#[inline(never)]
fn release(handle: usize) -> bool {
    contained(
        #[inline(always)]
        || objects::find(handle).is_some_and(objects::release_inline),
    )
    .unwrap_or(false)
}

#[inline(never)]
fn retain(handle: usize, object: Object) {
    contained(|| tracking::record_of(handle, object).map(objects::retain));
}

/// The commonest types get a copy each, in which the type is a constant.
#[inline(always)]
fn made(function: F, args: &Args, handle: usize, caller: usize, object: Object) {
    #[inline(never)]
    fn made_as<const NOUN: usize>(function: F, args: &Args, handle: usize, caller: usize, other: Object) {
        let object = if NOUN < NOUNS.len() { const { NOUNS[NOUN % NOUNS.len()].1 } } else { other };
        contained(
            #[inline(always)]
            || tracking::create(tracking::identify(&mut Call::new(function, args, caller)), object, handle),
        );
    }
    let made = match object {
        Object::Mem => made_as::<{ Object::Mem as usize }>,
        Object::Event => made_as::<{ Object::Event as usize }>,
        Object::Program => made_as::<{ Object::Program as usize }>,
        _ => made_as::<{ usize::MAX }>,
    };
    made(function, args, handle, caller, object)
}

/// The second half of the full way. In `args`, `spare` stands where the program gave NULL.
#[cold]
#[inline(never)]
fn conclude(
    function: F,
    args: &mut Args,
    result: usize,
    caller: usize,
    spare: u64,
    was_released: bool,
) -> usize {
    contained(|| {
        let at = Plan::of(function).spare_position();
        let spare = if at != 0 && args[at] == spare { std::mem::take(&mut args[at]) } else { 0 };
        let call = &mut Call::new(function, args, caller);
        call.spare = spare;
        tracking::identify(call).returned(result);
        OBSERVERS
            .get()
            .map(|observers| observers.conclude(true, call, &mut trace::Flight::default(), was_released))
    });
    result
}
