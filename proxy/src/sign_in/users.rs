//! The people of `[[user]]`, and their sessions in a browser.
//!
//! A session is its expiry time and a signature of that under the user's token. So every replica accepts it with
//! nothing stored, changing the token ends it, and it is of no use at `/mcp`.

use std::{
    collections::HashMap,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use blake3::Hash;
use mrtr::Principal;

const SESSION: Duration = Duration::from_secs(12 * 60 * 60);

/// The users, keyed by the digests of their tokens, so that the time of a lookup says nothing of a token.
#[derive(Clone, Default)]
pub struct Users(HashMap<Hash, Principal>);

fn sign(token: &Hash, ends: u64) -> Hash {
    blake3::keyed_hash(token.as_bytes(), format!("console session until {ends}").as_bytes())
}

fn seconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

impl Users {
    /// Adds a user. Returns false if another had the same token.
    pub fn add(&mut self, token: &str, user: Principal) -> bool {
        self.0.insert(blake3::hash(token.as_bytes()), user).is_none()
    }

    pub fn with_token(&self, token: &str) -> Option<Principal> {
        self.0.get(&blake3::hash(token.as_bytes())).cloned()
    }

    pub fn count_in(&self, group: &str) -> usize {
        self.0.values().filter(|user| user.is_in_group(group)).collect::<std::collections::HashSet<_>>().len()
    }

    pub fn open_session(&self, token: &str, now: SystemTime) -> Option<String> {
        let (token, ends) = (blake3::hash(token.as_bytes()), seconds(now + SESSION));
        self.0.contains_key(&token).then(|| format!("{ends}.{}", sign(&token, ends)))
    }

    pub fn in_session(&self, session: &str, now: SystemTime) -> Option<Principal> {
        let (ends, signature) = session.split_once('.')?;
        let (ends, signature) =
            (ends.parse().ok().filter(|ends| *ends > seconds(now))?, Hash::from_hex(signature).ok()?);
        // Digests are compared in constant time.
        self.0.iter().find(|(token, _)| sign(token, ends) == signature).map(|(_, user)| user.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_is_one_users_until_it_ends_or_the_token_changes() {
        let users = |token| {
            let mut users = Users::default();
            assert!(users.add(token, Principal::new("ada")) && users.add("b", Principal::new("bea")));
            users
        };
        let now = SystemTime::now();
        let session = users("a").open_session("a", now).unwrap();
        assert_eq!(users("a").in_session(&session, now + SESSION / 2), Some(Principal::new("ada")));
        assert_eq!(users("a").in_session(&session, now + SESSION), None);
        assert_eq!(users("a").in_session(&format!("9{session}"), now), None);
        assert_eq!(users("new").in_session(&session, now), None);
        assert_eq!((users("a").with_token(&session), users("a").open_session("c", now)), (None, None));
    }
}
