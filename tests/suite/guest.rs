//! Life in someone else's process: threads, constructors, exit, fork, and a hostile stderr.

use crate::support::*;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::{fs, thread};

#[test]
fn with_nothing_switched_on_the_process_is_left_as_it_was() {
    let machine = Machine::of(&["a", "b"]);
    machine.write("system/bad.icd", "libnowhere.so");
    let outcome = machine
        .run(|| {
            let state = || {
                let status = fs::read_to_string("/proc/self/status").unwrap();
                let lines = status.lines().filter(|line| {
                    ["Threads", "SigCgt", "SigIgn", "SigBlk"].iter().any(|key| line.starts_with(key))
                });
                let entries = ["/proc/self/fd", ".", "config", "cache"]
                    .map(|folder| fs::read_dir(folder).unwrap().count());
                (
                    lines.map(String::from).collect::<Vec<_>>(),
                    entries,
                    std::env::vars_os().collect::<Vec<_>>(),
                )
            };
            let before = state();
            Session::all().into_iter().for_each(Session::release);
            assert_eq!(state(), before);
        })
        .ok();
    assert_eq!(outcome.stdout + &outcome.stderr, "");
}

#[test]
fn threads_that_race_the_first_call_all_see_every_platform() {
    let machine = Machine::of(&["a", "b"]);
    machine.driver("c", Mock::new().line("icd2").line("on start sleep 30").line("on start print"));
    let outcome = machine.run(|| {
        export(Function::clGetPlatformIDs);
        let barrier = Barrier::new(16);
        thread::scope(|scope| {
            for _ in 0..16 {
                scope.spawn(|| {
                    barrier.wait();
                    assert_eq!(Session::all().into_iter().map(Session::release).count(), 3);
                });
            }
        });
    });
    // Once for the count and once for the list.
    assert_eq!(outcome.ok().lines(), ["c: start"; 2]);
}

#[test]
fn a_driver_may_call_back_during_start_up() {
    for action in ["reenter", "reenter-thread"] {
        let machine = Machine::of(&["a"]);
        machine.driver(
            "b",
            Mock::new().line(&format!("on start {action}")).line(&format!("on clGetDeviceIDs {action}")),
        );
        let outcome = machine.run(|| assert_eq!(platforms().len(), 2)).ok();
        assert_eq!(
            outcome.lines(),
            [["b sees 0 platforms"; 2].as_slice(), &["b sees 2 platforms"; 3]].concat()
        );
    }
}

#[test]
fn calls_work_from_a_librarys_constructor_and_destructor() {
    let machine = Machine::of(&["a"]);
    let machine = machine.with("OPENCL_LAYERS", machine.mock("layer", Mock::bare()));
    let plugin = machine.compile("plugin.c", "libplugin.so", &["-shared", "-fPIC"]);
    let client = machine.compile("list.c", "list", &["-Wl,--no-as-needed", plugin.to_str().unwrap()]);
    assert_eq!(outcome(&mut machine.command(client)).ok().lines(), ["constructor: 0", "a", "destructor: 0"]);
}

#[test]
fn calls_work_during_exit() {
    static QUEUE: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn late() {
        say!("{} {}", status!(clFinish(QUEUE.load(Relaxed))), platforms().len());
    }
    let outcome = Machine::of(&["a"]).with("CLMUX_LOG", "debug").run(|| {
        at_exit(late);
        QUEUE.store(Session::first().queue, Relaxed);
    });
    assert_eq!(outcome.ok().stdout, "0 1\n");
}

#[test]
fn a_forked_child_carries_on() {
    Machine::of(&["a", "b"])
        .run(|| {
            let sessions = Session::all();
            assert!(
                wait(spawn(|| sessions.iter().chain(&Session::all()).for_each(|session| session.launch())))
                    .success()
            );
        })
        .ok();
}

#[test]
fn a_child_forked_during_another_threads_start_up_starts_up_itself() {
    Machine::one(Mock::new().line("on start sleep 200"))
        .run(|| {
            export(Function::clGetPlatformIDs);
            let starter = thread::spawn(platforms);
            while Spy::on("a").is_none() {
                thread::sleep(Duration::from_millis(1));
            }
            thread::sleep(Duration::from_millis(100));
            assert!(wait(spawn(|| assert_eq!(platforms().len(), 1))).success());
            assert_eq!(starter.join().unwrap().len(), 1);
        })
        .ok();
}

pub fn open_and_close_repeatedly() {
    for _ in 0..50 {
        let (loader, mut count) = (open_library(loader_path(), 0), 0u32);
        assert_eq!(
            invoke_at(
                symbol(loader, "clGetPlatformIDs"),
                Function::clGetPlatformIDs,
                &[0, 0, (&mut count).word()]
            ),
            0
        );
        // SAFETY: nothing from this handle is used again.
        assert_eq!((unsafe { libc::dlclose(loader as *mut _) }, count), (0, 1));
    }
}

#[test]
fn the_loader_can_be_opened_and_closed_repeatedly() {
    Machine::one(Mock::new().line("icd2")).run(open_and_close_repeatedly).ok();
}

#[test]
fn a_closed_full_or_broken_stderr_does_no_harm() {
    let machine = Machine::of(&["a"]).with("CLMUX_LOG", "debug").with("CLMUX_TRACE", "calls");
    let work = || Session::first().release();
    machine
        .run(|| {
            redirect(2, &fs::File::create("/dev/full").unwrap());
            work();
        })
        .ok();
    machine
        .run(|| {
            redirect(2, &std::io::pipe().unwrap().1);
            work();
        })
        .ok();
    machine
        .run(|| {
            // SAFETY: nothing else uses the descriptor.
            unsafe { libc::close(2) };
            export(Function::clGetPlatformIDs);
            let data = fs::File::create("data").unwrap();
            assert_eq!(std::os::fd::AsRawFd::as_raw_fd(&data), 2);
            work();
        })
        .ok();
    assert_eq!(machine.read("data"), "");
}

#[test]
fn a_bad_value_gets_one_line_and_the_program_runs_on() {
    let machine = Machine::of(&["a"]);
    let cases = [
        ("CLMUX_LOG", "info or debug"),
        ("CLMUX_ISOLATE", if cfg!(target_env = "musl") { "glibc" } else { ":deep" }),
        ("CLMUX_TRACE", "timeline"),
        ("CLMUX_TRACE_DEVICE", "0 or 1"),
        ("CLMUX_CHECK", "strict"),
        ("CLMUX_FAIL", "clCreateBuffer@2"),
    ];
    for (variable, valid) in cases {
        let (names, stderr) = machine.with(variable, "a:lo\x1bud").look();
        assert_eq!((names.len(), stderr.lines().count()), (1, 1), "{variable}: {stderr}");
        [variable, valid, r"a:lo\x1bud"].iter().for_each(|part| assert_has(&stderr, part));
    }
}

#[test]
#[ignore = "needs root"]
fn root_a_set_id_program_honours_no_variable() {
    let machine = Machine::of(&["a"]);
    let copy = machine.write("safe/libOpenCL.so.1", fs::read(library()).unwrap());
    let client =
        machine.compile("list.c", "list", &[&format!("-Wl,-rpath,{}", copy.parent().unwrap().display())]);
    let planted = machine.mock("planted", Mock::new().line("loud"));
    machine.manifest("config/OpenCL/vendors/planted.icd", &planted);
    let variables = [
        ("CLMUX_LOG", "debug"),
        ("CLMUX_TRACE", "calls"),
        ("CLMUX_TRACE_FILE", "trace"),
        ("CLMUX_FAIL", "clGetPlatformInfo=-5"),
    ];
    let machine = variables.iter().fold(
        machine.with("OCL_ICD_FILENAMES", &planted).with("OPENCL_LAYERS", &planted),
        |machine, (name, value)| machine.with(name, value),
    );
    let run_as_nobody = |mode| {
        fs::set_permissions(machine.path(""), fs::Permissions::from_mode(0o777)).unwrap();
        fs::set_permissions(&client, fs::Permissions::from_mode(mode)).unwrap();
        outcome(machine.plain_command(&client).uid(65534).gid(65534))
    };
    let privileged = run_as_nobody(0o4755);
    assert!(
        privileged.status.success()
            && !privileged.lines().contains(&"a")
            && !privileged.stdout.contains("planted"),
        "{privileged:?}"
    );
    assert_lacks(&privileged.stderr, "clmux");
    assert!(!machine.path("trace").exists());
    assert_has(&run_as_nobody(0o755).stderr, "loaded \"planted\"");
    assert!(machine.path("trace").exists());
}
