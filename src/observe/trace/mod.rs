//! `CLMUX_TRACE`: a record of each call.
//!
//! `values` and `arguments` decode, `layout` lays a record out for a view, and `sink` gets it to the user.

mod arguments;
mod crash;
mod device;
mod filter;
mod layout;
mod line;
mod notes;
mod profiling;
mod sink;
mod summary;
mod threads;
mod timeline;
mod values;

pub use summary::Stopwatch;

use super::call::Call;
use crate::api::Function;
use crate::driver::{DRIVERS, Driver, Platform};
use crate::text::Snippet;
use crate::{log, settings, sys};
use layout::{Head, Layout};
use line::{Line, Seam};
use profiling::Spare;
use sink::{Sink, Ticket};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use threads::{Lane, Thread};

#[derive(Clone, Copy, PartialEq, Eq)]
enum View {
    Calls,
    Errors,
    Summary,
    Json,
    Timeline,
}

impl View {
    fn chosen() -> Option<Self> {
        let view = log::choice(&settings::CLMUX_TRACE, |word| match word {
            "calls" => Some(Some(Self::Calls)),
            "errors" => Some(Some(Self::Errors)),
            "summary" => Some(Some(Self::Summary)),
            "json" => Some(Some(Self::Json)),
            "timeline" => Some(Some(Self::Timeline)),
            _ => settings::switch(word).map(|is_on| is_on.then_some(Self::Calls)),
        });
        view.unwrap_or_else(|| (log::debug_bits() & 4 != 0).then_some(Self::Calls))
    }
}

/// What is prepared for each function.
struct Prepared {
    name: Snippet<64>,
    keys: arguments::Keys,
    moves: summary::Moves,
}

pub struct Tracer {
    view: View,
    layout: Layout,
    pub filter: filter::Filter,
    functions: Vec<Prepared>,
    sink: Sink,
    device: Option<device::DeviceTime>,
    /// When the trace began, on the monotonic clock.
    epoch: u64,
    has_named_process: AtomicBool,
}

/// What the tracer keeps about one call. It is filled in place: moving it costs as much as a summary.
#[derive(Default)]
pub struct Flight {
    spare: Spare,
    /// Unset if the call is not traced.
    on: Option<(&'static Thread, &'static Lane)>,
    /// When the driver got the call, and gave it back.
    start: u64,
    end: u64,
    /// The record, if the view has one.
    line: Option<Box<Line>>,
    depth: usize,
    inputs_end: Seam,
    ticket: Option<Ticket>,
    is_offered: bool,
}

impl Flight {
    #[inline(always)]
    pub fn stop_clock(&mut self) {
        if let Some((thread, _)) = self.on {
            self.end = thread.clock.now();
        }
    }

    #[inline(always)]
    fn withdraw(&mut self) {
        if let (true, Some((thread, _))) = (std::mem::take(&mut self.is_offered), self.on) {
            thread.slots[self.depth].withdraw();
        }
    }
}

/// This also runs when an exception from a callback passes through the call.
impl Drop for Flight {
    #[inline(always)]
    fn drop(&mut self) {
        self.withdraw();
        if let (Some(line), Some((thread, _))) = (self.line.take(), self.on) {
            thread.depth.set(self.depth);
            thread.keep_line(self.depth, line);
        }
    }
}

impl Tracer {
    pub fn new() -> Option<Self> {
        let times_device = log::choice(&settings::CLMUX_TRACE_DEVICE, settings::switch) == Some(true);
        let view = View::chosen()?;
        let sink = Sink::open(view)?;
        let layout = match view {
            View::Json => Layout::Json,
            View::Timeline => Layout::Timeline,
            _ => Layout::Text {
                has_colour: sink.is_terminal()
                    && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
            },
        };
        let prepare = |function: &Function| Prepared {
            name: layout.name(function.name()),
            keys: arguments::keys(*function, layout.is_json()),
            moves: summary::Moves::of(*function),
        };
        sys::clock::start();
        let tracer = Self {
            view,
            layout,
            filter: filter::Filter::new(),
            functions: Function::ALL.iter().map(prepare).collect(),
            sink,
            device: (times_device && view != View::Errors).then(device::DeviceTime::new),
            epoch: sys::clock::monotonic(),
            has_named_process: AtomicBool::new(false),
        };
        // A timeline's first record is written before any other thread can add one.
        tracer.thread();
        Some(tracer)
    }

    pub fn needs_to_precede(&self, function: Function) -> bool {
        self.device.is_some()
            || (!matches!(self.view, View::Errors | View::Summary) && self.filter.has_function(function))
    }

    pub fn is_summary(&self) -> bool {
        self.view == View::Summary
    }

    #[inline(always)]
    fn thread(&self) -> &'static Thread {
        Thread::current(|thread| self.introduce(thread))
    }

    #[cold]
    fn introduce(&self, thread: &Thread) {
        thread.ids.set(self.layout.ids(sys::process_id(), thread.id.get()));
        if self.view == View::Timeline {
            if !self.has_named_process.swap(true, Relaxed) {
                let _cancel = sys::Uncancellable::new();
                self.name_track(
                    "process_name",
                    sys::process_id(),
                    std::fs::read("/proc/self/comm").unwrap_or_default().trim_ascii_end(),
                );
            }
            self.name_track("thread_name", thread.id.get(), &sys::thread_name());
        }
    }

    #[inline(always)]
    fn lane(&self, thread: &Thread, platform: Option<&'static Platform>) -> &'static Lane {
        let driver = platform.map(|platform| platform.driver);
        let known = thread
            .lanes
            .iter_own()
            .find(|lane| lane.driver.map(std::ptr::from_ref) == driver.map(std::ptr::from_ref));
        known.unwrap_or_else(|| self.new_lane(thread, driver))
    }

    #[cold]
    fn new_lane(&self, thread: &Thread, driver: Option<&'static Driver>) -> &'static Lane {
        let name = driver.map_or(filter::LOADER, |driver| &driver.name);
        let number = DRIVERS.iter().skip_while(|other| other.name != name).count();
        let tallies =
            Function::ALL.iter().filter(|_| self.view == View::Summary).map(|_| Default::default()).collect();
        thread.lanes.push(Lane {
            driver,
            label: self.layout.driver(name, number),
            is_selected: self.filter.has_driver(name),
            tallies,
        })
    }

    #[inline(always)]
    fn head<'a>(&self, name: &'a Snippet<64>, thread: &'a Thread, lane: &'a Lane, start: u64) -> Head<'a> {
        Head { name, thread, lane, start, elapsed: start.saturating_sub(self.epoch) }
    }

    /// Where a call belongs, if it is traced.
    #[inline(always)]
    fn place_of(&self, call: &Call) -> Option<(&'static Thread, &'static Lane)> {
        if !self.filter.has_function(call.function) {
            return None;
        }
        let thread = self.thread();
        let lane = self.lane(thread, call.platform);
        lane.is_selected.then_some((thread, lane))
    }

    pub fn may_adjust(&self, function: Function) -> bool {
        self.device.is_some() || self.listens_in(function)
    }

    fn listens_in(&self, function: Function) -> bool {
        matches!(function, Function::clCreateContext | Function::clCreateContextFromType)
            && self.view != View::Summary
    }

    /// Changes a call where the trace needs that, or gives the status with which to answer it here.
    #[inline(always)]
    pub fn adjust(&self, call: &mut Call, flight: &mut Flight) -> Option<i32> {
        if self.listens_in(call.function) {
            notes::listen_in(call);
        }
        self.device.as_ref()?.before(self, call, &mut flight.spare)
    }

    #[inline(always)]
    pub fn begin(&self, call: &Call, flight: &mut Flight) {
        if self.view != View::Errors && self.take_off(call, flight) {
            flight.start = flight.on.map_or(0, |(thread, _)| thread.clock.now());
        }
    }

    /// Says whether the call is traced, and begins its record if it has one.
    #[inline(always)]
    fn take_off(&self, call: &Call, flight: &mut Flight) -> bool {
        flight.on = self.place_of(call);
        if let Some((thread, lane)) = flight.on.filter(|_| self.view != View::Summary) {
            self.open_record(call, flight, thread, lane);
        }
        flight.on.is_some()
    }

    /// Lays out a record as far as the inputs, and makes sure that it outlives a crash.
    #[inline(never)]
    fn open_record(&self, call: &Call, flight: &mut Flight, thread: &'static Thread, lane: &Lane) {
        flight.depth = thread.depth.replace(thread.depth.get() + 1);
        let line = flight.line.insert(thread.take_line(flight.depth));
        let function = &self.functions[call.function as usize];
        let now = if self.view == View::Timeline { 0 } else { thread.clock.now() };
        self.layout.opening(line, &self.head(&function.name, thread, lane, now), call, &function.keys);
        flight.inputs_end = line.end();
        if matches!(self.view, View::Calls | View::Json) {
            self.layout.in_flight(line);
            let has_outputs = !call.plan.returns_status || function.keys.has_outputs(call);
            self.sink.reserve(line, if has_outputs { 160 } else { 32 }, &mut flight.ticket);
            if let (None, Some(slot)) = (&flight.ticket, thread.slots.get(flight.depth)) {
                self.sink.watch(thread, now);
                // SAFETY: `Flight` withdraws the offer before the line changes or goes.
                unsafe { slot.offer(self.sink.for_stream(line)) };
                flight.is_offered = true;
            }
        }
    }

    #[inline(never)]
    fn close_record(&self, call: &Call, flight: &mut Flight) {
        flight.withdraw();
        let Some(line) = &mut flight.line else { return };
        if self.view != View::Timeline {
            line.rewind(flight.inputs_end);
        }
        let time = (self.view != View::Errors).then_some((flight.start, flight.end - flight.start));
        self.layout.outcome(line, call, &self.functions[call.function as usize].keys, time);
        self.sink.complete(line, flight.ticket.as_ref(), flight.inputs_end.at);
        if call.has_failed() {
            self.explain(call);
        }
    }

    #[inline(always)]
    pub fn finish(&self, is_special: bool, call: &Call, flight: &mut Flight) {
        if is_special && let Some(device) = &self.device {
            device.after(self, call, &flight.spare, flight.on.map(|_| (flight.start, flight.end)));
        }
        match (self.view, flight.on) {
            (View::Summary, Some((_, lane))) => {
                let index = call.function as usize;
                lane.tallies[index].count(
                    flight.end - flight.start,
                    call.has_failed(),
                    self.functions[index].moves.bytes(call.args, call.has_failed()),
                );
            }
            (View::Errors, _) if call.has_failed() && self.take_off(call, flight) => {
                self.close_record(call, flight)
            }
            (_, Some(_)) => self.close_record(call, flight),
            (_, None) => {}
        }
    }

    pub fn before_fork(&self) {
        self.sink.before_fork();
    }

    /// # Safety
    /// This is a forked child that has not yet left `fork`.
    pub unsafe fn in_child(&self) {
        Thread::in_child();
        self.has_named_process.store(false, Relaxed);
        // SAFETY: the caller's promise: no other thread exists, and no guard is held across a driver's `fork`.
        unsafe {
            self.sink.in_child();
            self.device.as_ref().inspect(|device| device.in_child());
        }
    }

    pub fn at_exit(&self) {
        // A driver may have called `exit`.
        crash::report();
        if self.view == View::Summary {
            let device = self.device.as_ref().map(device::DeviceTime::take_totals).unwrap_or_default();
            let tables = [("calls", "function", summary::calls()), ("device time", "command", device)];
            let tables = tables
                .iter()
                .filter(|table| !table.2.is_empty())
                .flat_map(|(title, what, rows)| summary::table(title, what, rows));
            let mut line = Line::default();
            tables.for_each(|text| line.push(["\n", &text].concat()));
            if !line.bytes().is_empty() {
                self.sink.append(&mut line);
            }
        }
        self.sink.close();
    }
}
