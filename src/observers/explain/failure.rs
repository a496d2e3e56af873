//! A failed call, as the rules see it. Only here do they get objects that the driver may be asked about.

use crate::api::{Arguments, Object, Param, Type, constants::*, query};
use crate::observe::live::Live;
use crate::observe::{Call, model};
use crate::text::Shown;
use std::{fmt, ops::Deref};

pub struct Failure<'a> {
    call: &'a Call<'a>,
}

impl<'a> Deref for Failure<'a> {
    type Target = Call<'a>;

    fn deref(&self) -> &Call<'a> {
        self.call
    }
}

impl<'a> Failure<'a> {
    pub fn new(call: &'a Call<'a>) -> Self {
        Self { call }
    }

    /// Whether the driver may be called. Inside a callback, it may hold its own locks.
    pub fn may_ask(&self) -> bool {
        !self.thread.is_in_callback()
    }

    /// The object with this handle, if the driver may be asked about it.
    pub fn item_at(&self, handle: u64, object: Object) -> Option<Item<'a>> {
        let known = model::find(self.thread, handle as usize);
        let live = self.call.revive(known.filter(|known| self.may_ask() && known.object() == object)?)?;
        Some(Item { live, call: self.call })
    }

    /// The same for the object in a parameter.
    pub fn object(&self, param: Param) -> Option<Item<'a>> {
        Some(Item { live: self.call.live(param).filter(|_| self.may_ask())?, call: self.call })
    }

    /// Those of a list's objects that the driver may be asked about.
    pub fn objects(&self, param: Param, object: Object) -> impl Iterator<Item = Item<'a>> {
        self.list(param).into_iter().flatten().filter_map(move |handle| self.item_at(handle, object))
    }

    /// The object in the first parameter.
    pub fn first(&self) -> Option<Item<'a>> {
        self.object(self.function().row().params.first()?.name)
    }

    /// The first of these parameters that the function has, with its argument.
    pub fn any_of(&self, params: &[Param]) -> Option<(Param, u64)> {
        params.iter().find_map(|param| Some((*param, self.get(*param)?)))
    }

    /// The devices that the call is about. There is at least one.
    pub fn devices(&self) -> Option<Vec<Item<'a>>> {
        let named = self.object(Param::device).map(|device| vec![device]);
        named.or_else(|| self.first()?.devices())
    }

    pub fn device(&self) -> Option<Item<'a>> {
        self.devices().filter(|devices| devices.len() == 1)?.pop()
    }

    /// The highest of the devices' answers to a query.
    pub fn limit(&self, name: u32) -> Option<u64> {
        self.devices()?.iter().try_fold(0, |most, device| Some(device.number(name)?.max(most)))
    }

    /// The OpenCL version of its devices if they agree, or else of its platform if it has no device.
    pub fn version(&self) -> Option<Version> {
        let of_device = |device: &Item| query::version(&device.text(CL_DEVICE_VERSION).unwrap_or_default());
        let version = match self.plan().subject {
            Some(Object::Platform) => self.platform()?.version,
            _ => itertools::Itertools::all_equal_value(&mut self.devices()?.iter().map(of_device)).ok()?,
        };
        (version != 0).then_some(Version(version))
    }

    /// The keys of the call's property list, each with its values.
    pub fn properties(&self) -> Option<Vec<(u64, Vec<u64>)>> {
        let (param, _) = self.any_of(&[Param::properties, Param::sampler_properties])?;
        let word = self.kind(self.function().position(param)?).element()?;
        let entries = crate::api::properties(word, self.behind(param)?);
        Some(entries.map(|entry| (entry.key, word.values(entry.values).collect())).collect())
    }

    pub fn property(&self, key: u32) -> Option<u64> {
        self.properties()?.into_iter().find(|entry| entry.0 == key.into())?.1.first().copied()
    }

    /// The three numbers of an origin or a region.
    pub fn triple(&self, param: Param) -> Option<[u64; 3]> {
        self.list(param)?.first_chunk().copied()
    }
}

/// As 12 for OpenCL 1.2.
#[derive(Clone, Copy)]
pub struct Version(pub u8);

impl fmt::Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "OpenCL {}.{}", self.0 / 10, self.0 % 10)
    }
}

/// An object that the driver may be asked about. It is shown as the trace names it.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    live: Live<'a>,
    call: &'a Call<'a>,
}

impl<'a> Deref for Item<'a> {
    type Target = Live<'a>;

    fn deref(&self) -> &Live<'a> {
        &self.live
    }
}

impl<'a> Item<'a> {
    pub fn known(self) -> Option<model::Known> {
        model::find(self.call.thread, self.handle())
    }

    /// The objects that it names in an answer.
    pub fn all(self, name: u32) -> Vec<Self> {
        self.live.related(name).into_iter().map(|live| Self { live, ..self }).collect()
    }

    pub fn one(self, name: u32) -> Option<Self> {
        self.all(name).pop()
    }

    /// The devices on which it can be used. There is at least one.
    pub fn devices(self) -> Option<Vec<Self>> {
        let in_context = |name| Some(self.one(name)?.all(CL_CONTEXT_DEVICES));
        let devices = match self.known()?.object() {
            Object::Device => vec![self],
            Object::Context => self.all(CL_CONTEXT_DEVICES),
            Object::Queue => self.all(CL_QUEUE_DEVICE),
            Object::Program => self.all(CL_PROGRAM_DEVICES),
            Object::Kernel => self.one(CL_KERNEL_PROGRAM)?.all(CL_PROGRAM_DEVICES),
            Object::Mem => in_context(CL_MEM_CONTEXT)?,
            Object::Sampler => in_context(CL_SAMPLER_CONTEXT)?,
            Object::Event => in_context(CL_EVENT_CONTEXT)?,
            _ => return None,
        };
        Some(devices).filter(|devices| !devices.is_empty())
    }

    /// The number that a program or a kernel gives for one device.
    pub fn number_on(self, device: Self, name: u32) -> Option<u64> {
        let answer = self.ask_on(device.live, name).ok()?;
        if answer.len() == 4 { Type::Uint } else { Type::Ulong }.values(&answer).next()
    }

    /// An answer that is a list of `size_t`.
    pub fn sizes(self, name: u32) -> Option<Vec<u64>> {
        Some(Type::Size.values(&self.ask(name).ok()?).collect())
    }

    /// The options of a program's latest build, for any of its devices.
    pub fn options(self) -> Option<String> {
        let of = |device: &Self| {
            let options = self.ask_on(device.live, CL_PROGRAM_BUILD_OPTIONS).ok()?;
            Some(format!("{} ", Shown(query::until_nul(&options))))
        };
        self.devices()?.iter().map(of).collect()
    }

    /// Whether a program was made from source.
    pub fn has_source(self) -> Option<bool> {
        self.text(CL_PROGRAM_SOURCE).map(|source| !source.is_empty())
    }
}

impl fmt::Display for Item<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.known() {
            Some(known) => known.name().fmt(out),
            None => write!(out, "{:#x}", self.handle()),
        }
    }
}
