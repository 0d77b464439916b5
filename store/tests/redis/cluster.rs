use crate::support::*;

#[tokio::test]
async fn a_cluster_conforms() {
    let cluster = Cluster::start().await;
    let (one, other) = (store_on_cluster(&cluster).await, store_on_cluster(&cluster).await);
    conformance::check_store(&one).await;
    conformance::check_bus(&one).await;
    conformance::check_shared_store(&one, &other).await;
    conformance::check_shared_bus(&one, &other).await;
    works(&one, "k").await;
}

#[tokio::test]
async fn connect_refuses_a_node_of_a_cluster_whatever_the_acl() {
    for program in PROGRAMS {
        let bus = format!("cluster-port {}", test_servers::free_port());
        let node = Redis::run(program, &[], &["cluster-enabled yes", &bus]).await;
        node.command(RELEASED_ACL).await;
        for url in [node.url(), as_user(&node.url(), "mrtr:secret"), format!("{}?protocol=resp3", node.url())] {
            let own = redis::Client::open(url.as_str()).unwrap();
            for refusal in [RedisStore::connect(&url).await.unwrap_err(), redis_1::connect(own).await.unwrap_err()] {
                assert!(refusal.to_string().contains("connect_cluster"), "{refusal}");
            }
        }
    }
}

#[tokio::test]
async fn connect_cluster_refuses_what_is_no_cluster() {
    let redis = Redis::start(&[]).await;
    let refusal = RedisStore::connect_cluster([redis.url()]).await.unwrap_err();
    assert!(refusal.to_string().contains("cluster support disabled"), "{refusal}");
    RedisStore::connect_cluster([""; 0]).await.unwrap_err();
}

async fn a_dead_shard_fails_only_its_own_keys(kill: impl Fn(&mut Redis)) {
    let mut cluster = Cluster::start().await;
    let keys = keys_by_shard(&cluster).await;
    let earlier = RedisStore::connect_cluster(cluster.urls()).await.unwrap();
    kill(&mut cluster.shards[0].primary);
    let later = RedisStore::connect_cluster(cluster.urls()).await.unwrap();
    for store in [earlier, later] {
        let failing = async { store.read(&keys[0], 0).await.unwrap_err() };
        let others = async {
            for key in keys[1..].iter().cycle().take(10) {
                write(&store, key, 0, filled(100_000)).await;
                store.remove(key).await.unwrap();
            }
        };
        tokio::join!(failing, others);
        // The first of these channels is in a slot of the dead shard.
        for channel in &keys {
            bus_works(&store, channel).await;
        }
    }
}

#[tokio::test]
async fn a_shard_that_refuses_connections_fails_only_its_own_keys() {
    a_dead_shard_fails_only_its_own_keys(Redis::kill).await;
}

#[tokio::test]
async fn a_silent_shard_fails_only_its_own_keys() {
    a_dead_shard_fails_only_its_own_keys(|primary| primary.freeze()).await;
}

#[tokio::test]
async fn a_moved_slot_is_learned_and_a_restarted_shard_has_a_new_epoch() {
    let mut cluster = Cluster::start().await;
    let store = RedisStore::connect_cluster(cluster.urls()).await.unwrap();
    write(&store, "k", 0, "a").await;
    let from = cluster.shard_of("mrtr:k").await;
    let to = cluster.begin_migration("mrtr:k").await;
    cluster.finish_migration("mrtr:k", to).await;
    let redirects = async || cluster.shards[from].primary.info("errorstat_MOVED").await;
    until(async || {
        let before = redirects().await;
        assert_eq!(store.read("k", 0).await.unwrap(), ["a"]);
        redirects().await == before
    })
    .await;

    let old = read_patiently(&store, "k").await.1;
    cluster.shards[to].primary.kill();
    cluster.shards[to].primary.restart().await;
    assert_ne!(read_patiently(&store, "k").await.1, old);
}

#[tokio::test]
async fn each_database_of_a_valkey_cluster_has_its_own_logs_and_bus() {
    let bus = format!("cluster-port {}", test_servers::free_port());
    let node = Redis::run("valkey-server", &[], &["cluster-enabled yes", "cluster-databases 2", &bus]).await;
    node.command("CLUSTER ADDSLOTSRANGE 0 16383").await;
    until(async || node.command("CLUSTER INFO").await.contains("cluster_state:ok")).await;
    let store = RedisStore::connect_cluster([format!("{}/1", node.url())]).await.unwrap();
    write(&store, "k", 0, "a").await;
    let _subscription = store.subscribe("c").await.unwrap();
    assert_eq!([node.command("DBSIZE").await, node.command("PUBSUB CHANNELS *:c").await], ["0", "mrtr:db1:c"]);
}
