//! Routing, into drivers that do nothing.
#![allow(clippy::unnecessary_cast)]

use crate::support::*;
use crate::{Options, best_time, figures, header, median, ratio, row};
use std::hint::black_box;

/// Calls go round this many sets of arguments, which name the platforms in turn.
const RING: usize = 16;
type Ring = [[u64; api::MAX_PARAMS]; RING];

macro_rules! declare_loops {
    ($($name:ident $facts:tt ($($param:ident: $word:ty = $kind:expr),*) -> $result:expr;)*) => {
        /// A loop of typed calls, so that nothing but the loader stands between it and the driver.
        fn tight_loop(function: Function) -> fn(usize, &Ring, usize) {
            match function {
                $(Function::$name => |address, ring, count| {
                    // SAFETY: the address is this function's, and the drivers read no argument.
                    let call = unsafe { std::mem::transmute::<usize, extern "C" fn($($word),*) -> usize>(address) };
                    for index in 0..count {
                        let [$($param,)* ..] = ring[index % RING];
                        call($($param as $word),*);
                    }
                },)*
                _ => unreachable!("only exports are timed"),
            }
        }
    };
}
exported!(declare_loops);

/// Arguments that get a call through to each platform in turn. A platform can stand for any object.
fn ring(function: Function) -> Ring {
    let platforms = platforms();
    std::array::from_fn(|index| {
        let platform = platforms[index % platforms.len()];
        let (properties, out) =
            (&*Box::leak(Box::new(naming(platform))), Box::leak(Box::new([0usize; RING])).word());
        let (list, name) = ((&properties[1]).word(), c"clEnqueueTimedMOCK".word());
        let given = match function {
            Function::clGetPlatformIDs => vec![RING as u64, out],
            Function::clCreateContext => vec![properties.word(), 1, list],
            Function::clGetDeviceIDs => vec![platform as u64, CL_DEVICE_TYPE_CPU, 1, out, out + 8],
            Function::clCreateContextFromType => vec![properties.word(), CL_DEVICE_TYPE_CPU],
            Function::clGetGLContextInfoKHR => vec![properties.word()],
            Function::clWaitForEvents => vec![1, list],
            Function::clGetExtensionFunctionAddress => vec![name],
            Function::clGetExtensionFunctionAddressForPlatform => vec![platform as u64, name],
            _ => vec![platform as u64],
        };
        std::array::from_fn(|at| given.get(at).copied().unwrap_or(0))
    })
}

fn machine(platforms: usize, kind: &str) -> Machine {
    let machine = Machine::new();
    let mock = Mock::new().line("work inert").line(if kind == "ICD2" { "icd2" } else { "" });
    (0..platforms).for_each(|index| _ = machine.driver(&format!("d{index}"), mock.clone()));
    let machine = machine.with("OCL_ICD_VENDORS", machine.path("system"));
    match kind {
        "layer" => machine.with("OPENCL_LAYERS", machine.mock("layer", Mock::bare())),
        "selection" => machine.with("CLMUX_DEVICES", "cpu"),
        _ => machine,
    }
}

/// Shifts where the next library is mapped. Placement alone can add a cycle to any loader's call.
fn shift_mappings(round: usize) {
    let size = (1 << 20) + round * 2_654_435_761 % 4093 * 4096;
    // SAFETY: this only reserves addresses.
    unsafe {
        libc::mmap(
            std::ptr::null_mut(),
            size,
            libc::PROT_NONE,
            libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
            -1,
            0,
        )
    };
}

/// By function and loader, the mean of the middle half of several processes, run in turn.
fn measure(
    options: &Options,
    machine: &Machine,
    functions: &[Function],
    count: usize,
    rounds: usize,
) -> Vec<Vec<f64>> {
    let run = |loader: &std::path::Path, round: usize| {
        figures(machine.under(loader).run(|| {
            shift_mappings(2 * round);
            export(Function::clGetPlatformIDs);
            shift_mappings(2 * round + 1);
            for function in functions {
                let (address, ring) = (export(*function), ring(*function));
                say!(
                    "{}",
                    if address == 0 {
                        f64::NAN
                    } else {
                        best_time(count, |count| tight_loop(*function)(address, black_box(&ring), count))
                    }
                );
            }
        }))
    };
    let runs: Vec<Vec<_>> = (0..rounds)
        .map(|round| options.loaders.iter().map(|(_, loader)| run(loader, round)).collect())
        .collect();
    let of = |loader: usize, function: usize| {
        let mut times: Vec<f64> =
            runs.iter().map(|run| run[loader].get(function).copied().unwrap_or(f64::NAN)).collect();
        times.sort_by(f64::total_cmp);
        times[rounds / 4..][..rounds / 2].iter().sum::<f64>() / (rounds / 2) as f64
    };
    (0..functions.len())
        .map(|function| (0..options.loaders.len()).map(|loader| of(loader, function)).collect())
        .collect()
}

/// How many instructions `work` takes, by stepping through it.
fn instructions(work: impl Fn()) -> f64 {
    let mut status = 0;
    // SAFETY: a child of our own is traced, and only numbers and our own status are passed.
    unsafe {
        let child = spawn(|| {
            libc::ptrace(libc::PTRACE_TRACEME, 0, 0, 0);
            libc::raise(libc::SIGSTOP);
            work();
            libc::_exit(0);
        });
        let step = |_: &u32| {
            libc::waitpid(child, &mut status, 0) == child
                && libc::WIFSTOPPED(status)
                && libc::ptrace(libc::PTRACE_SINGLESTEP, child, 0, 0) == 0
        };
        (0..).take_while(step).count() as f64
    }
}

/// The loader's own instructions in a call: all of them, less those of a call straight to a driver.
fn count_instructions(machine: &Machine, function: Function) -> f64 {
    extern "C" fn nothing() -> usize {
        0
    }
    let outcome = machine.run(|| {
        let ring = ring(function);
        let per_call = |address| {
            tight_loop(function)(address, &ring, RING);
            let [few, more] = [RING, 2 * RING]
                .map(|count| instructions(|| tight_loop(function)(address, &ring, black_box(count))));
            (more - few) / RING as f64
        };
        say!("{}", per_call(export(function)) - per_call(nothing as *const () as usize));
    });
    figures(outcome).first().copied().unwrap_or(f64::NAN)
}

fn columns(options: &Options, first: &str, last: &[&str]) -> Vec<String> {
    [first]
        .into_iter()
        .chain(options.loaders.iter().map(|(name, _)| name.as_str()))
        .chain(last.iter().copied())
        .map(String::from)
        .collect()
}

pub fn headline(options: &Options) {
    let functions = [Function::clSetKernelArg, Function::clEnqueueNDRangeKernel];
    let cases = [(1, "ICD1"), (1, "ICD2"), (2, "ICD1"), (2, "ICD2"), (4, "ICD1")];
    header("Routing: nanoseconds per call", columns(options, "Call", &["Best peer / clmux"]));
    for (platforms, kind) in cases {
        for (function, times) in
            functions.iter().zip(measure(options, &machine(platforms, kind), &functions, 1 << 18, 32))
        {
            row(
                &format!("`{}`, {platforms} x {kind}", function.name()),
                times.iter().copied().chain([ratio(&times)]),
            );
        }
    }
    header("Routing: the loader's instructions per call", columns(options, "Call", &[]));
    for (platforms, kind) in cases {
        for function in functions {
            let counts = options
                .loaders
                .iter()
                .map(|(_, loader)| count_instructions(&machine(platforms, kind).under(loader), function));
            row(&format!("`{}`, {platforms} x {kind}", function.name()), counts);
        }
    }
}

/// Every function, in every arrangement. A function counts as slower if it loses by over 5%, which is the noise.
pub fn surface(options: &Options) {
    let functions: Vec<Function> = Function::exported().collect();
    header(
        "All 134 functions: best peer / clmux",
        ["Platforms", "Median", "Worst by object", "Slower than the best peer (clmux / peer, ns)"],
    );
    for kind in ["ICD1", "ICD2", "layer", "selection"].into_iter().filter(|kind| kind.contains(&options.only))
    {
        for platforms in [1, 2, 4, 16] {
            let times = measure(options, &machine(platforms, kind), &functions, 1 << 14, 12);
            let ratios = || {
                functions
                    .iter()
                    .zip(&times)
                    .map(|(function, times)| (function, times[0], ratio(times)))
                    .filter(|row| row.2.is_finite())
            };
            let slower = ratios()
                .filter(|row| row.2 < 0.95)
                .map(|(function, ours, ratio)| format!("{} {ours:.1}/{:.1}", function.name(), ours * ratio));
            let slower: Vec<_> = slower.collect();
            let worst = ratios().filter(|row| !row.0.is_by_hand()).map(|row| row.2).fold(f64::NAN, f64::min);
            let shown = slower.iter().take(12).cloned().collect::<Vec<_>>().join(", ");
            println!(
                "| {platforms} x {kind} | {:.2} | {worst:.2} | {}: {shown} |",
                median(ratios().map(|row| row.2).collect()),
                slower.len()
            );
        }
    }
}
