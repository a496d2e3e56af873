//! The machine: from manifests to drivers, and from those to the platforms and devices that programs see.

mod drivers;
mod order;
mod own_loader;
pub mod report;
mod selection;

pub use selection::Device;

use crate::api::Function;
use crate::discovery::{self, Folder};
use crate::driver::{DRIVERS, Driver, Platform};
use crate::settings;
use crate::sys::{self, audit::Audit, published::Published};
use crate::verdict::Verdict;
use itertools::Itertools;
use std::sync::OnceLock;

/// What programs see.
pub struct Machine {
    /// The listed platforms, in order.
    pub platforms: Vec<&'static Platform>,
    /// Their handles.
    pub handles: Vec<usize>,
    /// These and the ones that a selection hides.
    pub loaded: Vec<&'static Platform>,
    pub default: Option<&'static Platform>,
    /// With `CLMUX_DEVICES`, the devices that it keeps, in order.
    pub devices: Option<Vec<Device>>,
}

/// How it came about.
pub struct History {
    pub folders: Vec<Folder>,
    pub drivers: Vec<Verdict>,
    pub layers: Vec<Verdict>,
}

static MACHINE: Published<Machine> = Published::none();
/// Set as the last step of start-up.
pub static HISTORY: OnceLock<History> = OnceLock::new();

/// The machine as far as it is known. A driver that calls back while drivers load sees no platform.
#[inline]
pub fn machine() -> &'static Machine {
    static EMPTY: Machine = Machine {
        handles: Vec::new(),
        platforms: Vec::new(),
        loaded: Vec::new(),
        default: None,
        devices: None,
    };
    let machine = MACHINE.get().unwrap_or(&EMPTY);
    // A thread whose first call takes the fast path has passed no gate.
    sys::sanitizer::acquire(&MACHINE);
    machine
}

impl Machine {
    fn publish(
        platforms: Vec<&'static Platform>,
        loaded: &[&'static Platform],
        devices: Option<Vec<Device>>,
    ) {
        let handles = platforms.iter().map(|platform| platform.handle).collect();
        let position =
            settings::OCL_ICD_DEFAULT_PLATFORM.text().map_or(Some(0), |text| text.parse::<usize>().ok());
        let default = position.and_then(|position| platforms.get(position).copied());
        let machine =
            sys::published::keep(Self { platforms, loaded: loaded.to_vec(), handles, default, devices });
        sys::sanitizer::release(&MACHINE);
        MACHINE.set(Some(machine));
    }

    /// The function that takes all calls to `function`, if the one driver's objects have no table to route by.
    pub fn direct(&self, function: Function) -> Option<usize> {
        // The command asks the loader about itself through this one.
        let exports =
            self.default?.driver.exports.filter(|_| function != Function::clGetExtensionFunctionAddress)?;
        Some(exports[function.slot()])
    }

    #[inline]
    pub fn platform(&self, handle: usize) -> Option<&'static Platform> {
        self.platforms.iter().copied().find(|platform| platform.handle == handle)
    }
}

/// Loads the drivers and publishes the machine. The history has no layers yet.
pub fn load() -> History {
    for setting in settings::ALL.iter().filter(|_| tracing::enabled!(tracing::Level::DEBUG)) {
        if let Some(value) = setting.raw() {
            tracing::debug!("{}={}: {}", setting.name, crate::text::shown(&value), setting.help);
        }
    }
    let audit = Audit::greet();
    let (origin, own) = own_loader::find(audit.as_ref());
    let found =
        tracing::debug_span!("reading manifests").in_scope(|| discovery::drivers(&origin, sys::user_id()));
    for folder in &found.folders {
        let problem = folder.problem.as_ref().map(|problem| format!(": {problem}")).unwrap_or_default();
        tracing::debug!("searched {}{problem}", crate::text::shown(&folder.path));
    }
    let (mut drivers, mut ranked) = drivers::load(found.candidates, own.as_ref());
    // Nothing tells the objects of a driver without tables from another's, so it has to be the only one.
    if ranked.iter().any(|entry| entry.platform.driver.exports.is_some()) {
        ranked.retain(|entry| entry.platform.driver.exports.is_some());
    }
    let loaded =
        ranked.iter().map(|entry| entry.platform).unique_by(|platform| platform.handle).collect_vec();
    // Drivers call back while they count their devices, and under ocl-icd they then see every platform.
    Machine::publish(loaded.clone(), &loaded, None);
    let (platforms, devices) = selection::apply(order::sorted(ranked, own.as_ref()));
    Machine::publish(platforms, &loaded, devices);
    for verdict in drivers.iter_mut().filter(|verdict| verdict.outcome.is_ok()) {
        let driver = DRIVERS.iter().find(|driver| driver.name == verdict.candidate.name);
        verdict.time += driver.map(Driver::time_spent_counting).unwrap_or_default();
    }

    if machine().platforms.is_empty() {
        let folders = crate::text::list(found.folders.iter().map(|folder| crate::text::shown(&folder.path)));
        let folders = if folders.is_empty() { "none" } else { &folders };
        tracing::warn!(
            "no platform is available, so clGetPlatformIDs returns -1001; folders searched: {folders}"
        );
    } else if machine().default.is_none() {
        let setting = &settings::OCL_ICD_DEFAULT_PLATFORM;
        tracing::warn!("{} names no platform; valid: 0 to {}", setting.name, machine().platforms.len() - 1);
    }
    History { folders: found.folders, drivers, layers: Vec::new() }
}
