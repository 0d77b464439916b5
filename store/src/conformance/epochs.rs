//! The rules of epochs, and of having none.

use tokio::time::{sleep, timeout};

use super::{LONG, Log, PATIENCE, SHORT, numbered};
use crate::{Append, Epoch, Store};

/// Epochs that differ from this one in the lowest bit and in the highest, so that a store that
/// compares only a part is caught.
fn others(epoch: Option<Epoch>) -> [Epoch; 2] {
    [1, 1 << 127].map(|bit| Epoch::new(epoch.map_or(0, Epoch::get) ^ bit))
}

pub async fn reads_and_appends_agree_on_the_epoch(store: &dyn Store) {
    let (log, entries) = (Log::new(store, "epoch").await, numbered(3));
    let epoch = log.epoch().await;
    for (len, new) in [(0, &entries[..0]), (0, &entries[..2]), (2, &entries[2..]), (3, &entries[3..])] {
        let Some(epoch) = epoch else {
            log.write(len, new, LONG).await;
            continue;
        };
        let outcome = log.append_in(epoch, len + 1, new, LONG).await;
        assert_eq!(outcome, Append::Conflict, "the right epoch does not excuse a wrong length");
        let outcome = log.append_in(epoch, len, new, LONG).await;
        assert_eq!(outcome, Append::Written, "an append in the epoch that a read reported is written");
    }
    for from in [0, 2, 3, 4] {
        let (read, now) = log.read_with_epoch(from as u64).await;
        assert_eq!(read, entries.get(from..).unwrap_or_default(), "read_with_epoch gives what read gives");
        assert_eq!(now, epoch, "the epoch is the same while nothing is lost");
    }
    log.remove().await;
    assert_eq!(log.epoch().await, epoch, "the epoch outlasts a log");
}

pub async fn a_wrong_epoch_changes_nothing(store: &dyn Store) {
    let (log, entries) = (Log::new(store, "wrong epoch").await, numbered(2));
    let epoch = log.epoch().await;
    for len in 0..entries.len() {
        for wrong in others(epoch) {
            for (expected_len, new) in [(len, &entries[..]), (len, &[]), (len + 1, &entries[..])] {
                let outcome = log.append_in(wrong, expected_len as u64, new, LONG).await;
                assert_eq!(outcome, Append::OtherEpoch(epoch), "a wrong epoch gets the right one, whatever the length");
                assert_eq!(log.read(0).await, entries[..len], "a wrong epoch adds nothing");
            }
        }
        log.write(len as u64, &entries[len..=len], LONG).await;
    }
    log.remove().await;
}

pub async fn only_the_right_epoch_sets_the_expiry(store: &dyn Store) {
    let (kept, expiring) = (Log::new(store, "epoch kept").await, Log::new(store, "epoch expiring").await);
    let entry = numbered(1);
    let refused = async |log: &Log<'_>, ttl| {
        let outcome = log.append_in(others(log.epoch().await)[0], 1, &[], ttl).await;
        assert!(matches!(outcome, Append::OtherEpoch(_)), "a wrong epoch is refused with no entries too");
    };
    kept.write(0, &entry, LONG).await;
    refused(&kept, Some(SHORT / 2)).await;
    match expiring.epoch().await {
        Some(epoch) => assert_eq!(expiring.append_in(epoch, 0, &entry, Some(SHORT)).await, Append::Written),
        None => expiring.write(0, &entry, Some(SHORT)).await,
    }
    refused(&expiring, None).await;

    let expired = async {
        while !expiring.read(0).await.is_empty() {
            sleep(SHORT / 20).await;
        }
    };
    timeout(PATIENCE, expired).await.expect("a log expires, and a wrong epoch does not renew it");
    assert_eq!(kept.read(0).await, entry, "a wrong epoch does not shorten a log's life");
    kept.remove().await;
}

pub async fn forgetting_changes_the_epoch(store: &dyn Store, forget: impl AsyncFnOnce()) {
    let (log, entry) = (Log::new(store, "forgetting").await, numbered(1));
    let before = log.epoch().await.expect("a store that can forget reports an epoch");
    assert_eq!(log.append_in(before, 0, &entry, LONG).await, Append::Written);
    forget().await;

    // The append comes first, since a read could refresh an epoch that the store had wrongly cached.
    let answered = async {
        loop {
            match store.append_in(before, &log.key, 1, &entry, LONG).await {
                Ok(outcome) => break outcome,
                Err(_) => sleep(SHORT / 20).await,
            }
        }
    };
    let outcome = timeout(PATIENCE, answered).await.expect("the store answers again");
    assert!(matches!(outcome, Append::OtherEpoch(_)), "an append in the old epoch is refused, not {outcome:?}");
    let (left, after) = log.read_with_epoch(0).await;
    assert_eq!(outcome, Append::OtherEpoch(after), "the append and the read report the same new epoch");
    let after = after.filter(|after| *after != before).expect("there is a new epoch");
    assert!(entry.starts_with(&left), "an append in the old epoch adds nothing");
    let outcome = log.append_in(after, left.len() as u64, &entry, LONG).await;
    assert_eq!(outcome, Append::Written, "an append in the new epoch is written");
    log.remove().await;
}
