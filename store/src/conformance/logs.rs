//! The rules of reading, appending and expiry.

use futures::future::{join, join_all};
use tokio::time::{sleep, timeout};

use super::{LONG, Log, PATIENCE, SHORT, numbered};
use crate::{Append, Bytes, Store};

pub async fn reads_see_appends_in_order(store: &dyn Store) {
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

pub async fn a_wrong_length_changes_nothing(store: &dyn Store) {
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

pub async fn one_of_many_racing_appends_wins(store: &dyn Store) {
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

pub async fn keys_and_entries_are_opaque(store: &dyn Store) {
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

pub async fn the_last_append_sets_the_expiry(store: &dyn Store) {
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

pub async fn handles_see_the_same_logs(one: &dyn Store, other: &dyn Store) {
    let (here, entries) = (Log::new(one, "shared").await, numbered(20));
    let there = here.through(other);
    for len in 0..entries.len() {
        let (writer, reader) = if len % 2 == 0 { (&here, &there) } else { (&there, &here) };
        assert_eq!(reader.read(0).await, entries[..len], "a handle sees its own appends");
        writer.write(len as u64, &entries[len..=len], LONG).await;
        assert_eq!(reader.read(0).await, entries[..=len], "a handle sees another's append at once");
    }
    assert_eq!(here.epoch().await, there.epoch().await, "handles agree on the epoch");
    there.remove().await;
    assert!(here.read(0).await.is_empty(), "a handle sees another's removal at once");
}

pub async fn one_append_wins_a_race_between_handles(one: &dyn Store, other: &dyn Store) {
    let here = Log::new(one, "shared race").await;
    let handles = [here.through(other), here];
    let epoch = handles[0].epoch().await;
    let batches: Vec<_> = numbered(8).into_iter().map(|entry| vec![entry; 3]).collect();
    for round in 0..20 {
        // Creating a log and adding to one are often separate code, so every other round starts afresh.
        let len = round % 2 * 3;
        let racers = batches.iter().enumerate().map(async |(racer, batch)| match epoch {
            Some(epoch) if racer % 4 < 2 => handles[racer % 2].append_in(epoch, len, batch, LONG).await,
            _ => handles[racer % 2].append(len, batch, LONG).await,
        });
        let (outcomes, meanwhile) = join(join_all(racers), handles[0].read(len)).await;
        let winners: Vec<_> = (0..batches.len()).filter(|&i| outcomes[i] == Append::Written).collect();
        assert_eq!(winners.len(), 1, "exactly one append at a length is written, whichever handle it came through");
        assert!(meanwhile.is_empty() || meanwhile == batches[winners[0]], "a read sees all of an append or none");
        for handle in &handles {
            assert_eq!(handle.read(len).await, batches[winners[0]], "every handle reads the winner's entries");
        }
        if len > 0 {
            handles[0].remove().await;
        }
    }
}
