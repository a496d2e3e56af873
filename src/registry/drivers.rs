//! Loads the chosen drivers, and puts their platforms in order.

use crate::api::constants::*;
use crate::discovery::Candidate;
use crate::driver::{Driver, Opener, Platform};
use crate::log;
use crate::pattern::{self, Selection};
use crate::settings::{self, Setting};
use crate::sys::library::Isolation;
use crate::text::{self, shown};
use crate::verdict::{Skip, Verdict};
use itertools::Itertools;
use std::cmp::Reverse;
use std::ffi::OsString;

/// A platform, with what decides its place.
pub struct Ranked {
    pub platform: &'static Platform,
    /// The position of its term in `CLMUX_DRIVERS`.
    rank: usize,
    is_pinned: bool,
    file_name: OsString,
}

/// Says once which of a variable's terms name no driver.
fn report_unmatched<'a>(setting: &Setting, terms: impl Iterator<Item = &'a str>, candidates: &[Candidate]) {
    let unmatched =
        terms.filter(|term| !candidates.iter().any(|candidate| pattern::matches(term, &candidate.name)));
    let unmatched = text::list(unmatched.map(|term| format!("\"{}\"", shown(term))));
    if !unmatched.is_empty() {
        let usable = candidates.iter().filter(|candidate| candidate.skip.is_none());
        let names =
            Some(text::list(usable.map(|candidate| &candidate.name))).filter(|names| !names.is_empty());
        log::say(format_args!(
            "{}: no driver matches {unmatched}; the drivers here: {}",
            setting.name,
            names.as_deref().unwrap_or("none")
        ));
    }
}

fn isolations() -> Vec<(String, Isolation)> {
    let list = settings::CLMUX_ISOLATE.text().unwrap_or_default();
    let parse = |item: &str| {
        let (glob, mode) = item.rsplit_once(':').unwrap_or((item, "namespace"));
        match mode.trim().to_ascii_lowercase().as_str() {
            "namespace" => Some((glob.trim().into(), Isolation::Namespace)),
            "deep" => Some((glob.trim().into(), Isolation::Deep)),
            _ => {
                log::bad_value(&settings::CLMUX_ISOLATE, item);
                None
            }
        }
    };
    pattern::items(&list).filter_map(parse).collect()
}

pub fn load(candidates: Vec<Candidate>) -> (Vec<Verdict>, Vec<Ranked>) {
    let selection = Selection::parse(&settings::CLMUX_DRIVERS.text().unwrap_or_default());
    let isolations = isolations();
    report_unmatched(&settings::CLMUX_DRIVERS, selection.terms(), &candidates);
    report_unmatched(&settings::CLMUX_ISOLATE, isolations.iter().map(|(glob, _)| glob.as_str()), &candidates);

    // Loading follows the selection's order too: which of two drivers comes first can decide a clash.
    let rank = |candidate: &Candidate| selection.rank(|term| pattern::matches(term, &candidate.name));
    let candidates = candidates
        .into_iter()
        .sorted_by_cached_key(|candidate| rank(candidate).unwrap_or(usize::MAX))
        .collect_vec();

    let (mut verdicts, mut ranked, mut opener) = (Vec::new(), Vec::new(), Opener::default());
    for mut candidate in candidates {
        let rank = rank(&candidate);
        candidate.skip = candidate.skip.or(rank.is_none().then_some(Skip::Deselected));
        let isolation = isolations.iter().find(|(glob, _)| pattern::matches(glob, &candidate.name));
        verdicts.push(opener.load(
            candidate,
            isolation.map_or(Isolation::None, |found| found.1),
            |library, verdict| {
                let platforms =
                    Driver::new(&verdict.candidate.name, library)?.platforms(&mut verdict.remarks)?;
                let platforms: &'static [Platform] = crate::sys::published::keep(platforms);
                let (is_pinned, file_name) = (verdict.candidate.is_pinned, verdict.candidate.file_name());
                let rank = rank.unwrap_or_default();
                ranked.extend(platforms.iter().map(|platform| Ranked {
                    platform,
                    rank,
                    is_pinned,
                    file_name: file_name.into(),
                }));
                Ok(platforms.iter().map(|platform| platform.name.clone()).collect())
            },
        ));
    }
    (verdicts, ranked)
}

/// Sorts each run of platforms that neither `CLMUX_DRIVERS` nor `OCL_ICD_FILENAMES` has ordered. A
/// platform that has nothing to be compared with is not asked about its devices.
pub fn order(ranked: Vec<Ranked>) -> Vec<&'static Platform> {
    let is_wanted =
        !settings::OCL_ICD_PLATFORM_SORT.text().is_some_and(|sort| sort.eq_ignore_ascii_case("none"));
    let runs = ranked.chunk_by(|a, b| is_wanted && a.rank == b.rank && !a.is_pinned && !b.is_pinned);
    let sorted = runs.flat_map(|run| {
        let types = [CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_ALL];
        let counts = |entry: &Ranked| {
            (run.len() > 1).then(|| types.map(|device_type| entry.platform.count_devices(device_type)))
        };
        run.iter().sorted_by_cached_key(|entry| (Reverse(counts(entry)), &entry.file_name)).collect_vec()
    });
    sorted.map(|entry| entry.platform).collect()
}
