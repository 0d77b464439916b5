//! Expiring append-only logs ([`Store`]) and best-effort messages ([`Bus`]): all that the replicas of
//! an mrtr server share. Nothing here knows of MCP or of calls.
//!
//! Depend on the `mrtr` crate, which re-exports this one as `mrtr::store`.

pub mod conformance;
#[cfg(feature = "encryption")]
mod encrypted;
mod error;
mod keys;
mod memory;
mod open;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "redis")]
mod redis;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod sorted;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::{sync::Arc, time::Duration};

pub use async_trait::async_trait;
pub use bytes::Bytes;
use futures::{Stream, StreamExt, stream::BoxStream};

#[cfg(feature = "encryption")]
pub use self::encrypted::{Encrypted, EncryptionKey, InvalidKey, Plaintext};
#[cfg(feature = "postgres")]
pub use self::postgres::PostgresStore;
#[cfg(feature = "redis-1")]
pub use self::redis::glue as redis_1;
#[cfg(feature = "redis")]
pub use self::redis::{RedisConnector, RedisStore};
#[cfg(feature = "sqlite")]
pub use self::sqlite::SqliteStore;
pub use self::{
    error::StoreError,
    keys::Keys,
    memory::MemoryStore,
    open::{AnyStore, open},
};

/// Append-only logs of opaque entries, each under a key and with an optional time to live.
///
/// Reads see every acknowledged append, and an expired log is absent. An absent log is the same as
/// an empty one. Check a backend with [`conformance::check_store`].
///
/// Any of these futures can be dropped at any point. Methods added later will have defaults.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// The log's entries from index `from` on; none if the log is absent or shorter.
    async fn read(&self, key: &str, from: u64) -> Result<Vec<Bytes>, StoreError>;

    /// Adds all of `entries` if the log holds exactly `expected_len`, and otherwise changes nothing.
    ///
    /// On success the whole log expires `ttl` from now, or never for `None`. With no entries this
    /// only sets the expiry, and creates no log.
    ///
    /// Do not retry inside this method: the caller knows which appends are safe to send again.
    async fn append(
        &self,
        key: &str,
        expected_len: u64,
        entries: &[Bytes],
        ttl: Option<Duration>,
    ) -> Result<Append, StoreError>;

    /// Removes a log, if there is one.
    async fn remove(&self, key: &str) -> Result<(), StoreError>;

    /// As [`read`](Self::read), with the [`Epoch`] that the key was in at that moment.
    ///
    /// The default reports none, and a store that has none is trusted to lose nothing. Implement
    /// this and [`append_in`](Self::append_in) together.
    async fn read_with_epoch(&self, key: &str, from: u64) -> Result<(Vec<Bytes>, Option<Epoch>), StoreError> {
        Ok((self.read(key, from).await?, None))
    }

    /// As [`append`](Self::append), if the key is in `epoch`. In any other, or in none, it changes
    /// nothing and returns [`Append::OtherEpoch`], whatever the log's length.
    ///
    /// The check and the append are one atomic operation. Checking before or after would be a race.
    async fn append_in(
        &self,
        epoch: Epoch,
        key: &str,
        expected_len: u64,
        entries: &[Bytes],
        ttl: Option<Duration>,
    ) -> Result<Append, StoreError> {
        let _ = (epoch, key, expected_len, entries, ttl);
        Ok(Append::OtherEpoch(None))
    }

    /// Some of the keys that start with `prefix`. Start with no cursor, and go on with each page's
    /// [`next`](Keys::next) until there is none.
    ///
    /// Every log that exists for the whole listing is given at least once, and no expired one is. A key
    /// may be given twice, and a page may be empty and still have a `next`. Each page is bounded work,
    /// and holds up to a few hundred keys. The prefix is literal text, not a pattern.
    ///
    /// A cursor is short text that works on any replica. It can come from outside, so one that the
    /// store did not give must lead to an error or to some page of this prefix's keys.
    ///
    /// The default is [`StoreError::unsupported`].
    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Keys, StoreError> {
        let _ = (prefix, cursor);
        Err(StoreError::unsupported("this store cannot list its keys"))
    }

    /// How long until the log expires, by the store's own clock. `None` if it is absent, never expires,
    /// or the store cannot say, which is the default.
    async fn time_left(&self, key: &str) -> Result<Option<Duration>, StoreError> {
        let _ = key;
        Ok(None)
    }
}

/// A value that changes whenever a store may have lost writes that it had acknowledged, as in a
/// failover, and that never comes back. Only equality means anything.
///
/// A change that lost nothing is safe, and costs a second confirmation for each call that was
/// waiting. The shards of one store can each have their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Epoch(u128);

impl Epoch {
    /// The epoch that a backend knows by this number.
    pub const fn new(number: u128) -> Self {
        Self(number)
    }

    /// The number that it was made from.
    pub const fn get(self) -> u128 {
        self.0
    }
}

/// What became of an append.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
#[non_exhaustive]
pub enum Append {
    /// Every entry was added.
    Written,
    /// The log had another length, and is unchanged.
    Conflict,
    /// The key is in this epoch and not the expected one, and the log is unchanged. Only
    /// [`Store::append_in`] returns it.
    OtherEpoch(Option<Epoch>),
}

/// Best-effort messages between replicas. They make things prompt; nothing is decided by them.
///
/// Check a backend with [`conformance::check_bus`]. Methods added later will have defaults.
#[async_trait]
pub trait Bus: Send + Sync + 'static {
    /// Sends a message to the channel's current subscribers, on every replica.
    async fn publish(&self, channel: &str, message: Bytes) -> Result<(), StoreError>;

    /// Subscribes to every message published after this returns.
    ///
    /// The subscription must end as soon as it may have missed one, so that its reader can catch up.
    async fn subscribe(&self, channel: &str) -> Result<Subscription, StoreError>;
}

/// The messages of one channel, until the first gap.
pub struct Subscription(BoxStream<'static, Bytes>);

impl Subscription {
    /// Wraps a stream that ends when a message may have been missed.
    pub fn new(messages: impl Stream<Item = Bytes> + Send + 'static) -> Self {
        Self(messages.fuse().boxed())
    }

    /// The next message, or `None` from the first gap on. Cancel-safe.
    pub async fn next(&mut self) -> Option<Bytes> {
        self.0.next().await
    }
}

impl std::fmt::Debug for Subscription {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Subscription").finish_non_exhaustive()
    }
}

#[async_trait]
impl<S: Store + ?Sized> Store for Arc<S> {
    async fn read(&self, key: &str, from: u64) -> Result<Vec<Bytes>, StoreError> {
        (**self).read(key, from).await
    }

    async fn append(
        &self,
        key: &str,
        expected_len: u64,
        entries: &[Bytes],
        ttl: Option<Duration>,
    ) -> Result<Append, StoreError> {
        (**self).append(key, expected_len, entries, ttl).await
    }

    async fn remove(&self, key: &str) -> Result<(), StoreError> {
        (**self).remove(key).await
    }

    async fn read_with_epoch(&self, key: &str, from: u64) -> Result<(Vec<Bytes>, Option<Epoch>), StoreError> {
        (**self).read_with_epoch(key, from).await
    }

    async fn append_in(
        &self,
        epoch: Epoch,
        key: &str,
        expected_len: u64,
        entries: &[Bytes],
        ttl: Option<Duration>,
    ) -> Result<Append, StoreError> {
        (**self).append_in(epoch, key, expected_len, entries, ttl).await
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Keys, StoreError> {
        (**self).list(prefix, cursor).await
    }

    async fn time_left(&self, key: &str) -> Result<Option<Duration>, StoreError> {
        (**self).time_left(key).await
    }
}

#[async_trait]
impl<B: Bus + ?Sized> Bus for Arc<B> {
    async fn publish(&self, channel: &str, message: Bytes) -> Result<(), StoreError> {
        (**self).publish(channel, message).await
    }

    async fn subscribe(&self, channel: &str) -> Result<Subscription, StoreError> {
        (**self).subscribe(channel).await
    }
}
