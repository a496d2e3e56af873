//! Dispatch tables: making one, and deciding whether a slot of a driver's can be jumped to.
//!
//! Tables have no length, and a platform's version says nothing about which slots are filled.

use super::{Driver, LOADER};
use crate::api::{Function, SLOTS, constants::CL_INVALID_OPERATION};
use crate::sys::memory::{PAGE, may_be_code, read_word};
use crate::sys::{image, library};
use std::fmt;
use std::sync::atomic::Ordering::Release;

/// A dispatch table that lasts for ever, with the address that `entry` gives for each function.
pub fn of(entry: impl Fn(Function) -> usize) -> &'static [usize; SLOTS] {
    // Outside Windows, nothing takes the place of this in the slots for Direct3D.
    extern "C" fn unsupported() -> i32 {
        CL_INVALID_OPERATION
    }
    let mut table = [unsupported as *const () as usize; SLOTS];
    Function::exported().for_each(|function| table[function.slot()] = entry(function));
    crate::sys::published::keep(table)
}

/// The address of a word that holds a function's address. Calls go through the word, not a copy of
/// it, so a driver or a tool that patches its table later is followed.
#[derive(Clone, Copy)]
pub struct Cell(usize);

impl Cell {
    /// # Safety
    /// The word at `address` stays readable.
    pub const unsafe fn at(address: usize) -> Self {
        Self(address)
    }

    pub fn address(self) -> usize {
        self.0
    }

    #[inline(always)]
    pub fn target(self) -> usize {
        // SAFETY: the promise made to `at`.
        unsafe { (self.0 as *const usize).read_unaligned() }
    }
}

/// Why a slot holds no function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Empty,
    PastTheEnd,
    PointsBack,
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Empty => "the driver left its slot empty",
            Self::PastTheEnd => "the driver's table ends before its slot",
            Self::PointsBack => "its slot points back at the loader, and the driver has no such function",
        })
    }
}

/// The slot, if it plainly holds one of the driver's own functions. This asks nothing of the system.
pub fn plain(table: usize, function: Function, driver: &Driver) -> Option<Cell> {
    let address = table + function.slot() * size_of::<usize>();
    let last = address + size_of::<usize>() - 1;
    // SAFETY: the slot is in the table's first page or in the driver's image, and both stay readable.
    let cell =
        (last / PAGE == table / PAGE || driver.image.contains(last)).then(|| unsafe { Cell::at(address) })?;
    driver.image.has_code_at(cell.target()).then_some(cell)
}

/// Vets the slot of `function` in `table`, whose first word is readable.
pub fn vet(table: usize, function: Function, driver: Option<&'static Driver>) -> Result<Cell, Fault> {
    vet_slot(table, function, driver, true)
}

fn vet_slot(
    table: usize,
    function: Function,
    driver: Option<&'static Driver>,
    follow_alias: bool,
) -> Result<Cell, Fault> {
    if let Some(cell) = driver.and_then(|driver| plain(table, function, driver)) {
        return Ok(cell);
    }
    let address = table + function.slot() * size_of::<usize>();
    let target = read_word(address).ok_or(Fault::PastTheEnd)?;
    // SAFETY: the slot is readable, and a table lasts as long as its objects.
    let cell = unsafe { Cell::at(address) };
    if target == 0 {
        return Err(Fault::Empty);
    } else if driver.is_some_and(|driver| driver.image.has_code_at(target)) {
        // A table on the heap may run on into another page. What follows can take the dynamic linker's lock.
        return Ok(cell);
    }
    // A driver that names its own exports in its table gets whichever loader the program has first.
    let bound_to = if image::is_ours(target) {
        let is_there =
            |export: &Function| LOADER.get().is_some_and(|loader| (loader.export)(*export) == target);
        Some(Function::exported().find(is_there).ok_or(Fault::Empty)?)
    } else {
        driver
            .and_then(|_| library::global_symbol(function.name()))
            .filter(|global| *global == target)
            .map(|_| function)
    };
    let Some(bound_to) = bound_to else {
        let is_code = Driver::holding(target)
            .map_or_else(|| may_be_code(target), |owner| owner.image.has_code_at(target));
        return if is_code { Ok(cell) } else { Err(Fault::PastTheEnd) };
    };
    match driver.and_then(|driver| Some((driver, driver.export(bound_to)?))) {
        Some((driver, own)) => {
            tracing::debug!(
                parent: None,
                "{}: the slot of {} bound to a loader; using the driver's own",
                driver.name,
                function.name()
            );
            let repair = &driver.repairs[bound_to.slot()];
            repair.store(own, Release);
            // SAFETY: a driver is never freed.
            Ok(unsafe { Cell::at(repair.as_ptr() as usize) })
        }
        // Such as `clRetainDevice` in the slot of `clRetainDeviceEXT`.
        None if bound_to != function && follow_alias => vet_slot(table, bound_to, driver, false),
        None => Err(Fault::PointsBack),
    }
}
