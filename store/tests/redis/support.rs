use std::time::Duration;

pub use mrtr_store::{Append, Bus, Bytes, Epoch, RedisStore, Store, StoreError, conformance, redis_1};
pub use test_servers::{
    Traces,
    proxy::Proxy,
    redis::{Cluster, Redis, Sentinel},
    until,
};

pub const PROGRAMS: [&str; 2] = ["redis-server", "valkey-server"];
pub const HOUR: Option<Duration> = Some(Duration::from_secs(3600));

/// The rights that version 0.1.0 documented.
pub const RELEASED_ACL: &str = "ACL SETUSER mrtr on >secret ~mrtr:* &mrtr:* +ping +eval +evalsha +llen +lrange \
                                +ltrim +rpush +pexpire +persist +del +publish +subscribe";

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
    assert_eq!(store.append(key, len, &[entry.into()], HOUR).await.unwrap(), Append::Written);
}

/// Reads again, as the engine does, until the store has replaced a connection that is of no use.
pub async fn read_patiently(store: &RedisStore, key: &str) -> (Vec<Bytes>, Option<Epoch>) {
    let mut read = None;
    until(async || {
        read = store.read_with_epoch(key, 0).await.ok();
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

/// Uses every command that the store has, and each kind of connection.
pub async fn works(store: &RedisStore, key: &str) {
    let large = filled(100_000);
    write(store, key, 0, "small").await;
    assert_eq!(store.append(key, 1, std::slice::from_ref(&large), None).await.unwrap(), Append::Written);
    assert!(store.read(key, 0).await.unwrap() == ["small".into(), large]);
    store.remove(key).await.unwrap();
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
