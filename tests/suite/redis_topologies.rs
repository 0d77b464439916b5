//! Redis as people run it, each against real servers.

use mrtr::store::{Store, conformance};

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
    let rights =
        include_str!("../../docs/deployment.md").lines().find_map(|line| line.strip_prefix("ACL SETUSER ")).unwrap();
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
async fn the_store_and_the_bus_follow_a_sentinel_failover() {
    let (mut first, second) = (Redis::start(&[]).await, Redis::start(&[]).await);
    second.follow(&first).await;
    let settings = format!(
        "sentinel monitor Main 127.0.0.1 {} 1\nsentinel down-after-milliseconds Main 1000\n\
         sentinel failover-timeout Main 2000",
        first.port
    );
    let sentinel = Redis::run("redis-server", &["--sentinel"], &[&settings]).await;
    until(async || sentinel.command("SENTINEL REPLICAS Main").await.contains("master-link-status\nok")).await;
    let unreachable = format!("redis://127.0.0.1:{}", free_port());
    let store = RedisStore::connect_sentinel([unreachable, sentinel.url()], "redis://Main").await.unwrap();
    works(store.clone()).await;

    let world = World::default();
    let fleet = Fleet::with_store(2, store, || world.server());
    bus_works(&fleet).await;
    let asked = fleet.client(MODERN).begin("delete", table()).await;
    second.catch_up(&first).await;
    first.kill();
    until(async || asked.answer([Answer::yes()]).await.is_success()).await;
    assert_eq!(world.effects(), ["delete t"]);
    bus_works(&fleet).await;

    // In a planned failover the old primary stays up, and must be left all the same.
    first.restart().await;
    first.follow(&second).await;
    until(async || sentinel.try_command("SENTINEL FAILOVER Main").await.is_ok()).await;
    // Sentinel disconnects a server's clients as it promotes it, this poll among them.
    until(async || first.try_command("ROLE").await.is_ok_and(|role| role.starts_with("master"))).await;
    until(async || !first.command("PUBSUB CHANNELS mrtr:signals:*").await.is_empty()).await;
    bus_works(&fleet).await;
    assert!(fleet.client(MODERN).call("delete", table(), [Answer::yes()]).await.is_success());

    let own = redis::sentinel::SentinelClient::build(
        vec![sentinel.url()],
        "Main",
        None,
        redis::sentinel::SentinelServerType::Master,
    );
    redis_1::connect_sentinel(own.unwrap()).await.unwrap().remove("absent").await.unwrap();
}

#[tokio::test]
async fn a_call_survives_the_migration_of_its_slot_in_a_cluster() {
    let (mut nodes, mut ids) = (Vec::<Redis>::new(), Vec::new());
    let buses = [free_port(), free_port(), free_port()];
    for (index, (bus, slots)) in buses.iter().zip(["0 5000", "5001 10000", "10001 16383"]).enumerate() {
        let node = Redis::start(&["cluster-enabled yes", &format!("cluster-port {bus}")]).await;
        node.command(&format!("CLUSTER SET-CONFIG-EPOCH {}", index + 1)).await;
        node.command(&format!("CLUSTER ADDSLOTSRANGE {slots}")).await;
        for (earlier, bus) in nodes.iter().zip(buses) {
            node.command(&format!("CLUSTER MEET 127.0.0.1 {} {bus}", earlier.port)).await;
        }
        ids.push(node.command("CLUSTER MYID").await);
        nodes.push(node);
    }
    for node in &nodes {
        until(async || node.command("CLUSTER INFO").await.contains("cluster_state:ok")).await;
    }
    let store = Spy::new(RedisStore::connect_cluster([nodes[0].url()]).await.unwrap());
    let world = World::default();
    let fleet = Fleet::with_store(2, store.clone(), || world.server());
    let asked = fleet.client(MODERN).begin("slow", none()).await;

    let key = format!("mrtr:{}", store.key("call"));
    let slot: usize = nodes[0].command(&format!("CLUSTER KEYSLOT {key}")).await.parse().unwrap();
    let from = usize::from(slot > 5000) + usize::from(slot > 10_000);
    let to = (from + 1) % 3;
    nodes[to].command(&format!("CLUSTER SETSLOT {slot} IMPORTING {}", ids[from])).await;
    nodes[from].command(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", ids[to])).await;
    nodes[from].command(&format!("MIGRATE 127.0.0.1 {} {key} 0 5000", nodes[to].port)).await;
    // The claim meets ASK, on a node that has never seen the scripts; the reply meets MOVED.
    let runner = in_background(&asked, Answer::yes());
    world.has_logged("begin").await;
    for node in [to, from, 3 - to - from] {
        nodes[node].command(&format!("CLUSTER SETSLOT {slot} NODE {}", ids[to])).await;
    }
    world.open_gate();
    assert_eq!([runner.await.unwrap().text(), asked.answer([Answer::yes()]).await.text()], ["done"; 2]);
    assert_eq!(world.effects(), ["begin", "end"]);
    bus_works(&fleet).await;

    let own = redis::cluster::ClusterClient::builder([nodes[1].url()]).use_protocol(redis::ProtocolVersion::RESP3);
    works(redis_1::connect_cluster(own.build().unwrap()).await.unwrap()).await;
}
