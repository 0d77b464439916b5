//! Who is signed in to the console, as every replica sees it.
//!
//! A cookie is a random secret. The store has a key from its digest, so removing that ends the session everywhere, and
//! so does losing the store. The key holds a signature of the secret under the user's token: changing the token ends
//! the session too, and whoever can write to the store cannot make one.

use std::time::Duration;

use blake3::Hash;
use mrtr::{
    Principal,
    store::{AnyStore, Bytes, Store, StoreError, Write},
};

use super::{Tokens, secret};
use crate::storage::in_time;

const SESSION: Duration = Duration::from_hours(12);

/// The longest that sign-in proxies let a token last.
const LONGEST_TOKEN: Duration = Duration::from_hours(31 * 24);

pub struct Sessions(pub AnyStore);

fn key(kind: &str, secret: &str) -> String {
    format!("proxy:{kind}:{}", &blake3::hash(secret.as_bytes()).to_hex()[..32])
}

fn sign(token: &Hash, cookie: &str) -> Hash {
    blake3::keyed_hash(token.as_bytes(), cookie.as_bytes())
}

/// The signature is left out, since one token can have several.
fn key_of_ended(jwt: &str) -> String {
    key("signed-out", jwt.rsplit_once('.').map_or(jwt, |(signed, _)| signed))
}

impl Sessions {
    /// Gives the cookie's value.
    pub async fn open(&self, token: &str) -> Result<String, StoreError> {
        let cookie = secret();
        let signature = Bytes::copy_from_slice(sign(&blake3::hash(token.as_bytes()), &cookie).as_bytes());
        _ = in_time(self.0.write(&key("session", &cookie), &Write::append_at(0, [signature], Some(SESSION)))).await?;
        Ok(cookie)
    }

    pub async fn find(&self, cookie: &str, among: &Tokens) -> Result<Option<Principal>, StoreError> {
        let Some(signature) = in_time(self.0.read(&key("session", cookie), 0)).await?.into_entries().pop() else {
            return Ok(None);
        };
        // Digests are compared in constant time.
        Ok(among.iter().find(|(token, _)| sign(token, cookie) == *signature).map(|(_, user)| user.clone()))
    }

    pub async fn end(&self, cookie: &str) -> Result<(), StoreError> {
        in_time(self.0.write(&key("session", cookie), &Write::remove(None))).await.map(drop)
    }

    /// A sign-in proxy's session is its token, which stays valid. So it is that token's end that is stored.
    pub async fn end_jwt(&self, jwt: &str) -> Result<(), StoreError> {
        let write = Write::append_at(0, [Bytes::from_static(&[1])], Some(LONGEST_TOKEN));
        in_time(self.0.write(&key_of_ended(jwt), &write)).await.map(drop)
    }

    pub async fn has_jwt_ended(&self, jwt: &str) -> Result<bool, StoreError> {
        Ok(!in_time(self.0.read(&key_of_ended(jwt), 0)).await?.entries().is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_session_is_one_users_until_its_time_ends_or_the_token_changes() {
        let with_ada = |token| {
            let mut tokens = Tokens::default();
            tokens.add(token, Principal::new("ada"));
            tokens.add("b", Principal::new("bea"));
            tokens
        };
        let sessions = Sessions(mrtr::store::open("memory").await.unwrap());
        let cookie = sessions.open("a").await.unwrap();
        tokio::time::advance(SESSION / 2).await;
        assert_eq!(sessions.find(&cookie, &with_ada("a")).await.unwrap(), Some(Principal::new("ada")));
        assert_eq!(sessions.find(&cookie, &with_ada("new")).await.unwrap(), None);
        assert_eq!(sessions.find(&secret(), &with_ada("a")).await.unwrap(), None);
        tokio::time::advance(SESSION).await;
        assert_eq!(sessions.find(&cookie, &with_ada("a")).await.unwrap(), None);
    }

    /// If these change, a release's sign-outs no longer count.
    #[test]
    fn keys_keep_their_text() {
        assert_eq!(key_of_ended(".signature"), "proxy:signed-out:af1349b9f5f9a1a6a0404dea36dcc949");
        assert_eq!(key("session", ""), "proxy:session:af1349b9f5f9a1a6a0404dea36dcc949");
    }
}
