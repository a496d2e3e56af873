//! `CLMUX_DEVICES`: which devices a program sees, and in which order.

use crate::api::constants::*;
use crate::driver::Platform;
use crate::pattern::{self, Selection};
use crate::text::{self, shown};
use crate::{log, settings};
use itertools::Itertools;

pub struct Device {
    pub handle: usize,
    pub platform: &'static Platform,
    pub device_type: u64,
    /// Whether the driver lists it under `CL_DEVICE_TYPE_ALL`. Custom devices need not be.
    pub is_in_all: bool,
    name: String,
    /// Its position among all of its driver's devices.
    pub(super) index: usize,
}

impl Device {
    /// Whether a term without a driver fits.
    fn is(&self, term: &str) -> bool {
        let device_type = match term.to_ascii_lowercase().as_str() {
            "cpu" => CL_DEVICE_TYPE_CPU,
            "gpu" => CL_DEVICE_TYPE_GPU,
            "accelerator" => CL_DEVICE_TYPE_ACCELERATOR,
            "custom" => CL_DEVICE_TYPE_CUSTOM,
            _ => return pattern::matches(term, &self.name),
        };
        self.device_type & device_type != 0
    }

    /// A device's name may have colons of its own, as in `gfx90a:xnack-`, so both readings are tried.
    fn fits(&self, term: &str) -> bool {
        let by_driver = term.split_once(':').is_some_and(|(driver, rest)| {
            let fits_rest =
                rest.trim().parse().map_or_else(|_| self.is(rest.trim()), |index: usize| index == self.index);
            pattern::matches(driver.trim(), &self.platform.driver.name) && fits_rest
        });
        by_driver || self.is(term)
    }
}

pub(super) fn all_devices(platforms: &[&'static Platform]) -> Vec<Device> {
    let mut devices = Vec::<Device>::new();
    // A driver's platforms lie in one array, in the driver's order, which is the order that indexes follow.
    for platform in platforms
        .iter()
        .copied()
        .unique_by(|platform| platform.handle)
        .sorted_unstable_by_key(|platform| std::ptr::from_ref(*platform))
    {
        let [listed, custom] = platform
            .driver
            .counting(|| [CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CUSTOM].map(|types| platform.devices(types)));
        let custom = custom.into_iter().filter(|device| !listed.contains(device));
        for handle in listed.iter().copied().chain(custom) {
            let (name, device_type) = platform.describe(handle);
            let index = devices
                .last()
                .filter(|last| std::ptr::eq(last.platform.driver, platform.driver))
                .map_or(0, |last| last.index + 1);
            let name = String::from_utf8_lossy(&name).trim().into();
            devices.push(Device {
                handle,
                platform,
                device_type,
                is_in_all: listed.contains(&handle),
                name,
                index,
            });
        }
    }
    devices
        .into_iter()
        .sorted_by_cached_key(|device| {
            platforms.iter().position(|platform| platform.handle == device.platform.handle)
        })
        .collect_vec()
}

/// The platforms that are left, and the devices if there is a selection.
pub fn apply(platforms: Vec<&'static Platform>) -> (Vec<&'static Platform>, Option<Vec<Device>>) {
    let selection = Selection::parse(&settings::CLMUX_DEVICES.text().unwrap_or_default());
    if selection.is_empty() {
        return (platforms, None);
    }
    let mut devices = all_devices(&platforms);
    let rank = |device: &Device| selection.rank(|term| device.fits(term));

    let unmatched = selection.terms().filter(|term| !devices.iter().any(|device| device.fits(term)));
    let unmatched = text::list(unmatched.map(|term| format!("\"{}\"", shown(term))));
    if !unmatched.is_empty() || devices.iter().all(|device| rank(device).is_none()) {
        let label = |device: &Device| {
            format!("{}:{} \"{}\"", device.platform.driver.name, device.index, shown(&device.name))
        };
        let existing = if devices.is_empty() { "none".into() } else { text::list(devices.iter().map(label)) };
        let problem = if unmatched.is_empty() { "is left".into() } else { format!("matches {unmatched}") };
        log::say(format_args!(
            "{}: no device {problem}; the devices here: {existing}",
            settings::CLMUX_DEVICES.name
        ));
    }

    devices.retain(|device| rank(device).is_some());
    let devices = devices.into_iter().sorted_by_cached_key(rank).collect_vec();
    let mut left = Vec::<&Platform>::new();
    for device in &devices {
        if !left.iter().any(|platform| platform.handle == device.platform.handle) {
            left.push(device.platform);
        }
    }
    (left, Some(devices))
}
