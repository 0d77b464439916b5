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
async fn a_prefix_with_a_hash_tag_keeps_the_store_on_one_shard_and_a_stray_brace_is_refused() {
    let cluster = Cluster::run("valkey-server", false).await;
    let store = store_on_cluster(&cluster).await.prefix("{shop}:");
    conformance::check_store(&store).await;
    assert_eq!(store.find(&Search::new("l")).await.unwrap().shards().len(), 1);
    for prefix in ["{}:", "shop{"] {
        assert!(store.clone().prefix(prefix).read("k", 0).await.unwrap_err().to_string().contains("hash tag"));
    }
}

/// Never change these tags. They are where a later version looks.
#[tokio::test]
async fn groups_are_spread_evenly_under_fixed_tags() {
    let (cluster, mut tags) = (Cluster::start().await, Vec::new());
    let store = store_on_cluster(&cluster).await;
    for group in 0..16 {
        put(&store, &format!("{group:x}:k"), labelled("l", 0, HOUR)).await;
        let node = &cluster.shards[[0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 2][group]].primary;
        let name = node.command(&format!("KEYS *card:{group:x}:k")).await;
        assert_eq!(node.command(&format!("CLUSTER KEYSLOT {name}")).await, (group * 1024 + 512).to_string());
        tags.push(name);
    }
    assert_eq!([&tags[0], &tags[15]], ["mrtr:#{1768}card:0:k", "mrtr:#{48623}card:f:k"]);
}

#[tokio::test]
async fn a_slot_is_refused_while_it_is_half_migrated_and_is_whole_afterward() {
    let cluster = Cluster::start().await;
    let store = store_on_cluster(&cluster).await;
    let whole = Write::append_at(0, ["e".into()], HOUR).with_card(Card::new("card", HOUR).label("l", 0));
    let version = put(&store, "0:k", whole.clone()).await;
    let log = cluster.shards[0].primary.command("KEYS *log:0:k").await;
    let to = cluster.begin_migration(&log).await;
    for refusal in [store.read("0:k", 0).await.unwrap_err(), store.write("0:new", &whole).await.unwrap_err()] {
        assert!(refusal.is_worth_retrying() && !refusal.is_uncertain() && refusal.to_string().contains("moving"));
    }
    put(&store, "1:k", whole).await;
    cluster.finish_migration(&log, to).await;
    assert_eq!(store.read("0:k", 0).await.unwrap().version(), &version);
    assert_eq!(store.find(&Search::new("l")).await.unwrap().total(), 2);
}

#[tokio::test]
async fn connect_refuses_a_node_of_a_cluster_whatever_the_acl() {
    for program in PROGRAMS {
        let bus = format!("cluster-port {}", test_servers::free_port());
        let node = Redis::run(program, &[], &["cluster-enabled yes", &bus]).await;
        node.command(RELEASED_ACL).await;
        for url in [node.url(), as_user(&node.url(), "mrtr:PASSWORD"), format!("{}?protocol=resp3", node.url())] {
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
    for group in 0..16 {
        put(&earlier, &format!("{group:x}:k"), labelled("l", group, HOUR)).await;
    }
    kill(&mut cluster.shards[0].primary);
    let later = RedisStore::connect_cluster(cluster.urls()).await.unwrap();
    for store in [earlier, later] {
        let failing = async { store.entries(&keys[0], 0).await.unwrap_err() };
        let others = async {
            for key in keys[1..].iter().cycle().take(10) {
                write(&store, key, 0, filled(100_000)).await;
                store.remove(key).await.unwrap();
            }
        };
        let searching = async {
            // The groups 0 to 4 were on the dead shard.
            let found = store.find(&Search::new("l")).await.unwrap();
            assert_eq!(Vec::from_iter(found.hits().iter().map(|hit| hit.rank())), Vec::from_iter(5..16));
            assert_eq!(
                Vec::from_iter(found.shards().iter().map(Result::is_err)),
                Vec::from_iter((0..16).map(|group| group < 5))
            );
            assert_eq!(found.total(), 11);
            put(&store, "f:limited", labelled("other", 0, HOUR).if_fewer_than(12, "l")).await;
            store.find(&Search::new("0:l")).await.unwrap_err();
        };
        tokio::join!(failing, others, searching);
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
        assert_eq!(store.entries("k", 0).await.unwrap(), ["a"]);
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
