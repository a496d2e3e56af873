//! The life cycle of a watched call, and the trait behind which every observer stands.
//!
//! ```text
//! each observer's `before` -> the model -> layers and driver -> the model -> each observer's `after`, last first
//! ```
//!
//! An observer's code runs inside `catch_panic`, and the program's call outside of it. A fault in an observer therefore
//! cannot lose or repeat the call.

use super::call::Call;
use super::model::{memory, order, tracking};
use super::plan::Plan;
use super::thread::{self, Thread};
use crate::api::{Args, Arguments, Function};
use crate::driver::Platform;
use crate::log;
use crate::sys::published::{Published, keep};
use crate::sys::{self, allocator, catch_panic, fork};
use crate::verdict::Verdict;
use clmux_views::events::{Command, Note, Times};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

/// Which of a function's calls an observer wants.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Interest {
    None,
    /// Those that fail. It gets only `after`, once the observers that want every call have had theirs.
    Failures,
    Calls,
    /// Every call, even after memory has run out: it hides a change that it has made.
    Always,
}

/// What costs time, and is therefore done only if an observer asks.
#[derive(Clone, Copy, Default)]
pub struct Needs {
    /// `Call::time`.
    pub times: bool,
    /// The model's note of where each object was made, and for which OpenCL version.
    pub origins: bool,
    /// `model::order`, `Call::position`, `Event::Progress` and `Event::Callback`.
    pub order: bool,
}

/// Something that one observer has to tell the others.
pub enum Event<'a> {
    Note(Note<'a>),
    /// A note that is on stderr already.
    Said(Note<'a>),
    /// The host is about to learn that some commands are over; see `model::order`. This comes before the program's call
    /// returns or its callback runs, so it may come from inside a callback.
    Progress,
    /// The program's callback for the end of the event with this handle is about to run. It comes after `Progress`.
    Callback(u64),
    /// A command is over: with its times, or with its error.
    Command(&'a Command<'static>, Result<Times, i32>),
}

/// How a process ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    Exit,
    /// The observer runs in a signal handler. Unless `is_final`, the program's own handler decides what follows.
    Signal {
        is_crash: bool,
        /// The process has chosen this crash, as it does for an uncaught exception.
        is_abort: bool,
        is_final: bool,
    },
}

#[allow(unused_variables)]
pub trait Observer: Sync + 'static {
    /// What it keeps from before a call until after it.
    type State: Default;

    fn interest(&self, function: Function) -> Interest;

    fn needs(&self) -> Needs {
        Needs::default()
    }

    /// It may change the call, or answer it. Another observer may have answered already.
    fn before(&self, call: &mut Call, state: &mut Self::State) {}

    fn after(&self, call: &mut Call, state: &mut Self::State) {}

    fn on_event(&self, platform: Option<&'static Platform>, event: &Event) {}

    /// The drivers have been loaded.
    fn on_start(&self, drivers: &[Verdict]) {}

    /// This is a forked child, which reports only what it does itself.
    fn on_fork(&self) {}

    /// The process ends, or may be about to.
    fn on_end(&self, end: End) {}
}

type Forward<'a> = &'a dyn Fn(&Args) -> usize;

/// An observer, without the type of its state.
pub trait Stage: Sync {
    fn describe(&self, function: Function) -> (Interest, Needs);
    fn around(&self, call: &mut Call, rest: &[&dyn Stage], route: &Route, forward: Forward);
    fn after_failure(&self, call: &mut Call);
    fn tell(&self, news: News);
}

#[derive(Clone, Copy)]
pub enum News<'a> {
    Event(Option<&'static Platform>, &'a Event<'a>),
    Start(&'a [Verdict]),
    Fork,
    End(End),
}

impl<O: Observer> Stage for O {
    fn describe(&self, function: Function) -> (Interest, Needs) {
        (self.interest(function), self.needs())
    }

    fn around(&self, call: &mut Call, rest: &[&dyn Stage], route: &Route, forward: Forward) {
        let mut state = O::State::default();
        catch_panic(|| self.before(call, &mut state));
        route.go_on(call, rest, forward);
        catch_panic(|| self.after(call, &mut state));
    }

    fn after_failure(&self, call: &mut Call) {
        catch_panic(|| self.after(call, &mut O::State::default()));
    }

    fn tell(&self, news: News) {
        catch_panic(|| match news {
            News::Event(platform, event) => self.on_event(platform, event),
            News::Start(drivers) => self.on_start(drivers),
            News::Fork => self.on_fork(),
            News::End(end) => self.on_end(end),
        });
    }
}

/// The observers of one function.
pub struct Route {
    plan: Plan,
    needs: Needs,
    calls: Vec<&'static dyn Stage>,
    always: Vec<&'static dyn Stage>,
    failures: Vec<&'static dyn Stage>,
}

impl Route {
    fn new(function: Function, observers: &[&'static dyn Stage]) -> Self {
        let with = |wanted: &[Interest]| {
            observers
                .iter()
                .copied()
                .filter(|stage| wanted.contains(&stage.describe(function).0))
                .collect::<Vec<_>>()
        };
        let calls = with(&[Interest::Calls, Interest::Always]);
        let needs = Needs {
            times: calls.iter().any(|stage| stage.describe(function).1.times),
            origins: observers.iter().any(|stage| stage.describe(function).1.origins),
            order: observers.iter().any(|stage| stage.describe(function).1.order),
        };
        Self {
            plan: Plan::new(function),
            needs,
            calls,
            always: with(&[Interest::Always]),
            failures: with(&[Interest::Failures]),
        }
    }

    /// # Safety
    /// As for `call`.
    #[inline(always)]
    unsafe fn take(
        &'static self,
        function: Function,
        args: &Args,
        thread: &Thread,
        forward: Forward,
    ) -> usize {
        let _level = thread.descend();
        // SAFETY: the caller's promise.
        let mut call = unsafe { Call::new(function, &self.plan, args, thread) };
        let has_stopped = has_stopped();
        self.go_on(&mut call, if has_stopped { &self.always } else { &self.calls }, forward);
        if call.has_failed() && !has_stopped {
            self.failures.iter().for_each(|stage| stage.after_failure(&mut call));
        }
        call.finish();
        call.result
    }

    #[inline]
    fn go_on(&self, call: &mut Call, stages: &[&dyn Stage], forward: Forward) {
        match stages.split_first() {
            Some((stage, rest)) => stage.around(call, rest, self, forward),
            None => self.reach_driver(call, forward),
        }
    }

    fn reach_driver(&self, call: &mut Call, forward: Forward) {
        let mut pending = tracking::Pending::default();
        catch_panic(|| tracking::before(call, &mut pending));
        self.plan.effect.map(|effect| catch_panic(|| memory::before(call, effect, self.needs)));
        let clock = self.needs.order.then(|| catch_panic(|| order::before(call)).flatten());
        let now = |thread: &Thread| if self.needs.times { thread.clock.now() } else { 0 };
        let start = now(call.thread);
        call.make(forward);
        call.time = (start, now(call.thread));
        catch_panic(|| tracking::after(call, &mut pending, self.needs));
        self.plan.effect.map(|effect| catch_panic(|| memory::after(call, effect, self.needs)));
        if let Some(clock) = clock {
            catch_panic(|| order::after(call, clock));
        }
    }
}

/// Whether memory has run out, which is said once.
#[inline]
pub fn has_stopped() -> bool {
    let has_stopped = allocator::has_run_out();
    if has_stopped {
        say_stopped();
    }
    has_stopped
}

#[cold]
fn say_stopped() {
    static HAS_SAID: AtomicBool = AtomicBool::new(false);
    if !HAS_SAID.swap(true, Relaxed) {
        log::say("memory has run out; the program goes on unobserved");
    }
}

pub struct Pipeline {
    observers: Vec<&'static dyn Stage>,
    routes: Vec<Route>,
    generation: AtomicU32,
}

static PIPELINE: Published<Pipeline> = Published::none();

static MUST_FAIL: AtomicBool = AtomicBool::new(false);

/// For `Observer::on_end`: turns an exit status of 0 into 1, once every observer has had its say.
pub fn fail_process() {
    MUST_FAIL.store(true, Relaxed);
}

/// Switches these observers on. The first is the nearest to the program.
pub fn start(observers: Vec<&'static dyn Stage>) {
    if observers.is_empty() {
        return;
    }
    allocator::set_reserve_aside();
    fork::watch();
    thread::prepare();
    sys::clock::start();
    let routes = Function::ALL.iter().map(|function| Route::new(*function, &observers)).collect();
    PIPELINE.set(Some(keep(Pipeline { observers, routes, generation: AtomicU32::new(fork::FIRST) })));
    sys::exit::last(|status| {
        tell(News::End(End::Exit));
        // Only the low byte of a status leaves the process.
        if MUST_FAIL.load(Relaxed) && status as u8 == 0 {
            sys::exit::with_status(1);
        }
    });
    static ON_SIGNAL: sys::signals::Hook = |is_crash, is_abort, is_final| {
        allocator::for_handler(|| tell(News::End(End::Signal { is_crash, is_abort, is_final })))
    };
    sys::signals::HOOK.set(Some(&ON_SIGNAL));
}

/// The pipeline, if any observer is on.
#[inline]
pub fn current() -> Option<&'static Pipeline> {
    let pipeline = PIPELINE.get()?;
    let generation = fork::generation();
    if pipeline.generation.load(Relaxed) != generation
        && pipeline.generation.swap(generation, Relaxed) != generation
    {
        tell(News::Fork);
    }
    Some(pipeline)
}

/// The nearest to the program hears last, so a trace is closed after all else has been said.
#[inline(never)]
pub fn tell(news: News) {
    current().iter().flat_map(|pipeline| &pipeline.observers).rev().for_each(|stage| stage.tell(news));
}

/// Tells every observer. `platform` is the one that the event is about.
pub fn publish(platform: Option<&'static Platform>, event: &Event) {
    tell(News::Event(platform, event));
}

impl Pipeline {
    /// Lets the observers see a call, which `forward` makes.
    ///
    /// # Safety
    /// `args` are a program's arguments to `function`.
    #[inline(always)]
    pub unsafe fn call(&'static self, function: Function, args: &Args, forward: Forward) -> usize {
        // SAFETY: the caller's promise.
        Thread::with(|thread| unsafe { self.routes[function as usize].take(function, args, thread, forward) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{Param, constants::*};
    use crate::observe::changes::{Answer, Replacement};
    use std::cell::RefCell;

    struct Doing(fn(&mut Call));

    impl Observer for Doing {
        type State = ();

        fn interest(&self, _: Function) -> Interest {
            Interest::Calls
        }

        fn before(&self, call: &mut Call, _: &mut ()) {
            self.0(call)
        }

        fn after(&self, call: &mut Call, _: &mut ()) {
            self.0(call)
        }
    }

    /// What the program gets, and the arguments of each call that reaches the driver.
    fn outcome(observer: fn(&mut Call), function: Function, args: &Args) -> (i32, Vec<Vec<u64>>) {
        let (route, seen) = (keep(Route::new(function, &[keep(Doing(observer))])), RefCell::new(Vec::new()));
        let forward = |args: &Args| {
            seen.borrow_mut().push(args.to_vec());
            7
        };
        // SAFETY: every pointer is NULL.
        (Thread::with(|thread| unsafe { route.take(function, args, thread, &forward) }) as i32, seen.take())
    }

    #[test]
    fn a_fault_in_an_observer_neither_loses_nor_repeats_the_call() {
        assert_eq!(outcome(|call| _ = call.words()[9], Function::clFinish, &[0]), (7, vec![vec![0]]));
    }

    #[test]
    fn an_observer_can_answer_or_change_an_argument_but_not_a_length() {
        assert_eq!(
            outcome(|call| call.answer(Answer::Status(CL_INVALID_VALUE)), Function::clFinish, &[0]),
            (CL_INVALID_VALUE, vec![])
        );
        let change = |call: &mut Call| {
            [Param::offset, Param::size]
                .into_iter()
                .for_each(|param| _ = call.replace(param, Replacement::Number(5)))
        };
        assert_eq!(outcome(change, Function::clEnqueueReadBuffer, &[0; 9]).1, [[0, 0, 0, 5, 0, 0, 0, 0, 0]]);
    }
}
