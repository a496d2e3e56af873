//! The objects that the program still holds when it ends.

use super::{handles, report};
use crate::observe::model::{self, Known, Source, State};
use crate::observe::pipeline;
use crate::sys::fork;
use crate::text::shown;
use std::collections::BTreeMap;

struct Group {
    first: Known,
    count: u64,
    bytes: u64,
}

/// Prints a line for each type, driver and origin, and gives the number of objects.
pub fn report() -> u64 {
    let mut groups = BTreeMap::new();
    model::all(|entry| {
        let known = entry.known;
        if known.source == Source::Made && entry.references > 0 && entry.generation == fork::generation() {
            let key = (known.object(), known.id.noun(), &known.platform.driver.name, entry.origin);
            let group = groups.entry(key).or_insert(Group { first: known, count: 0, bytes: 0 });
            group.first = std::cmp::min_by_key(group.first, known, |known| known.id);
            group.count += 1;
            group.bytes =
                group.bytes.saturating_add(if let State::Memory { size } = entry.state { size } else { 0 });
        }
    });
    if groups.is_empty() || pipeline::has_stopped() {
        return 0;
    }
    // They may have been released unseen.
    let is_certain = !handles::has_second_loader();
    for ((_, noun, driver, origin), Group { first, count, bytes }) in &groups {
        let what = if *count == 1 {
            first.name().to_string()
        } else {
            format!("{count} {}s, from {} on", noun.text(), first.name())
        };
        let size = if *bytes == 0 { String::new() } else { format!(", {bytes} bytes") };
        let origin = origin.map(|origin| format!(", {origin}")).unwrap_or_default();
        let verb = if is_certain {
            "leaked"
        } else {
            "warning: unless the process's other loader released it, left"
        };
        report::say(Some(first.platform), &format!("{verb} {what}{size} (driver {}{origin})", shown(driver)));
    }
    groups.values().filter(|_| is_certain).map(|group| group.count).sum()
}
