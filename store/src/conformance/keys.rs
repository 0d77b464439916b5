//! The rules of listing keys.

use std::collections::BTreeSet;

use futures::future::join_all;

use super::{
    LONG,
    probe::{Probe, numbered, only, remove_all},
};
use crate::{Card, Keys, Store, Write};

/// Enough for several pages.
const MANY: usize = 250;

/// A whole listing, whose pages come from each of `handles` in turn.
async fn list(handles: &[&dyn Store], prefix: &str, mut after_each: impl AsyncFnMut(&Keys)) -> BTreeSet<String> {
    let (mut keys, mut cursors, mut cursor) = (BTreeSet::new(), BTreeSet::new(), None::<String>);
    loop {
        let page = handles[cursors.len() % handles.len()].list(prefix, cursor.as_deref()).await.expect("list failed");
        keys.extend(page.keys().iter().cloned());
        after_each(&page).await;
        let Some(next) = page.next() else { return keys };
        assert!(cursors.insert(next.to_owned()), "a listing moves on with each page");
        cursor = Some(next.into());
    }
}

pub async fn listed(store: &dyn Store, prefix: &str) -> BTreeSet<String> {
    list(&[store], prefix, async |_| ()).await
}

/// Half of the keys that can have a card get only that.
async fn written<'a>(store: &'a dyn Store, keys: impl IntoIterator<Item = String>) -> Vec<Probe<'a>> {
    let writes = keys.into_iter().enumerate().map(async |(number, key)| {
        let has_card = number % 2 == 0 && key.starts_with("f:");
        let record = Probe::at(store, key).await;
        record.write(if has_card { only(Card::new("", LONG)) } else { Write::append_at(0, numbered(1), LONG) }).await;
        record
    });
    join_all(writes).await
}

/// Removing what has been listed catches a cursor that counts keys, which would then skip some.
pub async fn every_record_is_listed_while_others_go(one: &dyn Store, other: &dyn Store) {
    for prefix in ["conformance:many:", "f:conformance:many:"] {
        let records = written(one, (0..MANY).map(|number| format!("{prefix}{number}"))).await;
        let remove = async |page: &Keys| {
            join_all(records.iter().filter(|record| page.keys().contains(&record.key)).map(Probe::remove)).await;
        };
        let found = list(&[one, other], prefix, remove).await;
        let keys: BTreeSet<_> = records.into_iter().map(|record| record.key).collect();
        assert!(found == keys, "a listing gives every record with the prefix, by its own key, and no other");
        assert!(listed(one, prefix).await.is_empty(), "a removed record is not listed");
    }
}

pub async fn a_prefix_is_literal(store: &dyn Store) {
    let ends =
        ["", "a", "A", "ab", "b", "*", "?", "[a]", "[", "\\", "\\a", "%", "_", "'", "{a}", "é", "я", "\u{10FFFF}"];
    let starts = ["conformance:literal:", "#conformance:literal:"];
    let keys = ends.iter().map(|end| format!("{}{end}", starts[0])).chain([starts[1].into()]);
    let records = written(store, keys).await;
    for Probe { key: prefix, .. } in &records {
        let expected: BTreeSet<_> =
            records.iter().map(|record| record.key.clone()).filter(|key| key.starts_with(prefix)).collect();
        assert_eq!(listed(store, prefix).await, expected, "the prefix {prefix:?} is literal text");
    }
    remove_all(&records).await;
}

pub async fn a_strange_cursor_does_no_harm(store: &dyn Store) {
    let records = written(store, ["cursor", "cursor:k", "cursory"].map(|name| format!("conformance:{name}"))).await;
    let (huge, long) = (u64::MAX.to_string(), "9".repeat(5000));
    for cursor in ["", "0", "-1", &huge, &long, "'; --", "\0", "1\r\n", "ключ", "conformance:", "conformance:cursor:\0"]
    {
        match store.list("conformance:cursor:", Some(cursor)).await {
            Ok(page) => {
                assert!(page.keys().iter().all(|key| *key == records[1].key), "no cursor leads out of the prefix")
            }
            Err(error) => assert!(!error.is_uncertain(), "a strange cursor is refused, or gives a page: {error}"),
        }
    }
    remove_all(&records).await;
}
