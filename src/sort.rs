//! One sort for the whole library. `std` compiles its own anew, at about 10 KB, for each type and key.

use std::cmp::Ordering;

#[inline(never)]
fn order(count: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut positions: Vec<usize> = (0..count).collect();
    positions.sort_unstable_by(|a, b| compare(*a, *b).then(a.cmp(b)));
    positions
}

/// The items by their keys. Equal ones keep their order, and each key is worked out once.
pub fn by_key<T, K: Ord>(items: impl IntoIterator<Item = T>, key: impl Fn(&T) -> K) -> Vec<T> {
    let mut keyed: Vec<(K, Option<T>)> = items.into_iter().map(|item| (key(&item), Some(item))).collect();
    let positions = order(keyed.len(), &|a, b| keyed[a].0.cmp(&keyed[b].0));
    positions.into_iter().filter_map(|position| keyed[position].1.take()).collect()
}
