//! Watching changes nothing: bad arguments, fork handlers, constructors, small stacks and a lack of memory.

use crate::support::*;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// The machine under each view and under the checks.
fn watched(machine: &Machine) -> impl Iterator<Item = Machine> {
    VIEWS.into_iter().map(|view| machine.tracing(view)).chain([machine.with("CLMUX_CHECK", "1")])
}

/// The end of some memory, which an unreadable page follows.
fn end_of_memory(size: usize) -> usize {
    // SAFETY: this makes a new mapping, and protects its last part.
    unsafe {
        let start = libc::mmap(
            std::ptr::null_mut(),
            size + (64 << 10),
            3,
            libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
            -1,
            0,
        );
        assert_eq!(libc::mprotect(start.add(size), 64 << 10, 0), 0);
        start as usize + size
    }
}

#[test]
fn no_pointer_that_the_driver_would_reject_unread_is_followed() {
    for machine in watched(&Machine::of(&["a"])) {
        let outcome = machine.run(|| {
            let (session, end) = (Session::first(), end_of_memory(64 << 10));
            // SAFETY: these are the mapping's last bytes.
            unsafe { ((end - 16) as *mut [u8; 16]).write([b'x'; 16]) };
            Spy::on("a").unwrap().echo(0x1000);
            let is_routed =
                |function: &Function| !function.is_by_hand() && function.row().result == api::Type::Status;
            for (function, bad) in Function::exported()
                .filter(is_routed)
                .flat_map(|function| [42, end - 16, end].map(|bad| (function, bad)))
            {
                let arguments = session.plain_arguments(function).into_iter().zip(function.row().params);
                let spoil = |(plain, param): (u64, &api::Parameter)| match param.kind {
                    api::Kind::Value(api::Type::Handle(_)) => plain,
                    api::Kind::Value(api::Type::Uint) => 3,
                    api::Kind::Value(api::Type::Size) => {
                        if bad == 42 {
                            8
                        } else {
                            4096
                        }
                    }
                    _ => bad as u64,
                };
                invoke(function, &arguments.map(spoil).collect::<Vec<_>>());
            }
            say!("alive");
        });
        assert_eq!(outcome.ok().stdout, "alive\n");
    }
}

#[test]
fn every_drivers_extension_functions_are_observed_however_many() {
    let wanted = || {
        Function::ALL
            .iter()
            .filter(|function| function.row().export.is_none() && function.subject().is_some())
            .filter(|function| api::OLDER.iter().all(|row| ![row.older, row.current].contains(function)))
    };
    let machine = Machine::new();
    let mock =
        wanted().fold(Mock::new(), |mock, function| mock.line(&format!("extension {}", function.name())));
    (0..6).for_each(|index| _ = machine.driver(&format!("d{index}"), mock.clone()));
    let trace = machine.trace("summary", || {
        for (platform, function) in
            platforms().into_iter().flat_map(|platform| wanted().map(move |function| (platform, function)))
        {
            let address =
                call!(clGetExtensionFunctionAddressForPlatform(platform, &*c_string(function.name())));
            invoke_at(address, *function, &vec![0; function.row().params.len()]);
        }
    });
    assert!(6 * wanted().count() > 256);
    wanted().for_each(|function| assert_eq!(calls_in_summary(&trace, function.name()), 6, "{function:?}"));
}

#[test]
fn an_older_signature_is_decoded_as_it_is() {
    let version = [
        &(9u32 << 12).to_ne_bytes()[..],
        format!("{:\0<64}", "cl_khr_command_buffer_mutable_dispatch").as_bytes(),
    ]
    .concat();
    let mock = Mock::new()
        .answer(CL_DEVICE_EXTENSIONS_WITH_VERSION, &version)
        .line("extension clUpdateMutableCommandsKHR");
    let trace = Machine::one(mock).trace("calls", || {
        let address = call!(clGetExtensionFunctionAddressForPlatform(0, c"clUpdateMutableCommandsKHR"));
        invoke_at(address, Function::clUpdateMutableCommandsKHR, &[0, 0x1234, 300, 77]);
    });
    assert_has(
        &trace,
        "clUpdateMutableCommandsKHR(command_buffer=NULL, configs=0x1234) = CL_INVALID_COMMAND_BUFFER_KHR",
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
fn an_extension_function_reads_nothing_above_its_arguments() {
    static FUNCTION: AtomicUsize = AtomicUsize::new(0);
    let trace = Machine::one(Mock::new().line("extension clFinalizeCommandBufferKHR")).trace("errors", || {
        FUNCTION.store(call!(clGetExtensionFunctionAddressForPlatform(0, c"clFinalizeCommandBufferKHR")), Relaxed);
        // SAFETY: the function takes one argument, and the stack is a new mapping. It is called with nothing above its return address.
        unsafe {
            std::arch::asm!("mov r12, rsp", "mov rsp, {top}", "call {function}", "mov rsp, r12", top = in(reg) end_of_memory(1 << 20),
                function = in(reg) FUNCTION.load(Relaxed), in("rdi") 0, out("r12") _, clobber_abi("C"));
        }
    });
    assert_has(&trace, "CL_INVALID_COMMAND_BUFFER_KHR");
}

fn on_fork(before: Option<unsafe extern "C" fn()>, after: Option<unsafe extern "C" fn()>) {
    // SAFETY: the handlers are this program's.
    assert_eq!(unsafe { libc::pthread_atfork(before, after, after) }, 0);
}

#[test]
fn a_programs_fork_handler_may_wait_for_a_thread_that_makes_calls() {
    static IS_TAKEN: AtomicBool = AtomicBool::new(false);
    extern "C" fn take() {
        while IS_TAKEN.swap(true, std::sync::atomic::Ordering::Acquire) {
            std::thread::yield_now();
        }
    }
    extern "C" fn give() {
        IS_TAKEN.store(false, std::sync::atomic::Ordering::Release);
    }
    for machine in watched(&Machine::of(&["a"])) {
        machine
            .run(|| {
                on_fork(Some(take), Some(give));
                let (session, is_over) = (Session::first(), AtomicBool::new(false));
                std::thread::scope(|scope| {
                    scope.spawn(|| {
                        while !is_over.load(Relaxed) {
                            take();
                            std::thread::sleep(std::time::Duration::from_micros(100));
                            create!(clCreateBuffer(session.context, 0, 8, 0)).unwrap();
                            give();
                            std::thread::sleep(std::time::Duration::from_micros(100));
                        }
                    });
                    (0..20).for_each(|_| assert!(wait(spawn(|| {})).success()));
                    is_over.store(true, Relaxed);
                });
            })
            .ok();
    }
}

#[test]
fn a_programs_fork_handler_may_make_a_call() {
    static QUEUE: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn flush() {
        must!(clFlush(QUEUE.load(Relaxed)));
    }
    let trace = Machine::of(&["a"]).trace("json", || {
        on_fork(Some(flush), Some(flush));
        QUEUE.store(Session::first().queue, Relaxed);
        assert!(wait(spawn(|| flush())).success());
    });
    let records = json_lines(&trace);
    let flushes = records_of(&records, "clFlush");
    let in_parent = flushes.iter().filter(|record| record["pid"] == records[0]["pid"]).count();
    assert_eq!((flushes.len(), in_parent), (4, 2));
}

#[test]
fn a_constructor_may_wait_for_a_thread_that_makes_calls() {
    // Of so many tables on the heap, some lie in two pages.
    let machine = Machine::one(Mock::bare().line("platform").line("tables each").line("device"));
    let plugin = machine.compile("waiting-plugin.c", "libwaiting.so", &["-shared", "-fPIC"]);
    for machine in watched(&machine) {
        let outcome = machine.run(|| {
            Session::first().release();
            assert_ne!(open_library(&plugin, 0), 0);
        });
        assert_eq!(outcome.ok().stdout, "joined\n");
    }
}

#[test]
fn when_memory_runs_out_observing_stops_with_one_message() {
    // The driver makes no object, so that only the observers need memory: each new address is a new name.
    let machine = Machine::one(Mock::new().line("work inert"));
    for machine in [machine.tracing("summary"), machine.with("CLMUX_CHECK", "strict")] {
        let outcome = machine.run(|| {
            // SAFETY: a platform starts with its table.
            let objects = vec![[unsafe { *(platforms()[0] as *const usize) }, 0]; 600_000];
            let pages: u64 = std::fs::read_to_string("/proc/self/statm")
                .unwrap()
                .split(' ')
                .next()
                .unwrap()
                .parse()
                .unwrap();
            let limit =
                libc::rlimit { rlim_cur: (pages * 4096 + (8 << 20)) as _, rlim_max: libc::RLIM_INFINITY };
            // SAFETY: the limit is valid.
            unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) };
            objects.iter().for_each(|object| must!(clRetainEvent(object)));
        });
        assert_eq!(outcome.ok().stderr, "clmux: memory has run out; the program goes on unobserved\n");
    }
}
