//! The observers: tracing, checks and injected errors. None of this runs unless a variable asks for it.
//!
//! They share one description of a call (`call`) and one table of objects (`objects`). A fault in one of
//! them is contained, and the program's call is still made exactly once.

mod by_address;
mod call;
mod check;
mod fail;
mod index;
mod interned;
mod objects;
mod plan;
pub mod quiet;
mod record;
mod serial;
mod trace;
mod tracking;

pub use plan::Plan;

use crate::api::{Args, F};
use crate::os::{self, contained, published::Published};
use crate::verdict::Verdict;
use call::{Call, Intervention};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

struct Observers {
    trace: Option<trace::Tracer>,
    check: Option<check::Checker>,
    fail: Option<fail::Rules>,
    /// By function, whether its calls may need more than a record.
    is_special: [bool; F::ALL.len()],
}

static OBSERVERS: Published<Observers> = Published::none();

/// How many forks lie between the process that started the observers and this one.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// Starts the observers that the variables ask for.
pub fn start() {
    let (trace, check, fail) = (trace::Tracer::new(), check::Checker::new(), fail::Rules::new());
    IS_CHECKING.store(check.is_some(), Relaxed);
    IS_SUMMING.store(trace.as_ref().is_some_and(trace::Tracer::is_summary), Relaxed);
    if trace.is_some() || check.is_some() || fail.is_some() {
        let is_special = std::array::from_fn(|index| {
            let (function, plan) = (F::ALL[index], Plan::of(F::ALL[index]));
            check.is_some()
                || fail.as_ref().is_some_and(|rules| rules.cover(function))
                || trace.as_ref().is_some_and(|tracer| tracer.may_adjust(function))
                || plan.reference_change != 0
                || plan.callback != 0
                || is_look_up(function)
        });
        OBSERVERS.set(Some(Box::leak(Box::new(Observers { trace, check, fail, is_special }))));
        os::around_fork(before_fork, after_fork, in_child);
        os::exit::last(at_exit);
    }
}

static IS_CHECKING: AtomicBool = AtomicBool::new(false);
static IS_SUMMING: AtomicBool = AtomicBool::new(false);

#[inline(always)]
fn is_summing() -> bool {
    IS_SUMMING.load(Relaxed)
}

#[inline(always)]
fn is_checking() -> bool {
    IS_CHECKING.load(Relaxed)
}

#[inline]
fn tracer() -> Option<&'static trace::Tracer> {
    OBSERVERS.get()?.trace.as_ref()
}

pub fn drivers_are_known(drivers: &[Verdict]) {
    tracer().inspect(|tracer| tracer.filter.report_unknown(drivers));
}

extern "C" fn before_fork() {
    tracer().inspect(|tracer| tracer.before_fork());
    objects::TABLE.hold();
}

extern "C" fn after_fork() {
    objects::TABLE.let_go();
}

/// A child reports only what it does itself.
extern "C" fn in_child() {
    after_fork();
    FORKS.fetch_add(1, Relaxed);
    contained(|| {
        let observers = OBSERVERS.get()?;
        // SAFETY: this is the handler that runs in the child.
        observers.trace.as_ref().inspect(|tracer| unsafe { tracer.in_child() });
        observers.check.as_ref().inspect(|checker| checker.in_child());
        Some(())
    });
}

fn at_exit(status: i32) {
    let Some(observers) = OBSERVERS.get() else { return };
    contained(|| observers.trace.as_ref().inspect(|tracer| tracer.at_exit()));
    observers.fail.as_ref().inspect(|rules| rules.at_exit());
    observers.check.as_ref().inspect(|checker| checker.at_exit(status));
}

/// What the observers need of a function's calls.
pub enum Interest {
    None,
    /// What came of them; see `quiet`.
    Outcome {
        is_busy: bool,
    },
    /// To see them before they are made, too.
    All,
}

pub fn interest(function: F) -> Interest {
    let Some(Observers { trace, fail, .. }) = OBSERVERS.get() else { return Interest::None };
    let wants_all = trace.as_ref().is_some_and(|tracer| tracer.needs_to_precede(function))
        || fail.as_ref().is_some_and(|rules| rules.cover(function));
    if wants_all { Interest::All } else { Interest::Outcome { is_busy: is_checking() || is_summing() } }
}

fn is_look_up(function: F) -> bool {
    matches!(function, F::clGetExtensionFunctionAddress | F::clGetExtensionFunctionAddressForPlatform)
}

impl Observers {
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
    fn conclude(&self, is_special: bool, call: &mut Call, flight: &mut trace::Flight, was_released: bool) {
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
pub unsafe fn call(function: F, args: &Args, caller: usize, forward: &dyn Fn(&Args) -> usize) -> usize {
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

/// The copy without `IS_SPECIAL` is half as long, which counts beside a driver that pushes our code out of the
/// processor's caches on every call.
///
/// # Safety
/// As for `call`.
#[inline(never)]
unsafe fn observe<const IS_SPECIAL: bool>(
    observers: &Observers,
    function: F,
    args: &Args,
    caller: usize,
    forward: &dyn Fn(&Args) -> usize,
) -> usize {
    let mut call = Call::new(function, args, caller);
    let mut flight = trace::Flight::default();
    let mut spare = 0u64;

    // The default platform is known only after start-up. The other calls start the loader inside their record.
    if call.plan.handles != 0 {
        crate::dispatch::prepare(function, args);
    }
    let (mut answer, mut was_released) = (None, false);
    contained(|| {
        tracking::identify(&mut call);
        if call.plan.needs_spare(args) {
            call.spare = &raw mut spare as u64;
        }
        if IS_SPECIAL {
            answer = observers.intervene(&mut call, &mut flight);
            was_released = answer.is_none() && tracking::before(&call);
        }
        if let Some(tracer) = &observers.trace {
            tracer.begin(&call, &mut flight);
        }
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
