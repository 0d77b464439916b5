//! The rights that the manual gives are enough, and with fewer the store does not start.

use crate::{listing::lists_each_key_once, support::*};

/// The manual's commands: for every data node, under Sentinel, for the sentinels, and on a cluster.
fn documented() -> [&'static str; 4] {
    let commands =
        include_str!("../../../docs/operations/stores.md").lines().filter(|line| line.starts_with("ACL SETUSER "));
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
        conformance::check_store(&store).await;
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
    conformance::check_store(&store).await;
    for node in [&group.primary, &group.replica, &group.sentinel] {
        assert_nothing_was_denied(node).await;
    }
}

#[tokio::test]
async fn the_documented_rights_through_a_slot_migration_and_a_cluster_failover() {
    let (traces, mut cluster) = (Traces::capture(), Cluster::with_replicas().await);
    let [data, _, _, on_a_cluster] = documented();
    for node in cluster.nodes() {
        node.command(data).await;
        node.command(on_a_cluster).await;
    }
    let store = RedisStore::connect_cluster([as_user(&cluster.urls()[0], "mrtr:PASSWORD")]).await.unwrap();
    write(&store, "k", 0, "before").await;
    let to = cluster.begin_migration("mrtr:k").await;
    cluster.finish_migration("mrtr:k", to).await;
    write(&store, "k", 1, "moved").await;
    cluster.lag(to).await;
    cluster.fail_over(to).await;
    assert_eq!(read_patiently(&store, "k").await.0.len(), 2);
    for key in keys_by_shard(&cluster).await {
        works(&store, &key).await;
    }
    lists_each_key_once(&store).await;
    conformance::check_store(&store).await;
    for node in cluster.nodes() {
        assert_nothing_was_denied(node).await;
    }
    assert_warned(&traces, &[]);
}

/// Opening `url` fails, and works once the command that the error gives has been run on `nodes`.
async fn is_refused_until_its_own_advice_is_taken(url: &str, nodes: &[&Redis]) -> String {
    let refusal = mrtr_store::open(url).await.expect_err("the store started");
    let text = refusal.to_string();
    assert!(!refusal.is_worth_retrying() && !text.contains("PASSWORD"), "{text}");
    let command = &text[text.find("ACL SETUSER mrtr ").unwrap_or_else(|| panic!("no advice in: {text}"))..];
    for node in nodes {
        node.command(command).await;
    }
    mrtr_store::open(url).await.unwrap_or_else(|error| panic!("after {command}: {error}"));
    text
}

async fn each_right_is_needed(url: &str, nodes: &[&Redis], commands: &[&str]) {
    for node in nodes {
        for command in commands {
            node.command(command).await;
        }
    }
    let rights = commands.iter().flat_map(|command| command.split(' ')).filter_map(|word| word.strip_prefix('+'));
    for right in rights.filter(|right| !right.starts_with("info")) {
        // A cluster's shards can differ.
        nodes[nodes.len() - 1].command(&format!("ACL SETUSER mrtr -{right}")).await;
        if right == "cluster|slots" {
            nodes[0].command("ACL SETUSER mrtr -cluster|slots").await;
        }
        let text = is_refused_until_its_own_advice_is_taken(url, nodes).await;
        assert!(text.split("Run this").next().unwrap().contains(right), "{right}: {text}");
    }
}

#[tokio::test]
async fn each_missing_right_stops_the_start_on_one_server() {
    for program in PROGRAMS {
        let redis = Redis::run(program, &[], &[]).await;
        let url = as_user(&format!("{}/2", redis.url()), "mrtr:PASSWORD");
        each_right_is_needed(&url, &[&redis], &[documented()[0], "ACL SETUSER mrtr +select"]).await;
        for withheld in ["resetkeys", "resetchannels", "-publish -subscribe resetchannels"] {
            redis.command(&format!("ACL SETUSER mrtr {withheld}")).await;
            is_refused_until_its_own_advice_is_taken(&url, &[&redis]).await;
        }
    }
}

#[tokio::test]
async fn each_missing_right_stops_the_start_under_sentinel() {
    let (group, [data, under_sentinel, watch, _]) = (Sentinel::start().await, documented());
    let url = format!("redis+sentinel://mrtr:PASSWORD@127.0.0.1:{}/main", group.sentinel.port);
    each_right_is_needed(&url, &[&group.replica, &group.primary], &[data, under_sentinel]).await;

    group.sentinel.command(&format!("{watch} -sentinel|masters")).await;
    let refusal = mrtr_store::open(format!("{url}?sentinel_username=mrtr-watch&sentinel_password=PASSWORD")).await;
    assert!(refusal.unwrap_err().to_string().ends_with("ACL SETUSER mrtr-watch +sentinel|masters"));
}

#[tokio::test]
async fn each_missing_right_stops_the_start_on_a_cluster() {
    let (cluster, [data, .., on_a_cluster]) = (Cluster::start().await, documented());
    let url = format!("redis+cluster://mrtr:PASSWORD@127.0.0.1:{}", cluster.shards[0].primary.port);
    each_right_is_needed(&url, &Vec::from_iter(cluster.nodes()), &[data, on_a_cluster]).await;
}

#[tokio::test]
async fn the_released_rights_stop_the_start_and_the_advice_is_enough() {
    let redis = Redis::start(&[]).await;
    redis.command(RELEASED_ACL).await;
    let url = as_user(&redis.url(), "mrtr:PASSWORD");
    let supplied = RedisStore::with_credentials(async || Ok(("mrtr".into(), "PASSWORD".into())));
    assert!(supplied.connect(redis.url()).await.unwrap_err().to_string().contains("ACL SETUSER USER +ping"));
    is_refused_until_its_own_advice_is_taken(&url, &[&redis]).await;
    conformance::check_store(&RedisStore::connect(url).await.unwrap()).await;
}

#[tokio::test]
async fn a_renamed_command_stops_the_start() {
    for program in PROGRAMS {
        let redis = Redis::run(program, &[], &["rename-command SCAN \"\""]).await;
        assert!(RedisStore::connect(redis.url()).await.unwrap_err().to_string().contains("scan, or has renamed"));
    }
}

#[tokio::test]
async fn a_user_of_another_prefix_connects_and_has_its_rights_checked_before_the_first_write() {
    let redis = Redis::start(&[]).await;
    redis.command(&format!("{} -zadd", documented()[0].replace("mrtr:*", "shop:*"))).await;
    let store = RedisStore::connect(as_user(&redis.url(), "mrtr:PASSWORD")).await.unwrap().prefix("shop:");
    let refusal = store.write("0:k", &labelled("l", 0, HOUR)).await.unwrap_err();
    assert!(refusal.to_string().contains("denies this user zadd"), "{refusal}");
    assert_eq!(redis.command("DBSIZE").await, "0");
    redis.command("ACL SETUSER mrtr +zadd").await;
    works(&store, "k").await;
}

#[tokio::test]
async fn a_write_that_meets_a_denial_midway_is_uncertain() {
    let redis = Redis::start(&[]).await;
    let store = store_on(&redis).await;
    redis.command("ACL SETUSER default -zadd").await;
    assert!(store.write("0:k", &labelled("l", 0, HOUR)).await.unwrap_err().is_uncertain());
}

async fn works_without_an_epoch(store: &RedisStore) {
    works(store, "k").await;
    for _ in 0..3 {
        assert_eq!(store.entries_and_epoch("k").await.unwrap(), (vec![], None));
        let refused = store.append_in(Epoch::new(1), "k", 0, &["claim".into()]).await;
        assert_eq!(refused.unwrap(), WriteOutcome::OtherEpoch);
    }
}

#[tokio::test]
async fn without_info_there_is_no_epoch_until_it_is_granted() {
    for program in PROGRAMS {
        let (traces, redis) = (Traces::capture(), Redis::run(program, &[], &[]).await);
        redis.command(documented()[0].split(" +info").next().unwrap()).await;
        let store = RedisStore::connect(as_user(&redis.url(), "mrtr:PASSWORD")).await.unwrap();
        works_without_an_epoch(&store).await;
        assert_warned(&traces, &["cannot read Redis's epoch", "cannot read Redis's settings"]);
        assert_nothing_was_denied(&redis).await;
        redis.command("ACL SETUSER mrtr +info|replication").await;
        assert!(store.entries_and_epoch("k").await.unwrap().1.is_some());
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
