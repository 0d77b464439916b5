//! Batches, counts and plans.

use futures::future::join_all;
use mrtr_store::{Card, PostgresStore, Search, Store, Write, WriteOutcome};
use test_servers::{Logs, postgres::Postgres, until};

use crate::{LONG, connect, write};

const COUNTS_ARE_RIGHT: &str = "SELECT NOT EXISTS (
    SELECT FROM (SELECT label, records FROM mrtr_counts UNION ALL SELECT label, -1 FROM mrtr_labels) AS parts
    GROUP BY label HAVING sum(records) <> 0
) AND (SELECT count(*) FROM mrtr_labels) = (SELECT coalesce(sum(cardinality(labels)), 0) FROM mrtr_logs)";

fn labelled(label: &str, rank: u64) -> Write {
    Write::replace(None, ["e".into()], LONG).with_card(Card::new("card", LONG).label(label, rank))
}

async fn put(store: &PostgresStore, key: &str, write: Write) -> WriteOutcome {
    store.write(key, &write).await.unwrap().0
}

#[tokio::test]
async fn concurrent_writes_share_a_transaction_and_one_that_fails_fails_alone() {
    let postgres = Postgres::start(&[]).await;
    let store = connect(postgres.url()).await;
    join_all((0..16).map(async |key| write(&store, &key.to_string(), 0, "e").await)).await;
    assert_eq!(postgres.sql("SELECT count(DISTINCT xmin::text) FROM mrtr_logs").await, "1");

    let session = postgres.session().await;
    session.sql("BEGIN; SELECT FROM mrtr_logs WHERE key = '7' FOR UPDATE").await;
    let outcomes = join_all((0..16).map(async |key| store.append(&key.to_string(), 1, &[], LONG).await)).await;
    assert_eq!(outcomes.iter().position(Result::is_err), Some(7));
    assert_eq!(outcomes.iter().flatten().filter(|is_written| **is_written).count(), 15);
}

#[tokio::test]
async fn replicas_that_write_the_same_records_in_any_order_keep_counts_and_limits_and_never_deadlock() {
    let postgres = Postgres::start(&["deadlock_timeout = 20ms"]).await;
    let stores = join_all((0..3).map(|_| connect(postgres.url()))).await;
    let caller = async |seed: u64| {
        let (mut random, store) = (fastrand::Rng::with_seed(seed), &stores[seed as usize % 3]);
        for _ in 0..40 {
            let (key, label) = (format!("{:x}:k", random.u8(..16)), random.choice(["a", "b", "c"]).unwrap());
            let write = labelled(label, random.u64(..3)).if_fewer_than(4, label);
            _ = put(store, &key, if random.u8(..4) == 0 { Write::remove(None) } else { write }).await;
            assert!(store.find(&Search::new(label)).await.unwrap().total() <= 4);
        }
    };
    join_all((0..24).map(caller)).await;
    assert_eq!(postgres.sql(COUNTS_ARE_RIGHT).await, "t");
    assert!(!std::fs::read_to_string(postgres.folder().join("log")).unwrap().contains("deadlock detected"));
}

#[tokio::test]
async fn a_writer_waits_for_no_other_under_a_label_without_a_limit() {
    let postgres = Postgres::start(&[]).await;
    let (store, session) = (connect(postgres.url()).await, postgres.session().await);
    assert!(put(&store, "0:first", labelled("l", 0)).await.is_written());
    session.sql("BEGIN; SELECT FROM mrtr_counts FOR UPDATE").await;
    assert!(put(&store, "0:second", labelled("l", 0)).await.is_written());
    assert_eq!(store.find(&Search::new("l")).await.unwrap().total(), 2);
}

#[tokio::test]
async fn a_sweep_frees_a_log_before_its_card_and_labels_go_with_their_record_whoever_deletes_it() {
    let postgres = Postgres::start(&[]).await;
    let (store, session) = (connect(postgres.url()).await, postgres.session().await);
    session.sql(include_str!("../golden/postgres-2.sql")).await;
    let left = "SELECT count(*) FROM mrtr_entries; SELECT count(*) FROM mrtr_labels; SELECT count(*) FROM mrtr_counts";
    until(async || session.sql(left).await == "1\n3\n2").await;
    crate::golden::holds_the_records_of_schema_2(&store).await;
    postgres.sql("SET search_path = ''; DELETE FROM public.mrtr_logs").await;
    assert_eq!(session.sql(left).await, "0\n0\n0");
}

#[tokio::test]
async fn plans_that_were_made_on_empty_tables_read_few_rows_of_full_ones() {
    const ROWS_READ: &str = "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE relname ~ '^mrtr_'";
    const WORK: &str = "SELECT FROM mrtr_read('{0:k}', '{0}');
        SELECT FROM mrtr_find('l', false, 0, '0:5', 9, 11); SELECT FROM mrtr_find('l', true, 0, '0:5', 0, 11);
        SELECT mrtr_count('l', '0:k', now());
        SELECT FROM generate_series(1, 2) AS rank, mrtr_write('{1}', '{0:k}', '{NULL}', '{NULL}', '{NULL}', '{NULL}',
            '{0}', '{1}', '{NULL}', '{60}', '{c}', '{1}', '{e}', '{1}', '{l}', ARRAY[rank], '{1}', '{l}', '{1000000}');
        DELETE FROM mrtr_logs WHERE key = '0:k'";
    let postgres = Postgres::start(&["autovacuum = off", "enable_seqscan = off"]).await;
    connect(postgres.url()).await;
    let session = postgres.session().await;
    session.sql("VACUUM ANALYZE").await;
    for _ in 0..10 {
        session.sql(WORK).await;
    }
    let fill = "INSERT INTO mrtr_logs (key, len, written_at, expires_at, card, labels, ranks)
            SELECT ('0:' || n)::bytea, 1, now(), 'infinity', 'c', '{l}', '{0}' FROM generate_series(1, 5000) AS n;
        INSERT INTO mrtr_entries SELECT key, 0, 'e' FROM mrtr_logs;
        INSERT INTO mrtr_labels SELECT 'l', 0, key FROM mrtr_logs;
        INSERT INTO mrtr_counts SELECT key, 1 FROM mrtr_logs UNION ALL SELECT 'l', 5000";
    postgres.sql(fill).await;
    let rows_read = async || session.sql(ROWS_READ).await.parse::<u64>().unwrap();
    session.sql("BEGIN").await;
    let before = rows_read().await;
    session.sql(WORK).await;
    let read = rows_read().await - before;
    assert!((40..300).contains(&read), "{read} rows were read");
}
