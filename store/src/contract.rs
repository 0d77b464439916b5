//! What a backend implements.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{Stream, StreamExt, stream::BoxStream};

use crate::{Found, Keys, Moment, Record, Search, StoreError, Write, WriteOutcome};

/// Records under keys, with a clock and an index. Check a backend with
/// [`conformance::check_store`](crate::conformance::check_store).
///
/// | A record's | Is |
/// |---|---|
/// | Log | Entries in order, which expire together |
/// | [`Card`](crate::Card) | One small value that each write replaces. It can outlive the log |
/// | [`Label`](crate::Label)s | Names under which it is found, each with a rank. They come and go with the card |
/// | [`Version`](crate::Version) | A value that every write changes, and that includes the log's length |
///
/// - Each operation is atomic, and sees every write that was acknowledged before it began, through any handle.
/// - Keys, labels, entries and cards are opaque. A record with no entries and no card is absent.
/// - An expired record is absent at once: it is not read, found, listed or counted. The store frees it in bounded
///   pieces of work, without being asked.
/// - Any of the futures can be dropped at any point.
/// - An error is [uncertain](StoreError::uncertain) unless the operation is known never to take effect.
/// - No method has a default, so a wrapper cannot weaken a store by leaving one out.
///
/// # Time and epochs
///
/// Replies carry a [`Moment`]. Its time is the clock by which records expire and deadlines pass. A store that can lose
/// acknowledged writes also gives an [`Epoch`](crate::Epoch), which must have changed by the time that anyone can see a
/// loss. Take both in the same atomic operation as the read or the write: a cached epoch, or a check before or after,
/// is a race.
///
/// # Groups
///
/// Only a key that starts with a *group* can have a card or limits; any other is for a log alone. A group is one of
/// `0:` to `9:` and `a:` to `f:`. A store with shards keeps each group on one shard, with its own part of each label,
/// so that a record and its labels fail over together. A label that itself starts with a group is only for that group's
/// keys. Labels, and keys that have a card, are at most 255 bytes long.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// The record under `key`, with its log's entries from position `from` on.
    async fn read(&self, key: &str, from: u64) -> Result<Record, StoreError>;

    /// Appends to, replaces or removes the record under `key` if all of the write's conditions hold, and otherwise
    /// changes nothing, not even an expiry. [`Write::refusal`] is those conditions as code.
    ///
    /// A limit holds however writes that have it race, if their keys are in one group. Racing writes of different
    /// groups may pass it.
    ///
    /// Do not retry inside this method: the caller knows which writes are safe to send again.
    async fn write(&self, key: &str, write: &Write) -> Result<(WriteOutcome, Moment), StoreError>;

    /// A page of the records that have a label. Its cost does not grow with their number, or with the store.
    ///
    /// Going on [after](Search::after) each page's [`next`](Found::next) gives every record that keeps its rank
    /// meanwhile exactly once, whatever else is written. A shard that does not answer is [reported](Found::shards), and
    /// so is [a card](crate::Hit::card) that cannot be read. Neither fails the rest.
    async fn find(&self, search: &Search) -> Result<Found, StoreError>;

    /// Some of the keys that start with `prefix`, for work on a whole store such as an upgrade. Start with no cursor,
    /// and go on with each page's [`next`](Keys::next) until there is none.
    ///
    /// Every record that exists for the whole listing is given at least once. A key may be given twice, and a page may
    /// be empty and still have a `next`. Each page is bounded work, and holds up to a few hundred keys. The prefix is
    /// literal text, not a pattern.
    ///
    /// A cursor is short text that works on any replica. It can come from outside, so one that the
    /// store did not give must lead to an error or to some page of this prefix's keys.
    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Keys, StoreError>;
}

/// Best-effort messages between replicas. They make things prompt; nothing is decided by them.
///
/// Check a backend with [`conformance::check_bus`](crate::conformance::check_bus).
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
    async fn read(&self, key: &str, from: u64) -> Result<Record, StoreError> {
        (**self).read(key, from).await
    }

    async fn write(&self, key: &str, write: &Write) -> Result<(WriteOutcome, Moment), StoreError> {
        (**self).write(key, write).await
    }

    async fn find(&self, search: &Search) -> Result<Found, StoreError> {
        (**self).find(search).await
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Keys, StoreError> {
        (**self).list(prefix, cursor).await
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
