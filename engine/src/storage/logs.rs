//! Where calls' logs are.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use bytes::Bytes;
use mrtr_store::{Moment, Store, StoreError, Write, WriteOutcome, async_trait};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{as_refusal, retry, trouble};
use crate::log::{
    format::{Epoch, Unreadable},
    state::CallState,
};

/// The end of a log, and the epoch in which it was read.
pub struct Tail {
    pub entries: Vec<Bytes>,
    pub epoch: Option<Epoch>,
}

/// What became of an append.
#[derive(Clone, Copy, PartialEq)]
#[must_use]
pub enum Append {
    Written,
    /// The log had another length.
    Conflict,
    /// The key is in this epoch, and not the expected one.
    OtherEpoch(Option<Epoch>),
}

/// A [`Store`] as calls use it. Every epoch is `None` if the store has no epochs, or the server trusts it.
#[async_trait]
pub trait Logs: Send + Sync + 'static {
    async fn read(&self, key: &str, from: u64) -> Result<Tail, StoreError>;

    async fn append(
        &self,
        epoch: Option<Epoch>,
        key: &str,
        len: u64,
        entries: &[Bytes],
        ttl: Duration,
    ) -> Result<Append, StoreError>;

    /// A guess at the current epoch, which saves a read before a new log's first append. If the guess is wrong, the
    /// append fails and returns the right epoch.
    fn likely_epoch(&self) -> Option<Epoch>;

    /// Whether other replicas see these logs.
    fn is_shared(&self) -> bool {
        true
    }
}

/// Why a log cannot be seen.
#[derive(Clone)]
pub enum Unseen {
    /// It is gone, or no longer has what it had.
    Vanished,
    Unreadable(Unreadable),
    /// Holds as much of the store's error as a client may know.
    StoreFailed(String),
}

impl From<StoreError> for Unseen {
    fn from(error: StoreError) -> Self {
        Self::StoreFailed(trouble(&error))
    }
}

pub async fn read_log(logs: &dyn Logs, key: &str, by: Instant) -> Result<Box<CallState>, Unseen> {
    let tail = retry(by, || logs.read(key, 0)).await?;
    CallState::fold(tail.entries, tail.epoch).map_err(Unseen::Unreadable)?.map(Box::new).ok_or(Unseen::Vanished)
}

/// Creates a log, and returns the epoch in which it was written. `entries` builds the log for a given epoch.
pub async fn create_log(
    logs: &dyn Logs,
    key: &str,
    ttl: Duration,
    entries: impl Fn(Option<Epoch>) -> Vec<Bytes>,
) -> Result<Option<Epoch>, StoreError> {
    let mut epoch = logs.likely_epoch();
    // If the first append guesses the wrong epoch, the second uses the one that the store returned.
    for _ in 0..2 {
        match logs.append(epoch, key, 0, &entries(epoch), ttl).await? {
            Append::Written => return Ok(epoch),
            Append::OtherEpoch(actual) => epoch = actual,
            Append::Conflict => return Err(StoreError::uncertain("a new log already exists")),
        }
    }
    Err(StoreError::refused("the store's epoch keeps changing"))
}

pub struct StoredLogs {
    store: Arc<dyn Store>,
    heeds_epochs: bool,
    last_seen: Mutex<Option<Epoch>>,
}

impl StoredLogs {
    pub fn new(store: Arc<dyn Store>, heeds_epochs: bool) -> Self {
        // Any epoch will do as a first guess. `None` would not, since it makes the append skip the check of the epoch.
        Self { store, heeds_epochs, last_seen: Mutex::new(heeds_epochs.then_some(0)) }
    }

    fn see(&self, now: Moment) -> Option<Epoch> {
        let epoch = now.epoch().filter(|_| self.heeds_epochs).map(mrtr_store::Epoch::get);
        *self.last_seen.lock() = epoch;
        epoch
    }
}

#[async_trait]
impl Logs for StoredLogs {
    async fn read(&self, key: &str, from: u64) -> Result<Tail, StoreError> {
        let record = self.store.read(key, from).await?;
        Ok(Tail { epoch: self.see(record.now()), entries: record.into_entries() })
    }

    async fn append(
        &self,
        epoch: Option<Epoch>,
        key: &str,
        len: u64,
        entries: &[Bytes],
        ttl: Duration,
    ) -> Result<Append, StoreError> {
        let write = Write::append_at(len, entries, Some(ttl)).if_in(epoch.map(mrtr_store::Epoch::new));
        Ok(match self.store.write(key, &write).await? {
            (WriteOutcome::Written(_), _) => Append::Written,
            (WriteOutcome::OtherEpoch, now) => Append::OtherEpoch(self.see(now)),
            _ => Append::Conflict,
        })
    }

    fn likely_epoch(&self) -> Option<Epoch> {
        *self.last_seen.lock()
    }
}

/// Makes a log under a key that nobody else has, once, however many replies are lost. Returns the store's epoch.
///
/// A try that landed may have been acted on, and then lost with its epoch. So `entries` is given the epoch of the
/// first try that may have landed, and a log that is made again in another is in doubt.
///
/// `prepare` writes whatever must exist before the log does. It runs before each try, since a new epoch may have lost
/// its writes.
pub async fn create_log_once<Preparing: Future<Output = Result<(), StoreError>>>(
    logs: &dyn Logs,
    (key, ttl): (&str, Duration),
    by: Instant,
    prepare: impl Fn() -> Preparing,
    entries: impl Fn(Option<Epoch>) -> Vec<Bytes>,
) -> Result<Option<Epoch>, StoreError> {
    let first_epoch = OnceLock::new();
    let create = || async {
        let mut epoch = logs.likely_epoch();
        for _ in 0..2 {
            // To the caller, an uncertain error means that the log may exist, and `prepare` creates no log.
            prepare().await.map_err(as_refusal)?;
            let outcome = logs.append(epoch, key, 0, &entries(*first_epoch.get().unwrap_or(&epoch)), ttl).await;
            match outcome.inspect_err(|error| _ = error.is_uncertain().then(|| first_epoch.set(epoch)))? {
                Append::OtherEpoch(actual) => epoch = actual,
                _ => return Ok(epoch),
            }
        }
        Err(StoreError::refused("the store's epoch keeps changing"))
    };
    retry(by, create).await
}
