//! Redis as people run it, each against real servers.

use mrtr::store::conformance;

use crate::support::*;

/// The conformance suite, and a call in each era whose answer goes to the other replica.
pub async fn works(store: impl StoreAndBus + Clone) {
    conformance::check_store(&store).await;
    conformance::check_bus(&store).await;
    let world = World::default();
    let fleet = Fleet::with_store(2, store, || world.server());
    for version in BOTH_ERAS {
        assert_eq!(
            fleet.client(version).on(0).begin("pay", none()).await.on(1).answer([Answer::yes()]).await.text(),
            "paid"
        );
    }
}

/// Waits until an announcement on one replica reaches a listener on the other.
pub async fn bus_works(fleet: &Fleet<'_>) {
    let server = fleet.server(0);
    let announce = async || {
        let mut listener = fleet
            .client(MODERN)
            .on(1)
            .listen(json!({"resourceSubscriptions": ["x://sent", "x://never"]}))
            .await
            .unwrap();
        server.notify_resource_updated("x://sent").await;
        // A replica that has only just caught up after a gap names the other URI too, and first.
        let heard = tokio::time::timeout(std::time::Duration::from_millis(500), listener.next()).await;
        heard.is_ok_and(|notice| notice.unwrap()["params"]["uri"] == "x://sent")
    };
    until(announce).await;
}

#[tokio::test]
async fn memory() {
    works(MemoryStore::new()).await;
}

#[tokio::test]
async fn standalone_with_a_prefix_on_every_key_and_an_expiry_on_every_call() {
    let redis = Redis::start(&[]).await;
    works(store_on(&redis).await.prefix("shop {1}:")).await;
    let keys = redis.command("KEYS *").await;
    assert!(keys.lines().count() >= 2 && keys.lines().all(|key| key.starts_with("shop {1}:")), "{keys}");
    assert_has(redis.command("INFO keyspace").await, &[&format!("keys={0},expires={0},", keys.lines().count())]);
}

#[tokio::test]
async fn valkey() {
    works(store_on(&Redis::run("valkey-server", &[], &[]).await).await).await;
}

#[tokio::test]
async fn a_password_or_an_acl_user_with_only_the_documented_rights() {
    let rights = include_str!("../../docs/operations/stores.md")
        .lines()
        .find_map(|line| line.strip_prefix("ACL SETUSER "))
        .unwrap();
    let redis = Redis::start(&["requirepass \"p@ss word\"", &format!("user {rights}")]).await;
    works(RedisStore::connect(format!("redis://mrtr:PASSWORD@127.0.0.1:{}", redis.port)).await.unwrap()).await;
    works(RedisStore::connect(format!(" redis://:p%40ss%20word@127.0.0.1:{}/3\n", redis.port)).await.unwrap()).await;
}

#[tokio::test]
async fn a_password_never_appears_in_an_error_or_a_trace() {
    let (traces, redis) = (Traces::capture(), Redis::start(&["requirepass hunter2"]).await);
    let (port, closed) = (redis.port, free_port());
    let mut said = format!("{:?}", RedisStore::connect(format!("redis://:hunter2@127.0.0.1:{port}")).await.unwrap());
    for url in [
        format!("redis://127.0.0.1:{port}"),
        format!("redis://:hunter2x@127.0.0.1:{port}"),
        format!("redis://nobody:hunter2@127.0.0.1:{port}"),
        format!("redis://:hunter2@127.0.0.1:{closed}"),
        format!("redis://:hunter2@127.0.0.1:{port}/hunter2"),
        format!("redis://:hunter2@127.0.0.1:{port}?protocol=hunter2"),
        format!("redis://:hunter2#@127.0.0.1:{port}"),
        format!("http://:hunter2@127.0.0.1:{port}"),
    ] {
        let error = RedisStore::connect(&url).await.unwrap_err();
        said += &format!("{error} {error:?}\n");
    }
    said += &traces.text();
    assert!(!said.contains("hunter2"), "{said}");
}

#[tokio::test]
async fn tls_with_a_client_of_the_users_own() {
    let identity = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
    let (certificate, key) = (folder.path().join("cert.pem"), folder.path().join("key.pem"));
    std::fs::write(&certificate, identity.cert.pem()).unwrap();
    std::fs::write(&key, identity.signing_key.serialize_pem()).unwrap();
    let settings = format!("tls-port {port}\ntls-auth-clients no\ntls-cert-file {certificate:?}\ntls-key-file {key:?}");
    let _redis = Redis::start(&[&settings]).await;

    let url = format!("rediss://localhost:{port}");
    assert_has(RedisStore::connect(&url).await.unwrap_err().to_string(), &["certificate"]);
    let trust = redis::TlsCertificates { client_tls: None, root_cert: Some(identity.cert.pem().into()) };
    works(redis_1::connect(redis::Client::build_with_tls(url, trust).unwrap()).await.unwrap()).await;
}

#[tokio::test]
async fn the_store_and_the_bus_follow_a_planned_failover() {
    let mut servers = Sentinel::start().await;
    let unreachable = format!("redis://127.0.0.1:{}", free_port());
    let sentinels = [unreachable, servers.sentinel.url()];
    let store = RedisStore::connect_sentinel(sentinels, Sentinel::SERVICE_URL).await.unwrap();
    works(store.clone()).await;

    let world = World::default();
    let fleet = Fleet::with_store(2, store, || world.server());
    bus_works(&fleet).await;
    // In a planned failover the old primary stays up, and must be left all the same.
    servers.switch_over().await;
    until(async || {
        servers.primary.try_command("PUBSUB CHANNELS mrtr:signals:*").await.is_ok_and(|channels| !channels.is_empty())
    })
    .await;
    bus_works(&fleet).await;
    assert!(fleet.client(MODERN).call("delete", table(), [Answer::yes()]).await.is_success());

    let own = redis::sentinel::SentinelClient::build(
        vec![servers.sentinel.url()],
        "main",
        None,
        redis::sentinel::SentinelServerType::Master,
    );
    redis_1::connect_sentinel(own.unwrap()).await.unwrap().remove("absent").await.unwrap();
}

#[tokio::test]
async fn a_running_call_survives_the_migration_of_its_slot_in_a_cluster() {
    let cluster = Cluster::start().await;
    let store = Spy::new(RedisStore::connect_cluster(&cluster.urls()[..1]).await.unwrap());
    let world = World::default();
    let fleet = Fleet::with_store(2, store.clone(), || world.server());
    let asked = fleet.client(MODERN).begin("slow", none()).await;
    let runner = in_background(&asked, Answer::yes());
    world.has_logged("begin").await;

    // The duplicate is refused while the slot moves. Then it meets MOVED, a node that has never seen the script, and a
    // new epoch.
    let key = cluster.name_of_log(&store.key("call")).await;
    let to = cluster.begin_migration(&key).await;
    let duplicate = in_background(&asked, Answer::yes());
    until(async || !cluster.shards[(to + 2) % 3].primary.info("errorstat_ASK").await.is_empty()).await;
    cluster.finish_migration(&key, to).await;
    world.has_seen("Duplicate", 1).await;
    world.open_gate();
    assert_eq!([runner.await.unwrap().text(), duplicate.await.unwrap().text()], ["done"; 2]);
    assert_eq!(world.effects(), ["begin", "end"]);
    bus_works(&fleet).await;
}

#[tokio::test]
async fn a_waiting_call_is_confirmed_again_after_the_migration_of_its_slot() {
    let (cluster, world) = (Cluster::start().await, World::default());
    let store = Spy::new(RedisStore::connect_cluster(cluster.urls()).await.unwrap());
    let fleet = Fleet::with_store(2, store.clone(), || world.server());
    let asked = fleet.client(MODERN).begin("delete", table()).await;
    let key = cluster.name_of_log(&store.key("call")).await;
    let to = cluster.begin_migration(&key).await;
    cluster.finish_migration(&key, to).await;
    let doubt = asked.answer([Answer::yes()]).await;
    assert_doubt(&doubt);
    assert_eq!(doubt.answer([Answer::yes()]).await.text(), "deleted 10");
    assert_eq!(world.effects(), ["delete t"]);
}
