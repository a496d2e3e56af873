//! Asks a driver what it does not offer as a query, with small kernels of our own.

use super::chain::Chain;
use super::device::{counted, words};
use super::element::{Element, SCALARS, WIDTHS};
use super::kernel::{self, Argument};
use super::memory::{Memory, Part, Shape};
use super::object::{Detail, Object};
use super::program::{Form, Recipe, Unit};
use crate::api::{Function::*, Object as Kind, Type, constants::*};
use anyhow::{Context, Result};
use itertools::Itertools;
use std::rc::Rc;

/// Runs the kernel `clmux_ask` of `source`, which writes three numbers.
fn ask(beside: &Object, unit: Unit, global: &[u64]) -> Result<Vec<u64>> {
    let context = beside.parent(Kind::Context).context("an object has no context")?;
    let kernel = kernel::create(&Recipe::of(unit).build(context)?, "clmux_ask")?;
    let mut chain = Chain::new(beside.own_queue()?, Vec::new());
    let detail = Detail::Memory(Memory::new(Shape::Buffer { size: 12, origin: None }, 0));
    let global = words(global.iter().copied());
    // SAFETY: the objects are live, and each pointer is to as many values as its call is told.
    let answer = unsafe {
        let answer = context.make(clCreateBuffer, &[CL_MEM_READ_WRITE, 12, 0], detail)?;
        kernel::set(&kernel, 0, Argument::Object(answer.clone()))?;
        let [dimensions, global] = counted(&global);
        chain.add(
            clEnqueueNDRangeKernel,
            &[chain.queue().handle(), kernel.handle(), dimensions, 0, global, 0],
        )?;
        answer
    };
    Ok(Type::Uint.values(&chain.read(&Part::all(&answer))?.wait()?).collect())
}

/// The work-group size that a queue's driver chooses for a plain kernel.
pub fn chosen_size(queue: &Object, global: &[u64]) -> Option<Vec<u64>> {
    let source = b"__kernel void clmux_ask(__global uint *sizes) {
        if (get_global_id(0) + get_global_id(1) + get_global_id(2) == 0)
            for (uint d = 0; d < 3; d++) sizes[d] = get_local_size(d);
    }";
    let sizes = ask(queue, Unit::new(Form::Source, source[..].into()), global).ok()?;
    sizes.get(..global.len()).filter(|sizes| !sizes.contains(&0)).map(Vec::from)
}

/// What a `typedef` stands for, according to the compiler.
fn resolve(object: &Object, name: &str) -> Option<Element> {
    let names: Vec<String> = SCALARS
        .iter()
        .cartesian_product(WIDTHS)
        .map(|(scalar, width)| format!("{}{width}", scalar.0))
        .collect();
    let tests = names.iter().enumerate().map(|(index, known)| {
        let condition = match &known[..4.min(known.len())] {
            "half" if known != "half" => "defined(cl_khr_fp16)",
            "doub" => "defined(cl_khr_fp64)",
            _ => "1",
        };
        format!("#if {condition}\nif (__builtin_types_compatible_p({name} *, {known} *)) *clmux_answer = {index};\n#endif\n")
    });
    let extensions = ["cl_khr_fp16", "cl_khr_fp64"].map(|extension| {
        format!("#ifdef {extension}\n#pragma OPENCL EXTENSION {extension} : enable\n#endif\n")
    });
    let kernel = format!(
        "\n{}__kernel void clmux_ask(__global uint *clmux_answer) {{\n*clmux_answer = 999;\n{}}}\n",
        extensions.concat(),
        tests.format("")
    );
    let extended =
        |unit: &Unit| Unit { code: [&unit.code, kernel.as_bytes()].concat().into(), ..unit.clone() };
    let answer = object.program()?.sources().find_map(|unit| ask(object, extended(unit), &[1]).ok())?;
    Element::named(names.get(answer[0] as usize)?)
}

/// The values behind a parameter of this type. A `typedef` costs one more build of the program.
pub fn element(object: &Rc<Object>, type_name: &str) -> Element {
    let (Some(program), Some(name)) = (object.program(), type_name.strip_suffix('*').map(str::trim)) else {
        return Element::UNKNOWN;
    };
    let is_typedef = name != "void" && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let find = || Element::named(name).or_else(|| is_typedef.then(|| resolve(object, name))?);
    *program.types.borrow_mut().entry(name.into()).or_insert_with(|| find().unwrap_or(Element::UNKNOWN))
}
