//! Every call reaches the right driver.

use crate::support::api::{Kind, Object, Type};
use crate::support::*;

/// Calls each function on each driver twice, once through the router and once through the fast path.
fn every_argument_arrives(machine: &Machine, names: &[&str]) {
    machine
        .run(|| {
            let sessions = Session::all();
            assert_eq!(
                sessions.iter().map(|session| platform_name(session.platform)).collect::<Vec<_>>(),
                names
            );
            let base = |driver: usize| 0x1000 * (driver + 1);
            let spies: Vec<_> = names.iter().map(|name| Spy::on(name).unwrap()).collect();
            spies.iter().enumerate().for_each(|(driver, spy)| spy.echo(base(driver)));
            let answered_by_loader = [
                Function::clGetPlatformIDs,
                Function::clUnloadCompiler,
                Function::clGetExtensionFunctionAddress,
            ];
            for function in Function::exported().filter(|function| !answered_by_loader.contains(function)) {
                for (round, driver) in
                    (0..2).flat_map(|round| (0..names.len()).map(move |driver| (round, driver)))
                {
                    let session = &sessions[driver];
                    let count = function.row().params.len();
                    let mut args: Vec<u64> = (0..count)
                        .map(|at| 0x1122_3344_0000_0000 + (round << 16) + ((driver as u64) << 8) + at as u64)
                        .collect();
                    let properties = naming(session.platform);
                    match function {
                        Function::clCreateContext => {
                            args[..3].copy_from_slice(&[(&properties).word(), 1, (&session.device).word()])
                        }
                        Function::clCreateContextFromType | Function::clGetGLContextInfoKHR => {
                            args[0] = (&properties).word()
                        }
                        Function::clWaitForEvents => args[1] = (&session.buffer).word(),
                        Function::clGetExtensionFunctionAddressForPlatform => {
                            args = vec![session.platform as u64, c"clAny".word()]
                        }
                        _ => args[0] = session.buffer as u64,
                    }
                    if function == Function::clWaitForEvents {
                        args[0] = 3;
                    }
                    assert_eq!(invoke(function, &args), base(driver) + function.slot(), "{function:?}");
                    assert_eq!(spies[driver].arguments(count), as_passed(function, &args), "{function:?}");
                }
            }
        })
        .ok();
}

#[test]
fn every_function_reaches_each_kind_of_driver() {
    let machine = Machine::of(&["a", "b"]);
    machine.driver("c", Mock::new().line("icd2"));
    machine.driver("d", Mock::new().line("tables each"));
    every_argument_arrives(&machine, &["a", "b", "c", "d"]);
}

#[test]
fn every_function_reaches_more_drivers_than_the_cache_holds() {
    let names: Vec<String> = (10..28).map(|number| format!("d{number}")).collect();
    let names: Vec<&str> = names.iter().map(String::as_str).collect();
    every_argument_arrives(&Machine::of(&names), &names);
}

#[test]
fn every_function_passes_through_a_layer() {
    let machine = Machine::of(&["a"]);
    machine.driver("b", Mock::new().line("icd2"));
    every_argument_arrives(&machine.with("OPENCL_LAYERS", machine.mock("layer", Mock::bare())), &["a", "b"]);
}

#[test]
fn a_traced_call_keeps_every_word_of_its_arguments() {
    for view in VIEWS {
        Machine::of(&["a"])
            .with("CLMUX_TRACE", view)
            .run(|| {
                let (session, spy) = (Session::first(), Spy::on("a").unwrap());
                spy.echo(0x1000);
                let is_routed =
                    |function: &Function| !function.is_by_hand() && function.row().result == Type::Status;
                for function in Function::exported().filter(is_routed) {
                    // The tracer follows pointers, so only plain values can be arbitrary.
                    let arbitrary = |(at, param): (usize, &api::Parameter)| match param.kind {
                        Kind::Value(Type::Handle(_)) => session.buffer as u64,
                        Kind::Value(value) if value != Type::String => 0x1122_3344_5566_7700 + at as u64,
                        _ => 0,
                    };
                    let args: Vec<u64> = function.row().params.iter().enumerate().map(arbitrary).collect();
                    let before = spy.count(function);
                    assert_eq!(invoke(function, &args), 0x1000 + function.slot(), "{function:?}");
                    assert_eq!(
                        (spy.arguments(args.len()), spy.count(function)),
                        (as_passed(function, &args), before + 1),
                        "{function:?}"
                    );
                }
            })
            .ok();
    }
}

#[test]
fn the_loader_answers_the_calls_that_name_no_driver() {
    let names = ["a", "b", "c", "d", "e", "f", "g", "h", "i"];
    Machine::of(&names)
        .run(|| {
            must!(clUnloadCompiler());
            for capacity in 1..=10 {
                let (mut list, mut count) = ([7usize; 11], 0u32);
                must!(clGetPlatformIDs(capacity, &mut list, &mut count));
                let (given, rest) = list.split_at(capacity.min(names.len()));
                assert_eq!(
                    given.iter().copied().map(platform_name).collect::<Vec<_>>(),
                    names[..given.len()]
                );
                assert_eq!((count, rest), (9, &[7; 11][given.len()..]));
            }
        })
        .ok();
}

#[test]
fn a_null_handle_gives_its_types_error() {
    let errors = [
        (Object::Device, -33),
        (Object::Context, -34),
        (Object::Queue, -36),
        (Object::Mem, -38),
        (Object::Sampler, -41),
        (Object::Program, -44),
        (Object::Kernel, -48),
        (Object::Event, -58),
    ];
    Machine::of(&["a"])
        .run(|| {
            // Both before start-up and after it.
            for _ in 0..2 {
                for (object, error) in errors {
                    for function in Function::exported().filter(|function| function.subject() == Some(object))
                    {
                        let (mut args, mut errcode) = (vec![0; function.row().params.len()], 0i32);
                        if let Some(at) = function.errcode() {
                            assert_eq!(invoke(function, &args), 0, "{function:?}");
                            args[at] = (&mut errcode).word();
                        }
                        let result = invoke(function, &args);
                        match function.row().result {
                            Type::Status => assert_eq!(result as i32, error, "{function:?}"),
                            _ => assert_eq!(
                                (result, errcode),
                                (0, function.errcode().map_or(0, |_| error)),
                                "{function:?}"
                            ),
                        }
                    }
                }
                assert_eq!(status!(clWaitForEvents(0, &0usize)), CL_INVALID_VALUE);
                assert_eq!(status!(clWaitForEvents(1, 0)), CL_INVALID_VALUE);
                assert_eq!(status!(clWaitForEvents(1, &0usize)), CL_INVALID_EVENT);
                assert_eq!(create!(clCreateContext(0, 0, 0, 0, 0)), Err(CL_INVALID_VALUE));
                assert_eq!(create!(clCreateContext(0, 1, &0usize, 0, 0)), Err(CL_INVALID_DEVICE));
            }
        })
        .ok();
    assert!(Function::exported().all(|function| function.is_by_hand()
        || matches!(function.row().params[0].kind, Kind::Value(Type::Handle(_)))));
}

#[test]
fn null_and_silent_properties_mean_the_default_platform() {
    let machine = Machine::one(Mock::new().line("refuses-default"));
    machine.driver("b", Mock::bare().platform("b1").cpu("b1 cpu").platform("b2").cpu("b2 cpu"));
    for (position, platform, device) in
        [("", "a", "a device 0"), ("1", "b1", "b1 cpu"), (" 2 ", "b2", "b2 cpu")]
    {
        machine
            .with("OCL_ICD_DEFAULT_PLATFORM", position)
            .run(|| {
                assert_eq!(platform_name(0), platform);
                assert_eq!(device_name(devices(0, CL_DEVICE_TYPE_ALL).unwrap()[0]), device);
                for properties in
                    [0, (&[0usize]).word(), (&[CL_CONTEXT_INTEROP_USER_SYNC as usize, 1, 0]).word()]
                {
                    let context =
                        create!(clCreateContextFromType(properties, CL_DEVICE_TYPE_CPU, 0, 0)).unwrap();
                    assert_eq!(device_name(context_devices(context)[0]), device);
                }
            })
            .ok();
    }
}

#[test]
fn an_unknown_platform_or_default_is_invalid() {
    let machine = Machine::of(&["a"]);
    for position in ["1", "-1", "x"] {
        machine
            .with("OCL_ICD_DEFAULT_PLATFORM", position)
            .run(|| {
                assert_eq!(info(Function::clGetPlatformInfo, 0, CL_PLATFORM_NAME), Err(CL_INVALID_PLATFORM));
                assert_eq!(
                    create!(clCreateContextFromType(0, CL_DEVICE_TYPE_ALL, 0, 0)),
                    Err(CL_INVALID_PLATFORM)
                );
                Session::first().release();
            })
            .ok();
    }
    machine
        .run(|| {
            let Session { platform, device, .. } = Session::first();
            // These fill the caches, which must not let a stranger through.
            create!(clCreateContext(&naming(platform), 1, &device, 0, 0)).unwrap();
            create!(clCreateContextFromType(&naming(platform), CL_DEVICE_TYPE_ALL, 0, 0)).unwrap();
            for stranger in [0xdead_0000, device, 0, 1].map(naming) {
                assert_eq!(create!(clCreateContext(&stranger, 1, &device, 0, 0)), Err(CL_INVALID_PLATFORM));
                assert_eq!(
                    create!(clCreateContextFromType(&stranger, CL_DEVICE_TYPE_ALL, 0, 0)),
                    Err(CL_INVALID_PLATFORM)
                );
                assert_eq!(status!(clGetGLContextInfoKHR(&stranger, 0, 0, 0, 0)), CL_INVALID_PLATFORM);
            }
        })
        .ok();
}

#[test]
fn a_context_takes_devices_of_one_platform_only() {
    for kind in ["", "icd2", "tables each"] {
        let machine = Machine::new();
        machine.driver("a", Mock::bare().platform("a").cpu("0").cpu("1").line(kind));
        machine.driver(
            "b",
            Mock::bare()
                .platform("b1")
                .cpu("0")
                .cpu("1")
                .line(kind)
                .platform("b2")
                .cpu("0")
                .cpu("1")
                .line(kind),
        );
        machine
            .run(|| {
                let all: Vec<_> = platforms()
                    .into_iter()
                    .map(|platform| (platform, devices(platform, CL_DEVICE_TYPE_ALL).unwrap()))
                    .collect();
                // The second time round, the caches are full.
                for ((one, first), (other, second)) in
                    all.iter().chain(&all).flat_map(|one| all.iter().map(move |other| (one, other)))
                {
                    let wanted = if one == other { None } else { Some(CL_INVALID_DEVICE) };
                    assert_eq!(
                        create!(clCreateContext(0, 2, &[first[0], second[1]], 0, 0)).err(),
                        wanted,
                        "{kind}"
                    );
                    assert_eq!(
                        create!(clCreateContext(&naming(*one), 1, &second[0], 0, 0)).err(),
                        wanted,
                        "{kind}"
                    );
                    assert_eq!(create!(clCreateContext(0, 2, &[first[0], 0], 0, 0)), Err(CL_INVALID_DEVICE));
                }
            })
            .ok();
    }
}

#[test]
fn icd2_platforms_that_share_a_table_keep_their_own_functions() {
    let mock = Mock::new()
        .line("icd2")
        .line("slot clFlush empty")
        .platform("second")
        .cpu("x")
        .line("slot clFinish empty");
    Machine::one(mock)
        .run(|| {
            let sessions = Session::all();
            for _ in 0..3 {
                let statuses: Vec<_> = sessions
                    .iter()
                    .map(|session| [status!(clFlush(session.queue)), status!(clFinish(session.queue))])
                    .collect();
                assert_eq!(statuses, [[CL_INVALID_OPERATION, 0], [0, CL_INVALID_OPERATION]]);
            }
        })
        .ok();
}

#[test]
fn two_loaders_in_one_process_share_an_icd2_driver() {
    let machine =
        Machine::one(Mock::new().line("icd2").line("slot clFlush empty").platform("second").cpu("x"));
    let other = machine.write("lib/other.so", std::fs::read(library()).unwrap());
    machine
        .run(|| {
            let before = Session::first();
            let list = symbol(open_library(&other, 0), "clGetPlatformIDs");
            assert_eq!(invoke_at(list, Function::clGetPlatformIDs, &[0, 0, (&mut 0u32).word()]), 0);
            for session in [before, Session::first()] {
                must!(clFinish(session.queue));
                assert_eq!(status!(clFlush(session.queue)), CL_INVALID_OPERATION);
            }
        })
        .ok();
}

/// The kernel ends a process in this mode at any system call but `read`, `write` and `exit`.
#[test]
#[cfg(target_arch = "x86_64")]
fn the_fast_path_makes_no_system_call() {
    let machine = Machine::of(&["a"]);
    machine.driver("b", Mock::new().line("icd2"));
    let outcome = machine.run(|| {
        let sessions = Session::all();
        let work = || sessions.iter().for_each(|session| must!(clFinish(session.queue)));
        work();
        // SAFETY: only numbers are passed.
        assert_eq!(unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_STRICT) }, 0);
        (0..1000).for_each(|_| work());
        // SAFETY: as above.
        unsafe { libc::syscall(libc::SYS_exit, 0) };
    });
    outcome.ok();
}

#[test]
fn a_missing_errcode_stays_missing_for_a_named_platform() {
    let outcome = Machine::of(&["a"]).run(|| {
        let (properties, spy) = ([CL_CONTEXT_PLATFORM as usize, platforms()[0], 0], Spy::on("a").unwrap());
        spy.echo(0x1000);
        let args = [properties.as_ptr() as u64, CL_DEVICE_TYPE_CPU, 0, 0, 0];
        invoke(Function::clCreateContextFromType, &args);
        assert_eq!(spy.arguments(args.len()), args);
    });
    outcome.ok();
}
