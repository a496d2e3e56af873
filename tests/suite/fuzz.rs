//! Seeded random input for every parser and decoder. `CLMUX_TEST_CASES` and `CLMUX_TEST_SEED` make a longer hunt.

use crate::support::api::{Kind, Type};
use crate::support::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

fn for_all<S: Strategy>(strategy: S, test: impl Fn(S::Value)) {
    let number = |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let config = Config {
        cases: number("CLMUX_TEST_CASES", 40),
        rng_seed: RngSeed::Fixed(number("CLMUX_TEST_SEED", 1).into()),
        failure_persistence: None,
        max_shrink_iters: 20,
        ..Config::default()
    };
    let result = TestRunner::new(config).run(&strategy, |value| {
        test(value);
        Ok(())
    });
    result.unwrap();
}

/// Bytes made of these words, and of noise.
fn soup(words: &'static [&'static str]) -> impl Strategy<Value = Vec<u8>> {
    let piece = prop_oneof![5 => select(words).prop_map(|word| word.as_bytes().to_vec()), 1 => vec(any::<u8>(), 0..4)];
    vec(piece, 0..12).prop_map(|pieces| pieces.concat())
}

/// A panic in the library is contained, and shows only in the log.
fn assert_calm(stderr: &str) {
    assert!(
        !stderr.contains("internal fault") && stderr.chars().all(|c| c == '\n' || !c.is_control()),
        "{stderr}"
    );
}

#[test]
fn no_manifest_disturbs_the_good_driver() {
    let machine = Machine::of(&["good"]).with("CLMUX_LOG", "debug");
    for_all(
        vec(
            soup(&[
                "\n",
                "\r",
                " ",
                "#",
                "\u{feff}",
                "\0",
                "/",
                "$LIB",
                "${",
                "lib",
                "/libgood.so",
                ".",
                "\t",
            ]),
            8,
        ),
        |manifests| {
            manifests
                .iter()
                .enumerate()
                .for_each(|(index, bytes)| _ = machine.write(format!("system/z{index}.icd"), bytes));
            let (names, log) = machine.look();
            assert_eq!(names, ["good"]);
            assert_calm(&log);
        },
    );
}

#[test]
fn no_value_of_a_variable_disturbs_the_program() {
    let machine = Machine::of(&["a", "b"]).with("CLMUX_TRACE", "calls");
    let words = &[
        ",",
        "!",
        "*",
        "?",
        ":",
        "@",
        "=",
        "(",
        ")",
        " ",
        "a",
        "b",
        "0",
        "1",
        "-5",
        "99999999999999999999",
        "gpu",
        "cpu",
        "deep",
        "json",
        "strict",
        "clFlush",
        "CL_",
        "%",
        "%p",
        ".icd",
        "é",
    ];
    for_all(
        vec(
            (
                select(clmux_config::settings::ALL.iter().map(|setting| setting.name).collect::<Vec<_>>()),
                soup(words),
            ),
            1..6,
        ),
        |pairs| {
            // With no slash, a value names nothing outside the machine's folder.
            let clean = |value: &[u8]| {
                value.iter().copied().filter(|byte| !b"\0/".contains(byte)).collect::<Vec<_>>()
            };
            let machine = pairs.iter().fold(machine.with("CLMUX_LOG", "error"), |machine, (name, value)| {
                machine.with(name, OsStr::from_bytes(&clean(value)))
            });
            let outcome = machine.run(|| {
                platforms().into_iter().for_each(|platform| _ = devices(platform, CL_DEVICE_TYPE_ALL))
            });
            assert_calm(&outcome.ok().stderr);
        },
    );
}

/// Any bytes as any answer are traced as valid JSON, and come back from a snapshot as they were.
#[test]
fn any_answer_is_decoded_and_simulated() {
    let is_plain = |named: &&api::Named| {
        named.name.starts_with("CL_DEVICE_") && named.shape != api::Shape::Many(Type::String)
    };
    let names: Vec<u32> = NAMED
        .iter()
        .filter(is_plain)
        .map(|named| named.value)
        .filter(|name| ![CL_DEVICE_TYPE, CL_DEVICE_NAME].contains(name))
        .collect();
    let size = prop_oneof![Just(4usize), Just(8), Just(16), Just(24), Just(68), Just(88), 0..300usize];
    let bytes =
        size.prop_flat_map(|size| vec(prop_oneof![Just(0u8), Just(1), Just(b'a'), any::<u8>()], size));
    for_all(vec((select(names), bytes), 60), |answers| {
        let machine =
            Machine::one(answers.iter().fold(Mock::new(), |mock, (name, bytes)| mock.answer(*name, bytes)))
                .with("CLMUX_LOG", "error");
        let ask = || {
            answers.iter().for_each(|(name, _)| {
                _ = info(Function::clGetDeviceInfo, devices(0, CL_DEVICE_TYPE_ALL).unwrap()[0], *name)
            })
        };
        assert!(
            records_of(&json_lines(&machine.trace("json", ask)), "clGetDeviceInfo").len() >= answers.len()
        );
        assert_calm(&machine.trace("calls", ask));
        machine
            .shell("clmux snapshot > first.json; clmux snapshot --simulate first.json | cmp first.json")
            .ok();
    });
}

#[test]
fn any_arguments_are_decoded() {
    let machine = Machine::of(&["a"]).with("CLMUX_LOG", "error");
    let word = || prop_oneof![0..4u64, 0x1000..0x1300u64, 0x2000..0x20a0u64, any::<u64>()];
    let is_routed = |function: &Function| {
        !function.is_by_hand()
            && function.row().result == Type::Status
            && *function != Function::clSetKernelExecInfo
    };
    for_all(
        vec(
            (
                select(Function::exported().filter(is_routed).collect::<Vec<_>>()),
                vec(word(), 16),
                vec(word(), 64),
            ),
            100,
        ),
        |calls| {
            let program = || {
                let session = Session::first();
                Spy::on("a").unwrap().echo(1);
                for (function, numbers, memory) in &calls {
                    let memory = [&memory[..], &[0; 64]].concat();
                    let argument = |(at, param): (usize, &api::Parameter)| match param.kind {
                        _ if at == 0 => session.buffer as u64,
                        // Counts and sizes have to be true.
                        Kind::Value(Type::Uint | Type::Size) => numbers[at] % 40,
                        Kind::Value(value) if value != Type::String => numbers[at],
                        Kind::List(Type::String, _) => 0,
                        _ => memory.as_ptr() as u64,
                    };
                    invoke(
                        *function,
                        &function.row().params.iter().enumerate().map(argument).collect::<Vec<_>>(),
                    );
                }
            };
            let records = json_lines(&machine.trace("json", program));
            assert!(
                records.len() > calls.len() && records.iter().all(|record| record.get("in_flight").is_none())
            );
            ["errors", "summary"].iter().for_each(|view| assert_calm(&machine.trace(view, program)));
        },
    );
}

#[test]
fn a_mangled_snapshot_opens_or_is_refused() {
    let (machine, good) = (
        Machine::new(),
        std::fs::read_to_string(project_file("examples/machines/h100-and-pocl.json")).unwrap(),
    );
    let values = [
        "null",
        "[]",
        "{}",
        "-1",
        "1e99",
        "\"\"",
        "\"é\"",
        "true",
        "[[1]]",
        "{\"bytes\": \"0\"}",
        "{\"error\": 0}",
        "18446744073709551616",
    ];
    for_all((any::<Index>(), select(values.to_vec())), |(place, value)| {
        let mut lines: Vec<String> = good.lines().map(String::from).collect();
        let line = place.get_mut(&mut lines);
        let key = line.split_once(": ").map(|parts| format!("{}: ", parts.0)).unwrap_or_default();
        *line = format!("{key}{value}{}", if line.ends_with(',') { "," } else { "" });
        machine.write("mangled.json", lines.join("\n"));
        let outcome = machine.shell("clmux list --simulate mangled.json");
        assert!(
            outcome.status.success()
                || (outcome.status.code() == Some(2) && outcome.stderr.starts_with("clmux: mangled.json: ")),
            "{outcome:?}"
        );
    });
}

#[test]
fn no_damage_to_a_recording_makes_show_crash_or_print_anything_but_text() {
    let machine = Machine::new();
    let whole = std::fs::read(project_file("tests/fixtures/version-1.clmux")).unwrap();
    let used: Vec<usize> = (0..whole.len()).filter(|at| whole[*at] != 0).collect();
    let byte = prop_oneof![any::<u8>(), select(&[0, 1, 0x1b, b'"', 247, 248, 255][..])];
    for_all((vec((any::<Index>(), byte), 1..6), any::<Option<Index>>()), |(changes, cut)| {
        let mut bytes = whole.clone();
        changes.into_iter().for_each(|(at, byte)| bytes[*at.get(&used)] = byte);
        machine.write("recording", &bytes[..cut.map_or(whole.len(), |cut| *cut.get(&used))]);
        for view in ["calls,summary", "json", "timeline"] {
            let shown = outcome(&mut machine.clmux(&["show", "recording", "--view", view]));
            assert!(matches!(shown.status.code(), Some(0 | 2)), "{shown:?}");
            [&shown.stdout, &shown.stderr].into_iter().for_each(|text| assert_calm(text));
            match view {
                "json" => _ = json_lines(&shown.stdout),
                "timeline" if !shown.stdout.is_empty() => {
                    _ = serde_json::from_str::<serde_json::Value>(&shown.stdout).unwrap()
                }
                _ => {}
            }
        }
    });
}
