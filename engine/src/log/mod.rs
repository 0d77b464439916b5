//! Logs: their format, a call's state as a fold over one, and how they are written.

pub mod format;
mod handle;
mod journal;
mod local;
pub mod shared;
pub mod state;

use std::time::Duration;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use mrtr_store::StoreError;
use tokio::time::{Instant, sleep, timeout_at};

pub use self::{
    handle::Handle,
    journal::{Journal, Stop},
    local::LocalLog,
};
use crate::json::Digest;

/// How long a request keeps trying a failing store.
pub const PATIENCE: Duration = Duration::from_secs(4);

pub fn deadline() -> Instant {
    Instant::now() + PATIENCE
}

pub fn random() -> [u8; 16] {
    uuid::Uuid::new_v4().into_bytes()
}

pub fn printable(digest: &Digest) -> String {
    BASE64.encode(digest)
}

/// Keys are digests, so no secret and no client's text reaches the store's keyspace.
pub fn key(kind: &str, digest: &Digest) -> String {
    let mut key = String::with_capacity(kind.len() + 23);
    key.extend([kind, ":"]);
    BASE64.encode_string(digest, &mut key);
    key
}

/// Tries until the store answers, is full, or the deadline passes. The error is uncertain if any
/// try may have taken effect.
pub async fn retry<T, F>(deadline: Instant, mut operation: impl FnMut() -> F) -> Result<T, StoreError>
where
    F: Future<Output = Result<T, StoreError>>,
{
    let (mut pause, mut uncertain) = (Duration::ZERO, false);
    loop {
        let error = match timeout_at(deadline, operation()).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => error,
            Err(_) => StoreError::uncertain("the store did not answer in time"),
        };
        // Leave the last try time to be answered: a refusal tells the client more than a timeout.
        if !error.is_worth_retrying() || Instant::now() + pause + Duration::from_millis(100) >= deadline {
            tracing::warn!(%error, "the store failed");
            return Err(if uncertain { StoreError::uncertain(error) } else { error });
        }
        uncertain |= error.is_uncertain();
        sleep(pause).await;
        pause = (pause * 2).clamp(Duration::from_millis(10), Duration::from_millis(400));
    }
}
