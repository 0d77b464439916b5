//! How records lie in Redis, and what shares a run of their script.

use std::time::Duration;

use futures::future::join_all;

use crate::support::*;

async fn connection(redis: &Redis) -> redis::aio::MultiplexedConnection {
    redis::Client::open(redis.url()).unwrap().get_multiplexed_async_connection().await.unwrap()
}

async fn keys(redis: &Redis) -> Vec<String> {
    let mut keys: Vec<_> = redis.command("KEYS *").await.lines().map(String::from).collect();
    keys.sort();
    keys
}

/// Never change these bytes. Later versions must open them.
#[tokio::test]
async fn format_2_opens_and_is_what_is_written() {
    const AFTER_THE_NONCE: &[u8] =
        b"\0\0\0\0\0\0\xc0\x42\x01\x05\0\0\0\x01a\x02bc\x07\0\0\0\0\0\0\0\x0a\0\0\0\0\0\0\0card";
    let redis = Redis::start(&[]).await;
    let (store, card) = (store_on(&redis).await, Card::new("card", None).label("bc", 10).label("a", 7));
    put(&store, "0:k", Write::append_at(0, ["e".into()], None).with_card(card.clone())).await;
    write(&store, "plain", 0, "e").await;
    let own =
        ["card:0:k", "expiry", "label:a", "label:bc", "log:0:k", "version:plain"].map(|end| format!("mrtr:#{end}"));
    assert_eq!(keys(&redis).await, [&own[..], &["mrtr:plain".into()]].concat());
    assert_eq!(redis.command("ZRANGE mrtr:#label:a 0 -1 WITHSCORES").await, "0:k\n7");
    assert_eq!(redis.command("ZRANGE mrtr:#expiry 0 -1").await, "\x030:k\x01a\x02bc");
    let mut connection = connection(&redis).await;
    let header: Vec<u8> = redis::cmd("GET").arg(&own[0]).query_async(&mut connection).await.unwrap();
    assert_eq!(&header[16..], AFTER_THE_NONCE);

    let golden = [&1000_f64.to_le_bytes()[..], &5_u64.to_le_bytes(), AFTER_THE_NONCE].concat();
    redis::cmd("SET").arg(&own[0]).arg(golden).exec_async(&mut connection).await.unwrap();
    let record = store.read("0:k", 0).await.unwrap();
    assert_eq!((record.version(), record.card()), (&Version::new(1, 5), Some(&card)));
    assert_eq!(record.written_at(), Some(std::time::UNIX_EPOCH + Duration::from_secs(1)));
}

#[tokio::test]
async fn a_log_of_format_1_opens_where_it_is_and_an_old_replicas_append_changes_its_version() {
    let (redis, cluster) = (Redis::start(&[]).await, Cluster::start().await);
    for prefix in ["mrtr:", "{shop}:"] {
        let key = format!("{prefix}call:k");
        let shard = &cluster.shards[cluster.shard_of(&key).await].primary;
        for (store, server) in [(store_on(&redis).await, &redis), (store_on_cluster(&cluster).await, shard)] {
            let store = store.prefix(prefix);
            server.command(&format!("RPUSH {key} a b")).await;
            server.command(&format!("EXPIRE {key} 600")).await;
            let old = store.read("call:k", 0).await.unwrap();
            assert_eq!(
                (old.entries(), old.version(), old.written_at()),
                (&["a".into(), "b".into()][..], &Version::new(2, 0), None)
            );
            assert!(old.log_ttl().unwrap() > Duration::from_secs(500));
            assert_eq!(crate::listing::listed(&store, "call:", None).await, ["call:k".into()].into());

            let version = put(&store, "call:k", Write::append(old.version(), ["c".into()], HOUR)).await;
            assert_eq!(server.command(&format!("RPUSH {key} d")).await, "4");
            let (outcome, _) = store.write("call:k", &Write::remove(Some(&version))).await.unwrap();
            assert_eq!(outcome, WriteOutcome::Conflict);
        }
    }
}

#[tokio::test]
async fn concurrent_operations_share_a_script_and_one_that_fails_fails_alone() {
    let redis = Redis::start(&[]).await;
    let store = store_on(&redis).await;
    write(&store, "warm", 0, "e").await;
    redis.command("SET mrtr:7 foreign").await;
    redis.command("CONFIG RESETSTAT").await;
    let append = async |number: usize| store.append(&number.to_string(), 0, &["e".into()], HOUR).await;
    let outcomes = join_all((0..16).map(append)).await;
    assert_eq!(outcomes.iter().position(Result::is_err), Some(7));
    assert_eq!(outcomes.iter().flatten().filter(|is_written| **is_written).count(), 15);
    assert!(redis.command("INFO commandstats").await.contains("cmdstat_evalsha:calls=1,"));
}

#[tokio::test]
async fn a_write_at_a_version_from_redis_is_one_script_and_any_other_finds_the_labels_out() {
    let redis = Redis::start(&[]).await;
    let (one, other) = (store_on(&redis).await, store_on(&redis).await);
    let at = |version: &Version, label| Write::append(version, [], None).with_card(Card::new("", HOUR).label(label, 0));
    let scripts = async |write: Write| {
        redis.command("CONFIG RESETSTAT").await;
        let version = put(&other, "0:k", write).await;
        assert_eq!(redis.command("KEYS *label*").await.lines().count(), 1);
        (version, redis.command("INFO commandstats").await.contains("cmdstat_evalsha:calls=1,"))
    };
    put(&one, "0:k", labelled("a", 0, HOUR)).await;
    let (written, is_one) = scripts(at(one.read("0:k", 0).await.unwrap().version(), "b")).await;
    assert!(is_one && scripts(at(&written, "c")).await.1);
    let (written, is_one) = scripts(at(one.find(&Search::new("c")).await.unwrap().hits()[0].version(), "d")).await;
    assert!(is_one && !scripts(at(&Version::new(0, written.nonce()), "e")).await.1);
    assert!(!scripts(labelled("f", 0, HOUR)).await.1);
}

#[tokio::test]
async fn writes_at_any_version_that_race_leave_only_the_last_ones_labels() {
    let redis = Redis::start(&[]).await;
    let stores = [store_on(&redis).await, store_on(&redis).await];
    let write = |racer: usize| if racer % 5 == 4 { Write::remove(None) } else { labelled(&racer.to_string(), 0, HOUR) };
    join_all((0..40).map(|racer| put(&stores[racer % 2], "0:k", write(racer)))).await;
    let card = stores[0].read("0:k", 0).await.unwrap().card().cloned();
    let wanted = card.map(|card| format!("mrtr:#label:{}", card.labels()[0].name())).unwrap_or_default();
    assert_eq!(redis.command("KEYS *label*").await, wanted);
    assert_eq!(redis.command("ZCARD mrtr:#expiry").await, u8::from(!wanted.is_empty()).to_string());
}

#[tokio::test]
async fn a_full_redis_refuses_a_new_record_whatever_shares_its_script() {
    for program in PROGRAMS {
        let redis = Redis::run(program, &[], &[]).await;
        let store = store_on(&redis).await;
        let version = put(&store, "0:live", labelled("old", 0, HOUR)).await;
        redis.command("CONFIG SET maxmemory 1").await;
        let change = Write::append(&version, [], None).with_card(Card::new("card", HOUR).label("new", 0));
        let (create, all) = (labelled("new", 1, HOUR), Search::new("new"));
        let (changed, created, found) =
            tokio::join!(store.write("0:live", &change), store.write("0:new", &create), store.find(&all));
        assert!(changed.unwrap().0.is_written() && created.unwrap_err().is_full());
        assert_eq!(found.unwrap().total(), 1);
    }
}

#[tokio::test]
async fn every_key_expires_and_a_label_outlasts_its_records() {
    let redis = Redis::start(&[]).await;
    let (store, left) = (store_on(&redis).await, async |key: &str| redis.command(&format!("TTL {key}")).await);
    let left = async |key: &str| left(key).await.parse::<i64>().unwrap();
    for seconds in [100, 1_000_000, 100] {
        put(&store, "0:k", labelled("l", 0, Some(Duration::from_secs(seconds)))).await;
        let [card, label, expiries] =
            [left("mrtr:#card:0:k").await, left("mrtr:#label:l").await, left("mrtr:#expiry").await];
        assert!(0 < card && card <= label && label <= expiries, "{card} {label} {expiries}");
    }
    store.remove("0:k").await.unwrap();
    assert_eq!(keys(&redis).await, [""; 0]);
}

#[tokio::test]
async fn writes_alone_clear_expired_records_out_of_their_labels() {
    let redis = Redis::start(&[]).await;
    let store = store_on(&redis).await;
    put(&store, "0:lasting", labelled("l", 0, HOUR)).await;
    let brief =
        async |number| put(&store, &format!("0:{number}"), labelled("l", 0, Some(Duration::from_millis(1)))).await;
    join_all((0..1000).map(brief)).await;
    until(async || {
        put(&store, "0:lasting", labelled("l", 0, HOUR)).await;
        [redis.command("ZCARD mrtr:#label:l").await, redis.command("ZCARD mrtr:#expiry").await] == ["1", "1"]
    })
    .await;
}

#[tokio::test]
async fn a_record_that_was_evicted_leaves_no_hole_in_a_page() {
    let redis = Redis::start(&[]).await;
    let store = store_on(&redis).await;
    join_all((0..6).map(async |rank| put(&store, &format!("0:{rank}"), labelled("l", rank, HOUR)).await)).await;
    redis.command("DEL mrtr:#card:0:1 mrtr:#card:0:2").await;
    put(&store, "0:2", labelled("other", 0, HOUR)).await;
    let found = store.find(&Search::new("l").at_most(2)).await.unwrap();
    assert_eq!(Vec::from_iter(found.hits().iter().map(|hit| hit.rank())), [0, 3]);
    assert_eq!((found.total(), found.next().is_some()), (4, true));
}

#[tokio::test]
async fn a_page_of_large_cards_arrives_whole() {
    let redis = Redis::start(&[]).await;
    let (store, value) = (store_on(&redis).await, filled(4096));
    let write = Write::replace(None, [], None).with_card(Card::new(value.clone(), HOUR).label("l", 0));
    join_all((0..1001).map(async |number| put(&store, &format!("0:{number}"), write.clone()).await)).await;
    let found = store.find(&Search::new("l").at_most(usize::MAX)).await.unwrap();
    assert_eq!(found.hits().iter().filter(|hit| *hit.card().unwrap() == value).count(), 1000);
}

#[tokio::test]
async fn every_script_names_a_key() {
    let (redis, cluster) = (Redis::start(&[]).await, Cluster::start().await);
    let servers: Vec<_> = cluster.nodes().chain([&redis]).collect();
    for server in &servers {
        server.command("CONFIG SET slowlog-log-slower-than 0 slowlog-max-len 10000").await;
    }
    for store in [store_on(&redis).await, store_on_cluster(&cluster).await] {
        works(&store, "k").await;
        crate::listing::listed(&store, "", None).await;
    }
    for server in servers {
        let log = server.command("SLOWLOG GET -1").await;
        // A script's source has many lines, of which the log keeps the first few.
        let scripts: Vec<_> = log.split("\nEVAL").skip(1).collect();
        assert!(scripts.len() >= 3, "{log}");
        assert!(scripts.iter().all(|script| script.contains("\n1\nmrtr:#")), "{log}");
    }
}
