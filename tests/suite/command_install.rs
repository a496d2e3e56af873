//! `clmux install`, and linking against what it lays out.

use crate::support::*;

const INSTALL: &str = "clmux install --prefix 'my prefix'";

fn listing(machine: &Machine, folder: &str) -> String {
    machine.shell(&format!("cd '{folder}'; find . -printf '%p %l %m\\n' | sort; find . -type f | sort | xargs -rd '\\n' cksum")).ok().stdout
}

#[test]
fn it_lays_out_a_working_product_and_undoes_itself() {
    let machine = Machine::of(&["a"]);
    machine.write("my prefix/lib/other.so", "not ours");
    let before = listing(&machine, "my prefix");
    machine.shell(&format!("umask 077; {INSTALL}")).ok();
    let files = listing(&machine, "my prefix");
    let wanted = [
        "lib/libOpenCL.so libOpenCL.so.1 ",
        "lib/libOpenCL.so.1 libOpenCL.so.1.3.1 ",
        "libOpenCL.so.1.3.1  644",
        "bin/clmux  755",
        "man1  755",
        "OpenCL.pc",
        "OpenCLConfig.cmake",
        "OpenCLICDLoaderConfig.cmake",
        "man1/clmux-drivers-add.1",
        "completions/clmux",
        "_clmux",
        "clmux.fish",
    ];
    wanted.iter().for_each(|part| assert_has(&files, part));
    machine.compile("list.c", "list", &[]);
    assert_has(
        &machine.shell("LD_LIBRARY_PATH='my prefix/lib' CLMUX_LOG=info ./list").ok().stderr,
        "loaded \"a\"",
    );

    // The installed command replaces itself while it runs, and the library is a new file too.
    let inode = || machine.shell("stat -c %i 'my prefix/lib/libOpenCL.so.1.3.1'").ok().stdout;
    let first = inode();
    machine
        .shell("exec 3< 'my prefix/lib/libOpenCL.so.1'; 'my prefix/bin/clmux' install --prefix 'my prefix'")
        .ok();
    assert!(inode() != first && listing(&machine, "my prefix") == files);
    machine.shell(&format!("{INSTALL} --uninstall")).ok();
    assert_eq!(listing(&machine, "my prefix"), before);
    assert_has(&machine.shell(&format!("{INSTALL} --uninstall")).stderr, "not installed");
}

#[test]
fn another_loader_is_replaced_only_when_told_and_comes_back() {
    let machine = Machine::new();
    machine.write("my prefix/lib/libOpenCL.so.1.9.0", "theirs");
    machine.shell("ln -s libOpenCL.so.1.9.0 'my prefix/lib/libOpenCL.so.1'").ok();
    let before = listing(&machine, "my prefix");
    let refused = machine.shell(INSTALL);
    assert!(
        refused.status.code() == Some(2)
            && refused.stderr.contains("--force")
            && listing(&machine, "my prefix") == before,
        "{refused:?}"
    );
    machine.shell(&format!("{INSTALL} --force; {INSTALL}")).ok();
    assert_eq!(
        machine.shell("cd 'my prefix/lib'; echo lib*").ok().stdout,
        "libOpenCL.a libOpenCL.so libOpenCL.so.1 libOpenCL.so.1.3.1\n"
    );
    machine.shell(&format!("{INSTALL} --uninstall")).ok();
    assert_eq!(listing(&machine, "my prefix"), before);
}

#[test]
fn a_file_that_has_changed_since_is_not_removed() {
    let machine = Machine::new();
    let outcome = machine
        .shell(&format!("{INSTALL}; echo mine > 'my prefix/lib/pkgconfig/OpenCL.pc'; {INSTALL} --uninstall"))
        .ok();
    assert_has(&outcome.stderr, "leaving");
    assert_eq!(
        machine.shell("find 'my prefix' ! -type d").ok().lines(),
        ["my prefix/lib/pkgconfig/OpenCL.pc"]
    );
}

/// What the files under the prefix that are not clmux's hold, hidden ones included.
fn contents(machine: &Machine) -> String {
    machine.shell("find 'my prefix' -type f -exec cat {} + | sort | xargs").ok().stdout.trim().into()
}

const PC: &str = "my prefix/lib/pkgconfig/OpenCL.pc";

#[test]
fn forcing_over_edits_keeps_them_and_brings_back_the_original() {
    let machine = Machine::new();
    machine.write(PC, "original\n");
    machine.shell(&format!("{INSTALL} --force")).ok();
    for edit in ["edit1\n", "edit2\n"] {
        machine.write(PC, edit);
        assert_has(&machine.shell(&format!("{INSTALL} --force")).ok().stderr, "is kept as");
    }
    assert_has(&machine.shell(&format!("{INSTALL} --uninstall")).ok().stderr, ".OpenCL.pc.kept-2");
    assert_eq!([machine.read(PC), contents(&machine)], ["original\n", "edit1 edit2 original"]);
}

#[test]
fn an_original_that_could_not_come_back_is_named_and_outlives_the_next_installation() {
    let machine = Machine::new();
    machine.write(PC, "original\n");
    let left = machine.shell(&format!("{INSTALL} --force; echo edit > '{PC}'; {INSTALL} --uninstall")).ok();
    assert_has(&left.stderr, ".OpenCL.pc.before-clmux");
    machine.shell(&format!("{INSTALL} --force; {INSTALL} --uninstall")).ok();
    assert_eq!([machine.read(PC), contents(&machine)], ["edit\n", "edit original"]);
}

#[test]
fn an_update_of_the_other_loader_is_what_comes_back() {
    let (machine, theirs) = (Machine::new(), "my prefix/lib/libOpenCL.so.1.0.0");
    for version in ["old\n", "new\n", "new\n"] {
        machine.write(theirs, version);
        machine
            .shell(&format!("ln -sf libOpenCL.so.1.0.0 'my prefix/lib/libOpenCL.so.1'; {INSTALL} --force"))
            .ok();
    }
    machine.shell(&format!("{INSTALL} --uninstall")).ok();
    assert_eq!([machine.read("my prefix/lib/libOpenCL.so.1"), contents(&machine)], ["new\n", "new old"]);
}

#[test]
fn a_change_of_libdir_leaves_both_loaders_whole() {
    let machine = Machine::new();
    machine.write("my prefix/lib/libOpenCL.so.1.0.0", "theirs");
    machine.shell("cd 'my prefix'; ln -s libOpenCL.so.1.0.0 lib/libOpenCL.so.1; ln -s lib lib64").ok();
    let loader =
        |libdir: &str| std::fs::read(machine.path(format!("my prefix/{libdir}/libOpenCL.so.1"))).unwrap();
    machine.shell(&format!("{INSTALL} --force; {INSTALL} --libdir lib64")).ok();
    assert!(loader("lib").starts_with(b"\x7fELF"));
    machine.shell(&format!("{INSTALL} --libdir other")).ok();
    assert!(loader("lib") == b"theirs" && loader("other").starts_with(b"\x7fELF"));
}

/// Users have these receipts, so they stay readable.
#[test]
fn a_receipt_of_the_first_release_is_undone() {
    let machine = Machine::new();
    machine.write(PC, "a");
    machine.write("my prefix/lib/pkgconfig/.OpenCL.pc.before-clmux", "original");
    machine.write(
        "my prefix/share/clmux/receipt.json",
        r#"{"files": {"lib/pkgconfig/OpenCL.pc": ["af63dc4c8601ec8c"]},
            "displaced": ["lib/pkgconfig/OpenCL.pc"], "folders": ["share", "share/clmux"]}"#,
    );
    assert_eq!(machine.shell(&format!("{INSTALL} --uninstall")).ok().stderr, "");
    assert_eq!([machine.read(PC), contents(&machine)], ["original"; 2]);
}

#[test]
fn a_staged_tree_names_only_its_final_place() {
    let machine = Machine::new();
    machine.shell("clmux install --prefix /opt/x --libdir /opt/x/lib64 --destdir stage").ok();
    assert!(
        machine
            .read("stage/opt/x/lib64/pkgconfig/OpenCL.pc")
            .starts_with("prefix=/opt/x\nlibdir=${prefix}/lib64\n")
    );
    assert_lacks(&machine.read("stage/opt/x/share/clmux/receipt.json"), "stage");
}

/// A machine with PoCL, an installation, and a copy of the examples.
fn installed() -> Machine {
    let machine = pocl();
    machine.shell(&format!("{INSTALL}; cp -r '{}' .", project_file("examples").display())).ok();
    machine
        .with("CMAKE_PREFIX_PATH", machine.path("my prefix"))
        .with("PKG_CONFIG_PATH", machine.path("my prefix/lib/pkgconfig"))
}

#[track_caller]
fn runs_a_traced_kernel(machine: &Machine, line: &str) {
    let outcome = machine.with("CLMUX_TRACE", "calls").shell(line).ok();
    assert_eq!(outcome.stdout, "42\n");
    assert_has(&outcome.stderr, " pocl clEnqueueNDRangeKernel(");
}

#[test]
#[ignore = "needs real drivers, headers and CMake"]
fn examples_link_against_the_prefix_in_every_way() {
    let machine = installed();
    let quietly = |line: &str| assert_eq!(machine.shell(line).ok().stderr, "");
    quietly(
        "cc examples/link/triple.c -L'my prefix/lib' -lOpenCL -o plain; eval cc examples/link/triple.c $(pkg-config --cflags --libs OpenCL) -o configured",
    );
    assert_has(&machine.shell("pkg-config --libs OpenCL").ok().stdout, r"my\ prefix/lib");
    ["plain", "configured"].iter().for_each(|program| {
        runs_a_traced_kernel(&machine, &format!("LD_LIBRARY_PATH='my prefix/lib' ./{program}"))
    });
    let ways = [
        ("module", "", "all"),
        ("config", "-DCMAKE_FIND_PACKAGE_PREFER_CONFIG=ON", "triple"),
        ("khronos", "-DPACKAGE=OpenCLICDLoader", "triple"),
    ];
    for (folder, flag, target) in ways {
        quietly(&format!(
            "cmake -S examples/link -B {folder} {flag}; cmake --build {folder} --target {target}"
        ));
        runs_a_traced_kernel(&machine, &format!("{folder}/triple"));
    }
    runs_a_traced_kernel(&machine, "module/triple_cpp");

    // Linked against either, a program runs under the other with no word from the dynamic linker.
    let under_peer = outcome(&mut machine.under(ocl_icd()).command(machine.path("plain"))).ok();
    assert_eq!(under_peer.stdout + &under_peer.stderr, "42\n");
    quietly(&format!(
        "cc examples/link/triple.c {} -o theirs; LD_LIBRARY_PATH='my prefix/lib' ./theirs",
        ocl_icd().display()
    ));
    runs_a_traced_kernel(&machine, "LD_LIBRARY_PATH='my prefix/lib' ./theirs");
}

#[test]
#[ignore = "needs real drivers, headers and CMake"]
fn the_ctest_example_passes() {
    assert_has(
        &installed()
            .shell("cmake -S examples/ctest -B build; cmake --build build; ctest --test-dir build")
            .ok()
            .stdout,
        "100% tests passed",
    );
}

#[test]
#[ignore = "slow: builds the opencl3 crate"]
fn slow_the_cargo_example_passes_and_finds_the_prefix() {
    let machine = installed().with("HOME", std::env::var_os("HOME").unwrap());
    assert_has(
        &machine
            .shell("cd examples/cargo-test; unset CARGO_TARGET_DIR; cargo test --locked; cargo build")
            .ok()
            .stdout,
        "1 passed",
    );
    runs_a_traced_kernel(&machine, "LD_LIBRARY_PATH='my prefix/lib' examples/cargo-test/target/debug/triple");
}
