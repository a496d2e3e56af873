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
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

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
    IS_CHECKING.store(check.is_some(), Relaxed);
    if trace.is_some() || check.is_some() || fail.is_some() {
        let memory_nouns = F::ALL.iter().map(|function| record::noun_for(Object::Mem, *function)).collect();
        OBSERVERS.set(Some(Box::leak(Box::new(Observers { trace, check, fail, memory_nouns }))));
        os::around_fork(before_fork, after_fork, in_child);
        os::exit::last(at_exit);
    }
}

static IS_CHECKING: AtomicBool = AtomicBool::new(false);

#[inline(always)]
fn is_checking() -> bool {
    IS_CHECKING.load(Relaxed)
}

#[inline]
fn tracer() -> Option<&'static trace::Tracer> {
    OBSERVERS.get()?.trace.as_ref()
}

#[inline]
fn noun_of(maker: F, object: Object) -> u8 {
    OBSERVERS
        .get()
        .filter(|_| object == Object::Mem)
        .map_or(object as u8, |observers| observers.memory_nouns[maker as usize])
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
    use F::*;
    let lends = matches!(function, clSetEventCallback | clBuildProgram | clCompileProgram | clEnqueueSVMFree);
    let is_plain =
        matches!(function.row().result, Type::Status) && function.reference_change() == 0 && !lends;
    is_plain && (!function.is_by_hand() || matches!(function, clWaitForEvents))
}

/// The position of the output in which a call of `function` can ask for new objects, or a list of them.
pub const fn making_output(function: F) -> Option<usize> {
    let (params, mut at) = (function.row().params, 0);
    while at < params.len() {
        if let Kind::Out(Type::Handle(_)) | Kind::OutList(Type::Handle(_), _) | Kind::Found(Type::Handle(_)) =
            params[at].kind
        {
            return Some(at);
        }
        at += 1;
    }
    None
}

/// Whether a call that makes nothing can go ahead before the observers hear of it.
///
/// # Safety
/// `args` are a program's arguments to `function`.
#[inline(always)]
pub unsafe fn may_go_ahead(function: F, args: &Args) -> bool {
    // SAFETY: the caller's promise.
    !is_checking() || unsafe { check::passes(function, args) }
}

pub fn interest(function: F) -> Interest {
    let Some(Observers { trace, fail, .. }) = OBSERVERS.get() else { return Interest::None };
    let wants_all = trace.as_ref().is_some_and(|tracer| tracer.wants_success_of(function))
        || fail.as_ref().is_some_and(|rules| rules.cover(function));
    if wants_all { Interest::All } else { Interest::Failures }
}

/// Hears of a failed call that went to its driver unobserved.
///
/// # Safety
/// `args` are a program's arguments to `function`.
#[cold]
pub unsafe fn failed(function: F, args: &Args, result: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { call(function, args, 0, &|_| result) }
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
}

/// Lets the observers see a call, which `forward` makes. `caller` is its return address, or zero.
///
/// # Safety
/// `args` are a program's arguments to `function`.
#[inline(never)]
pub unsafe fn call(function: F, args: &Args, caller: usize, forward: &dyn Fn(&Args) -> usize) -> usize {
    let Some(observers) = OBSERVERS.get() else { return forward(args) };
    let (mut passed, mut spare_word) = ([0; MAX_PARAMS], 0u64);
    let mut flight = trace::Flight::default();
    let passed = &mut passed[..args.len()];
    passed.copy_from_slice(args);
    let mut call = Call { caller, ..Call::new(function, args, passed) };

    // The default platform is known only after start-up. The other calls start the loader inside their record.
    if call.plan.handles != 0 {
        crate::dispatch::prepare(function, args);
    }
    let (mut answer, mut was_released) = (None, false);
    contained(|| {
        tracking::identify(&mut call);
        call.complete_outputs(&raw mut spare_word as u64);
        answer = observers.intervene(&mut call, &mut flight);
        if let Some(tracer) = &observers.trace {
            tracer.begin(&call, &mut flight);
        }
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
        flight.stop_clock();
        tracking::after(&call, was_released);
        if matches!(function, F::clGetExtensionFunctionAddress | F::clGetExtensionFunctionAddressForPlatform)
        {
            call.result = by_address::wrap(&call);
        }
        if let Some(tracer) = &observers.trace {
            tracer.finish(&call, &mut flight);
        }
    });
    call.result
}
