//! One platform of a driver, and the questions that the loader itself asks it.

use super::{Driver, table};
use crate::api::{Args, Function, ICD2_TAG, SLOTS, constants::*, query};
use crate::settings;
use crate::sys::memory::read_word;
use crate::verdict::Skip;
use std::ffi::{CString, c_char};

// An address has room for an object's type in its low bits.
#[repr(align(16))]
pub struct Platform {
    pub handle: usize,
    pub driver: &'static Driver,
    pub name: Vec<u8>,
    pub suffix: Vec<u8>,
    /// Its OpenCL version, as 12 for 1.2.
    pub version: u8,
    /// The table that the platform object points to.
    pub table: usize,
    /// For ICD2, the dispatch data: a table that we own. Both other loaders use the same layout, so an
    /// object stays callable in a process that has two loaders.
    pub managed: Option<&'static [usize; SLOTS]>,
    /// Whether its driver has other platforms, which may share its table.
    pub has_siblings: bool,
    /// Whether it lists `cl_khr_icd`, if it was asked.
    pub names_icd_extension: bool,
}

/// Asks an ICD2 driver for each function, and hands it the table.
fn manage(driver: &'static Driver, handle: usize) -> Result<&'static [usize; SLOTS], Skip> {
    let get = driver.entry_point(c"clIcdGetFunctionAddressForPlatformKHR")?;
    let set = driver.entry_point(c"clIcdSetPlatformDispatchDataKHR")?;
    // SAFETY: the specification gives the two functions these signatures.
    let (get, set) = unsafe {
        (
            std::mem::transmute::<usize, unsafe extern "system-unwind" fn(usize, *const c_char) -> usize>(
                get,
            ),
            std::mem::transmute::<usize, unsafe extern "system-unwind" fn(usize, *const usize) -> i32>(set),
        )
    };
    let table = table::of(|function| {
        let name = CString::new(function.name()).unwrap_or_default();
        // SAFETY: the handle is the driver's own, and the name is a C string.
        let address = unsafe { get(handle, name.as_ptr()) };
        if address == 0 { super::filler(function) } else { address }
    });
    // SAFETY: the table is never moved or freed. Neither other loader looks at the status.
    unsafe { set(handle, table.as_ptr()) };
    Ok(table)
}

/// The table that a platform points to, and the one that we keep for it.
fn tables(driver: &'static Driver, handle: usize) -> Result<(usize, Option<&'static [usize; SLOTS]>), Skip> {
    let table = read_word(handle).ok_or(Skip::Invalid("the driver gave an invalid platform"))?;
    let first = read_word(table).ok_or(Skip::Invalid("the platform has no dispatch table"))?;
    let second = read_word(table + Function::clUnloadCompiler.slot() * size_of::<usize>());
    match (first == ICD2_TAG, second == Some(ICD2_TAG)) {
        (true, true) => Ok((table, Some(manage(driver, handle)?))),
        (false, false) => Ok((table, None)),
        _ => Err(Skip::Invalid("the ICD2 tag is in only one of its two slots")),
    }
}

impl Platform {
    pub(super) fn probe(driver: &'static Driver, handle: usize, has_siblings: bool) -> Result<Self, Skip> {
        let (table, managed) = match driver.exports {
            Some(exports) => (read_word(handle).unwrap_or(0), Some(exports)),
            None => tables(driver, handle)?,
        };
        let mut platform = Self {
            handle,
            driver,
            name: Vec::new(),
            suffix: Vec::new(),
            version: 0,
            table,
            managed,
            has_siblings,
            names_icd_extension: false,
        };

        // The Khronos loader asks through the table, and ocl-icd asks the exported function.
        let ask = |name: u32| {
            let through = |target| {
                // SAFETY: the target is this driver's `clGetPlatformInfo`, and `string` passes valid arguments.
                query::string(|[size, value, ret]| unsafe {
                    Function::clGetPlatformInfo
                        .invoke(target, &[handle as u64, name.into(), size, value, ret])
                })
            };
            let by_table =
                platform.function(Function::clGetPlatformInfo).ok_or(CL_INVALID_OPERATION).and_then(through);
            by_table.or_else(|status| through(driver.entry_point(c"clGetPlatformInfo").map_err(|_| status)?))
        };
        // Like the Khronos loader, we do not insist on finding `cl_khr_icd` in the answer.
        let extensions = match settings::OCL_ICD_ASSUME_ICD_EXTENSION.raw() {
            Some(_) => Vec::new(),
            None => ask(CL_PLATFORM_EXTENSIONS)
                .map_err(|status| Skip::Failed("the query for CL_PLATFORM_EXTENSIONS", status))?,
        };
        let suffix = if driver.exports.is_some() { Ok(Vec::new()) } else { ask(CL_PLATFORM_ICD_SUFFIX_KHR) };
        let suffix =
            suffix.map_err(|status| Skip::Failed("the query for CL_PLATFORM_ICD_SUFFIX_KHR", status))?;
        let [name, version] =
            [CL_PLATFORM_NAME, CL_PLATFORM_VERSION].map(|name| ask(name).unwrap_or_default());
        (platform.name, platform.suffix, platform.version) = (name, suffix, query::version(&version));
        platform.names_icd_extension = String::from_utf8_lossy(&extensions).contains("cl_khr_icd");
        Ok(platform)
    }

    /// The table that holds the platform's functions.
    pub fn functions(&self) -> usize {
        self.managed.map_or(self.table, |managed| managed.as_ptr() as usize)
    }

    fn function(&self, function: Function) -> Option<usize> {
        table::vet(self.functions(), function, Some(self.driver)).ok().map(table::Cell::target)
    }

    /// Calls the driver directly: past the observers and the layers.
    ///
    /// # Safety
    /// `args` are valid for `function`, which returns a status.
    unsafe fn call(&self, function: Function, args: &Args) -> usize {
        // SAFETY: the caller's promise, and the slot is vetted.
        self.function(function)
            .map_or(CL_INVALID_OPERATION as usize, |target| unsafe { function.invoke(target, args) })
    }

    pub fn count_devices(&self, device_type: u64) -> u32 {
        let mut count = 0u32;
        // SAFETY: only the count is asked for, and it is writable.
        let status = unsafe {
            self.call(
                Function::clGetDeviceIDs,
                &[self.handle as u64, device_type, 0, 0, &raw mut count as u64],
            )
        };
        if status as i32 == CL_SUCCESS { count } else { 0 }
    }

    pub fn devices(&self, device_type: u64) -> Vec<usize> {
        // SAFETY: `handles` passes a valid list and count.
        let call = |[room, list, count]: [u64; 3]| unsafe {
            self.call(Function::clGetDeviceIDs, &[self.handle as u64, device_type, room, list, count])
        };
        query::handles(call).unwrap_or_default()
    }

    /// One of this platform's devices' name and type.
    pub fn describe(&self, device: usize) -> (Vec<u8>, u64) {
        let about = |name: u32| {
            // SAFETY: the device is the driver's own, and `query` passes a valid buffer and size.
            move |[size, value, ret]: [u64; 3]| unsafe {
                self.call(Function::clGetDeviceInfo, &[device as u64, name.into(), size, value, ret])
            }
        };
        (
            query::string(about(CL_DEVICE_NAME)).unwrap_or_default(),
            query::number(about(CL_DEVICE_TYPE)).unwrap_or(0),
        )
    }
}
