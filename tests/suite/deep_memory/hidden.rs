//! The program cannot tell that its memory has guards.

use super::*;
use std::sync::Mutex;

static DESTROYED: Mutex<Vec<usize>> = Mutex::new(Vec::new());

extern "C" fn note_destruction(_: usize, which: usize) {
    DESTROYED.lock().unwrap().push(which);
}

/// Whether the driver takes flags that the specification forbids.
fn is_lax() -> bool {
    platform_name(platforms()[0]) == "Oclgrind"
}

/// Prints what a memory object says about itself.
fn describe(object: usize, parent: usize) {
    // Oclgrind adds a sub-buffer's offset even to a NULL pointer.
    let has_offset = |name| name == CL_MEM_HOST_PTR && parent != 0 && is_lax();
    let word = |name| if has_offset(name) { Ok(Vec::new()) } else { info(clGetMemObjectInfo, object, name) };
    let names = [CL_MEM_TYPE, CL_MEM_FLAGS, CL_MEM_SIZE, CL_MEM_HOST_PTR, CL_MEM_OFFSET, CL_MEM_PROPERTIES];
    names.iter().chain(&[CL_MEM_REFERENCE_COUNT]).for_each(|name| say!("{name:#x}: {:?}", word(*name)));
    say!(
        "{:?}",
        word(CL_MEM_ASSOCIATED_MEMOBJECT).map(|found| [0, parent].map(|one| found == one.to_ne_bytes()))
    );
}

fn look_for_padding() {
    let bench = Bench::new();
    let Session { context, queue, .. } = bench.session;
    let count = || number::<u32>(clGetContextInfo, context, CL_CONTEXT_REFERENCE_COUNT).unwrap();
    let data: Vec<u32> = (0..1024).collect();
    let copied = CL_MEM_COPY_HOST_PTR;
    for flags in [
        0,
        copied,
        CL_MEM_READ_ONLY | copied,
        CL_MEM_WRITE_ONLY | CL_MEM_ALLOC_HOST_PTR,
        CL_MEM_HOST_NO_ACCESS,
    ] {
        let source = if flags & copied == 0 { 0 } else { (&data[..]).word() };
        let buffer = create!(clCreateBuffer(context, flags, 4096, source)).unwrap();
        say!("flags {flags}: {}", count());
        describe(buffer, 0);
        let parts = [(0, 512, 512), (CL_MEM_READ_WRITE, 0, 4096), (0, 3584, 513), (0, 0, 0), (copied, 0, 4)];
        for (flags, origin, size) in parts.into_iter().filter(|part| part.0 == 0 || !is_lax()) {
            let part = part(buffer, flags, origin, size).inspect(|part| describe(*part, buffer));
            say!("part {flags} {origin} {size}: {:?}", part.map(|part| status!(clReleaseMemObject(part))));
        }
        say!("{}", status!(clEnqueueReadBuffer(queue, buffer, 1, 4093, 4, &mut 0, 0, 0, 0)));
        must!(clReleaseMemObject(buffer));
    }
    for (flags, size) in [(0, 0), (CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY, 4), (copied, 4)] {
        say!("{:?}", create!(clCreateBuffer(context, flags, size, 0)).err());
    }

    let buffer = create!(clCreateBuffer(context, copied, 4096, &data[..])).unwrap();
    let inner = part(buffer, 0, 1024, 1024).unwrap();
    say!("{:?}", part(inner, 0, 0, 4).err());
    bench.put(inner, 1, 2);
    say!("{:?} {:?}", bench.read(inner, 0, 4), bench.read(buffer, 1020, 5));

    let (buffer, callback) = (bench.buffer(4096), note_destruction as *const () as usize);
    let inner = part(buffer, 0, 0, 64).unwrap();
    for (which, object) in [buffer, inner].into_iter().enumerate() {
        must!(clSetMemObjectDestructorCallback(object, callback, which));
    }
    must!(clReleaseMemObject(buffer));
    bench.put(inner, 0, 1);
    must!(clFinish(queue));
    say!("{:?}", DESTROYED.lock().unwrap());
    must!(clReleaseMemObject(inner));
    wait_until(|| DESTROYED.lock().unwrap().len() == 2);
}

#[test]
#[ignore = "needs real drivers"]
fn a_correct_program_cannot_tell() {
    for machine in drivers() {
        let (plain, watched) =
            (machine.run(look_for_padding).ok(), deep(&machine).run(look_for_padding).ok());
        assert_eq!(messages(&watched), [""; 0]);
        let differences: Vec<_> = plain
            .lines()
            .into_iter()
            .zip(watched.lines())
            .enumerate()
            .filter(|(_, (one, other))| one != other)
            .collect();
        assert_eq!((differences.first(), plain.lines().len()), (None, watched.lines().len()));
    }
}

#[test]
#[ignore = "needs real drivers"]
fn an_image_is_made_from_a_padded_buffer_or_the_padding_is_named() {
    let program = || {
        let (Session { context, queue, .. }, data) = (Session::first(), Vec::from_iter(0..1024u32));
        let buffer = create!(clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, 4096, &data[..])).unwrap();
        let description = [CL_MEM_OBJECT_IMAGE1D_BUFFER as usize, 1024, 0, 0, 0, 0, 0, 0, buffer];
        if let Ok(image) = create!(clCreateImage(context, 0, &[CL_RGBA, CL_UNSIGNED_INT8], &description, 0)) {
            let mut pixels = [0u32; 4];
            must!(clEnqueueReadImage(
                queue,
                image,
                1,
                &[256usize, 0, 0],
                &[4usize, 1, 1],
                0,
                0,
                &mut pixels,
                0,
                0,
                0
            ));
            say!("{pixels:?} {:?}", info(clGetMemObjectInfo, image, CL_MEM_FLAGS));
        }
    };
    let [pocl, rusticl] = cpus();
    for machine in [pocl, gpu()] {
        let watched = deep(&machine).run(program).ok();
        assert_has(&watched.stdout, "[256, 257, 258, 259]");
        assert_eq!((watched.stdout, watched.stderr), (machine.run(program).stdout, String::new()));
    }
    assert_has(&deep(&rusticl).run(program).ok().stderr, "may have refused only because buffer#2 has guards");
}

#[test]
#[ignore = "needs real drivers"]
fn a_buffer_over_svm_knows_that_and_has_its_bounds() {
    let outcome = deep(&pocl()).run(|| {
        let bench = Bench::new();
        let svm = bench.svm(64);
        let over =
            |size: usize| create!(clCreateBuffer(bench.session.context, CL_MEM_USE_HOST_PTR, size, svm));
        assert_eq!(number::<u32>(clGetMemObjectInfo, over(64).unwrap(), CL_MEM_USES_SVM_POINTER), Ok(1));
        assert_eq!(over(65), Err(CL_INVALID_BUFFER_SIZE));
    });
    assert_eq!(outcome.ok().stderr, "");
}

#[test]
#[ignore = "needs real drivers"]
fn an_empty_launch_touches_nothing() {
    let outcome = deep(&pocl()).run(|| {
        let bench = Bench::new();
        bench.run(c"copy", 0, [bench.buffer(4), bench.buffer(4)]);
    });
    assert_eq!(outcome.ok().stderr, "");
}

#[test]
#[ignore = "needs real drivers"]
fn a_context_ends_with_its_last_release() {
    let outcome = pocl().with("CLMUX_CHECK", "deep,strict").run(|| {
        let session = Session::first();
        must!(clSetContextDestructorCallback(session.context, note_destruction as *const () as usize, 0));
        (0..3).for_each(|_| session.compute());
        session.release();
        wait_until(|| !DESTROYED.lock().unwrap().is_empty());
    });
    assert_eq!(outcome.ok().stderr, "");
}
