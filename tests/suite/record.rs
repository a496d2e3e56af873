//! What a recording holds, and what becomes of it and of the program when things go wrong.

use crate::support::api::Arguments;
use crate::support::*;
use clmux_recording::format::Role;
use clmux_recording::{Call, Record, Recording, includes};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;

/// The recording's calls, and its gaps.
fn read(machine: &Machine) -> (Vec<Call>, Vec<String>) {
    let (recording, mut calls) = (Recording::open(&machine.path("recording")).unwrap(), Vec::new());
    let mut reader = recording.read();
    while let Some(entry) = reader.next_entry().unwrap() {
        if let Record::Call(call) = entry.record {
            calls.push(call.clone());
        }
    }
    (calls, recording.warnings())
}

#[track_caller]
fn record(machine: &Machine, program: impl FnOnce()) -> Vec<Call> {
    assert_eq!(machine.recording().run(program).ok().stderr, "");
    let (calls, warnings) = read(machine);
    assert_eq!(warnings, [""; 0]);
    calls
}

fn count(calls: &[Call], function: Function) -> usize {
    calls.iter().filter(|call| call.function() == function).count()
}

/// All data with this role, in order. What never reached the file is empty.
fn data(calls: &[Call], role: Role) -> Vec<Vec<u8>> {
    let all = calls.iter().flat_map(|call| call.parts(role));
    all.map(|(.., data)| if data.is_missing() { Vec::new() } else { data.read().unwrap() }).collect()
}

/// Bytes that do not compress.
fn noise(length: usize) -> Vec<u8> {
    (0..length / 16).flat_map(|index| clmux_recording::hash(&index.to_le_bytes()).to_le_bytes()).collect()
}

fn write(session: Session, blocks: bool, bytes: &[u8]) {
    must!(clEnqueueWriteBuffer(
        session.queue,
        session.buffer,
        u32::from(blocks),
        0,
        bytes.len(),
        bytes,
        0,
        0,
        0
    ));
}

fn read_into(session: Session, blocks: bool, room: &mut [u8]) {
    let length = room.len();
    must!(clEnqueueReadBuffer(session.queue, session.buffer, u32::from(blocks), 0, length, room, 0, 0, 0));
}

#[test]
fn every_thread_and_child_process_is_in_one_private_file() {
    let machine = Machine::of(&["a"]);
    let calls = record(&machine, || {
        let session = Session::first();
        let work = || (0..3000).for_each(|_| session.launch());
        let child = spawn(work);
        std::thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(work)));
        assert!(wait(child).success());
        // A daemon closes what it does not know.
        // SAFETY: nothing of the test's own is open.
        (3..1024).for_each(|fd| _ = unsafe { libc::close(fd) });
        work();
    });
    assert_eq!(count(&calls, Function::clEnqueueNDRangeKernel), 15_000);
    assert!(calls.is_sorted_by_key(|call| call.entered) && calls.iter().all(|call| call.outcome.is_some()));
    assert_eq!(machine.path("recording").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_killed_program_leaves_every_call_up_to_the_one_in_flight() {
    let machine = Machine::one(Mock::new().line("on clFinish kill"));
    let outcome = machine.recording().run(|| {
        let session = Session::first();
        (0..1000).for_each(|_| session.launch());
        call!(clFinish(session.queue));
    });
    assert_eq!(outcome.status.signal(), Some(libc::SIGKILL));
    let (calls, warnings) = read(&machine);
    assert_eq!((count(&calls, Function::clEnqueueNDRangeKernel), warnings.len()), (1000, 0));
    assert!(calls.last().is_some_and(|last| last.function() == Function::clFinish && last.outcome.is_none()));
}

#[test]
fn a_full_disk_or_a_truncation_gets_one_message_and_the_program_runs_on() {
    let machine = Machine::of(&["a"]);
    let work = |session: Session| (0..20_000).for_each(|_| session.launch());
    let full = machine.recording().run(|| {
        // SAFETY: the limit is valid.
        unsafe { libc::setrlimit(libc::RLIMIT_FSIZE, &libc::rlimit { rlim_cur: 50_000, rlim_max: 50_000 }) };
        let session = Session::first();
        let child = spawn(|| work(session));
        work(session);
        assert!(wait(child).success());
    });
    assert_eq!(full.ok().stderr.matches("cannot record to").count(), 1);
    let (calls, warnings) = read(&machine);
    assert!(calls.len() > 100 && warnings[0].contains("whole only as far as"), "{warnings:?}");

    let cut = machine.recording().run(|| {
        let session = Session::first();
        std::fs::File::create("recording").unwrap();
        work(session);
    });
    assert_eq!(cut.ok().stderr.matches("it has been truncated; the program goes on unrecorded").count(), 1);
}

#[test]
fn another_file_is_never_written_to() {
    let machine = Machine::of(&["a"]);
    machine.write("notes", "mine");
    assert_has(
        &machine.with("CLMUX_RECORD", "notes").run(|| Session::first().launch()).ok().stderr,
        "not a recording",
    );
    let refused = outcome(&mut machine.clmux(&["record", "-o", "notes", "--", "true"]));
    assert_has(&refused.stderr, "notes exists; --force replaces it");
    assert_eq!((refused.status.code(), machine.read("notes").as_str()), (Some(2), "mine"));
}

#[test]
fn equal_data_is_stored_once_and_compressed_or_left_out_if_asked() {
    let machine = Machine::of(&["a"]);
    let inputs = [noise(1 << 20), (0..3_000_001).map(|index| (index / 1000) as u8).collect()];
    let program = || {
        (0..20).fold(Session::first(), |session, round| (write(session, true, &inputs[round % 2]), session).1)
    };
    let written = data(&record(&machine, || _ = program()), Role::INPUT);
    assert!(written.len() == 20 && written.chunks(2).all(|pair| pair == inputs));
    assert!(machine.path("recording").metadata().unwrap().len() < 1_200_000);

    let calls = record(&machine.with("CLMUX_RECORD_DATA", "0"), || _ = program());
    assert_eq!((count(&calls, Function::clEnqueueWriteBuffer), data(&calls, Role::INPUT).len()), (20, 0));
}

#[test]
fn what_cannot_be_followed_is_marked_and_named() {
    let machine = Machine::of(&["a"]);
    let program = || {
        let session = Session::first();
        must!(clEnqueueWriteBuffer(session.queue, session.buffer, 1, 0, 64, 8, 0, 0, 0));
        for function in [Function::clEnqueueNativeKernel, Function::clCreateFromGLBuffer] {
            invoke(function, &session.plain_arguments(function));
        }
        let address = call!(clSVMAlloc(session.context, CL_MEM_SVM_FINE_GRAIN_BUFFER, 64, 0));
        write(session, true, &address.to_ne_bytes());
    };
    machine.recording().run(program).ok();
    let shown = outcome(&mut machine.clmux(&["show", "recording"])).ok().stderr;
    for gap in [
        "host memory that could not be read",
        "native kernels",
        "objects that are shared with OpenGL",
        "fine-grained SVM",
        "pointers inside buffers",
    ] {
        assert_has(&shown, &format!("the recording does not follow {gap}"));
    }
}

#[test]
fn the_headers_of_a_build_are_kept_and_can_be_put_into_its_source() {
    let machine = Machine::of(&["a"]);
    machine.write("my headers/a.h", "#pragma once\n#include \"sub/b.h\"\nA\n");
    machine.write("my headers/sub/b.h", "#include <a.h>\n# include \"c.h\" // beside it\nB");
    machine.write("my headers/sub/c.h", "C");
    machine.write("far/d.h", "D");
    machine.write("e.h", "E");
    machine.write("unused.h", "U");
    let source = "#include <a.h>\n/*\n#include \"unused.h\"\n*/\n#include M2S(WHERE/d.h)\n#include \"e.h\"\n#include <absent.h>\n";
    let calls = record(&machine, || {
        let program =
            create!(clCreateProgramWithSource(Session::first().context, 1, &c_string(source).as_ptr(), 0));
        must!(clBuildProgram(program.unwrap(), 0, 0, c"-I \"my headers\" -DWHERE=far", 0, 0));
    });
    let flat =
        String::from_utf8(includes::flatten(source.as_bytes(), calls.last().unwrap()).unwrap()).unwrap();
    let words: Vec<_> =
        flat.split_whitespace().filter(|word| word.len() == 1 || word.contains(".h")).collect();
    assert_eq!(words, ["C", "B", "A", "\"unused.h\"", "D", "E", "<absent.h>"]);
}

#[test]
#[ignore = "needs real drivers"]
fn data_is_taken_when_the_program_knows_that_it_is_there() {
    let calls = record(&pocl(), || {
        let (session, [mut first, mut second, mut third]) = (Session::first(), [[0u8; 4]; 3]);
        write(session, false, &[1, 0, 0, 0]);
        session.launch();
        // A write whose source an earlier read fills.
        read_into(session, false, &mut first);
        write(session, false, &first);
        session.launch();
        // A read that another overwrites has nothing to be checked against.
        read_into(session, false, &mut second);
        session.launch();
        read_into(session, false, &mut second);
        must!(clFinish(session.queue));

        // A write that waits for a user event, and whose source is filled meanwhile.
        let gate = create!(clCreateUserEvent(session.context)).unwrap();
        must!(clEnqueueWriteBuffer(session.queue, session.buffer, 0, 0, 4, &mut third, 1, &gate, 0));
        std::hint::black_box(&mut third)[0] = 5;
        must!(clSetUserEventStatus(gate, 0));
        read_into(session, true, &mut first);
    });
    assert_eq!(data(&calls, Role::INPUT), [[1, 0, 0, 0], [3, 0, 0, 0], [5, 0, 0, 0]]);
    assert_eq!(data(&calls, Role::OUTPUT), [&[3, 0, 0, 0][..], &[], &[27, 0, 0, 0], &[5, 0, 0, 0]]);
}

#[test]
#[ignore = "needs real drivers"]
fn rectangles_images_and_mapped_memory_are_kept_without_their_pitches() {
    let calls = record(&pocl(), || {
        let Session { context, queue, buffer, .. } = Session::first();
        let (host, zero, mut room) =
            (std::array::from_fn::<u8, 64, _>(|index| index as u8), [0usize; 3], [0u8; 64]);
        must!(clEnqueueWriteBufferRect(
            queue,
            buffer,
            1,
            &zero,
            &[1usize, 1, 0],
            &[2usize, 2, 2],
            0,
            0,
            8,
            32,
            &host,
            0,
            0,
            0
        ));
        let format = [CL_RGBA, CL_UNSIGNED_INT8];
        let image =
            create!(clCreateImage2D(context, CL_MEM_COPY_HOST_PTR, &format, 1, 2, 16, &host)).unwrap();
        must!(clEnqueueReadImage(queue, image, 1, &zero, &[1usize, 2, 1], 32, 0, &mut room, 0, 0, 0));
        create!(clEnqueueMapImage(
            queue,
            image,
            1,
            CL_MAP_READ,
            &zero,
            &[1usize, 2, 1],
            &mut 0usize,
            0,
            0,
            0,
            0
        ))
        .unwrap();

        let mapped =
            create!(clEnqueueMapBuffer(queue, buffer, 0, CL_MAP_READ | CL_MAP_WRITE, 2, 2, 0, 0, 0)).unwrap();
        must!(clFinish(queue));
        // SAFETY: it is mapped for writing.
        unsafe { *(mapped as *mut u8) = 99 };
        must!(clEnqueueUnmapMemObject(queue, buffer, mapped, 0, 0, 0));

        let svm = call!(clSVMAlloc(context, CL_MEM_READ_WRITE, 64, 0));
        must!(clEnqueueSVMMemcpy(queue, 1, svm, &host[60..], 4, 0, 0, 0));
        must!(clEnqueueSVMMap(queue, 1, CL_MAP_READ, svm + 1, 2, 0, 0, 0));
    });
    let pixels = [0, 1, 2, 3, 16, 17, 18, 19];
    assert_eq!(data(&calls, Role::INPUT), [&[9, 10, 17, 18, 41, 42, 49, 50][..], &pixels, &[60, 61, 62, 63]]);
    assert_eq!(data(&calls, Role::OUTPUT), [pixels]);
    assert_eq!(data(&calls, Role::MAPPED), [&pixels[..], &[17, 18], &[99, 18], &[61, 62]]);
}

#[test]
#[ignore = "needs real drivers"]
fn the_command_says_what_the_file_holds_and_hides_cached_binaries() {
    let machine = pocl();
    machine.compile("compute.c", "compute", &[]);
    ["cache/pyopencl/binary", "cache/fonts/kept", "cache/tinygrad/cache.db", "cache/tinygrad/downloads"]
        .iter()
        .for_each(|path| _ = machine.write(path, ""));
    let script = "ls $XDG_CACHE_HOME/*/ >listed; ./compute; exit 7";
    let run = outcome(&mut machine.clmux(&["record", "-o", "100%p", "--", "sh", "-c", script]));
    assert_eq!(run.status.code(), Some(7));
    assert_has(&run.stderr, " of 1 process in 100%p (");
    assert_has(&run.stderr, "it holds the code of 1 program, the kernels' arguments and ");
    assert!(machine.read("listed").contains("kept") && !machine.read("listed").contains("binary"));
    assert!(machine.read("listed").contains("downloads") && !machine.read("listed").contains("cache.db"));
    assert!(machine.path("cache/fonts/kept").exists());

    let idle = outcome(&mut machine.clmux(&["record", "-o", "idle", "--", "true"])).ok();
    assert!(idle.stderr.contains("nothing was recorded") && !machine.path("idle").exists());
}

#[test]
fn shared_memory_is_taken_when_it_passes_between_the_host_and_the_device() {
    let machine = Machine::one(
        Mock::new().line("extension clHostMemAllocINTEL").line("extension clSetKernelArgMemPointerINTEL"),
    );
    let calls = record(&machine, || {
        let session = Session::first();
        let extension = |function: Function, args: &[u64]| {
            let name = c_string(function.name());
            invoke_at(
                call!(clGetExtensionFunctionAddressForPlatform(session.platform, name.as_c_str())),
                function,
                args,
            )
        };
        let address = extension(Function::clHostMemAllocINTEL, &[session.context as u64, 0, 8, 0, 0]);
        extension(Function::clSetKernelArgMemPointerINTEL, &[session.kernel as u64, 0, address as u64]);
        for _ in 0..2 {
            (0..2).for_each(|_| must!(clEnqueueTask(session.queue, session.kernel, 0, 0, 0)));
            (0..2).for_each(|_| must!(clFinish(session.queue)));
        }
    });
    let parts = |call: &Call| [Role::SHARED_BEFORE, Role::SHARED_AFTER].map(|role| call.parts(role).count());
    assert_eq!(
        calls[calls.len() - 8..].iter().map(parts).collect::<Vec<_>>(),
        [[1, 0], [0, 0], [0, 1], [0, 0]].repeat(2)
    );
}

/// The first release made this file. Every later one has to read it, so it is never made again.
#[test]
fn a_recording_in_version_1_of_the_format_is_read() {
    let machine = Machine::new();
    std::fs::copy(project_file("tests/fixtures/version-1.clmux"), machine.path("recording")).unwrap();
    let (calls, warnings) = read(&machine);
    assert_eq!(warnings, [""; 0]);
    let numbers = |factor: i32| {
        (0..20_000).flat_map(|index| (factor * (index / 100)).to_ne_bytes()).collect::<Vec<_>>()
    };
    assert!(data(&calls, Role::INPUT) == [numbers(1)] && data(&calls, Role::OUTPUT) == [numbers(7)]);
    let first = |function| calls.iter().find(|call| call.function() == function).unwrap();
    let source = first(Function::clCreateProgramWithSource).item(2, 0, usize::MAX).unwrap();
    assert!(
        includes::flatten(source, first(Function::clBuildProgram))
            .unwrap()
            .starts_with(b"typedef int number;")
    );
    let shown = outcome(&mut machine.clmux(&["show", "recording"])).ok().stdout;
    for wanted in [
        "pocl clSetKernelArg(kernel=kernel#1 \"scale\"",
        "(int by = 7)",
        "(device time)",
        "CL_INVALID_COMMAND_QUEUE",
    ] {
        assert_has(&shown, wanted);
    }
}
