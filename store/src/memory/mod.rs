mod records;
mod roll;

use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, Weak},
    time::{Duration, SystemTime},
};

use parking_lot::{Mutex, MutexGuard};
use tokio::{sync::broadcast, time::Instant};

use self::records::Records;
use crate::{
    Bus, Bytes, Epoch, Found, Keys, Moment, Record, Search, Store, StoreError, Subscription, Write, WriteOutcome,
    async_trait,
};

const DEFAULT_LIMIT: usize = 1 << 30;
const SWEEP_EVERY: Duration = Duration::from_secs(1);
/// A subscriber this far behind has a gap.
const BACKLOG: usize = 1024;

/// A store and bus in this process: the default. Clones share their contents.
///
/// ```
/// # use mrtr_store::MemoryStore;
/// let store = MemoryStore::with_limit(64 << 20);
/// assert_eq!(store.bytes_used(), 0);
/// ```
#[derive(Clone)]
pub struct MemoryStore(Arc<Contents>);

struct Contents {
    limit: usize,
    records: Mutex<Records>,
    channels: Mutex<HashMap<String, broadcast::Sender<Bytes>>>,
}

impl MemoryStore {
    /// An empty store with a limit of 1 GiB.
    pub fn new() -> Self {
        Self::with_limit(DEFAULT_LIMIT)
    }

    /// An empty store that refuses new records while it holds about this many bytes. One that
    /// exists can always grow, and is never evicted.
    pub fn with_limit(bytes: usize) -> Self {
        Self(Arc::new(Contents { limit: bytes, records: Mutex::new(Records::new(bytes)), channels: Mutex::default() }))
    }

    /// What counts toward the limit now.
    pub fn bytes_used(&self) -> usize {
        self.0.records.lock().bytes()
    }

    /// Makes it report an epoch.
    #[doc(hidden)]
    pub fn set_epoch(&self, epoch: Epoch) {
        self.0.records.lock().epoch = Some(epoch);
    }

    /// Sets its clock, before it is first used.
    #[doc(hidden)]
    pub fn set_time(&self, time: SystemTime) {
        self.0.records.lock().started = (time, Instant::now());
    }

    /// Sets its clock forward.
    #[doc(hidden)]
    pub fn skip(&self, time: Duration) {
        self.0.records.lock().skipped += time;
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore").field("limit", &self.0.limit).finish_non_exhaustive()
    }
}

impl Contents {
    /// Locks the records once none of them has expired, and gives that instant. Other tasks run between the pieces of a
    /// long sweep.
    async fn swept(&self) -> (MutexGuard<'_, Records>, Instant) {
        loop {
            {
                let mut records = self.records.lock();
                let now = Instant::now() + records.skipped;
                if records.sweep(now) {
                    return (records, now);
                }
            }
            tokio::task::yield_now().await;
        }
    }
}

async fn sweep_while_alive(store: Weak<Contents>) {
    loop {
        tokio::time::sleep(SWEEP_EVERY).await;
        let Some(store) = store.upgrade() else { return };
        let (mut records, _) = store.swept().await;
        if !records.will_expire() {
            records.shrink_to_fit();
            records.sweeper = None;
            return;
        }
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn read(&self, key: &str, from: u64) -> Result<Record, StoreError> {
        let (records, now) = self.0.swept().await;
        Ok(records.read(key, from, now))
    }

    async fn write(&self, key: &str, write: &Write) -> Result<(WriteOutcome, Moment), StoreError> {
        write.check_groups(key)?;
        let (mut records, now) = self.0.swept().await;
        let written = records.write(key, write, now)?;
        if records.will_expire() && records.sweeper.as_ref().is_none_or(|task| task.is_finished()) {
            records.sweeper = Some(tokio::spawn(sweep_while_alive(Arc::downgrade(&self.0))));
        }
        Ok(written)
    }

    async fn find(&self, search: &Search) -> Result<Found, StoreError> {
        let (records, now) = self.0.swept().await;
        Ok(records.find(search, now))
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Keys, StoreError> {
        self.0.swept().await.0.roll.page(prefix, cursor)
    }
}

#[async_trait]
impl Bus for MemoryStore {
    async fn publish(&self, channel: &str, message: Bytes) -> Result<(), StoreError> {
        {
            let mut channels = self.0.channels.lock();
            if channels.get(channel).is_some_and(|sender| sender.send(message).is_err()) {
                channels.remove(channel);
            }
        }
        // Yielding lets subscribers on the same thread, as in tests, get the message before the publisher goes on.
        tokio::task::yield_now().await;
        Ok(())
    }

    async fn subscribe(&self, channel: &str) -> Result<Subscription, StoreError> {
        let mut channels = self.0.channels.lock();
        let sender = channels.entry(channel.to_owned()).or_insert_with(|| broadcast::Sender::new(BACKLOG));
        Ok(Subscription::new(futures::stream::unfold(sender.subscribe(), |mut receiver| async {
            Some((receiver.recv().await.ok()?, receiver))
        })))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::Card;

    const MINUTE: Option<Duration> = Some(Duration::from_secs(60));

    async fn append(store: &MemoryStore, key: &str, len: u64, size: usize) -> Result<bool, StoreError> {
        Ok(store.write(key, &Write::append_at(len, [vec![0; size].into()], MINUTE)).await?.0.is_written())
    }

    #[tokio::test(start_paused = true)]
    async fn an_expired_log_and_then_its_card_are_freed_unprompted() {
        let (store, card) = (MemoryStore::new(), Card::new("c", Some(Duration::from_secs(120))).label("l", 1));
        let write = Write::append_at(0, [vec![0; 10_000].into()], MINUTE).with_card(card);
        assert!(store.write("0:k", &write).await.unwrap().0.is_written());
        assert!(store.bytes_used() > 10_000);
        tokio::time::sleep(Duration::from_secs(62)).await;
        assert!((1..1000).contains(&store.bytes_used()));
        tokio::time::sleep(Duration::from_secs(60)).await;
        assert_eq!(store.bytes_used(), 0);
    }

    #[tokio::test]
    async fn a_full_store_refuses_new_records_and_lets_live_ones_grow() {
        let store = MemoryStore::with_limit(1100);
        assert!(append(&store, "live", 0, 600).await.unwrap());
        let refusal = append(&store, "new", 0, 600).await.unwrap_err();
        assert!(refusal.is_full() && refusal.to_string().contains("limit"));
        let card_alone = Write::append_at(0, [], None).with_card(Card::new(vec![0; 600], MINUTE));
        assert!(store.write("0:new", &card_alone).await.unwrap_err().is_full());
        assert!(append(&store, "live", 1, 600).await.unwrap());
        assert_eq!(store.read("live", 0).await.unwrap().entries().len(), 2);
    }

    #[tokio::test(start_paused = true)]
    async fn a_listing_gives_every_lasting_log_while_others_expire_and_their_places_are_freed_and_reused() {
        let (store, entry) = (MemoryStore::new(), [Bytes::new()]);
        let write = async |key: String, ttl| {
            assert!(store.write(&key, &Write::append_at(0, entry.clone(), ttl)).await.unwrap().0.is_written());
        };
        for number in 0..100_000 {
            write(format!("kept:{number}"), None).await;
            write(format!("brief:{number}"), MINUTE).await;
        }
        let (mut listed, mut page) = (Vec::new(), store.list("kept:", None).await.unwrap());
        tokio::time::sleep(Duration::from_secs(62)).await;
        for pages in 1.. {
            assert!(page.keys().len() <= 100 && pages <= 1001);
            listed.extend_from_slice(page.keys());
            write(format!("new:{pages}"), None).await;
            let Some(next) = page.next() else { break };
            page = store.list("kept:", Some(next)).await.unwrap();
        }
        assert_eq!(listed.len(), 100_000);
        assert!(BTreeSet::from_iter(listed) == (0..100_000).map(|number| format!("kept:{number}")).collect());

        let sparse = store.list("brief:", None).await.unwrap();
        assert!(sparse.keys().is_empty() && sparse.next().is_some(), "a page does not search the whole store");
    }

    #[tokio::test]
    async fn a_subscriber_that_falls_behind_sees_a_gap() {
        let store = MemoryStore::new();
        let mut subscription = store.subscribe("c").await.unwrap();
        for _ in 0..=BACKLOG {
            store.publish("c", "m".into()).await.unwrap();
        }
        assert_eq!(subscription.next().await, None);
    }
}
