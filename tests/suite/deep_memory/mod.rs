//! `CLMUX_CHECK=deep` finds writes outside memory, reads of what nothing wrote and faults.

mod hidden;

use crate::support::*;
use Function::*;

const SOURCE: &std::ffi::CStr = c"
kernel void put(global int *unused, global int *out, long at) { out[at + get_global_id(0)] = 7; }
kernel void add(global const float *in, global float *out) { out[get_global_id(0)] += in[get_global_id(0)]; }
kernel void copy(global const int *in, global int *out) { out[get_global_id(0)] = in[get_global_id(0)]; }";

/// On these, padded memory is the host's.
fn cpus() -> [Machine; 2] {
    [pocl(), rusticl()]
}

/// Oclgrind says that it is a GPU too, so it gets sub-buffers.
fn gpu() -> Machine {
    oclgrind().with("OCLGRIND_MAX_ERRORS", "0").with("OCLGRIND_LOG", "/dev/null")
}

fn drivers() -> impl Iterator<Item = Machine> {
    cpus().into_iter().chain([gpu()])
}

fn deep(machine: &Machine) -> Machine {
    machine.with("CLMUX_CHECK", "deep,strict,!leaks")
}

/// The messages, without their advice, their places and the total.
fn messages(outcome: &Outcome) -> Vec<&str> {
    let all = outcome.stderr.lines().filter_map(|line| line.strip_prefix("clmux: check: "));
    all.filter(|line| !line.starts_with("calls refused")).filter_map(|line| line.split(';').next()).collect()
}

#[derive(Clone, Copy)]
struct Bench {
    session: Session,
    queue: usize,
    program: usize,
}

impl Bench {
    fn new() -> Self {
        let session = Session::first();
        let program = create!(clCreateProgramWithSource(session.context, 1, &SOURCE.as_ptr(), 0)).unwrap();
        must!(clBuildProgram(program, 0, 0, 0, 0, 0));
        Self { session, queue: session.queue, program }
    }

    fn buffer(&self, size: usize) -> usize {
        create!(clCreateBuffer(self.session.context, 0, size, 0)).unwrap()
    }

    fn svm(&self, size: usize) -> usize {
        call!(clSVMAlloc(self.session.context, CL_MEM_READ_WRITE, size, 0))
    }

    fn launch(&self, name: &std::ffi::CStr, items: usize, set: impl Fn(usize)) {
        let kernel = create!(clCreateKernel(self.program, name)).unwrap();
        set(kernel);
        must!(clEnqueueNDRangeKernel(self.queue, kernel, 1, 0, &items, 0, 0, 0, 0));
        must!(clReleaseKernel(kernel));
    }

    fn run(&self, name: &std::ffi::CStr, items: usize, buffers: [usize; 2]) {
        self.launch(name, items, |kernel| {
            (0..2).for_each(|at| must!(clSetKernelArg(kernel, at, 8, &buffers[at])))
        });
    }

    fn put(&self, buffer: usize, at: i64, items: usize) {
        self.launch(c"put", items, |kernel| {
            must!(clSetKernelArg(kernel, 0, 8, &self.session.buffer));
            must!(clSetKernelArg(kernel, 1, 8, &buffer));
            must!(clSetKernelArg(kernel, 2, 8, &at));
        });
    }

    fn write(&self, buffer: usize, offset: usize, data: &[u32]) {
        must!(clEnqueueWriteBuffer(self.queue, buffer, 1, offset, 4 * data.len(), data, 0, 0, 0));
    }

    fn read(&self, buffer: usize, offset: usize, count: usize) -> Vec<u32> {
        let mut data = vec![0u32; count];
        must!(clEnqueueReadBuffer(self.queue, buffer, 1, offset, 4 * count, &mut data[..], 0, 0, 0));
        data
    }
}

fn part(buffer: usize, flags: u64, origin: usize, size: usize) -> Result<usize, i32> {
    create!(clCreateSubBuffer(buffer, flags, CL_BUFFER_CREATE_TYPE_REGION, &[origin, size]))
}

const PUT: &str = "argument 1 (global int* out) of kernel#";

#[test]
#[ignore = "needs real drivers"]
fn a_write_on_either_side_is_pinned_on_its_launch_and_argument() {
    for machine in drivers() {
        let outcome = deep(&machine).run(|| {
            let bench = Bench::new();
            let (small, large) = (bench.buffer(402), bench.buffer(1 << 20));
            // Only the first launch from a place is waited for, and the program never waits.
            for (buffer, at, items) in
                [(small, 0, 100), (small, 90, 13), (small, 0, 100), (large, -2, 4), (large, 0, 4)]
            {
                bench.put(buffer, at, items);
            }
        });
        assert_eq!(
            messages(&outcome),
            [
                format!(
                    "a launch wrote past the end of {PUT}3 \"put\": it changed bytes 402..412 of buffer#2, which has 402"
                ),
                format!(
                    "a launch wrote before the start of {PUT}5 \"put\": it changed bytes -8..0 of buffer#3, which has 1048576"
                )
            ]
        );
        assert_eq!(outcome.status.code(), Some(1));
    }
}

#[test]
#[ignore = "needs real drivers"]
fn launches_that_share_a_scan_are_blamed_and_the_next_in_any_queue_is_not() {
    let outcome = deep(&pocl()).run(|| {
        let Bench { session: Session { context, device, queue, buffer, kernel, .. }, program, .. } =
            Bench::new();
        let other = create!(clCreateCommandQueue(context, device, 0)).unwrap();
        let put = create!(clCreateKernel(program, c"put")).unwrap();
        [(put, 0), (put, 1), (kernel, 0)]
            .iter()
            .for_each(|(kernel, at)| must!(clSetKernelArg(*kernel, *at, 8, &buffer)));
        // The first two rounds are sound, so that no launch is waited for afterwards.
        for (at, next) in std::hint::black_box(vec![(0i64, queue), (0, other), (64, queue), (65, other)]) {
            for at in std::hint::black_box(vec![0, at, 0]) {
                must!(clSetKernelArg(put, 2, 8, &at));
                must!(clEnqueueNDRangeKernel(queue, put, 1, 0, &1usize, 0, 0, 0, 0));
            }
            if next == other {
                must!(clFinish(queue));
            }
            must!(clEnqueueNDRangeKernel(next, kernel, 1, 0, &1usize, 0, 0, 0, 0));
            must!(clFinish(next));
        }
    });
    assert_has(&outcome.stderr, "\"put\": it changed bytes 256..260");
    assert_has(&outcome.stderr, "other findings: 2");
    assert_lacks(&outcome.stderr, "triple");
}

#[test]
#[ignore = "needs real drivers"]
fn arithmetic_on_a_guard_and_a_copy_of_one_are_found() {
    for machine in cpus() {
        let outcome = deep(&machine).run(|| {
            let bench = Bench::new();
            let buffers = [(); 2].map(|()| bench.buffer(400));
            buffers.iter().for_each(|buffer| bench.write(*buffer, 0, &[0; 100]));
            bench.run(c"add", 128, buffers);
            bench.run(c"copy", 101, buffers);
        });
        assert_has(&outcome.stderr, "\"add\": it changed bytes 400..51");
        assert_has(&outcome.stderr, "\"copy\": it changed bytes 400..404 of buffer#3");
    }
}

#[test]
#[ignore = "needs real drivers"]
fn a_launch_behind_a_user_event_or_out_of_order_is_scanned_without_a_wait() {
    let outcome = deep(&pocl()).run(|| {
        let mut bench = Bench::new();
        let Session { context, device, .. } = bench.session;
        bench.queue =
            create!(clCreateCommandQueue(context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)).unwrap();
        let (gate, buffer) = (create!(clCreateUserEvent(context)).unwrap(), bench.buffer(16));
        must!(clEnqueueBarrierWithWaitList(bench.queue, 1, &gate, 0));
        bench.put(buffer, 4, 1);
        must!(clReleaseMemObject(buffer));
        must!(clSetUserEventStatus(gate, CL_COMPLETE));
        must!(clFinish(bench.queue));
        write_to(2, "finished\n");
    });
    let (before, _) = outcome.stderr.split_once("finished").unwrap();
    assert_has(before, "it changed bytes 16..20 of buffer#2");
}

#[test]
#[ignore = "needs real drivers"]
fn svm_is_guarded_poisoned_and_freed_in_both_ways() {
    let outcome = deep(&pocl()).with("CLMUX_CHECK", "deep").run(|| {
        let bench = Bench::new();
        let Session { context, queue, .. } = bench.session;
        let count = || number::<u32>(clGetContextInfo, context, CL_CONTEXT_REFERENCE_COUNT).unwrap();
        let (before, [one, other]) = (count(), [bench.svm(64), bench.svm(64)]);
        // Too strict an alignment to be padded.
        let plain = call!(clSVMAlloc(context, 0, 64, 8192));
        let mut fresh = 0f32;
        must!(clEnqueueSVMMemcpy(queue, 1, &mut fresh, one, 4, 0, 0, 0));
        assert!(fresh.is_nan());
        bench.launch(c"put", 9, |kernel| {
            must!(clSetKernelArgSVMPointer(kernel, 0, other));
            must!(clSetKernelArgSVMPointer(kernel, 1, one + 32));
            must!(clSetKernelArg(kernel, 2, 8, &0i64));
        });
        must!(clFinish(queue));
        call!(clSVMFree(context, one));
        must!(clEnqueueSVMFree(queue, 1 + usize::from(plain != 0), &[other, plain], 0, 0, 0, 0, 0));
        must!(clFinish(queue));
        wait_until(|| count() == before);
        must!(clReleaseProgram(bench.program));
        bench.session.release();
    });
    assert_eq!(
        messages(&outcome.ok()),
        [format!(
            "a launch wrote past the end of {PUT}2 \"put\": it changed bytes 64..68 of svm#1, which has 64"
        )]
    );
}

#[test]
#[ignore = "needs real drivers"]
fn a_launch_is_not_blamed_for_the_host_or_a_transfer() {
    let outcome = deep(&pocl()).run(|| {
        let bench = Bench::new();
        let (buffer, svm) = (bench.buffer(64), bench.svm(64));
        let mapped =
            create!(clEnqueueMapBuffer(bench.queue, buffer, 1, CL_MAP_WRITE, 0, 64, 0, 0, 0)).unwrap();
        // SAFETY: the last four bytes are a guard's.
        unsafe { (mapped as *mut u8).write_bytes(0, 68) };
        must!(clEnqueueUnmapMemObject(bench.queue, buffer, mapped, 0, 0, 0));
        must!(clEnqueueSVMMemcpy(bench.queue, 1, svm, &[0u8; 72], 72, 0, 0, 0));
        bench.launch(c"put", 16, |kernel| {
            must!(clSetKernelArg(kernel, 0, 8, &buffer));
            must!(clSetKernelArgSVMPointer(kernel, 1, svm));
            must!(clSetKernelArg(kernel, 2, 8, &0i64));
        });
    });
    assert_eq!(
        messages(&outcome),
        [
            "the host wrote past the end of the memory that it unmaps here: it changed bytes 64..68 of buffer#2, which has 64",
            "clEnqueueSVMMemcpy wrote past the end of its destination: it changed bytes 64..72 of svm#1, which has 64"
        ]
    );
}

#[test]
#[ignore = "needs real drivers"]
fn a_buffer_that_is_mapped_for_its_pinned_memory_passes() {
    let outcome = deep(&pocl()).run(|| {
        let bench = Bench::new();
        let pinned = create!(clCreateBuffer(bench.session.context, CL_MEM_ALLOC_HOST_PTR, 64, 0)).unwrap();
        create!(clEnqueueMapBuffer(bench.queue, pinned, 1, CL_MAP_READ, 0, 64, 0, 0, 0)).unwrap();
    });
    assert_has(
        &outcome.ok().stderr,
        "warning: clEnqueueMapBuffer: it maps bytes 0..64 of buffer#2 for reading",
    );
}

#[test]
#[ignore = "needs real drivers"]
fn it_works_beside_a_recording_a_trace_and_device_time() {
    for machine in drivers() {
        let machine = deep(&machine).tracing("calls,summary").with("CLMUX_TRACE_DEVICE", "1");
        let outcome = machine.recording().run(|| {
            let bench = Bench::new();
            bench.session.compute();
            bench.put(bench.session.buffer, 64, 1);
            must!(clFinish(bench.queue));
        });
        assert_eq!(messages(&outcome).len(), 1, "{}", outcome.stderr);
        let shown = crate::support::outcome(&mut machine.clmux(&["show", "recording"])).ok().stdout;
        for text in [machine.read("trace"), shown] {
            assert_has(&text, "it changed bytes 256..260 of buffer#1");
            // None of our own calls shows.
            assert_lacks(&text, "clmux_scan");
            assert_eq!(text.matches("clCreateBuffer(").count(), 1, "{text}");
        }
    }
}

/// A driver's own threads let go of objects a little after their commands have ended.
fn wait_until(is_done: impl Fn() -> bool) {
    while !is_done() {
        std::thread::yield_now();
    }
}

#[test]
#[ignore = "needs real drivers"]
fn new_memory_is_nan_and_reading_it_is_reported() {
    for machine in drivers() {
        let outcome = deep(&machine).run(|| {
            let bench = Bench::new();
            let [blank, half, input, output] = [1 << 20, 64, 64, 64].map(|size| bench.buffer(size));
            assert!(bench.read(blank, 8, 1000).iter().all(|word| f32::from_bits(*word).is_nan()));
            must!(clEnqueueCopyBuffer(bench.queue, blank, output, 0, 0, 16, 0, 0, 0));
            bench.write(half, 0, &[1; 8]);
            bench.read(half, 0, 8);
            assert!(f32::from_bits(bench.read(half, 0, 16)[15]).is_nan());
            bench.run(c"copy", 16, [input, output]);
            bench.read(output, 0, 16);
        });
        assert_eq!(
            messages(&outcome),
            [
                "clEnqueueReadBuffer: it reads bytes 8..4008 of buffer#2, which nothing has written",
                "clEnqueueCopyBuffer: it reads bytes 0..16 of buffer#2, which nothing has written",
                "warning: clEnqueueReadBuffer: part of what it reads has never been written: bytes 32..64 of buffer#3",
                "warning: clEnqueueNDRangeKernel: argument 0 (global const int* in) of kernel#2 \"copy\" can only be read, \
                 but nothing has written bytes 0..64 of buffer#4",
            ]
        );
        assert_has(&outcome.stderr, "other findings: 2");
    }
}

#[test]
#[ignore = "needs real drivers"]
fn what_a_kernel_puts_into_a_read_only_buffer_counts_as_written() {
    let outcome = deep(&pocl()).run(|| {
        let bench = Bench::new();
        let buffer = create!(clCreateBuffer(bench.session.context, CL_MEM_READ_ONLY, 4, 0)).unwrap();
        bench.put(buffer, 0, 1);
        assert_eq!(bench.read(buffer, 0, 1), [7]);
    });
    assert_has(&outcome.stderr, "which is read-only");
    assert_lacks(&outcome.stderr, "clEnqueueReadBuffer");
}

#[test]
#[ignore = "needs real drivers"]
fn a_read_that_waits_for_a_later_write_is_no_finding() {
    let outcome = deep(&pocl()).run(|| {
        let bench = Bench::new();
        let Session { context, device, .. } = bench.session;
        let (gate, buffer) = (create!(clCreateUserEvent(context)).unwrap(), bench.buffer(4));
        let (other, mut value) = (create!(clCreateCommandQueue(context, device, 0)).unwrap(), 0u32);
        must!(clEnqueueReadBuffer(other, buffer, 0, 0, 4, &mut value, 1, &gate, 0));
        bench.write(buffer, 0, &[5]);
        must!(clSetUserEventStatus(gate, CL_COMPLETE));
        must!(clFinish(other));
        assert_eq!(value, 5);
    });
    assert_eq!(outcome.ok().stderr, "");
}

#[test]
#[ignore = "needs real drivers"]
fn a_fault_is_pinned_on_its_launch() {
    let outcome = deep(&pocl()).run(|| {
        let bench = Bench::new();
        bench.session.compute();
        bench.put(bench.buffer(4), 1 << 44, 1);
        call!(clFinish(bench.queue));
    });
    assert_has(&outcome.stderr, "during a launch of kernel#2 \"put\"");
    assert!(!outcome.status.success());
}

#[test]
#[ignore = "needs real drivers"]
fn a_fault_in_a_later_launch_has_its_suspects() {
    let outcome = deep(&pocl()).run(|| {
        let bench = Bench::new();
        let buffer = bench.buffer(4);
        for at in std::hint::black_box(vec![0, 1 << 44]) {
            bench.put(buffer, at, 1);
            call!(clFinish(bench.queue));
        }
    });
    assert_has(&outcome.stderr, "not known to have finished well: on queue#1, \"put\"\n");
}

/// NVIDIA's driver otherwise uploads them after the first launch, over what that has written.
#[test]
#[ignore = "needs Oclgrind"]
fn the_guards_of_a_gpu_buffer_are_on_the_device_before_the_program_has_it() {
    let machine = deep(&gpu());
    let spied = machine.with("OPENCL_LAYERS", machine.mock("spy", Mock::bare().line("loud")));
    let outcome =
        spied.run(|| _ = create!(clCreateBuffer(Session::first().context, CL_MEM_READ_WRITE, 64, 0)));
    let calls = outcome.ok().stdout;
    assert_has(
        calls.rsplit_once("clCreateBuffer").unwrap().1.split("clCreateSubBuffer").next().unwrap(),
        "Migrate",
    );
}
