//! The contract of [`Store`] and [`Bus`] as tests, for people who write a backend.
//!
//! Each function panics at the first broken rule. They use keys and channels that start with
//! `conformance`, and take about a second, most of it waiting for logs to expire.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! # use mrtr_store::{MemoryStore as MyStore, conformance};
//! let store = MyStore::new();
//! conformance::check_store(&store).await;
//! conformance::check_bus(&store).await;
//! # }
//! ```

use std::time::Duration;

use futures::future::join_all;
use tokio::time::{sleep, timeout};

use crate::{Append, Bus, Bytes, Store, Subscription};

const LONG: Option<Duration> = Some(Duration::from_secs(600));
const SHORT: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(10);

/// One log under test, which starts absent.
struct Log<'a> {
    store: &'a dyn Store,
    key: String,
}

impl<'a> Log<'a> {
    async fn new(store: &'a dyn Store, name: &str) -> Self {
        let log = Self { store, key: format!("conformance:{name}") };
        log.remove().await;
        log
    }

    async fn append(&self, expected_len: u64, entries: &[Bytes], ttl: Option<Duration>) -> Append {
        self.store.append(&self.key, expected_len, entries, ttl).await.expect("append failed")
    }

    async fn write(&self, expected_len: u64, entries: &[Bytes], ttl: Option<Duration>) {
        let outcome = self.append(expected_len, entries, ttl).await;
        assert_eq!(outcome, Append::Written, "{:?}: an append at the log's length is written", self.key);
    }

    async fn read(&self, from: u64) -> Vec<Bytes> {
        self.store.read(&self.key, from).await.expect("read failed")
    }

    async fn remove(&self) {
        self.store.remove(&self.key).await.expect("remove failed");
    }
}

fn numbered(count: usize) -> Vec<Bytes> {
    (0..count).map(|number| number.to_string().into()).collect()
}

/// Checks every rule of [`Store`].
pub async fn check_store(store: &impl Store) {
    reads_see_appends_in_order(store).await;
    a_wrong_length_changes_nothing(store).await;
    one_of_many_racing_appends_wins(store).await;
    keys_and_entries_are_opaque(store).await;
    the_last_append_sets_the_expiry(store).await;
}

async fn reads_see_appends_in_order(store: &dyn Store) {
    let (log, entries) = (Log::new(store, "order").await, numbered(10_000));
    assert!(log.read(0).await.is_empty(), "an absent log reads as empty");
    log.write(0, &entries[..2], LONG).await;
    log.write(2, &entries[2..], LONG).await;
    assert!(log.read(0).await == entries, "a read gives every entry, in order");
    assert_eq!(log.read(9_999).await, entries[9_999..], "a read starts at `from`");
    assert!(log.read(10_000).await.is_empty(), "a read at the end is empty");
    assert!(log.read(20_000).await.is_empty(), "a read past the end is empty");
    log.remove().await;
    assert!(log.read(0).await.is_empty(), "a removed log is absent");
}

async fn a_wrong_length_changes_nothing(store: &dyn Store) {
    let (log, entries) = (Log::new(store, "conflict").await, numbered(2));
    assert_eq!(log.append(2, &entries, LONG).await, Append::Conflict, "an absent log has length 0");
    log.write(0, &[], LONG).await;
    log.write(0, &entries, LONG).await;
    for wrong in [0, 1, 3] {
        assert_eq!(log.append(wrong, &entries, LONG).await, Append::Conflict, "length 2 is not {wrong}");
    }
    assert_eq!(log.read(0).await, entries, "a conflict adds nothing");
    log.remove().await;
}

async fn one_of_many_racing_appends_wins(store: &dyn Store) {
    let log = Log::new(store, "race").await;
    let batches: Vec<_> = numbered(32).into_iter().map(|entry| vec![entry; 3]).collect();
    for len in [0, 3] {
        let outcomes = join_all(batches.iter().map(|batch| log.append(len, batch, LONG))).await;
        let winners: Vec<_> = (0..batches.len()).filter(|&i| outcomes[i] == Append::Written).collect();
        assert_eq!(winners.len(), 1, "exactly one append at a length is written");
        assert_eq!(log.read(len).await, batches[winners[0]], "the winner's entries stand together");
    }
    log.remove().await;
}

async fn keys_and_entries_are_opaque(store: &dyn Store) {
    let names = ["k", "K", "k ", "k*", "{k}", "k\r\nDEL k", "k'; --", "../k", "ключ"];
    let logs = join_all(names.map(|name| Log::new(store, name))).await;
    let entries = |name: &'static str| [name.into(), Bytes::new(), (0..=255).cycle().take(300_000).collect()];
    for (log, name) in logs.iter().zip(names) {
        log.write(0, &entries(name), LONG).await;
    }
    for (log, name) in logs.iter().zip(names) {
        assert!(log.read(0).await == entries(name), "{name:?} keeps its own bytes");
        log.remove().await;
    }
}

async fn the_last_append_sets_the_expiry(store: &dyn Store) {
    let names = ["extended", "touched", "persisted", "shortened", "expiring"];
    let logs = join_all(names.map(|name| Log::new(store, name))).await;
    let [extended, touched, persisted, shortened, expiring] = &logs[..] else { unreachable!() };
    let entry = numbered(1);
    for (log, first, more, then) in [
        (extended, Some(SHORT), &entry[..], LONG),
        (touched, Some(SHORT), &[], LONG),
        (persisted, Some(SHORT), &entry[..], None),
        (shortened, None, &entry[..], Some(SHORT)),
    ] {
        log.write(0, &entry, first).await;
        log.write(1, more, then).await;
    }
    expiring.write(0, &entry, Some(SHORT)).await;
    assert_eq!(expiring.append(5, &entry, LONG).await, Append::Conflict, "length 1 is not 5");

    let expired = async {
        while !expiring.read(0).await.is_empty() || !shortened.read(0).await.is_empty() {
            sleep(SHORT / 20).await;
        }
    };
    timeout(PATIENCE, expired).await.expect("a log expires, and a conflict does not renew it");
    assert_eq!(expiring.append(1, &entry, LONG).await, Append::Conflict, "an expired log is absent");
    expiring.write(0, &entry, LONG).await;
    for log in [extended, touched, persisted, expiring] {
        assert!(!log.read(0).await.is_empty(), "{:?} outlives its first expiry", log.key);
        log.remove().await;
    }
}

/// Checks every rule of [`Bus`] that holds without a fault.
pub async fn check_bus(bus: &impl Bus) {
    async fn next(subscription: &mut Subscription) -> Bytes {
        let message = timeout(PATIENCE, subscription.next()).await.expect("a message arrives");
        message.expect("a healthy subscription stays open")
    }
    let publish = async |channel, message: &Bytes| bus.publish(channel, message.clone()).await.expect("publish failed");
    let subscribe = async |channel| bus.subscribe(channel).await.expect("subscribe failed");

    publish("conformance:unheard", &"needs no subscriber".into()).await;
    let mut both = [subscribe("conformance:a").await, subscribe("conformance:a").await];
    let mut starred = subscribe("conformance:*").await;
    let messages = ["first".into(), (0..=255).collect(), Bytes::new()];
    for message in &messages {
        publish("conformance:a", message).await;
    }
    for subscription in &mut both {
        for message in &messages {
            assert_eq!(next(subscription).await, message, "every subscriber gets every message, in order");
        }
    }
    publish("conformance:*", &"own".into()).await;
    assert_eq!(next(&mut starred).await, "own", "a channel's name is not a pattern");
}
