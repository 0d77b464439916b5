use std::time::Duration;

pub use mrtr_store::{
    Bus, Bytes, Card, Epoch, RedisStore, Search, Store, StoreError, Version, Write, WriteOutcome, conformance, redis_1,
};
pub use test_servers::{
    Logs, Traces,
    proxy::Proxy,
    redis::{Cluster, Redis, Sentinel},
    until,
};

pub const PROGRAMS: [&str; 2] = ["redis-server", "valkey-server"];
pub const HOUR: Option<Duration> = Some(Duration::from_secs(3600));

/// The rights that the last release documented.
pub const RELEASED_ACL: &str = "ACL SETUSER mrtr on >PASSWORD ~mrtr:* &mrtr:* +ping +eval +evalsha +llen +lrange \
    +ltrim +rpush +pexpire +persist +del +publish +subscribe +info|replication +info|persistence +info|memory";

pub fn as_user(url: &str, user_and_password: &str) -> String {
    url.replace("://", &format!("://{user_and_password}@"))
}

pub async fn store_on(redis: &Redis) -> RedisStore {
    RedisStore::connect(redis.url()).await.unwrap()
}

pub async fn store_on_cluster(cluster: &Cluster) -> RedisStore {
    RedisStore::connect_cluster(cluster.urls()).await.unwrap()
}

pub fn filled(size: usize) -> Bytes {
    std::iter::repeat_with(|| fastrand::u8(..)).take(251).collect::<Vec<_>>().repeat(size / 251 + 1)[..size]
        .to_vec()
        .into()
}

pub async fn write(store: &RedisStore, key: &str, len: u64, entry: impl Into<Bytes>) {
    assert!(store.append(key, len, &[entry.into()], HOUR).await.unwrap());
}

pub async fn put(store: &RedisStore, key: &str, write: Write) -> Version {
    match store.write(key, &write).await.unwrap().0 {
        WriteOutcome::Written(version) => version,
        refusal => panic!("{key}: {refusal:?}"),
    }
}

/// A write of a record that has only this label.
pub fn labelled(label: &str, rank: u64, ttl: Option<Duration>) -> Write {
    Write::replace(None, [], None).with_card(Card::new("card", ttl).label(label, rank))
}

/// Reads again, as the engine does, until the store has replaced a connection that is of no use.
pub async fn read_patiently(store: &RedisStore, key: &str) -> (Vec<Bytes>, Option<Epoch>) {
    let mut read = None;
    until(async || {
        read = store.entries_and_epoch(key).await.ok();
        read.is_some()
    })
    .await;
    read.unwrap()
}

pub async fn bus_works(store: &RedisStore, channel: &str) {
    let mut subscription = store.subscribe(channel).await.unwrap();
    store.publish(channel, "hello".into()).await.unwrap();
    assert_eq!(subscription.next().await.unwrap(), "hello");
}

/// Uses each kind of operation and of connection.
pub async fn works(store: &RedisStore, key: &str) {
    let large = filled(100_000);
    write(store, key, 0, "small").await;
    assert!(store.append(key, 1, std::slice::from_ref(&large), None).await.unwrap());
    assert!(store.entries(key, 0).await.unwrap() == ["small".into(), large]);
    store.remove(key).await.unwrap();
    let (grouped, label) = (format!("0:{}", fastrand::u64(..)), fastrand::u64(..).to_string());
    put(store, &grouped, labelled(&label, 0, HOUR).if_fewer_than(1, &*label)).await;
    assert_eq!(store.find(&Search::new(label)).await.unwrap().total(), 1);
    store.remove(&grouped).await.unwrap();
    bus_works(store, key).await;
}

/// A key for each shard, without its prefix.
pub async fn keys_by_shard(cluster: &Cluster) -> Vec<String> {
    let mut keys = vec![None; cluster.shards.len()];
    for key in (0..20).map(|number| format!("key{number}")) {
        let shard = cluster.shard_of(&format!("mrtr:{key}")).await;
        keys[shard] = Some(key);
    }
    keys.into_iter().map(Option::unwrap).collect()
}

pub fn warnings(traces: &Traces) -> Vec<String> {
    traces.text().lines().filter(|line| line.contains("WARN") && line.contains("mrtr")).map(String::from).collect()
}

#[track_caller]
pub fn assert_warned(traces: &Traces, of: &[&str]) {
    let warnings = warnings(traces);
    assert_eq!(warnings.len(), of.len(), "{warnings:#?}");
    assert!(warnings.iter().zip(of).all(|(warning, words)| warning.contains(words)), "{warnings:#?}");
}
