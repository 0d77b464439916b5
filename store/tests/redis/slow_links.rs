//! A slow link is not a dead one, and a dead one is replaced.

use std::sync::atomic::{AtomicUsize, Ordering};

use futures::{FutureExt, future::join_all};

use crate::support::*;

const MEGABYTE: usize = 1_000_000;

async fn behind_a_proxy() -> (Redis, Proxy, RedisStore) {
    let redis = Redis::start(&[]).await;
    let proxy = Proxy::to(redis.port).await;
    let store = RedisStore::connect(&proxy.url).await.unwrap();
    write(&store, "warm", 0, "a").await;
    store.entries("warm", 0).await.unwrap();
    (redis, proxy, store)
}

/// Thirty large appends and then thirty large reads, with small ones sent behind them. The hash tag
/// puts them all on one shard.
async fn large_values_fail_nobody_and_hold_up_nobody(store: &RedisStore, proxies: &[Proxy]) {
    proxies.iter().for_each(|proxy| proxy.throttle(12e6));
    let value = filled(MEGABYTE);
    for reading in [false, true] {
        let finished = AtomicUsize::new(0);
        let run = async |number: usize| {
            let (key, value) = (format!("{{shard}}{number}"), value.slice(..if number < 30 { MEGABYTE } else { 10 }));
            match reading {
                false => write(store, &key, 0, value).await,
                true => assert!(store.entries(&key, 0).await.unwrap() == [value]),
            }
            finished.fetch_add(1, Ordering::Relaxed)
        };
        let places = join_all((0..35).map(run)).await;
        assert!(places[30..].iter().all(|place| *place < 20), "{places:?}");
    }
    let carried: usize = proxies.iter().map(Proxy::carried).sum();
    assert!((60 * MEGABYTE..61 * MEGABYTE).contains(&carried), "each value must cross once each way: {carried}");
}

#[tokio::test]
async fn large_values_to_one_server() {
    let redis = Redis::start(&[]).await;
    let proxy = Proxy::to(redis.port).await;
    large_values_fail_nobody_and_hold_up_nobody(&RedisStore::connect(&proxy.url).await.unwrap(), &[proxy]).await;
}

#[tokio::test]
async fn large_values_under_sentinel() {
    let redis = Redis::start(&[]).await;
    let proxy = Proxy::to(redis.port).await;
    let sentinel = Sentinel::watching(proxy.port).await;
    let store = RedisStore::connect_sentinel([sentinel.url()], Sentinel::SERVICE_URL).await.unwrap();
    large_values_fail_nobody_and_hold_up_nobody(&store, &[proxy]).await;
}

#[tokio::test]
async fn large_values_on_a_cluster() {
    let (cluster, mut proxies) = (Cluster::start().await, Vec::new());
    for node in cluster.nodes() {
        let proxy = Proxy::to(node.port).await;
        node.command(&format!("CONFIG SET cluster-announce-port {}", proxy.port)).await;
        proxies.push(proxy);
    }
    for node in cluster.nodes() {
        for proxy in &proxies {
            until(async || node.command("CLUSTER SLOTS").await.contains(&format!("\n{}\n", proxy.port))).await;
        }
    }
    let store = RedisStore::connect_cluster([&proxies[0].url]).await.unwrap();
    large_values_fail_nobody_and_hold_up_nobody(&store, &proxies).await;
}

#[tokio::test]
async fn one_value_can_take_longer_than_the_timeout_each_way() {
    let (_redis, proxy, store) = behind_a_proxy().await;
    proxy.throttle(2e6);
    let value = filled(4 * MEGABYTE);
    write(&store, "k", 0, value.clone()).await;
    assert!(store.entries("k", 0).await.unwrap() == [value]);
}

#[tokio::test]
async fn many_small_values_can_take_longer_than_the_timeout_each_way() {
    let (_redis, proxy, store) = behind_a_proxy().await;
    proxy.throttle(5e6);
    let (value, keys) = (filled(20_000), (0..500).map(|number| number.to_string()).collect::<Vec<_>>());
    join_all(keys.iter().map(|key| write(&store, key, 0, value.clone()))).await;
    let read = join_all(keys.iter().map(|key| store.entries(key, 0))).await;
    assert!(read.into_iter().all(|entries| entries.unwrap() == [value.clone()]));
}

#[tokio::test]
async fn small_commands_are_sent_together() {
    let (redis, _proxy, store) = behind_a_proxy().await;
    let system_calls = async || redis.info("total_reads_processed").await.parse::<usize>().unwrap();
    let before = system_calls().await;
    join_all((0..200).map(async |number| write(&store, &number.to_string(), 0, "a").await)).await;
    assert!(system_calls().await - before < 50);
}

#[tokio::test]
async fn a_queued_command_whose_caller_has_gone_is_not_sent() {
    for entry in [filled(10), filled(100_000)] {
        let (redis, _proxy, store) = behind_a_proxy().await;
        let entries = [entry.clone()];
        redis.command("CLIENT PAUSE 60000 WRITE").await;
        let ahead = join_all(["a", "b", "c", "d"].map(|key| write(&store, key, 0, entry.clone())));
        let abandon = async {
            until(async || redis.info("blocked_clients").await != "0").await;
            assert!(store.append("gone", 0, &entries, HOUR).now_or_never().is_none());
            redis.command("CLIENT UNPAUSE").await;
        };
        tokio::join!(ahead, abandon);
        write(&store, "behind", 0, entry).await;
        assert_eq!(redis.command("EXISTS mrtr:gone").await, "0");
    }
}

#[tokio::test]
async fn one_failure_replaces_every_silent_connection() {
    let (_redis, proxy, store) = behind_a_proxy().await;
    for size in [10, 16 * MEGABYTE] {
        join_all(["a", "b", "c", "d"].map(|key| works(&store, key))).await;
        proxy.silence();
        let error = store.append("k", 0, &[filled(size)], HOUR).await.unwrap_err();
        assert!(error.is_uncertain() && error.to_string().contains("no answer in 1.5s"), "{error}");
        works(&store, "k").await;
    }
}

#[tokio::test]
async fn a_connection_that_goes_silent_in_mid_transfer_is_replaced() {
    let (_redis, proxy, store) = behind_a_proxy().await;
    proxy.throttle(1e6);
    let entries = [filled(MEGABYTE)];
    let silence = async {
        until(async || proxy.carried() > 200_000).await;
        proxy.silence();
    };
    let (failed, ()) = tokio::join!(store.append("k", 0, &entries, HOUR), silence);
    assert!(failed.unwrap_err().is_uncertain());
    works(&store, "k").await;
}

#[tokio::test]
async fn a_command_queued_behind_a_silent_one_is_known_not_to_have_run() {
    let (redis, _proxy, store) = behind_a_proxy().await;
    redis.command("CLIENT PAUSE 60000 WRITE").await;
    let queued = async {
        until(async || redis.info("blocked_clients").await == "1").await;
        store.remove("b").await
    };
    let (sent, queued) = tokio::join!(store.remove("a"), queued);
    assert_eq!([sent.unwrap_err().is_uncertain(), queued.unwrap_err().is_uncertain()], [true, false]);
}
