//! This thread's callers, and the files that they are in.

pub use super::os::stack::*;
use std::ops::ControlFlow;

/// The innermost return address that `wanted` accepts.
pub fn find_caller(wanted: &dyn Fn(usize) -> bool) -> Option<usize> {
    let mut found = None;
    walk(&mut |address, _| {
        found = Some(address).filter(|address| wanted(*address));
        if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    found
}
