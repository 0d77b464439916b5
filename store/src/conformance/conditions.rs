//! The rules of a write's conditions, and of epochs.

use std::time::{Duration, SystemTime};

use tokio::time::{sleep, timeout};

use super::{
    LONG, PATIENCE, SHORT,
    probe::{Probe, find, keys_under, numbered, only, remove_all},
};
use crate::{Card, Epoch, Search, Store, Version, Write, WriteOutcome};

/// Epochs that differ from this one in the lowest bit and in the highest, so that a store that
/// compares only a part is caught.
fn others(epoch: Option<Epoch>) -> [Epoch; 2] {
    [1, 1 << 127].map(|bit| Epoch::new(epoch.map_or(0, Epoch::get) ^ bit))
}

pub async fn a_failed_condition_changes_nothing(store: &dyn Store) {
    const STRAY: &str = "conformance:stray";
    let record = Probe::new(store, 5, "conditions").await;
    for _ in 0..2 {
        let before = record.read().await;
        let (version, now, [wrong, far_off]) = (before.version(), before.now(), others(before.now().epoch()));
        let (len, past) = (version.log_len(), now.time() - Duration::from_millis(2));
        let at = |version: &Version| {
            Write::append(version, numbered(1), None).with_card(Card::new("no", None).label(STRAY, 1))
        };
        let stale = || at(&Version::new(len, version.nonce() ^ 1));
        let at_a_limit = |write: Write| write.if_fewer_than(0, STRAY);
        for (write, wanted, rule) in [
            (at(version).if_in(wrong), WriteOutcome::OtherEpoch, "a wrong epoch is refused"),
            (at(version).if_in(far_off), WriteOutcome::OtherEpoch, "a wrong epoch is refused"),
            (Write::remove(None).if_in(wrong), WriteOutcome::OtherEpoch, "a wrong epoch is refused"),
            (stale().if_in(wrong), WriteOutcome::OtherEpoch, "the epoch is checked first"),
            (stale().if_in(now.epoch()), WriteOutcome::Conflict, "a wrong nonce is refused"),
            (at(&Version::new(len + 1, version.nonce())), WriteOutcome::Conflict, "a wrong length is refused"),
            (Write::append_at(len + 1, [], None), WriteOutcome::Conflict, "a wrong length is refused"),
            (Write::append_at(u64::MAX, numbered(1), None), WriteOutcome::Conflict, "a wrong length is refused"),
            (at_a_limit(stale().if_not_after(past)), WriteOutcome::Conflict, "the version is checked second"),
            (at(version).if_not_after(past), WriteOutcome::TooLate, "a late write is refused"),
            (
                at_a_limit(at(version).if_not_after(SystemTime::UNIX_EPOCH)),
                WriteOutcome::TooLate,
                "limits are checked last",
            ),
            (at_a_limit(at(version).if_fewer_than(u64::MAX, STRAY)), WriteOutcome::AtLimit(1), "a limit is named"),
        ] {
            let (outcome, then) = store.write(&record.key, &write).await.expect("write failed");
            assert_eq!(outcome, wanted, "{rule}");
            assert_eq!(then.epoch(), now.epoch(), "a refusal gives the right epoch");
            let after = record.read().await;
            assert_eq!((after.version(), after.entries()), (version, before.entries()), "a refusal changes nothing");
            assert_eq!(after.card().map(Card::value), before.card().map(Card::value), "a refusal changes nothing");
        }
        assert!(keys_under(store, STRAY).await.is_empty(), "a refusal gives no label");
        let sound = Write::append(version, numbered(1), LONG).with_card(Card::new("yes", LONG));
        record.write(sound.if_in(now.epoch()).if_not_after(now.time() + PATIENCE * 6).if_fewer_than(1, STRAY)).await;
    }
    record.remove().await;
}

pub async fn the_epoch_stays_while_nothing_is_lost(store: &dyn Store) {
    const LABEL: &str = "conformance:epoch";
    let record = Probe::new(store, 6, "epoch").await;
    let epoch = record.read().await.now().epoch();
    let write = only(Card::new("card", LONG).label(LABEL, 0)).if_in(epoch);
    let (outcome, then) = store.write(&record.key, &write).await.expect("write failed");
    assert!(outcome.is_written() && then.epoch() == epoch, "a write in the epoch that a read gave is made");
    let found = find(store, &Search::new(LABEL)).await;
    assert_eq!(found.hits().first().map(|hit| hit.now().epoch()), Some(epoch), "what is found has its key's epoch");
    assert!(found.shards().iter().flatten().any(|now| now.epoch() == epoch), "a search gives its shards' epochs");
    record.remove().await;
    assert_eq!(record.read().await.now().epoch(), epoch, "the epoch outlasts a record");
}

pub async fn a_limit_counts_the_other_records(store: &dyn Store) {
    const LABEL: &str = "conformance:limit";
    let records = Probe::many(store, "limit", 5).await;
    let join = |rank| only(Card::new("card", LONG).label(LABEL, rank)).if_fewer_than(3, LABEL);
    for record in &records[..3] {
        record.write(join(1)).await;
    }
    assert_eq!(records[3].try_write(join(1)).await, WriteOutcome::AtLimit(0), "a limit counts records of every group");
    assert!(records[0].try_write(join(2)).await.is_written(), "a record does not count toward its own limit");
    let unlabelled = only(Card::new("card", LONG)).if_fewer_than(3, LABEL);
    assert_eq!(records[3].try_write(unlabelled.clone()).await, WriteOutcome::AtLimit(0), "a new rank frees no place");
    records[0].write(unlabelled).await;
    assert!(records[3].try_write(join(1)).await.is_written(), "dropping a label frees a place");
    records[1].remove().await;
    assert!(records[4].try_write(join(1)).await.is_written(), "a removal frees a place");
    assert_eq!(records[0].try_write(join(1)).await, WriteOutcome::AtLimit(0), "a place is freed only once");
    remove_all(&records).await;
}

pub async fn forgetting_changes_the_epoch(store: &dyn Store, forget: impl AsyncFnOnce()) {
    const LABEL: &str = "7:conformance:forgetting";
    let (record, entry) = (Probe::new(store, 7, "forgetting").await, numbered(1));
    let before = record.read().await.now().epoch().expect("a store that can forget reports an epoch");
    let card = Card::new("card", LONG).label(LABEL, 0);
    let lost = record.write(Write::append_at(0, entry.clone(), LONG).with_card(card).if_in(before)).await;
    forget().await;

    // The write comes first, since a read could refresh an epoch that the store had wrongly cached.
    let late = Write::append(&lost, entry.clone(), LONG).if_in(before);
    let answered = async {
        loop {
            match store.write(&record.key, &late).await {
                Ok(reply) => break reply,
                Err(_) => sleep(SHORT / 20).await,
            }
        }
    };
    let (outcome, then) = timeout(PATIENCE, answered).await.expect("the store answers again");
    assert_eq!(outcome, WriteOutcome::OtherEpoch, "a write in the old epoch is refused");
    let left = record.read().await;
    assert_eq!(left.now().epoch(), then.epoch(), "the write and the read report the same new epoch");
    let after = then.epoch().filter(|after| *after != before).expect("there is a new epoch");
    assert!(entry.starts_with(left.entries()), "a write in the old epoch adds nothing");
    let parts = [left.card().is_some(), !keys_under(store, LABEL).await.is_empty()];
    assert_eq!(parts, [!left.entries().is_empty(); 2], "a log, its card and its labels are lost together");
    let anew = record.write(Write::replace(Some(left.version()), entry, LONG).if_in(after)).await;
    assert_ne!(anew, lost, "a version that was lost does not come back");
    record.remove().await;
}
