//! Opens one driver and probes its platforms.

mod opener;
mod platform;
pub mod table;

pub use opener::Opener;
pub use platform::Platform;

use crate::api::{Function, SLOTS, constants::*, query};
use crate::sys::elf;
use crate::sys::image::Image;
use crate::sys::library::Library;
use crate::sys::published::{Chain, Published};
use crate::verdict::Skip;
use std::ffi::{CStr, c_char};
use std::path::Path;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// The loader's own functions, which may end up in a driver's table.
pub struct Loader {
    /// The address of an export.
    pub export: fn(Function) -> usize,
    /// What fills the slot of a function that an ICD2 driver lacks. It answers `CL_INVALID_OPERATION`.
    pub filler: fn(Function) -> usize,
}

/// Set before any driver is opened.
pub static LOADER: Published<Loader> = Published::none();

pub struct Driver {
    pub name: String,
    pub image: Image,
    library: Library,
    /// Its `clGetExtensionFunctionAddress`.
    look_up: Option<LookUp>,
    /// Its exported functions, if it was made to be used without a loader. Its objects then have no table.
    pub exports: Option<&'static [usize; SLOTS]>,
    /// By slot, the driver's own function where its table holds a loader's.
    repairs: Vec<AtomicUsize>,
    counting_nanoseconds: AtomicU64,
}

type LookUp = unsafe extern "system-unwind" fn(*const c_char) -> usize;

/// Every driver that has been called. Unlike the list of platforms, it is complete during start-up.
pub static DRIVERS: Chain<Driver> = Chain::new();

fn filler(function: Function) -> usize {
    LOADER.get().map_or(0, |loader| (loader.filler)(function))
}

/// Bytes in Intel's Intercept Layer, which is called `libOpenCL` and passes each call on to a loader.
pub const INTERCEPT_LAYER_MARK: &str = "CLIntercept";

/// Whether a library called `libOpenCL` is an ICD loader. Some drivers have that name too, and the same exports.
pub fn is_loader(file: &Path) -> bool {
    ["OpenCL/vendors", r"OpenCL\Vendors", "OCL_ICD_VENDORS", INTERCEPT_LAYER_MARK]
        .iter()
        .any(|mark| elf::has_mark(file, mark))
}

impl Driver {
    /// Only the library that a program took for its loader may do without the ICD extension: see `exports`.
    pub fn new(name: &str, library: Library, is_programs_own: bool) -> Result<&'static Self, Skip> {
        const LOOK_UP: &str = "clGetExtensionFunctionAddress";
        // Calling a loader would start it, and it would load every driver again.
        if library.soname().is_some_and(|soname| {
            soname.starts_with(b"libOpenCL") || soname.eq_ignore_ascii_case(b"OpenCL.dll")
        }) && library.symbol("clIcdGetPlatformIDsKHR").is_none()
            && (Library::own() == Some(library) || is_loader(&library.path()))
        {
            return Err(Skip::Loader);
        }
        // SAFETY: the specification gives the function of this name this signature.
        let look_up =
            library.symbol(LOOK_UP).map(|address| unsafe { std::mem::transmute::<usize, LookUp>(address) });
        if look_up.is_none() && !is_programs_own {
            return Err(Skip::Lacks(LOOK_UP));
        }
        let mut driver = Self {
            name: name.into(),
            image: Image::holding(library.address()).unwrap_or_default(),
            library,
            look_up,
            exports: None,
            repairs: (0..SLOTS).map(|_| AtomicUsize::new(0)).collect(),
            counting_nanoseconds: AtomicU64::new(0),
        };
        if is_programs_own && driver.entry_point(c"clIcdGetPlatformIDsKHR").is_err() {
            driver.exports = Some(table::of(|function| driver.export(function).unwrap_or(filler(function))));
        }
        Ok(DRIVERS.push(driver))
    }

    pub fn export(&self, function: Function) -> Option<usize> {
        self.library.symbol(function.name())
    }

    /// What the driver's `clGetExtensionFunctionAddress` answers.
    #[inline]
    pub fn extension(&self, name: &CStr) -> usize {
        // SAFETY: the name is a C string.
        self.look_up.map_or(0, |look_up| unsafe { look_up(name.as_ptr()) })
    }

    /// Runs `count`, which asks the driver about its devices. Many drivers only start then, so it is logged and timed.
    pub fn counting<T>(&self, count: impl FnOnce() -> T) -> T {
        let _driver = tracing::info_span!("driver", name = %self.name).entered();
        let began = Instant::now();
        let result = tracing::info_span!("counting devices").in_scope(count);
        self.counting_nanoseconds.fetch_add(began.elapsed().as_nanos() as u64, Relaxed);
        result
    }

    pub fn time_spent_counting(&self) -> Duration {
        Duration::from_nanos(self.counting_nanoseconds.load(Relaxed))
    }

    /// One of the functions that a driver has for the loader. Some hand them out, and some export them.
    pub fn entry_point(&self, name: &'static CStr) -> Result<usize, Skip> {
        let text = name.to_str().unwrap_or_default();
        let handed_out = Some(self.extension(name))
            .filter(|address| *address != 0 && !crate::sys::image::is_ours(*address));
        handed_out.or_else(|| self.library.symbol(text)).ok_or(Skip::Lacks(text))
    }

    /// The driver's usable platforms. Each of the others adds a remark, unless none is usable.
    pub fn platforms(&'static self, remarks: &mut Vec<String>) -> Result<Vec<Platform>, Skip> {
        let list = self.entry_point(if self.exports.is_some() {
            c"clGetPlatformIDs"
        } else {
            c"clIcdGetPlatformIDsKHR"
        })?;
        // SAFETY: the function has the signature of `clGetPlatformIDs`, and `handles` passes valid arguments.
        let handles = match query::handles(|args| unsafe { Function::clGetPlatformIDs.invoke(list, &args) }) {
            Ok(handles) if handles.is_empty() => Err(Skip::NoPlatform(CL_SUCCESS)),
            // Intel's GPU driver answers "out of host memory" where there is no GPU.
            Err(status @ (CL_PLATFORM_NOT_FOUND_KHR | CL_DEVICE_NOT_FOUND | CL_OUT_OF_HOST_MEMORY)) => {
                Err(Skip::NoPlatform(status))
            }
            other => other.map_err(|status| Skip::Failed("clIcdGetPlatformIDsKHR", status)),
        }?;
        let (mut platforms, mut failures) = (Vec::new(), Vec::new());
        for (index, handle) in handles.iter().enumerate() {
            match Platform::probe(self, *handle, handles.len() > 1) {
                Ok(platform) => platforms.push(platform),
                Err(skip) => failures.push((index, skip)),
            }
        }
        if platforms.is_empty() {
            return Err(failures.swap_remove(0).1);
        }
        remarks.extend(failures.iter().map(|(index, skip)| format!("platform {index} skipped: {skip}")));
        Ok(platforms)
    }

    /// The driver whose library has this address.
    pub fn holding(address: usize) -> Option<&'static Self> {
        DRIVERS.iter().find(|driver| driver.image.contains(address))
    }

    /// Whether any driver's code is on this thread's stack.
    pub fn is_on_stack() -> bool {
        crate::sys::stack::find_caller(&|address| Self::holding(address).is_some()).is_some()
    }

    /// The driver that a table belongs to: the one that holds it or, for a table on the heap, its first functions.
    pub fn owning(table: usize) -> Option<&'static Self> {
        let slots =
            (0..SLOTS).map_while(|slot| crate::sys::memory::read_word(table + slot * size_of::<usize>()));
        Self::holding(table).or_else(|| slots.into_iter().find_map(Self::holding))
    }
}
