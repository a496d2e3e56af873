//! Start-up, which runs one way: settings, manifests, drivers, platforms, layers. Then nothing changes.

mod drivers;
pub mod report;
mod selection;

pub use selection::Device;

use crate::discovery::{self, Folder};
use crate::driver::{Driver, Platform};
use crate::os::{self, gate::Gate, published::Published};
use crate::verdict::Verdict;
use crate::{dispatch, log, observe, settings};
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
    /// Whether the order and the selection are settled.
    pub is_final: bool,
}

/// How it came about.
struct History {
    folders: Vec<Folder>,
    drivers: Vec<Verdict>,
    layers: Vec<Verdict>,
}

static CONFIGURED: Gate = Gate::new();
static STARTED: Gate = Gate::new();
static MACHINE: Published<Machine> = Published::none();
static HISTORY: OnceLock<History> = OnceLock::new();

/// The machine as far as it is known. A driver that calls back while drivers load sees no platform.
#[inline]
pub fn machine() -> &'static Machine {
    let machine = plain_machine();
    // A thread whose first call takes the fast path has passed no gate.
    os::sanitizer::acquire(&MACHINE);
    machine
}

/// The same, for a reader that hands no part of it to libc, and so is not seen by a sanitizer.
#[inline(always)]
pub fn plain_machine() -> &'static Machine {
    static EMPTY: Machine = Machine {
        is_final: false,
        handles: Vec::new(),
        platforms: Vec::new(),
        loaded: Vec::new(),
        default: None,
        devices: None,
    };
    MACHINE.get().unwrap_or(&EMPTY)
}

impl Machine {
    fn publish(
        platforms: Vec<&'static Platform>,
        loaded: &[&'static Platform],
        devices: Option<Vec<Device>>,
        is_final: bool,
    ) {
        let handles = platforms.iter().map(|platform| platform.handle).collect();
        let position =
            settings::OCL_ICD_DEFAULT_PLATFORM.text().map_or(Some(0), |text| text.parse::<usize>().ok());
        let default = position.and_then(|position| platforms.get(position).copied());
        let machine = os::published::keep(Self {
            platforms,
            loaded: loaded.to_vec(),
            handles,
            default,
            devices,
            is_final,
        });
        os::sanitizer::release(&MACHINE);
        MACHINE.set(Some(machine));
    }

    #[inline]
    pub fn platform(&self, handle: usize) -> Option<&'static Platform> {
        self.platforms.iter().copied().find(|platform| platform.handle == handle)
    }
}

/// Reads the settings of the log and the observers. It runs no foreign code, so any call may wait for it.
#[inline]
pub fn configure() {
    let work = || {
        std::panic::set_hook(Box::new(|panic| {
            tracing::error!("internal fault: {}", crate::text::shown(&panic.to_string()))
        }));
        dispatch::prepare_tables();
        log::start();
        observe::start();
    };
    CONFIGURED.pass(work, || false);
}

fn load() {
    for setting in settings::ALL.iter().filter(|_| tracing::enabled!(tracing::Level::DEBUG)) {
        if let Some(value) = setting.raw() {
            tracing::debug!("{}={}: {}", setting.name, crate::text::shown(&value), setting.help);
        }
    }
    let found = discovery::drivers(os::user_id());
    for folder in &found.folders {
        let problem = folder.problem.as_ref().map(|problem| format!(": {problem}")).unwrap_or_default();
        tracing::debug!("searched {}{problem}", crate::text::shown(&folder.path));
    }
    let (drivers, ranked) = drivers::load(found.candidates);
    let loaded: Vec<_> = ranked.iter().map(|entry| entry.platform).collect();
    // Drivers call back while they count their devices, and under ocl-icd they then see every platform.
    Machine::publish(loaded.clone(), &loaded, None, false);
    let (platforms, devices) = selection::apply(drivers::order(ranked));
    Machine::publish(platforms, &loaded, devices, true);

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
    observe::drivers_are_known(&drivers);
    let layers = dispatch::connect(discovery::layers().candidates);
    let _ = HISTORY.set(History { folders: found.folders, drivers, layers });
}

/// Loads the drivers and the layers, once.
#[inline]
pub fn start() {
    // A driver may wait for a thread of its own that asks for the platforms.
    STARTED.pass(load, Driver::is_on_stack);
}

#[inline(always)]
pub fn is_done() -> bool {
    STARTED.is_done()
}
