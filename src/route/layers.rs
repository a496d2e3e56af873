//! Loads layers (`cl_loader_layers`), stacks them on the router, and ends them at exit.

use crate::api::{SLOTS, constants::*, query};
use crate::discovery::Candidate;
use crate::driver::{Opener, table};
use crate::settings;
use crate::sys::library::{Isolation, Library};
use crate::sys::published::Chain;
use crate::verdict::{Skip, Verdict};
use std::mem::transmute;

type Table = &'static [usize; SLOTS];

/// A layer that wants `clDeinitLayer` called.
struct Ending {
    deinit: unsafe extern "system-unwind" fn() -> i32,
    /// What takes its calls afterwards.
    below: Table,
}

static ENDINGS: Chain<Ending> = Chain::new();

/// Ends the layers from the top down, and runs `rewire` as each is taken out. Later calls still reach the drivers.
///
/// # Safety
/// It is called at most once.
pub unsafe fn end(rewire: fn()) {
    for ending in ENDINGS.iter() {
        super::point_below_at(ending.below);
        rewire();
        // SAFETY: the layer was started with `clInitLayerWithProperties`, and has not been ended.
        unsafe { (ending.deinit)() };
    }
}

/// Starts one layer on top of `below`, and gives its name and the table that the next one calls.
fn start(library: Library, below: Table) -> Result<(Vec<u8>, Table), Skip> {
    const API_VERSION: u32 = 100;
    let info = library.symbol("clGetLayerInfo").ok_or(Skip::Lacks("clGetLayerInfo"))?;
    let ask = |name: u32| {
        // SAFETY: the specification gives the function this signature, and `query` passes valid buffers.
        move |[size, value, ret]: [u64; 3]| unsafe {
            transmute::<usize, unsafe extern "system-unwind" fn(u32, usize, usize, usize) -> usize>(info)(
                name,
                size as usize,
                value as usize,
                ret as usize,
            )
        }
    };
    if query::number::<u32>(ask(CL_LAYER_API_VERSION))
        .map_err(|status| Skip::Failed("clGetLayerInfo", status))?
        != API_VERSION
    {
        return Err(Skip::Invalid("it is written for an unknown version of the layer API"));
    }

    let is_legacy = settings::OCL_ICD_FORCE_LEGACY_TERMINATION.is_on();
    let (old, new) = ("clInitLayer", "clInitLayerWithProperties");
    let preferred = if is_legacy { [old, new] } else { [new, old] };
    let (name, init) =
        preferred.into_iter().find_map(|name| Some((name, library.symbol(name)?))).ok_or(Skip::Lacks(old))?;
    let (mut count, mut own) = (0u32, std::ptr::null::<usize>());
    type Old = unsafe extern "system-unwind" fn(u32, *const usize, *mut u32, *mut *const usize) -> i32;
    type New = unsafe extern "system-unwind" fn(u32, *const usize, *mut u32, *mut *const usize, usize) -> i32;
    // SAFETY: the specification gives the two functions these signatures.
    let status = unsafe {
        if name == old {
            transmute::<usize, Old>(init)(SLOTS as u32, below.as_ptr(), &mut count, &mut own)
        } else {
            transmute::<usize, New>(init)(SLOTS as u32, below.as_ptr(), &mut count, &mut own, 0)
        }
    };
    if status != CL_SUCCESS {
        return Err(Skip::Failed(name, status));
    }
    if let Some(deinit) = library.symbol("clDeinitLayer").filter(|_| name == new && !is_legacy) {
        ENDINGS.push(Ending {
            // SAFETY: the specification gives the function this signature.
            deinit: unsafe { transmute::<usize, unsafe extern "system-unwind" fn() -> i32>(deinit) },
            below,
        });
    }
    let own = if own.is_null() {
        &[]
    } else {
        // SAFETY: the layer says how long its table is.
        unsafe { std::slice::from_raw_parts(own, SLOTS.min(count as usize)) }
    };
    let table = table::of(|function| {
        own.get(function.slot()).copied().filter(|entry| *entry != 0).unwrap_or(below[function.slot()])
    });
    Ok((query::string(ask(CL_LAYER_NAME)).unwrap_or_default(), table))
}

/// Gives the top layer's table, or `base` if there is no layer.
pub fn stack(base: Table, candidates: Vec<Candidate>) -> (Table, Vec<Verdict>) {
    let (mut top, mut opener) = (base, Opener::default());
    let load = |candidate| {
        opener.load(candidate, Isolation::None, |library, _| {
            let name;
            (name, top) = start(library, top)?;
            Ok(vec![name])
        })
    };
    let verdicts = candidates.into_iter().map(load).collect();
    (top, verdicts)
}
