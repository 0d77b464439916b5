use std::{collections::HashSet, hash::Hash};

/// The first of each, in their order.
pub fn distinct<T: Clone + Eq + Hash>(all: impl Iterator<Item = T>) -> Vec<T> {
    let mut seen = HashSet::new();
    all.filter(|item| seen.insert(item.clone())).collect()
}
