//! The kernel that looks at the guards of padded memory, and notes on the device which have changed.

use super::live::{Live, Owned, invoke};
use super::padded::{FRONT, GUARD, Padded, Store};
use crate::api::{Function, Object, Type, constants::*};
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

/// How many allocations one launch of the kernel looks at. A driver spends time on each, even if it is NULL.
const SLOTS: usize = 4;

/// How many damaged guards a `Notes` has room for.
const NOTES: usize = 63;
const NOTE_SIZE: usize = 16;

/// The least size of a work-group that a device must allow.
pub const WORK_ITEMS: usize = 2 * SLOTS;

pub struct Program(Owned);

impl Program {
    pub fn build(context: Live) -> Option<Self> {
        let source = format!(
            "#define FRONT {FRONT}\n#define GUARD {GUARD}\n#define NOTES {NOTES}\n{}\0",
            include_str!("scan.cl")
        );
        let texts = [source.as_ptr()];
        let args = [context.word(Object::Context)?, 1, texts.as_ptr() as u64, 0];
        // SAFETY: the context is alive, and both the source and the options are C strings.
        unsafe {
            let program = Live::make(Function::clCreateProgramWithSource, &args, Object::Program)?;
            let args = [program.live().handle() as u64, 0, 0, c"-w".as_ptr() as u64, 0, 0];
            (invoke(Function::clBuildProgram, &args) as i32 == CL_SUCCESS).then_some(Self(program))
        }
    }
}

/// A guard that has changed.
pub struct Damage {
    /// The ticket of its allocation in that scan.
    pub ticket: usize,
    /// From the first changed byte to the last, counted from the start of the program's bytes or from their end.
    pub bytes: Range<i64>,
}

/// Where scans note what they find.
pub struct Notes {
    buffer: Owned,
    /// The SVM that they look at, which no driver retains. It is never freed unless they are known to be over.
    svm: ManuallyDrop<Vec<Arc<Padded>>>,
    /// A marker behind them all.
    end: Option<Owned>,
}

impl Notes {
    pub fn new(context: Live) -> Option<Self> {
        context.make_buffer_of(&[0; (1 + NOTES) * NOTE_SIZE]).map(|buffer| Self {
            buffer,
            svm: ManuallyDrop::default(),
            end: None,
        })
    }

    /// Marks the end of the scans, in the one queue that has them.
    pub fn close(&mut self, queue: Live) {
        self.end = queue.marker(&[]);
        queue.flush();
    }

    /// Whether the scans have ended well, or `None` if they have not ended by `deadline`.
    pub fn outcome(&self, deadline: Instant) -> Option<bool> {
        self.end.as_ref().map_or(Some(false), |end| end.live().outcome_by(deadline))
    }

    /// What has been noted, if the scans have ended well. If that is nothing, the notes can be used again.
    pub fn read(&mut self, queue: Live, deadline: Instant) -> Option<Vec<Damage>> {
        self.outcome(Instant::now()).filter(|is_well| *is_well)?;
        (self.end, *self.svm) = (None, Vec::new());
        let bytes = queue.read(self.buffer.live(), 0..((1 + NOTES) * NOTE_SIZE) as u64, deadline)?;
        let words: Vec<_> = Type::Uint.values(&bytes).map(|word| word as i64).collect();
        let (count, notes) = words.as_chunks::<4>().0.split_first()?;
        let damage = |&[ticket, is_behind, first, end]: &[i64; 4]| {
            let start = if is_behind == 0 { -(GUARD as i64) } else { 0 };
            Damage { ticket: ticket as usize, bytes: start + first..start + end }
        };
        Some(notes.iter().take(count[0] as usize).map(damage).collect())
    }
}

pub struct Scan {
    kernel: Owned,
    /// The serial number of what each pointer has been set to, or zero for NULL.
    slots: [Option<u64>; SLOTS],
}

impl Scan {
    pub fn new(program: &Program) -> Option<Self> {
        let args = [program.0.live().handle() as u64, c"clmux_scan".as_ptr() as u64];
        // SAFETY: the program is alive.
        let kernel = unsafe { Live::make(Function::clCreateKernel, &args, Object::Kernel) }?;
        Some(Self { kernel, slots: [None; SLOTS] })
    }

    /// # Safety
    /// `value` suits the parameter.
    unsafe fn set<T>(&self, index: usize, value: &T) -> Option<()> {
        let value = std::ptr::from_ref(value) as u64;
        let args = [self.kernel.live().handle() as u64, index as u64, size_of::<T>() as u64, value];
        // SAFETY: the caller's promise.
        (unsafe { invoke(Function::clSetKernelArg, &args) } as i32 == CL_SUCCESS).then_some(())
    }

    fn aim(&mut self, targets: &[Arc<Padded>]) -> Option<()> {
        let plans: [_; SLOTS] = std::array::from_fn(|slot| targets.get(slot).map(|target| target.plan));
        let wanted = plans.map(|plan| Some(plan.map_or(0, |plan| plan.serial)));
        if self.slots == wanted {
            return Some(());
        }
        let old = std::mem::take(&mut self.slots);
        // SAFETY: the kernel stays within the guards of memory that has these sizes.
        unsafe {
            self.set(2, &plans.map(|plan| plan.map_or(0, |plan| plan.size)))?;
            self.set(3, &plans.map(|plan| plan.map_or(0, |plan| plan.word())))?;
            for slot in (0..SLOTS).filter(|slot| old[*slot] != wanted[*slot]) {
                match targets.get(slot).map(|target| &target.store) {
                    Some(Store::Alias(whole) | Store::Parent(whole)) => {
                        self.set(4 + slot, &whole.live().handle())?
                    }
                    Some(Store::Svm { start, .. }) => {
                        let args = [self.kernel.live().handle() as u64, 4 + slot as u64, *start as u64];
                        (invoke(Function::clSetKernelArgSVMPointer, &args) as i32 == CL_SUCCESS)
                            .then_some(())?
                    }
                    None => self.set(4 + slot, &0usize)?,
                }
            }
        }
        self.slots = wanted;
        Some(())
    }

    /// Enqueues a look at `targets`, whose tickets count from `first_ticket`. With no target the kernel still runs once.
    pub fn enqueue(
        &mut self,
        queue: Live,
        after: Option<Live>,
        notes: &mut Notes,
        targets: &[Arc<Padded>],
        first_ticket: usize,
    ) -> Option<()> {
        let (queue, size) = (queue.word(Object::Queue)?, &WORK_ITEMS as *const usize as u64);
        let event = after.and_then(|event| event.word(Object::Event)).map(|event| event as usize);
        let (count, list) = event.as_ref().map_or((0, 0), |event| (1, std::ptr::from_ref(event) as u64));
        notes.end = None;
        notes.svm.extend(targets.iter().filter(|target| target.address().is_some()).cloned());
        for first in (0..targets.len().max(1)).step_by(SLOTS) {
            self.aim(&targets[first..])?;
            let args = [queue, self.kernel.live().handle() as u64, 1, 0, size, size, count, list, 0];
            // SAFETY: every argument has been set to something that is alive. The driver retains the buffers.
            unsafe {
                self.set(0, &notes.buffer.live().handle())?;
                self.set(1, &((first_ticket + first) as u32))?;
                (invoke(Function::clEnqueueNDRangeKernel, &args) as i32 == CL_SUCCESS).then_some(())?;
            }
        }
        Some(())
    }
}
