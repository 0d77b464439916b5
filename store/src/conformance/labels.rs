//! The rules of labels and of finding.

use std::ops::Bound;

use futures::future::join_all;

use super::{
    LONG,
    probe::{Probe, find, keys_under, numbered, only, remove_all},
};
use crate::{Card, Cursor, Found, Label, Search, Store, Write};

/// Every page of a search, from each of `handles` in turn.
async fn all_pages(handles: &[&dyn Store], search: Search, mut after_each: impl AsyncFnMut(&Found)) -> Vec<Cursor> {
    let (mut places, mut search) = (Vec::new(), search);
    for page in 0..1000 {
        let found = find(handles[page % handles.len()], &search).await;
        assert!(found.hits().len() < search.to_fetch(), "a page holds no more than was asked for");
        places.extend(found.hits().iter().map(|hit| Cursor::new(hit.rank(), hit.key())));
        after_each(&found).await;
        let Some(next) = found.next() else { return places };
        search = search.after(next);
    }
    panic!("a search moves on with each page");
}

pub async fn a_write_replaces_the_labels(store: &dyn Store) {
    let names = ["conformance:a", "conformance:b", "8:conformance:c"];
    let record = Probe::new(store, 8, "labels").await;
    let top = Some(Label::MAX_RANK);
    for (len, ranks) in (0..).zip([[Some(0), top, None], [Some(0), Some(7), Some(7)], [None, None, top], [None; 3]]) {
        let labels = names.into_iter().zip(ranks).filter_map(|(name, rank)| Some((name, rank?)));
        let card = labels.fold(Card::new(len.to_string(), LONG), |card, (name, rank)| card.label(name, rank));
        let version = record.write(Write::append_at(len, numbered(1), LONG).with_card(card.clone())).await;
        let read = record.read().await;
        assert_eq!(read.card().map(Card::labels), Some(card.labels()), "a read gives the labels");
        for (name, rank) in names.into_iter().zip(ranks) {
            let found = find(store, &Search::new(name)).await;
            let ranks: Vec<_> = found.hits().iter().map(|hit| hit.rank()).collect();
            assert_eq!(ranks, Vec::from_iter(rank), "a write replaces the labels and their ranks");
            assert_eq!(found.total(), ranks.len() as u64, "the total follows the labels");
            for hit in found.hits() {
                assert_eq!((hit.key(), hit.card().ok()), (&*record.key, Some(card.value())), "a hit has its card");
                assert_eq!((hit.version(), Some(hit.written_at())), (&version, read.written_at()), "a hit is current");
                assert!(hit.now().time() >= read.now().time(), "a hit has the store's time");
            }
        }
    }
    for last in [Write::append_at(0, numbered(1), LONG), Write::remove(None)] {
        record.label(names[0], 1).await;
        record.write(last).await;
        assert!(keys_under(store, names[0]).await.is_empty(), "labels go with their card");
    }
}

pub async fn labels_are_opaque(store: &dyn Store) {
    let ends = ["", "l", "L", "l ", "l*", "%", "{l}", "l\0", "l'; --", "l\r\n", "метка", &"l".repeat(243)];
    let records = Probe::many(store, "{opaque}\0", ends.len()).await;
    for (record, end) in records.iter().zip(ends) {
        record.label(&format!("conformance:{end}"), 0).await;
    }
    for (record, end) in records.iter().zip(ends) {
        assert_eq!(keys_under(store, &format!("conformance:{end}")).await, [&*record.key], "{end:?} is its own label");
    }
    remove_all(&records).await;
}

pub async fn pages_follow_ranks_and_then_keys(store: &dyn Store) {
    const LABEL: &str = "conformance:pages";
    // Few ranks make many ties. The keys' order differs by collation, and the ranks' as text or as short floats.
    let ranks = [0, 9, 10, Label::MAX_RANK - 1, Label::MAX_RANK];
    let ends = ["a", "B", "_c", "é", "a ", "Z", "-"];
    let new = |number: usize| async move {
        Probe::new(store, number % 3 * 7, &format!("{}{number}", ends[number % 7])).await
    };
    let records = join_all((0..70).map(new)).await;
    let mut places: Vec<_> =
        records.iter().zip(ranks.iter().cycle()).map(|(record, rank)| Cursor::new(*rank, &*record.key)).collect();
    join_all(records.iter().zip(&places).map(|(record, place)| record.label(LABEL, place.rank()))).await;
    places.sort();

    let ranges = [
        (Bound::Unbounded, Bound::Unbounded),
        (Bound::Included(9), Bound::Included(10)),
        (Bound::Excluded(9), Bound::Excluded(Label::MAX_RANK)),
        (Bound::Included(Label::MAX_RANK), Bound::Included(u64::MAX)),
        (Bound::Included(10), Bound::Excluded(9)),
    ];
    for (range, page_len) in ranges.into_iter().zip([3, 14, 100, 1, 5]) {
        let search = Search::new(LABEL).ranks(range).at_most(page_len);
        let check_total = async |page: &Found| assert_eq!(page.total(), 70, "the total is of the whole label");
        let mut wanted: Vec<_> = places.iter().filter(|place| search.range().contains(place)).cloned().collect();
        for search in [search.clone(), search.descending()] {
            let found = all_pages(&[store], search, check_total).await;
            assert!(found == wanted, "pages have the ranks in {range:?} once, in order, and ties by their keys' bytes");
            wanted.reverse();
        }
    }
    remove_all(&records).await;
}

/// Taking away what has been found, and the cursor's own record with it, catches a cursor that counts or looks up.
pub async fn paging_misses_nothing_while_others_write(one: &dyn Store, other: &dyn Store) {
    const LABEL: &str = "conformance:busy";
    for search in [Search::new(LABEL), Search::new(LABEL).descending()] {
        let (records, newcomers) = (Probe::many(one, "busy", 60).await, Probe::many(other, "newcomer", 20).await);
        join_all(records.iter().map(|record| record.label(LABEL, 5))).await;
        let mut arriving = newcomers.iter().zip([4, 5, 6].into_iter().cycle());
        let meanwhile = async |page: &Found| {
            let was_found = |record: &&Probe<'_>| page.hits().iter().any(|hit| hit.key() == record.key);
            join_all(records.iter().filter(was_found).map(Probe::remove)).await;
            join_all(arriving.by_ref().take(2).map(|(newcomer, rank)| newcomer.label(LABEL, rank))).await;
            let rewritten = only(Card::new("rewritten", LONG).label(LABEL, 5));
            if records[30].read().await.card().is_some() {
                records[30].write(rewritten).await;
            }
        };
        let found = all_pages(&[one, other], search.at_most(7), meanwhile).await;
        for record in &records {
            let times = found.iter().filter(|place| place.key() == record.key).count();
            assert_eq!(times, 1, "a record that keeps its rank is found exactly once while others come and go");
        }
        remove_all(&newcomers).await;
    }
}
