//! `CLMUX_RECORD`: keeps every call, with what is needed to make it again.
//!
//! | Module | Job |
//! |---|---|
//! | `file`, `lane`, `blocks` | The file, one thread's chunks of it, and the data |
//! | `writer` | A call's two records |
//! | `transfers`, `shared`, `programs` | What goes with a call: the host's data, shared memory and headers |
//! | `gaps` | What cannot be followed |

mod blocks;
mod file;
mod gaps;
mod lane;
mod programs;
mod shared;
mod transfers;
mod writer;

use crate::api::{Arguments, Function};
use crate::driver::Platform;
use crate::observe::host::Rows;
use crate::observe::thread::{PerThread, Thread};
use crate::observe::{Call, End, Event, Interest, Needs, Observer, pipeline};
use crate::sys::{fork, lock::Lock, published::keep};
use crate::{log, settings};
use file::Output;
use transfers::Transfers;
use writer::{Pointers, Writer};

/// What has to be done for a function's calls.
struct Duties {
    pointers: Pointers,
    transfers: bool,
    shared: bool,
    builds: bool,
    programs: bool,
    kernels: bool,
    gap: Option<&'static str>,
    may_have_gap: bool,
}

impl Duties {
    fn new(function: Function, has_data: bool) -> Self {
        use Function::*;
        Self {
            pointers: Pointers::new(function),
            transfers: has_data && transfers::is_relevant(function),
            shared: has_data && shared::is_relevant(function),
            builds: has_data && matches!(function, clBuildProgram | clCompileProgram),
            programs: has_data && matches!(function, clCreateProgramWithSource | clGetProgramInfo),
            kernels: matches!(function, clCreateKernel | clCreateKernelsInProgram | clCloneKernel),
            gap: gaps::of_function(function).filter(|_| has_data),
            may_have_gap: has_data && gaps::may_depend_on_arguments(function),
        }
    }
}

pub struct Recorder {
    output: &'static Output,
    duties: Vec<Duties>,
    writers: PerThread<Lock<Option<Writer>>>,
    transfers: Transfers,
}

impl Recorder {
    pub fn new() -> Option<Self> {
        let pattern = settings::absolute_pattern(settings::CLMUX_RECORD.raw()?.into());
        let has_data = log::choice(&settings::CLMUX_RECORD_DATA, settings::switch) != Some(false);
        let output = keep(Output::open(pattern, has_data)?);
        if settings::CLMUX_BUILD_OPTIONS.raw().is_some() {
            output.mark_gap(gaps::MORE_OPTIONS);
        }
        let duties = Function::ALL.iter().map(|function| Duties::new(*function, output.has_data)).collect();
        Some(Self { output, duties, writers: PerThread::new(), transfers: Transfers::default() })
    }

    #[inline]
    fn write<T>(
        &self,
        thread: &Thread,
        now: u64,
        is_entering: bool,
        work: impl FnOnce(&mut Writer) -> Option<T>,
    ) -> Option<T> {
        if self.output.has_stopped() {
            return None;
        }
        self.writers.of(thread).with(|writer| {
            if writer.as_ref().is_none_or(|writer| writer.generation != fork::generation()) {
                *writer = Writer::new(self.output, now);
            }
            let writer = writer.as_mut()?;
            writer.prepare(thread, now, is_entering)?;
            work(writer)
        })?
    }

    /// Stores the host's data apart from any call, and gives its offset.
    fn store(&self, thread: &Thread, rows: &Rows) -> Option<u64> {
        self.write(thread, thread.clock.now(), true, |writer| writer.store(rows))
    }
}

impl Observer for Recorder {
    /// The shared memory that a command uses.
    type State = shared::Used;

    fn interest(&self, _: Function) -> Interest {
        Interest::Calls
    }

    fn needs(&self) -> Needs {
        Needs { times: true, order: self.output.has_data, ..Needs::default() }
    }

    fn before(&self, call: &mut Call, used: &mut Self::State) {
        let (duties, now, mut parts) = (&self.duties[call.function() as usize], call.entered(), Vec::new());
        // Meeting an object may call its driver, which must not happen under a lock.
        call.subject();
        if duties.transfers {
            self.transfers.before(self, call, &mut parts);
        }
        if duties.shared {
            shared::before(self, call, used, &mut parts);
        }
        if duties.builds {
            programs::add_headers(self, call, &mut parts);
        }
        self.write(call.thread, now, true, |writer| writer.begin(call, &duties.pointers, &mut parts));
    }

    fn after(&self, call: &mut Call, used: &mut Self::State) {
        let (duties, bytes_moved, mut parts) =
            (&self.duties[call.function() as usize], call.bytes_moved(), Vec::new());
        let has_worked = !call.has_failed() && !self.output.has_stopped();
        let deferred = (duties.transfers && has_worked).then(|| self.transfers.after(self, call, &mut parts));
        if duties.shared && has_worked {
            shared::after(self, call, used, &mut parts);
        }
        if duties.programs && has_worked {
            programs::after(call, &mut parts);
        }
        if duties.kernels && has_worked {
            programs::add_parameters(call, &mut parts);
        }
        if has_worked
            && let Some(gap) = duties.gap.or_else(|| duties.may_have_gap.then(|| gaps::of_arguments(call))?)
        {
            self.output.mark_gap(gap);
        }
        self.write(call.thread, call.time.1, false, |writer| {
            writer.end(call, &duties.pointers, bytes_moved, &mut parts)
        });
        deferred.and_then(|deferred| self.transfers.defer(self, call, deferred, &parts));
    }

    fn on_event(&self, platform: Option<&'static Platform>, event: &Event) {
        if matches!(event, Event::Said(note) if note.title == super::programs::EDITED) {
            self.output.mark_gap(gaps::EDITS);
        }
        Thread::with(|thread| match event {
            Event::Progress => self.transfers.settle(self, thread),
            _ => {
                let now = thread.clock.now();
                self.write(thread, now, true, |writer| writer.event(now, platform, event));
            }
        })
    }

    fn on_fork(&self) {
        self.transfers.forget();
        shared::forget();
    }

    fn on_end(&self, end: End) {
        if end == End::Exit && pipeline::has_stopped() {
            self.output.mark_gap(gaps::MEMORY);
        }
    }
}
