//! Layers: their order, both ways of starting, and their end.

use crate::support::*;

fn loud() -> Mock {
    Mock::bare().line("loud")
}

fn transcript(machine: &Machine) -> Vec<String> {
    machine
        .run(|| must!(clUnloadCompiler()))
        .ok()
        .stdout
        .lines()
        .map(|line| line.replace("layer ", ""))
        .collect()
}

#[test]
fn the_last_layer_loaded_sees_a_call_first_and_ends_first() {
    let machine = Machine::of(&["a"]);
    let [one, two, three] =
        ["one", "two", "three"].map(|name| machine.mock(name, loud().line("hide clGetPlatformIDs")));
    machine.manifest("layers/20.lay", &two);
    machine.write("layers/10.lay", format!("\u{feff}{}\r\n", one.display()));
    let list = format!("{}::libnowhere.so:{}:libm.so.6", three.display(), one.display());
    let wanted = [
        [
            "one: new start with 1 platforms",
            "two: new start with 1 platforms",
            "three: new start with 1 platforms",
        ],
        ["three: clUnloadCompiler", "two: clUnloadCompiler", "one: clUnloadCompiler"],
        ["three: end", "two: end", "one: end"],
    ];
    assert_eq!(transcript(&machine.with("OPENCL_LAYERS", list)), wanted.concat());
}

#[test]
fn old_and_new_layers_start_with_no_setting() {
    let machine = Machine::new();
    let with = |mock| machine.with("OPENCL_LAYERS", machine.mock("x", mock));
    let (old, new) = ("x: old start with 0 platforms", "x: new start with 0 platforms");
    assert_eq!(transcript(&with(loud().without("clInitLayerWithProperties"))), [old, "x: clUnloadCompiler"]);
    assert_eq!(transcript(&with(loud().without("clInitLayer"))), [new, "x: clUnloadCompiler", "x: end"]);
    assert_eq!(transcript(&with(loud().without("clDeinitLayer"))), [new, "x: clUnloadCompiler"]);
    assert_eq!(transcript(&with(loud().line("on start fail -30"))), [new]);
    assert_eq!(
        transcript(&with(loud()).with("OCL_ICD_FORCE_LEGACY_TERMINATION", "1")),
        [old, "x: clUnloadCompiler"]
    );
}

#[test]
fn a_layer_sees_a_null_handle_before_the_router_refuses_it() {
    let machine = Machine::of(&["a"]);
    let outcome = machine.with("OPENCL_LAYERS", machine.mock("x", loud())).run(|| {
        platforms();
        assert_eq!(status!(clFinish(0)), CL_INVALID_COMMAND_QUEUE);
    });
    assert_has(&outcome.ok().stdout, "layer x: clFinish");
}

#[test]
fn a_layer_starts_and_ends_once_however_often_the_loader_is_opened() {
    let machine = Machine::of(&["a"]);
    let outcome = machine
        .with("OPENCL_LAYERS", machine.mock("x", loud().line("hide clGetPlatformIDs")))
        .run(crate::guest::open_and_close_repeatedly);
    assert_eq!(outcome.ok().lines(), ["layer x: new start with 1 platforms", "layer x: end"]);
}
