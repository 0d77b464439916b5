//! The rules that hold when writers race, through one handle or through two.

use futures::future::{join, join_all};

use super::{
    LONG,
    probe::{Probe, keys_under, numbered, only, remove_all},
};
use crate::{Card, Record, Store, Version, Write, WriteOutcome};

pub async fn handles_see_the_same_records(one: &dyn Store, other: &dyn Store) {
    const LABEL: &str = "conformance:shared";
    let (here, entries) = (Probe::new(one, 9, "shared").await, numbered(20));
    let (there, mut version) = (here.through(other), Version::ABSENT);
    for len in 0..entries.len() {
        let (writer, reader) = if len % 2 == 0 { (&here, &there) } else { (&there, &here) };
        assert_eq!(reader.read().await.entries(), &entries[..len], "a handle sees its own writes");
        let card = Card::new("card", LONG).label(LABEL, 0);
        version = writer.write(Write::append(&version, &entries[len..=len], LONG).with_card(card)).await;
        let read = reader.read().await;
        assert_eq!((read.entries(), read.version()), (&entries[..=len], &version), "a handle sees another's write");
    }
    assert_eq!(here.read().await.now().epoch(), there.read().await.now().epoch(), "handles agree on the epoch");
    assert_eq!(keys_under(one, LABEL).await, [&*here.key], "a handle finds what another has labelled");
    there.remove().await;
    assert!(keys_under(one, LABEL).await.is_empty(), "a handle sees another's removal at once");
}

pub async fn one_write_wins_at_a_version(one: &dyn Store, other: &dyn Store) {
    const RACERS: usize = 8;
    let here = Probe::new(one, 10, "race").await;
    let handles = [here.through(other), here];
    let label = |racer| format!("a:conformance:racer {racer}");
    // Creating a record, adding to its log, changing only its card and removing it are often separate code.
    for round in 0..24 {
        let before = handles[0].read().await;
        let (version, len) = (before.version(), before.version().log_len());
        let entries = |racer: usize| vec![numbered(RACERS).remove(racer); if round % 4 < 2 { 3 } else { 0 }];
        let write = |racer: usize| {
            let write = match round % 4 {
                1 if racer % 4 < 2 => Write::append_at(len, entries(racer), LONG),
                3 => return Write::remove(Some(version)),
                _ => Write::append(version, entries(racer), LONG).if_in(before.now().epoch()),
            };
            write.with_card(Card::new(label(racer), LONG).label(label(racer), 0))
        };
        let racers = join_all((0..RACERS).map(|racer| handles[racer % 2].try_write(write(racer))));
        let (outcomes, meanwhile) = join(racers, handles[0].read_from(len)).await;
        let winners: Vec<_> = (0..RACERS).filter(|racer| outcomes[*racer] != WriteOutcome::Conflict).collect();
        let [winner] = winners[..] else { panic!("exactly one write at a version is made, and not {winners:?}") };

        let card = (round % 4 < 3).then(|| label(winner).into());
        let card_of = |read: &Record| read.card().map(|card| card.value().clone());
        let seen = |read: Record| (card_of(&read), read.into_entries());
        let (old, new) = ((card_of(&before), Vec::new()), (card.clone(), entries(winner)));
        assert!([&old, &new].contains(&&seen(meanwhile)), "a read sees all of a write, or none of it");
        for handle in &handles {
            assert_eq!(seen(handle.read_from(len).await), new, "every handle reads the winner's write");
        }
        let found = join_all((0..RACERS).map(async |racer| keys_under(one, &label(racer)).await.len())).await;
        let labelled: Vec<_> = (0..RACERS).filter(|racer| found[*racer] > 0).collect();
        assert_eq!(labelled, Vec::from_iter(card.map(|_| winner)), "only the winner's labels are there");
    }
}

pub async fn a_limit_is_never_passed(one: &dyn Store, other: &dyn Store) {
    let labels = ["b:conformance:twins", "conformance:share"];
    let new = |number: usize| async move { Probe::new([one, other][number % 2], 11, &format!("crowd:{number}")).await };
    let records = join_all((0..16).map(new)).await;
    for (round, limit) in (0..8).zip([1, 5].into_iter().cycle()) {
        // Some name the labels in the other order, which deadlocks a store that locks them as they come.
        let write = |racer: usize| {
            let [first, second] = if racer % 4 < 2 { labels } else { [labels[1], labels[0]] };
            let limit_of = |label| if label == labels[round / 2 % 2] { limit } else { 100 };
            let card = Card::new("card", LONG).label(first, 0).label(second, 0);
            only(card).if_fewer_than(limit_of(first), first).if_fewer_than(limit_of(second), second)
        };
        let outcomes = join_all(records.iter().enumerate().map(|(racer, record)| record.try_write(write(racer)))).await;
        let written = outcomes.iter().filter(|outcome| outcome.is_written()).count();
        assert_eq!(written as u64, limit, "racing writes fill a limit, and do not pass it");
        for label in labels {
            assert_eq!(keys_under(other, label).await.len(), written, "only the writes that were made are found");
        }
        remove_all(&records).await;
    }
}
