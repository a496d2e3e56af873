//! Follows the calls that make programs. Only a program that can have kernels reaches the driver.

use super::object::Object;
use super::player::Player;
use super::program::{Form, Recipe, Unit};
use super::recorded::Recorded;
use crate::api::{Arguments, Function::*, Object as Kind, Param};
use anyhow::{Context, Result, ensure};
use clmux_recording::format::Role;
use clmux_recording::{Call, Error, hash, includes};
use std::ffi::CString;
use std::rc::Rc;

const MAX_UNITS: usize = 4096;

pub struct Build {
    context: Rc<Object>,
    /// The code as the program gave it, unless that was a binary whose recipe is known, or other programs.
    given: Option<Rc<[u8]>>,
    recipe: Recipe,
    built: Option<Rc<Object>>,
    references: u64,
}

impl Build {
    pub fn program(&mut self) -> Result<Rc<Object>> {
        let program = self.built.take().map_or_else(|| self.recipe.build(&self.context), Ok)?;
        Ok(self.built.insert(program).clone())
    }

    pub fn count(&mut self, change: i32) {
        self.references = self.references.saturating_add_signed(change.into());
        if self.references == 0 {
            self.built = None;
        }
    }

    pub fn leak(self) {
        std::mem::forget(self.built);
    }
}

fn item(call: &Call, param: Param, index: u64) -> Result<&[u8]> {
    let at = call.function().position(param);
    Ok(at.and_then(|at| call.item(at, index as usize, usize::MAX)).ok_or(Error::Missing)?)
}

impl Player<'_> {
    pub(super) fn build_of(&mut self, handle: u64) -> Result<&mut Build> {
        self.process.builds.get_mut(&handle).context("it uses a program whose making is not in the recording")
    }

    pub(super) fn create_program(&mut self, call: &Call, driver: &str) -> Result<()> {
        let (form, code): (_, Rc<[u8]>) = match call.function() {
            clCreateProgramWithSource => {
                let texts = (0..call.number(Param::count)).map(|index| item(call, Param::strings, index));
                // A length may have counted a text's NUL.
                let texts = texts.map(|text| text.map(crate::api::query::until_nul));
                (Form::Source, texts.collect::<Result<Vec<_>>>()?.concat().into())
            }
            clCreateProgramWithBinary => {
                (Form::Binary(driver.into()), item(call, Param::binaries, 0)?.into())
            }
            _ => (Form::Il, call.input(Param::il, call.number(Param::length))?.into()),
        };
        let (given, recipe) = match self.binaries.get(&hash(&code).to_le_bytes()[..]) {
            Some(known) => (None, known.clone()),
            None => (Some(code.clone()), Recipe::of(Unit::new(form, code))),
        };
        let context = self.object(call, Param::context, Kind::Context)?;
        self.process
            .builds
            .insert(call.result(), Build { context, given, recipe, built: None, references: 1 });
        Ok(())
    }

    /// Remembers how the binaries that the program has asked for were made, for when it loads one.
    pub(super) fn note_binaries(&mut self, call: &Call) -> Result<()> {
        for (.., hash) in call.parts(Role::BINARY_HASH) {
            let recipe = self.build_of(call.number(Param::program))?.recipe.clone();
            self.binaries.insert(hash.read()?, recipe);
        }
        Ok(())
    }

    pub(super) fn specialize(&mut self, call: &Call) -> Result<()> {
        let constant = (call.number(Param::spec_id), call.value(Param::spec_value)?.to_vec());
        self.build_of(call.number(Param::program))?.recipe.units[0].constants.push(constant);
        Ok(())
    }

    /// `clBuildProgram` and `clCompileProgram`.
    pub(super) fn build(&mut self, call: &Call) -> Result<()> {
        let mut headers = Vec::new();
        for (index, header) in (0..).zip(call.numbers(Param::input_headers)?) {
            let name = CString::new(item(call, Param::header_include_names, index)?)?;
            headers.push((name, self.build_of(header)?.recipe.units[0].code.clone()));
        }
        let build = self.build_of(call.number(Param::program))?;
        if let Some(given) = &build.given {
            let unit = &mut build.recipe.units[0];
            (unit.options, unit.headers) = (call.value(Param::options)?.into(), headers);
            if unit.form == Form::Source {
                unit.code = includes::flatten(given, call)?.into();
            }
        }
        build.built = None;
        if call.function() == clBuildProgram {
            build.program()?;
        }
        Ok(())
    }

    pub(super) fn link(&mut self, call: &Call) -> Result<()> {
        let mut units = Vec::new();
        for input in call.numbers(Param::input_programs)? {
            units.extend(self.build_of(input)?.recipe.units.iter().cloned());
            ensure!(units.len() <= MAX_UNITS, "it links more than {MAX_UNITS} programs");
        }
        ensure!(!units.is_empty(), "it links no program");
        let options = call.value(Param::options)?;
        let is_library = options.split(u8::is_ascii_whitespace).any(|option| option == b"-create-library");
        let recipe =
            Recipe { units, link_options: Some(if is_library { Vec::new() } else { options.into() }) };
        let context = self.object(call, Param::context, Kind::Context)?;
        let mut build = Build { context, given: None, recipe, built: None, references: 1 };
        if !is_library {
            build.program()?;
        }
        self.process.builds.insert(call.result(), build);
        Ok(())
    }
}
