//! Each way to lose an acknowledged claim changes the epoch.

use crate::support::*;

async fn ask(store: &RedisStore, key: &str) -> Epoch {
    write(store, key, 0, "question").await;
    store.entries_and_epoch(key).await.unwrap().1.unwrap()
}

async fn claim(store: &RedisStore, key: &str, epoch: Epoch) -> WriteOutcome {
    store.append_in(epoch, key, 1, &["claim".into()]).await.unwrap()
}

async fn assert_unclaimed_in_a_new_epoch(store: &RedisStore, key: &str, old: Epoch) {
    let (entries, new) = read_patiently(store, key).await;
    assert_eq!(entries, ["question"]);
    assert_ne!(new.unwrap(), old);
    assert_eq!(claim(store, key, old).await, WriteOutcome::OtherEpoch);
    assert!(claim(store, key, new.unwrap()).await.is_written());
}

#[tokio::test]
async fn the_epoch_is_the_replication_id_and_is_checked_before_the_length() {
    for program in PROGRAMS {
        let redis = Redis::run(program, &[], &[]).await;
        let store = store_on(&redis).await;
        let epoch = ask(&store, "k").await;
        assert_eq!(format!("{:032x}", epoch.get()), redis.info("master_replid").await[..32]);
        assert!(claim(&store, "k", epoch).await.is_written());
        assert_eq!(claim(&store, "k", epoch).await, WriteOutcome::Conflict);
        assert_eq!(claim(&store, "k", Epoch::new(0)).await, WriteOutcome::OtherEpoch);
        write(&store, "large", 0, filled(100_000)).await;
        assert_eq!(store.entries_and_epoch("large").await.unwrap().1, Some(epoch));
    }
}

#[tokio::test]
async fn a_restart_from_a_snapshot_that_holds_the_replication_id() {
    for program in PROGRAMS {
        let (mut redis, replica) =
            (Redis::run(program, &[], &["appendonly no"]).await, Redis::run(program, &[], &[]).await);
        // A snapshot holds the id only while there is a backlog.
        replica.follow(&redis).await;
        drop(replica);
        let store = store_on(&redis).await;
        let epoch = ask(&store, "k").await;
        // It is refused until the save for the replica has been wound up.
        until(async || redis.try_command("SAVE").await.is_ok()).await;
        assert!(claim(&store, "k", epoch).await.is_written());
        redis.kill();
        redis.restart().await;
        assert_unclaimed_in_a_new_epoch(&store, "k", epoch).await;
        assert!(redis.info("master_replid2").await.starts_with(&format!("{:032x}", epoch.get())));
    }
}

#[tokio::test]
async fn a_restart_from_an_append_only_file_that_ends_with_its_preamble() {
    for program in PROGRAMS {
        let (mut redis, replica) = (Redis::run(program, &[], &[]).await, Redis::run(program, &[], &[]).await);
        replica.follow(&redis).await;
        drop(replica);
        let store = store_on(&redis).await;
        let epoch = ask(&store, "k").await;
        until(async || redis.try_command("BGREWRITEAOF").await.is_ok()).await;
        until(async || redis.info("aof_rewrites").await == "1" && redis.info("aof_rewrite_in_progress").await == "0")
            .await;
        redis.command("CONFIG SET appendonly no").await;
        assert!(claim(&store, "k", epoch).await.is_written());
        redis.kill();
        redis.restart().await;
        assert_unclaimed_in_a_new_epoch(&store, "k", epoch).await;
    }
}

#[tokio::test]
async fn a_restart_of_a_promoted_replica_that_was_meant_to_keep_nothing() {
    let (primary, mut replica) = (Redis::start(&[]).await, Redis::start(&["appendonly no"]).await);
    write(&store_on(&primary).await, "k", 0, "question").await;
    replica.follow(&primary).await;
    replica.command("REPLICAOF NO ONE").await;
    let store = store_on(&replica).await;
    let epoch = read_patiently(&store, "k").await.1.unwrap();
    assert!(claim(&store, "k", epoch).await.is_written());
    replica.kill();
    replica.restart().await;
    assert_unclaimed_in_a_new_epoch(&store, "k", epoch).await;
}

#[tokio::test]
async fn a_failover_there_and_back_with_no_restart() {
    for program in PROGRAMS {
        let (first, second) = (Redis::run(program, &[], &[]).await, Redis::run(program, &[], &[]).await);
        second.follow(&first).await;
        let store = store_on(&first).await;
        let epoch = ask(&store, "k").await;
        second.lag_behind(&first).await;
        assert!(claim(&store, "k", epoch).await.is_written());
        second.command("REPLICAOF NO ONE").await;
        first.follow(&second).await;
        first.command("REPLICAOF NO ONE").await;
        assert_unclaimed_in_a_new_epoch(&store, "k", epoch).await;
    }
}

#[tokio::test]
async fn a_writable_replica_takes_no_claim_in_its_primarys_epoch() {
    let (primary, replica) = (Redis::start(&[]).await, Redis::start(&["replica-read-only no"]).await);
    replica.follow(&primary).await;
    let epoch = ask(&store_on(&primary).await, "k").await;
    replica.catch_up(&primary).await;
    let store = store_on(&replica).await;
    assert!(store.entries_and_epoch("k").await.unwrap_err().to_string().contains("replica"));
    assert!(!store.append_in(epoch, "k", 1, &["claim".into()]).await.unwrap_err().is_uncertain());
    assert_eq!(replica.command("LLEN mrtr:k").await, "1");
}

#[tokio::test]
async fn a_record_and_its_labels_are_forgotten_together() {
    let mut group = Sentinel::start().await;
    let store = RedisStore::connect_sentinel(group.urls(), Sentinel::SERVICE_URL).await.unwrap();
    group.lag().await;
    conformance::check_forgetting(&store, async || group.fail_over().await).await;

    let mut cluster = Cluster::with_replicas().await;
    let store = store_on_cluster(&cluster).await;
    // The suite's record is in the group 7.
    cluster.lag(1).await;
    conformance::check_forgetting(&store, async || cluster.fail_over(1).await).await;
}

#[tokio::test]
async fn a_sentinel_failover() {
    let mut group = Sentinel::start().await;
    let store = RedisStore::connect_sentinel(group.urls(), Sentinel::SERVICE_URL).await.unwrap();
    let epoch = ask(&store, "k").await;
    group.lag().await;
    assert!(claim(&store, "k", epoch).await.is_written());
    group.fail_over().await;
    assert_unclaimed_in_a_new_epoch(&store, "k", epoch).await;
}

#[tokio::test]
async fn a_cluster_failover_changes_only_that_shards_epoch() {
    for program in PROGRAMS {
        let mut cluster = Cluster::run(program, true).await;
        let store = RedisStore::connect_cluster(&cluster.urls()[..1]).await.unwrap();
        let keys = keys_by_shard(&cluster).await;
        let (failing, spared) = (ask(&store, &keys[0]).await, ask(&store, &keys[1]).await);
        assert_ne!(failing, spared);
        cluster.lag(0).await;
        assert!(claim(&store, &keys[0], failing).await.is_written());
        cluster.fail_over(0).await;
        assert_unclaimed_in_a_new_epoch(&store, &keys[0], failing).await;
        assert!(claim(&store, &keys[1], spared).await.is_written());
    }
}

#[tokio::test]
async fn a_first_replica_and_a_freed_backlog_change_the_epoch_and_lose_nothing() {
    let (primary, replica) = (Redis::start(&["repl-backlog-ttl 1"]).await, Redis::start(&[]).await);
    let store = store_on(&primary).await;
    let alone = ask(&store, "k").await;
    replica.follow(&primary).await;
    let followed = read_patiently(&store, "k").await.1.unwrap();
    assert_ne!(alone, followed);
    drop(replica);
    until(async || primary.info("repl_backlog_active").await == "0").await;
    assert_unclaimed_in_a_new_epoch(&store, "k", followed).await;
}
