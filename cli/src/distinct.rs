use std::{collections::HashSet, hash::Hash};

/// The items without their repetitions, in the order in which each first came.
pub fn distinct<T: Clone + Eq + Hash>(all: impl Iterator<Item = T>) -> Vec<T> {
    let mut seen = HashSet::new();
    all.filter(|item| seen.insert(item.clone())).collect()
}
