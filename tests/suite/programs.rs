//! `CLMUX_PROGRAMS` and `CLMUX_BUILD_OPTIONS`, and the lines that a build error cites.

use crate::support::api::query;
use crate::support::*;
use std::ffi::CStr;
use std::os::unix::fs::PermissionsExt;

const SOURCE: [&CStr; 2] = [c"kernel void put(global int *x) {\n", c"    *x = 100 + N;\n}\n"];

/// The files in `programs` that have this ending.
fn files(machine: &Machine, ending: &str) -> Vec<String> {
    let names = std::fs::read_dir(machine.path("programs")).unwrap().map(|entry| entry.unwrap().file_name());
    names.map(|name| format!("programs/{}", name.display())).filter(|name| name.ends_with(ending)).collect()
}

fn options_of(session: Session, program: usize) -> Vec<u8> {
    query::string(|[size, value, ret]| {
        call!(clGetProgramBuildInfo(program, session.device, CL_PROGRAM_BUILD_OPTIONS, size, value, ret))
    })
    .unwrap()
}

fn new_program(session: Session) -> usize {
    create!(clCreateProgramWithSource(session.context, 2, &SOURCE.map(CStr::as_ptr), 0)).unwrap()
}

fn print_result(session: Session, program: usize) {
    let (kernel, mut result) = (create!(clCreateKernel(program, c"put")).unwrap(), 0);
    must!(clSetKernelArg(kernel, 0, 8, &session.buffer));
    must!(clEnqueueTask(session.queue, kernel, 0, 0, 0));
    must!(clEnqueueReadBuffer(session.queue, session.buffer, 1, 0, 4, &mut result, 0, 0, 0));
    say!("{result}");
}

/// Builds the source, and checks that the program's queries give what it has passed.
fn build_and_run() {
    let session = Session::first();
    let program = new_program(session);
    let status = status!(clBuildProgram(program, 0, 0, c"-DN=1", 0, 0));
    assert_eq!(options_of(session, program), b"-DN=1");
    let source = text(Function::clGetProgramInfo, program, CL_PROGRAM_SOURCE);
    assert_eq!(source.as_bytes(), SOURCE.map(CStr::to_bytes).concat());
    if status == 0 {
        print_result(session, program);
    }
}

/// The one file with this ending that has `text` in it.
fn file_with(machine: &Machine, ending: &str, text: &str) -> String {
    let found: Vec<_> =
        files(machine, ending).into_iter().filter(|name| machine.read(name).contains(text)).collect();
    assert_eq!(found.len(), 1, "{found:?}");
    found[0].clone()
}

#[test]
#[ignore = "needs real drivers"]
fn an_edited_source_and_edited_options_are_built_and_never_overwritten() {
    let machine = pocl().with("CLMUX_PROGRAMS", "programs");
    let run = |machine: &Machine| {
        let outcome = machine.run(build_and_run).ok();
        (outcome.stdout.trim().to_string(), outcome.stderr.matches("using the edited").count())
    };
    assert_eq!([run(&machine), run(&machine)], [("101".into(), 0), ("101".into(), 0)]);
    for name in files(&machine, "") {
        assert_eq!(machine.path(name).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    let (source, options) = (file_with(&machine, ".cl", "put"), file_with(&machine, ".options", "-DN=1"));
    let edited = machine.read(&source).replace("100", "200");
    machine.write(&source, &edited);
    assert_eq!(run(&machine), ("201".into(), 1));
    machine.write(&options, "-w\n-DN=M\n");
    assert_eq!(run(&machine.with("CLMUX_BUILD_OPTIONS", "-DM=7")), ("207".into(), 2));
    run(&machine.with("CLMUX_BUILD_OPTIONS", "-DM=7").with("CLMUX_RECORD", "recording"));
    let gaps = outcome(&mut machine.clmux(&["show", "recording"])).ok().stderr;
    ["the edits in CLMUX_PROGRAMS", "CLMUX_BUILD_OPTIONS"].into_iter().for_each(|gap| assert_has(&gaps, gap));

    let stderr = machine.with("CLMUX_TRACE", "errors").run(build_and_run).ok().stderr;
    assert_has(&stderr, "(cited source)\n    |     2:     *x = 200 + N;\n    |                       ^\n");
    assert_has(&machine.read(options.replace(".options", ".log")), "undeclared identifier 'M'");
    assert_eq!(machine.read(source), edited);
}

#[test]
#[ignore = "needs real drivers"]
fn more_options_reach_a_compile_but_not_a_link_and_binaries_are_written_too() {
    let machine = pocl().with("CLMUX_PROGRAMS", "programs").with("CLMUX_BUILD_OPTIONS", "-DN=5");
    let outcome = machine.run(|| {
        let session = Session::first();
        let part = new_program(session);
        must!(clCompileProgram(part, 1, &session.device, 0, 0, 0, 0, 0, 0));
        assert_eq!(options_of(session, part), b"");
        let program = create!(clLinkProgram(session.context, 0, 0, 0, 1, &part, 0, 0)).unwrap();
        print_result(session, program);
        let _ = create!(clCreateProgramWithBinary(
            session.context,
            1,
            &session.device,
            &3usize,
            &b"abc".as_ptr(),
            0
        ));
    });
    assert_eq!(outcome.ok().stdout, "105\n");
    assert_eq!(files(&machine, ".log").len(), 3);
    file_with(&machine, ".bin", "abc");
}

#[test]
fn the_flags_set_the_variables_and_a_folder_that_cannot_be_written_gets_one_line() {
    let machine = Machine::of(&["a"]);
    let flags = ["run", "--programs", "programs", "--build-options", "-g -w", "--", "printenv"];
    let variables = outcome(&mut machine.clmux(&flags)).ok().stdout;
    assert_has(&variables, &format!("CLMUX_PROGRAMS={}\n", machine.path("programs").display()));
    assert_has(&variables, "CLMUX_BUILD_OPTIONS=-g -w\n");

    let outcome = machine.with("CLMUX_PROGRAMS", machine.write("file", "")).run(|| _ = Session::first()).ok();
    assert!(outcome.stderr.lines().count() == 1 && outcome.stderr.contains("cannot write in"), "{outcome:?}");
}

#[test]
fn under_the_command_a_cached_binary_is_neither_found_nor_left_behind() {
    let machine = Machine::of(&["a"]);
    let machine = machine.with("XDG_CACHE_HOME", machine.path("cache"));
    machine.write("cache/hashcat/old", "");
    machine.write("cache/other/kept", "");
    let script = r#"cd "$XDG_CACHE_HOME"; echo [ho]*/*; mkdir -p pyopencl; exit 3"#;
    let run = |flags: &[&str]| {
        let outcome = outcome(machine.clmux(&["run"]).args(flags).args(["--", "sh", "-c", script]));
        (outcome.stdout, outcome.status.code(), machine.path("cache/pyopencl").exists())
    };
    assert_eq!(run(&["--programs=programs"]), ("other/kept\n".into(), Some(3), false));
    assert_eq!(run(&["--build-options=-g", "--check=strict"]), ("other/kept\n".into(), Some(3), false));
    assert_eq!(
        run(&["--build-options=-g", "--keep-caches"]),
        ("hashcat/old other/kept\n".into(), Some(3), true)
    );
}
