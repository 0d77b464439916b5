//! The conformance suite passes a store that cannot list, so each of ours is also shown to be able to.

use std::{collections::BTreeSet, time::Duration};

use futures::future::join_all;
use mrtr_store::{Append, Store};

const HOUR: Duration = Duration::from_secs(3600);

/// Writes `count` logs whose keys start with `prefix`, and returns those.
pub async fn fill(store: &impl Store, prefix: &str, count: usize) -> BTreeSet<String> {
    let keys: Vec<_> = (0..count).map(|number| format!("{prefix}{number}")).collect();
    for some in keys.chunks(50) {
        let writes = some.iter().map(async |key| store.append(key, 0, &["e".into()], Some(HOUR)).await.unwrap());
        assert!(join_all(writes).await.iter().all(|outcome| *outcome == Append::Written));
    }
    keys.into_iter().collect()
}

/// The keys from `cursor` to the end of the listing.
pub async fn listed(store: &impl Store, prefix: &str, cursor: Option<&str>) -> BTreeSet<String> {
    let (mut keys, mut cursor) = (BTreeSet::new(), cursor.map(String::from));
    for _ in 0..100 {
        let page = store.list(prefix, cursor.as_deref()).await.unwrap();
        assert!(page.keys().len() <= 400, "a page of {} keys", page.keys().len());
        keys.extend(page.keys().iter().cloned());
        let Some(next) = page.next() else { return keys };
        cursor = Some(next.into());
    }
    panic!("the listing does not end");
}

pub async fn lists_and_tells_the_time_left(store: &impl Store) {
    let keys = fill(store, "listed:", 500).await;
    assert_eq!(listed(store, "listed:", None).await, keys);
    assert!(listed(store, "", None).await.is_superset(&keys));
    let left = store.time_left("listed:0").await.unwrap().unwrap();
    assert!(HOUR / 2 < left && left <= HOUR, "{left:?}");

    let refusal = store.list("listed:", Some("nonsense")).await.unwrap_err();
    assert!(refusal.to_string().contains("cursor") && !refusal.is_worth_retrying() && !refusal.is_unsupported());
}
