//! Lets the observers see the extension functions that programs get by address.
//!
//! Each driver's function gets a wrapper of its own, with exactly that function's parameters, so a pointer keeps leading
//! to the platform that it came from.
#![allow(non_snake_case, clippy::too_many_arguments, clippy::unnecessary_cast)]

use crate::api::{Args, EXPORTS, Function, OLDER, Older, constants::*, query};
use crate::driver::Platform;
use crate::observe::{model, pipeline};
use crate::registry::machine;
use crate::{log, sys};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::*};

/// How many different addresses one function can have.
const COPIES: usize = 16;

/// By function, what each of its wrappers leads to.
static TARGETS: [[AtomicUsize; COPIES]; Function::ALL.len() - EXPORTS] =
    [const { [const { AtomicUsize::new(0) }; COPIES] }; Function::ALL.len() - EXPORTS];

/// # Safety
/// `args` are a program's arguments to that wrapper of `function`.
#[inline(never)]
unsafe fn enter(function: Function, copy: usize, args: &Args) -> usize {
    let target = TARGETS[function as usize - EXPORTS][copy].load(Acquire);
    // SAFETY: the caller's promise, which the observers keep.
    unsafe {
        let forward = |args: &Args| function.invoke(target, args);
        pipeline::current().map_or_else(|| forward(args), |pipeline| pipeline.call(function, args, &forward))
    }
}

macro_rules! declare_wrappers {
    ($($name:ident $facts:tt ($($param:ident: $word:ty = $kind:expr),*) -> $result:expr;)*) => {
        $(unsafe extern "system-unwind" fn $name<const COPY: usize>($($param: $word),*) -> usize {
            // SAFETY: these are the program's arguments.
            unsafe { enter(Function::$name, COPY, &[$($param as u64),*]) }
        })*

        fn wrapper<const COPY: usize>(function: Function) -> usize {
            (match function { $(Function::$name => $name::<COPY> as *const (),)* _ => std::ptr::null() }) as usize
        }
    };
}

by_address!(declare_wrappers);

macro_rules! copies {
    ($($copy:literal)*) => { [$(wrapper::<$copy>),*] };
}
static WRAPPERS: [fn(Function) -> usize; COPIES] = copies!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);

/// Whether the platform has the older signature. `None` if it does not say.
fn is_older(row: &Older, platform: &Platform) -> Option<bool> {
    platform.devices(CL_DEVICE_TYPE_ALL).into_iter().find_map(|device| {
        // SAFETY: the device is the driver's own, and `bytes` passes a valid buffer.
        let list = query::bytes(|[size, value, ret]| unsafe {
            let args = [device as u64, CL_DEVICE_EXTENSIONS_WITH_VERSION.into(), size, value, ret];
            Function::clGetDeviceInfo.invoke(crate::route::below(Function::clGetDeviceInfo), &args)
        });
        row.applies_to(&list.ok()?)
    })
}

fn wrapper_for(name: &[u8], address: usize, platform: Option<&Platform>) -> Option<usize> {
    static HAS_SAID: AtomicBool = AtomicBool::new(false);
    let named = Function::named(name).filter(|function| function.row().export.is_none())?;
    let function = match OLDER.iter().find(|row| row.current == named) {
        Some(row) if platform.and_then(|platform| is_older(row, platform)) == Some(true) => row.older,
        _ => named,
    };
    let claim = |target: &AtomicUsize| {
        target.compare_exchange(0, address, AcqRel, Acquire).map_or_else(|taken| taken == address, |_| true)
    };
    let copy = TARGETS[function as usize - EXPORTS].iter().position(claim);
    if copy.is_none() && !HAS_SAID.swap(true, Relaxed) {
        log::say(format_args!(
            "more than {COPIES} drivers have handed out {}; calls to the others' are not observed",
            function.name()
        ));
    }
    Some(WRAPPERS[copy?](function))
}

/// What the program gets in place of the `address` that a look-up of `name` has found. `asked` is the platform's handle.
pub fn wrap(name: &[u8], address: usize, asked: Option<usize>) -> usize {
    if address == 0 || sys::image::is_ours(address) {
        return address;
    }
    let by_address =
        || machine().loaded.iter().copied().find(|platform| platform.driver.image.contains(address));
    let platform = asked
        .and_then(|handle| if handle == 0 { machine().default } else { machine().platform(handle) })
        .or_else(by_address);
    wrapper_for(name, address, platform).unwrap_or_else(|| {
        platform.map_or_else(
            || machine().loaded.iter().for_each(|platform| model::note_unknown_function(platform)),
            model::note_unknown_function,
        );
        address
    })
}
