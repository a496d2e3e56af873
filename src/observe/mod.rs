//! The observers: tracing, checks and injected errors. None of this runs unless a variable asks for it.
//!
//! They share one description of a call (`call`) and one table of objects (`objects`). A fault in one of
//! them is contained, and the program's call is still made exactly once.

mod by_address;
mod call;
mod check;
mod fail;
mod objects;
mod record;
mod trace;
mod tracking;

use crate::api::{Args, F, Kind, MAX_PARAMS, Object, Type};
use crate::os::{self, contained, published::Published};
use crate::verdict::Verdict;
use call::{Call, Intervention};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

struct Observers {
    trace: Option<trace::Tracer>,
    check: Option<check::Checker>,
    fail: Option<fail::Rules>,
    /// For each function, the noun of a memory object that it makes.
    memory_nouns: Vec<u8>,
}

static OBSERVERS: Published<Observers> = Published::none();

/// How many forks lie between the process that started the observers and this one.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// Starts the observers that the variables ask for.
pub fn start() {
    let (trace, check, fail) = (trace::Tracer::new(), check::Checker::new(), fail::Rules::new());
    if trace.is_some() || check.is_some() || fail.is_some() {
        let memory_nouns = F::ALL.iter().map(|function| record::noun_for(Object::Mem, *function)).collect();
        OBSERVERS.set(Some(Box::leak(Box::new(Observers { trace, check, fail, memory_nouns }))));
        os::around_fork(before_fork, after_fork, in_child);
        os::exit::last(at_exit);
    }
}

#[inline(always)]
pub fn is_on() -> bool {
    OBSERVERS.get().is_some()
}

#[inline]
fn is_checking() -> bool {
    OBSERVERS.get().is_some_and(|observers| observers.check.is_some())
}

#[inline]
fn tracer() -> Option<&'static trace::Tracer> {
    OBSERVERS.get()?.trace.as_ref()
}

#[inline]
fn noun_of(maker: F, object: Object) -> u8 {
    OBSERVERS.get().filter(|_| object == Object::Mem).map_or(object as u8, |observers| observers.memory_nouns[maker as usize])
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

/// Which calls of a function the observers need to see.
pub enum Interest {
    None,
    Failures,
    All,
}

/// Whether a successful call of `function` can leave the table of objects as it is.
pub const fn may_be_quiet(function: F) -> bool {
    matches!(function.row().result, Type::Status) && function.reference_change() == 0 && !function.is_by_hand() || matches!(function, F::clWaitForEvents)
}

/// Whether a call asks for a new object, or a list of objects, in an output.
#[inline(always)]
pub fn makes_something(function: F, args: &Args) -> bool {
    let makes = |kind| matches!(kind, Kind::Out(Type::Handle(_)) | Kind::OutList(Type::Handle(_), _) | Kind::Found(Type::Handle(_)));
    function.row().params.iter().zip(args).any(|(param, arg)| makes(param.kind) && *arg != 0)
}

pub fn interest(function: F) -> Interest {
    match OBSERVERS.get() {
        None => Interest::None,
        Some(Observers { trace: Some(tracer), check: None, fail: None, .. }) if may_be_quiet(function) && !tracer.wants_success_of(function) => Interest::Failures,
        Some(_) => Interest::All,
    }
}

/// Hears of a failed call that went to its driver unobserved.
///
/// # Safety
/// `args` are a program's arguments to `function`.
#[cold]
pub unsafe fn failed(function: F, args: &Args, result: usize) {
    // SAFETY: the caller's promise.
    unsafe { call(function, args, |_| result) };
}

impl Observers {
    /// The status with which an observer answers in the driver's place, if one does.
    #[inline(always)]
    fn intervene(&self, call: &mut Call, spare: &mut trace::Spare) -> Option<i32> {
        let (how, status) = None
            .or_else(|| Some((Intervention::Refused, self.check.as_ref()?.examine(call)?)))
            .or_else(|| Some((Intervention::Injected, self.fail.as_ref()?.apply(call)?)))
            .or_else(|| Some((Intervention::Hidden, self.trace.as_ref()?.adjust(call, spare)?)))?;
        call.intervention = Some(how);
        Some(status)
    }
}

/// Lets the observers see a call, which `forward` makes.
///
/// # Safety
/// `args` are a program's arguments to `function`.
#[inline(always)]
pub unsafe fn call(function: F, args: &Args, forward: impl FnOnce(&Args) -> usize) -> usize {
    let Some(observers) = OBSERVERS.get() else { return forward(args) };
    let (mut passed, mut spare_word, mut spare) = ([0; MAX_PARAMS], 0u64, trace::Spare::default());
    let passed = &mut passed[..args.len()];
    passed.copy_from_slice(args);
    let mut call = Call::new(function, args, passed);

    // The default platform is known only after start-up. The other calls start the loader inside their record.
    if call.plan.handles != 0 {
        crate::dispatch::prepare(function, args);
    }
    let (mut flight, mut answer, mut was_released) = (None, None, false);
    contained(|| {
        tracking::identify(&mut call);
        call.complete_outputs(&raw mut spare_word as u64);
        answer = observers.intervene(&mut call, &mut spare);
        flight = observers.trace.as_ref().and_then(|tracer| tracer.begin(&call));
        was_released = answer.is_none() && tracking::before(&call);
    });

    let result = match answer {
        Some(status) => {
            call.status = status;
            // SAFETY: the caller's promise.
            unsafe { fail::answer(&call, status) }
        }
        None => forward(call.passed),
    };

    call.returned(result);
    contained(|| {
        flight.as_mut().map(trace::Flight::stop_clock);
        tracking::after(&call, was_released);
        if matches!(function, F::clGetExtensionFunctionAddress | F::clGetExtensionFunctionAddressForPlatform) {
            call.result = by_address::wrap(&call);
        }
        observers.trace.as_ref().inspect(|tracer| tracer.finish(&call, flight, &spare));
    });
    call.result
}
