//! Takes a call from below the observers to its driver: through the layers, then the fast path or the router.

#[macro_use]
pub mod fast;

mod by_hand;
mod contexts;
pub mod entries;
mod layers;
mod look_up;
pub mod router;
mod selected;

use crate::api::{EXPORTS, Function, SLOTS};
use crate::discovery::Candidate;
use crate::driver::table;
use crate::registry::machine;
use crate::verdict::Verdict;
use std::sync::atomic::{AtomicUsize, Ordering::*};

pub use layers::end as end_layers;

static BELOW: [AtomicUsize; EXPORTS] = [const { AtomicUsize::new(0) }; EXPORTS];

/// Where a call goes once the observers have seen it: the top layer, or the inner entry.
#[inline]
pub fn below(function: Function) -> usize {
    BELOW[function as usize].load(Acquire)
}

fn point_below_at(table: &[usize; SLOTS]) {
    Function::exported().for_each(|function| BELOW[function as usize].store(table[function.slot()], Release));
}

/// Makes the routes usable, before the first call takes one.
pub fn prepare() {
    fast::cache::prepare();
    point_below_at(table::of(entries::inner_of));
}

/// Stacks the layers on the router, once the machine is known.
pub fn connect(layers: Vec<Candidate>) -> Vec<Verdict> {
    machine().default.inspect(|platform| router::warm(platform));
    selected::prepare();
    let base = table::of(|function| {
        selected::entry_of(function).or(machine().direct(function)).unwrap_or(entries::inner_of(function))
    });
    let (top, verdicts) = layers::stack(base, layers);
    point_below_at(top);
    verdicts
}
