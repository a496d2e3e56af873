//! `CLMUX_CHECK=deep`: writes outside a buffer or SVM, reads of what nothing has written, and faults on the device.
//!
//! | Module | Job |
//! |---|---|
//! | `tools` | What we keep in each of the program's contexts |
//! | `buffers`, `svm` | Give the program padded memory, and hide that |
//! | `jobs` | Says which guards a command could change |
//! | `scans` | Looks at those guards after the command, and reports later |
//! | `faults` | Runs the first launch from each place alone |
//! | `unwritten` | Follows which bytes have been written |

mod buffers;
mod faults;
mod jobs;
mod scans;
mod svm;
mod tools;
mod unwritten;

pub use buffers::is_padded;

use super::accesses::{self, Access, Mode};
use crate::api::{Arguments, Function, Param, constants::*};
use crate::observe::{Call, End, Interest, Needs, Observer, model};

pub struct Memory {
    /// Whether to name the launches that may be behind a fault, since no trace does.
    pub names_suspects: bool,
}

#[derive(Default)]
pub struct State {
    _freed: Option<Vec<std::sync::Arc<crate::observe::padded::Padded>>>,
    scan: Option<jobs::Job>,
    unwritten: Vec<unwritten::Remark>,
    trial: Option<faults::Trial>,
    buffer: Option<buffers::Guarded>,
}

fn is_launch(call: &Call) -> bool {
    matches!(call.function(), Function::clEnqueueNDRangeKernel | Function::clEnqueueTask)
}

/// Those that may write, and then those that only read.
fn writes_first(accesses: &[Access]) -> impl Iterator<Item = &Access> {
    let in_mode = move |is_read| accesses.iter().filter(move |access| (access.mode == Mode::Read) == is_read);
    in_mode(false).chain(in_mode(true))
}

fn is_out_of_order(call: &Call) -> bool {
    let ask = |queue: model::Known| {
        queue.with(|entry| matches!(&entry.state, model::State::Queue(queue) if queue.is_out_of_order))
    };
    call.subject().and_then(ask) == Some(true)
}

fn asks_for(call: &Call, name: u32) -> bool {
    call.get(Param::param_name) == Some(name.into())
}

impl Observer for Memory {
    type State = State;

    fn interest(&self, function: Function) -> Interest {
        use Function::*;
        match function {
            clGetMemObjectInfo | clGetContextInfo | clGetCommandQueueInfo | clCreateSubBuffer => {
                Interest::Always
            }
            clSVMFree | clEnqueueSVMFree | clReleaseCommandQueue => Interest::Always,
            clSetKernelArg | clRetainMemObject | clReleaseMemObject => Interest::None,
            _ => Interest::Calls,
        }
    }

    fn needs(&self) -> Needs {
        Needs { origins: true, order: true, ..Needs::default() }
    }

    fn before(&self, call: &mut Call, state: &mut State) {
        use Function::*;
        match call.function() {
            _ if call.is_answered() => {}
            clCreateBuffer | clCreateBufferWithProperties => {
                svm::bound_buffer(call);
                state.buffer = buffers::create(call);
            }
            clCreateSubBuffer => _ = buffers::rebase(call),
            clSVMAlloc => _ = svm::allocate(call),
            clSVMFree | clEnqueueSVMFree => {
                scans::catch_up(call, None);
                state._freed = svm::free(call);
            }
            clReleaseCommandQueue => _ = scans::release_queue(call),
            clGetCommandQueueInfo if asks_for(call, CL_QUEUE_REFERENCE_COUNT) => _ = scans::leave(call),
            clGetContextInfo if asks_for(call, CL_CONTEXT_REFERENCE_COUNT) => _ = scans::leave(call),
            clSetUserEventStatus => faults::note_status(call),
            _ => {
                let accesses = accesses::of(call);
                state.unwritten = unwritten::follow(call, &accesses);
                state.scan = jobs::prepare(call, &accesses);
                scans::catch_up(call, state.scan.as_ref());
                state.trial = is_launch(call).then(|| faults::begin(call)).flatten();
            }
        }
    }

    fn after(&self, call: &mut Call, state: &mut State) {
        use Function::*;
        if call.has_failed() {
            buffers::excuse_image(call);
            self.names_suspects.then(|| faults::report_late_error(call));
            return;
        }
        unwritten::report(call, &state.unwritten);
        state.scan.take().map(|job| scans::follow(call, job));
        state.trial.take().map(|trial| trial.end(call));
        match call.function() {
            clCreateBuffer | clCreateBufferWithProperties => {
                buffers::enter(call, state.buffer.take());
                unwritten::enter(call);
            }
            clCreateSubBuffer => _ = buffers::tie(call),
            clGetMemObjectInfo if asks_for(call, CL_MEM_USES_SVM_POINTER) => _ = svm::disguise_buffer(call),
            clGetMemObjectInfo => _ = buffers::disguise(call),
            clGetContextInfo if asks_for(call, CL_CONTEXT_REFERENCE_COUNT) => {
                _ = tools::hide_references(call)
            }
            clEnqueueSVMFree => svm::forget(call),
            function if matches!(function, clFinish | clWaitForEvents) || call.is_blocking() => {
                scans::after_wait(call)
            }
            _ => {}
        }
    }

    fn on_fork(&self) {
        scans::forget();
    }

    fn on_end(&self, end: End) {
        if matches!(end, End::Signal { is_crash: true, is_abort: false, .. }) {
            faults::report_crash(self.names_suspects);
        }
    }
}
