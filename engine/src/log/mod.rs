//! What is stored: its format, its keys, and a call's state as a fold over its log. No store, no clock.

mod address;
pub mod format;
mod handle;
mod id;
mod random;
pub mod review;

pub mod state;
pub mod task;
mod token;
pub mod undo;
pub mod waits;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};

#[cfg(feature = "crash-hook")]
pub use self::random::make_secrets_guessable;
pub use self::{
    address::{Address, ReviewId, digest_in},
    handle::{Handle, RoundId},
    id::CallId,
    random::random,
    task::TaskId,
    token::{EventToken, event_id},
};
use crate::json::Digest;
pub use crate::json::printable;

/// Keys are digests, so no secret and no client's text reaches the store's keyspace.
pub fn key(kind: &str, digest: &Digest) -> String {
    let mut key = String::with_capacity(kind.len() + 23);
    key.extend([kind, ":"]);
    BASE64.encode_string(digest, &mut key);
    key
}

/// Which of the store's sixteen groups a digest belongs to.
pub fn group_of(digest: &Digest) -> u8 {
    digest[0] >> 4
}

/// A key that can have a card, or a label that only the keys of its group can have.
pub fn grouped_key(kind: &str, digest: &Digest) -> String {
    let mut key = String::with_capacity(kind.len() + 25);
    key.extend(char::from_digit(group_of(digest).into(), 16));
    key.extend([":", kind, ":"]);
    BASE64.encode_string(digest, &mut key);
    key
}

/// Encrypts a secret with a pad that is used for nothing else. Applying it a second time decrypts.
pub fn toggle_seal(secret: [u8; 16], pad: Digest) -> [u8; 16] {
    std::array::from_fn(|index| secret[index] ^ pad[index])
}
