//! The rules of expiry.

use futures::future::join_all;

use super::{
    LONG, SHORT,
    probe::{Probe, keys_under, numbered, only, remove_all},
};
use crate::{Card, Store, Version, Write, WriteOutcome};

/// Waits until whatever was written for `SHORT` has expired. Touching a record can be what frees it, so the wait is for
/// another.
async fn outlast_short(store: &dyn Store, name: &str) {
    let clock = Probe::without_group(store, name).await;
    clock.write(Write::append_at(0, numbered(1), Some(SHORT + SHORT / 10))).await;
    clock.log_expires().await;
}

pub async fn the_last_write_sets_the_expiry(store: &dyn Store) {
    let (records, short) = (Probe::many(store, "expiry", 6).await, Some(SHORT));
    // A slow store must not let the first write expire before the second.
    let early = Some(SHORT * 2);
    let cases = [(early, 1, LONG), (early, 0, LONG), (early, 1, None), (None, 1, short), (LONG, 0, short)];
    for (record, (first, more, then)) in records.iter().zip(cases) {
        record.write(Write::append_at(0, numbered(1), first)).await;
        record.write(Write::append_at(1, numbered(more), then)).await;
    }
    let refused = &records[5];
    refused.write(Write::append_at(0, numbered(1), early)).await;
    for write in [Write::append_at(5, [], LONG), Write::append_at(1, [], LONG).if_fewer_than(0, "conformance:none")] {
        _ = refused.try_write(write).await;
    }
    refused.log_expires().await;
    for (record, (_, _, then)) in records.iter().zip(cases) {
        let is_there = record.read().await.version() != &Version::ABSENT;
        assert_eq!(is_there, then != short, "{:?} has the expiry of its last write", record.key);
    }
    let late = refused.try_write(Write::append_at(1, numbered(1), LONG)).await;
    assert_eq!(late, WriteOutcome::Conflict, "an expired record is absent");
    refused.write(Write::append(&Version::ABSENT, ["anew".into()], LONG)).await;
    assert_eq!(refused.read().await.entries(), ["anew"], "nothing is left of an expired log");
    remove_all(&records).await;
}

pub async fn a_log_expires_before_its_card(store: &dyn Store) {
    const LABEL: &str = "conformance:outliving";
    let (record, covered) = (Probe::new(store, 12, "outliving").await, Probe::new(store, 12, "outlived").await);
    let card = |ttl| Card::new("card", ttl).label(LABEL, 0);
    covered.write(Write::append_at(0, numbered(1), LONG).with_card(card(Some(SHORT)))).await;
    let whole = record.write(Write::append_at(0, numbered(3), Some(SHORT)).with_card(card(LONG))).await;
    outlast_short(store, "clock of the log").await;

    assert_eq!(keys_under(store, LABEL).await, [&*covered.key, &*record.key], "labels last as long as either part");
    let late = record.try_write(Write::append(&whole, numbered(1), LONG)).await;
    assert_eq!(late, WriteOutcome::Conflict, "a log's expiry changes the version");
    let read = record.read().await;
    assert!(read.entries().is_empty() && read.log_ttl().is_none(), "a log expires at its own time");
    assert!(read.card().is_some() && read.written_at().is_some(), "a card outlives its log");
    assert_eq!(read.version(), &Version::new(0, whole.nonce()), "an expired log has length 0");
    let create = record.try_write(Write::append(&Version::ABSENT, numbered(1), LONG)).await;
    assert_eq!(create, WriteOutcome::Conflict, "a record that has only a card is not absent");
    record.write(Write::append(read.version(), ["anew".into()], LONG)).await;
    assert_eq!(record.read().await.entries(), ["anew"], "nothing is left of an expired log");
    remove_all(&[record, covered]).await;
}

pub async fn an_expired_record_is_under_no_label(store: &dyn Store) {
    let [found, limited, reused] = ["conformance:lapsed", "conformance:lapsed limit", "conformance:reused"];
    let brief = |ttl| only(Card::new("card", ttl).label(found, 1).label(limited, 1));
    // One group has more of them than a store may clear at once.
    let new = |number| async move { Probe::new(store, 13, &format!("lapsed:{number}")).await };
    let (records, last) = (join_all((0..300).map(new)).await, Probe::new(store, 14, "lasting").await);
    records[0].write(brief(LONG)).await;
    join_all(records.iter().map(|record| record.write(brief(Some(SHORT))))).await;
    last.write(brief(Some(SHORT))).await;
    last.write(brief(LONG)).await;
    outlast_short(store, "clock of the labels").await;

    let again = Write::append(&Version::ABSENT, [], None).with_card(Card::new("again", LONG).label(reused, 1));
    records[1].write(again.clone()).await;
    assert!(
        records[2].try_write(again.if_fewer_than(2, limited)).await.is_written(),
        "the expired count toward no limit"
    );
    assert_eq!(
        keys_under(store, found).await,
        [&*last.key],
        "an expired record is under no label, and a renewed one is"
    );
    assert_eq!(keys_under(store, reused).await.len(), 2, "a key that is used again keeps its new labels");
    let listed = super::keys::listed(store, "d:conformance:lapsed:").await;
    assert_eq!(listed.len(), 2, "an expired record is not listed");
    remove_all(&records[1..3]).await;
    last.remove().await;
}
