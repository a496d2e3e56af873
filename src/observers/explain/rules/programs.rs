//! Making, building and linking programs, and making their kernels.

use super::prelude::*;
use crate::observe::model::{self, Standing};
use itertools::Itertools;

const BUILDS: &[Function] = &[clBuildProgram, clCompileProgram, clLinkProgram];

pub const RULES: &[Rule] = &[
    Rule(&[clCreateProgramWithSource, clCreateProgramWithBinary], &[CL_INVALID_VALUE], missing_part),
    Rule(&[clCreateProgramWithBinary], &[CL_INVALID_BINARY], source_as_binary),
    Rule(&[clCreateProgramWithBinary], &[CL_INVALID_BINARY], il_as_binary),
    Rule(&[clCreateProgramWithIL], &[CL_INVALID_VALUE], not_il),
    Rule(
        BUILDS,
        &[CL_INVALID_BUILD_OPTIONS, CL_INVALID_COMPILER_OPTIONS, CL_INVALID_LINKER_OPTIONS],
        strange_options,
    ),
    Rule(&[clBuildProgram, clCompileProgram], &[CL_INVALID_OPERATION], has_kernels),
    Rule(&[clCompileProgram], &[CL_INVALID_OPERATION], nothing_to_compile),
    Rule(&[clLinkProgram], &[CL_INVALID_OPERATION], not_compiled),
    Rule(CORE, &[CL_INVALID_PROGRAM_EXECUTABLE], unbuilt),
    Rule(&[clCreateKernel], &[CL_INVALID_KERNEL_NAME], no_such_kernel),
    Rule(&[clCreateKernelsInProgram], &[CL_INVALID_VALUE], no_room_for_kernels),
    Rule(&[clGetKernelArgInfo], &[CL_KERNEL_ARG_INFO_NOT_AVAILABLE], no_argument_info),
];

/// How the specification's options begin, apart from those that are a whole word.
const PREFIXES: [&str; 3] = ["-D", "-I", "-cl-std="];
const OPTIONS: &[&str] = &[
    "-w",
    "-Werror",
    "-g",
    "-create-library",
    "-enable-link-options",
    "-cl-single-precision-constant",
    "-cl-denorms-are-zero",
    "-cl-fp32-correctly-rounded-divide-sqrt",
    "-cl-opt-disable",
    "-cl-strict-aliasing",
    "-cl-uniform-work-group-size",
    "-cl-no-subgroup-ifp",
    "-cl-mad-enable",
    "-cl-no-signed-zeros",
    "-cl-unsafe-math-optimizations",
    "-cl-finite-math-only",
    "-cl-fast-relaxed-math",
    "-cl-kernel-arg-info",
];

fn missing_part(f: &Failure) -> Option<String> {
    let (parts, _) = f.any_of(&[Param::strings, Param::binaries])?;
    let pointers = crate::api::Type::Pointer.values(f.behind(parts)?).position(|pointer| pointer == 0);
    pointers.map(|index| format!("{}[{index}] is NULL", parts.text())).or_else(|| {
        let index = f
            .list(Param::lengths)
            .filter(|_| parts == Param::binaries)?
            .iter()
            .position(|length| *length == 0)?;
        Some(format!("lengths[{index}] is 0"))
    })
}

fn source_as_binary(f: &Failure) -> Option<String> {
    // NVIDIA's binaries are text too, and call a kernel an `.entry`.
    let text = str::from_utf8(f.item(f.function().position(Param::binaries)?, 0, 1 << 16)?).ok()?;
    (text.contains("kernel void ") && !text.contains('\0') && !text.contains(".entry"))
        .then(|| "binaries[0] is source text, which goes to clCreateProgramWithSource".into())
}

/// A module may have either byte order.
fn is_spirv(code: &[u8]) -> bool {
    const MAGIC: u32 = 0x0723_0203;
    code.starts_with(&MAGIC.to_le_bytes()) || code.starts_with(&MAGIC.to_be_bytes())
}

fn il_as_binary(f: &Failure) -> Option<String> {
    is_spirv(f.item(f.function().position(Param::binaries)?, 0, 4)?)
        .then(|| "binaries[0] is SPIR-V, which goes to clCreateProgramWithIL".into())
}

fn not_il(f: &Failure) -> Option<String> {
    let languages = Shown(&f.device()?.text(CL_DEVICE_IL_VERSION)?).to_string();
    let takes_only_spirv = languages.split_whitespace().all(|language| language.starts_with("SPIR-V"));
    (takes_only_spirv && !is_spirv(f.behind(Param::il)?))
        .then(|| "il does not begin with the magic number of SPIR-V, which is the device's only IL".into())
}

fn strange_options(f: &Failure) -> Option<String> {
    // Drivers differ on what quotes mean.
    let options = Some(Shown(f.behind(Param::options)?).to_string())
        .filter(|text| !text.contains(['"', '\'', '\\']))?;
    let strange =
        [""].into_iter().chain(options.split_whitespace()).tuple_windows().filter(|(before, word)| {
            !["-D", "-I"].contains(before)
                && !OPTIONS.contains(word)
                && !PREFIXES.iter().any(|prefix| word.starts_with(prefix))
        });
    let strange = strange.map(|(_, word)| format!("\"{word}\"")).collect_vec();
    (!strange.is_empty())
        .then(|| format!("of the options, the specification does not define {}", listed(strange)))
}

fn has_kernels(f: &Failure) -> Option<String> {
    let (program, mut kernels) = (f.subject()?, Vec::new());
    model::all(|entry| {
        if entry.known.standing == Standing::Held
            && entry.parent.is_some_and(|parent| parent.id == program.id)
        {
            kernels.push(entry.known.name());
        }
    });
    kernels.sort_unstable();
    (!kernels.is_empty()).then(|| {
        format!("{} cannot be built again before the release of {}", program.name(), listed(kernels))
    })
}

fn nothing_to_compile(f: &Failure) -> Option<String> {
    let program = f.first()?;
    let has_il = f.version()?.0 >= 21 && program.ask(CL_PROGRAM_IL).is_ok_and(|il| !il.is_empty());
    (!program.has_source()? && !has_il).then(|| format!("{program} has no source to compile"))
}

/// What a program is on one device, in words.
fn state(program: Item, device: Item) -> Option<(i32, &'static str)> {
    let kind = || program.number_on(device, CL_PROGRAM_BINARY_TYPE).map(|kind| kind as i32);
    Some(match program.number_on(device, CL_PROGRAM_BUILD_STATUS)? as i32 {
        CL_BUILD_ERROR => (CL_PROGRAM_BINARY_TYPE_NONE, "has failed to build"),
        CL_BUILD_IN_PROGRESS => (CL_PROGRAM_BINARY_TYPE_NONE, "is still being built"),
        status => match kind() {
            Some(kind @ CL_PROGRAM_BINARY_TYPE_COMPILED_OBJECT) => (kind, "is compiled but not linked"),
            Some(kind @ CL_PROGRAM_BINARY_TYPE_LIBRARY) => (kind, "is a library"),
            _ if status == CL_BUILD_NONE => (CL_PROGRAM_BINARY_TYPE_NONE, "has not been built"),
            Some(kind @ CL_PROGRAM_BINARY_TYPE_EXECUTABLE) => (kind, "is an executable already"),
            _ => return None,
        },
    })
}

fn not_compiled(f: &Failure) -> Option<String> {
    f.objects(Param::input_programs, Object::Program).find_map(|program| {
        let unfit = [CL_PROGRAM_BINARY_TYPE_NONE, CL_PROGRAM_BINARY_TYPE_EXECUTABLE];
        let what = state_on_all(program, program.devices()?, |kind| unfit.contains(&kind))?;
        Some(format!("{program} {what}; a link takes compiled objects and libraries"))
    })
}

/// The program's state in words, if it is unfit on each of these devices.
fn state_on_all(program: Item, devices: Vec<Item>, is_unfit: impl Fn(i32) -> bool) -> Option<&'static str> {
    let unfit = |device| state(program, device).filter(|(kind, _)| is_unfit(*kind)).map(|(_, what)| what);
    let states: Vec<_> = devices.into_iter().map(unfit).collect::<Option<_>>()?;
    states.into_iter().all_equal_value().ok()
}

pub fn unbuilt(f: &Failure) -> Option<String> {
    let program = f.object(Param::program).or_else(|| f.object(Param::kernel)?.one(CL_KERNEL_PROGRAM))?;
    let (devices, own) = (f.devices()?, program.devices()?);
    if let [device] = devices[..]
        && own.iter().all(|own| own.handle() != device.handle())
    {
        return Some(format!("{program} has not been built for {device}"));
    }
    let what = state_on_all(program, devices, |kind| kind != CL_PROGRAM_BINARY_TYPE_EXECUTABLE)?;
    let place = f.device().filter(|_| own.len() > 1).map(|device| format!(" for {device}"));
    Some(format!("{program} {what}{}", place.unwrap_or_default()))
}

fn no_such_kernel(f: &Failure) -> Option<String> {
    let (program, wanted) = (f.first()?, f.behind(Param::kernel_name)?);
    let names = program.text(CL_PROGRAM_KERNEL_NAMES)?;
    let names = names.split(|byte| *byte == b';').filter(|name| !name.is_empty()).collect_vec();
    // The likeliest come first, in case the list is cut.
    let shared_start =
        |name: &[u8]| name.iter().zip(wanted).take_while(|(a, b)| a.eq_ignore_ascii_case(b)).count();
    (!names.contains(&wanted)).then(|| {
        let names = names.iter().sorted_by_key(|name| std::cmp::Reverse(shared_start(name)));
        format!(
            "no kernel \"{}\"; {program} has {}",
            Shown(wanted),
            listed(names.map(|name| format!("\"{}\"", Shown(name))))
        )
    })
}

fn no_room_for_kernels(f: &Failure) -> Option<String> {
    let (program, room) = (f.first()?, f.get(Param::num_kernels)?);
    let count = program.number(CL_PROGRAM_NUM_KERNELS)?;
    (f.get(Param::kernels)? != 0 && room < count)
        .then(|| format!("{program} has {}, but num_kernels is {room}", counted(count, "kernel")))
}

fn no_argument_info(f: &Failure) -> Option<String> {
    let program = f.first()?.one(CL_KERNEL_PROGRAM)?;
    if program.has_source()? {
        (!program.options()?.contains("-cl-kernel-arg-info"))
            .then(|| format!("{program} was built without -cl-kernel-arg-info"))
    } else {
        Some(format!(
            "{program} was not built straight from source, so the driver need not know its arguments"
        ))
    }
}
