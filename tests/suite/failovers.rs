//! Real servers that lose a claim which they had acknowledged.

use test_servers::postgres::PgBouncer;

use crate::{
    redis_topologies::{bus_works, works},
    support::*,
};

/// Sends an answer until the store is back.
async fn answer_patiently(round: &Round, answer: Answer) -> Round {
    let mut reply = None;
    until(async || reply.insert(round.answer([answer.clone()]).await).error().is_none()).await;
    reply.unwrap()
}

/// Approves a call between `lag` and `fail_over`, which are given its key, and resends the approval after.
async fn loses_a_claim_and_runs_nothing_twice<Servers>(
    mut servers: Servers,
    store: impl StoreAndBus,
    lag: impl AsyncFnOnce(&Servers, &str),
    fail_over: impl AsyncFnOnce(&mut Servers, &str),
) {
    let (store, world) = (Spy::new(store), World::default());
    let fleet = Fleet::with_store(2, store.clone(), || world.server());
    let asked = fleet.client(MODERN).begin("delete", table()).await;
    let key = store.key("call");
    lag(&servers, &key).await;
    assert_eq!(asked.answer([Answer::yes()]).await.text(), "deleted 10");
    fail_over(&mut servers, &key).await;

    let doubt = answer_patiently(&asked, Answer::yes()).await;
    assert_doubt(&doubt);
    for replica in [0, 1] {
        assert_eq!(asked.on(replica).answer([Answer::yes()]).await.handle(), doubt.handle());
    }
    assert_eq!(world.effects(), ["delete t"]);
    for _ in 0..2 {
        assert_eq!(doubt.answer([Answer::yes()]).await.text(), "deleted 10");
    }
    assert_eq!(world.effects(), ["delete t"; 2]);
    for version in BOTH_ERAS {
        assert!(fleet.client(version).call("pay", none(), [Answer::yes()]).await.is_success());
    }
    bus_works(&fleet).await;
}

#[tokio::test]
async fn under_sentinel() {
    let servers = Sentinel::start().await;
    let store = RedisStore::connect_sentinel(servers.urls(), Sentinel::SERVICE_URL).await.unwrap();
    loses_a_claim_and_runs_nothing_twice(
        servers,
        store,
        async |servers, _| servers.lag().await,
        async |servers, _| servers.fail_over().await,
    )
    .await;
}

#[tokio::test]
async fn on_a_cluster() {
    let servers = Cluster::with_replicas().await;
    let store = RedisStore::connect_cluster(servers.urls()).await.unwrap();
    let shard_of = async |servers: &Cluster, key: &str| servers.shard_of(&servers.name_of_log(key).await).await;
    let lag = async |servers: &Cluster, key: &str| servers.lag(shard_of(servers, key).await).await;
    let fail_over = async |servers: &mut Cluster, key: &str| servers.fail_over(shard_of(servers, key).await).await;
    loses_a_claim_and_runs_nothing_twice(servers, store, lag, fail_over).await;
}

#[tokio::test]
async fn by_restarting_redis_from_a_snapshot() {
    let redis = Redis::start(&["appendonly no"]).await;
    let store = store_on(&redis).await;
    let restart = async |redis: &mut Redis, _: &str| {
        redis.kill();
        redis.restart().await;
    };
    loses_a_claim_and_runs_nothing_twice(redis, store, async |redis, _| drop(redis.command("SAVE").await), restart)
        .await;
}

#[tokio::test]
async fn by_promoting_a_postgres_standby() {
    let primary = Postgres::start(&[]).await;
    let standby = primary.standby().await;
    let url = format!("postgres://mrtr@127.0.0.1:{},127.0.0.1:{}/postgres", primary.port, standby.port);
    let lag = async |(primary, standby): &(Postgres, Postgres), _: &str| standby.lag_behind(primary).await;
    let promote = async |(primary, standby): &mut (Postgres, Postgres), _: &str| {
        primary.kill();
        standby.promote().await;
    };
    loses_a_claim_and_runs_nothing_twice((primary, standby), PostgresStore::connect(url).await.unwrap(), lag, promote)
        .await;
}

#[tokio::test]
async fn a_crash_of_postgres_loses_nothing_and_raises_no_doubt() {
    let (mut postgres, world) = (Postgres::start(&[]).await, World::default());
    let fleet = Fleet::with_store(2, PostgresStore::connect(postgres.url()).await.unwrap(), || world.server());
    let asked = fleet.client(MODERN).begin("delete", table()).await;
    for _ in 0..2 {
        postgres.kill();
        postgres.restart().await;
        assert_eq!(answer_patiently(&asked, Answer::yes()).await.text(), "deleted 10");
    }
    assert_eq!(world.effects(), ["delete t"]);
}

#[tokio::test]
async fn calls_in_both_eras_work_behind_a_pooler() {
    let postgres = Postgres::start(&[]).await;
    let pooler = PgBouncer::before(&postgres).await;
    works(PostgresStore::connect(pooler.url()).await.unwrap()).await;
}
