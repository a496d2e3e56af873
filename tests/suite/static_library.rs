//! `libOpenCL.a`, as `clmux install` lays it out.

use crate::support::*;

fn installed() -> Machine {
    let machine = Machine::of(&["a", "b"]);
    machine.shell("clmux install --prefix 'my prefix'").ok();
    std::os::unix::fs::symlink(project_file("tests/clients"), machine.path("clients")).unwrap();
    machine
}

const LINK: &str = "-L'my prefix/lib' -l:libOpenCL.a -Wl,--fatal-warnings";

#[track_caller]
fn assert_carries_its_loader(machine: &Machine, program: &str) {
    assert_lacks(&machine.shell(&format!("readelf -d {program}")).ok().stdout, "libOpenCL");
    assert_has(&machine.shell(&format!("CLMUX_TRACE=1 ./{program}")).ok().stderr, " a clGet");
}

#[test]
fn it_exposes_only_the_opencl_functions() {
    let symbols = installed().shell("nm -g --defined-only -j 'my prefix/lib/libOpenCL.a'").ok();
    let mut found: Vec<_> =
        symbols.lines().into_iter().filter(|line| !line.is_empty() && !line.ends_with(':')).collect();
    let mut wanted: Vec<_> = Function::exported().map(Function::name).collect();
    [&mut found, &mut wanted].into_iter().for_each(|names| names.sort());
    assert_eq!(found, wanted);
}

#[test]
fn a_program_carries_its_loader_and_the_variables_work() {
    let machine = installed();
    for flags in ["-pie", "-no-pie -Wl,--gc-sections"] {
        machine
            .shell(&format!(
                "for name in list misuse; do cc -g clients/$name.c -o $name {flags} {LINK}; done"
            ))
            .ok();
        assert_carries_its_loader(&machine, "list");
        let plain = machine.shell("./list").ok();
        assert_eq!(plain.stdout + &plain.stderr, "a\nb\n");
        assert_eq!(machine.shell("CLMUX_DRIVERS=b ./list").ok().stdout, "b\n");

        // The caller is in the same file as the loader, and the strict check still has the last word.
        let strict = machine.shell("CLMUX_CHECK=strict ./misuse");
        assert_eq!(strict.status.code(), Some(1), "{}", strict.stderr);
        assert_has(&strict.stderr, "misuse+0x");
        let under_run = machine.shell("clmux run --check ./misuse").ok().stderr;
        assert_has(&under_run, "misuse.c:12");
        assert_lacks(&under_run, "without clmux");
    }
}

#[test]
fn a_plugin_can_carry_it() {
    let machine = installed();
    machine.shell(&format!("cc -shared -fPIC -Dmain=list clients/list.c -o libplugin.so {LINK}")).ok();
    machine.write("main.c", "int list(void);\nint main(void) { return list(); }");
    machine.shell("cc main.c -o main -L. -lplugin -Wl,-rpath,.").ok();
    assert_carries_its_loader(&machine, "main");
}

#[test]
fn it_links_beside_rust_and_leaves_the_panic_hook_alone() {
    let machine = installed().with("CLMUX_LOG", "info").with("CLMUX_CHECK", "1");
    let rustc = "rustc --edition=2024 -Cstrip=debuginfo -L 'my prefix/lib' clients/rust-host.rs";
    machine.shell(&format!("{rustc} -o rust; {rustc} --crate-type=staticlib -o libhost.a")).ok();
    machine
        .shell(&format!(
            "cc -s libhost.a {LINK} -o after; cc -s -u clGetPlatformIDs {LINK} libhost.a -o before"
        ))
        .ok();
    for program in ["./rust", "./after", "./before"] {
        let outcome = machine.shell(program).ok();
        assert_eq!(outcome.lines(), ["2 platforms", "the host's hook"]);
        assert_has(&outcome.stderr, "loaded \"a\"");
    }
}

#[test]
#[ignore = "needs headers, pkg-config and CMake"]
fn pkg_config_and_cmake_link_it() {
    let machine = installed();
    let example = project_file("examples/link");
    let flags =
        "$(PKG_CONFIG_PATH=\"$PWD/my prefix/lib/pkgconfig\" pkg-config --static --cflags --libs OpenCL)";
    machine.shell(&format!("eval cc clients/list.c {flags} -o configured")).ok();
    assert_carries_its_loader(&machine, "configured");
    let cmake =
        "cmake -S \"$EXAMPLE\" -B build -DPACKAGE=OpenCLICDLoader -DCMAKE_PREFIX_PATH=\"$PWD/my prefix\"";
    machine
        .with("EXAMPLE", example)
        .shell(&format!("{cmake}; cmake --build build --target triple_static"))
        .ok();
    assert_carries_its_loader(&machine, "build/triple_static");
    assert_eq!(outcome(&mut pocl().plain_command(machine.path("build/triple_static"))).ok().stdout, "42\n");
}
