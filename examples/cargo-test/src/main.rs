//! Triples a number through the `opencl3` crate.

use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_ALL, Device, get_all_devices};
use opencl3::kernel::{ExecuteKernel, Kernel};
use opencl3::memory::{Buffer, CL_MEM_COPY_HOST_PTR};
use opencl3::program::Program;

fn triple(number: i32) -> Result<i32, Box<dyn std::error::Error>> {
    let device = *get_all_devices(CL_DEVICE_TYPE_ALL)?.first().ok_or("no device")?;
    let context = Context::from_device(&Device::new(device))?;
    let queue = CommandQueue::create_default(&context, 0)?;
    let program = Program::create_and_build_from_source(
        &context,
        "kernel void triple(global int *x) { x[0] *= 3; }",
        "",
    )?;
    let kernel = Kernel::create(&program, "triple")?;
    let mut numbers = [number];
    // SAFETY: the buffer and the array both hold one `int`, which is what the kernel takes.
    unsafe {
        let buffer = Buffer::<i32>::create(&context, CL_MEM_COPY_HOST_PTR, 1, numbers.as_mut_ptr().cast())?;
        ExecuteKernel::new(&kernel).set_arg(&buffer).set_global_work_size(1).enqueue_nd_range(&queue)?;
        queue.enqueue_read_buffer(&buffer, 1, 0, &mut numbers, &[])?;
    }
    Ok(numbers[0])
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("{}", triple(14)?);
    Ok(())
}

#[test]
fn triples() {
    assert_eq!(triple(5).unwrap(), 15);
}
