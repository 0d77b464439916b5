use mrtr_store::{WriteOutcome, conformance};
use test_servers::{Logs, Traces, postgres::Postgres, proxy::Proxy};

use crate::{connect, epoch, second_try, write};

const ROLE: &str = "CREATE ROLE app LOGIN; GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO app";

#[tokio::test]
async fn a_crash_leaves_the_epoch_as_it_was() {
    let mut postgres = Postgres::start(&[]).await;
    let store = connect(postgres.url()).await;
    let before = epoch(&store).await.unwrap();
    write(&store, "k", 0, "e").await;
    postgres.sql("SELECT pg_switch_wal()").await;
    postgres.sql("VACUUM ANALYZE mrtr_logs").await;
    postgres.kill();
    postgres.restart().await;
    assert_eq!(second_try(async || store.entries_and_epoch("k").await).await, (vec!["e".into()], Some(before)));
}

#[tokio::test]
async fn a_promotion_changes_the_epoch_at_once_even_for_a_plain_role() {
    let mut primary = Postgres::start(&[]).await;
    connect(primary.url()).await;
    primary.sql(ROLE).await;
    let (standby, address) = (primary.standby().await, Proxy::to(primary.port).await);
    let store = connect(format!("{}?user=app", Postgres::url_at(address.port))).await;
    write(&store, "k", 0, "question").await;
    standby.lag_behind(&primary).await;
    write(&store, "k", 1, "claim").await;

    conformance::check_forgetting(&store, async || {
        primary.kill();
        standby.promote().await;
        address.repoint(standby.port);
    })
    .await;
    assert_eq!(store.entries("k", 0).await.unwrap(), ["question"]);
}

#[tokio::test]
async fn a_restore_from_a_dump_changes_the_epoch() {
    let postgres = Postgres::start(&[]).await;
    let store = connect(postgres.url()).await;
    write(&store, "k", 0, "question").await;
    postgres.client_program("pg_dump", &["--format=custom", "--file=dump"]).await;

    write(&store, "k", 1, "claim").await;
    conformance::check_forgetting(&store, async || {
        drop(postgres.client_program("pg_restore", &["--clean", "dump"]).await)
    })
    .await;

    write(&store, "k", 1, "claim").await;
    conformance::check_forgetting(&store, async || {
        postgres.sql("TRUNCATE mrtr_schema, mrtr_logs, mrtr_entries, mrtr_labels, mrtr_counts").await;
        postgres.client_program("pg_restore", &["--data-only", "--disable-triggers", "dump"]).await;
    })
    .await;
    assert_eq!(store.entries("k", 0).await.unwrap(), ["question"]);
}

#[tokio::test]
async fn an_operator_can_change_the_epoch_and_lose_nothing() {
    let postgres = Postgres::start(&[]).await;
    let store = connect(postgres.url()).await;
    write(&store, "k", 0, "e").await;
    conformance::check_forgetting(&store, async || drop(postgres.sql("VACUUM FULL mrtr_logs").await)).await;
    assert_eq!(store.entries("k", 0).await.unwrap(), ["e"]);
}

#[tokio::test]
async fn a_role_that_may_not_read_the_epoch_warns_once_and_reports_none() {
    let (postgres, traces) = (Postgres::start(&[]).await, Traces::capture());
    connect(postgres.url()).await;
    postgres.sql(ROLE).await;
    let url = format!("{}?user=app", postgres.url());
    let earlier = connect(&url).await;
    let known = epoch(&earlier).await.unwrap();
    postgres.sql("REVOKE EXECUTE ON FUNCTION pg_control_system FROM PUBLIC").await;

    let later = connect(&url).await;
    assert_eq!(later.entries_and_epoch("k").await.unwrap().1, None);
    conformance::check_store(&later).await;
    assert_eq!(traces.text().matches("cannot read Postgres's epoch").count(), 1);

    let outcome = second_try(async || earlier.append_in(known, "k", 0, &["e".into()]).await).await;
    assert_eq!(outcome, WriteOutcome::OtherEpoch);
    assert_eq!(traces.text().matches("cannot read Postgres's epoch").count(), 2);
}

#[tokio::test]
async fn a_restore_on_neon_changes_the_epoch() {
    // Neon's own extension gives this setting. Elsewhere it is absent, or empty once it has been reset.
    let postgres = Postgres::start(&[]).await;
    let with = async |id| epoch(&connect(format!("{}?options=-cneon.timeline_id%3D{id}", postgres.url())).await).await;
    let (plain, first) = (epoch(&connect(postgres.url()).await).await, with("4f1c").await);
    assert!(first.is_some() && first != plain && first == with("4f1c").await && first != with("9b07").await);
    assert_eq!(with("").await, plain);
}

#[tokio::test]
async fn a_standby_is_never_read() {
    let primary = Postgres::start(&[]).await;
    let direct = connect(primary.url()).await;
    let standby = primary.standby().await;
    standby.lag_behind(&primary).await;
    write(&direct, "k", 0, "e").await;

    let refusal = mrtr_store::PostgresStore::connect(standby.url()).await.unwrap_err();
    assert!(refusal.to_string().contains("does not allow writes"), "{refusal}");
    let both = connect(format!("postgres://mrtr@127.0.0.1:{},127.0.0.1:{}/postgres", standby.port, primary.port)).await;
    assert_eq!(both.entries("k", 0).await.unwrap(), ["e"]);
}
