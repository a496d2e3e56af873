//! Memory with a guard on either side, which stands in for what the program has asked for.
//!
//! ```text
//! 0 .. unused .. | guard | FRONT: the program's bytes | guard .. total
//! ```

use super::call::Call;
use super::live::{Live, Owned, invoke};
use crate::api::{Arguments, Function, Object, Param, constants::*};
use crate::sys::{self, fork};
use std::alloc::{GlobalAlloc, Layout, System};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// Where the program's bytes start. It keeps every alignment up to that of a page.
pub const FRONT: u64 = 4096;

/// The bytes in each guard. The one behind has up to 15 more, so that it ends on a whole vector.
pub const GUARD: u64 = 1024;

/// A NaN as a half, a float and a double.
const POISON: u32 = 0xFFFB_FDA7;

/// Poison ends here, so that a huge allocation that is hardly used stays cheap.
const MAX_POISONED: u64 = 64 << 20;

/// A buffer up to this size gets its first contents from the host, which takes no kernel on a busy device.
const MAX_COPIED: u64 = 256 << 10;

const PATIENCE: Duration = Duration::from_secs(10);

pub const KERNEL_ACCESS: u64 = CL_MEM_READ_WRITE | CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY;
pub const HOST_POINTER: u64 = CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR;

#[derive(Clone, Copy)]
pub struct Plan {
    /// Never used again.
    pub(super) serial: u64,
    pub(super) size: u64,
}

impl Plan {
    /// For `size` bytes, unless the whole would be larger than `limit`.
    pub fn new(size: u64, limit: u64) -> Option<Self> {
        static SERIALS: AtomicU64 = AtomicU64::new(1);
        let room = limit.min(isize::MAX as u64).checked_sub(FRONT + GUARD + 15)?;
        (1..=room).contains(&size).then(|| Self { serial: SERIALS.fetch_add(1, Relaxed), size })
    }

    fn total(self) -> u64 {
        (FRONT + self.size).next_multiple_of(16) + GUARD
    }

    /// What fills the guards. It is a small float, since arithmetic leaves a NaN as it is. It differs from allocation to
    /// allocation, since a kernel may copy one guard to another.
    pub(super) fn word(self) -> u32 {
        let byte = |step: u64| 0x81 + (self.serial.wrapping_mul(step) % 113) as u8;
        u32::from_le_bytes([byte(37), byte(59), byte(83), 0xBC + (self.serial % 4) as u8])
    }

    fn fills(self, is_poisoned: bool) -> impl Iterator<Item = (Range<u64>, [u8; 4])> {
        let whole_words = self.size & !3;
        let poisoned = if is_poisoned { whole_words.min(MAX_POISONED) } else { 0 };
        let fills = [
            (FRONT - GUARD..FRONT, self.word()),
            (FRONT..FRONT + poisoned, POISON),
            (FRONT + whole_words..self.total(), self.word()),
        ];
        fills.into_iter().filter(|fill| !fill.0.is_empty()).map(|(bytes, word)| (bytes, word.to_le_bytes()))
    }

    /// Has `fill` enqueue each fill in an in-order queue, and waits for them.
    fn fill_on(self, queue: Live, fill: impl Fn(Range<u64>, &[u8]) -> Option<Owned>) -> Option<()> {
        let last = self.fills(true).try_fold(None, |_, (bytes, word)| fill(bytes, &word).map(Some))??;
        (queue.flush() && last.live().completes_by(Instant::now() + PATIENCE)).then_some(())
    }
}

/// The whole of a plan in the host's memory.
struct HostMemory {
    address: usize,
    layout: Layout,
}

impl HostMemory {
    fn new(plan: Plan, data: Option<&[u8]>) -> Option<Self> {
        let layout = Layout::from_size_align(plan.total() as usize, FRONT as usize).ok()?;
        // SAFETY: the size is not zero. Our own allocator is passed by, since it would take a failure for an emergency.
        let start = Some(unsafe { System.alloc(layout) }).filter(|start| !start.is_null())?;
        // SAFETY: the fills and the program's part lie within the new memory.
        unsafe {
            for (bytes, word) in plan.fills(data.is_none()) {
                let words = start.add(bytes.start as usize).cast::<[u8; 4]>();
                (0..(bytes.end - bytes.start) as usize / 4).for_each(|at| words.add(at).write(word));
            }
            if let Some(data) = data {
                data.as_ptr().copy_to(start.add(FRONT as usize), data.len().min(plan.size as usize));
            }
        }
        Some(Self { address: start as usize, layout })
    }
}

impl Drop for HostMemory {
    fn drop(&mut self) {
        // SAFETY: `new` has allocated it.
        unsafe { System.dealloc(self.address as *mut u8, self.layout) }
    }
}

impl Live<'_> {
    /// Drops `value` when the driver destroys this memory object. If the driver will not tell, `value` stays for ever.
    pub fn keep_until_destroyed<T: Send + 'static>(self, value: T) -> Option<()> {
        extern "C" fn destroyed<T>(_: usize, value: Box<T>) {
            sys::catch_panic(|| drop(value));
        }
        let value = Box::into_raw(Box::new(value));
        let args = [self.word(Object::Mem)?, destroyed::<T> as *const () as u64, value as u64];
        // SAFETY: the object is alive, and the driver calls back once.
        (unsafe { invoke(Function::clSetMemObjectDestructorCallback, &args) } as i32 == CL_SUCCESS)
            .then_some(())
    }

    /// A new buffer in this context, with a copy of `data`.
    pub(super) fn make_buffer_of(self, data: &[u8]) -> Option<Owned> {
        let args =
            [self.word(Object::Context)?, CL_MEM_COPY_HOST_PTR, data.len() as u64, data.as_ptr() as u64];
        // SAFETY: the context is alive, and the driver copies the data before it returns.
        unsafe { Self::make(Function::clCreateBuffer, &args, Object::Mem) }
    }
}

pub(super) enum Store {
    /// The program's buffer lies over the same memory of the host's.
    Alias(Owned),
    /// The program's buffer is a sub-buffer.
    Parent(Owned),
    Svm {
        context: Owned,
        start: usize,
        generation: u32,
    },
}

pub struct Padded {
    pub(super) plan: Plan,
    pub(super) store: Store,
}

/// The flags for the whole, in which a kernel of ours reads and mends the guards.
fn writable(flags: u64) -> u64 {
    if flags & KERNEL_ACCESS == 0 { flags } else { flags & !KERNEL_ACCESS | CL_MEM_READ_WRITE }
}

impl Padded {
    /// With the program's buffer, for devices that work in the host's memory. That buffer is no sub-buffer, from which
    /// PoCL 3 makes no image.
    pub fn in_host_memory(
        context: Live,
        plan: Plan,
        flags: u64,
        data: Option<&[u8]>,
    ) -> Option<(Self, Owned)> {
        let memory = Arc::new(HostMemory::new(plan, data)?);
        let over = |flags, offset, size| {
            let args = [
                context.word(Object::Context)?,
                flags | CL_MEM_USE_HOST_PTR,
                size,
                memory.address as u64 + offset,
            ];
            // SAFETY: the context is alive, and the memory lasts as long as the buffer.
            let buffer = unsafe { Live::make(Function::clCreateBuffer, &args, Object::Mem) }?;
            buffer.live().keep_until_destroyed(memory.clone()).map(|()| buffer)
        };
        let inner = over(flags & !HOST_POINTER, FRONT, plan.size)?;
        Some((Self { plan, store: Store::Alias(over(0, 0, plan.total())?) }, inner))
    }

    /// With the program's buffer, for any device. `queue` is an in-order queue of ours.
    pub fn in_device_memory(
        context: Live,
        queue: Live,
        plan: Plan,
        flags: u64,
        data: Option<&[u8]>,
    ) -> Option<(Self, Owned)> {
        let whole = writable(flags) & !(CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR);
        let parent = if data.is_some() || plan.size <= MAX_COPIED {
            let memory = HostMemory::new(plan, data)?;
            let args = [
                context.word(Object::Context)?,
                whole | CL_MEM_COPY_HOST_PTR,
                plan.total(),
                memory.address as u64,
            ];
            // SAFETY: the context is alive, and the driver copies the memory before it returns.
            let parent = unsafe { Live::make(Function::clCreateBuffer, &args, Object::Mem) }?;
            // NVIDIA's driver would upload the guards only for our first look at them, over what a kernel has done.
            if let Some(moved) = queue.migrate(parent.live()) {
                (queue.flush() && moved.live().completes_by(Instant::now() + PATIENCE)).then_some(())?;
            }
            parent
        } else {
            let parent = context.make_buffer(whole, plan.total())?;
            plan.fill_on(queue, |bytes, word| queue.fill(parent.live(), bytes, word, &[]))?;
            parent
        };
        let inner =
            parent.live().make_sub_buffer(flags & !HOST_POINTER, FRONT as usize, plan.size as usize)?;
        Some((Self { plan, store: Store::Parent(parent) }, inner))
    }

    /// SVM, which is freed when this is dropped. `queue` is an in-order queue of ours.
    pub fn in_svm(context: Live, queue: Live, plan: Plan, flags: u64, alignment: u64) -> Option<Self> {
        let args = [context.word(Object::Context)?, writable(flags), plan.total(), alignment];
        let context = context.retain().filter(|_| alignment <= FRONT)?;
        // SAFETY: the context is alive.
        let start = Some(unsafe { invoke(Function::clSVMAlloc, &args) }).filter(|start| *start != 0)?;
        // It must not be freed under a fill that has not ended.
        let store =
            std::mem::ManuallyDrop::new(Store::Svm { context, start, generation: fork::generation() });
        plan.fill_on(queue, |bytes, word| {
            let args = [start as u64 + bytes.start, word.as_ptr() as u64, 4, bytes.end - bytes.start];
            // SAFETY: the bytes lie within the allocation, and the driver copies the pattern before it returns.
            unsafe { queue.enqueue(Function::clEnqueueSVMMemFill, &args, &[]) }
        })?;
        Some(Self { plan, store: std::mem::ManuallyDrop::into_inner(store) })
    }

    /// How many bytes the program has.
    pub fn size(&self) -> u64 {
        self.plan.size
    }

    /// The buffer that the program's is a sub-buffer of, if it is one.
    pub fn parent(&self) -> Option<Live<'_>> {
        if let Store::Parent(parent) = &self.store { Some(parent.live()) } else { None }
    }

    /// Where the program's part of SVM starts.
    pub fn address(&self) -> Option<usize> {
        if let Store::Svm { start, .. } = self.store { Some(start + FRONT as usize) } else { None }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        if let Self::Svm { context, start, generation } = self
            && *generation == fork::generation()
        {
            // SAFETY: the allocation is ours, and the context is alive.
            unsafe { invoke(Function::clSVMFree, &[context.live().handle() as u64, *start as u64]) };
        }
    }
}

/// Stands in for the driver in `clEnqueueSVMFree`, which would not know the program's addresses.
unsafe extern "C" fn free(_: usize, _: u32, _: usize, freed: Box<Freed>) {
    sys::catch_panic(|| {
        for address in &freed.others {
            // SAFETY: the program has asked for this, and the context is alive.
            unsafe { invoke(Function::clSVMFree, &[freed.context.live().handle() as u64, *address]) };
        }
        drop(freed)
    });
}

struct Freed {
    _padded: Vec<Arc<Padded>>,
    others: Vec<u64>,
    context: Owned,
}

impl Call<'_> {
    /// What a new buffer is to be a copy of.
    pub fn initial_data(&self) -> Option<&[u8]> {
        self.get(Param::flags)
            .filter(|flags| self.plan.makes.is_some() && flags & CL_MEM_COPY_HOST_PTR != 0)?;
        self.memory(self.get(Param::host_ptr)?, self.get(Param::size)? as usize)
    }

    /// In a call that frees SVM, keeps the addresses of `padded` from the driver. It is dropped when they are free.
    pub fn free_padded(&mut self, padded: Vec<Arc<Padded>>) -> Option<()> {
        let mut others = super::model::memory::freed_by(self);
        others.retain(|address| {
            *address != 0 && padded.iter().all(|one| one.address() != Some(*address as usize))
        });
        match self.function {
            Function::clSVMFree if others.is_empty() => self.changes().words.push((1, 0)),
            Function::clEnqueueSVMFree if self.get(Param::pfn_free_func) == Some(0) => {
                let Store::Svm { context, .. } = &padded.first()?.store else { return None };
                let context = context.live().retain()?;
                let freed = Box::into_raw(Box::new(Freed { _padded: padded, others, context }));
                self.changes().words.extend([(3, free as *const () as u64), (4, freed as u64)]);
            }
            _ => return None,
        }
        Some(())
    }
}
