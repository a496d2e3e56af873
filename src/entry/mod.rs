//! Where a program comes in: the exports, start-up, and the wiring of all the rest.
//!
//! Every export starts out diverted to `enter`, which runs start-up. `rewire` then opens the fast path for each
//! function that no observer, layer or device selection wants to see.

mod by_address;
mod exports;

use crate::api::{Args, Function, Object};
use crate::driver::{Driver, LOADER, Loader};
use crate::observe::pipeline::{self, News};
use crate::route::{self, entries, fast::cache};
use crate::sys::{self, gate::Gate};
use crate::{discovery, log, observers, registry, settings};
use std::sync::atomic::Ordering::Release;

static CONFIGURED: Gate = Gate::new();
static STARTED: Gate = Gate::new();

/// Reads the settings of the log and the observers. It runs no foreign code, so any call may wait for it.
fn configure() {
    if !sys::is_privileged() {
        settings::trust_environment();
    }
    std::panic::set_hook(Box::new(|panic| {
        let message = format!("internal fault: {}", crate::text::shown(&panic.to_string()));
        if observers::note_fault() { log::say(message) } else { tracing::error!("{message}") }
    }));
    LOADER.set(Some(&Loader { export: exports::export_of, filler: entries::router_of }));
    route::prepare();
    log::start();
    pipeline::start(observers::wanted());
}

/// Start-up runs one way: settings, manifests, drivers, platforms, layers. Then nothing changes.
fn start() {
    let mut history = registry::load();
    pipeline::tell(News::Start(&history.drivers));
    history.layers = route::connect(discovery::layers().candidates);
    // SAFETY: a library's destructor runs once.
    sys::exit::with_libraries(|| unsafe { route::end_layers(rewire) });
    rewire();
    let _ = registry::HISTORY.set(history);
}

/// Points each export at the first thing that wants its calls.
fn rewire() {
    for function in Function::exported() {
        let entry =
            if pipeline::current().is_some() { exports::enter_of(function) } else { route::below(function) };
        exports::ENTRIES[function as usize].store(entry as *mut (), Release);
        cache::of(function).divert(entry != entries::inner_of(function));
    }
}

/// Whether a call needs the platforms. One on an object never waits for start-up: it may come from a driver's thread,
/// for which start-up is itself waiting.
fn needs_platforms(function: Function, args: &Args) -> bool {
    let is_on_default = function.subject() == Some(Object::Platform) && args[0] == 0;
    is_on_default || (function.is_by_hand() && function != Function::clWaitForEvents)
}

#[cold]
fn start_if_needed(function: Function, args: &Args) {
    if needs_platforms(function, args) {
        // A driver may wait for a thread of its own that asks for the platforms.
        STARTED.pass(start, Driver::is_on_stack);
    }
}

/// Where a diverted call goes until start-up has finished, and afterwards if there are observers.
///
/// # Safety
/// `args` are a program's arguments to `function`.
#[inline(never)]
unsafe fn enter(function: Function, args: &Args) -> usize {
    CONFIGURED.pass(configure, || false);
    // The observers need to know the default platform. The usual first call starts the loader inside its own record.
    if !STARTED.is_done() && function != Function::clGetPlatformIDs {
        start_if_needed(function, args);
    }
    // SAFETY: the caller's promise, which the observers keep. A look-up that finds something had a C string as its name.
    unsafe {
        let forward = |args: &Args| {
            if !STARTED.is_done() {
                start_if_needed(function, args);
            }
            function.invoke(route::below(function), args)
        };
        let Some(pipeline) = pipeline::current() else { return forward(args) };
        match function {
            Function::clGetExtensionFunctionAddress | Function::clGetExtensionFunctionAddressForPlatform => {
                pipeline.call(function, args, &|args| match (forward(args), args) {
                    (address @ 1.., [platform @ .., name]) => {
                        let name = std::ffi::CStr::from_ptr(*name as *const _).to_bytes();
                        sys::catch_panic(|| {
                            by_address::wrap(name, address, platform.first().map(|handle| *handle as usize))
                        })
                        .unwrap_or(address)
                    }
                    _ => 0,
                })
            }
            _ => pipeline.call(function, args, &forward),
        }
    }
}
