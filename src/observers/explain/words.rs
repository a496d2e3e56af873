//! How an explanation names constants, flags and lists.

use crate::api::{constant, constants::Group};
use itertools::Itertools;
use std::fmt::Display;

/// How many items of a list are shown.
const MAX_LISTED: usize = 12;

/// Begins an explanation that blames the driver.
pub const ALLOWED: &str = "the driver rejects what the specification allows";

pub fn name(value: impl Into<u64>) -> String {
    let value = value.into();
    constant(value).map_or_else(|| format!("{value:#x}"), |named| named.name.into())
}

fn single_bits(group: Group) -> impl Iterator<Item = (u64, &'static str)> {
    let members = group.members().iter().map(|(bit, name)| (*bit as u64, *name));
    members.filter(|(bit, _)| bit.is_power_of_two()).unique_by(|(bit, _)| *bit)
}

/// Those of `bits` that neither the specification nor a registered extension defines.
pub fn undefined_bits(group: Group, bits: u64) -> u64 {
    single_bits(group).fold(bits, |rest, (bit, _)| rest & !bit)
}

/// The names of the defined ones among `bits`.
pub fn flags(group: Group, bits: u64) -> String {
    listed(single_bits(group).filter(|(bit, _)| bits & bit != 0).map(|(_, name)| name))
}

/// As `a, b and c`, or `none`.
pub fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let mut shown = items.by_ref().take(MAX_LISTED).map(|item| item.to_string()).collect_vec();
    shown.extend(Some(items.count()).filter(|more| *more > 0).map(|more| format!("{more} more")));
    match shown.split_last() {
        None => "none".into(),
        Some((only, [])) => only.clone(),
        Some((last, others)) => format!("{} and {last}", others.join(", ")),
    }
}

/// As `1 kernel` or `2 kernels`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
