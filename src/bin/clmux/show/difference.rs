//! Finds the first call in which two recordings differ.

use super::choice::{self, Choice};
use crate::api::{Arguments, Function, Kind, Object, Type};
use crate::{output, style, text::shown};
use anyhow::{Context, Result};
use clmux_recording::format::Role;
use clmux_recording::{Call, Reader, Record, hash};
use clmux_views::layout::{Ending, Format, Label, Layout};
use clmux_views::line::Line;
use clmux_views::names::{Id, Name, Names, Noun};
use std::path::Path;
use std::process::ExitCode;

/// A call's inputs, without what differs between two runs that do the same.
struct Masked<'a> {
    call: &'a Call,
    words: Vec<u64>,
}

impl<'a> Masked<'a> {
    fn new(call: &'a Call) -> Self {
        let params = call.function().row().params;
        let mask =
            |(at, word): (usize, &u64)| match (params[at].kind, params.get(at + 1).map(|next| next.kind)) {
                // The room for an answer follows from the driver's earlier answer.
                (_, Some(Kind::Answer(_) | Kind::Found(_))) => 0,
                (Kind::Value(value), _) if !matches!(value, Type::Pointer | Type::String) => *word,
                _ => (*word != 0).into(),
            };
        Self { call, words: call.words().iter().enumerate().map(mask).collect() }
    }
}

impl Arguments for Masked<'_> {
    fn function(&self) -> Function {
        self.call.function()
    }

    fn words(&self) -> &[u64] {
        &self.words
    }

    fn bytes(&self, at: usize, limit: usize) -> Option<&[u8]> {
        let has_addresses =
            matches!(self.kind(at), Kind::List(Type::Pointer, _) | Kind::Binaries(_) | Kind::Setting(_));
        let is_of_driver = self.function() == Function::clCreateProgramWithBinary
            && self.kind(at).element() == Some(Type::Size);
        self.call.bytes(at, limit).filter(|_| !has_addresses && !is_of_driver)
    }

    fn item(&self, at: usize, index: usize, limit: usize) -> Option<&[u8]> {
        self.call.item(at, index, limit)
    }

    fn string_at(&self, _: u64, _: usize) -> Option<&[u8]> {
        None
    }

    fn result(&self) -> u64 {
        0
    }

    fn status(&self) -> i32 {
        0
    }
}

impl Names for Masked<'_> {
    fn name(&self, handle: u64) -> Option<Name<'_>> {
        let name = self.call.name(handle)?;
        let is_of_machine = [Object::Platform, Object::Device].map(Noun::of).contains(&name.id.noun());
        Some(if is_of_machine { Name { id: Id::new(name.id.noun(), 0), title: None } } else { name })
    }
}

/// The hashes of the sources, the strings and the values that a view would cut short.
fn long_inputs(call: &Call) -> Vec<Option<u128>> {
    let mut hashes = Vec::new();
    for at in 0..call.words().len() {
        match call.kind(at) {
            Kind::Sources => {
                let count = call.parts(Role::ITEM).count();
                hashes.extend((0..count).map(|index| call.item(at, index, usize::MAX).map(hash)))
            }
            Kind::Bytes if call.words()[at - 1] == Type::Pointer.size() as u64 => {}
            Kind::Bytes | Kind::Value(Type::String) => hashes.push(call.bytes(at, usize::MAX).map(hash)),
            _ => {}
        }
    }
    hashes
}

struct Side<'a> {
    path: &'a Path,
    reader: Reader<'a>,
    choice: Choice,
}

impl Side<'_> {
    /// Its next call, with that call's driver.
    fn next(&mut self) -> Result<Option<(Call, String)>> {
        while let Some(entry) = self.reader.next_entry().with_context(|| super::cannot_read(self.path))? {
            match entry.record {
                Record::Call(call) if self.choice.has_call(entry.driver, call) => {
                    return Ok(Some((call.clone(), entry.driver.into())));
                }
                Record::Unknown(name) => {
                    anyhow::bail!("{} calls {name}, which needs a newer clmux", self.path.display())
                }
                _ => {}
            }
        }
        Ok(None)
    }
}

struct Texts {
    layout: Layout,
    label: Label,
}

impl Texts {
    /// What counts of a call, as far as a view shows it.
    fn essence(&self, call: &Call) -> impl PartialEq + use<> {
        let (masked, mut line) = (Masked::new(call), Line::default());
        self.layout.opening(&mut line, &self.label, 0, &masked, &masked);
        (line.bytes().to_vec(), call.outcome.map(|_| (call.status(), call.has_failed())))
    }

    fn look_alike(&self, one: &Call, other: &Call) -> bool {
        self.essence(one) == self.essence(other)
    }

    /// The call as the `calls` view has it, from its name on.
    fn text(&self, call: &Call) -> String {
        let mut line = Line::default();
        self.layout.opening(&mut line, &self.label, 0, call, call);
        match call.outcome {
            Some(outcome) => {
                self.layout.outcome(&mut line, call, call, Ending { mark: outcome.mark, time: None })
            }
            None => self.layout.in_flight(&mut line),
        }
        let text = String::from_utf8_lossy(line.bytes());
        text[text.find(call.function().name()).unwrap_or(0)..].into()
    }
}

pub fn show(paths: [&Path; 2], choice: &choice::Options) -> Result<ExitCode> {
    let recordings = [super::open(paths[0])?, super::open(paths[1])?];
    let mut sides =
        [0, 1].map(|at| Side { path: paths[at], reader: recordings[at].read(), choice: Choice::new(choice) });
    let layout = Layout::new(Format::Text { has_colour: false }, 0);
    let (texts, mut same) = (Texts { label: layout.label(0, 0, "", 0), layout }, 0u64);
    let calls = loop {
        match [sides[0].next()?, sides[1].next()?] {
            [None, None] => {
                return output::print(format_args!("All {same} calls are the same."))
                    .map(|()| ExitCode::SUCCESS);
            }
            [Some((one, _)), Some((other, _))]
                if texts.look_alike(&one, &other) && long_inputs(&one) == long_inputs(&other) =>
            {
                same += 1
            }
            calls => break calls,
        }
    };
    output::print(style::strong(format_args!("The calls part after {same} that are the same.")))?;
    for (path, call) in paths.into_iter().zip(&calls) {
        output::print(match call {
            Some((call, driver)) => format!(
                "{}, call {}, on {}:\n  {}",
                shown(path),
                call.number,
                shown(driver),
                texts.text(call)
            ),
            None => format!("{} ends here.", shown(path)),
        })?;
    }
    if matches!(&calls, [Some((one, _)), Some((other, _))] if texts.look_alike(one, other)) {
        output::print("A source, a string or a value differs beyond what is shown.")?;
    }
    Ok(ExitCode::FAILURE)
}
