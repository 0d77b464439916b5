//! The rules of reading and writing one record.

use std::time::Duration;

use futures::future::join_all;
use tokio::time::sleep;

use super::{
    LONG, PATIENCE, SHORT,
    probe::{Probe, numbered, only, remove_all},
};
use crate::{Bytes, Card, Store, Version, Write, WriteOutcome};

pub async fn reads_see_appends_in_order(store: &dyn Store) {
    let entries = numbered(10_000);
    for record in [Probe::new(store, 0, "order").await, Probe::without_group(store, "order").await] {
        assert_eq!(record.write(Write::append_at(0, [], LONG)).await, Version::ABSENT, "nothing makes no record");
        let absent = record.read().await;
        assert!(absent.entries().is_empty() && absent.card().is_none(), "an absent record is empty");
        assert_eq!((absent.version(), absent.written_at(), absent.log_ttl()), (&Version::ABSENT, None, None));

        let first = record.write(Write::append(&Version::ABSENT, &entries[..2], LONG)).await;
        let second = record.write(Write::append(&first, &entries[2..], LONG)).await;
        assert_eq!([first.log_len(), second.log_len()], [2, 10_000], "a version has the log's length");
        for from in [0, 9_999, 10_000, 20_000, u64::MAX] {
            let read = record.read_from(from).await;
            assert!(
                read.entries() == &entries[from.min(10_000) as usize..],
                "a read starts at {from}, and is in order"
            );
            assert_eq!(read.version(), &second, "a read gives the whole record's version, wherever it starts");
        }
        assert_eq!(
            record.try_write(Write::remove(Some(&first))).await,
            WriteOutcome::Conflict,
            "a removal heeds a version"
        );
        record.write(Write::remove(Some(&second))).await;
        assert_eq!(record.read().await.version(), &Version::ABSENT, "a removed record is absent");
    }
}

pub async fn a_write_replaces_the_card_and_can_replace_the_log(store: &dyn Store) {
    let (record, entries) = (Probe::new(store, 1, "card").await, numbered(4));
    let card = |value: &'static str| Card::new(value, LONG);
    for (write, log, value) in [
        (Write::append_at(0, [], LONG).with_card(card("alone")), &entries[..0], Some("alone")),
        (Write::append_at(0, &entries[..3], LONG).with_card(card("")), &entries[..3], Some("")),
        (Write::append_at(3, [], LONG).with_card(card("renewed")), &entries[..3], Some("renewed")),
        (Write::append_at(3, [], LONG), &entries[..3], None),
        (Write::replace(None, &entries[2..], LONG).with_card(card("anew")), &entries[2..], Some("anew")),
        (Write::replace(None, &entries[..2], LONG), &entries[..2], None),
        (only(card("no log")), &entries[..0], Some("no log")),
        (Write::append_at(0, [], LONG), &entries[..0], None),
    ] {
        let (version, read) = (record.write(write).await, record.read().await);
        assert_eq!(read.entries(), log, "an append keeps the log, and a replacement does not");
        assert_eq!(read.card().map(|card| card.value().clone()), value.map(Bytes::from), "a write replaces the card");
        assert_eq!(read.version(), &version, "a read gives the version that the write gave");
    }
    assert_eq!(record.read().await.version(), &Version::ABSENT, "a record with no entries and no card is absent");
}

pub async fn no_version_comes_back(store: &dyn Store) {
    for record in [Probe::new(store, 2, "versions").await, Probe::without_group(store, "versions").await] {
        let mut seen = vec![Version::ABSENT];
        for _ in 0..2 {
            let entry = || numbered(1);
            for write in
                [Write::append_at(0, entry(), LONG), Write::append_at(1, [], LONG), Write::replace(None, entry(), LONG)]
            {
                let version = record.write(write).await;
                assert!(!seen.contains(&version), "every write gives a new version, even after a removal");
                seen.push(version);
            }
            record.remove().await;
        }
    }
}

pub async fn keys_entries_and_cards_are_opaque(store: &dyn Store) {
    let names = ["k", "K", "k ", "k*", "{k}", "k}", "{}", "k\r\nDEL k", "k'; --", "../k", "k\0", "ключ"];
    let bytes = |size| (0..=255).cycle().take(size).collect::<Bytes>();
    for start in ["3:conformance:", "conformance:", "#conformance:"] {
        let records = join_all(names.map(|name| Probe::at(store, format!("{start}{name}")))).await;
        let entries = |name: &'static str| [name.into(), Bytes::new(), bytes(if name == "k" { 300_000 } else { 256 })];
        let card = start.starts_with('3').then(|| Card::new(bytes(5000), None));
        for (record, name) in records.iter().zip(names) {
            record.write(Write::append(&Version::ABSENT, entries(name), LONG).with_card(card.clone())).await;
        }
        for (record, name) in records.iter().zip(names) {
            let read = record.read().await;
            assert!(read.entries() == entries(name) && read.card() == card.as_ref(), "{name:?} keeps its own bytes");
        }
        remove_all(&records).await;
    }
}

pub async fn replies_tell_the_time(store: &dyn Store) {
    let record = Probe::new(store, 4, "time").await;
    let (before, pause) = (record.read().await.now().time(), SHORT / 10);
    let mut last = before;
    for (len, ttl) in (0..).zip([PATIENCE * 30, PATIENCE * 60, PATIENCE * 6]) {
        let write = Write::append_at(len, numbered(1), Some(ttl)).with_card(Card::new("card", Some(ttl * 2)));
        let (_, written) = store.write(&record.key, &write).await.expect("write failed");
        sleep(pause).await;
        let read = record.read().await;
        assert!(written.time() >= last, "the clock does not go back by itself");
        assert_eq!(read.written_at(), Some(written.time()), "a read gives the time of the last write");
        last = read.now().time();
        let passed = last.duration_since(written.time()).unwrap_or_default();
        assert!((pause / 2..PATIENCE).contains(&passed), "the clock moves by about {pause:?}, and not {passed:?}");
        let is_about = |left: Option<Duration>, ttl| left.is_some_and(|left| (ttl - PATIENCE..ttl).contains(&left));
        assert!(is_about(read.log_ttl(), ttl), "the log has a little under {ttl:?} left: {read:?}");
        assert!(is_about(read.card().and_then(Card::ttl), ttl * 2), "the card has its own time left: {read:?}");
    }
    record.write(Write::append_at(3, [], None).with_card(Card::new("card", LONG))).await;
    let read = record.read().await;
    assert_eq!((read.log_ttl(), read.card().map(Card::ttl)), (None, Some(None)), "a card lasts as long as its log");
    record.remove().await;
}
