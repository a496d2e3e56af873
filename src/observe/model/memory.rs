//! What the program reaches by address: SVM and USM allocations, and the regions that it has mapped.

use super::{Known, Link, Origin, State, find};
use crate::api::{Arguments, Function, Layout, Object, Param, constants::*};
use crate::driver::Platform;
use crate::observe::{Call, Needs};
use crate::sys::{fork, lock::Lock};
use clmux_views::names::Id;
use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// How many freed allocations are remembered.
const REMEMBERED: usize = 1 << 16;

/// What a function does to allocations or mappings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Allocate,
    Free,
    Map,
    Unmap,
    MakeSubBuffer,
    /// It shows that an address belongs to a buffer.
    UseBufferAddress,
}

impl Effect {
    pub fn of(function: Function) -> Option<Self> {
        use Function::*;
        Some(match function {
            clSVMAlloc | clSVMAllocARM | clSVMAllocWithPropertiesKHR => Self::Allocate,
            clHostMemAllocINTEL | clDeviceMemAllocINTEL | clSharedMemAllocINTEL => Self::Allocate,
            clSVMFree | clSVMFreeARM | clSVMFreeWithPropertiesKHR => Self::Free,
            clEnqueueSVMFree | clEnqueueSVMFreeARM | clMemFreeINTEL | clMemBlockingFreeINTEL => Self::Free,
            clEnqueueMapBuffer | clEnqueueMapImage | clEnqueueSVMMap | clEnqueueSVMMapARM => Self::Map,
            clEnqueueUnmapMemObject | clEnqueueSVMUnmap | clEnqueueSVMUnmapARM => Self::Unmap,
            clCreateSubBuffer => Self::MakeSubBuffer,
            clSetKernelArgDevicePointerEXT => Self::UseBufferAddress,
            _ => return None,
        })
    }
}

/// SVM or USM.
#[derive(Clone, Copy)]
pub struct Allocation {
    /// From 1, and never used again.
    pub number: u64,
    pub address: usize,
    pub size: usize,
    /// The function that made it, and that function's flags if it has any.
    pub maker: Function,
    pub flags: u64,
    pub platform: &'static Platform,
    /// The number of its context, or zero if that is not known.
    pub context: u64,
    /// The process that made it; see `sys::fork`.
    pub generation: u32,
    /// Both are there only if an observer needs origins.
    pub origin: Option<Origin>,
    pub freed_at: Option<Origin>,
    /// An enqueued free counts from when it is enqueued.
    pub is_freed: bool,
}

impl Allocation {
    pub fn noun(&self) -> &'static str {
        if self.maker.name().contains("SVM") { "svm" } else { "usm" }
    }

    fn is_coarse(&self) -> bool {
        matches!(self.maker, Function::clSVMAlloc | Function::clSVMAllocARM)
            && self.flags & CL_MEM_SVM_FINE_GRAIN_BUFFER == 0
    }
}

/// As `svm#3`.
impl fmt::Display for Allocation {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}#{}", self.noun(), self.number)
    }
}

#[derive(Clone)]
pub struct Mapping {
    /// Where the host has it.
    pub address: usize,
    /// The memory object that was mapped, unless it was SVM.
    pub object: Option<Id>,
    /// Its bytes within the allocation, or within the outermost memory object. An image has no such range.
    pub bytes: Option<Range<u64>>,
    pub is_for_writing: bool,
    pub platform: &'static Platform,
    pub generation: u32,
    pub origin: Option<Origin>,
}

/// The mappings of an allocation, or of an outermost memory object and of all that share its memory.
#[derive(Default)]
struct Mappings(Vec<Mapping>);

/// Goes with a sub-buffer: where it starts in its parent.
struct Offset(u64);

#[derive(Default)]
struct Allocations {
    /// By address. None overlap.
    all: BTreeMap<usize, (Allocation, Mappings)>,
    /// The addresses and numbers of those that were freed, oldest first.
    freed: VecDeque<(usize, u64)>,
    count: u64,
}

static ALLOCATIONS: Lock<Allocations> =
    Lock::new(Allocations { all: BTreeMap::new(), freed: VecDeque::new(), count: 0 });

/// A process, as `sys::fork` counts them, and a place in it.
type Maker = (u32, Option<Origin>);

/// The first mapping whose object was released with no unmap, and how many there have been.
static ABANDONED: Lock<BTreeMap<Maker, (Mapping, u64)>> = Lock::new(BTreeMap::new());

static MAPPED_FOR_WRITING: AtomicUsize = AtomicUsize::new(0);
static HAS_ALLOCATED: AtomicBool = AtomicBool::new(false);

impl Mappings {
    fn add(&mut self, mapping: Mapping) {
        MAPPED_FOR_WRITING.fetch_add(mapping.is_for_writing.into(), Relaxed);
        self.0.push(mapping);
    }

    /// Of several at one address, nothing says which is meant. One for writing goes first, so none is blamed wrongly.
    fn remove(&mut self, object: Option<Id>, address: usize) -> Option<Mapping> {
        let fitting =
            self.0.iter().enumerate().filter(|(_, old)| (old.object, old.address) == (object, address));
        let (at, _) = fitting.max_by_key(|(_, old)| old.is_for_writing)?;
        let mapping = self.0.remove(at);
        MAPPED_FOR_WRITING.fetch_sub(mapping.is_for_writing.into(), Relaxed);
        Some(mapping)
    }
}

impl Drop for Mappings {
    fn drop(&mut self) {
        for mapping in self.0.drain(..) {
            MAPPED_FOR_WRITING.fetch_sub(mapping.is_for_writing.into(), Relaxed);
            if mapping.object.is_some() {
                ABANDONED.with(|all| {
                    all.entry((mapping.generation, mapping.origin)).or_insert((mapping, 0)).1 += 1
                });
            }
        }
    }
}

impl Allocations {
    fn holding(&mut self, address: usize) -> Option<&mut (Allocation, Mappings)> {
        let (start, found) = self.all.range_mut(..=address).next_back()?;
        (address - start < found.0.size).then_some(found)
    }

    fn add(&mut self, mut new: Allocation) {
        let end = new.address.saturating_add(new.size);
        while let Some((&start, (old, _))) = self.all.range(..end).next_back()
            && start.saturating_add(old.size) > new.address
        {
            self.all.remove(&start);
        }
        HAS_ALLOCATED.store(true, Relaxed);
        self.count += 1;
        new.number = self.count;
        self.all.insert(new.address, (new, Mappings::default()));
    }

    fn free(&mut self, address: usize, origin: Option<Origin>) -> Option<()> {
        let (allocation, mappings) = self.all.get_mut(&address).filter(|found| !found.0.is_freed)?;
        (allocation.is_freed, allocation.freed_at, *mappings) = (true, origin, Mappings::default());
        self.freed.push_back((address, allocation.number));
        let (oldest, number) = (self.freed.len() > REMEMBERED).then(|| self.freed.pop_front())??;
        self.all.get(&oldest).filter(|(old, _)| old.is_freed && old.number == number)?;
        self.all.remove(&oldest).map(drop)
    }
}

/// The allocation that an address lies in. It may have been freed, and the address may then be other memory by now.
pub fn allocation_at(address: usize) -> Option<Allocation> {
    ALLOCATIONS.with(|allocations| allocations.holding(address).map(|found| found.0))?
}

/// Those that have not been freed.
pub fn allocations() -> Vec<Allocation> {
    let live =
        |all: &mut Allocations| all.all.values().map(|found| found.0).filter(|one| !one.is_freed).collect();
    ALLOCATIONS.with(live).unwrap_or_default()
}

/// The mappings of the allocation that an address lies in. Only coarse-grained SVM has any.
pub fn mappings_at(address: usize) -> Vec<Mapping> {
    ALLOCATIONS.with(|all| Some(all.holding(address)?.1.0.clone())).flatten().unwrap_or_default()
}

/// The outermost memory object whose memory this one shares, which may be itself, and its own bytes within that.
pub fn extent(object: Link) -> Option<(Link, Range<u64>)> {
    let (mut outer, mut start, mut own_size) = (object, 0u64, None);
    loop {
        let (parent, offset, size) = outer.with(|entry| {
            let size = if let State::Memory { size, .. } = entry.state { size } else { u64::MAX };
            (entry.parent, entry.attachment::<Offset>().map_or(0, |offset| offset.0), size)
        })?;
        start = start.saturating_add(offset);
        let size = *own_size.get_or_insert(size);
        match parent.filter(|parent| parent.id.noun().object() == Object::Mem) {
            Some(parent) => outer = parent,
            None => return Some((outer, start..start.saturating_add(size))),
        }
    }
}

/// The mappings of an outermost memory object, and of all that share its memory.
pub fn mappings_of(outermost: Link) -> Vec<Mapping> {
    outermost.with(|entry| Some(entry.attachment::<Mappings>()?.0.clone())).flatten().unwrap_or_default()
}

/// The mappings of memory objects that this process has not unmapped, each with how many it stands for.
pub fn open_mappings() -> Vec<(Mapping, u64)> {
    let mut open: Vec<_> = ABANDONED.with(|all| all.values().cloned().collect()).unwrap_or_default();
    super::all(|entry| {
        open.extend(
            entry.attachment::<Mappings>().into_iter().flat_map(|all| &all.0).map(|one| (one.clone(), 1)),
        )
    });
    open.retain(|(mapping, _)| mapping.generation == fork::generation());
    open
}

#[inline]
pub fn is_any_mapped_for_writing() -> bool {
    MAPPED_FOR_WRITING.load(Relaxed) != 0
}

#[inline]
pub fn has_any_been_allocated() -> bool {
    HAS_ALLOCATED.load(Relaxed)
}

/// The addresses that a call frees. An enqueued free that has a callback leaves the freeing to that.
pub fn freed_by(call: &Call) -> Vec<u64> {
    match call.get(Param::svm_pointer).or(call.get(Param::ptr)) {
        Some(address) => vec![address],
        None if call.get(Param::pfn_free_func) == Some(0) => {
            call.list(Param::svm_pointers).unwrap_or_default()
        }
        None => Vec::new(),
    }
}

fn origin(call: &Call, needs: Needs) -> Option<Origin> {
    needs.origins.then(|| Origin { function: call.function(), stack: call.thread.stack() })
}

/// A free counts before the driver sees it: afterwards, another thread may have the address.
#[cold]
pub(in crate::observe) fn before(call: &Call, effect: Effect, needs: Needs) {
    if effect == Effect::Free && !call.is_answered() {
        let (addresses, origin) = (freed_by(call), origin(call, needs));
        ALLOCATIONS.with(|all| addresses.iter().for_each(|address| _ = all.free(*address as usize, origin)));
    }
}

#[cold]
pub(in crate::observe) fn after(call: &Call, effect: Effect, needs: Needs) -> Option<()> {
    let subject =
        call.subject().filter(|_| call.mark().is_none() && call.has_failed() == (effect == Effect::Free))?;
    match effect {
        Effect::Allocate => {
            let allocation = Allocation {
                number: 0,
                address: Some(call.result() as usize).filter(|address| *address != 0)?,
                size: call.get(Param::size)?.max(1) as usize,
                maker: call.function(),
                flags: call.get(Param::flags).unwrap_or(0),
                platform: subject.platform,
                context: subject.context,
                generation: fork::generation(),
                origin: origin(call, needs),
                freed_at: None,
                is_freed: false,
            };
            ALLOCATIONS.with(|all| all.add(allocation))
        }
        // It has failed.
        Effect::Free => freed_by(call).into_iter().try_for_each(|address| {
            ALLOCATIONS
                .with(|all| _ = all.all.get_mut(&(address as usize)).map(|found| found.0.is_freed = false))
        }),
        Effect::Map => map(call, subject, origin(call, needs)),
        Effect::Unmap => match call.known(Param::memobj) {
            Some(object) => {
                let address = call.get(Param::mapped_ptr)? as usize;
                extent(object.link())?.0.with(|entry| {
                    entry.attachment::<Mappings>()?.remove(Some(object.id), address).map(drop)
                })?
            }
            // Drivers do not count the maps of SVM.
            None => {
                let address = call.get(Param::svm_ptr)? as usize;
                ALLOCATIONS.with(|all| {
                    let (_, mappings) = all.holding(address)?;
                    while mappings.remove(None, address).is_some() {}
                    Some(())
                })?
            }
        },
        Effect::MakeSubBuffer => {
            let offset = Layout::BufferRegion.member(call.behind(Param::buffer_create_info)?, "origin")?;
            find(call.thread, call.result() as usize)?.with(|entry| entry.attach(Offset(offset)))
        }
        Effect::UseBufferAddress => {
            let stale = allocation_at(call.get(Param::arg_value)? as usize).filter(|found| found.is_freed)?;
            ALLOCATIONS.with(|all| _ = all.all.remove(&stale.address))
        }
    }
}

fn map(call: &Call, queue: Known, origin: Option<Origin>) -> Option<()> {
    let flags = call.get(Param::map_flags).or(call.get(Param::flags))?;
    let bytes_from = |start: u64| Some(start..start.saturating_add(call.get(Param::size)?));
    let mapping = Mapping {
        address: call.get(Param::svm_ptr).unwrap_or(call.result()) as usize,
        object: None,
        bytes: None,
        is_for_writing: flags & (CL_MAP_WRITE | CL_MAP_WRITE_INVALIDATE_REGION) != 0,
        platform: queue.platform,
        generation: fork::generation(),
        origin,
    };
    let Some(object) = call.known(Param::buffer).or(call.known(Param::image)) else {
        let address = call.get(Param::svm_ptr)? as usize;
        return ALLOCATIONS.with(|all| {
            let (allocation, mappings) =
                all.holding(address).filter(|(found, _)| found.is_coarse() && !found.is_freed)?;
            mappings.remove(None, address);
            mappings.add(Mapping { bytes: bytes_from((address - allocation.address) as u64), ..mapping });
            Some(())
        })?;
    };
    let (outermost, own) = extent(object.link())?;
    let bytes = call.get(Param::offset).and_then(|offset| bytes_from(own.start.saturating_add(offset)));
    outermost.with(|entry| {
        if entry.attachment::<Mappings>().is_none() {
            entry.attach(Mappings::default());
        }
        entry
            .attachment::<Mappings>()
            .map(|all| all.add(Mapping { object: Some(object.id), bytes, ..mapping }))
    })?
}
