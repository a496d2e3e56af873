//! `CLMUX_PROGRAMS` and `CLMUX_BUILD_OPTIONS`: writes out what a program builds, and builds the user's version instead.

mod folder;

pub use folder::EDITED;

use crate::api::{Arguments, Function, Param, constants::*, query};
use crate::observe::changes::{Answer, Replacement};
use crate::observe::live::Live;
use crate::observe::{Call, Interest, Observer, model};
use crate::settings;
use crate::text::Shown;
use folder::{Folder, hash};
use std::collections::BTreeMap;

pub struct Programs {
    folder: Option<Folder>,
    more_options: Option<Vec<u8>>,
}

/// Goes with a program.
#[derive(Default)]
pub struct Facts {
    /// What its files' names begin with.
    stem: Option<String>,
    /// What the program passed, where the driver has something else. The options are by device's handle.
    source: Option<Vec<u8>>,
    options: BTreeMap<usize, Vec<u8>>,
    /// The name of its latest build's log, until that has been written.
    log: Option<String>,
}

fn with_facts<T>(call: &Call, program: usize, work: impl FnOnce(&mut Facts) -> T) -> Option<T> {
    model::find(call.thread, program)?.with(|entry| {
        if entry.attachment::<Facts>().is_none() {
            entry.attach(Facts::default());
        }
        entry.attachment().map(work)
    })?
}

/// What is kept from before a call until after it.
#[derive(Default)]
pub struct Pending {
    /// For the program that the call makes.
    facts: Facts,
    /// A link's own options, where the driver gets others.
    link_options: Option<Vec<u8>>,
    /// What a build has displaced, which comes back if the driver does not even try.
    earlier_options: Option<BTreeMap<usize, Vec<u8>>>,
}

/// A file may have an option on each line.
fn on_one_line(options: &[u8]) -> Vec<u8> {
    options.trim_ascii().iter().map(|byte| if b"\r\n\0".contains(byte) { b' ' } else { *byte }).collect()
}

fn items<'a>(call: &'a Call, list: Param, how_many: Param) -> Option<Vec<&'a [u8]>> {
    let at = call.function().position(list)?;
    (0..call.get(how_many)? as usize)
        .map(|index| call.item(at, index, usize::MAX))
        .collect::<Option<Vec<_>>>()
        .filter(|items| !items.is_empty())
}

/// The devices that a build is for.
fn devices(call: &Call, program: Option<Live>) -> Vec<usize> {
    match call.list(Param::device_list) {
        Some(listed) => listed.into_iter().map(|device| device as usize).collect(),
        None => {
            program.iter().flat_map(|program| program.related(CL_PROGRAM_DEVICES)).map(Live::handle).collect()
        }
    }
}

impl Programs {
    pub fn new() -> Option<Self> {
        let folder = settings::CLMUX_PROGRAMS.raw().map(|path| Folder::new(path.into()));
        let more_options = settings::CLMUX_BUILD_OPTIONS.raw().map(|options| options.into_encoded_bytes());
        (folder.is_some() || more_options.is_some()).then_some(Self { folder, more_options })
    }

    fn take_source(&self, call: &mut Call, facts: &mut Facts) -> Option<()> {
        let folder = self.folder.as_ref()?;
        let mut source = items(call, Param::strings, Param::count)?.concat();
        // A length often counts the closing NUL.
        while source.pop_if(|byte| *byte == 0).is_some() {}
        let stem = facts.stem.insert(hash(&source));
        let edited = folder.edited(call.platform(), &format!("{stem}.cl"), &source, <[u8]>::to_vec)?;
        call.replace(Param::strings, Replacement::Text(&edited))?;
        facts.source = Some(source);
        Some(())
    }

    /// IL, or a binary for each device.
    fn take_code(&self, call: &Call, facts: &mut Facts) -> Option<()> {
        let folder = self.folder.as_ref()?;
        let (parts, ending) = match call.behind(Param::il) {
            Some(il) => (vec![il], "il"),
            None => (items(call, Param::binaries, Param::num_devices)?, "bin"),
        };
        let stem = facts.stem.insert(hash(&parts.concat()));
        parts.iter().enumerate().try_for_each(|(index, part)| match index {
            0 => folder.create(&format!("{stem}.{ending}"), part),
            _ => folder.create(&format!("{stem}.{index}.{ending}"), part),
        })
    }

    /// Gives the driver the user's options. Returns the name of the build's log, and the program's own options if they differ.
    fn take_options(&self, call: &mut Call, stem: Option<&str>) -> Option<(Option<String>, Option<Vec<u8>>)> {
        let own =
            if call.get(Param::options)? == 0 { Vec::new() } else { call.behind(Param::options)?.to_vec() };
        let name = stem.map(|stem| format!("{stem}.{}", &hash(&own)[..8]));
        let edited = self.folder.as_ref().zip(name.as_ref()).and_then(|(folder, name)| {
            folder.edited(
                call.platform(),
                &format!("{name}.options"),
                &[&own[..], b"\n"].concat(),
                on_one_line,
            )
        });
        // A linker rejects the compiler's options.
        let more = self.more_options.as_deref().filter(|_| call.function() != Function::clLinkProgram);
        let is_changed = (edited.is_some() || more.is_some()) && {
            let options = [edited.as_deref().unwrap_or(&own), more.unwrap_or_default()].join(&b' ');
            call.replace(Param::options, Replacement::Text(options.trim_ascii())).is_some()
        };
        Some((name.map(|name| name + ".log"), is_changed.then_some(own)))
    }

    /// The facts change before the driver sees the call, since the build's callback may ask for the options.
    fn begin_build(&self, call: &mut Call, pending: &mut Pending) -> Option<()> {
        let program = call.get(Param::program)? as usize;
        let stem = with_facts(call, program, |facts| facts.stem.clone()).flatten();
        let (log, own) = self.take_options(call, stem.as_deref())?;
        let devices = devices(call, call.live(Param::program));
        with_facts(call, program, |facts| {
            (pending.earlier_options, facts.log) = (Some(facts.options.clone()), log);
            for device in devices {
                facts.options.remove(&device);
                facts.options.extend(own.clone().map(|own| (device, own)));
            }
        })
    }

    fn begin_link(&self, call: &mut Call, pending: &mut Pending) -> Option<()> {
        let inputs = call.list(Param::input_programs)?.into_iter();
        let stems = inputs.map(|input| with_facts(call, input as usize, |facts| facts.stem.clone())?);
        pending.facts.stem = stems.collect::<Option<String>>().map(|stems| hash(stems.as_bytes()));
        (pending.facts.log, pending.link_options) = self.take_options(call, pending.facts.stem.as_deref())?;
        Some(())
    }

    /// Writes the log of a program's latest build, once that is over.
    fn write_log(&self, call: &Call, program: Live) -> Option<()> {
        let folder = self.folder.as_ref().filter(|_| !call.thread.is_in_callback())?;
        let name = with_facts(call, program.handle(), |facts| facts.log.clone())??;
        let mut text = Vec::new();
        for device in program.related(CL_PROGRAM_DEVICES) {
            let status = program.ask_on(device, CL_PROGRAM_BUILD_STATUS).ok()?;
            if status == CL_BUILD_IN_PROGRESS.to_ne_bytes() {
                return None;
            }
            let log = program.ask_on(device, CL_PROGRAM_BUILD_LOG).unwrap_or_default();
            text.extend(format!("# {}\n", Shown(&device.text(CL_DEVICE_NAME).unwrap_or_default())).bytes());
            for line in query::until_nul(&log).trim_ascii_end().split_inclusive(|byte| *byte == b'\n') {
                text.extend(format!("{}\n", Shown(line.trim_ascii_end())).bytes());
            }
        }
        with_facts(call, program.handle(), |facts| facts.log = None);
        folder.replace(&name, &text)
    }
}

/// Answers a query with what the program passed, where the driver would give the user's version.
fn hide_changes(call: &mut Call) -> Option<()> {
    let (name, device) = (call.get(Param::param_name)? as u32, call.get(Param::device));
    let own = with_facts(call, call.get(Param::program)? as usize, |facts| match (name, device) {
        (CL_PROGRAM_SOURCE, None) => facts.source.clone(),
        (CL_PROGRAM_BUILD_OPTIONS, Some(device)) => facts.options.get(&(device as usize)).cloned(),
        _ => None,
    })??;
    call.answer(Answer::Bytes([own, vec![0]].concat()));
    Some(())
}

impl Observer for Programs {
    type State = Pending;

    fn interest(&self, function: Function) -> Interest {
        use Function::*;
        match function {
            clGetProgramInfo | clGetProgramBuildInfo => Interest::Always,
            clCreateProgramWithSource | clCreateProgramWithBinary => Interest::Calls,
            clCreateProgramWithIL | clCreateProgramWithILKHR => Interest::Calls,
            clBuildProgram | clCompileProgram | clLinkProgram => Interest::Calls,
            clCreateKernel | clCreateKernelsInProgram => Interest::Calls,
            _ => Interest::None,
        }
    }

    fn before(&self, call: &mut Call, pending: &mut Pending) {
        use Function::*;
        match call.function() {
            _ if call.is_answered() => None,
            clGetProgramInfo | clGetProgramBuildInfo => hide_changes(call),
            clCreateProgramWithSource => self.take_source(call, &mut pending.facts),
            clBuildProgram | clCompileProgram => self.begin_build(call, pending),
            clLinkProgram => self.begin_link(call, pending),
            _ => self.take_code(call, &mut pending.facts),
        };
    }

    fn after(&self, call: &mut Call, pending: &mut Pending) {
        let made = call.made().filter(|_| call.get(Param::program).is_none());
        let Some(program) = made.or(call.live(Param::program)) else { return };
        if made.is_some() {
            if let Some(own) = &pending.link_options {
                pending
                    .facts
                    .options
                    .extend(devices(call, made).into_iter().map(|device| (device, own.clone())));
            }
            with_facts(call, program.handle(), |facts| std::mem::swap(facts, &mut pending.facts));
        }
        let is_untried = matches!(call.status(), CL_INVALID_OPERATION | CL_INVALID_VALUE | CL_INVALID_DEVICE);
        if let Some(earlier) = pending.earlier_options.take().filter(|_| is_untried) {
            with_facts(call, program.handle(), |facts| (facts.options, facts.log) = (earlier, None));
        }
        // A build with a callback may be over only when the program comes for its log or a kernel.
        self.write_log(call, program);
    }
}
