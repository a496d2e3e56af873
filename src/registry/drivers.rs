//! Loads the chosen drivers.

use super::order::Ranked;
use super::own_loader::{Family, OwnLoader, Place};
use crate::discovery::{Candidate, Source};
use crate::driver::{Driver, Opener, Platform};
use crate::log;
use crate::pattern::{self, Selection};
use crate::settings::{self, Setting};
use crate::sys::library::{CAN_ISOLATE, Isolation};
use crate::text::{self, shown};
use crate::verdict::{Skip, Verdict};
use itertools::Itertools;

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
    if !CAN_ISOLATE && !list.is_empty() {
        log::say(format_args!(
            "ignoring \"{}\" in CLMUX_ISOLATE, which needs glibc",
            crate::text::shown(&list)
        ));
        return Vec::new();
    }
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

pub fn load(candidates: Vec<Candidate>, own: Option<&OwnLoader>) -> (Vec<Verdict>, Vec<Ranked>) {
    let selection = Selection::parse(&settings::CLMUX_DRIVERS.text().unwrap_or_default());
    let isolations = isolations();
    report_unmatched(&settings::CLMUX_DRIVERS, selection.terms(), &candidates);
    report_unmatched(&settings::CLMUX_ISOLATE, isolations.iter().map(|(glob, _)| glob.as_str()), &candidates);

    // Loading follows the order too: which of two drivers comes first can decide a clash.
    let rank = |candidate: &Candidate| selection.rank(|term| pattern::matches(term, &candidate.name));
    let places = own.map_or(vec![Place::Added; candidates.len()], |own| own.places(&candidates));
    let queue = candidates.into_iter().zip(places).sorted_by_cached_key(|(candidate, place)| {
        (rank(candidate).unwrap_or(usize::MAX), (!candidate.is_pinned).then_some(*place))
    });

    let (mut verdicts, mut ranked, mut opener) = (Vec::new(), Vec::<Ranked>::new(), Opener::default());
    for (mut candidate, place) in queue {
        let rank = rank(&candidate);
        candidate.skip = candidate.skip.or(rank.is_none().then_some(Skip::Deselected));
        own.inspect(|own| own.resolve(&mut candidate));
        let isolation = isolations.iter().find(|(glob, _)| pattern::matches(glob, &candidate.name));
        let mut platforms: &'static [Platform] = &[];
        let verdict =
            opener.load(candidate, isolation.map_or(Isolation::None, |found| found.1), |library, verdict| {
                let is_programs_own = matches!(verdict.candidate.source, Source::Program);
                let driver = Driver::new(&verdict.candidate.name, library, is_programs_own)?;
                platforms = crate::sys::published::keep(driver.platforms(&mut verdict.remarks)?);
                Ok(platforms.iter().map(|platform| platform.name.clone()).collect())
            });
        let is_listed = matches!(place, Place::Listed(_)) && !verdict.candidate.is_pinned;
        ranked.extend(platforms.iter().map(|platform| Ranked {
            platform,
            rank: rank.unwrap_or_default(),
            is_pinned: verdict.candidate.is_pinned,
            is_extra: (place == Place::Missed && !verdict.candidate.is_pinned)
                || (is_listed && own.is_some_and(|own| !own.accepts(platform))),
            file_name: verdict.candidate.file_name().into(),
        }));
        // ocl-icd lists a library once for each manifest, and programs pick a platform by its position.
        if let Err(Skip::Duplicate(first)) = &verdict.outcome
            && is_listed
            && own.is_some_and(|own| own.family == Family::OclIcd)
        {
            let again =
                ranked.iter().filter(|entry| entry.platform.driver.name == *first && !entry.is_pinned);
            ranked.extend(again.unique_by(|entry| entry.platform.handle).cloned().collect_vec());
        }
        verdicts.push(verdict);
    }
    (verdicts, ranked)
}
