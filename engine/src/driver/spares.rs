//! The secrets of new calls.

use parking_lot::Mutex;

use crate::{
    json::Digest,
    log::{Handle, group_of, random},
};

/// With this many kept for each group, about one secret in fifteen is drawn for nothing.
const KEPT: usize = 16;

/// Identical calls must be on one shard, or they could miss each other. So a call's key must be in the group of its
/// identity, and only one secret in sixteen gives such a key. The others are kept for later calls.
#[derive(Default)]
pub struct SpareSecrets(Mutex<[Vec<[u8; 16]>; 16]>);

impl SpareSecrets {
    /// The first handle of a new call.
    pub fn take(&self, identity: Option<&Digest>) -> Handle {
        let Some(wanted) = identity.map(group_of) else { return Handle::first_of(random()) };
        let mut by_group = self.0.lock();
        loop {
            if let Some(secret) = by_group[usize::from(wanted)].pop() {
                return Handle::first_of(secret);
            }
            let drawn = Handle::first_of(random());
            let spares = &mut by_group[usize::from(group_of(&drawn.address().0))];
            if spares.len() < KEPT {
                spares.push(drawn.secret);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn each_secret_is_given_once_and_its_key_is_in_the_group_of_its_identity() {
        let (spares, mut given) = (SpareSecrets::default(), HashSet::new());
        // The first of these are all identical, so that the other groups fill up.
        for identity in [[7; 16]; 500].into_iter().chain((0..=255).map(|byte| [byte; 16])) {
            let handle = spares.take(Some(&identity));
            assert_eq!(group_of(&handle.address().0), group_of(&identity));
            assert!(given.insert(handle.secret));
        }
        assert!(spares.0.lock().iter().all(|spares| spares.len() <= KEPT));
    }
}
