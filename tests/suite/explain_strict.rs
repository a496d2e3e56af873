//! The rules that the drivers at hand do not enforce. A layer or a mock fails those calls, as a stricter driver would.

use crate::explain_rules::*;
use crate::support::*;

/// A real driver, under a layer that fails these functions in its place.
fn failing(machine: Machine, faults: &[(&str, i32)]) -> Machine {
    let layer = faults.iter().fold(Mock::bare().line("loud"), |layer, (function, status)| {
        layer.line(&format!("on {function} fail {status}"))
    });
    machine.with("OPENCL_LAYERS", machine.mock("strict", layer))
}

#[test]
#[ignore = "needs real drivers"]
fn what_these_drivers_let_through_or_crash_on() {
    let faults = [
        ("clSetKernelArg", CL_INVALID_ARG_VALUE),
        ("clSetKernelArgSVMPointer", CL_INVALID_ARG_VALUE),
        ("clCreateCommandQueueWithProperties", CL_INVALID_QUEUE_PROPERTIES),
        ("clEnqueueNDRangeKernel", CL_INVALID_GLOBAL_WORK_SIZE),
    ];
    check(&failing(pocl(), &faults), || {
        let session @ Session { context, device, queue, buffer, kernel, .. } = Session::first();
        let (built, picture) = (program(&session, KERNELS), image(&session, CL_MEM_READ_ONLY, BYTES));
        must!(clBuildProgram(built, 0, 0, 0, 0, 0));
        let paint = create!(clCreateKernel(built, c"paint")).unwrap();
        let with = |bits: u64| [CL_QUEUE_PROPERTIES.into(), bits, 0];
        cases! {
            clSetKernelArg(paint, 0, 8, &buffer) => "argument 0 (image2d_t to) of \"paint\" takes an image, but arg_value points at buffer#1";
            clSetKernelArg(paint, 1, 8, &0usize) => "argument 1 * takes a sampler, but arg_value points at NULL";
            clSetKernelArg(kernel, 0, 8, buffer) => "* takes a buffer, but arg_value is buffer#1 itself, and not the address of *";
            clSetKernelArg(paint, 0, 8, &picture) => "argument 0 * is written, but image#1 is CL_MEM_READ_ONLY";
            clSetKernelArg(kernel, 0, 8, &buffer) => "";
            clCreateCommandQueueWithProperties(context, device, &with(CL_QUEUE_ON_DEVICE), 0) => "CL_QUEUE_ON_DEVICE needs CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE too";
            clCreateCommandQueueWithProperties(context, device, &with(CL_QUEUE_ON_DEVICE | 1), 0) => "device#1 * does not support CL_QUEUE_ON_DEVICE";
            clCreateCommandQueueWithProperties(context, device, &[CL_QUEUE_SIZE.into(), 64u64, 0], 0) => "CL_QUEUE_SIZE needs CL_QUEUE_ON_DEVICE";
            clSetKernelArgSVMPointer(paint, 1, 0) => "argument 1 (sampler_t how) of \"paint\" is not a global or constant pointer";
            clEnqueueNDRangeKernel(queue, kernel, 1, 0, &0usize, 0, 0, 0, 0) => "the driver rejects what the specification allows: the global size is 0 in dimension 0, *";
        }
    });
    check(&failing(pocl(), &[("clEnqueueNDRangeKernel", CL_INVALID_WORK_GROUP_SIZE)]), || {
        let Session { queue, kernel, .. } = Session::first();
        cases! {
            clEnqueueNDRangeKernel(queue, kernel, 1, 0, &4usize, &0usize, 0, 0, 0) => "the local size is 0 in dimension 0; *";
            clEnqueueNDRangeKernel(queue, kernel, 1, 0, &4usize, &2usize, 0, 0, 0) => "";
        }
    });
}

#[test]
#[ignore = "needs real drivers"]
fn images_and_their_pitches() {
    let faults = [
        ("clCreateImage", CL_INVALID_IMAGE_DESCRIPTOR),
        ("clEnqueueReadImage", CL_INVALID_VALUE),
        ("clEnqueueMapImage", CL_INVALID_VALUE),
    ];
    check(&failing(pocl(), &faults), || {
        let session @ Session { context, queue, .. } = Session::first();
        let (small, room, square) = (buffer(&session, 0, 100), &mut [0usize; 64], three(4, 4, 1));
        let flat = create!(clCreateImage2D(context, 0, &BYTES, 8, 4, 0, 0)).unwrap();
        let solid = create!(clCreateImage3D(context, 0, &BYTES, 4, 4, 2, 0, 0, 0)).unwrap();
        let (room, layered) = (room.word(), [CL_MEM_OBJECT_IMAGE3D as usize, 4, 4, 2, 0, 0, 32, 0, 0]);
        cases! {
            clCreateImage(context, CL_MEM_COPY_HOST_PTR, &BYTES, &layered, room, 0) => "the image's slice_pitch, 32, must be a multiple of a row's 16 bytes, and hold 4 rows";
            clCreateImage(context, 0, &BYTES, &plane(8, 4, 0, small), 0, 0) => "the image's bytes 0..128 lie outside buffer#2, which has 100";
            clCreateImage(context, 0, &BYTES, &plane(5, 5, 0, small), 0, 0) => "";
            clEnqueueReadImage(queue, flat, 1, &ZERO, &square, 4, 0, room, 0, 0, 0) => "row_pitch is 4 bytes, but a row of 4 pixels takes 16";
            clEnqueueReadImage(queue, flat, 1, &ZERO, &square, 0, 64, room, 0, 0, 0) => "slice_pitch is 64, and must be 0 since image#1 has no slices";
            clEnqueueMapImage(queue, solid, 1, CL_MAP_READ, &ZERO, &square, room, 0, 0, 0, 0, 0) => "image_slice_pitch is NULL, but image#2 has slices";
        }
    });
}

#[test]
#[ignore = "needs real drivers"]
fn memory_that_fails_at_its_first_use() {
    let faults = [("clEnqueueTask", CL_MISALIGNED_SUB_BUFFER_OFFSET)];
    for checks in ["0", "deep,!leaks"] {
        let rusticl = four_drivers().with("CLMUX_DRIVERS", "rusticl").with("CLMUX_CHECK", checks);
        check(&failing(rusticl, &faults), || {
            let session @ Session { queue, kernel, .. } = Session::first();
            let whole = buffer(&session, 0, 4000);
            must!(clSetKernelArg(kernel, 0, 8, &part(whole, 4, 8)));
            cases! {
                clEnqueueTask(queue, kernel, 0, 0, 0) => "buffer#3 starts at byte 4 of buffer#2, which is not a multiple of *";
            }
        });
    }
    check(&failing(pocl(), &[("clEnqueueReadBuffer", CL_MEM_OBJECT_ALLOCATION_FAILURE)]), || {
        let session @ Session { queue, buffer: first, .. } = Session::first();
        let large = [(); 5].map(|()| buffer(&session, 0, 500_000_000));
        part(large[0], 0, 4);
        cases! {
            clEnqueueReadBuffer(queue, first, 1, 0, 4, &mut 0, 0, 0, 0) => "context#1 has 6 buffers of 25000* bytes in all, but CL_DEVICE_GLOBAL_MEM_SIZE is *";
        }
        large[1..].iter().for_each(|buffer| must!(clReleaseMemObject(*buffer)));
        cases! { clEnqueueReadBuffer(queue, first, 1, 0, 4, &mut 0, 0, 0, 0) => ""; }
    });
}

#[test]
fn other_machines() {
    check(&Machine::new(), || {
        cases! { clGetPlatformIDs(0, 0, &mut 0) => "no driver has given a platform; `clmux doctor` says why"; }
    });
    let small = Mock::new()
        .answer(CL_DEVICE_GLOBAL_MEM_SIZE, &4000u64.to_ne_bytes())
        .answer(CL_DEVICE_AVAILABLE, &0u32.to_ne_bytes())
        .line(&format!("on clEnqueueReadBuffer fail {CL_MEM_OBJECT_ALLOCATION_FAILURE}"));
    check(&Machine::one(small.clone()), || {
        let session = Session::first();
        let large = buffer(&session, 0, 4001);
        cases! {
            clEnqueueReadBuffer(session.queue, large, 1, 0, 4, &mut 0, 0, 0, 0) => "buffer#2 has 4001 bytes, but CL_DEVICE_GLOBAL_MEM_SIZE is 4000";
        }
    });
    check(&Machine::one(small.line(&format!("on clCreateContext fail {CL_DEVICE_NOT_AVAILABLE}"))), || {
        let device = devices(0, CL_DEVICE_TYPE_ALL).unwrap()[0];
        cases! { clCreateContext(0, 1, &device, 0, 0, 0) => "CL_DEVICE_AVAILABLE is false for device#1 *"; }
    });
    let spirv = Mock::new().says(CL_DEVICE_IL_VERSION, "SPIR-V_1.0 SPIR-V_1.2");
    check(&Machine::one(spirv.line(&format!("on clCreateProgramWithIL fail {CL_INVALID_VALUE}"))), || {
        let context = Session::first().context;
        cases! {
            clCreateProgramWithIL(context, KERNELS, 20, 0) => "il does not begin with the magic number of SPIR-V, *";
            clCreateProgramWithIL(context, &[0x0723_0203u32; 5], 20, 0) => "";
        }
    });
    let old = Mock::new()
        .says(CL_DEVICE_VERSION, "OpenCL 1.2 old")
        .answer(CL_DEVICE_EXECUTION_CAPABILITIES, &CL_EXEC_KERNEL.to_ne_bytes());
    let old = old.gpu("hidden").line(&format!("on clEnqueueNativeKernel fail {CL_INVALID_OPERATION}"));
    check(&Machine::one(old).with("CLMUX_DEVICES", "cpu"), || {
        let Session { platform, device, queue, .. } = Session::first();
        cases! {
            clGetDeviceInfo(device, CL_DEVICE_SVM_CAPABILITIES, 8, &mut 0u64, 0) => "CL_DEVICE_SVM_CAPABILITIES is from OpenCL 2.0, but the driver has OpenCL 1.2";
            clGetDeviceInfo(device, CL_DEVICE_VENDOR_ID, 4, &mut 0, 0) => "the driver rejects what the specification allows: CL_DEVICE_VENDOR_ID is a query of OpenCL 1.2";
            clEnqueueNativeKernel(queue, callback as *const () as usize, 0, 0, 0, 0, 0, 0, 0, 0) => "the device runs no native kernels: *";
            clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 0, 0, &mut 0) => "* has such a device, but CLMUX_DEVICES leaves it out";
        }
    });
}
