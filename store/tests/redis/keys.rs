//! Listing keys, on each topology and while it changes.

use std::collections::BTreeSet;

use crate::{
    listing::{fill, listed, lists_each_key_once},
    support::*,
};

#[tokio::test]
async fn one_server_lists_each_key_once_even_when_it_is_full() {
    for program in PROGRAMS {
        let redis = Redis::run(program, &[], &[]).await;
        let store = store_on(&redis).await;
        lists_each_key_once(&store).await;
        redis.command("CONFIG SET maxmemory 1").await;
        assert_eq!(listed(&store, "listed:", None).await.len(), 500, "a full Redis still lists");
    }
}

#[tokio::test]
async fn a_store_lists_only_logs_under_its_own_prefix_however_odd() {
    for program in PROGRAMS {
        let redis = Redis::run(program, &[], &[]).await;
        let store = store_on(&redis).await;
        let prefixes = ["a:", "*:", "?:", "[a]:", "[^b]:", "[:", "\\a:", "\\:", "%:", "я:", "{a}:", "\0:"];
        for (number, prefix) in prefixes.iter().enumerate() {
            write(&store.clone().prefix(prefix), &number.to_string(), 0, "e").await;
        }
        redis.command(r"EVAL redis.call('RPUSH','a:\255','e') 0").await;
        for (number, prefix) in prefixes.iter().enumerate() {
            assert_eq!(listed(&store.clone().prefix(prefix), "", None).await, [number.to_string()].into(), "{prefix}");
        }
    }
}

#[tokio::test]
async fn a_few_logs_among_many_keys_take_some_pages_but_not_hundreds() {
    for program in PROGRAMS {
        let redis = Redis::run(program, &[], &["enable-debug-command yes"]).await;
        let store = store_on(&redis).await;
        redis.command("DEBUG POPULATE 200000").await;
        let keys = fill(&store, "k", 20).await;
        assert!(store.list("k", None).await.unwrap().next().is_some());
        assert_eq!(listed(&store, "k", None).await, keys);
    }
}

/// Lists until `is_enough` says so of a page's cursor, and returns the keys so far with that cursor.
async fn begin(store: &RedisStore, is_enough: impl Fn(&str) -> bool) -> (BTreeSet<String>, String) {
    let (mut keys, mut cursor) = (BTreeSet::new(), None::<String>);
    while !cursor.as_deref().is_some_and(&is_enough) {
        let page = store.list("k", cursor.as_deref()).await.unwrap();
        keys.extend(page.keys().iter().cloned());
        cursor = Some(page.next().expect("the listing has ended").into());
    }
    (keys, cursor.unwrap())
}

async fn finish(store: &RedisStore, (mut keys, cursor): (BTreeSet<String>, String)) -> BTreeSet<String> {
    until(async || store.list("k", Some(&cursor)).await.is_ok()).await;
    keys.extend(listed(store, "k", Some(&cursor)).await);
    keys
}

#[tokio::test]
async fn a_listing_misses_nothing_through_a_sentinel_failover() {
    let mut group = Sentinel::start().await;
    let store = RedisStore::connect_sentinel(group.urls(), Sentinel::SERVICE_URL).await.unwrap();
    lists_each_key_once(&store).await;
    let keys = fill(&store, "k", 1000).await;
    let begun = begin(&store, |_| true).await;
    group.lag().await;
    group.fail_over().await;
    assert_eq!(finish(&store, begun).await, keys);
}

#[tokio::test]
async fn a_demoted_primary_neither_lists_nor_finds() {
    let (primary, demoted) = (Redis::start(&[]).await, Redis::start(&[]).await);
    let store = store_on(&demoted).await;
    demoted.follow(&primary).await;
    for refusal in [store.list("", None).await.unwrap_err(), store.find(&Search::new("l")).await.unwrap_err()] {
        assert!(refusal.is_worth_retrying() && refusal.to_string().contains("replica"), "{refusal}");
    }
}

#[tokio::test]
async fn a_cluster_lists_every_shard_and_a_prefix_with_a_hash_tag() {
    for program in PROGRAMS {
        let cluster = Cluster::run(program, false).await;
        let store = store_on_cluster(&cluster).await;
        lists_each_key_once(&store).await;
        lists_each_key_once(&store.prefix("{shop}:")).await;
    }
}

#[tokio::test]
async fn a_cursor_that_is_well_formed_but_made_up_leads_to_the_end() {
    for program in PROGRAMS {
        let (redis, cluster) = (Redis::run(program, &[], &[]).await, Cluster::run(program, false).await);
        let sharded = store_on_cluster(&cluster).await;
        let first_shard = &cluster.shards[0].primary;
        for (store, server, starts) in
            [(store_on(&redis).await, &redis, &[""][..]), (sharded, first_shard, &["1-0-", "1-7-", "1-65535-"])]
        {
            let (keys, id) = (fill(&store, "k", 20).await, server.info("master_replid").await);
            for start in starts {
                for number in [1, 16383, u64::MAX] {
                    let cursor = format!("{start}{number}-{}", &id[..32]);
                    assert!(listed(&store, "k", Some(&cursor)).await.is_subset(&keys));
                }
                for end in ["18446744073709551616-", "1-x", "1 COUNT 9-", "-1-"] {
                    assert!(!store.list("k", Some(&format!("{start}{end}"))).await.unwrap_err().is_worth_retrying());
                }
            }
        }
    }
}

#[tokio::test]
async fn a_listing_misses_nothing_through_a_cluster_failover() {
    let mut cluster = Cluster::with_replicas().await;
    let store = store_on_cluster(&cluster).await;
    let keys = fill(&store, "k", 2000).await;
    let begun = begin(&store, |_| true).await;
    cluster.lag(0).await;
    cluster.fail_over(0).await;
    assert_eq!(finish(&store, begun).await, keys);
}

#[tokio::test]
async fn a_listing_misses_nothing_when_a_slot_moves_to_a_shard_that_has_had_its_turn() {
    let cluster = Cluster::start().await;
    let store = store_on_cluster(&cluster).await;
    let keys = BTreeSet::from_iter(keys_by_shard(&cluster).await);
    for key in &keys {
        write(&store, key, 0, "e").await;
    }
    let on_the_last = format!("mrtr:{}", keys_by_shard(&cluster).await[2]);
    let begun = begin(&store, |cursor| cursor.contains("-10923-")).await;
    assert_eq!(cluster.begin_migration(&on_the_last).await, 0);
    assert_eq!(listed(&store, "k", None).await, keys, "a half-migrated slot is listed");
    cluster.finish_migration(&on_the_last, 0).await;
    assert_eq!(finish(&store, begun).await, keys);
}

#[tokio::test]
async fn a_dead_shard_fails_a_listing_and_is_not_skipped() {
    let mut cluster = Cluster::start().await;
    let store = store_on_cluster(&cluster).await;
    cluster.shards[1].primary.kill();
    let (_, cursor) = begin(&store, |_| true).await;
    assert!(store.list("k", Some(&cursor)).await.unwrap_err().is_worth_retrying());
}

#[tokio::test]
async fn a_cluster_whose_nodes_give_no_host_is_listed() {
    let cluster = Cluster::start().await;
    for node in cluster.nodes() {
        node.command("CONFIG SET cluster-preferred-endpoint-type unknown-endpoint").await;
    }
    let store = store_on_cluster(&cluster).await;
    let keys = fill(&store, "k", 50).await;
    assert_eq!(listed(&store, "k", None).await, keys);
}
