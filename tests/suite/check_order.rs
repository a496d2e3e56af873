//! `CLMUX_CHECK=deep`: races between commands, read-only buffers, and transfers that do not block.

use crate::support::*;
use std::ffi::CStr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

const SOURCE: &CStr = c"
    kernel void put(global int *out, int first, int step) { out[first + step * get_global_id(0)] += 0x01010101; }
    kernel void copy(global int *out, global const int *in) { out[get_global_id(0)] = in[get_global_id(0)] + 1; }
    kernel void peek(global int *out, global int *in) { out[get_global_id(0)] = in[get_global_id(0)] + 1; }";

static ZEROS: [u8; 256] = [0; 256];

/// Two in-order queues, and a buffer `x` of 64 zeros.
#[derive(Clone, Copy)]
struct Scene {
    context: usize,
    device: usize,
    program: usize,
    queues: [usize; 2],
    x: usize,
}

/// Calls a command with a wait list, and gives its event.
macro_rules! enqueue {
    ($name:ident($($arg:expr),*), $after:expr) => {{
        let (after, mut event): (&[usize], _) = ($after, 0usize);
        must!($name($($arg,)* after.len(), if after.is_empty() { 0 } else { after.word() }, &mut event));
        event
    }};
}

impl Scene {
    fn new() -> Self {
        let device = devices(platforms()[0], CL_DEVICE_TYPE_ALL).unwrap()[0];
        let context = create!(clCreateContext(0, 1, &device, 0, 0)).unwrap();
        let program = create!(clCreateProgramWithSource(context, 1, &SOURCE.as_ptr(), 0)).unwrap();
        must!(clBuildProgram(program, 0, 0, 0, 0, 0));
        let queues = [(); 2].map(|()| create!(clCreateCommandQueue(context, device, 0)).unwrap());
        let scene = Self { context, device, program, queues, x: 0 };
        Self { x: scene.buffer(0), ..scene }
    }

    fn buffer(&self, flags: u64) -> usize {
        create!(clCreateBuffer(self.context, flags | CL_MEM_COPY_HOST_PTR, 256, &ZEROS)).unwrap()
    }

    fn out_of_order(self) -> Self {
        let queue =
            create!(clCreateCommandQueue(self.context, self.device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE));
        Self { queues: [queue.unwrap(); 2], ..self }
    }

    fn write(&self, queue: usize, offset: usize, size: usize, after: &[usize]) -> usize {
        enqueue!(clEnqueueWriteBuffer(self.queues[queue], self.x, 0, offset, size, &ZEROS), after)
    }

    fn read(&self, queue: usize, offset: usize, size: usize, after: &[usize]) -> [i32; 64] {
        let mut numbers = [0; 64];
        enqueue!(clEnqueueReadBuffer(self.queues[queue], self.x, 1, offset, size, &mut numbers), after);
        numbers
    }

    /// Changes 32 of the numbers.
    fn put(&self, queue: usize, first: i32, step: i32, after: &[usize]) -> usize {
        let kernel = create!(clCreateKernel(self.program, c"put")).unwrap();
        must!(clSetKernelArg(kernel, 0, 8, &self.x));
        must!(clSetKernelArg(kernel, 1, 4, &first));
        must!(clSetKernelArg(kernel, 2, 4, &step));
        enqueue!(clEnqueueNDRangeKernel(self.queues[queue], kernel, 1, 0, &32usize, 0), after)
    }

    /// Launches a kernel that reads `x` into a new buffer.
    fn consume(&self, queue: usize, name: &CStr, after: &[usize]) -> usize {
        let kernel = create!(clCreateKernel(self.program, name)).unwrap();
        must!(clSetKernelArg(kernel, 0, 8, &self.buffer(0)));
        must!(clSetKernelArg(kernel, 1, 8, &self.x));
        enqueue!(clEnqueueNDRangeKernel(self.queues[queue], kernel, 1, 0, &32usize, 0), after)
    }

    fn finish(&self) {
        self.queues.into_iter().for_each(|queue| must!(clFinish(queue)));
    }

    fn flush(&self) {
        self.queues.into_iter().for_each(|queue| must!(clFlush(queue)));
    }
}

fn both_drivers() -> [Machine; 2] {
    [pocl(), rusticl()]
}

/// Runs a program, which must draw a message with each of these texts and no other. Only warnings let it pass.
#[track_caller]
fn assert_draws(machine: &Machine, wanted: &[&str], program: impl FnOnce(Scene)) {
    let outcome = machine.with("CLMUX_CHECK", "deep,strict,!leaks").run(|| program(Scene::new()));
    let messages = outcome.stderr.lines().filter_map(|line| line.strip_prefix("clmux: check: "));
    let messages: Vec<_> = messages.filter(|line| !line.starts_with("calls refused")).collect();
    let passes = wanted.iter().all(|text| text.starts_with("warning"));
    assert_eq!(
        (messages.len(), outcome.status.code()),
        (wanted.len(), Some((!passes).into())),
        "{outcome:?}"
    );
    messages.iter().zip(wanted).for_each(|(message, text)| assert_has(message, text));
}

#[test]
#[ignore = "needs real drivers"]
fn a_race_between_transfers_names_both_and_the_missing_event() {
    let wanted = "clEnqueueReadBuffer in queue#2 reads bytes 200..208 of buffer#1, and clEnqueueWriteBuffer in queue#1 \
                  writes the same bytes; nothing orders the two, so add event#1 to this command's wait list";
    for machine in both_drivers() {
        assert_draws(&machine, &[wanted], |scene| {
            scene.write(0, 8, 200, &[]);
            scene.read(1, 0, 8, &[]);
            scene.read(1, 200, 56, &[]);
            scene.finish();
        });
    }
}

#[test]
#[ignore = "needs real drivers"]
fn sub_buffers_and_rectangles_race_only_where_their_bytes_meet() {
    assert_draws(&pocl(), &["reads bytes 144..148 of buffer#1, and clEnqueueWriteBufferRect"], |scene| {
        let part =
            create!(clCreateSubBuffer(scene.x, 0, CL_BUFFER_CREATE_TYPE_REGION, &[128usize, 128])).unwrap();
        let (origin, region) = ([0usize; 3], [4usize, 8, 1]);
        enqueue!(
            clEnqueueWriteBufferRect(
                scene.queues[0],
                part,
                0,
                &origin,
                &origin,
                &region,
                16,
                0,
                0,
                0,
                &ZEROS
            ),
            &[]
        );
        [(0, 128), (132, 12), (140, 12)]
            .into_iter()
            .for_each(|(offset, size)| _ = scene.read(1, offset, size, &[]));
        scene.finish();
    });
}

#[test]
#[ignore = "needs real drivers"]
fn a_kernel_between_the_rows_of_a_rectangle_draws_no_warning() {
    assert_draws(&pocl(), &[], |scene| {
        let whole = create!(clCreateBuffer(scene.context, CL_MEM_COPY_HOST_PTR, 512, &[0u8; 512])).unwrap();
        let part =
            create!(clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &[128usize, 128])).unwrap();
        // While it is unset, the launch is not looked at.
        let gate = create!(clCreateUserEvent(scene.context)).unwrap();
        Scene { x: part, ..scene }.put(0, 0, 1, &[]);
        must!(clSetUserEventStatus(gate, CL_COMPLETE));
        let (origin, region) = ([0usize; 3], [128usize, 2, 1]);
        enqueue!(
            clEnqueueWriteBufferRect(
                scene.queues[1],
                whole,
                0,
                &origin,
                &origin,
                &region,
                256,
                0,
                0,
                0,
                &ZEROS
            ),
            &[]
        );
        scene.finish();
    });
}

#[test]
#[ignore = "needs real drivers"]
fn kernels_race_only_where_one_changes_what_the_other_touches() {
    let wanted = [
        "kernel#6 \"put\" in queue#2, through argument 0 (global int* out), writes bytes 124..128 of buffer#1, and kernel#5",
        "clEnqueueReadBuffer in queue#1 reads bytes 128..252 of buffer#1, and kernel#6 \"put\"",
    ];
    for machine in both_drivers() {
        assert_draws(&machine, &wanted, |scene| {
            scene.consume(0, c"peek", &[]);
            scene.consume(1, c"copy", &[]);
            scene.finish();
            scene.put(0, 0, 2, &[]);
            scene.put(1, 1, 2, &[]);
            scene.finish();
            assert_eq!(scene.read(0, 0, 256, &[]), [0x01010101; 64]);
            scene.put(0, 0, 1, &[]);
            scene.put(1, 31, 1, &[]);
            scene.read(0, 128, 128, &[]);
            scene.finish();
        });
    }
}

#[test]
#[ignore = "needs real drivers"]
fn kernels_that_keep_apart_stay_unreported_when_they_are_no_longer_looked_at() {
    assert_draws(&pocl(), &[], |scene| {
        (0..200).for_each(|turn| _ = scene.put(turn % 2, turn as i32 % 2, 2, &[]));
        scene.finish();
        assert_eq!(scene.read(0, 0, 256, &[]), [100 * 0x01010101; 64]);
    });
}

#[test]
#[ignore = "needs real drivers"]
fn a_kernel_that_does_not_wait_for_its_input_is_a_finding_only_if_all_of_it_is_at_stake() {
    let finding =
        "through argument 1 (global const int* in), reads bytes 0..256 of buffer#1, and clEnqueueWriteBuffer";
    let warning = "warning: kernel#1";
    for (size, kernel, wanted) in [(256, c"copy", finding), (128, c"copy", warning), (256, c"peek", warning)]
    {
        assert_draws(&pocl(), &[wanted], |scene| {
            scene.write(0, 0, size, &[]);
            scene.consume(1, kernel, &[]);
            scene.finish();
        });
    }
}

#[test]
#[ignore = "needs real drivers"]
fn every_way_of_ordering_two_commands_counts() {
    static HAS_CALLED: AtomicBool = AtomicBool::new(false);
    extern "C" fn note(_: usize, _: i32, _: usize) {
        HAS_CALLED.store(true, SeqCst);
    }
    let ways: [fn(Scene, usize); 7] = [
        |scene, event| _ = enqueue!(clEnqueueBarrierWithWaitList(scene.queues[1]), &[event]),
        |scene, _| {
            let marker = enqueue!(clEnqueueMarkerWithWaitList(scene.queues[0]), &[]);
            scene.flush();
            enqueue!(clEnqueueBarrierWithWaitList(scene.queues[1]), &[marker]);
        },
        |scene, _| must!(clFinish(scene.queues[0])),
        |_, event| must!(clWaitForEvents(1, &event)),
        |scene, event| _ = scene.read(0, 0, 4, &[event]),
        |_, event| {
            while number(Function::clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS)
                != Ok(CL_COMPLETE)
            {}
        },
        |_, event| {
            must!(clSetEventCallback(event, CL_COMPLETE, note as *const () as usize, 0));
            while !HAS_CALLED.swap(false, SeqCst) {
                std::thread::yield_now();
            }
        },
    ];
    assert_draws(&pocl(), &[], |scene| {
        for (scene, way) in
            [scene, scene.out_of_order()].into_iter().flat_map(|scene| ways.map(|way| (scene, way)))
        {
            let event = scene.write(0, 0, 256, &[]);
            scene.flush();
            way(scene, event);
            scene.write(1, 0, 256, &[]);
            scene.finish();
        }
    });
}

#[test]
#[ignore = "needs real drivers"]
fn a_marker_does_not_order_an_out_of_order_queue() {
    assert_draws(&pocl(), &["the queue is out of order, and nothing orders the two"], |scene| {
        let scene = scene.out_of_order();
        scene.put(0, 0, 1, &[]);
        enqueue!(clEnqueueMarkerWithWaitList(scene.queues[0]), &[]);
        scene.read(0, 0, 256, &[]);
        scene.finish();
    });
}

#[test]
#[ignore = "needs real drivers"]
fn commands_behind_a_user_event_race_unless_the_host_orders_them() {
    for (waits, wanted) in [(true, &[][..]), (false, &["writes bytes 0..256 of buffer#1"])] {
        assert_draws(&pocl(), wanted, |scene| {
            let gate = create!(clCreateUserEvent(scene.context)).unwrap();
            let first = scene.write(0, 0, 256, &[]);
            scene.write(1, 0, 256, &[gate]);
            Scene { x: scene.buffer(0), ..scene }.put(1, 0, 1, &[]);
            waits.then(|| must!(clWaitForEvents(1, &first)));
            must!(clSetUserEventStatus(gate, CL_COMPLETE));
            scene.finish();
        });
    }
}

#[test]
#[ignore = "needs real drivers"]
fn a_launch_returns_although_a_callback_before_it_waits_for_the_launching_thread() {
    static LOCK: Mutex<()> = Mutex::new(());
    extern "C" fn wait(_: usize, _: i32, _: usize) {
        drop(LOCK.lock());
    }
    assert_draws(&pocl(), &[], |scene| {
        let (held, gate) = (LOCK.lock(), create!(clCreateUserEvent(scene.context)).unwrap());
        must!(clSetEventCallback(scene.put(0, 0, 1, &[gate]), CL_COMPLETE, wait as *const () as usize, 0));
        must!(clSetUserEventStatus(gate, CL_COMPLETE));
        scene.put(0, 32, 1, &[]);
        drop(held);
        assert_eq!(scene.read(0, 0, 256, &[]), [0x01010101; 64]);
    });
}

#[test]
#[ignore = "needs real drivers"]
fn a_kernel_that_changes_svm_races_with_a_copy() {
    assert_draws(&pocl(), &["clEnqueueSVMMemcpy in queue#2 reads bytes 16..128 of svm#1"], |scene| {
        let address = call!(clSVMAlloc(scene.context, CL_MEM_READ_WRITE, 256, 0));
        enqueue!(clEnqueueSVMMemcpy(scene.queues[0], 1, address, &ZEROS, 256), &[]);
        let kernel = create!(clCreateKernel(scene.program, c"put")).unwrap();
        must!(clSetKernelArgSVMPointer(kernel, 0, address));
        [(1, 0), (2, 1)]
            .into_iter()
            .for_each(|(index, value)| must!(clSetKernelArg(kernel, index, 4, &value)));
        enqueue!(clEnqueueNDRangeKernel(scene.queues[0], kernel, 1, 0, &32usize, 0), &[]);
        for offset in [128, 16] {
            enqueue!(clEnqueueSVMMemcpy(scene.queues[1], 1, &mut [0u8; 128], address + offset, 128), &[]);
        }
        scene.finish();
    });
}

#[test]
#[ignore = "needs real drivers"]
fn a_kernel_that_changes_a_read_only_buffer_is_a_finding() {
    for (machine, hidden) in both_drivers().into_iter().zip([CL_MEM_HOST_NO_ACCESS, 0]) {
        assert_draws(&machine, &["the kernel has changed bytes 8..136 of buffer#2"], |scene| {
            must!(clReleaseCommandQueue(scene.queues[1]));
            let scene = Scene { x: scene.buffer(CL_MEM_READ_ONLY | hidden), ..scene };
            scene.consume(0, c"peek", &[]);
            scene.put(0, 2, 1, &[]);
            must!(clFinish(scene.queues[0]));
        });
    }
}

#[test]
#[ignore = "needs real drivers"]
fn a_source_that_is_changed_or_freed_too_early_is_a_finding() {
    let wanted =
        ["of 256 bytes in queue#1 did not block, and the host changed or freed", "the host freed its source"];
    assert_draws(&pocl(), &wanted, |scene| {
        let mut numbers = [1; 64];
        enqueue!(clEnqueueWriteBuffer(scene.queues[0], scene.x, 0, 0, 256, &mut numbers), &[]);
        *std::hint::black_box(&mut numbers[40]) = 2;
        scene.finish();

        // The C library gives so large a block back to the kernel. The launch is looked at, so the write ends first.
        let large = vec![1u8; 64 << 20];
        enqueue!(clEnqueueWriteBuffer(scene.queues[0], scene.x, 0, 0, 256, &large[..]), &[]);
        scene.put(0, 0, 1, &[]);
        drop(large);
        scene.finish();
    });
}

#[test]
#[ignore = "needs real drivers"]
fn one_changed_byte_in_a_large_source_is_a_finding() {
    assert_draws(&pocl(), &["of 1048576 bytes in queue#1 did not block, and the host changed"], |scene| {
        let (buffer, mut bytes) =
            (create!(clCreateBuffer(scene.context, 0, 1 << 20, 0)).unwrap(), vec![1u8; 1 << 20]);
        enqueue!(clEnqueueWriteBuffer(scene.queues[0], buffer, 0, 0, bytes.len(), &mut bytes[..]), &[]);
        *std::hint::black_box(&mut bytes[12345]) = 2;
        scene.finish();
    });
}

#[test]
#[ignore = "needs real drivers"]
fn a_destructor_casts_doubt_only_on_the_commands_before_it() {
    static HAS_GONE: AtomicBool = AtomicBool::new(false);
    extern "C" fn note(_: usize, _: usize) {
        HAS_GONE.store(true, SeqCst);
    }
    assert_draws(&pocl(), &["warning: clEnqueueReadBuffer", "reads bytes 0..8 of buffer#1"], |scene| {
        let source = scene.buffer(0);
        must!(clSetMemObjectDestructorCallback(source, note as *const () as usize, 0));
        must!(clEnqueueCopyBuffer(scene.queues[0], source, scene.x, 0, 0, 256, 0, 0, 0));
        must!(clReleaseMemObject(source));
        scene.flush();
        while !HAS_GONE.load(SeqCst) {
            std::thread::yield_now();
        }
        scene.read(1, 0, 256, &[]);
        scene.write(0, 0, 8, &[]);
        scene.read(1, 0, 256, &[]);
        scene.finish();
    });
}

#[test]
#[ignore = "needs real drivers"]
fn a_source_may_be_changed_by_commands_and_after_a_wait() {
    for machine in both_drivers() {
        assert_draws(&machine, &[], |scene| {
            let (queue, mut numbers) = (scene.queues[0], [1; 64]);
            let write = |numbers: &mut [i32; 64]| {
                enqueue!(clEnqueueWriteBuffer(queue, scene.x, 0, 0, 256, &mut *numbers), &[])
            };
            for blocks in [1, 0] {
                write(&mut numbers);
                scene.put(0, 0, 1, &[]);
                enqueue!(clEnqueueReadBuffer(queue, scene.x, blocks, 0, 256, &mut numbers), &[]);
            }
            must!(clWaitForEvents(1, &write(&mut numbers)));
            assert_eq!(std::mem::replace(&mut numbers[0], 7), 0x02020203);
            let shared =
                create!(clCreateBuffer(scene.context, CL_MEM_USE_HOST_PTR, 256, &mut numbers)).unwrap();
            write(&mut numbers);
            Scene { x: shared, ..scene }.put(0, 0, 1, &[]);
            scene.finish();
        });
    }
}

#[test]
#[ignore = "needs real drivers"]
fn a_read_that_the_program_never_waits_for_is_a_finding() {
    assert_draws(
        &pocl(),
        &["of 64 bytes in queue#2 did not block, and the program ended without waiting"],
        |scene| {
            for (queue, size) in scene.queues.into_iter().zip([128, 64]) {
                enqueue!(clEnqueueReadBuffer(queue, scene.x, 0, 0, size, vec![0u8; size].leak()), &[]);
            }
            must!(clFinish(scene.queues[0]));
        },
    );
}
