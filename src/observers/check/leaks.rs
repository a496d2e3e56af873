//! The objects, allocations and mappings that the program still holds when it ends.

use super::{handles, report};
use crate::api::Object;
use crate::driver::Platform;
use crate::observe::model::{self, Origin, Source, State, memory};
use crate::observe::pipeline;
use crate::sys::fork;
use crate::text::shown;
use std::collections::BTreeMap;

/// The order in which leaks are listed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    Object(Object),
    Allocation,
    Mapping,
}

#[derive(Clone, Copy)]
struct Leak {
    class: Class,
    noun: &'static str,
    platform: &'static Platform,
    origin: Option<Origin>,
    count: u64,
    bytes: u64,
}

/// What a group's members share: their class, noun, driver and origin.
type Key = (Class, &'static str, &'static str, Option<Origin>);

/// Each with the number and the name of its first member.
#[derive(Default)]
struct Groups(BTreeMap<Key, (Leak, u64, String)>);

impl Groups {
    fn add(&mut self, leak: Leak, number: u64, name: impl FnOnce() -> String) {
        let key = (leak.class, leak.noun, leak.platform.driver.name.as_str(), leak.origin);
        let (sum, first, first_name) =
            self.0.entry(key).or_insert((Leak { count: 0, bytes: 0, ..leak }, u64::MAX, String::new()));
        (sum.count, sum.bytes) = (sum.count + leak.count, sum.bytes.saturating_add(leak.bytes));
        if number < *first {
            (*first, *first_name) = (number, name());
        }
    }

    fn gather() -> Self {
        let mut groups = Self::default();
        model::all(|entry| {
            let known = entry.known;
            if known.source == Source::Made && entry.references > 0 && entry.generation == fork::generation()
            {
                let (class, noun) = (Class::Object(known.object()), known.id.noun().text());
                let bytes = if let State::Memory { size, .. } = entry.state { size } else { 0 };
                let leak =
                    Leak { class, noun, platform: known.platform, origin: entry.origin, count: 1, bytes };
                groups.add(leak, known.id.number(), || known.name().to_string());
            }
        });
        for left in memory::allocations().iter().filter(|left| left.generation == fork::generation()) {
            let (platform, origin, bytes) = (left.platform, left.origin, left.size as u64);
            let leak =
                Leak { class: Class::Allocation, noun: "allocation", platform, origin, count: 1, bytes };
            groups.add(leak, left.number, || left.to_string());
        }
        for (memory::Mapping { object, platform, origin, .. }, count) in memory::open_mappings() {
            let leak = Leak { class: Class::Mapping, noun: "mapping", platform, origin, count, bytes: 0 };
            object.inspect(|object| groups.add(leak, object.number(), || object.to_string()));
        }
        groups
    }

    /// Joins those whose stacks differ only beyond what is shown.
    fn joined(self) -> Self {
        let (mut joined, mut origins) = (Self::default(), BTreeMap::new());
        for (mut leak, number, name) in self.0.into_values() {
            leak.origin = leak
                .origin
                .map(|origin| *origins.entry((origin.function, origin.stack.callers())).or_insert(origin));
            joined.add(leak, number, || name);
        }
        joined
    }
}

/// Prints a line for each type, driver and stack, and gives the number of leaks.
pub fn report() -> u64 {
    let groups = Groups::gather();
    if groups.0.is_empty() || pipeline::has_stopped() {
        return 0;
    }
    // They may have been released unseen.
    let is_certain = !handles::has_second_loader();
    let mut total = 0;
    for (Leak { class, noun, platform, origin, count, bytes }, _, first) in groups.joined().0.into_values() {
        let what = match (class, count) {
            (Class::Mapping, 1) => format!("a mapping of {first}, never unmapped"),
            (Class::Mapping, _) => format!("{count} mappings, from that of {first} on, never unmapped"),
            (_, 1) => first,
            _ => format!("{count} {noun}s, from {first} on"),
        };
        let size = if bytes == 0 { String::new() } else { format!(", {bytes} bytes") };
        let (origin, callers) =
            origin.map(|origin| (format!(", {origin}"), origin.stack.outer_callers())).unwrap_or_default();
        let verb = if is_certain {
            "leaked"
        } else {
            "warning: unless the process's other loader released it, left"
        };
        let driver = shown(&platform.driver.name);
        report::say(Some(platform), &format!("{verb} {what}{size} (driver {driver}{origin}){callers}"));
        total += if is_certain { count } else { 0 };
    }
    total
}
