mod roll;

use std::{
    collections::{BTreeSet, HashMap},
    fmt,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{sync::broadcast, time::Instant};

use self::roll::Roll;
use crate::{Append, Bus, Bytes, Keys, Store, StoreError, Subscription, async_trait};

const DEFAULT_LIMIT: usize = 1 << 30;
const SWEEP_EVERY: Duration = Duration::from_secs(1);
/// A subscriber this far behind has a gap.
const BACKLOG: usize = 1024;
/// What the maps and the allocator spend on a log, and on an entry, beyond their bytes.
const LOG_OVERHEAD: usize = 256;
const ENTRY_OVERHEAD: usize = 64;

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
    logs: Mutex<Logs>,
    channels: Mutex<HashMap<String, broadcast::Sender<Bytes>>>,
}

#[derive(Default)]
struct Logs {
    by_key: HashMap<Arc<str>, Log>,
    by_expiry: BTreeSet<(Instant, Arc<str>)>,
    roll: Roll,
    bytes: usize,
    sweeper: Option<tokio::task::JoinHandle<()>>,
}

struct Log {
    key: Arc<str>,
    /// The entries, each in its own buffer. One growing buffer would be smaller, but each reallocation leaves a hole in
    /// the heap, and those slow glibc's allocator down.
    entries: Vec<Bytes>,
    expiry: Option<Instant>,
    /// The time under which the log is filed in `by_expiry`. It is never after `expiry`. A renewal leaves it alone, and
    /// the sweep files the log again when this time comes.
    review: Option<Instant>,
    /// Its place in the roll.
    place: usize,
}

impl MemoryStore {
    /// An empty store with a limit of 1 GiB.
    pub fn new() -> Self {
        Self::with_limit(DEFAULT_LIMIT)
    }

    /// An empty store that refuses new logs while it holds about this many bytes. A log that
    /// exists can always grow, and is never evicted.
    pub fn with_limit(bytes: usize) -> Self {
        Self(Arc::new(Contents { limit: bytes, logs: Mutex::default(), channels: Mutex::default() }))
    }

    /// What counts toward the limit now.
    pub fn bytes_used(&self) -> usize {
        self.0.logs.lock().bytes
    }

    /// Frees every log that would have expired `time` from now.
    #[doc(hidden)]
    pub fn expire_within(&self, time: Duration) {
        self.0.logs.lock().sweep(Instant::now() + time);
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

fn weight(entries: &[Bytes]) -> usize {
    entries.iter().map(|entry| entry.len() + ENTRY_OVERHEAD).sum()
}

impl Logs {
    fn remove(&mut self, key: &str) {
        if let Some(log) = self.by_key.remove(key) {
            self.bytes -= LOG_OVERHEAD + key.len() + weight(&log.entries);
            self.roll.vacate(log.place);
            if let Some(review) = log.review {
                self.by_expiry.remove(&(review, log.key));
            }
        }
    }

    fn sweep(&mut self, now: Instant) {
        while self.by_expiry.first().is_some_and(|(review, _)| *review <= now) {
            let Some((_, key)) = self.by_expiry.pop_first() else { return };
            let Some(log) = self.by_key.get_mut(&key) else { continue };
            log.review = log.expiry.filter(|expiry| *expiry > now);
            match (log.review, log.expiry) {
                (Some(later), _) => _ = self.by_expiry.insert((later, key)),
                (None, Some(_)) => self.remove(&key),
                (None, None) => {}
            }
        }
    }
}

async fn sweep_while_alive(store: Weak<Contents>) {
    loop {
        tokio::time::sleep(SWEEP_EVERY).await;
        let Some(store) = store.upgrade() else { return };
        let mut logs = store.logs.lock();
        logs.sweep(Instant::now());
        if logs.by_expiry.is_empty() {
            logs.by_key.shrink_to_fit();
            logs.roll.shrink_to_fit();
            logs.sweeper = None;
            return;
        }
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn read(&self, key: &str, from: u64) -> Result<Vec<Bytes>, StoreError> {
        let mut logs = self.0.logs.lock();
        logs.sweep(Instant::now());
        let tail = logs.by_key.get(key).and_then(|log| log.entries.get(usize::try_from(from).ok()?..));
        Ok(tail.unwrap_or_default().to_vec())
    }

    async fn append(
        &self,
        key: &str,
        expected_len: u64,
        entries: &[Bytes],
        ttl: Option<Duration>,
    ) -> Result<Append, StoreError> {
        let now = Instant::now();
        let logs = &mut *self.0.logs.lock();
        logs.sweep(now);
        let log = match logs.by_key.get_mut(key) {
            Some(log) if log.entries.len() as u64 == expected_len => log,
            None if expected_len == 0 && entries.is_empty() => return Ok(Append::Written),
            None if expected_len == 0 => {
                if logs.bytes + weight(entries) > self.0.limit {
                    return Err(StoreError::full(format!(
                        "the memory store has reached its limit of {} bytes (MemoryStore::with_limit)",
                        self.0.limit
                    )));
                }
                logs.bytes += LOG_OVERHEAD + key.len();
                let key = Arc::<str>::from(key);
                let place = logs.roll.enter(key.clone());
                let log = Log { key: key.clone(), entries: Vec::new(), expiry: None, review: None, place };
                logs.by_key.entry(key).or_insert(log)
            }
            _ => return Ok(Append::Conflict),
        };
        log.entries.extend_from_slice(entries);
        logs.bytes += weight(entries);
        log.expiry = ttl.and_then(|ttl| now.checked_add(ttl));
        if let Some(expiry) = log.expiry.filter(|expiry| log.review.is_none_or(|review| *expiry < review)) {
            if let Some(review) = log.review.replace(expiry) {
                logs.by_expiry.remove(&(review, log.key.clone()));
            }
            logs.by_expiry.insert((expiry, log.key.clone()));
            if logs.sweeper.as_ref().is_none_or(|task| task.is_finished()) {
                logs.sweeper = Some(tokio::spawn(sweep_while_alive(Arc::downgrade(&self.0))));
            }
        }
        Ok(Append::Written)
    }

    async fn remove(&self, key: &str) -> Result<(), StoreError> {
        self.0.logs.lock().remove(key);
        Ok(())
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Keys, StoreError> {
        let mut logs = self.0.logs.lock();
        logs.sweep(Instant::now());
        logs.roll.page(prefix, cursor)
    }

    async fn time_left(&self, key: &str) -> Result<Option<Duration>, StoreError> {
        let now = Instant::now();
        let mut logs = self.0.logs.lock();
        logs.sweep(now);
        Ok(logs.by_key.get(key).and_then(|log| log.expiry).map(|expiry| expiry - now))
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
    use super::*;

    const MINUTE: Option<Duration> = Some(Duration::from_secs(60));

    #[tokio::test(start_paused = true)]
    async fn expired_logs_are_freed_unprompted() {
        let store = MemoryStore::new();
        assert_eq!(store.append("k", 0, &["a".into()], MINUTE).await.unwrap(), Append::Written);
        assert!(store.bytes_used() > 0);
        tokio::time::sleep(Duration::from_secs(62)).await;
        assert_eq!(store.bytes_used(), 0);
    }

    #[tokio::test]
    async fn a_full_store_refuses_new_logs_and_lets_live_ones_grow() {
        let (store, entry) = (MemoryStore::with_limit(1000), [Bytes::from(vec![0; 600])]);
        assert_eq!(store.append("live", 0, &entry, MINUTE).await.unwrap(), Append::Written);
        let refusal = store.append("new", 0, &entry, MINUTE).await.unwrap_err();
        assert!(refusal.is_full() && refusal.to_string().contains("limit"));
        assert_eq!(store.append("live", 1, &entry, MINUTE).await.unwrap(), Append::Written);
        assert_eq!(store.read("live", 0).await.unwrap().len(), 2);
    }

    #[tokio::test(start_paused = true)]
    async fn a_listing_gives_every_lasting_log_while_others_expire_and_their_places_are_freed_and_reused() {
        let (store, entry) = (MemoryStore::new(), [Bytes::new()]);
        let write = async |key: String, ttl| {
            assert_eq!(store.append(&key, 0, &entry, ttl).await.unwrap(), Append::Written);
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
