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
