//! What a store's labels and limits cost, by the number of records.

use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use mrtr::{
    Result,
    store::{self, AnyStore, Card, Cursor, Search, Store, Write},
};
use test_servers::redis::Cluster;

use crate::{
    contestant::{median, postgres},
    process::Process,
};

const LABEL: &str = "everything";

fn key(number: u64) -> String {
    // An odd factor scatters the keys, as digests are.
    format!("{:x}:call:{:016x}", number % 16, number.wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

/// All of the records have the label, and ten share each rank.
async fn put(store: &AnyStore, number: u64, limit: Option<u64>) -> Result<()> {
    let hour = Some(Duration::from_secs(3600));
    let write = Write::replace(None, [vec![7; 200].into()], hour);
    let write = write.with_card(Card::new(vec![7; 300], hour).label(LABEL, number / 10));
    let write = limit.into_iter().fold(write, |write, limit| write.if_fewer_than(limit, LABEL));
    let (outcome, _) = store.write(&key(number), &write).await?;
    assert_eq!(outcome.is_written(), limit.is_none_or(|limit| limit > number));
    Ok(())
}

/// The median time of an operation, in microseconds.
async fn time(operation: impl AsyncFn(u64) -> Result<()>) -> Result<f64> {
    let mut times = Vec::new();
    for turn in 0..300 {
        let since = Instant::now();
        operation(turn).await?;
        times.push(since.elapsed().as_secs_f64() * 1e6);
    }
    Ok(median(&times))
}

/// A page from the middle of the label, a write below a limit, and one that a limit refuses.
async fn costs(store: &AnyStore, records: u64) -> Result<[f64; 3]> {
    let page = time(async |turn| {
        let middle = Cursor::new((records / 2 + turn) / 10, key(records / 2 + turn));
        let found = store.find(&Search::new(LABEL).descending().after(&middle).at_most(50)).await?;
        assert!(!found.hits().is_empty() && found.total() >= records);
        Ok(())
    });
    let page = page.await?;
    let accepted = time(async |turn| put(store, records + turn, Some(1_000_000)).await).await?;
    Ok([page, accepted, time(async |turn| put(store, 2 * records + turn, Some(records)).await).await?])
}

pub async fn growth() -> Result<()> {
    let (redis, cluster, postgres) = (Process::redis()?, Cluster::start().await, postgres().await);
    let folder = tempfile::tempdir()?;
    println!("\n| Store | Records under the label | A page of 50 | A write with a limit | A refusal at the limit |");
    println!("|---|---|---|---|---|");
    for (name, url) in [
        ("Memory", "memory".into()),
        ("SQLite", format!("sqlite://{}/calls.db", folder.path().display())),
        ("Postgres", postgres.url()),
        ("Redis", redis.redis_url()),
        ("Redis Cluster", cluster.urls()[0].replace("redis", "redis+cluster")),
    ] {
        let store = store::open(url).await?;
        for records in [1_000, 100_000] {
            let filling = stream::iter(0..records).map(|number| put(&store, number, None));
            filling.buffer_unordered(64).try_collect::<()>().await?;
            let [page, accepted, refused] = costs(&store, records).await?;
            println!("| {name} | {records} | {page:.0} µs | {accepted:.0} µs | {refused:.0} µs |");
        }
    }
    Ok(())
}
