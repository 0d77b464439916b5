use futures::future::join_all;
use mrtr_store::{Bus, Bytes, PostgresStore, Store, Version};
use test_servers::{Logs, Traces, postgres::Postgres, until};

use crate::{check_everything, connect, write};

/// Never rewrite this file. Later versions must open what it holds.
const GOLDEN: &str = include_str!("../golden/postgres-1.sql");

const DROP_ALL: &str = "DROP TABLE mrtr_schema, mrtr_logs, mrtr_entries, mrtr_labels, mrtr_counts, mrtr_channels,
    mrtr_messages; DROP FUNCTION mrtr_recount, mrtr_count, mrtr_unlabel, mrtr_epoch, mrtr_read, mrtr_find, mrtr_write";

/// The epoch as schema 1 had it.
const EPOCH: &str =
    "SELECT encode(sha256(format('%s 00000001 %s %s', system_identifier, d.oid, relfilenode)::bytea), 'hex')
    FROM pg_control_system(), pg_database d, pg_class WHERE datname = 'postgres' AND relname = 'mrtr_logs'";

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
    let documented =
        include_str!("../../../docs/operations/stores.md").lines().filter(|line| line.starts_with("GRANT "));
    postgres.sql(&String::from_iter(documented).replace("TO shop", "TO app")).await;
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

    postgres.sql(&format!("DROP TABLE mrtr_logs; {GOLDEN}; UPDATE mrtr_schema SET version = 3")).await;
    assert!(refusal(&postgres.url()).await.contains("schema 3"));
    assert_eq!(postgres.sql("SELECT count(*) FROM mrtr_logs").await, "4");
}

#[tokio::test]
async fn schema_1_opens_whole_in_its_old_epoch_and_becomes_what_is_created() {
    let postgres = Postgres::start(&[]).await;
    let layout = async || {
        let dump = postgres.client_program("pg_dump", &["--schema-only"]).await;
        // The lines of psql's own commands hold a random token.
        dump.lines().filter(|line| !line.starts_with('\\')).collect::<Vec<_>>().join("\n")
    };
    connect(postgres.url()).await;
    let created = layout().await;
    postgres.sql(&format!("{DROP_ALL}; {GOLDEN}")).await;
    let old_epoch = postgres.sql(EPOCH).await;
    let store = connect(postgres.url()).await;
    assert_eq!(layout().await, created);

    let live = store.read("live", 0).await.unwrap();
    assert_eq!((live.version(), live.written_at(), live.card()), (&Version::new(2, 0), None, None));
    assert_eq!(format!("{:032x}", live.now().epoch().unwrap().get()), old_epoch[..32]);
    assert_eq!(store.entries("live", 0).await.unwrap(), [Bytes::from_static(b"\x01\x00\xff"), Bytes::new()]);
    assert_eq!(store.entries("permanent", 0).await.unwrap(), ["p"]);
    assert_eq!(store.entries(&"k".repeat(1025), 0).await.unwrap(), ["l"]);
    assert!(store.entries("expired", 0).await.unwrap().is_empty());
    write(&store, "live", 2, "new").await;
    assert_eq!(store.entries("live", 2).await.unwrap(), ["new"]);
    store.publish("c", "m".into()).await.unwrap();
    assert_eq!(postgres.sql("SELECT series, number, message FROM mrtr_messages").await, "series|8|\\x6d");
}

#[tokio::test]
async fn many_replicas_can_upgrade_at_once_beside_the_tables_while_an_old_one_writes() {
    let postgres = Postgres::start(&["default_transaction_isolation = serializable"]).await;
    postgres.sql(&format!("CREATE SCHEMA first; {GOLDEN}")).await;
    let url = format!("{}?options=-csearch_path%3Dfirst%2Cpublic", postgres.url());
    let (old, watcher) = (postgres.session().await, postgres.session().await);
    old.sql("BEGIN; UPDATE mrtr_logs SET len = 2 WHERE key = 'permanent'").await;
    let (stores, ()) = tokio::join!(join_all((0..8).map(|_| connect(&url))), async {
        until(async || {
            watcher.sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'").await == "8"
        })
        .await;
        old.sql("INSERT INTO mrtr_entries VALUES ('permanent', 1, 'q'); COMMIT").await;
    });
    for (store, len) in stores.iter().zip(2..) {
        write(store, "permanent", len, "e").await;
    }
    assert_eq!(stores[0].entries("permanent", 0).await.unwrap()[..3], ["p", "q", "e"]);
    assert_eq!(postgres.sql("SELECT count(*) FROM pg_tables WHERE schemaname = 'first'").await, "0");
}

/// Connecting fails, and this runs the statements that the error gives.
async fn take_the_advice(postgres: &Postgres, url: &str) {
    postgres.sql(refusal(url).await.split_once("\n\n").unwrap().1).await;
}

#[tokio::test]
async fn a_role_that_cannot_upgrade_is_told_what_to_run_and_keeps_its_rights() {
    let postgres = Postgres::start(&[]).await;
    let rights = r#"CREATE ROLE "the app" LOGIN; GRANT SELECT ON mrtr_schema TO "the app";
        GRANT SELECT, INSERT, UPDATE, DELETE ON mrtr_logs, mrtr_entries, mrtr_channels, mrtr_messages TO "the app";
        ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC"#;
    postgres.sql(&format!("{GOLDEN}; {rights}")).await;
    let url = format!("{}?user=the%20app", postgres.url());
    take_the_advice(&postgres, &url).await;
    assert_eq!(connect(&url).await.entries("permanent", 0).await.unwrap(), ["p"]);

    for right in ["SELECT ON mrtr_schema", "DELETE ON mrtr_counts", "EXECUTE ON FUNCTION mrtr_find"] {
        postgres.sql(&format!(r#"REVOKE {right} FROM "the app""#)).await;
        take_the_advice(&postgres, &url).await;
    }
    check_everything(&url).await;
}

#[tokio::test]
async fn schema_2_opens() {
    let postgres = Postgres::start(&[]).await;
    let store = connect(postgres.url()).await;
    postgres.sql(include_str!("../golden/postgres-2.sql")).await;
    crate::golden::holds_the_records_of_schema_2(&store).await;
}
