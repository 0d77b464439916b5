//! Reading and writing logs in a store that can fail, and can lose its replies.

mod clock;
mod shared;

use std::time::Duration;

use bytes::Bytes;
use mrtr_store::{Store, StoreError, Write};
use tokio::time::{Instant, sleep, timeout_at};

pub use self::{
    clock::ClockedStore,
    shared::{Contents, SharedLog, Update},
};

/// How long a write that the client's reply does not depend on may hold that reply up.
pub const BRIEFLY: Duration = Duration::from_secs(1);

/// The pause before a background task tries a failing store again.
pub const AGAIN_AFTER: Duration = Duration::from_millis(200);

/// How long a request keeps trying a failing store.
pub const PATIENCE: Duration = Duration::from_secs(4);

pub fn deadline() -> Instant {
    Instant::now() + PATIENCE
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
        // No try starts just before the deadline. It would time out, and turn a clear refusal into
        // "may have taken effect".
        if !error.is_worth_retrying() || Instant::now() + pause + Duration::from_millis(100) >= deadline {
            tracing::warn!(%error, "the store failed");
            return Err(if uncertain { StoreError::uncertain(error) } else { error });
        }
        uncertain |= error.is_uncertain();
        sleep(pause).await;
        pause = (pause * 2).clamp(Duration::from_millis(10), Duration::from_millis(400));
    }
}

pub async fn read_entries(store: &dyn Store, key: &str, from: u64) -> Result<Vec<Bytes>, StoreError> {
    Ok(store.read(key, from).await?.into_entries())
}

/// Appends in any epoch, and says whether the log had this length.
pub async fn append(
    store: &dyn Store,
    key: &str,
    len: u64,
    entries: &[Bytes],
    ttl: Option<Duration>,
) -> Result<bool, StoreError> {
    Ok(store.write(key, &Write::append_at(len, entries, ttl)).await?.0.is_written())
}

pub async fn remove(store: &dyn Store, key: &str) -> Result<(), StoreError> {
    store.write(key, &Write::remove(None)).await.map(drop)
}

/// What a client may know of a store's error.
pub fn trouble(error: &StoreError) -> String {
    match error.is_full() {
        true => format!("The server's store is full: {error}."),
        false => "The server's store is unavailable.".into(),
    }
}
