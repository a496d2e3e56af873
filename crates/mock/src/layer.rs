//! The mock as a layer: it passes every call on and, if `loud`, prints its name and has the faults of a driver.
#![allow(clippy::too_many_arguments)]

use crate::config::config;
use api::{Function, SLOTS, constants::*, query};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

static BELOW: AtomicPtr<usize> = AtomicPtr::new(std::ptr::null_mut());

fn say(what: &str) {
    if config().is_loud {
        println!("layer {}: {what}", config().name);
    }
}

macro_rules! declare_table {
    ($($name:ident $facts:tt ($($param:ident: $word:ty = $kind:expr),*) -> $result:expr;)*) => {
        fn table() -> Vec<usize> {
            let mut table = vec![0; SLOTS];
            $({
                unsafe extern "system-unwind" fn pass($($param: $word),*) -> usize {
                    type Signature = unsafe extern "system-unwind" fn($($word),*) -> usize;
                    // SAFETY: the loader's table has every slot, and these are the caller's arguments.
                    unsafe { std::mem::transmute::<usize, Signature>(*BELOW.load(Relaxed).add(Function::$name.slot()))($($param),*) }
                }
                unsafe extern "system-unwind" fn say_and_pass($($param: $word),*) -> usize {
                    say(Function::$name.name());
                    let args: &[u64] = &[$($param as u64),*];
                    if let Some(status) = crate::faults::inject(Function::$name.name(), args) {
                        // SAFETY: these are the caller's arguments.
                        return unsafe { Function::$name.fail(args, status) };
                    }
                    // SAFETY: as above.
                    unsafe { pass($($param),*) }
                }
                table[Function::$name.slot()] = if config().is_loud { say_and_pass as *const () } else { pass as *const () } as usize;
            })*
            table
        }
    };
}

exported!(declare_table);

#[unsafe(no_mangle)]
pub unsafe extern "system" fn clGetLayerInfo(
    name: u32,
    capacity: usize,
    value: usize,
    size_ret: usize,
) -> i32 {
    let answer = match name {
        CL_LAYER_API_VERSION => 100u32.to_ne_bytes().into(),
        CL_LAYER_NAME => crate::queries::text(&config().name),
        _ => return CL_INVALID_VALUE,
    };
    // SAFETY: the loader's promise about its buffer.
    unsafe { query::give_bytes(&answer, capacity, value, size_ret) }
}

unsafe fn start(
    how: &str,
    slots: u32,
    below: *mut usize,
    count_ret: *mut u32,
    table_ret: *mut *const usize,
) -> i32 {
    BELOW.store(below, Relaxed);
    let mut table = table();
    // A layer may leave slots to the loader.
    config()
        .hidden
        .iter()
        .filter_map(|name| Function::named(name.as_bytes()))
        .for_each(|function| table[function.slot()] = 0);
    let mut platforms = 0u32;
    // SAFETY: the loader's promise about its table and the two outputs.
    unsafe {
        Function::clGetPlatformIDs.invoke(*below, &[0, 0, &raw mut platforms as u64]);
        (*count_ret, *table_ret) = (slots.min(SLOTS as u32), table.leak().as_ptr());
    }
    say(&format!("{how} with {platforms} platforms"));
    crate::faults::inject("start", &[]).unwrap_or(CL_SUCCESS)
}

#[unsafe(no_mangle)]
pub unsafe extern "system" fn clInitLayer(
    slots: u32,
    below: *mut usize,
    count_ret: *mut u32,
    table_ret: *mut *const usize,
) -> i32 {
    // SAFETY: the loader's promise.
    unsafe { start("old start", slots, below, count_ret, table_ret) }
}

#[unsafe(no_mangle)]
pub unsafe extern "system" fn clInitLayerWithProperties(
    slots: u32,
    below: *mut usize,
    count_ret: *mut u32,
    table_ret: *mut *const usize,
    _properties: usize,
) -> i32 {
    // SAFETY: the loader's promise.
    unsafe { start("new start", slots, below, count_ret, table_ret) }
}

#[unsafe(no_mangle)]
pub extern "system" fn clDeinitLayer() -> i32 {
    say("end");
    CL_SUCCESS
}
