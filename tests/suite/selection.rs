//! `CLMUX_DRIVERS`, `CLMUX_DEVICES` and `CLMUX_ISOLATE`.

use crate::support::*;

fn machine() -> Machine {
    let machine = Machine::new();
    machine.driver("nvidia", Mock::bare().platform("N").gpu("GeForce").gpu("Tesla"));
    machine.driver(
        "pocl",
        Mock::bare().platform("P").cpu("basic-x").cpu("pthread-x").device(CL_DEVICE_TYPE_CUSTOM, "dsp"),
    );
    machine.driver(
        "rusticl",
        Mock::bare().platform("R1").cpu("llvmpipe (LLVM 15, 256 bits)").platform("R2").gpu("gfx90a:xnack-"),
    );
    machine
}

#[test]
fn drivers_are_kept_ordered_and_dropped_by_name() {
    let with = |value| machine().with("CLMUX_DRIVERS", value).platform_names();
    assert_eq!(with("pocl,nvidia"), ["P", "N"]);
    assert_eq!(with(" RUST* , * \r"), ["R2", "R1", "N", "P"]);
    assert_eq!(with("!rusticl"), ["N", "P"]);
    assert_eq!(with("*cl, ! POCL"), ["R2", "R1"]);
}

#[test]
fn a_dropped_drivers_code_never_runs() {
    let machine = Machine::of(&["good"]);
    machine.driver("bad", Mock::new().line("on start crash"));
    machine
        .with("CLMUX_DRIVERS", "!bad")
        .run(|| assert_eq!((platforms().len(), Spy::on("bad").is_none()), (1, true)))
        .ok();
}

/// Each platform's devices, after checking that the three ways of asking agree.
fn tree(selection: &str) -> (Vec<String>, String) {
    let outcome = machine()
        .with("CLMUX_DEVICES", selection)
        .run(|| {
            for platform in platforms() {
                let all = devices(platform, CL_DEVICE_TYPE_ALL).unwrap();
                assert_eq!(devices(platform, CL_DEVICE_TYPE_DEFAULT).unwrap(), all[..1]);
                for wanted in
                    [CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_DEFAULT, CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU, 0]
                {
                    let context = create!(clCreateContextFromType(&naming(platform), wanted, 0, 0));
                    assert_eq!(context.map(context_devices), devices(platform, wanted));
                }
                say!(
                    "{}: {}",
                    platform_name(platform),
                    all.into_iter().map(device_name).collect::<Vec<_>>().join(" + ")
                );
            }
            let by_default =
                create!(clCreateContextFromType(0, CL_DEVICE_TYPE_DEFAULT, 0, 0)).map(context_devices);
            assert_eq!(
                by_default,
                devices(platforms().first().map_or(0, |first| *first), CL_DEVICE_TYPE_DEFAULT)
            );
        })
        .ok();
    (outcome.stdout.lines().map(String::from).collect(), outcome.stderr)
}

#[test]
fn devices_are_kept_ordered_and_dropped() {
    let cases: [(&str, &[&str]); 9] = [
        ("GPU", &["N: GeForce + Tesla", "R2: gfx90a:xnack-"]),
        ("pthread*, tesla, basic*", &["P: pthread-x + basic-x", "N: Tesla"]),
        ("nvidia:1,nvidia:0", &["N: Tesla + GeForce"]),
        ("rusticl:1", &["R2: gfx90a:xnack-"]),
        ("rust*:cpu", &["R1: llvmpipe (LLVM 15, 256 bits)"]),
        ("llvmpipe (LLVM 15, 256 bits)", &["R1: llvmpipe (LLVM 15, 256 bits)"]),
        ("gfx90a:xnack-", &["R2: gfx90a:xnack-"]),
        ("custom", &["P: dsp"]),
        ("!cpu,!custom,!geforce", &["N: Tesla", "R2: gfx90a:xnack-"]),
    ];
    for (selection, wanted) in cases {
        assert_eq!(
            tree(selection),
            (wanted.iter().map(|line| line.to_string()).collect(), String::new()),
            "{selection}"
        );
    }
}

#[test]
fn a_selection_that_matches_nothing_says_so_once_and_falls_back_to_nothing() {
    for selection in ["radeon*", "nvidia:2", "!*"] {
        let (platforms, stderr) = tree(selection);
        assert_eq!((platforms.len(), stderr.lines().count()), (0, 1), "{stderr}");
        assert_has(&stderr, "nvidia:0 \"GeForce\", nvidia:1 \"Tesla\"");
    }
    let (platforms, stderr) = machine().with("CLMUX_DRIVERS", "amd").look();
    assert!(platforms.is_empty());
    assert_eq!(
        stderr,
        "clmux: CLMUX_DRIVERS: no driver matches \"amd\"; the drivers here: nvidia, pocl, rusticl\n"
    );
}

#[test]
#[cfg(target_env = "musl")]
fn isolation_is_refused_with_a_message() {
    let (names, stderr) = Machine::of(&["a", "b"]).with("CLMUX_ISOLATE", "b").look();
    assert_eq!(names, ["a", "b"]);
    assert_eq!(stderr, "clmux: ignoring \"b\" in CLMUX_ISOLATE, which needs glibc\n");
}

#[test]
fn an_isolated_driver_works_and_is_apart() {
    let machine = Machine::of(&["a", "b"]);
    for (setting, is_in_our_namespace) in [("b", false), ("B:Namespace", false), ("b:deep", true)] {
        let outcome = machine.with("CLMUX_ISOLATE", setting).run(|| {
            assert_eq!(Session::all().into_iter().map(Session::release).count(), 2);
            assert_eq!((Spy::on("a").is_some(), Spy::on("b").is_some()), (true, is_in_our_namespace));
        });
        assert_eq!(outcome.ok().stderr, "");
    }
}

#[test]
fn a_driver_that_takes_one_device_for_a_context_still_makes_one_by_type() {
    let machine =
        Machine::one(Mock::bare().platform("P").gpu("first").gpu("second").line("one-device-contexts"));
    for (selection, wanted) in [("gpu", "first"), ("second,first", "second"), ("second", "second")] {
        machine
            .with("CLMUX_DEVICES", selection)
            .run(|| {
                let context = create!(clCreateContextFromType(0, CL_DEVICE_TYPE_GPU, 0, 0)).unwrap();
                assert_eq!(
                    context_devices(context).into_iter().map(device_name).collect::<Vec<_>>(),
                    [wanted]
                );
            })
            .ok();
    }
}

#[test]
fn the_gl_query_hands_out_no_hidden_device() {
    Machine::one(Mock::bare().platform("P").gpu("first").gpu("second"))
        .with("CLMUX_DEVICES", "second")
        .run(|| {
            let properties = naming(platforms()[0]);
            let ask = |name| {
                api::query::bytes(|[size, value, ret]| {
                    call!(clGetGLContextInfoKHR(&properties, name, size, value, ret))
                })
                .unwrap()
            };
            assert_eq!(ask(CL_CURRENT_DEVICE_FOR_GL_CONTEXT_KHR).len(), 0);
            assert_eq!(
                api::query::words(&ask(CL_DEVICES_FOR_GL_CONTEXT_KHR)).map(device_name).collect::<Vec<_>>(),
                ["second"]
            );
        })
        .ok();
}
