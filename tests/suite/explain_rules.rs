//! Each rule that explains a failed call, on a real driver.

use crate::support::*;

/// Announces the explanation that a call must get, in which `*` stands for any text, and makes the call.
macro_rules! cases {
    ($($name:ident($($arg:expr),*) => $wanted:literal;)*) => {$(
        write_to(2, concat!("case: ", $wanted, "\n"));
        call!($name($($arg),*));
    )*};
}
pub(crate) use cases;

fn fits(text: &str, pattern: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return text == pattern };
    text.strip_prefix(start)
        .is_some_and(|text| (0..=text.len()).any(|at| text.get(at..).is_some_and(|text| fits(text, rest))))
}

/// Runs a program of cases, each of which has to fail. An empty pattern stands for no explanation.
#[track_caller]
pub fn check(machine: &Machine, program: impl FnOnce()) {
    let stderr = machine.with("CLMUX_TRACE", "errors").run(program).ok().stderr;
    let is_wrong = |case: &&str| {
        let (wanted, trace) = case.split_once('\n').unwrap();
        let why = trace.split_once("(why)").and_then(|(_, note)| note.lines().nth(1)?.strip_prefix("    | "));
        !trace.contains(") = ") || !fits(why.unwrap_or(""), wanted)
    };
    let wrong: Vec<_> = stderr.split("case: ").skip(1).filter(is_wrong).collect();
    assert!(stderr.contains("case: ") && wrong.is_empty(), "{}", wrong.join("\n"));
}

pub fn buffer(session: &Session, flags: u64, size: usize) -> usize {
    create!(clCreateBuffer(session.context, flags, size, 0)).unwrap()
}

pub fn part(buffer: usize, origin: usize, size: usize) -> usize {
    create!(clCreateSubBuffer(buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &[origin, size])).unwrap()
}

pub const BYTES: [u32; 2] = [CL_RGBA, CL_UNORM_INT8];

/// A `cl_image_desc`.
pub fn plane(width: usize, height: usize, row_pitch: usize, memory: usize) -> [usize; 9] {
    [CL_MEM_OBJECT_IMAGE2D as usize, width, height, 0, 0, row_pitch, 0, 0, memory]
}

pub fn image(session: &Session, flags: u64, format: [u32; 2]) -> usize {
    create!(clCreateImage(session.context, flags, &format, &plane(8, 4, 0, 0), 0)).unwrap()
}

pub fn program(session: &Session, source: &std::ffi::CStr) -> usize {
    create!(clCreateProgramWithSource(session.context, 1, &source.as_ptr(), 0)).unwrap()
}

pub const fn three(a: usize, b: usize, c: usize) -> [usize; 3] {
    [a, b, c]
}

pub const ZERO: [usize; 3] = [0; 3];

pub extern "C" fn callback() {}

#[test]
#[ignore = "needs real drivers"]
fn handles_lists_queries_devices_and_queues() {
    check(&pocl().with("POCL_DEVICES", "basic pthread"), || {
        let Session { platform, device, context, queue, buffer, program, kernel } = Session::first();
        let second = devices(platform, CL_DEVICE_TYPE_ALL).unwrap()[1];
        let other = create!(clCreateContext(0, 1, &second, 0, 0)).unwrap();
        let foreign = create!(clCreateBuffer(other, 0, 4, 0)).unwrap();
        let (room, key) = (&mut [0usize; 64], CL_CONTEXT_PLATFORM as usize);
        let room = room.word();
        let equally = |units: usize| [CL_DEVICE_PARTITION_EQUALLY as usize, units, 0];
        let by_domain = [CL_DEVICE_PARTITION_BY_AFFINITY_DOMAIN as usize, 1, 0];
        cases! {
            clFinish(0) => "command_queue is NULL";
            clFinish(room) => "in command_queue, 0x* is not an OpenCL object";
            clEnqueueMarkerWithWaitList(queue, 1, &0usize, 0) => "event_wait_list[0] is NULL";
            clEnqueueMarkerWithWaitList(queue, 1, 0, 0) => "num_events_in_wait_list is 1, but event_wait_list is NULL";
            clBuildProgram(program, 0, &device, 0, 0, 0) => "num_devices is 0, so device_list must be NULL";
            clWaitForEvents(0, 0) => "num_events is 0, and must be at least 1";
            clEnqueueReadBuffer(queue, foreign, 1, 0, 4, room, 0, 0, 0) => "buffer#2 belongs to context#2, but queue#1 to context#1";
            clCreateCommandQueue(context, second, 0, 0) => "device#2 * is not a device of context#1, which has device#1 *";
            clEnqueueReadBuffer(queue, buffer, 1, 0, 4, 0, 0, 0, 0) => "ptr is NULL";
            clCreateContext(0, 1, &device, 0, room, 0) => "user_data is given, but pfn_notify is NULL";
            clCreateContext(&[CL_DEVICE_NAME as usize, 1, 0], 1, &device, 0, 0, 0) => "CL_DEVICE_NAME is not a property that clCreateContext takes";
            clCreateContext(&[key, platform, key, platform, 0], 1, &device, 0, 0, 0) => "CL_CONTEXT_PLATFORM is in the properties twice";
            clCreateContext(&naming(0), 1, &device, 0, 0, 0) => "the value of CL_CONTEXT_PLATFORM is NULL";

            clCreatePipe(context, 0, 4, 4, 0, 0) => "the device has no pipes: CL_DEVICE_PIPE_SUPPORT is 0";
            clCreateProgramWithIL(context, room, 4, 0) => "the device takes no IL: CL_DEVICE_IL_VERSION is empty";
            clGetHostTimer(device, room) => "the platform has no host timer: *";
            clSetProgramReleaseCallback(program, callback as *const () as usize, 0) => "from OpenCL 3.0 on, a driver need not support *";

            clGetKernelInfo(kernel, CL_DEVICE_NAME, 0, 0, room) => "CL_DEVICE_NAME is a query of clGetDeviceInfo, not of clGetKernelInfo";
            clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, 3, room, 0) => "the answer to CL_KERNEL_FUNCTION_NAME takes 7 bytes, but param_value_size is 3";
            clGetMemObjectInfo(buffer, CL_MEM_SIZE, 4, room, 0) => "the answer to CL_MEM_SIZE takes 8 bytes, but param_value_size is 4";
            clGetDeviceInfo(device, 7, 0, 0, room) => "0x7 is not a registered query, and this driver does not answer it";
            clGetDeviceInfo(device, CL_DEVICE_WARP_SIZE_NV, 4, room, 0) => "CL_DEVICE_WARP_SIZE_NV is not a core query of clGetDeviceInfo, *";
            clGetKernelWorkGroupInfo(kernel, device, CL_KERNEL_GLOBAL_WORK_SIZE, 0, 0, room) => "only a built-in kernel has *";
            clGetCommandQueueInfo(queue, CL_QUEUE_SIZE, 4, room, 0) => "only a queue on the device has a CL_QUEUE_SIZE, and queue#1 is on the host";

            clGetPlatformIDs(0, room, 0) => "platforms is given, but num_entries is 0";
            clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, 0, 0) => "devices and num_devices are both NULL";
            clGetDeviceIDs(platform, 0, 1, room, 0) => "0x0 is not a type of device";
            clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 1, room, 0) => "the platform * has no device of type CL_DEVICE_TYPE_GPU, only CL_DEVICE_TYPE_CPU";
            clCreateSubDevices(second, &by_domain, 0, 0, room) => "device#2 * cannot be partitioned with CL_DEVICE_PARTITION_BY_AFFINITY_DOMAIN; *EQUALLY*";
            clCreateSubDevices(second, &equally(9999), 0, 0, room) => "the partition asks for 9999 compute units, and device#2 * has *";
            clCreateSubDevices(second, &equally(1), 0, room, 0) => "the partition makes * but num_devices is 0";

            clCreateCommandQueue(context, device, 1u64 << 50, 0) => "the bits 0x4000000000000 are not properties of a queue";
        }
    });
}

#[test]
#[ignore = "needs real drivers"]
fn buffers_images_and_samplers() {
    check(&pocl(), || {
        let session @ Session { context, .. } = Session::first();
        let (whole, room) = (buffer(&session, CL_MEM_READ_ONLY, 4000), &mut [0usize; 64]);
        let (sub, room, region) = (part(whole, 0, 8), room.word(), CL_BUFFER_CREATE_TYPE_REGION);
        let (small, copy) = (plane(8, 4, 0, 0), CL_MEM_COPY_HOST_PTR);
        cases! {
            clCreateBuffer(context, CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY, 4, 0, 0) => "CL_MEM_WRITE_ONLY and CL_MEM_READ_ONLY exclude each other";
            clCreateBuffer(context, 1u64 << 60, 4, 0, 0) => "the bits 0x1000000000000000 are not flags of memory";
            clCreateBuffer(context, 0, 4, room, 0) => "host_ptr is given, but flags has neither *";
            clCreateBuffer(context, copy, 4, 0, 0) => "flags has CL_MEM_COPY_HOST_PTR, but host_ptr is NULL";
            clCreateBuffer(context, 0, 0, 0, 0) => "size is 0";
            clCreateBuffer(context, 0, 1usize << 40, 0, 0) => "1099511627776 bytes are more than CL_DEVICE_MAX_MEM_ALLOC_SIZE, which is *";
            clCreateSubBuffer(sub, 0, region, &[0usize, 4], 0) => "buffer#3 is a sub-buffer itself; make this one from buffer#2";
            clCreateSubBuffer(whole, 0, 1, &[0usize, 4], 0) => "buffer_create_type is 0x1, and must be CL_BUFFER_CREATE_TYPE_REGION";
            clCreateSubBuffer(whole, 0, region, &[0usize, 0], 0) => "the region's size is 0";
            clCreateSubBuffer(whole, 0, region, &[2048usize, 2048], 0) => "bytes 2048..4096 lie outside buffer#2, which has 4000";
            clCreateSubBuffer(whole, 0, region, &[4usize, 4], 0) => "origin 4 is not a multiple of 128 bytes, *";
            clCreateSubBuffer(whole, CL_MEM_READ_WRITE, region, &[0usize, 4], 0) => "buffer#2 is CL_MEM_READ_ONLY, so flags cannot have CL_MEM_READ_WRITE";
            clCreateSubBuffer(whole, copy, region, &[0usize, 4], 0) => "the storage is that of buffer#2, so flags cannot have CL_MEM_COPY_HOST_PTR";

            clCreateImage(context, 0, 0, &small, 0, 0) => "image_format is NULL";
            clCreateImage(context, 0, &BYTES, 0, 0, 0) => "image_desc is NULL";
            clCreateImage(context, 0, &[CL_FLOAT, CL_RGBA], &small, 0, 0) => "CL_FLOAT is not a channel order";
            clCreateImage(context, 0, &[CL_RGB, CL_FLOAT], &small, 0, 0) => "the device has no CL_MEM_OBJECT_IMAGE2D of CL_RGB and CL_FLOAT; its orders for that type are *CL_RGBA*";
            clCreateImage(context, 0, &BYTES, &[CL_MEM_OBJECT_BUFFER as usize, 1, 1, 1, 1, 0, 0, 0, 0], 0, 0) => "CL_MEM_OBJECT_BUFFER is not a type of image";
            clCreateImage2D(context, 0, &BYTES, 1 << 24, 1, 0, 0, 0) => "the image's width, 16777216, is more than CL_DEVICE_IMAGE2D_MAX_WIDTH, which is *";
            clCreateImage(context, 0, &BYTES, &plane(0, 4, 0, 0), 0, 0) => "the image's width is 0";
            clCreateImage(context, copy, &BYTES, &plane(8, 4, 6, 0), room, 0) => "the image's row_pitch, 6, must be a multiple of a pixel's 4 bytes, and hold 8 pixels";
            clCreateImage(context, 0, &BYTES, &plane(8, 4, 0, whole), 0, 0) => "the device cannot make a 2D image from a buffer: *";
            clCreateSampler(context, 0, CL_ADDRESS_REPEAT, CL_FILTER_LINEAR, 0) => "CL_ADDRESS_REPEAT needs normalized coordinates";
        }
    });
}

#[test]
#[ignore = "needs real drivers"]
fn transfers_maps_events_and_svm() {
    check(&pocl(), || {
        let session @ Session { context, device, queue, .. } = Session::first();
        let (data, hidden) = (buffer(&session, 0, 4000), buffer(&session, CL_MEM_HOST_READ_ONLY, 4));
        let (sub, room) = (part(data, 1024, 1024), &mut [0usize; 1024]);
        let (picture, floats) = (image(&session, 0, BYTES), image(&session, 0, [CL_RGBA, CL_FLOAT]));
        let (room, square) = (room.word(), three(4, 4, 1));
        let (launch, user) = (session.launch_with_event(), create!(clCreateUserEvent(context)).unwrap());
        let (gate, timed) = (
            create!(clCreateUserEvent(context)).unwrap(),
            create!(clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE)).unwrap(),
        );
        let (mut waiting, svm) = (0usize, call!(clSVMAlloc(context, 0, 256, 0)));
        must!(clEnqueueMarkerWithWaitList(timed, 1, &gate, &mut waiting));
        must!(clSetUserEventStatus(user, -5));
        let mapped = call!(clEnqueueMapBuffer(queue, hidden, 1, CL_MAP_READ, 0, 4, 0, 0, 0, 0));
        must!(clFinish(queue));
        cases! {
            clEnqueueReadBuffer(queue, data, 1, 400, 3800, room, 0, 0, 0) => "bytes 400..4200 lie outside buffer#2, which has 4000";
            clEnqueueCopyBuffer(queue, data, hidden, 0, 0, 8, 0, 0, 0) => "bytes 0..8 lie outside buffer#3, which has 4";
            clEnqueueWriteBuffer(queue, hidden, 1, 0, 4, room, 0, 0, 0) => "buffer#3 is CL_MEM_HOST_READ_ONLY, so the host cannot write it";
            clEnqueueReadImage(queue, data, 1, &ZERO, &square, 0, 0, room, 0, 0, 0) => "buffer#2 is not an image";
            clEnqueueFillBuffer(queue, data, room, 3, 0, 6, 0, 0, 0) => "pattern_size is 3, and must be a power of two up to 128";
            clEnqueueFillBuffer(queue, data, room, 4, 0, 6, 0, 0, 0) => "size 6 is not a multiple of pattern_size 4";
            clEnqueueMapBuffer(queue, data, 1, CL_MAP_READ, 0, 0, 0, 0, 0, 0) => "size is 0, which this driver does not accept";
            clEnqueueCopyBuffer(queue, data, sub, 1000, 0, 100, 0, 0, 0) => "bytes 1000..1100 and 1024..1124 of buffer#2 overlap";
            clEnqueueUnmapMemObject(queue, data, room, 0, 0, 0) => "buffer#2 is not mapped";
            clEnqueueUnmapMemObject(queue, hidden, mapped + 1, 0, 0, 0) => "mapped_ptr is 0x*1, but buffer#3 is mapped at 0x*0";
            clEnqueueNativeKernel(queue, callback as *const () as usize, 0, 4, 0, 0, 0, 0, 0, 0) => "cb_args is 4, but args is NULL";
            clEnqueueMigrateMemObjects(queue, 1, &data, 64, 0, 0, 0) => "the bits 0x40 are not flags of a migration";

            clEnqueueReadBufferRect(queue, data, 1, &ZERO, &ZERO, &three(4, 4, 0), 0, 0, 0, 0, room, 0, 0, 0) => "region[2] is 0; *";
            clEnqueueReadBufferRect(queue, data, 1, &ZERO, &ZERO, &square, 2, 0, 0, 0, room, 0, 0, 0) => "buffer_row_pitch 2 is less than region[0], which is 4";
            clEnqueueReadBufferRect(queue, data, 1, &ZERO, &ZERO, &square, 0, 0, 8, 16, room, 0, 0, 0) => "host_slice_pitch 16 must be a multiple of a row's 8 bytes, and hold 4 rows";
            clEnqueueReadBufferRect(queue, data, 1, &three(2, 1, 0), &ZERO, &square, 1000, 0, 0, 0, room, 0, 0, 0) => "the rectangle's bytes 1002..4006 lie outside buffer#2, which has 4000";
            clEnqueueCopyBufferRect(queue, data, data, &ZERO, &three(1, 1, 0), &square, 10, 100, 10, 100, 0, 0, 0) => "both rectangles have byte 11 of buffer#2";
            clEnqueueCopyBufferRect(queue, data, data, &ZERO, &three(0, 0, 9), &square, 10, 100, 20, 200, 0, 0, 0) => "within one buffer the pitches must agree, but rows have 10 and 20 bytes, and slices 100 and 200";
            clEnqueueReadImage(queue, picture, 1, &three(0, 1, 0), &square, 0, 0, room, 0, 0, 0) => "pixels 1..5 in dimension 1 lie outside image#1, which is 8 x 4 x 1";
            clEnqueueCopyImageToBuffer(queue, picture, data, &ZERO, &square, 3990, 0, 0, 0) => "bytes 3990..4054 lie outside buffer#2, which has 4000";
            clEnqueueCopyImage(queue, picture, floats, &ZERO, &ZERO, &square, 0, 0, 0) => "image#1 has CL_RGBA and CL_UNORM_INT8, but image#2 has CL_RGBA and CL_FLOAT";
            clEnqueueCopyImage(queue, picture, picture, &ZERO, &three(2, 0, 0), &square, 0, 0, 0) => "both regions have pixel [2, 0, 0] of image#1";

            clWaitForEvents(1, &user) => "event#2, a CL_COMMAND_USER, has ended with CL_OUT_OF_RESOURCES (-5)";
            clSetUserEventStatus(gate, 2) => "execution_status is 2, and must be CL_COMPLETE or negative";
            clSetUserEventStatus(user, 0) => "the status of event#2 has been set already";
            clSetUserEventStatus(launch, 0) => "event#1 is a command's event, not one from clCreateUserEvent";
            clSetEventCallback(launch, CL_QUEUED, callback as *const () as usize, 0) => "command_exec_callback_type is 3, *";
            clGetEventProfilingInfo(launch, CL_PROFILING_COMMAND_END, 8, room, 0) => "queue#1 was made without CL_QUEUE_PROFILING_ENABLE";
            clGetEventProfilingInfo(waiting, CL_PROFILING_COMMAND_END, 8, room, 0) => "the command of event#4 is not over; wait for it first";

            clCreateBuffer(context, CL_MEM_USE_HOST_PTR, 512, svm, 0) => "size is 512, but svm#1 has only 256 bytes from host_ptr on";
            clSVMAlloc(context, 0, 0, 0) => "size is 0";
            clSVMAlloc(context, 0, 8, 12) => "alignment 12 is not a power of two";
            clSVMAlloc(context, CL_MEM_READ_ONLY | CL_MEM_READ_WRITE, 8, 0) => "* exclude each other";
            clSVMAlloc(context, CL_MEM_SVM_ATOMICS, 8, 0) => "CL_MEM_SVM_ATOMICS needs CL_MEM_SVM_FINE_GRAIN_BUFFER too";
            clEnqueueSVMMap(queue, 1, CL_MAP_READ, svm, 0, 0, 0, 0) => "size is 0, *";
            clEnqueueSVMMemcpy(queue, 1, svm, svm + 8, 16, 0, 0, 0) => "src_ptr and dst_ptr are 8 bytes apart, and size is 16";
        }
        must!(clSetUserEventStatus(gate, 0));
        must!(clFinish(timed));
    });
}

pub const KERNELS: &std::ffi::CStr = c"
    kernel void scale(global float *x, local int *scratch, float factor) {}
    kernel void paint(write_only image2d_t to, sampler_t how) {}
    kernel __attribute__((reqd_work_group_size(8, 1, 1))) void fixed() {}
    kernel void gather() {}";

#[test]
#[ignore = "needs real drivers"]
fn programs_arguments_and_launches() {
    check(&pocl(), || {
        let session @ Session { context, device, queue, buffer, .. } = Session::first();
        let (built, fresh, broken) =
            (program(&session, KERNELS), program(&session, KERNELS), program(&session, c"?"));
        must!(clBuildProgram(built, 0, 0, c"-w", 0, 0));
        let [scale, paint, fixed, gather] = [c"scale", c"paint", c"fixed", c"gather"]
            .map(|name| create!(clCreateKernel(built, name)).unwrap());
        let room = &mut [0usize; 64];
        let room = room.word();
        let mut binary =
            vec![0u8; number(Function::clGetProgramInfo, session.program, CL_PROGRAM_BINARY_SIZES).unwrap()];
        must!(clGetProgramInfo(session.program, CL_PROGRAM_BINARIES, 8, &mut binary.as_mut_ptr(), 0));
        let from_binary =
            create!(clCreateProgramWithBinary(context, 1, &device, &binary.len(), &binary.as_ptr(), 0))
                .unwrap();
        must!(clSetKernelArg(scale, 0, 8, &buffer));
        must!(clSetKernelArg(scale, 1, 4, 0));
        cases! {
            clCreateProgramWithSource(context, 1, &0usize, 0, 0) => "strings[0] is NULL";
            clCreateProgramWithBinary(context, 1, &device, &KERNELS.count_bytes(), &KERNELS.as_ptr(), 0, 0) => "binaries[0] is source text, *";
            clCreateProgramWithBinary(context, 1, &device, &20usize, &[0x0723_0203u32; 5].as_ptr(), 0, 0) => "binaries[0] is SPIR-V, *";
            clCreateKernel(fresh, c"scale", 0) => "program#3 has not been built";
            clLinkProgram(context, 0, 0, 0, 1, &fresh, 0, 0, 0) => "program#3 has not been built; a link takes compiled objects and libraries";
            clBuildProgram(fresh, 0, 0, c"-D N -w --fast", 0, 0) => "of the options, the specification does not define \"--fast\"";
            clCompileProgram(from_binary, 0, 0, 0, 0, 0, 0, 0, 0) => "program#5 has no source to compile";
            clBuildProgram(broken, 0, 0, 0, 0, 0) => "";
            clCreateKernel(broken, c"scale", 0) => "program#4 has failed to build";
            clBuildProgram(session.program, 0, 0, 0, 0, 0) => "program#1 cannot be built again before the release of kernel#1 \"triple\"";
            clCreateKernel(built, c"gahter", 0) => "no kernel \"gahter\"; program#2 has \"gather\", \"scale\", \"paint\" and \"fixed\"";
            clCreateKernelsInProgram(built, 1, room, 0) => "program#2 has 4 kernels, but num_kernels is 1";
            clGetKernelArgInfo(scale, 0, CL_KERNEL_ARG_NAME, 64, room, 0) => "program#2 was built without -cl-kernel-arg-info";

            clSetKernelArg(scale, 3, 4, room) => "there is no argument 3: kernel#2 \"scale\" has 3 arguments, counted from 0";
            clSetKernelArg(scale, 2, 8, room) => "argument 2 (float factor) of \"scale\" takes 4 bytes, but arg_size is 8";
            clSetKernelArg(scale, 0, 256, room) => "argument 0 (global float* x) of \"scale\" takes 8 bytes, the size of a cl_mem, but arg_size is 256";
            clSetKernelArg(scale, 1, 0, 0) => "argument 1 * takes the size of its local memory, but arg_size is 0";
            clSetKernelArg(scale, 1, 4, room) => "argument 1 * takes only a size, so arg_value must be NULL";
            clSetKernelArg(scale, 2, 4, 0) => "argument 2 * needs a value, but arg_value is NULL";

            clEnqueueTask(queue, scale, 0, 0, 0) => "argument 2 (float factor) of \"scale\" was never set";
            clEnqueueTask(queue, paint, 0, 0, 0) => "argument 0 * was never set, nor was argument 1";
            clEnqueueNDRangeKernel(queue, gather, 4, 0, room, 0, 0, 0, 0) => "work_dim is 4, and must be from 1 to 3";
            clEnqueueNDRangeKernel(queue, gather, 1, 0, &1000usize, &48usize, 0, 0, 0) => "local size 48 does not divide global size 1000 in dimension 0; the next multiple is 1008";
            clEnqueueNDRangeKernel(queue, gather, 2, 0, &[256usize; 2], &[256usize; 2], 0, 0, 0) => "local size [256, 256] makes 65536 work-items, but * is 4096";
            clEnqueueNDRangeKernel(queue, gather, 1, 0, &8192usize, &8192usize, 0, 0, 0) => "local size *8192* 4096*";
            clEnqueueNDRangeKernel(queue, fixed, 1, 0, &16usize, &4usize, 0, 0, 0) => "kernel#4 \"fixed\" requires the local size [8, 1, 1], but gets [4, 1, 1]";
            clEnqueueNDRangeKernel(queue, fixed, 1, 0, &16usize, 0, 0, 0, 0) => "kernel#4 * which this driver does not choose for NULL; pass it";
        }
    });
}

#[test]
#[ignore = "needs real drivers"]
fn what_only_rusticl_and_oclgrind_reject() {
    check(&four_drivers().with("CLMUX_DRIVERS", "rusticl"), || {
        let Session { platform, device, context, queue, buffer, program, kernel } = Session::first();
        must!(clSetKernelArg(kernel, 0, 8, &buffer));
        cases! {
            clCreateImage(context, 0, &BYTES, &plane(8, 4, 64, 0), 0, 0) => "the image's row_pitch is 64, and must be 0 while host_ptr is NULL";
            clGetSupportedImageFormats(context, 0, CL_MEM_OBJECT_BUFFER, 0, 0, &mut 0) => "CL_MEM_OBJECT_BUFFER is not a type of image";
            clCreateSampler(context, 1, CL_FILTER_LINEAR, CL_FILTER_LINEAR, 0) => "CL_FILTER_LINEAR is not an addressing mode";
            clCreateSampler(context, 1, CL_ADDRESS_NONE, 0, 0) => "0x0 is not a filter mode";
            clEnqueueMapBuffer(queue, buffer, 1, CL_MAP_READ | CL_MAP_WRITE_INVALIDATE_REGION, 0, 4, 0, 0, 0, 0) => "CL_MAP_WRITE_INVALIDATE_REGION goes with no other flag";
            clEnqueueNDRangeKernel(queue, kernel, 1, &usize::MAX, &4usize, 0, 0, 0, 0) => "the range ends at 18446744073709551619 in dimension 0, *";
            clEnqueueNDRangeKernel(queue, kernel, 1, 0, &8192usize, &8192usize, 0, 0, 0) => "local size 8192 in dimension 0 is more than the 1024 of *";
            clGetDeviceIDs(platform, CL_DEVICE_TYPE_DEFAULT, 0, 0, &mut 0) => "the driver rejects what the specification allows: * one must be its default";
            clCreateContext(&[CL_CONTEXT_INTEROP_USER_SYNC as usize, 7, 0], 1, &device, 0, 0, 0) => "the value of CL_CONTEXT_INTEROP_USER_SYNC is 0x7, *";
            clSetProgramSpecializationConstant(program, 0, 4, &0) => "the device takes no IL: *";
            clSetKernelExecInfo(kernel, CL_KERNEL_EXEC_INFO_SVM_PTRS, 0, 0) => "the device has no SVM: *";
            clSVMAlloc(context, 0, 4, 0) => "the device has no SVM: CL_DEVICE_SVM_CAPABILITIES is 0";
        }
    });
    check(&four_drivers().with("CLMUX_DRIVERS", "oclgrind"), || {
        let session @ Session { context, queue, .. } = Session::first();
        let built = program(&session, c"kernel void hoard(local int *x) { x[0] = 1; }");
        must!(clBuildProgram(built, 0, 0, 0, 0, 0));
        let kernel = create!(clCreateKernel(built, c"hoard")).unwrap();
        must!(clSetKernelArg(kernel, 0, 1 << 20, 0));
        cases! {
            clEnqueueNDRangeKernel(queue, kernel, 1, 0, 0, 0, 0, 0, 0) => "global_work_size is NULL, which OpenCL 1.2 does not allow";
            clEnqueueTask(queue, kernel, 0, 0, 0) => "kernel#2 \"hoard\" needs 1048576 bytes of local memory, but CL_DEVICE_LOCAL_MEM_SIZE is 32768";
            clCreatePipe(context, 0, 4, 4, 0, 0) => "clCreatePipe is from OpenCL 2.0, but the device has OpenCL 1.2";
        }
    });
}
