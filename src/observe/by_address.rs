//! Observes the extension functions that programs get by address.
//!
//! Each driver's function gets a wrapper of its own, so a pointer keeps leading to the platform that
//! it came from.

use super::call::{Array, Call, ask};
use crate::api::{Args, Function, Layout, MAX_PARAMS, Type, constants::*, query};
use crate::driver::Platform;
use crate::registry::machine;
use crate::sys::published::Published;
use std::ffi::CStr;

#[derive(Clone, Copy, PartialEq)]
struct Target {
    function: Function,
    address: usize,
    /// Whether the driver's function lacks the `properties` that its row has.
    lacks_properties: bool,
}

/// What each wrapper leads to. Once all are taken, a further function goes unobserved.
static TARGETS: [Published<Target>; 256] = [const { Published::none() }; 256];

/// Where `properties` stands in the functions that record commands.
const PROPERTIES: usize = 2;

/// # Safety
/// `words` begin with a program's arguments to the target's function.
unsafe fn enter(
    Target { function, address, lacks_properties }: Target,
    mut words: [u64; MAX_PARAMS],
) -> usize {
    let args = &mut words[..function.row().params.len()];
    // The observers get the arguments where the row has them, and the driver gets them back as they came.
    if lacks_properties {
        args.copy_within(PROPERTIES..args.len() - 1, PROPERTIES + 1);
        args[PROPERTIES] = 0;
    }
    let forward = |args: &Args| {
        let as_given = if lacks_properties {
            &[&args[..PROPERTIES], &args[PROPERTIES + 1..], &[0]].concat()
        } else {
            args
        };
        // SAFETY: the caller's promise.
        unsafe { function.invoke(address, as_given) }
    };
    // SAFETY: the caller's promise.
    unsafe { super::call(function, args, 0, &forward) }
}

/// A wrapper takes as many words as the longest function. With 64-bit words that suits every function:
/// the words that a call did not pass are the caller's stack, which is readable, and are not used.
macro_rules! declare_wrappers {
    ($($word:ident)*) => {
        /// The number comes as a float, which leaves every other argument where it is: a wrapper is just a jump.
        #[inline(never)]
        unsafe extern "C-unwind" fn numbered($($word: u64,)* number: f32) -> usize {
            // SAFETY: the wrapper was handed out for this target, so these are a program's arguments to it.
            TARGETS[number as usize].get().map_or(0, |target| unsafe { enter(*target, [$($word),*]) })
        }

        unsafe extern "C-unwind" fn wrapper<const ROW: u8, const COLUMN: u8>($($word: u64),*) -> usize {
            // SAFETY: as above.
            unsafe { numbered($($word,)* f32::from(16 * ROW + COLUMN)) }
        }
    };
}
declare_wrappers!(a b c d e f g h i j k l m n o p);

macro_rules! square {
    ($($number:literal)*) => { square!(@rows [$($number)*] $($number)*); };
    (@rows $columns:tt $($row:literal)*) => { square!(@cells $(($row $columns))*); };
    (@cells $(($row:literal [$($column:literal)*]))*) => { addresses!(fn wrapper_at = [$($(wrapper::<$row, $column>,)*)*]); };
}
square!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);

/// Whether `function` has the signature of `cl_khr_command_buffer` before 0.9.5, as in PoCL 3.1.
fn lacks_properties(function: Function, platform: Option<&Platform>) -> bool {
    const FIRST_WITH_PROPERTIES: u64 = 9 << 12 | 5;
    if !function.name().starts_with("clCommand") || function == Function::clCommandNDRangeKernelKHR {
        return false;
    }
    let is_old = |device: usize| {
        let list = query::bytes(ask(
            Function::clGetDeviceInfo,
            [device as u64, CL_DEVICE_EXTENSIONS_WITH_VERSION.into()],
        ))
        .unwrap_or_default();
        list.chunks_exact(Layout::NameVersion.size()).any(|entry| {
            let version =
                Array { element: Type::Version, address: entry.as_ptr() as usize, count: 1 }.values().next();
            query::until_nul(&entry[Type::Version.size()..]) == b"cl_khr_command_buffer"
                && version < Some(FIRST_WITH_PROPERTIES)
        })
    };
    platform.is_some_and(|platform| platform.devices(CL_DEVICE_TYPE_ALL).into_iter().any(is_old))
}

/// What the program gets in place of the address that a look-up has found.
pub fn wrap(call: &Call) -> usize {
    let (address, Some(&name)) = (call.result, call.args.last()) else { return call.result };
    if address == 0 || name == 0 || crate::sys::image::is_ours(address) {
        return address;
    }
    // SAFETY: the program's promise that the name is a C string.
    let name = unsafe { CStr::from_ptr(name as *const _) }.to_bytes();
    let platform = call.platform.or_else(|| {
        machine().loaded.iter().copied().find(|platform| platform.driver.image.contains(address))
    });
    let Some(function) =
        Function::named(name).filter(|function| function.row().export.is_none() && usize::BITS == 64)
    else {
        super::check::note_unknown_extension(name, platform);
        return address;
    };
    let is_same = |target: &Target| (target.function, target.address) == (function, address);
    let known = TARGETS.iter().map_while(Published::get).position(is_same);
    let number = known.or_else(|| {
        let target = Target { function, address, lacks_properties: lacks_properties(function, platform) };
        TARGETS.iter().position(|slot| is_same(slot.get_or_keep(target)))
    });
    number.map_or(address, wrapper_at)
}
