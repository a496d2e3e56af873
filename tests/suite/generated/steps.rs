//! The things that a thread of a generated program does. Each also works out what the memory will hold.

use super::actor::{Actor, Transfer};
use super::objects::*;
use crate::support::{Function::*, *};
use std::ops::Range;

/// An offset and a size in bytes.
fn bytes(part: &Range<usize>) -> [u64; 2] {
    [4 * part.start as u64, 4 * part.len() as u64]
}

extern "C" fn free_block(_: usize, block: Box<[u32; MAX_LENGTH]>) {
    drop(block)
}

impl Memory {
    /// The command that fills a part. `number` is read during the call.
    pub fn fill(&self, part: &Range<usize>, number: &u32) -> (Function, Vec<u64>) {
        let [offset, size] = bytes(part);
        match &self.storage {
            Storage::Buffer(buffer) => {
                (clEnqueueFillBuffer, vec![buffer.0 as u64, number.word(), 4, offset, size])
            }
            Storage::Svm(address) => {
                (clEnqueueSVMMemFill, vec![*address as u64 + offset, number.word(), 4, size])
            }
        }
    }
}

impl Actor {
    pub fn step(&mut self) {
        let (read, written) = (self.touch(false), self.touch(true));
        match self.random.below(32) {
            0..3 => self.transfer(written),
            3..7 => self.transfer(read),
            7..9 => self.fill(written),
            9..12 => self.copy(read, written),
            12..19 => self.launch(read, written),
            19 => self.map(read),
            20 => self.map(written),
            21 => self.read_rectangle(read),
            // rusticl keeps a queue locked while a thread waits for it, and so for a callback that may enqueue there.
            22 if self.world.is_pocl => self.fill_from_callback(written),
            23 => self.end_a_transfer(),
            24 if self.gate.is_none() => self.gate = Some(self.world.user_event()),
            24..27 => self.open_gate(),
            27 => {
                self.remove_memory(written.memory);
                self.add_memory();
            }
            28 => self.own_queue = self.world.queue(&mut self.random),
            29 if self.random.one_in(4) && self.world.forks => self.fork(),
            _ => self.ask(read),
        }
    }

    pub fn touch(&mut self, writes: bool) -> Touch {
        let memory = self.random.below(self.memories.len());
        Touch { memory, part: self.random.part(self.memories[memory].numbers.len()), writes }
    }

    fn numbers(&mut self, touch: &Touch) -> &mut [u32] {
        &mut self.memories[touch.memory].numbers[touch.part.clone()]
    }

    pub fn add_memory(&mut self) {
        let (length, world) = (1 + self.random.below(MAX_LENGTH), self.world.clone());
        let (numbers, kind) = (self.random.numbers(length), self.random.below(6));
        let storage = match kind {
            0 => Storage::Buffer(world.buffer(CL_MEM_COPY_HOST_PTR, length, numbers[..].word())),
            1 => {
                let mut block = Box::new([0; MAX_LENGTH]);
                block[..length].copy_from_slice(&numbers);
                let buffer = world.buffer(CL_MEM_USE_HOST_PTR, length, (&mut block[..]).word());
                let (callback, data) = (free_block as *const () as usize, Box::into_raw(block) as usize);
                must!(clSetMemObjectDestructorCallback(buffer.0, callback, data));
                Storage::Buffer(buffer)
            }
            2 => Storage::Buffer(world.buffer(CL_MEM_ALLOC_HOST_PTR, length, 0)),
            3 | 4 if world.has_svm => {
                Storage::Svm(call!(clSVMAlloc(world.context.0, CL_MEM_READ_WRITE, 4 * length, 0)))
            }
            _ => Storage::Buffer(world.buffer(CL_MEM_READ_WRITE, length, 0)),
        };
        let whole = Touch { memory: self.memories.len(), part: 0..length, writes: true };
        self.memories.push(Memory { storage, numbers, uses: Vec::new() });
        if kind > 1 {
            [Self::transfer, Self::fill, Self::map][self.random.below(3)](self, whole);
        }
    }

    /// A buffer is released while its commands are in flight.
    pub fn remove_memory(&mut self, memory: usize) {
        if let Storage::Svm(address) = self.memories[memory].storage {
            self.wait_for_memory(memory);
            call!(clSVMFree(self.world.context.0, address));
        }
        let uses = self.memories.remove(memory).uses;
        self.transfers.extend(uses.into_iter().map(|(_, command)| Transfer {
            command,
            block: Vec::new(),
            expected: None,
        }));
    }

    /// A write or a read.
    pub fn transfer(&mut self, touch: Touch) {
        let (mut block, blocks) = (self.random.numbers(touch.part.len()), self.blocks());
        let ([offset, size], host, blocking) = (bytes(&touch.part), (&mut block[..]).word(), blocks.into());
        let (function, args) = match (&self.memories[touch.memory].storage, touch.writes) {
            (Storage::Buffer(buffer), true) => {
                (clEnqueueWriteBuffer, vec![buffer.0 as u64, blocking, offset, size, host])
            }
            (Storage::Buffer(buffer), false) => {
                (clEnqueueReadBuffer, vec![buffer.0 as u64, blocking, offset, size, host])
            }
            (Storage::Svm(address), true) => {
                (clEnqueueSVMMemcpy, vec![blocking, *address as u64 + offset, host, size])
            }
            (Storage::Svm(address), false) => {
                (clEnqueueSVMMemcpy, vec![blocking, host, *address as u64 + offset, size])
            }
        };
        let expected = (!touch.writes).then(|| self.numbers(&touch).to_vec());
        touch.writes.then(|| self.numbers(&touch).copy_from_slice(&block));
        // A write that blocks has only been taken over by the driver, so it is remembered like any other.
        let (command, _) = self.enqueue(&[touch], function, &args);
        self.keep(Transfer { command, block, expected }, blocks);
    }

    /// Reads every other quarter of a part.
    fn read_rectangle(&mut self, touch: Touch) {
        let width = touch.part.len() / 4;
        let (Storage::Buffer(buffer), 1..) = (&self.memories[touch.memory].storage, width) else { return };
        let (buffer, pitch) = (buffer.0 as u64, 8 * width as u64);
        let rows = [0, 2]
            .map(|row| touch.part.start + row * width)
            .map(|start| Touch { part: start..start + width, ..touch });
        let expected = Some(rows.iter().flat_map(|row| self.numbers(row).to_vec()).collect());
        let (origin, region, mut block) =
            ([4 * touch.part.start, 0, 0], [4 * width, 2, 1], vec![0; 2 * width]);
        let args = [
            buffer,
            0,
            origin.word(),
            [0usize; 3].word(),
            region.word(),
            pitch,
            0,
            0,
            0,
            (&mut block[..]).word(),
        ];
        let (command, _) = self.enqueue(&rows, clEnqueueReadBufferRect, &args);
        self.keep(Transfer { command, block, expected }, false);
    }

    pub fn fill(&mut self, touch: Touch) {
        let number = self.random.next() as u32;
        let (function, args) = self.memories[touch.memory].fill(&touch.part, &number);
        self.numbers(&touch).fill(number);
        self.enqueue(&[touch], function, &args);
    }

    /// The callback of an earlier command enqueues the fill.
    fn fill_from_callback(&mut self, touch: Touch) {
        let Some((_, earlier)) = self.memories[touch.memory].uses.last().cloned() else { return };
        let (number, touches) = (self.random.next() as u32, [touch.clone()]);
        let (function, args) = self.memories[touch.memory].fill(&touch.part, &number);
        self.numbers(&touch).fill(number);
        let (slot, event) = (self.slot(&touches), self.event_after(&earlier));
        let (sender, receiver) = std::sync::mpsc::channel();
        self.when_complete(&event, move || sender.send((slot.enqueue(function, &args).0, slot)).unwrap());
        self.come_to_rest();
        self.note(&touches, &receiver.recv().unwrap().0);
    }

    fn copy(&mut self, mut from: Touch, mut to: Touch) {
        let length = from.part.len().min(to.part.len());
        [&mut from, &mut to].into_iter().for_each(|touch| touch.part.end = touch.part.start + length);
        let ([source, size], [target, _]) = (bytes(&from.part), bytes(&to.part));
        let (function, args) = match [&from, &to].map(|touch| &self.memories[touch.memory].storage) {
            _ if from.memory == to.memory => return,
            [Storage::Buffer(one), Storage::Buffer(other)] => {
                (clEnqueueCopyBuffer, vec![one.0 as u64, other.0 as u64, source, target, size])
            }
            [Storage::Svm(one), Storage::Svm(other)] => {
                (clEnqueueSVMMemcpy, vec![0, *other as u64 + target, *one as u64 + source, size])
            }
            _ => return,
        };
        let numbers = self.numbers(&from).to_vec();
        self.numbers(&to).copy_from_slice(&numbers);
        self.enqueue(&[from, to], function, &args);
    }

    /// A sub-buffer that holds a part, and where it starts.
    fn sub_buffer(&self, buffer: usize, part: &Range<usize>) -> (Handle, usize) {
        let start = part.start - part.start % self.world.alignment;
        let region = [4 * start, 4 * (part.end - start)];
        let handle = create!(clCreateSubBuffer(buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &region));
        (Handle(handle.unwrap(), clReleaseMemObject), start)
    }

    /// Gives the kernel a memory or a sub-buffer of it, and the place to start at.
    fn pass(&mut self, index: u32, touch: &mut Touch) -> Option<Handle> {
        let (memory, kernel) = (&self.memories[touch.memory], self.kernel.0);
        let (mut whole, mut sub_buffer, mut first) = (0..memory.numbers.len(), None, touch.part.start);
        match &memory.storage {
            Storage::Svm(address) => must!(clSetKernelArgSVMPointer(kernel, index, *address)),
            Storage::Buffer(buffer) if self.random.one_in(3) => {
                let (handle, start) = self.sub_buffer(buffer.0, &touch.part);
                must!(clSetKernelArg(kernel, index, size_of::<usize>(), &handle.0));
                (whole, sub_buffer, first) = (start..touch.part.end, Some(handle), first - start);
            }
            Storage::Buffer(buffer) => must!(clSetKernelArg(kernel, index, size_of::<usize>(), &buffer.0)),
        }
        must!(clSetKernelArg(kernel, index + 2, 4, &(first as u32)));
        if !self.world.shares_arguments {
            touch.part = whole;
        }
        sub_buffer
    }

    fn launch(&mut self, mut from: Touch, mut to: Touch) {
        let (length, salt) = (from.part.len().min(to.part.len()), self.random.next() as u32);
        [&mut from, &mut to].into_iter().for_each(|touch| touch.part.end = touch.part.start + length);
        let reads_table = from.memory == to.memory;
        let input =
            if reads_table { self.world.table.1[..length].to_vec() } else { self.numbers(&from).to_vec() };
        for (out, input) in self.numbers(&to).iter_mut().zip(input) {
            *out = out.wrapping_mul(3).wrapping_add(input).wrapping_add(salt);
        }
        let mut touches = vec![to];
        touches.extend((!reads_table).then_some(from));
        let _sub_buffers: Vec<_> =
            (0..).zip(&mut touches).map(|(index, touch)| self.pass(index, touch)).collect();
        if reads_table {
            must!(clSetKernelArg(self.kernel.0, 1, size_of::<usize>(), &self.world.table.0.0));
            must!(clSetKernelArg(self.kernel.0, 3, 4, &0u32));
        }
        must!(clSetKernelArg(self.kernel.0, 4, 4, &salt));
        // PoCL compiles a kernel again for each local size.
        self.enqueue(
            &touches,
            clEnqueueNDRangeKernel,
            &[self.kernel.0 as u64, 1, 0, (&length).word(), (&1usize).word()],
        );
    }

    /// Maps a part, reads or changes it, and unmaps it.
    fn map(&mut self, touch: Touch) {
        let is_new = self.memories[touch.memory].uses.is_empty();
        let flags = match touch.writes {
            true if is_new || self.random.one_in(2) => CL_MAP_WRITE_INVALIDATE_REGION,
            true => CL_MAP_READ | CL_MAP_WRITE,
            false => CL_MAP_READ,
        };
        let (blocks, [offset, size], touches) = (self.blocks(), bytes(&touch.part), [touch.clone()]);
        let (command, address, unmap, args) = match self.memories[touch.memory].storage {
            Storage::Buffer(Handle(buffer, _)) => {
                let args = [buffer as u64, blocks.into(), flags, offset, size];
                let (command, address) = self.enqueue(&touches, clEnqueueMapBuffer, &args);
                (command, address as u64, clEnqueueUnmapMemObject, vec![buffer as u64, address as u64])
            }
            Storage::Svm(start) => {
                let address = start as u64 + offset;
                let (command, _) =
                    self.enqueue(&touches, clEnqueueSVMMap, &[blocks.into(), flags, address, size]);
                (command, address, clEnqueueSVMUnmap, vec![address])
            }
        };
        (!blocks).then(|| self.wait(&command));
        // SAFETY: so many numbers are mapped there, and a mapping for reading is only read.
        let mapped = unsafe { std::slice::from_raw_parts_mut(address as *mut u32, touch.part.len()) };
        if flags & CL_MAP_READ != 0 {
            let expected = self.numbers(&touch).to_vec();
            self.see(mapped, &expected);
        }
        if touch.writes {
            mapped.copy_from_slice(&self.random.numbers(touch.part.len()));
            self.numbers(&touch).copy_from_slice(mapped);
        }
        self.enqueue(&touches, unmap, &args);
    }

    /// Asks about its objects, and makes calls that have to fail.
    fn ask(&mut self, touch: Touch) {
        let (memory, queue) = (&self.memories[touch.memory], self.own_queue.handle.0);
        let Storage::Buffer(Handle(buffer, _)) = memory.storage else { return };
        let (part, _) = self.sub_buffer(buffer, &touch.part);
        for object in [buffer, part.0] {
            let ask = |name| number::<usize>(clGetMemObjectInfo, object, name);
            let parent = ask(CL_MEM_ASSOCIATED_MEMOBJECT).map(|parent| [parent == 0, parent == buffer]);
            let (flags, host) =
                (info(clGetMemObjectInfo, object, CL_MEM_FLAGS), ask(CL_MEM_HOST_PTR).map(|at| at != 0));
            self.log
                .push(format!("{:?} {parent:?} {flags:?} {host:?}", [CL_MEM_SIZE, CL_MEM_OFFSET].map(ask)));
        }
        let size = 4 * memory.numbers.len();
        let read = status!(clEnqueueReadBuffer(queue, buffer, 0, size - 2, 4, &mut 0u32, 0, 0, 0));
        let too_long = create!(clCreateSubBuffer(buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &[0, size + 4]));
        let properties = number::<u64>(clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES);
        self.log.push(format!("{read} {too_long:?} {properties:?}"));
    }

    /// The child ends at once. Only PoCL's exit handlers can do without the driver's threads.
    fn fork(&mut self) {
        let child = spawn(|| {
            if !self.world.is_pocl {
                // SAFETY: it only ends the process.
                unsafe { libc::_exit(0) }
            }
        });
        self.log.push(format!("child: {}", wait(child)));
    }
}
