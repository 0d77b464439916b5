//! What the golden rows of schema 2 mean, in either database. Never rewrite those files.

use std::time::{Duration, UNIX_EPOCH};

use mrtr_store::{Card, Search, Store, Version};

pub async fn holds_the_records_of_schema_2(store: &impl Store) {
    let whole = store.read("0:whole", 0).await.unwrap();
    assert_eq!((whole.entries(), whole.version()), (&["e".into()][..], &Version::new(1, u64::MAX - 1)));
    assert_eq!(whole.card(), Some(&Card::new("c", None).label("a", 7).label("b", 0)));
    assert_eq!((whole.written_at(), whole.log_ttl().is_some()), (Some(UNIX_EPOCH + Duration::from_secs(1)), true));
    assert_eq!(store.read("2:expired", 0).await.unwrap().version(), &Version::ABSENT);

    let found = store.find(&Search::new("a")).await.unwrap();
    let hits: Vec<_> = found.hits().iter().map(|hit| (hit.key(), hit.rank(), hit.version().log_len())).collect();
    assert_eq!((hits, found.total()), (vec![("1:outlived", 5, 0), ("0:whole", 7, 1)], 2));
}
