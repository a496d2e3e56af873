//! Enters objects into the model: those that a call makes or hands out, and strangers that the program passes in.

use super::{Entry, Known, Link, Origin, Queue, Source, Standing, State, find, table};
use crate::api::{Arguments, Kind, Layout, Object, Param, Shape, Type, constants::*, query, shape_of};
use crate::driver::{Driver, Platform};
use crate::observe::live::Live;
use crate::observe::pipeline::Needs;
use crate::observe::{Call, thread::Thread};
use crate::registry::machine;
use crate::route::router::Owner;
use crate::sys::lock::Lock;
use crate::sys::memory::read_word;
use crate::sys::published::{Chain, keep};
use crate::sys::{allocator, fork};
use clmux_views::names::{Id, Noun};
use std::any::Any;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

/// Names longer than this are cut.
const MAX_TITLE: usize = 256;

/// By noun, the latest number that has been given out.
static NUMBERS: [AtomicU64; Noun::COUNT] = [const { AtomicU64::new(0) }; Noun::COUNT];

/// How many links are in flight that will hand their program to a callback, perhaps before they return.
pub(super) static LINKS: AtomicUsize = AtomicUsize::new(0);

/// The drivers that have handed out a function whose calls we do not see.
static UNKNOWN_FUNCTIONS: Chain<&'static Driver> = Chain::new();

pub fn has_unknown_function(platform: &Platform) -> bool {
    UNKNOWN_FUNCTIONS.iter().any(|driver| std::ptr::eq(*driver, platform.driver))
}

pub fn note_unknown_function(platform: &'static Platform) {
    if !has_unknown_function(platform) {
        UNKNOWN_FUNCTIONS.push(platform.driver);
    }
}

/// The owner of a handle that may be anything at all.
pub fn owner_of(handle: usize) -> Option<Owner> {
    // SAFETY: both words that an object may have are readable.
    read_word(handle).and(read_word(handle + size_of::<usize>())).and_then(|_| unsafe { Owner::of(handle) })
}

/// A name that lasts, and is stored once.
fn title(mut name: Vec<u8>) -> Option<&'static [u8]> {
    static TITLES: Lock<BTreeSet<&'static [u8]>> = Lock::new(BTreeSet::new());
    if name.len() > MAX_TITLE {
        name.splice(MAX_TITLE.., *b"...");
    }
    TITLES.with(|titles| {
        let title = titles.get(&name[..]).copied().unwrap_or_else(|| keep(name));
        titles.insert(title);
        title
    })
}

fn version_of(device: Live) -> u8 {
    query::version(&device.text(CL_DEVICE_VERSION).unwrap_or_default())
}

fn new_entry(
    slot: &'static table::Slot,
    handle: usize,
    noun: Noun,
    platform: &'static Platform,
    source: Source,
) -> Entry {
    let id = Id::new(noun, NUMBERS[noun.index()].fetch_add(1, Relaxed) + 1);
    let context = if noun.object() == Object::Context && source == Source::Made { id.number() } else { 0 };
    let (standing, is_lent) = (Standing::Released, source != Source::Made);
    Entry {
        known: Known {
            slot,
            id,
            handle,
            title: None,
            parameters: None,
            platform,
            context,
            version: 0,
            source,
            standing,
            is_lent,
            has_level_in_fourth_place: false,
        },
        references: (source == Source::Made).into(),
        dependents: 0,
        parent: None,
        origin: None,
        generation: fork::generation(),
        state: State::Plain,
        attachments: Vec::new(),
    }
}

/// Gives up an object's hold on its parent, which may be the end of that too.
pub(super) fn let_go(mut parent: Option<Link>) {
    while let Some(link) = parent {
        parent = link
            .with(|entry| {
                entry.dependents = entry.dependents.saturating_sub(1);
                Remains::of(entry)
            })
            .and_then(|remains| remains.parent);
    }
}

/// What an object that has ended leaves to be done, outside of any lock.
#[derive(Default)]
pub(super) struct Remains {
    pub parent: Option<Link>,
    pub attachments: Vec<Box<dyn Any + Send>>,
}

impl Remains {
    pub(super) fn of(entry: &mut Entry) -> Self {
        match entry.standing() {
            Standing::Released => {
                Self { parent: entry.parent.take(), attachments: std::mem::take(&mut entry.attachments) }
            }
            _ => Self::default(),
        }
    }
}

fn put(
    thread: &Thread,
    handle: usize,
    make: impl FnOnce(&'static table::Slot, Option<&mut Entry>) -> Option<Entry>,
) -> Option<Known> {
    let (known, displaced) = (!allocator::has_run_out()).then(|| table::put(thread, handle, make))??;
    let_go(displaced.and_then(|displaced| displaced.parent));
    Some(known)
}

/// Enters an object that we did not see made, unless another thread has just done so.
fn adopt(
    thread: &Thread,
    handle: usize,
    object: Object,
    platform: &'static Platform,
    live: Option<Live>,
) -> Option<Known> {
    let platform = if object == Object::Platform {
        machine().loaded.iter().copied().find(|platform| platform.handle == handle)?
    } else {
        platform
    };
    let (source, name, version) = match (object, live) {
        (Object::Platform, _) => (Source::Permanent, Some(platform.name.clone()), 0),
        (Object::Device, Some(device)) => {
            (Source::Permanent, device.text(CL_DEVICE_NAME), version_of(device))
        }
        (Object::Program, None) if LINKS.load(Relaxed) > 0 => (Source::Unborn, None, 0),
        _ => (Source::Met, None, 0),
    };
    let title = name.and_then(title);
    put(thread, handle, |slot, old| {
        let is_stale = |old: &Entry| {
            old.known.object() != object || (source == Source::Unborn && old.standing() == Standing::Released)
        };
        old.is_none_or(|old| is_stale(old)).then(|| {
            let mut entry = new_entry(slot, handle, Noun::of(object), platform, source);
            (entry.known.title, entry.known.version) = (title, version);
            entry
        })
    })
}

/// What is known of an input. An unknown object of a known driver, as from another loader, is entered here.
#[inline(always)]
pub fn meet(thread: &Thread, handle: usize, object: Object) -> Option<Known> {
    // A link's callback may have a new program at a released object's address.
    let may_be_linked = |known: Known| {
        known.standing == Standing::Released && object == Object::Program && LINKS.load(Relaxed) > 0
    };
    if find(thread, handle).is_none_or(may_be_linked) {
        meet_stranger(thread, handle, object)?;
    }
    find(thread, handle)
}

#[cold]
fn meet_stranger(thread: &Thread, handle: usize, object: Object) -> Option<Known> {
    let loaded = || machine().loaded.iter().copied();
    let platform = loaded().find(|platform| platform.handle == handle).or_else(|| {
        let owner = owner_of(handle)?;
        owner.platform.or_else(|| {
            loaded().find(|platform| owner.driver.is_some_and(|driver| std::ptr::eq(driver, platform.driver)))
        })
    })?;
    // Nothing says that it has the type that the program claims, so the driver is asked nothing about it.
    adopt(thread, handle, if platform.handle == handle { Object::Platform } else { object }, platform, None)
}

#[inline(never)]
pub(super) fn take_output(call: &Call, at: usize, needs: Needs) -> Option<()> {
    let (object, is_made) = match call.kind(at) {
        Kind::Out(Type::Handle(object)) | Kind::OutList(Type::Handle(object), _) => (object, true),
        // Devices that come from a platform were there before; those that come from a device are new.
        Kind::Found(Type::Handle(object)) => {
            (object, !matches!(call.plan().subject, None | Some(Object::Platform)))
        }
        Kind::Answer(name) => match shape_of(Type::Uint.narrow(call.words()[usize::from(name)])) {
            Shape::One(Type::Handle(object)) | Shape::Many(Type::Handle(object)) => (object, false),
            _ => return None,
        },
        _ => return None,
    };
    for handle in query::words(call.bytes(at, usize::MAX)?).filter(|handle| *handle != 0) {
        match find(call.thread, handle).filter(|known| !is_made && known.object() == object) {
            // The driver has kept it alive, in a way that we do not model or with references that we did not see.
            Some(known) if known.standing == Standing::Released => {
                known.with(|entry| (entry.known.source, entry.known.is_lent) = (Source::Met, true));
            }
            Some(_) => {}
            None if is_made => _ = create(call, Noun::of(object), handle, needs),
            None => {
                // A driver may answer with a stale or meaningless handle, which it must not be asked about.
                let is_real =
                    object == Object::Device && owner_of(handle).is_some_and(|owner| owner.driver.is_some());
                // SAFETY: the driver has just named this device of its own.
                let live = is_real.then(|| unsafe { Live::new(handle, object) });
                let platform = call.platform().or(machine().loaded.first().copied())?;
                adopt(call.thread, handle, object, platform, live);
            }
        }
    }
    Some(())
}

/// Enters an object that `call` has made.
#[inline(never)]
pub(super) fn create(call: &Call, noun: Noun, handle: usize, needs: Needs) -> Option<Known> {
    let (subject, object) = (call.subject().filter(|_| handle != 0)?, noun.object());
    // A command lasts as long as its command buffer. What comes with an error need not be released, unless it is a
    // program with a log.
    let is_counted = object != Object::Command && (!call.has_failed() || object == Object::Program);
    // SAFETY: the driver has just made it, and the program has yet to see it.
    let live = is_counted.then(|| unsafe { Live::new(handle, object) });
    let title = match object {
        Object::Kernel => live.and_then(|kernel| title(kernel.text(CL_KERNEL_FUNCTION_NAME)?)),
        Object::Device => live.and_then(|device| title(device.text(CL_DEVICE_NAME)?)),
        _ => None,
    };
    let version = match object {
        Object::Context if needs.origins => {
            live.and_then(|context| context.related(CL_CONTEXT_DEVICES).into_iter().map(version_of).max())
        }
        Object::Queue => call.known(Param::device).map(|device| device.version),
        _ => Some(subject.version),
    };
    let image = (noun == Noun::IMAGE).then(|| description(call)).flatten();
    let parent = match object {
        Object::Context | Object::Device => None,
        Object::Kernel if subject.object() == object => subject.parent(),
        _ => image.and_then(|image| find(call.thread, image.buffer)).or(Some(subject)),
    };
    let mut state = live.map_or(State::Plain, |live| state_of(call, subject, live, needs));
    let parent = parent.filter(|parent| is_counted && parent.handle != handle).and_then(|parent| {
        parent.with(|entry| {
            entry.dependents += 1;
            if let (State::Queue(queue), Object::Event) = (&entry.state, object) {
                state = State::Event { launched: queue.launched };
            }
            parent.link()
        })
    });
    let origin = (needs.origins && is_counted)
        .then(|| Origin { function: call.function(), stack: call.thread.stack() });
    // A context may hold a released device, and a link's callback a released program.
    let is_lent = !is_counted
        || object == Object::Device
        || (object == Object::Program && call.get(Param::pfn_notify).is_some_and(|callback| callback != 0));
    let mut unused_hold = None;
    let known = put(call.thread, handle, |slot, old| {
        let mut early_references = 0;
        match old.filter(|old| old.known.object() == object) {
            // Asking again for a device's default queue retains the one that exists.
            Some(old) if matches!(&old.state, State::Queue(_)) && old.references > 0 => {
                (old.references, unused_hold) = (old.references + 1, parent);
                return None;
            }
            Some(old) if old.known.source == Source::Unborn => early_references = old.references,
            _ => {}
        }
        let mut entry = new_entry(
            slot,
            handle,
            noun,
            subject.platform,
            if is_counted { Source::Made } else { Source::Met },
        );
        entry.references += early_references;
        entry.known.context = entry.known.context.max(subject.context);
        entry.known.has_level_in_fourth_place = image.is_some_and(|image| image.has_level_in_fourth_place);
        (entry.known.title, entry.known.version, entry.known.is_lent) =
            (title, version.unwrap_or(0), is_lent);
        (entry.parent, entry.origin, entry.state) = (parent, origin, state);
        Some(entry)
    });
    let_go(unused_hold);
    known
}

#[derive(Clone, Copy)]
struct Description {
    buffer: usize,
    has_level_in_fourth_place: bool,
}

fn description(call: &Call) -> Option<Description> {
    let bytes = call.behind(Param::image_desc)?;
    let member = |name| Layout::ImageDesc.member(bytes, name);
    let has_three_coordinates =
        matches!(member("type")? as u32, CL_MEM_OBJECT_IMAGE3D | CL_MEM_OBJECT_IMAGE2D_ARRAY);
    Some(Description {
        buffer: member("mem_object")? as usize,
        has_level_in_fourth_place: has_three_coordinates && member("num_mip_levels")? > 1,
    })
}

fn state_of(call: &Call, subject: Known, live: Live, needs: Needs) -> State {
    match live.object {
        Object::Queue => State::Queue(Box::new(Queue {
            device: call.known(Param::device).map(|device| device.link()),
            is_out_of_order: live
                .number(CL_QUEUE_PROPERTIES)
                .is_none_or(|bits| bits & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0),
            ..Queue::default()
        })),
        Object::Mem if needs.origins || call.get(Param::size).is_some() => {
            State::Memory { size: call.get(Param::size).or_else(|| live.number(CL_MEM_SIZE)).unwrap_or(0) }
        }
        Object::Kernel => {
            // A clone starts with the arguments of its original.
            let arguments = subject.with(|entry| {
                if let State::Kernel { arguments } = &entry.state { arguments.clone() } else { Vec::new() }
            });
            State::Kernel { arguments: arguments.unwrap_or_default() }
        }
        _ => State::Plain,
    }
}
