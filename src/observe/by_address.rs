//! Observes the extension functions that programs get by address.
//!
//! Each driver's function gets a wrapper of its own, so a pointer keeps leading to the platform that
//! it came from.
#![allow(clippy::too_many_arguments, clippy::unnecessary_cast)]

use super::call::{Array, Call, ask};
use crate::api::{Args, EXPORTS, F, Layout, Type, constants::*, query};
use crate::driver::Platform;
use crate::startup::machine;
use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::*};

/// How many drivers can offer one function. A further one's goes unobserved.
const WRAPPERS: usize = 8;

struct Target {
    address: AtomicUsize,
    /// Whether the driver's function lacks the `properties` that its row has.
    lacks_properties: AtomicBool,
}

static TARGETS: [[Target; WRAPPERS]; F::ALL.len() - EXPORTS] =
    [const { [const { Target { address: AtomicUsize::new(0), lacks_properties: AtomicBool::new(false) } }; WRAPPERS] }; F::ALL.len() - EXPORTS];

/// Where `properties` stands in the functions that record commands.
const PROPERTIES: usize = 2;

/// # Safety
/// `args` are a program's arguments to the driver's function behind this wrapper.
#[inline(never)]
unsafe fn enter(function: F, wrapper: usize, args: &Args) -> usize {
    let target = &TARGETS[function as usize - EXPORTS][wrapper];
    let is_old = target.lacks_properties.load(Acquire);
    // The observers get the arguments where the row has them, and the driver gets them back as they came.
    let as_in_row = if is_old { &[&args[..PROPERTIES], &[0], &args[PROPERTIES..args.len() - 1]].concat() } else { args };
    let forward = |args: &Args| {
        let as_given = if is_old { &[&args[..PROPERTIES], &args[PROPERTIES + 1..], &[0]].concat() } else { args };
        // SAFETY: the caller's promise.
        unsafe { function.invoke(target.address.load(Acquire), as_given) }
    };
    // SAFETY: the caller's promise.
    unsafe { super::call(function, as_in_row, forward) }
}

macro_rules! declare_wrappers {
    ($($name:ident $facts:tt ($($param:ident: $word:ty = $kind:expr),*) -> $result:expr;)*) => {
        fn wrappers(function: F) -> Option<&'static [*const (); WRAPPERS]> {
            match function {
                $(F::$name => {
                    unsafe extern "C-unwind" fn w<const WRAPPER: usize>($($param: $word),*) -> usize {
                        // SAFETY: these are the program's arguments.
                        unsafe { enter(F::$name, WRAPPER, &[$($param as u64),*]) }
                    }
                    Some(const { &[w::<0> as _, w::<1> as _, w::<2> as _, w::<3> as _, w::<4> as _, w::<5> as _, w::<6> as _, w::<7> as _] })
                })*
                _ => None,
            }
        }
    };
}

by_address!(declare_wrappers);

/// Whether `function` has the signature of `cl_khr_command_buffer` before 0.9.5, as in PoCL 3.1.
fn lacks_properties(function: F, platform: Option<&Platform>) -> bool {
    const FIRST_WITH_PROPERTIES: u64 = 9 << 12 | 5;
    if !function.name().starts_with("clCommand") || function == F::clCommandNDRangeKernelKHR {
        return false;
    }
    let is_old = |device: usize| {
        let list = query::bytes(ask(F::clGetDeviceInfo, [device as u64, CL_DEVICE_EXTENSIONS_WITH_VERSION.into()])).unwrap_or_default();
        list.chunks_exact(Layout::NameVersion.size()).any(|entry| {
            let version = Array { element: Type::Version, address: entry.as_ptr() as usize, count: 1 }.values().next();
            query::until_nul(&entry[Type::Version.size()..]) == b"cl_khr_command_buffer" && version < Some(FIRST_WITH_PROPERTIES)
        })
    };
    platform.is_some_and(|platform| platform.devices(CL_DEVICE_TYPE_ALL).into_iter().any(is_old))
}

/// What the program gets in place of the address that a look-up has found.
pub fn wrap(call: &Call) -> usize {
    let (address, Some(&name)) = (call.result, call.args.last()) else { return call.result };
    if address == 0 || name == 0 || crate::os::image::is_ours(address) {
        return address;
    }
    // SAFETY: the program's promise that the name is a C string.
    let name = unsafe { CStr::from_ptr(name as *const _) }.to_bytes();
    let platform = call.platform.or_else(|| machine().loaded.iter().copied().find(|platform| platform.driver.image.contains(address)));
    let Some((function, wrappers)) = F::named(name).and_then(|function| Some((function, wrappers(function)?))) else {
        super::check::note_unknown_extension(name, platform);
        return address;
    };
    let targets = &TARGETS[function as usize - EXPORTS];
    let claim = |target: &Target| target.address.compare_exchange(0, address, AcqRel, Acquire).map_or_else(|taken| taken == address, |_| true);
    targets.iter().position(claim).map_or(address, |wrapper| {
        targets[wrapper].lacks_properties.store(lacks_properties(function, platform), Release);
        wrappers[wrapper] as usize
    })
}
