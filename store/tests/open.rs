//! Each form of URL leads to its store, or to an error that says why not.

#[path = "support/listing.rs"]
mod listing;

use mrtr_store::{Bus, open};
use test_servers::Logs;

/// Whether a store opened by one URL shares its logs and its bus with one opened by the other.
async fn are_shared(one: &str, other: &str) -> bool {
    let (one, other, key) = (open(one).await.unwrap(), open(other).await.unwrap(), fastrand::u64(..).to_string());
    let mut subscription = other.subscribe(&key).await.unwrap();
    assert!(one.append(&key, 0, &["e".into()], None).await.unwrap());
    one.publish(&key, "m".into()).await.unwrap();
    other.entries(&key, 0).await.unwrap() == ["e"] && subscription.next().await.unwrap() == "m"
}

async fn refusal(url: &str) -> String {
    let refusal = open(url).await.unwrap_err();
    assert!(!format!("{refusal} {refusal:?}").contains("hunter"), "{refusal}");
    refusal.to_string()
}

#[tokio::test(start_paused = true)]
async fn memory_is_a_new_store_each_time() {
    assert!(!are_shared("memory", " Memory://\n").await);
    mrtr_store::conformance::check_store(&open("memory").await.unwrap()).await;
}

#[tokio::test]
async fn an_opened_store_lists_each_key_once_even_behind_an_arc() {
    listing::lists_each_key_once(&std::sync::Arc::new(open("memory").await.unwrap())).await;
}

#[tokio::test]
async fn a_url_that_names_no_store_is_refused() {
    assert!(refusal("MySQL://u:hunter2@host/db").await.contains("the scheme `mysql`"));
    assert!(refusal("memory://hunter2").await.contains("no address"));
    for url in ["", "hunter2", "calls.db", "u:hunter2@host:6379", "hunter2:x", "password=hunter2 url=x://"] {
        assert!(refusal(url).await.contains("has no scheme"), "{url}");
    }
}

#[tokio::test]
async fn a_feature_is_named_if_it_is_off_and_otherwise_the_flaw_in_the_url() {
    for (url, feature, is_on) in [
        ("sqlite:calls.db?key=hunter2", "sqlite", cfg!(feature = "sqlite")),
        ("postgres://u:hunter/2@h", "postgres", cfg!(feature = "postgres")),
        ("redis://u:hunter/2@h", "redis", cfg!(feature = "redis")),
        ("rediss://u:hunter/2@h", "redis-tls", cfg!(feature = "redis-tls")),
        ("redis+sentinel://u:hunter/2@h/main", "redis-sentinel", cfg!(feature = "redis-sentinel")),
        ("redis+sentinel://u:hunter2@h", "redis-sentinel", cfg!(feature = "redis-sentinel")),
        ("redis+cluster://u:hunter2@h,/", "redis-cluster", cfg!(feature = "redis-cluster")),
        ("redis+cluster://u:hunter2@h/3", "redis-cluster", cfg!(feature = "redis-cluster")),
    ] {
        let (refusal, lacking) = (refusal(url).await, format!("needs mrtr's feature `{feature}`"));
        assert!(refusal.contains(if is_on { "URL" } else { &lacking }), "{url}: {refusal}");
    }
}

#[cfg(feature = "sqlite")]
#[tokio::test]
async fn a_sqlite_path_can_be_absolute_or_relative() {
    let folder = tempfile::tempdir().unwrap();
    let absolute = folder.path().join("my calls.db").display().to_string();
    let relative = "../".repeat(std::env::current_dir().unwrap().components().count()) + &absolute[1..];
    assert!(are_shared(&format!("sqlite://{absolute}"), &format!("SQLite:{}\n", relative.replace(' ', "%20"))).await);
    assert!(are_shared(&format!("sqlite:{absolute}"), &format!("sqlite://{relative}")).await);
    assert!(refusal("sqlite://").await.contains("path") && refusal("sqlite::memory:").await.contains("path"));
}

#[cfg(feature = "postgres")]
#[tokio::test]
async fn postgres_has_two_schemes_and_keeps_its_epoch() {
    let postgres = test_servers::postgres::Postgres::start(&[]).await;
    assert!(are_shared(&postgres.url(), &postgres.url().replace("postgres:", " PostgreSQL:")).await);
    assert!(open(postgres.url()).await.unwrap().entries_and_epoch("k").await.unwrap().1.is_some());
}

#[cfg(feature = "redis")]
#[tokio::test]
async fn redis_is_reached_by_port_or_by_socket() {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("Redis.sock").display().to_string();
    let redis = test_servers::redis::Redis::start(&[&format!("unixsocket {socket}")]).await;
    for other in [redis.url().replace("redis", " Valkey"), format!("unix://{socket}"), format!("REDIS+unix://{socket}")]
    {
        assert!(are_shared(&redis.url(), &other).await);
    }
}

#[cfg(feature = "redis-sentinel")]
#[tokio::test]
async fn sentinels_lead_to_their_primary_and_the_database() {
    let group = test_servers::redis::Sentinel::start().await;
    let url =
        format!("redis+sentinel://127.0.0.1:{},127.0.0.1:{}/main", test_servers::free_port(), group.sentinel.port);
    assert!(are_shared(&url, &group.primary.url()).await);
    assert!(are_shared(&format!("{url}/2"), &format!("{}/2", group.primary.url())).await);
    assert!(!are_shared(&format!("{url}/2"), &url).await);
}

#[cfg(feature = "redis-cluster")]
#[tokio::test]
async fn any_nodes_lead_to_their_cluster() {
    let cluster = test_servers::redis::Cluster::start().await;
    let hosts: Vec<_> = cluster.nodes().map(|node| format!("127.0.0.1:{}", node.port)).collect();
    assert!(
        are_shared(&format!("redis+cluster://{}", hosts.join(",")), &format!("redis+cluster://{}/", hosts[1])).await
    );
}
