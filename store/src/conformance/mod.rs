//! The contract of [`Store`] and [`Bus`] as tests, for people who write a backend.
//!
//! Each function panics at the first broken rule. They use keys, labels and channels that have `conformance` in them,
//! and take a few seconds, most of it waiting for records to expire.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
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
//!
//! This store is correct, though each operation looks at every record:
//!
//! ```
//! use std::{
//!     collections::BTreeMap,
//!     sync::{Mutex, MutexGuard, atomic::{AtomicU64, Ordering}},
//!     time::{Duration, SystemTime},
//! };
//!
//! use mrtr_store::*;
//!
//! struct Row {
//!     log: Vec<Bytes>,
//!     nonce: u64,
//!     written: SystemTime,
//!     /// The last write, which has the card and both times to live.
//!     last: Write,
//! }
//!
//! impl Row {
//!     fn version(&self) -> Version {
//!         Version::new(self.log.len() as u64, self.nonce)
//!     }
//!
//!     fn rank(&self, name: &str) -> Option<u64> {
//!         Some(self.last.labels().iter().find(|label| label.name() == name)?.rank())
//!     }
//!
//!     fn left(&self, ttl: Option<Duration>, now: Moment) -> Option<Duration> {
//!         Some(ttl?.saturating_sub(now.time().duration_since(self.written).unwrap_or_default()))
//!     }
//! }
//!
//! #[derive(Default)]
//! struct MapStore {
//!     rows: Mutex<BTreeMap<String, Row>>,
//!     writes: AtomicU64,
//! }
//!
//! impl MapStore {
//!     /// Locks the rows, reads the clock, and drops what has expired.
//!     fn lock(&self) -> (MutexGuard<'_, BTreeMap<String, Row>>, Moment) {
//!         let (mut rows, now) = (self.rows.lock().unwrap(), Moment::new(SystemTime::now(), None));
//!         rows.retain(|_, row| {
//!             if row.left(row.last.log_ttl(), now) == Some(Duration::ZERO) {
//!                 row.log.clear();
//!             }
//!             !row.last.removes() && row.left(row.last.record_ttl(), now) != Some(Duration::ZERO)
//!         });
//!         (rows, now)
//!     }
//! }
//!
//! #[async_trait]
//! impl Store for MapStore {
//!     async fn read(&self, key: &str, from: u64) -> Result<Record, StoreError> {
//!         let (rows, now) = self.lock();
//!         let Some(row) = rows.get(key) else { return Ok(Record::absent(now)) };
//!         let entries = row.log.iter().skip(from as usize).cloned().collect();
//!         Ok(Record::new(now, row.version(), Some(row.written))
//!             .with_log(entries, row.left(row.last.log_ttl(), now))
//!             .with_card(row.last.card().map(|card| card.clone().with_ttl(row.left(row.last.record_ttl(), now)))))
//!     }
//!
//!     async fn write(&self, key: &str, write: &Write) -> Result<(WriteOutcome, Moment), StoreError> {
//!         let (mut rows, now) = self.lock();
//!         let other_rows = || rows.iter().filter(|(other, _)| *other != key);
//!         let others = |label: &str| other_rows().filter(|(_, row)| row.rank(label).is_some()).count() as u64;
//!         if let Some(refusal) = write.refusal(now, &rows.get(key).map_or(Version::ABSENT, Row::version), others) {
//!             return Ok((refusal, now));
//!         }
//!         let mut log = rows.remove(key).map(|row| row.log).unwrap_or_default();
//!         log.truncate(write.position() as usize);
//!         log.extend_from_slice(write.entries());
//!         let nonce = self.writes.fetch_add(1, Ordering::Relaxed) + 1;
//!         rows.insert(key.into(), Row { log, nonce, written: now.time(), last: write.clone() });
//!         Ok((WriteOutcome::Written(write.new_version(nonce)), now))
//!     }
//!
//!     async fn find(&self, search: &Search) -> Result<Found, StoreError> {
//!         let (rows, now) = self.lock();
//!         let place = |key: &str, row: &Row| Some(Cursor::new(row.rank(search.label())?, key));
//!         let all: BTreeMap<_, _> = rows.iter().filter_map(|(key, row)| Some((place(key, row)?, row))).collect();
//!         let mut wanted: Vec<_> = all.range(search.range()).collect();
//!         if search.is_descending() {
//!             wanted.reverse();
//!         }
//!         let hits = wanted.into_iter().take(search.to_fetch()).map(|(place, row)| {
//!             Hit::new(place.clone(), row.last.card().unwrap().value().clone(), row.version(), row.written, now)
//!         });
//!         Ok(Found::new(search, hits.collect(), all.len() as u64, now))
//!     }
//!
//!     async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Keys, StoreError> {
//!         let (rows, _) = self.lock();
//!         let mut keys = rows.keys().filter(|key| key.starts_with(prefix) && Some(key.as_str()) >= cursor).cloned();
//!         Ok(Keys::new(keys.by_ref().take(100).collect(), keys.next()))
//!     }
//! }
//!
//! #[tokio::main(flavor = "current_thread")]
//! async fn main() {
//!     conformance::check_store(&MapStore::default()).await;
//! }
//! ```

mod bus;
mod conditions;
mod expiry;
mod keys;
mod labels;
mod probe;
mod races;
mod records;

use std::time::Duration;

use futures::future::join3;

use crate::{Bus, Store};

const LONG: Option<Duration> = Some(Duration::from_secs(600));
const SHORT: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(10);

/// Checks every rule of [`Store`] that holds without a fault, for a store with or without an epoch.
pub async fn check_store(store: &impl Store) {
    records::reads_see_appends_in_order(store).await;
    records::a_write_replaces_the_card_and_can_replace_the_log(store).await;
    records::no_version_comes_back(store).await;
    records::keys_entries_and_cards_are_opaque(store).await;
    records::replies_tell_the_time(store).await;
    conditions::a_failed_condition_changes_nothing(store).await;
    conditions::the_epoch_stays_while_nothing_is_lost(store).await;
    conditions::a_limit_counts_the_other_records(store).await;
    labels::a_write_replaces_the_labels(store).await;
    labels::labels_are_opaque(store).await;
    labels::pages_follow_ranks_and_then_keys(store).await;
    labels::paging_misses_nothing_while_others_write(store, store).await;
    races::one_write_wins_at_a_version(store, store).await;
    races::a_limit_is_never_passed(store, store).await;
    keys::a_prefix_is_literal(store).await;
    keys::every_record_is_listed_while_others_go(store, store).await;
    keys::a_strange_cursor_does_no_harm(store).await;
    join3(
        expiry::the_last_write_sets_the_expiry(store),
        expiry::a_log_expires_before_its_card(store),
        expiry::an_expired_record_is_under_no_label(store),
    )
    .await;
}

/// Checks that two handles to one backend act as one store. Open each by itself, as two replicas
/// would: clones can share a lock or a cache that hides a race.
pub async fn check_shared_store(one: &impl Store, other: &impl Store) {
    races::handles_see_the_same_records(one, other).await;
    races::one_write_wins_at_a_version(one, other).await;
    races::a_limit_is_never_passed(one, other).await;
    labels::paging_misses_nothing_while_others_write(one, other).await;
    keys::every_record_is_listed_while_others_go(one, other).await;
}

/// Checks that a store's epoch changes when it may have lost writes, and that labels are lost with their records.
///
/// `forget` brings that about for every key, as by promoting a replica. The store may fail for up to
/// ten seconds afterwards, while it reconnects.
pub async fn check_forgetting(store: &impl Store, forget: impl AsyncFnOnce()) {
    conditions::forgetting_changes_the_epoch(store, forget).await;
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
