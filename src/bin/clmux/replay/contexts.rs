//! Chooses the device for each recorded context. All of a context's queues run on that one.

use super::device::{self, Device};
use super::job::{Event, Teller};
use super::object::{Detail, Object};
use super::player::property;
use super::recorded::Recorded;
use super::side::describe;
use super::title;
use crate::api::{Arguments, Function::*, Object as Kind, Param, Type, constants::*};
use crate::text::list;
use anyhow::{Context, Result, ensure};
use clmux_recording::{Call, Record, Recording};
use foldhash::HashMap;
use std::rc::Rc;

pub struct Devices<'a> {
    here: Vec<&'static Device>,
    is_pinned: bool,
    recording: &'a Recording,
    teller: &'a Teller,
    /// By the call that makes a context, the name of the device of its first queue. It is filled when first needed.
    first_queues: Option<HashMap<u64, String>>,
}

fn name_of(call: &Call, device: u64) -> Option<String> {
    title(call, device).map(|name| String::from_utf8_lossy(name).trim().into())
}

fn first_queues(recording: &Recording) -> HashMap<u64, String> {
    let (mut reader, mut unused, mut found) = (recording.read(), HashMap::default(), HashMap::default());
    while let Ok(Some(entry)) = reader.next_entry() {
        let Record::Return(call) = entry.record else { continue };
        match call.function().row().result {
            Type::Handle(Kind::Context) => _ = unused.insert((entry.process, call.result()), call.number),
            Type::Handle(Kind::Queue) if !call.has_failed() => {
                let context = unused.remove(&(entry.process, call.number(Param::context)));
                found.extend(context.zip(name_of(call, call.number(Param::device))));
            }
            _ => {}
        }
    }
    found
}

impl<'a> Devices<'a> {
    pub fn open(recording: &'a Recording, teller: &'a Teller, is_pinned: bool) -> Result<Self> {
        teller.step("the loading of the drivers");
        let here = device::all()?;
        ensure!(!here.is_empty(), "there is no device to replay it on");
        Ok(Self { here, is_pinned, recording, teller, first_queues: None })
    }

    fn recorded(&mut self, call: &Call, driver: &str) -> Result<&'static Device> {
        let listed = call.numbers(Param::devices)?;
        let mut name = listed.first().and_then(|device| name_of(call, *device));
        if listed.len() != 1 {
            let queues = self.first_queues.get_or_insert_with(|| first_queues(self.recording));
            name = queues.get(&call.number).cloned().or(name);
        }
        // A driver's name is that of its manifest, which another machine may have called otherwise.
        let fitting = || {
            self.here.iter().copied().filter(|device| name.as_ref().is_none_or(|name| *name == device.name))
        };
        fitting()
            .find(|device| device.driver == driver)
            .or_else(|| name.as_ref().and(fitting().next()))
            .with_context(|| {
                format!(
                    "it was recorded on {}, which is not here; choose one with --drivers or --devices: {}",
                    describe(driver, name.as_deref().unwrap_or_default()),
                    list(self.here.iter().map(|device| describe(&device.driver, &device.name)))
                )
            })
    }

    pub fn for_context(&mut self, call: &Call, driver: &str) -> Result<&'static Device> {
        if self.is_pinned { Ok(self.here[0]) } else { self.recorded(call, driver) }
    }

    pub fn create_queue(&self, call: &Call, context: &Rc<Object>) -> Result<Rc<Object>> {
        let device = context.device();
        self.teller.tell(Event::Device(describe(&device.driver, &device.name)))?;
        if let Some(name) =
            name_of(call, call.number(Param::device)).filter(|name| !self.is_pinned && *name != device.name)
        {
            self.teller.tell(Event::Note(format!(
                "the work of \"{name}\" runs on the first device of its context"
            )))?;
        }
        let bits = match call.function() {
            clCreateCommandQueue => call.number(Param::properties),
            _ => property(call.value(Param::properties)?, CL_QUEUE_PROPERTIES).unwrap_or(0),
        };
        ensure!(bits & CL_QUEUE_ON_DEVICE == 0, "clmux cannot replay a queue on the device");
        // A queue that keeps the order does all that one which need not would do.
        let offered =
            Type::Ulong.values(&device.info().ask(CL_DEVICE_QUEUE_PROPERTIES).unwrap_or_default()).next();
        let bits = bits & offered.unwrap_or(0);
        // SAFETY: the device is the context's.
        unsafe { context.make(clCreateCommandQueue, &[device.handle(), bits], Detail::Queue(bits)) }
    }
}
