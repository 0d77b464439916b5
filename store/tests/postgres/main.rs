//! The Postgres store against real servers.

mod bus;
mod connecting;
mod epochs;
mod faults;
#[path = "../support/golden.rs"]
mod golden;
mod keys;
mod labels;
#[path = "../support/listing.rs"]
mod listing;
mod logs;
mod pooler;
mod schema;

use std::time::Duration;

use mrtr_store::{Bytes, Epoch, PostgresStore, StoreError, Subscription, conformance};
use test_servers::Logs;
use tokio::time::timeout;

const LONG: Option<Duration> = Some(Duration::from_secs(600));

async fn connect(url: impl AsRef<str>) -> PostgresStore {
    PostgresStore::connect(url).await.unwrap()
}

async fn check_everything(url: &str) {
    let (one, other) = tokio::join!(connect(url), connect(url));
    conformance::check_store(&one).await;
    conformance::check_bus(&one).await;
    conformance::check_shared_store(&one, &other).await;
    conformance::check_shared_bus(&one, &other).await;
}

async fn write(store: &PostgresStore, key: &str, len: u64, entry: &'static str) {
    assert!(store.append(key, len, &[entry.into()], LONG).await.unwrap());
}

async fn epoch(store: &PostgresStore) -> Option<Epoch> {
    second_try(async || store.entries_and_epoch("k").await).await.1
}

/// One try may be spent on finding out that the connections are of no use, and no more.
async fn second_try<T>(operation: impl AsyncFn() -> Result<T, StoreError>) -> T {
    match operation().await {
        Ok(value) => value,
        Err(error) => {
            assert!(error.is_worth_retrying(), "{error}");
            operation().await.unwrap()
        }
    }
}

async fn next(subscription: &mut Subscription) -> Option<Bytes> {
    timeout(Duration::from_secs(30), subscription.next()).await.expect("neither a message nor an end")
}
