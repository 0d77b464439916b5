use futures::future::join_all;
use mrtr_store::{Bus, Bytes, PostgresStore, Store};
use test_servers::{Traces, postgres::Postgres};

use crate::{check_everything, connect, write};

/// Never rewrite this file. Later versions must open what it holds.
const GOLDEN: &str = include_str!("../golden/postgres-1.sql");

async fn refusal(url: &str) -> String {
    PostgresStore::connect(url).await.unwrap_err().to_string()
}

#[tokio::test]
async fn many_replicas_can_create_the_tables_at_once() {
    let postgres = Postgres::start(&["default_transaction_isolation = serializable"]).await;
    for round in 0..3 {
        postgres.sql(&format!("CREATE SCHEMA s{round}")).await;
        let url = format!("{}?options=-csearch_path%3Ds{round}", postgres.url());
        for (store, len) in join_all((0..8).map(|_| connect(&url))).await.iter().zip(0..) {
            write(store, "k", len, "e").await;
        }
    }
}

#[tokio::test]
async fn a_role_that_cannot_create_tables_works_once_they_exist() {
    let postgres = Postgres::start(&[]).await;
    postgres.sql("CREATE ROLE app LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC").await;
    let url = format!("{}?user=app", postgres.url());
    assert!(refusal(&url).await.contains("a role that may create tables"));
    connect(postgres.url()).await;
    let grants = "GRANT SELECT ON mrtr_schema TO app;
        GRANT SELECT, INSERT, UPDATE, DELETE ON mrtr_logs, mrtr_entries, mrtr_channels, mrtr_messages TO app";
    postgres.sql(grants).await;
    let traces = Traces::capture();
    check_everything(&url).await;
    assert!(!traces.text().contains("cannot"), "{}", traces.text());
}

#[tokio::test]
async fn tables_that_are_not_ours_or_are_newer_are_left_alone() {
    let postgres = Postgres::start(&[]).await;
    postgres.sql("CREATE TABLE mrtr_logs AS SELECT 'k'::bytea AS key, now() AS expires_at").await;
    assert!(refusal(&postgres.url()).await.contains(r#""mrtr_logs" already exists"#));
    assert_eq!(postgres.sql("SELECT count(*), to_regclass('mrtr_schema') FROM mrtr_logs").await, "1|");

    postgres.sql(&format!("DROP TABLE mrtr_logs; {GOLDEN}; UPDATE mrtr_schema SET version = 2")).await;
    assert!(refusal(&postgres.url()).await.contains("schema 2"));
    assert_eq!(postgres.sql("SELECT count(*) FROM mrtr_logs").await, "4");
}

#[tokio::test]
async fn schema_1_opens_and_is_what_is_created() {
    let postgres = Postgres::start(&[]).await;
    let layout = async || {
        let dump = postgres.client_program("pg_dump", &["--schema-only"]).await;
        // The lines of psql's own commands hold a random token.
        dump.lines().filter(|line| !line.starts_with('\\')).collect::<Vec<_>>().join("\n")
    };
    connect(postgres.url()).await;
    let created = layout().await;
    postgres
        .sql(&format!("DROP TABLE mrtr_schema, mrtr_logs, mrtr_entries, mrtr_channels, mrtr_messages; {GOLDEN}"))
        .await;
    assert_eq!(layout().await, created);

    let store = connect(postgres.url()).await;
    assert_eq!(store.read("live", 0).await.unwrap(), [Bytes::from_static(b"\x01\x00\xff"), Bytes::new()]);
    assert_eq!(store.read("permanent", 0).await.unwrap(), ["p"]);
    assert_eq!(store.read(&"k".repeat(1025), 0).await.unwrap(), ["l"]);
    assert!(store.read("expired", 0).await.unwrap().is_empty());
    write(&store, "live", 2, "new").await;
    assert_eq!(store.read("live", 2).await.unwrap(), ["new"]);
    store.publish("c", "m".into()).await.unwrap();
    assert_eq!(postgres.sql("SELECT series, number, message FROM mrtr_messages").await, "series|8|\\x6d");
}

#[tokio::test]
async fn the_epoch_is_the_digest_that_other_versions_compute() {
    let postgres = Postgres::start(&[]).await;
    let epoch = crate::epoch(&connect(postgres.url()).await).await.unwrap();
    let digest =
        "SELECT encode(sha256(format('%s 00000001 %s %s', system_identifier, d.oid, relfilenode)::bytea), 'hex')
        FROM pg_control_system(), pg_database d, pg_class WHERE datname = 'postgres' AND relname = 'mrtr_logs'";
    assert_eq!(format!("{:032x}", epoch.get()), postgres.sql(digest).await[..32]);
}
