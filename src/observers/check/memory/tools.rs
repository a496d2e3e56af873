//! What we keep in one of the program's contexts. It is made with the first allocation, and goes with the context.

use crate::api::{Param, constants::*, query};
use crate::observe::Call;
use crate::observe::live::{Live, Owned};
use crate::observe::model::Known;
use crate::observe::padded::{FRONT, KERNEL_ACCESS};
use crate::observe::scan::{self, Notes, Program, Scan};
use crate::sys::{fork, lock::Lock};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long the first run of our kernel may take. A driver may compile it only then.
const PATIENCE: Duration = Duration::from_secs(10);

/// Stands for one of our references to a context.
pub type Hold = Arc<()>;

type Built = (Arc<Program>, Option<Hold>);

pub struct Tools {
    /// In order, and never held back by the program.
    pub queue: Owned,
    pub is_on_cpu: bool,
    /// The most bytes in one allocation.
    pub limit: u64,
    /// What the driver reports for a buffer that was made with no flags.
    pub default_flags: u64,
    /// Not yet built, or not to be had, or ready.
    program: Lock<Option<Option<Built>>>,
    holds: Hold,
    /// Whether the driver counts a context's objects among its references.
    counts_objects: bool,
    /// The same for the second object that a padded buffer takes.
    counts_padding: bool,
    generation: u32,
}

/// Goes with a context. `None` if its devices do not allow guards.
struct Kept(Option<Arc<Tools>>);

fn is_fit(device: Live) -> Option<bool> {
    Some(
        query::version(&device.text(CL_DEVICE_VERSION)?) >= 12
            && device.number(CL_DEVICE_COMPILER_AVAILABLE)? != 0
            && device.number(CL_DEVICE_ENDIAN_LITTLE)? != 0
            && device.number(CL_DEVICE_MEM_BASE_ADDR_ALIGN)? <= 8 * FRONT
            && device.number(CL_DEVICE_MAX_WORK_GROUP_SIZE)? >= scan::WORK_ITEMS as u64,
    )
}

impl Tools {
    fn new(context: Live) -> Option<Self> {
        let devices = context.related(CL_CONTEXT_DEVICES);
        let is_cpu = |device: &Live| {
            device
                .number(CL_DEVICE_TYPE)
                .is_some_and(|bits| bits & !CL_DEVICE_TYPE_DEFAULT == CL_DEVICE_TYPE_CPU)
        };
        let is_on_cpu = devices.iter().all(is_cpu);
        // A scan would move a whole buffer to its device, while another device may be writing a part of it.
        if !(is_on_cpu || devices.len() == 1) || devices.iter().any(|device| is_fit(*device) != Some(true)) {
            return None;
        }
        let limit = devices.iter().map(|device| device.number(CL_DEVICE_MAX_MEM_ALLOC_SIZE)).min()??;
        let queue = context.make_queue(*devices.first()?)?;
        let count = || context.number(CL_CONTEXT_REFERENCE_COUNT);
        let (at_first, buffer) = (count(), context.make_buffer(0, 1)?);
        let (with_buffer, _part) = (count(), (!is_on_cpu).then(|| buffer.live().make_sub_buffer(0, 0, 1)));
        let default_flags = buffer.live().number(CL_MEM_FLAGS)? & KERNEL_ACCESS;
        Some(Self {
            queue,
            is_on_cpu,
            limit,
            default_flags,
            program: Lock::default(),
            holds: Hold::default(),
            counts_objects: with_buffer > at_first,
            counts_padding: if is_on_cpu { with_buffer > at_first } else { count() > with_buffer },
            generation: fork::generation(),
        })
    }

    /// Those of a context, if it has any yet.
    pub fn of(context: Known) -> Option<Arc<Self>> {
        let tools = context.with(|entry| entry.attachment::<Kept>()?.0.clone())??;
        (tools.generation == fork::generation()).then_some(tools)
    }

    /// For a call that allocates. There are none inside a callback, where nothing may wait.
    pub fn for_allocation(call: &Call) -> Option<Arc<Self>> {
        let known = call.subject().filter(|_| !call.thread.is_in_callback())?;
        if known.with(|entry| entry.attachment::<Kept>().is_none())? {
            let mut new = Some(Kept(Self::new(call.live(Param::context)?).map(Arc::new)));
            known.with(|entry| {
                new.take_if(|_| entry.attachment::<Kept>().is_none()).map(|new| entry.attach(new))
            });
        }
        Self::of(known)
    }

    pub fn context(&self) -> Option<Live<'_>> {
        self.queue.live().related(CL_QUEUE_CONTEXT).first().copied()
    }

    /// To be kept beside a reference to the context.
    pub fn hold(&self) -> Hold {
        self.holds.clone()
    }

    /// To be kept beside a padded buffer.
    pub fn hold_for_padding(&self) -> Option<Hold> {
        self.counts_padding.then(|| self.hold())
    }

    /// The kernel is run once here, so that no driver is still compiling it when the program exits.
    fn build(&self) -> Option<Program> {
        let (context, queue) = (self.context()?, self.queue.live());
        let (program, mut notes) = (Program::build(context)?, Notes::new(context)?);
        Scan::new(&program)?.enqueue(queue, None, &mut notes, &[], 0)?;
        notes.close(queue);
        (notes.outcome(Instant::now() + PATIENCE) != Some(false)).then_some(program)
    }

    pub fn program(&self, may_build: bool) -> Option<Arc<Program>> {
        if may_build && self.program.with(|program| program.is_none())? {
            let mut new = Some(
                self.build().map(|program| (Arc::new(program), self.counts_objects.then(|| self.hold()))),
            );
            self.program.with(|program| program.is_none().then(|| *program = new.take()));
        }
        self.program.with(|program| Some(program.as_ref()?.as_ref()?.0.clone()))?
    }
}

/// Takes our references out of the count that a context has given.
pub fn hide_references(call: &mut Call) -> Option<()> {
    let context = call.subject()?;
    let (tools, least) = (Tools::of(context)?, context.with(|entry| entry.references)? as u64);
    // The tools' own hold stands for their queue.
    let ours = Arc::strong_count(&tools.holds) - usize::from(!tools.counts_objects);
    call.amend(Param::param_value, |count| count.saturating_sub(ours as u64).max(least.min(count)))
}
