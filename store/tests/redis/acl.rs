//! The rights that the manual gives are enough, and fewer cost only what it says.

use crate::{listing::lists_and_tells_the_time_left, support::*};

/// The manual's commands: for every data node, under Sentinel, for the sentinels, on a cluster, and for listing.
fn documented() -> [&'static str; 5] {
    let commands = include_str!("../../../docs/redis.md").lines().filter(|line| line.starts_with("ACL SETUSER "));
    commands.collect::<Vec<_>>().try_into().unwrap()
}

async fn assert_nothing_was_denied(redis: &Redis) {
    assert_eq!(redis.command("ACL LOG").await, "");
}

#[tokio::test]
async fn the_documented_rights_on_one_server() {
    let traces = Traces::capture();
    for program in PROGRAMS {
        let redis = Redis::run(program, &[], &[]).await;
        redis.command(documented()[0]).await;
        let url = as_user(&redis.url(), "mrtr:PASSWORD");
        let store = RedisStore::connect(&url).await.unwrap();
        works(&store, "k").await;
        assert!(read_patiently(&store, "k").await.1.is_some());
        redis.command("ACL SETUSER mrtr +select").await;
        works(&RedisStore::connect(format!("{url}/2")).await.unwrap(), "k").await;
        assert_nothing_was_denied(&redis).await;
    }
    assert_warned(&traces, &[]);
}

#[tokio::test]
async fn the_documented_rights_through_a_sentinel_failover() {
    let (traces, mut group) = (Traces::capture(), Sentinel::start().await);
    let [data, under_sentinel, watch, ..] = documented();
    for node in [&group.primary, &group.replica] {
        node.command(data).await;
        node.command(under_sentinel).await;
    }
    group.sentinel.command(watch).await;
    let sentinels = [as_user(&group.sentinel.url(), "mrtr-watch:PASSWORD")];
    let store = RedisStore::connect_sentinel(sentinels, as_user(Sentinel::SERVICE_URL, "mrtr:PASSWORD")).await.unwrap();
    assert_warned(&traces, &[]);
    works(&store, "k").await;
    group.switch_over().await;
    let promoted = group.primary.info("master_replid").await;
    until(async || promoted.starts_with(&format!("{:032x}", read_patiently(&store, "k").await.1.unwrap().get()))).await;
    works(&store, "k").await;
    for node in [&group.primary, &group.replica, &group.sentinel] {
        assert_nothing_was_denied(node).await;
    }
}

#[tokio::test]
async fn the_documented_rights_through_a_slot_migration_and_a_cluster_failover() {
    let (traces, mut cluster) = (Traces::capture(), Cluster::with_replicas().await);
    let [data, _, _, on_a_cluster, for_listing] = documented();
    for node in cluster.nodes() {
        node.command(data).await;
        node.command(on_a_cluster).await;
        node.command(for_listing).await;
    }
    let store = RedisStore::connect_cluster([as_user(&cluster.urls()[0], "mrtr:PASSWORD")]).await.unwrap();
    write(&store, "k", 0, "before").await;
    let to = cluster.begin_migration("mrtr:k").await;
    write(&store, "k", 1, "asked").await;
    write(&store, "k", 2, filled(100_000)).await;
    assert_eq!(store.read("k", 0).await.unwrap().len(), 3);
    cluster.finish_migration("mrtr:k", to).await;
    write(&store, "k", 3, "moved").await;
    cluster.lag(to).await;
    cluster.fail_over(to).await;
    assert_eq!(read_patiently(&store, "k").await.0.len(), 4);
    for key in keys_by_shard(&cluster).await {
        works(&store, &key).await;
    }
    lists_and_tells_the_time_left(&store).await;
    for node in cluster.nodes() {
        assert_nothing_was_denied(node).await;
    }
    assert_warned(&traces, &[]);
}

async fn works_without_listing(store: &RedisStore) {
    let refusal = store.list("", None).await.unwrap_err();
    assert!(refusal.is_unsupported() && refusal.to_string().contains("`+scan`"), "{refusal}");
    write(store, "expiring", 0, "e").await;
    assert_eq!(store.time_left("expiring").await.unwrap(), None);
    conformance::check_store(store).await;
}

#[tokio::test]
async fn listing_and_the_time_left_work_as_soon_as_their_rights_are_granted() {
    for program in PROGRAMS {
        for rights in [documented()[0], &RELEASED_ACL.replace("secret", "PASSWORD")] {
            let redis = Redis::run(program, &[], &[]).await;
            redis.command(rights).await;
            let store = RedisStore::connect(as_user(&redis.url(), "mrtr:PASSWORD")).await.unwrap();
            works_without_listing(&store).await;
            redis.command(documented()[4]).await;
            lists_and_tells_the_time_left(&store).await;
            assert_nothing_was_denied(&redis).await;
        }
    }
}

#[tokio::test]
async fn a_renamed_scan_and_pttl_cost_only_listing_and_the_time_left() {
    for program in PROGRAMS {
        let redis = Redis::run(program, &[], &["rename-command SCAN \"\"", "rename-command PTTL \"\""]).await;
        works_without_listing(&store_on(&redis).await).await;
    }
}

#[tokio::test]
async fn the_right_to_scan_shows_the_names_of_keys_outside_the_users_pattern() {
    for program in PROGRAMS {
        let redis = Redis::run(program, &[], &[]).await;
        for command in [documented()[0], documented()[4], "RPUSH other:k e"] {
            redis.command(command).await;
        }
        let store = RedisStore::connect(as_user(&redis.url(), "mrtr:PASSWORD")).await.unwrap();
        assert!(store.list("", None).await.unwrap().keys().is_empty());
        let other = store.prefix("other:");
        assert_eq!(other.list("", None).await.unwrap().keys(), ["k"]);
        other.read("k", 0).await.unwrap_err();
    }
}

async fn works_without_an_epoch(store: &RedisStore) {
    works(store, "k").await;
    for _ in 0..3 {
        assert_eq!(store.read_with_epoch("k", 0).await.unwrap(), (vec![], None));
        let refused = store.append_in(Epoch::new(1), "k", 0, &["claim".into()], HOUR).await;
        assert_eq!(refused.unwrap(), Append::OtherEpoch(None));
    }
}

#[tokio::test]
async fn the_released_rights_give_no_epoch_until_more_are_granted() {
    for program in PROGRAMS {
        let (traces, redis) = (Traces::capture(), Redis::run(program, &[], &[]).await);
        redis.command(RELEASED_ACL).await;
        let store = RedisStore::connect(as_user(&redis.url(), "mrtr:secret")).await.unwrap();
        works_without_an_epoch(&store).await;
        assert_warned(&traces, &["cannot read Redis's epoch", "cannot read Redis's settings"]);
        assert_nothing_was_denied(&redis).await;
        redis.command("ACL SETUSER mrtr +info|replication").await;
        assert!(store.read_with_epoch("k", 0).await.unwrap().1.is_some());
    }
}

#[tokio::test]
async fn a_renamed_info_gives_no_epoch() {
    for program in PROGRAMS {
        let (traces, redis) = (Traces::capture(), Redis::run(program, &[], &["rename-command INFO \"\""]).await);
        works_without_an_epoch(&store_on(&redis).await).await;
        assert_warned(&traces, &["cannot read Redis's epoch"]);
    }
}

#[tokio::test]
async fn a_right_that_is_taken_away_later_is_warned_of_once() {
    let (traces, redis) = (Traces::capture(), Redis::start(&[]).await);
    let store = store_on(&redis).await;
    redis.command("ACL SETUSER default -info").await;
    works_without_an_epoch(&store).await;
    assert_warned(&traces, &["cannot read Redis's epoch"]);
}

#[tokio::test]
async fn the_documented_rights_show_settings_that_can_lose_a_call() {
    let traces = Traces::capture();
    let redis = Redis::start(&["appendonly no", "save 60 1", "maxmemory-policy volatile-lru"]).await;
    redis.command(documented()[0]).await;
    RedisStore::connect(as_user(&redis.url(), "mrtr:PASSWORD")).await.unwrap();
    assert_warned(&traces, &["confirmed a second time", "volatile-lru"]);

    let traces = Traces::capture();
    redis.command("ACL SETUSER default -info").await;
    store_on(&redis).await;
    assert_warned(&traces, &["epoch", "can then run a second time", "volatile-lru"]);
}
