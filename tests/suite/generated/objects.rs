//! What a generated program is made of. Each object is released when the last step that needs it lets go.

use crate::support::*;
use std::ffi::CStr;
use std::ops::Range;
use std::sync::Arc;

const SOURCE: &CStr = c"
    kernel void stir(global uint *out, global const uint *in, uint to, uint from, uint salt) {
        out[to + get_global_id(0)] = 3 * out[to + get_global_id(0)] + in[from + get_global_id(0)] + salt;
    }
    kernel void poke(global uint *out, int at) { out[at] = 12345; }";

/// No memory has more numbers than this.
pub const MAX_LENGTH: usize = 1500;

/// SplitMix64. What a seed stands for must not depend on the version of a crate.
pub struct Random(pub u64);

impl Random {
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mix = |bits: u64, shift: u32, factor: u64| (bits ^ bits >> shift).wrapping_mul(factor);
        mix(mix(mix(self.0, 30, 0xbf58_476d_1ce4_e5b9), 27, 0x94d0_49bb_1331_11eb), 31, 1)
    }

    pub fn below(&mut self, end: usize) -> usize {
        (self.next() % end as u64) as usize
    }

    pub fn one_in(&mut self, cases: usize) -> bool {
        self.below(cases) == 0
    }

    /// A part of `0..length` that is not empty, and often the whole.
    pub fn part(&mut self, length: usize) -> Range<usize> {
        let start = self.below(length);
        if self.one_in(4) { 0..length } else { start..start + 1 + self.below(length - start) }
    }

    pub fn numbers(&mut self, count: usize) -> Vec<u32> {
        (0..count).map(|_| self.next() as u32).collect()
    }
}

/// A reference to an object, and the function that releases it.
pub struct Handle(pub usize, pub Function);

impl Drop for Handle {
    fn drop(&mut self) {
        assert_eq!(invoke(self.1, &[self.0 as u64]) as i32, CL_SUCCESS, "{:?}", self.1);
    }
}

pub struct Queue {
    pub handle: Handle,
    pub is_in_order: bool,
}

/// A command that has been enqueued.
#[derive(Clone)]
pub struct Command {
    pub queue: Arc<Queue>,
    pub event: Option<Arc<Handle>>,
}

/// Where a command is going to go, and what it has to wait for.
pub struct Slot {
    pub queue: Arc<Queue>,
    pub waits: Vec<Arc<Handle>>,
    pub wants_event: bool,
}

impl Slot {
    /// `args` lie between the queue and the wait list. Gives the call's result too.
    pub fn enqueue(&self, function: Function, args: &[u64]) -> (Command, usize) {
        let waits: Vec<usize> = self.waits.iter().map(|event| event.0).collect();
        let (mut event, mut status) = (0usize, CL_SUCCESS);
        let mut words = [&[self.queue.handle.0 as u64], args].concat();
        words.extend([waits.len() as u64, if waits.is_empty() { 0 } else { waits[..].word() }]);
        words.push(if self.wants_event { (&mut event).word() } else { 0 });
        let is_map = function == Function::clEnqueueMapBuffer;
        words.extend(is_map.then(|| (&mut status).word()));
        let result = invoke(function, &words);
        assert_eq!(if is_map { status } else { result as i32 }, CL_SUCCESS, "{function:?}");
        let event = self.wants_event.then(|| Arc::new(Handle(event, Function::clReleaseEvent)));
        (Command { queue: self.queue.clone(), event }, result)
    }
}

pub enum Storage {
    Buffer(Handle),
    Svm(usize),
}

/// Which numbers of which of a thread's memories a command touches.
#[derive(Clone)]
pub struct Touch {
    pub memory: usize,
    pub part: Range<usize>,
    pub writes: bool,
}

pub struct Memory {
    pub storage: Storage,
    /// What it holds once all of its commands are over.
    pub numbers: Vec<u32>,
    /// The commands that a new one may have to follow.
    pub uses: Vec<(Touch, Command)>,
}

/// What all threads share.
pub struct World {
    pub queues: Vec<Arc<Queue>>,
    /// A read-only buffer, and what it holds.
    pub table: (Handle, Vec<u32>),
    pub program: Handle,
    pub context: Handle,
    pub device: usize,
    /// A sub-buffer starts at a multiple of so many numbers.
    pub alignment: usize,
    pub has_svm: bool,
    pub is_pocl: bool,
    pub forks: bool,
    /// Whether a kernel runs beside commands that touch other parts of its arguments, which may draw a warning.
    pub shares_arguments: bool,
}

impl World {
    pub fn new(random: &mut Random, shares_arguments: bool) -> Self {
        let device = devices(platforms()[0], CL_DEVICE_TYPE_ALL).unwrap()[0];
        let context = create!(clCreateContext(0, 1, &device, 0, 0)).unwrap();
        let program = create!(clCreateProgramWithSource(context, 1, &SOURCE.as_ptr(), 0)).unwrap();
        must!(clBuildProgram(program, 0, 0, 0, 0, 0));
        let (numbers, flags) = (random.numbers(MAX_LENGTH), CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR);
        let table = create!(clCreateBuffer(context, flags, 4 * MAX_LENGTH, &numbers[..])).unwrap();
        let ask = |name| number::<u64>(Function::clGetDeviceInfo, device, name).unwrap_or(0);
        let bits = number::<u32>(Function::clGetDeviceInfo, device, CL_DEVICE_MEM_BASE_ADDR_ALIGN).unwrap();
        let mut world = Self {
            queues: Vec::new(),
            table: (Handle(table, Function::clReleaseMemObject), numbers),
            program: Handle(program, Function::clReleaseProgram),
            context: Handle(context, Function::clReleaseContext),
            device,
            alignment: bits as usize / 32,
            has_svm: ask(CL_DEVICE_SVM_CAPABILITIES) != 0,
            is_pocl: platform_name(platforms()[0]) == "Portable Computing Language",
            forks: true,
            shares_arguments,
        };
        world.queues = (0..1 + random.below(3)).map(|_| world.queue(random)).collect();
        world
    }

    pub fn queue(&self, random: &mut Random) -> Arc<Queue> {
        let offered: u64 =
            number(Function::clGetDeviceInfo, self.device, CL_DEVICE_QUEUE_PROPERTIES).unwrap();
        let mut maybe = |bit| if random.one_in(3) { bit & offered } else { 0 };
        let properties = maybe(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) | maybe(CL_QUEUE_PROFILING_ENABLE);
        let queue = create!(clCreateCommandQueue(self.context.0, self.device, properties)).unwrap();
        let is_in_order = properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0;
        Arc::new(Queue { handle: Handle(queue, Function::clReleaseCommandQueue), is_in_order })
    }

    pub fn buffer(&self, flags: u64, length: usize, contents: u64) -> Handle {
        let buffer = create!(clCreateBuffer(self.context.0, flags, 4 * length, contents));
        Handle(buffer.unwrap(), Function::clReleaseMemObject)
    }

    pub fn kernel(&self, name: &CStr) -> Handle {
        Handle(create!(clCreateKernel(self.program.0, name)).unwrap(), Function::clReleaseKernel)
    }

    pub fn user_event(&self) -> Arc<Handle> {
        Arc::new(Handle(create!(clCreateUserEvent(self.context.0)).unwrap(), Function::clReleaseEvent))
    }
}
