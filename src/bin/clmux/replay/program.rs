//! A program as a recipe, from which it can be built on any driver that takes its code.

use super::device::{Failure, counted, text, words};
use super::element::Element;
use super::object::{Detail, Object};
use crate::api::{Function, Function::*, constants::*};
use anyhow::{Result, bail, ensure};
use clmux_recording::hash;
use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::CString;
use std::rc::Rc;

#[derive(Clone, PartialEq)]
pub enum Form {
    Source,
    Il,
    /// From the driver of this name.
    Binary(String),
}

#[derive(Clone)]
pub struct Unit {
    pub form: Form,
    pub code: Rc<[u8]>,
    pub options: Vec<u8>,
    /// Specialisation constants, by their ids.
    pub constants: Vec<(u64, Vec<u8>)>,
    /// The headers that were given as programs, each with its name.
    pub headers: Vec<(CString, Rc<[u8]>)>,
}

#[derive(Clone)]
pub struct Recipe {
    pub units: Vec<Unit>,
    /// If there are any, the units are compiled and linked. If not, the one unit is built.
    pub link_options: Option<Vec<u8>>,
}

pub struct Program {
    pub recipe: Recipe,
    /// It tells kernels of one name apart, in any process.
    pub hash: u64,
    /// What the names of types have been found to stand for.
    pub types: RefCell<HashMap<String, Element>>,
}

impl Program {
    pub fn sources(&self) -> impl Iterator<Item = &Unit> {
        self.recipe.units.iter().filter(|unit| unit.form == Form::Source && unit.headers.is_empty())
    }
}

impl Unit {
    pub fn new(form: Form, code: Rc<[u8]>) -> Self {
        Self { form, code, options: Vec::new(), constants: Vec::new(), headers: Vec::new() }
    }

    fn options(&self) -> Result<CString> {
        let more = if self.form == Form::Source { &b" -cl-kernel-arg-info"[..] } else { b"" };
        Ok(CString::new([&self.options, more].concat().trim_ascii())?)
    }

    fn create(&self, context: &Rc<Object>, detail: Detail) -> Result<Rc<Object>> {
        let device = context.device();
        // A length of zero would make the driver look for a NUL.
        let code = if self.code.is_empty() { b"\n" } else { &*self.code };
        let items = [code.as_ptr() as u64, code.len() as u64, device.handle()];
        let lists = items.map(|item| [item as usize]);
        let [codes, lengths, devices] = lists.each_ref().map(|list| list.as_ptr() as u64);
        // SAFETY: each list has one item, and each length is that of its bytes.
        unsafe {
            let program = match &self.form {
                Form::Source => context.make(clCreateProgramWithSource, &[1, codes, lengths], detail)?,
                Form::Il if text(device.info().ask(CL_DEVICE_IL_VERSION).ok()).is_empty() => {
                    bail!("the program is SPIR-V, which the device does not take")
                }
                Form::Il => context.make(clCreateProgramWithIL, &items[..2], detail)?,
                Form::Binary(driver) => {
                    let made = (*driver == device.driver).then(|| {
                        context.make(clCreateProgramWithBinary, &[1, devices, lengths, codes, 0], detail).ok()
                    });
                    let Some(program) = made.flatten() else {
                        bail!(
                            "the recording has a program only as a binary of {driver}, which this device does not \
                             take; empty the program's cache of kernels, and record it again"
                        );
                    };
                    program
                }
            };
            for (id, value) in &self.constants {
                program.call(
                    clSetProgramSpecializationConstant,
                    &[*id, value.len() as u64, value.as_ptr() as u64],
                )?;
            }
            Ok(program)
        }
    }

    fn compile(&self, context: &Rc<Object>) -> Result<Rc<Object>> {
        let program = self.create(context, Detail::None)?;
        if !matches!(self.form, Form::Binary(_)) {
            let header = |(_, code): &(_, Rc<[u8]>)| {
                Self::new(Form::Source, code.clone()).create(context, Detail::None)
            };
            let headers = self.headers.iter().map(header).collect::<Result<Vec<_>>>()?;
            let handles = words(headers.iter().map(|header| header.handle()));
            let names: Vec<_> = self.headers.iter().map(|(name, _)| name.as_ptr()).collect();
            let ([count, headers], options) = (counted(&handles), self.options()?);
            let args = [0, 0, options.as_ptr() as u64, count, headers, counted(&names)[1], 0, 0];
            // SAFETY: the options are a C string, and there is a name for each header.
            unsafe { translate(&program, clCompileProgram, &args)? };
        }
        Ok(program)
    }
}

/// Builds or compiles, and adds the log to a failure.
///
/// # Safety
/// As for `Object::call`.
unsafe fn translate(program: &Object, function: Function, args: &[u64]) -> Result<u64, Failure> {
    let about = [program.handle(), program.device().handle(), CL_PROGRAM_BUILD_LOG.into()];
    // SAFETY: the caller's promise, and the device is the program's.
    unsafe {
        let log = || text(program.device().ask(clGetProgramBuildInfo, &about));
        program.call(function, args).map_err(|failure| Failure { build_log: log(), ..failure })
    }
}

impl Recipe {
    pub fn of(unit: Unit) -> Self {
        Self { units: vec![unit], link_options: None }
    }

    fn hash(&self) -> u64 {
        let texts = self.units.iter().flat_map(|unit| [&*unit.code, &unit.options]);
        hash(&texts.flat_map(|text| hash(text).to_le_bytes()).collect::<Vec<_>>()) as u64
    }

    pub fn build(&self, context: &Rc<Object>) -> Result<Rc<Object>> {
        let detail =
            Detail::Program(Program { recipe: self.clone(), hash: self.hash(), types: RefCell::default() });
        if let ([unit], None) = (&self.units[..], &self.link_options) {
            let (program, options) = (unit.create(context, detail)?, unit.options()?);
            // SAFETY: the options are a C string.
            unsafe { translate(&program, clBuildProgram, &[0, 0, options.as_ptr() as u64, 0, 0])? };
            return Ok(program);
        }
        ensure!(!self.units.is_empty(), "it links no program");
        let parts = self.units.iter().map(|unit| unit.compile(context)).collect::<Result<Vec<_>>>()?;
        let handles = words(parts.iter().map(|part| part.handle()));
        let ([count, list], options) =
            (counted(&handles), CString::new(self.link_options.clone().unwrap_or_default())?);
        let devices = words([context.device().handle()]);
        let args = [1, devices.as_ptr() as u64, options.as_ptr() as u64, count, list, 0, 0];
        // SAFETY: the options are a C string, and the lists hold live objects.
        unsafe { context.make(clLinkProgram, &args, detail) }
    }
}
