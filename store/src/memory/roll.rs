//! The memory store's keys, in places that a cursor can point to.
//!
//! A hash map cannot go on from where it stopped, and a sorted one would slow every read and write.
//! Here a key keeps one place for the life of its record, so only creation and removal touch it.

use std::sync::Arc;

use crate::{Keys, StoreError, keys::PAGE};

/// A page looks at no more places than this, since the store is locked meanwhile.
const MOST_PLACES: usize = 4096;

#[derive(Default)]
pub struct Roll {
    places: Vec<Option<Arc<str>>>,
    vacant: Vec<usize>,
}

impl Roll {
    /// Returns the key's place.
    pub fn enter(&mut self, key: Arc<str>) -> usize {
        let place = self.vacant.pop().unwrap_or_else(|| {
            self.places.push(None);
            self.places.len() - 1
        });
        self.places[place] = Some(key);
        place
    }

    pub fn vacate(&mut self, place: usize) {
        self.places[place] = None;
        self.vacant.push(place);
    }

    /// Frees the places after the last key. No key moves, since a listing may be under way.
    pub fn shrink_to_fit(&mut self) {
        let len = self.places.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        self.places.truncate(len);
        self.places.shrink_to_fit();
        self.vacant.retain(|place| *place < len);
        self.vacant.shrink_to_fit();
    }

    /// The cursor is the number of places still to be looked at. A listing goes from the last place to the first, so it
    /// ends however fast the store grows.
    pub fn page(&self, prefix: &str, cursor: Option<&str>) -> Result<Keys, StoreError> {
        let left = cursor.map_or(Ok(usize::MAX), str::parse).map_err(|_| StoreError::bad_cursor())?;
        let mut left = left.min(self.places.len());
        let (stop, mut keys) = (left.saturating_sub(MOST_PLACES), Vec::new());
        while left > stop && keys.len() < PAGE {
            left -= 1;
            keys.extend(self.places[left].as_deref().filter(|key| key.starts_with(prefix)).map(String::from));
        }
        Ok(Keys::new(keys, (left > 0).then(|| left.to_string())))
    }
}
