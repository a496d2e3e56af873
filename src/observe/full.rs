//! The full way: the observers see a call before it is made, and may answer or change it.

use super::call::{Call, Intervention};
use super::plan::Plan;
use super::{OBSERVERS, Observers, by_address, fail, trace, tracking};
use crate::api::{Args, Function};
use crate::sys::contained;

fn is_look_up(function: Function) -> bool {
    matches!(
        function,
        Function::clGetExtensionFunctionAddress | Function::clGetExtensionFunctionAddressForPlatform
    )
}

impl Observers {
    pub fn needs_more_than_a_record(&self, function: Function) -> bool {
        let plan = Plan::of(function);
        self.check.is_some()
            || self.fail.as_ref().is_some_and(|rules| rules.cover(function))
            || self.trace.as_ref().is_some_and(|tracer| tracer.may_adjust(function))
            || plan.reference_change != 0
            || plan.callback != 0
            || is_look_up(function)
    }

    /// The status with which an observer answers in the driver's place, if one does.
    #[inline(always)]
    fn intervene(&self, call: &mut Call, flight: &mut trace::Flight) -> Option<i32> {
        if let Some(checker) = &self.check
            && let Some(status) = checker.examine(call)
        {
            call.intervention = Some(Intervention::Refused);
            return Some(status);
        }
        if let Some(rules) = &self.fail
            && let Some(status) = rules.apply(call)
        {
            call.intervention = Some(Intervention::Injected);
            return Some(status);
        }
        self.trace.as_ref()?.adjust(call, flight)
    }

    /// Hears of a call that has returned.
    #[inline(always)]
    pub fn conclude(
        &self,
        is_special: bool,
        call: &mut Call,
        flight: &mut trace::Flight,
        was_released: bool,
    ) {
        if is_special {
            tracking::count(call, was_released);
        }
        tracking::take_outputs(call);
        if is_special && is_look_up(call.function) {
            call.result = by_address::wrap(call);
        }
        if let Some(tracer) = &self.trace {
            tracer.finish(is_special, call, flight);
        }
    }
}

/// Lets the observers see a call, which `forward` makes. `caller` is its return address, or zero.
///
/// # Safety
/// `args` are a program's arguments to `function`.
#[inline(always)]
pub unsafe fn call(
    function: Function,
    args: &Args,
    caller: usize,
    forward: &dyn Fn(&Args) -> usize,
) -> usize {
    let Some(observers) = OBSERVERS.get() else { return forward(args) };
    // SAFETY: the caller's promise.
    unsafe {
        if observers.is_special[function as usize] {
            observe::<true>(observers, function, args, caller, forward)
        } else {
            observe::<false>(observers, function, args, caller, forward)
        }
    }
}

/// The copy without `IS_SPECIAL` is much shorter, which counts beside a driver that pushes our code out of the
/// processor's caches on every call.
///
/// # Safety
/// As for `call`.
#[inline(never)]
unsafe fn observe<const IS_SPECIAL: bool>(
    observers: &Observers,
    function: Function,
    args: &Args,
    caller: usize,
    forward: &dyn Fn(&Args) -> usize,
) -> usize {
    let mut call = Call::new(function, args, caller);
    let mut flight = trace::Flight::default();
    let mut spare = 0u64;

    let (mut answer, mut was_released) = (None, false);
    contained(|| {
        tracking::identify(&mut call);
        if call.plan.needs_spare(args) {
            call.spare = &raw mut spare as u64;
        }
        if IS_SPECIAL {
            answer = observers.intervene(&mut call, &mut flight);
        }
        if let Some(tracer) = &observers.trace {
            tracer.begin(&call, &mut flight);
        }
        was_released = IS_SPECIAL && answer.is_none() && tracking::before(&call);
    });

    let result = match answer {
        Some(status) => {
            call.status = status;
            // SAFETY: the caller's promise.
            unsafe { fail::answer(&call, status) }
        }
        None => call.with_passed(forward),
    };

    call.returned(result);
    contained(|| {
        flight.stop_clock();
        observers.conclude(IS_SPECIAL, &mut call, &mut flight, was_released);
    });
    call.result
}
