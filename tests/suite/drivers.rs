//! Which drivers are accepted, and what is done about faulty tables.

use crate::support::*;

fn verdict(mock: Mock) -> String {
    Machine::one(mock).with("CLMUX_LOG", "info").look().1
}

#[test]
fn what_either_peer_accepts_is_accepted() {
    let platform = || Mock::bare().line("platform");
    let accepted = [
        Mock::new().line("hide clIcdGetPlatformIDsKHR"),
        Mock::new().without("clIcdGetPlatformIDsKHR").without("clGetPlatformInfo"),
        platform().says(CL_PLATFORM_EXTENSIONS, ""),
        platform().says(CL_PLATFORM_ICD_SUFFIX_KHR, ""),
        platform().line("slot clGetPlatformInfo empty"),
        platform().line("slots 2"),
    ];
    for mock in accepted {
        Machine::one(mock).run(|| assert_eq!(platforms().len(), 1)).ok();
    }
}

#[test]
fn a_driver_may_have_a_loaders_name_and_symbol_versions() {
    let machine = Machine::new();
    machine.manifest("system/clvk.icd", &machine.driver_named_as_a_loader("clvk", true));
    assert_eq!(machine.platform_names(), ["vendor"]);
}

#[test]
fn the_first_call_fits_on_a_small_stack() {
    let machine = Machine::of(&["a", "b"]);
    machine.driver("c", Mock::new().line("icd2"));
    machine.compile("small-stack.c", "small-stack", &[]);
    outcome(&mut machine.command("./small-stack")).ok();
    machine.shell("clmux run ./small-stack").ok();
}

#[test]
#[ignore = "needs real drivers"]
fn the_first_call_fits_on_a_small_stack_with_real_drivers() {
    let machine = four_drivers();
    machine.compile("small-stack.c", "small-stack", &[]);
    outcome(&mut machine.command("./small-stack")).ok();
    machine.shell("clmux run ./small-stack").ok();
}

#[test]
fn the_extension_query_can_be_waived() {
    let machine =
        Machine::one(Mock::bare().line("platform").line(&format!("error {CL_PLATFORM_EXTENSIONS} -30")));
    assert_has(
        &machine.with("CLMUX_LOG", "info").look().1,
        "CL_PLATFORM_EXTENSIONS returned CL_INVALID_VALUE (-30)",
    );
    assert_eq!(machine.with("OCL_ICD_ASSUME_ICD_EXTENSION", "1").platform_names(), ["a"]);
}

#[test]
fn a_rejected_driver_has_its_step_and_error_named() {
    assert_has(&verdict(Mock::bare()), "returned CL_PLATFORM_NOT_FOUND_KHR (-1001)");
    assert_has(
        &verdict(Mock::new().line("on start fail -6")),
        "clIcdGetPlatformIDsKHR returned CL_OUT_OF_HOST_MEMORY (-6)",
    );
    assert_has(
        &verdict(Mock::new().line("hide clIcdGetPlatformIDsKHR").without("clIcdGetPlatformIDsKHR")),
        "has no clIcdGetPlatformIDsKHR",
    );
    let one_bad = Mock::new().line("platform").line(&format!("error {CL_PLATFORM_ICD_SUFFIX_KHR} -30"));
    assert_has(
        &verdict(one_bad),
        "loaded \"a\"; platform 1 skipped: the query for CL_PLATFORM_ICD_SUFFIX_KHR",
    );
}

#[test]
fn a_bad_icd2_tag_is_ignored() {
    assert_has(&verdict(Mock::new().line("tag 0")), "only one of its two slots");
    assert_has(&verdict(Mock::new().line("tag 31")), "only one of its two slots");
    for function in ["clIcdGetFunctionAddressForPlatformKHR", "clIcdSetPlatformDispatchDataKHR"] {
        assert_has(
            &verdict(Mock::new().line("icd2").line(&format!("hide {function}"))),
            &format!("has no {function}"),
        );
    }
}

#[test]
fn a_slot_with_no_function_gives_invalid_operation() {
    let spoil = |how: &str| {
        ["clFinish", "clCreateUserEvent", "clSVMAlloc", "clWaitForEvents"]
            .iter()
            .fold(Mock::new(), |mock, name| mock.line(&format!("slot {name} {how}")))
    };
    for kind in ["", "icd2", "tables each"] {
        for (how, reason) in [
            ("empty", "left its slot empty"),
            ("data", "ends before its slot"),
            ("global", "points back at the loader"),
        ] {
            let outcome = Machine::one(spoil(how).line(kind)).with("CLMUX_LOG", "warn").run(|| {
                let session = Session::first();
                let event = session.launch_with_event();
                for _ in 0..2 {
                    assert_eq!(status!(clFinish(session.queue)), CL_INVALID_OPERATION);
                    assert_eq!(create!(clCreateUserEvent(session.context)), Err(CL_INVALID_OPERATION));
                    assert_eq!(call!(clSVMAlloc(session.context, 0, 8, 0)), 0);
                    assert_eq!(status!(clWaitForEvents(1, &event)), CL_INVALID_OPERATION);
                }
            });
            let log = outcome.ok().stderr;
            assert_has(&log, "a: clFinish gives CL_INVALID_OPERATION");
            assert_has(&log, reason);
        }
    }
}

#[test]
fn a_table_that_ends_at_an_unreadable_page_is_not_read_past() {
    let slots = Function::clCreateSubDevices.slot();
    Machine::one(Mock::new().line(&format!("slots {slots}")).line("extension clOldMOCK"))
        .run(|| {
            let session = Session::first();
            create!(clCreateEventFromGLsyncKHR(session.context, 1)).unwrap();
            assert_eq!(status!(clCreateSubDevices(session.device, 0, 0, 0, &mut 0u32)), CL_INVALID_OPERATION);
            assert_eq!(create!(clCloneKernel(session.kernel)), Err(CL_INVALID_OPERATION));
            assert_ne!(call!(clGetExtensionFunctionAddressForPlatform(session.platform, c"clOldMOCK")), 0);
        })
        .ok();
}

#[test]
fn a_slot_that_bound_to_the_loader_is_repaired() {
    for kind in ["", "icd2", "tables each"] {
        let mock =
            Mock::new().line("slot clFlush global").line("slot clRetainDeviceEXT clRetainDevice").line(kind);
        Machine::one(mock)
            .run(|| {
                let session = Session::first();
                for count in 1..=2 {
                    must!(clFlush(session.queue));
                    must!(clRetainDeviceEXT(session.device));
                    assert_eq!(
                        [Function::clFlush, Function::clRetainDevice]
                            .map(|function| Spy::on("a").unwrap().count(function)),
                        [count; 2]
                    );
                }
            })
            .ok();
    }
}

#[test]
fn a_table_that_is_patched_later_is_followed() {
    extern "C" fn patched(_: usize) -> i32 {
        77
    }
    Machine::of(&["a"])
        .run(|| {
            let queue = Session::first().queue;
            must!(clFinish(queue));
            // SAFETY: the mock's table is on the heap, and has this slot.
            unsafe {
                *(*(queue as *const *mut usize)).add(Function::clFinish.slot()) =
                    patched as *const () as usize
            };
            assert_eq!(status!(clFinish(queue)), 77);
        })
        .ok();
}

#[test]
fn an_object_with_no_table_is_invalid() {
    Machine::of(&["a"])
        .run(|| {
            must!(clFinish(Session::first().queue));
            for table in [0usize, 1, 0xdead_0000_beef_u64 as usize, usize::MAX] {
                let object = &[table, 0];
                assert_eq!(status!(clFinish(object)), CL_INVALID_COMMAND_QUEUE);
                assert_eq!(status!(clWaitForEvents(1, &object)), CL_INVALID_EVENT);
                assert_eq!(create!(clCreateContext(0, 1, &object, 0, 0)), Err(CL_INVALID_DEVICE));
            }
            assert_eq!(status!(clFinish(42)), CL_INVALID_COMMAND_QUEUE);
        })
        .ok();
}
