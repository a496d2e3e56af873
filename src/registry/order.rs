//! Puts the platforms in order.

use super::own_loader::{Family, OwnLoader};
use crate::api::constants::*;
use crate::driver::Platform;
use crate::settings;
use itertools::Itertools;
use std::cmp::Reverse;
use std::ffi::OsString;

/// A platform, with what decides its position.
#[derive(Clone)]
pub struct Ranked {
    pub platform: &'static Platform,
    /// The position of its term in `CLMUX_DRIVERS`.
    pub rank: usize,
    pub is_pinned: bool,
    /// Whether only clmux accepts it, and the program's own loader does not.
    pub is_extra: bool,
    pub file_name: OsString,
}

/// Sorts each run of platforms that neither `CLMUX_DRIVERS` nor `OCL_ICD_FILENAMES` has ordered. A
/// platform that has nothing to be compared with is not asked about its devices.
pub fn sorted(ranked: Vec<Ranked>, own: Option<&OwnLoader>) -> Vec<&'static Platform> {
    let by_devices = match settings::OCL_ICD_PLATFORM_SORT.text() {
        Some(sort) => !sort.eq_ignore_ascii_case("none"),
        // On Windows, the order in which drivers are found follows the user's choice of a GPU.
        None => own.map_or(cfg!(not(windows)), |own| own.family == Family::OclIcd),
    };
    let ranked = ranked.into_iter().sorted_by_key(|entry| (entry.rank, entry.is_extra)).collect_vec();
    let is_free = |entry: &Ranked| by_devices && !entry.is_pinned && !entry.is_extra;
    let runs = ranked.chunk_by(|a, b| a.rank == b.rank && is_free(a) && is_free(b));
    let sorted = runs.flat_map(|run| {
        let types = [CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_ALL];
        let counts = |platform: &Platform| {
            platform.driver.counting(|| types.map(|device_type| platform.count_devices(device_type)))
        };
        // With one entry, this works out no key.
        run.iter().sorted_by_cached_key(|entry| {
            (Reverse(counts(entry.platform)), own.is_none().then_some(&entry.file_name))
        })
    });
    sorted.map(|entry| entry.platform).collect()
}
