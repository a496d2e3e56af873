//! The specification's error lists, as rules.
//!
//! A rule speaks only if the call has one of its statuses, and it has made sure that its condition is broken. The first
//! that speaks is the explanation, so a rule may rely on those before it in its table.

mod arguments;
mod buffers;
mod devices;
mod events;
mod features;
mod images;
mod inputs;
mod launches;
mod programs;
mod queries;
mod queues;
mod regions;
mod storage;
mod svm;
mod transfers;

use super::failure::Failure;
use crate::api::{Arguments, Function};

/// What every file of rules uses.
mod prelude {
    pub(super) use super::super::failure::{Failure, Item, Version};
    pub(super) use super::super::words::*;
    pub(super) use super::{CORE, Rule};
    pub(super) use crate::api::{Arguments, Function, Function::*, Object, Param, constants::*};
    pub(super) use crate::text::Shown;
}

/// Some functions, the statuses that one broken condition gives there, and the test of that condition.
struct Rule(&'static [Function], &'static [i32], fn(&Failure) -> Option<String>);

/// Stands for every exported function.
const CORE: &[Function] = &[];

const AREAS: [&[Rule]; 15] = [
    inputs::RULES,
    features::RULES,
    queries::RULES,
    devices::RULES,
    queues::RULES,
    buffers::RULES,
    images::RULES,
    transfers::RULES,
    regions::RULES,
    programs::RULES,
    arguments::RULES,
    launches::RULES,
    events::RULES,
    svm::RULES,
    storage::RULES,
];

pub fn explain(failure: &Failure) -> Option<String> {
    let function = failure.function();
    let applies = |Rule(functions, statuses, _): &&Rule| {
        let is_meant =
            if *functions == CORE { function.row().export.is_some() } else { functions.contains(&function) };
        is_meant && statuses.contains(&failure.status())
    };
    inputs::bad_handle(failure)
        .or_else(|| AREAS.into_iter().flatten().filter(applies).find_map(|rule| rule.2(failure)))
}
