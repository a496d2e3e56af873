//! The routing rules: from an object to the function that its driver has for a call.

use super::entries;
use super::fast::cache;
use crate::api::{Args, Function, ICD2_TAG, MAX_PARAMS, Object, constants::*};
use crate::driver::table::{self, Cell, Fault};
use crate::driver::{Driver, Platform};
use crate::registry::machine;
use crate::sys::memory::{LOWEST_ADDRESS, first_word, read_word};

/// What an object's first words say about it.
#[derive(Clone, Copy)]
pub struct Owner {
    /// The table that the object points to.
    table: usize,
    /// The table with its functions: the same one, or an ICD2 object's dispatch data.
    functions: usize,
    /// Whether other objects with the same `table` may have other `functions`.
    is_split: bool,
    /// A platform with these functions. An ICD1 driver's platforms may all have the same.
    pub platform: Option<&'static Platform>,
    pub driver: Option<&'static Driver>,
}

impl Owner {
    /// `None` if `handle` is plainly not an object.
    ///
    /// # Safety
    /// `handle` is below `LOWEST_ADDRESS` or readable.
    pub unsafe fn of(handle: usize) -> Option<Self> {
        // SAFETY: the caller's promise; only an ICD2 object's second word is read.
        let word = |index: usize| unsafe { (handle as *const usize).add(index).read_unaligned() };
        let table = (handle >= LOWEST_ADDRESS).then(|| word(0))?;
        let sharing = || machine().loaded.iter().copied().filter(|platform| platform.table == table);
        let owner = |functions, is_split, platform: Option<&'static Platform>| {
            let driver = platform.map(|platform| platform.driver).or_else(|| Driver::owning(functions));
            Self { table, functions, is_split, platform, driver }
        };
        let first = sharing().next();
        if !first
            .map_or_else(|| Some(read_word(table)? == ICD2_TAG), |first| Some(first.managed.is_some()))?
        {
            return Some(owner(table, false, first));
        }
        let data = word(1);
        let named = machine().loaded.iter().copied().find(|platform| platform.functions() == data);
        match first.filter(|first| sharing().skip(1).all(|platform| platform.managed == first.managed)) {
            Some(first) => Some(owner(first.functions(), false, named.or(Some(first)))),
            // The data may also be another loader's, which has the same layout.
            None => (named.is_some() || read_word(data).is_some()).then(|| owner(data, true, named)),
        }
    }

    pub fn vet(&self, function: Function) -> Result<Cell, Fault> {
        table::vet(self.functions, function, self.driver)
    }
}

/// Whether `handle` is an object with this table.
///
/// # Safety
/// As for `Owner::of`.
#[inline]
pub unsafe fn has_table(handle: usize, table: usize) -> bool {
    // SAFETY: the caller's promise.
    handle >= LOWEST_ADDRESS && unsafe { first_word(handle) } == table
}

/// Applies the rules.
///
/// # Safety
/// As for `Owner::of`.
unsafe fn decide(function: Function, object: Object, handle: usize) -> Result<(Owner, Cell), i32> {
    // SAFETY: the caller's promise.
    let owner = unsafe { Owner::of(handle) }.ok_or(object.invalid())?;
    let cell = owner.vet(function).map_err(|fault| {
        let driver = owner.driver.map_or("an unknown driver", |driver| &driver.name);
        tracing::warn!("{driver}: {} gives CL_INVALID_OPERATION: {fault}", function.name());
        CL_INVALID_OPERATION
    })?;
    Ok((owner, cell))
}

/// The same, and remembers the result for the fast path.
///
/// # Safety
/// As for `Owner::of`.
#[cold]
unsafe fn resolve(function: Function, object: Object, handle: usize) -> Result<usize, i32> {
    // SAFETY: the caller's promise.
    let (owner, cell) = unsafe { decide(function, object, handle) }?;
    let cache = cache::of(function);
    if !owner.is_split {
        cache.remember(owner.table, cell);
    } else if !function.is_by_hand() && owner.platform.is_some() {
        cache.remember(owner.table, entries::by_data_cell(function));
        cache.remember(owner.functions, cell);
    }
    Ok(cell.target())
}

/// Fills the first lines for `platform`, so that its calls never miss. A branch that has been taken even
/// once stays in the predictor, and costs a cycle from then on.
pub fn warm(platform: &Platform) {
    let is_promised = |function: &Function| {
        function
            .row()
            .export
            .as_ref()
            .is_some_and(|export| export.is_core && export.version <= platform.version)
    };
    // Later slots may well be there, but are not read unless the program calls them.
    let slots =
        Function::exported().filter(is_promised).map(|function| function.slot() + 1).max().unwrap_or(0);
    // SAFETY: a platform is an object.
    let Some(owner) = unsafe { Owner::of(platform.handle) }.filter(|owner| !owner.is_split) else { return };
    let is_by_table =
        |function: &Function| function.subject().is_some() || *function == Function::clWaitForEvents;
    for function in Function::exported().filter(|function| function.slot() < slots && is_by_table(function)) {
        if let Some(cell) = table::plain(owner.functions, function, platform.driver) {
            cache::of(function).remember(owner.table, cell);
        }
    }
}

/// The function that the driver of `handle` has for a hand-routed call, or the call's error.
///
/// # Safety
/// As for `Owner::of`.
#[inline(always)]
pub unsafe fn target(function: Function, object: Object, handle: usize) -> Result<usize, i32> {
    // SAFETY: the caller's promise.
    unsafe {
        let cached =
            if handle >= LOWEST_ADDRESS { cache::of(function).find(first_word(handle)) } else { None };
        cached.map_or_else(|| resolve(function, object, handle), Ok)
    }
}

/// The platform that `handle` stands for: itself, or the default for NULL. Zero if there is no default.
#[inline(always)]
pub fn or_default(handle: usize) -> usize {
    if handle == 0 { machine().default.map_or(0, |platform| platform.handle) } else { handle }
}

/// Routes a call by its first argument.
///
/// # Safety
/// `args` are a program's arguments to `function`.
pub unsafe fn route(function: Function, args: &Args) -> usize {
    // SAFETY: the caller's promise covers the handle, the outputs and the call.
    unsafe {
        // A hand-routed function gets here only from the slot that an ICD2 driver left empty.
        let Some(object) = function.subject().filter(|_| !function.is_by_hand()) else {
            return function.fail(args, CL_INVALID_OPERATION);
        };
        let mut copy = [0; MAX_PARAMS];
        let args = if object == Object::Platform && args[0] == 0 {
            copy[..args.len()].copy_from_slice(args);
            copy[0] = or_default(0) as u64;
            &copy[..args.len()]
        } else {
            args
        };
        match resolve(function, object, args[0] as usize) {
            Ok(target) => function.invoke(target, args),
            Err(status) => function.fail(args, status),
        }
    }
}
