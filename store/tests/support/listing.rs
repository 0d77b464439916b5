//! What our stores do in a listing, beyond the contract: a page is bounded, and a made-up cursor is named.

use std::{collections::BTreeSet, time::Duration};

use futures::future::join_all;
use mrtr_store::{Card, Store, Write};

const HOUR: Option<Duration> = Some(Duration::from_secs(3600));

/// Writes `count` logs whose keys start with `prefix`, and returns those.
pub async fn fill(store: &impl Store, prefix: &str, count: usize) -> BTreeSet<String> {
    let keys: Vec<_> = (0..count).map(|number| format!("{prefix}{number}")).collect();
    let write = Write::append_at(0, ["e".into()], HOUR);
    for some in keys.chunks(50) {
        let writes = some.iter().map(async |key| store.write(key, &write).await.unwrap().0);
        assert!(join_all(writes).await.iter().all(|outcome| outcome.is_written()));
    }
    keys.into_iter().collect()
}

async fn in_order(store: &impl Store, prefix: &str, cursor: Option<&str>) -> Vec<String> {
    let (mut keys, mut cursor) = (Vec::new(), cursor.map(String::from));
    for _ in 0..100 {
        let page = store.list(prefix, cursor.as_deref()).await.unwrap();
        assert!(page.keys().len() <= 400, "a page of {} keys", page.keys().len());
        keys.extend(page.keys().iter().cloned());
        let Some(next) = page.next() else { return keys };
        cursor = Some(next.into());
    }
    panic!("the listing does not end");
}

/// The keys from `cursor` to the end of the listing.
pub async fn listed(store: &impl Store, prefix: &str, cursor: Option<&str>) -> BTreeSet<String> {
    in_order(store, prefix, cursor).await.into_iter().collect()
}

pub async fn lists_each_key_once(store: &impl Store) {
    let mut keys = fill(store, "listed:", 500).await;
    assert_eq!(listed(store, "listed:", None).await, keys);
    let whole = Write::append_at(0, ["e".into()], HOUR).with_card(Card::new("c", HOUR).label("listed", 0));
    assert!(store.write("5:listed", &whole).await.unwrap().0.is_written());
    keys.insert("5:listed".into());
    let mut all = in_order(store, "", None).await;
    all.retain(|key| key.contains("listed"));
    all.sort();
    assert_eq!(all, Vec::from_iter(keys));

    let refusal = store.list("listed:", Some("nonsense")).await.unwrap_err();
    assert!(refusal.to_string().contains("cursor") && !refusal.is_worth_retrying() && !refusal.is_unsupported());
}
