//! The people of `[[user]]`, by their tokens.

use std::collections::HashMap;

use blake3::Hash;
use mrtr::Principal;

/// They are keyed by the digests of the tokens, so that the time of a lookup says nothing of a token.
#[derive(Clone, Default)]
pub struct Tokens(HashMap<Hash, Principal>);

impl Tokens {
    pub fn add(&mut self, token: &str, user: Principal) {
        self.0.insert(blake3::hash(token.as_bytes()), user);
    }

    pub fn owner_of(&self, token: &str) -> Option<&Principal> {
        self.0.get(&blake3::hash(token.as_bytes()))
    }

    /// Each token's digest, and its owner.
    pub fn iter(&self) -> impl Iterator<Item = (&Hash, &Principal)> {
        self.0.iter()
    }

    pub fn owners(&self) -> impl Iterator<Item = &Principal> {
        self.0.values()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
