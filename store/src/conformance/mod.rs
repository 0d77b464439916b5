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
//! # let (one, other) = (store.clone(), store);
//!
//! // Two connections to one backend, as two replicas have.
//! conformance::check_shared_store(&one, &other).await;
//! conformance::check_shared_bus(&one, &other).await;
//! # }
//! ```

mod bus;
mod epochs;
mod listing;
mod logs;

use std::time::Duration;

use futures::future::join3;

use crate::{Append, Bus, Bytes, Epoch, Store};

const LONG: Option<Duration> = Some(Duration::from_secs(600));
const SHORT: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(10);

/// Checks every rule of [`Store`] that holds without a fault, for a store with or without an epoch.
///
/// A store that keeps the defaults of [`Store::list`] and [`Store::time_left`] passes.
pub async fn check_store(store: &impl Store) {
    logs::reads_see_appends_in_order(store).await;
    logs::a_wrong_length_changes_nothing(store).await;
    logs::one_of_many_racing_appends_wins(store).await;
    logs::keys_and_entries_are_opaque(store).await;
    epochs::reads_and_appends_agree_on_the_epoch(store).await;
    epochs::a_wrong_epoch_changes_nothing(store).await;
    listing::a_prefix_is_literal(store).await;
    listing::every_log_is_listed_while_others_go(store, store).await;
    listing::a_strange_cursor_does_no_harm(store).await;
    listing::the_time_left_follows_the_last_append(store).await;
    join3(
        logs::the_last_append_sets_the_expiry(store),
        epochs::only_the_right_epoch_sets_the_expiry(store),
        listing::an_expired_log_is_not_listed_and_has_no_time_left(store),
    )
    .await;
}

/// Checks that two handles to one backend act as one store. Open each by itself, as two replicas
/// would: clones can share a lock or a cache that hides a race.
pub async fn check_shared_store(one: &impl Store, other: &impl Store) {
    logs::handles_see_the_same_logs(one, other).await;
    logs::one_append_wins_a_race_between_handles(one, other).await;
    listing::every_log_is_listed_while_others_go(one, other).await;
}

/// Checks that a store's epoch changes when it may have lost writes.
///
/// `forget` brings that about for every key, as by promoting a replica. The store may fail for up to
/// ten seconds afterwards, while it reconnects.
pub async fn check_forgetting(store: &impl Store, forget: impl AsyncFnOnce()) {
    epochs::forgetting_changes_the_epoch(store, forget).await;
}

/// Checks every rule of [`Bus`] that holds without a fault.
pub async fn check_bus(bus: &impl Bus) {
    bus::subscribers_get_their_channel_in_order(bus, bus).await;
}

/// Checks that two handles to one backend, each opened by itself, act as one bus.
pub async fn check_shared_bus(one: &impl Bus, other: &impl Bus) {
    bus::subscribers_get_their_channel_in_order(one, other).await;
    bus::long_and_repeated_messages_arrive(one, other).await;
    bus::racing_publishers_lose_nothing(one, other).await;
}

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

    /// The same log, by way of another handle.
    fn through(&self, store: &'a dyn Store) -> Self {
        Self { store, key: self.key.clone() }
    }

    async fn append(&self, expected_len: u64, entries: &[Bytes], ttl: Option<Duration>) -> Append {
        self.store.append(&self.key, expected_len, entries, ttl).await.expect("append failed")
    }

    async fn append_in(&self, epoch: Epoch, expected_len: u64, entries: &[Bytes], ttl: Option<Duration>) -> Append {
        self.store.append_in(epoch, &self.key, expected_len, entries, ttl).await.expect("append_in failed")
    }

    async fn write(&self, expected_len: u64, entries: &[Bytes], ttl: Option<Duration>) {
        let outcome = self.append(expected_len, entries, ttl).await;
        assert_eq!(outcome, Append::Written, "{:?}: an append at the log's length is written", self.key);
    }

    async fn read(&self, from: u64) -> Vec<Bytes> {
        self.store.read(&self.key, from).await.expect("read failed")
    }

    async fn read_with_epoch(&self, from: u64) -> (Vec<Bytes>, Option<Epoch>) {
        self.store.read_with_epoch(&self.key, from).await.expect("read_with_epoch failed")
    }

    async fn epoch(&self) -> Option<Epoch> {
        self.read_with_epoch(0).await.1
    }

    async fn time_left(&self) -> Option<Duration> {
        self.store.time_left(&self.key).await.expect("time_left failed")
    }

    async fn remove(&self) {
        self.store.remove(&self.key).await.expect("remove failed");
    }
}

fn numbered(count: usize) -> Vec<Bytes> {
    (0..count).map(|number| number.to_string().into()).collect()
}
