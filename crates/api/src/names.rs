//! From numbers to names, and back.

use super::constants::{GROUPS, Group, NAMED, STATUSES};
use super::{Named, Shape};
use std::fmt;

fn find(table: &[(i64, &'static str)], value: i64) -> Option<&'static str> {
    table.binary_search_by_key(&value, |entry| entry.0).ok().map(|at| table[at].1)
}

pub fn status_name(status: i32) -> Option<&'static str> {
    if status == 0 { Some("CL_SUCCESS") } else { find(STATUSES, status.into()) }
}

/// The status with this name, in any letter case.
pub fn status_named(name: &str) -> Option<i32> {
    STATUSES.iter().find(|entry| entry.1.eq_ignore_ascii_case(name)).map(|entry| entry.0 as i32)
}

pub fn constant(value: u64) -> Option<&'static Named> {
    NAMED.binary_search_by_key(&value, |named| named.value.into()).ok().map(|at| &NAMED[at])
}

#[inline]
pub fn shape_of(value: u64) -> Shape {
    constant(value).map_or(Shape::Unknown, |named| named.shape)
}

impl Group {
    pub fn members(self) -> &'static [(i64, &'static str)] {
        GROUPS[self as usize]
    }

    pub fn name_of(self, value: i64) -> Option<&'static str> {
        find(self.members(), value)
    }
}

/// Shows a status as `CL_INVALID_VALUE (-30)`, or as its number alone.
pub struct StatusText(pub i32);

impl fmt::Display for StatusText {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match status_name(self.0) {
            Some(name) => write!(out, "{name} ({})", self.0),
            None => write!(out, "status {}", self.0),
        }
    }
}
