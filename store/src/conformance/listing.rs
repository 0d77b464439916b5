//! The rules of listing keys and of telling the time left, for a store that does either.

use std::collections::BTreeSet;

use futures::future::join_all;
use tokio::time::{sleep, timeout};

use super::{LONG, Log, PATIENCE, SHORT, numbered};
use crate::{Keys, Store};

/// Enough for several pages.
const MANY: usize = 250;

async fn can_list(store: &dyn Store) -> bool {
    !store.list("conformance:", None).await.is_err_and(|error| error.is_unsupported())
}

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

async fn listed(store: &dyn Store, prefix: &str) -> BTreeSet<String> {
    list(&[store], prefix, async |_| ()).await
}

async fn written<'a>(store: &'a dyn Store, names: &[String]) -> Vec<Log<'a>> {
    let mut logs = Vec::new();
    for some in names.chunks(32) {
        let writes = some.iter().map(async |name| {
            let log = Log::new(store, name).await;
            log.write(0, &numbered(1), LONG).await;
            log
        });
        logs.extend(join_all(writes).await);
    }
    logs
}

/// Removing what has been listed catches a cursor that counts keys, which would then skip some.
pub async fn every_log_is_listed_while_others_go(one: &dyn Store, other: &dyn Store) {
    if !can_list(one).await {
        return;
    }
    let names: Vec<_> = (0..MANY).map(|number| format!("many:{number}")).collect();
    let keys: BTreeSet<_> = written(one, &names).await.into_iter().map(|log| log.key).collect();
    let remove = async |page: &Keys| {
        for some in page.keys().chunks(32) {
            let ours = some.iter().filter(|key| keys.contains(*key));
            join_all(ours.map(async |key| one.remove(key).await.expect("remove failed"))).await;
        }
    };
    let found = list(&[one, other], "conformance:many:", remove).await;
    assert!(found == keys, "a listing gives every log with the prefix, by its own key, and no other");
    assert!(listed(one, "conformance:many:").await.is_empty(), "a removed log is not listed");
}

pub async fn a_prefix_is_literal(store: &dyn Store) {
    if !can_list(store).await {
        return;
    }
    let ends =
        ["", "a", "A", "ab", "b", "*", "?", "[a]", "[", "\\", "\\a", "%", "_", "'", "{a}", "é", "я", "\u{10FFFF}"];
    let logs = written(store, &ends.map(|end| format!("literal:{end}"))).await;
    for Log { key: prefix, .. } in &logs {
        let expected: BTreeSet<_> =
            logs.iter().map(|log| log.key.clone()).filter(|key| key.starts_with(prefix)).collect();
        assert_eq!(listed(store, prefix).await, expected, "the prefix {prefix:?} is literal text");
    }
    join_all(logs.iter().map(Log::remove)).await;
}

pub async fn a_strange_cursor_does_no_harm(store: &dyn Store) {
    if !can_list(store).await {
        return;
    }
    let logs = written(store, &["cursor", "cursor:k", "cursory"].map(String::from)).await;
    let (huge, long) = (u64::MAX.to_string(), "9".repeat(5000));
    for cursor in ["", "0", "-1", &huge, &long, "'; --", "\0", "1\r\n", "ключ", "conformance:", "conformance:cursor:\0"]
    {
        match store.list("conformance:cursor:", Some(cursor)).await {
            Ok(page) => assert!(page.keys().iter().all(|key| *key == logs[1].key), "no cursor leads out of the prefix"),
            Err(error) => assert!(!error.is_uncertain(), "a strange cursor is refused, or gives a page: {error}"),
        }
    }
    join_all(logs.iter().map(Log::remove)).await;
}

pub async fn an_expired_log_is_not_listed_and_has_no_time_left(store: &dyn Store) {
    // Reading a log can be what frees it, so the wait is for another, which expires no sooner.
    let (log, clock) = (Log::new(store, "lapsed").await, Log::new(store, "clock").await);
    log.write(0, &numbered(1), Some(SHORT / 2)).await;
    clock.write(0, &numbered(1), Some(SHORT)).await;
    let expired = async {
        while !clock.read(0).await.is_empty() {
            sleep(SHORT / 20).await;
        }
    };
    timeout(PATIENCE, expired).await.expect("a log expires");
    if can_list(store).await {
        assert!(listed(store, &log.key).await.is_empty(), "an expired log is not listed");
    }
    assert_eq!(log.time_left().await, None, "an expired log has no time left");
}

pub async fn the_time_left_follows_the_last_append(store: &dyn Store) {
    let log = Log::new(store, "time left").await;
    assert_eq!(log.time_left().await, None, "an absent log has no time left");
    for (len, ttl) in (0..).zip([PATIENCE * 30, PATIENCE * 60, PATIENCE * 6]) {
        log.write(len, &numbered(1), Some(ttl)).await;
        if let Some(left) = log.time_left().await {
            // A store may round an expiry up.
            let is_close = (ttl - PATIENCE..=ttl + SHORT).contains(&left);
            assert!(is_close, "the time left is about the last append's {ttl:?}, not {left:?}");
        }
    }
    log.write(3, &[], None).await;
    assert_eq!(log.time_left().await, None, "a log that never expires has no time left");
    log.remove().await;
}
