//! Opens one driver and probes its platforms.

mod opener;
mod platform;
pub mod table;

pub use opener::Opener;
pub use platform::Platform;

use crate::api::{Function, SLOTS, constants::*, query};
use crate::sys::image::Image;
use crate::sys::library::Library;
use crate::sys::published::{Chain, Published};
use crate::verdict::Skip;
use std::ffi::{CStr, c_char};
use std::sync::atomic::AtomicUsize;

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
    look_up: unsafe extern "C-unwind" fn(*const c_char) -> usize,
    /// By slot, the driver's own function where its table holds a loader's.
    repairs: [AtomicUsize; SLOTS],
}

/// Every driver that has been called. Unlike the list of platforms, it is complete during start-up.
pub static DRIVERS: Chain<Driver> = Chain::new();

/// Whether `library` is another ICD loader. Calling one would start it, and it would load every driver again.
fn is_loader(library: Library) -> bool {
    library.soname().is_some_and(|soname| soname.starts_with(b"libOpenCL"))
        && library.has_version(c"clGetPlatformIDs", c"OPENCL_1.0")
        && library.symbol("clIcdGetPlatformIDsKHR").is_none()
}

impl Driver {
    pub fn new(name: &str, library: Library) -> Result<&'static Self, Skip> {
        const LOOK_UP: &str = "clGetExtensionFunctionAddress";
        let image = Image::holding(library.address()).unwrap_or_default();
        if is_loader(library) || image.contains(is_loader as *const () as usize) {
            return Err(Skip::Loader);
        }
        let look_up = library.symbol(LOOK_UP).ok_or(Skip::Lacks(LOOK_UP))?;
        // SAFETY: the specification gives the function of this name this signature.
        let look_up = unsafe {
            std::mem::transmute::<usize, unsafe extern "C-unwind" fn(*const c_char) -> usize>(look_up)
        };
        let repairs = [const { AtomicUsize::new(0) }; SLOTS];
        Ok(DRIVERS.push(Self { name: name.into(), image, library, look_up, repairs }))
    }

    /// What the driver's `clGetExtensionFunctionAddress` answers.
    #[inline]
    pub fn extension(&self, name: &CStr) -> usize {
        // SAFETY: the name is a C string.
        unsafe { (self.look_up)(name.as_ptr()) }
    }

    /// One of the functions that a driver has for the loader. Some hand them out, and some export them.
    fn entry_point(&self, name: &'static CStr) -> Result<usize, Skip> {
        let text = name.to_str().unwrap_or_default();
        let handed_out = Some(self.extension(name))
            .filter(|address| *address != 0 && !crate::sys::image::is_ours(*address));
        handed_out.or_else(|| self.library.symbol(text)).ok_or(Skip::Lacks(text))
    }

    /// The driver's usable platforms. Each of the others adds a remark, unless none is usable.
    pub fn platforms(&'static self, remarks: &mut Vec<String>) -> Result<Vec<Platform>, Skip> {
        let list = self.entry_point(c"clIcdGetPlatformIDsKHR")?;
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
        crate::sys::image::find_caller(&|address| Self::holding(address).is_some()).is_some()
    }

    /// The driver that a table belongs to: the one that holds it or, for a table on the heap, its first functions.
    pub fn owning(table: usize) -> Option<&'static Self> {
        let slots =
            (0..SLOTS).map_while(|slot| crate::sys::memory::read_word(table + slot * size_of::<usize>()));
        Self::holding(table).or_else(|| slots.into_iter().find_map(Self::holding))
    }
}
