//! Writes the files of a test case. Text from the recording enters `main.c` only as escaped string literals.

use super::watcher::root;
use crate::api::{self, Object as Kind};
use crate::replay::difference::Tolerance;
use crate::replay::element::Class;
use crate::replay::kernel::Argument;
use crate::replay::launch::{Launch, Output};
use crate::replay::memory::Shape;
use crate::replay::object::{Detail, Object};
use crate::replay::program::{Form, Recipe};
use crate::replay::side::describe;
use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use std::path::PathBuf;
use std::rc::Rc;

const TEMPLATE: &str = include_str!("main.c");
/// The line of the template in whose place the launch goes.
const MARK: &str = "    /* The launch. */\n";

pub struct Case {
    folder: PathBuf,
    memories: Vec<Rc<Object>>,
    /// The statements before the launch, and those after it.
    before: Vec<String>,
    after: Vec<String>,
}

/// A string literal that has these bytes. A question mark could start a trigraph.
fn literal(bytes: impl AsRef<[u8]>) -> String {
    let escape = |byte: &u8| match byte {
        b' '..=b'~' if !b"\"\\?".contains(byte) => char::from(*byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", bytes.as_ref().iter().map(escape).format(""))
}

fn binary(bytes: &[u8]) -> String {
    format!(
        "{}, \"{}\"",
        bytes.len(),
        bytes.iter().format_with("", |byte, put| put(&format_args!("\\x{byte:02x}")))
    )
}

fn constant(value: u64) -> String {
    api::constant(value).map_or(format!("{value:#x}"), |named| named.name.into())
}

fn sizes(numbers: &[u64]) -> String {
    if numbers.is_empty() { "NULL".into() } else { format!("(size_t[]){{{}}}", numbers.iter().format(", ")) }
}

impl Case {
    pub fn new(folder: PathBuf) -> Result<Self> {
        std::fs::create_dir(&folder)?;
        Ok(Self { folder, memories: Vec::new(), before: Vec::new(), after: Vec::new() })
    }

    /// Writes a file, and gives its name as a literal.
    fn file(&self, name: String, data: &[u8]) -> Result<String> {
        std::fs::write(self.folder.join(&name), data)?;
        Ok(literal(name))
    }

    /// The variable that has this memory, or the parent of this sub-buffer.
    fn variable(&self, memory: &Rc<Object>) -> Result<String> {
        let at = self.memories.iter().position(|known| Rc::ptr_eq(known, root(memory)));
        Ok(format!("memory{}", at.context("clmux cannot extract a launch that uses a pipe")?))
    }

    pub fn add_memory(&mut self, memory: Rc<Object>, data: &[u8]) -> Result<()> {
        let name = format!("memory{}", self.memories.len());
        let file = self.file(format!("{name}.input"), data)?;
        self.before.push(match memory.shape() {
            Shape::Image(image) => {
                let [kind, order, channel] =
                    [image.kind, image.format[0], image.format[1]].map(|value| constant(value.into()));
                format!(
                    "cl_mem {name} = image({file}, {kind}, {order}, {channel}, {});",
                    sizes(&image.region)
                )
            }
            Shape::Shared { .. } => format!("char *{name} = shared({file});"),
            _ => format!("cl_mem {name} = buffer({file});"),
        });
        self.memories.push(memory);
        Ok(())
    }

    pub fn add_argument(&mut self, index: u32, argument: &Argument) -> Result<()> {
        let set = |value: String| format!("CHECK(clSetKernelArg(kernel, {index}, {value}));");
        self.before.push(match argument {
            Argument::Value(bytes, reached) => {
                ensure!(
                    reached.is_empty(),
                    "clmux cannot extract a launch whose argument {index} has pointers in it"
                );
                set(binary(bytes))
            }
            Argument::Empty(size) => set(format!("{size}, NULL")),
            Argument::Pointer(shared, offset) => {
                format!(
                    "CHECK(clSetKernelArgSVMPointer(kernel, {index}, {} + {offset}));",
                    self.variable(shared)?
                )
            }
            Argument::Object(object) => match (object.detail(), object.shape()) {
                (Detail::Sampler([is_normalized, addressing, filter]), _) => {
                    format!(
                        "set_sampler({index}, {is_normalized}, {}, {});",
                        constant(*addressing),
                        constant(*filter)
                    )
                }
                (_, Shape::Buffer { size, origin: Some(origin) }) => {
                    format!("set_sub_buffer({index}, {}, {origin}, {size});", self.variable(object)?)
                }
                _ => set(format!("sizeof(cl_mem), &{}", self.variable(object)?)),
            },
        });
        Ok(())
    }

    pub fn add_result(
        &mut self,
        launch: &Launch,
        output: &Output,
        data: &[u8],
        tolerance: Tolerance,
    ) -> Result<()> {
        let used = &launch.uses[output.position];
        let Some(index) = used.argument else {
            bail!("clmux cannot extract a launch that follows pointers in memory")
        };
        let (variable, size) = (self.variable(&used.memory)?, data.len());
        let actual = match used.memory.shape() {
            Shape::Image(image) => format!("read_image({variable}, {}, {size})", sizes(&image.region)),
            Shape::Buffer { origin, .. } => {
                format!("read_buffer({variable}, {}, {size})", origin.unwrap_or(0))
            }
            _ => format!("read_shared({variable}, {size})"),
        };
        let element = launch.element(output, data);
        let scale = if matches!(element.class, Class::Unorm | Class::Snorm) { element.step() } else { 1.0 };
        let (class, bounds) = match element.class {
            Class::Signed | Class::Snorm => ("SIGNED", vec![tolerance.bounds(element, data)]),
            Class::Unsigned | Class::Unorm => ("UNSIGNED", vec![tolerance.bounds(element, data)]),
            Class::Float => ("FLOAT", vec![tolerance.bounds(element, data)]),
            Class::Unknown => ("UNKNOWN", tolerance.guesses(data).into()),
        };
        let is_exact = matches!(element.class, Class::Signed | Class::Unsigned);
        let bounds = bounds.iter().map(|bounds| match is_exact {
            true => "{0, 0}".into(),
            false => format!("{{{:e}, {:e}}}", bounds.absolute / scale, bounds.relative),
        });
        let (file, is_padded) =
            (self.file(format!("argument{index}.expected"), data)?, u8::from(element.is_padded));
        self.after.push(format!(
            "check({}, {file}, {actual},\n          (struct type){{{class}, {}, {is_padded}, {{{}}}}});",
            literal(format!("argument {index} {}", crate::text::shown(&output.parameter.name)).trim()),
            element.size,
            bounds.format(", ")
        ));
        Ok(())
    }

    /// The statements that leave a built program in the variable `program`.
    fn program(&self, recipe: &Recipe) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        for (index, unit) in recipe.units.iter().enumerate() {
            ensure!(
                unit.headers.is_empty(),
                "clmux cannot extract a program whose headers are other programs"
            );
            let (function, ending) = match unit.form {
                Form::Source => ("from_source", "cl"),
                Form::Il => ("from_il", "spv"),
                Form::Binary(_) => ("from_binary", "bin"),
            };
            let number = if index == 0 { String::new() } else { index.to_string() };
            lines.push(format!(
                "program = {function}({});",
                self.file(format!("kernel{number}.{ending}"), &unit.code)?
            ));
            let constants = unit.constants.iter();
            lines.extend(constants.map(|(id, value)| {
                format!("CHECK(clSetProgramSpecializationConstant(program, {id}, {}));", binary(value))
            }));
            let options = literal(&unit.options);
            lines.push(match recipe.link_options {
                None => format!("built(clBuildProgram(program, 1, &device, {options}, NULL, NULL));"),
                Some(_) => format!(
                    "built(clCompileProgram(program, 1, &device, {options}, 0, NULL, NULL, NULL, NULL));\n    cl_program part{index} = program;"
                ),
            });
        }
        lines.extend(recipe.link_options.as_ref().map(|options| {
            let (count, parts) = (recipe.units.len(), (0..recipe.units.len()).map(|index| format!("part{index}")).join(", "));
            format!(
                "MAKE(program, clLinkProgram(context, 1, &device, {}, {count}, (cl_program[]){{{parts}}}, NULL, NULL, &status));",
                literal(options)
            )
        }));
        Ok(lines)
    }

    pub fn finish(self, launch: &Launch) -> Result<()> {
        let object = launch.kernel.as_ref().context("it has no kernel")?;
        let program = object.parent(Kind::Program).and_then(|program| program.program());
        let (kernel, program) = object.kernel().zip(program).context("it has no program")?;
        let [offset, global, local] =
            [&launch.sizes.offset, &launch.sizes.global, &launch.sizes.local].map(|list| sizes(list));
        let reference = describe(&object.device().driver, &object.device().name);
        let title = format!("Launch {}, with the results of {reference}", launch.number);
        let dimensions = launch.sizes.global.len();
        let statements = [
            vec![format!("puts({});", literal(crate::text::shown(&title).to_string()))],
            self.program(&program.recipe)?,
            vec![format!("MAKE(kernel, clCreateKernel(program, {}, &status));", literal(&*kernel.name))],
            self.before,
            vec![format!(
                "CHECK(clEnqueueNDRangeKernel(queue, kernel, {dimensions}, {offset}, {global}, {local}, 0, NULL, NULL));"
            )],
            vec!["CHECK(clFinish(queue));".into()],
            self.after,
        ];
        let body = statements.concat().iter().map(|statement| format!("    {statement}\n")).join("");
        Ok(std::fs::write(self.folder.join("main.c"), TEMPLATE.replacen(MARK, &body, 1))?)
    }
}
