//! The objects that the program still holds when it ends.

use crate::log;
use crate::observe::objects::TABLE;
use crate::observe::record::{COUNTED, INHERITED, Record};
use crate::text::Shown;
use itertools::Itertools;
use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;

struct Group {
    first: &'static Record,
    count: u64,
    bytes: u64,
}

/// Prints a line for each type, driver and origin, and gives the number of objects.
pub fn report() -> u64 {
    let mut groups = HashMap::new();
    let Some(table) = TABLE.lock() else { return 0 };
    for record in table
        .records()
        .filter(|record| record.has(COUNTED) && !record.has(INHERITED) && record.references() > 0)
    {
        let origin = record.origin.get().map_or(&b"an unknown call"[..], |origin| origin.bytes());
        let group = groups
            .entry((record.object(), record.noun(), record.driver_name(), origin))
            .or_insert(Group { first: record, count: 0, bytes: 0 });
        group.first = std::cmp::min_by_key(group.first, record, |record| record.serial.load(Relaxed));
        group.count += 1;
        group.bytes = group.bytes.saturating_add(record.size.load(Relaxed));
    }
    drop(table);
    for ((_, noun, driver, origin), Group { first, count, bytes }) in
        groups.iter().sorted_by_cached_key(|(key, _)| *key).collect_vec()
    {
        let what = if *count == 1 { first.to_string() } else { format!("{count} {noun}s, from {first} on") };
        let size = if *bytes == 0 { String::new() } else { format!(", {bytes} bytes") };
        log::say(format_args!("check: leaked {what}{size} (driver {driver}, made by {})", Shown(origin)));
    }
    groups.values().map(|group| group.count).sum()
}
