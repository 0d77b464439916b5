//! Links that sign the person at this machine in, once each.
//!
//! A browser is given its link as an argument, which other processes can see. Once the browser has used it, it is worth
//! nothing to them.

use std::collections::VecDeque;

use blake3::Hash;
use parking_lot::Mutex;

use super::secret;

/// Older links that were never opened stop working.
const MOST_UNUSED: usize = 64;

pub struct Links {
    /// The token of the user whom the links sign in. It never leaves the process.
    token: String,
    unused: Mutex<VecDeque<Hash>>,
}

impl Links {
    pub fn new() -> Self {
        Self { token: secret(), unused: Mutex::default() }
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    pub fn new_code(&self) -> String {
        let (code, mut unused) = (secret(), self.unused.lock());
        unused.push_front(blake3::hash(code.as_bytes()));
        unused.truncate(MOST_UNUSED);
        code
    }

    /// The token, if this is the code's first use.
    pub fn redeem(&self, code: &str) -> Option<&str> {
        let (code, mut unused) = (blake3::hash(code.as_bytes()), self.unused.lock());
        let place = unused.iter().position(|known| *known == code)?;
        unused.remove(place).map(|_| self.token())
    }
}
