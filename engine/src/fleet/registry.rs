use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;

/// Values filed under keys, each for as long as its registration lives.
pub struct Registry<T>(Arc<Mutex<Entries<T>>>);

struct Entries<T> {
    values: BTreeMap<(String, u64), T>,
    next: u64,
}

#[must_use]
#[doc(hidden)]
pub struct Registration<T> {
    entries: Arc<Mutex<Entries<T>>>,
    slot: (String, u64),
}

impl<T> Default for Registry<T> {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Entries { values: BTreeMap::new(), next: 0 })))
    }
}

impl<T> Registry<T> {
    pub fn register(&self, key: String, value: T) -> Registration<T> {
        let mut entries = self.0.lock();
        entries.next += 1;
        let slot = (key, entries.next);
        entries.values.insert(slot.clone(), value);
        Registration { entries: self.0.clone(), slot }
    }

    /// The first thing that `pick` finds among the values under a key.
    pub fn is_empty(&self) -> bool {
        self.0.lock().values.is_empty()
    }

    pub fn find<U>(&self, key: &str, mut pick: impl FnMut(&T) -> Option<U>) -> Option<U> {
        let mut found = None;
        self.visit(Some(key), |value| found = found.take().or_else(|| pick(value)));
        found
    }

    /// Visits the values under a key, or all of them.
    pub fn visit(&self, key: Option<&str>, visit: impl FnMut(&T)) {
        let entries = self.0.lock();
        match key {
            Some(key) => entries
                .values
                .range((key.to_owned(), 0)..=(key.to_owned(), u64::MAX))
                .map(|(_, value)| value)
                .for_each(visit),
            None => entries.values.values().for_each(visit),
        }
    }
}

impl<T> Drop for Registration<T> {
    fn drop(&mut self) {
        self.entries.lock().values.remove(&self.slot);
    }
}

impl<T> std::fmt::Debug for Registration<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Registration").finish_non_exhaustive()
    }
}
