use mrtr_store::Bus;
use test_servers::{
    Logs, Traces,
    postgres::{PgBouncer, Postgres},
    until,
};

use crate::{check_everything, connect, epoch, next, write};

#[tokio::test]
async fn it_conforms_behind_a_transaction_pooler() {
    let postgres = Postgres::start(&["default_transaction_isolation = serializable"]).await;
    check_everything(&PgBouncer::before(&postgres).await.url()).await;
}

#[tokio::test]
async fn replicas_with_and_without_a_pooler_hear_each_other() {
    let postgres = Postgres::start(&[]).await;
    let pooler = PgBouncer::before(&postgres).await;
    let (pooled, direct) = (connect(pooler.url()).await, connect(postgres.url()).await);
    assert_eq!(epoch(&pooled).await.unwrap(), epoch(&direct).await.unwrap());

    let mut listening = crate::bus::listening(&direct, "c").await;
    let (traces, mut polling) = (Traces::capture(), pooled.subscribe("c").await.unwrap());
    until(async || traces.text().contains("polling for messages instead")).await;
    for publisher in [&pooled, &direct] {
        publisher.publish("c", "m".into()).await.unwrap();
        assert_eq!((next(&mut listening).await, next(&mut polling).await), (Some("m".into()), Some("m".into())));
    }
}

#[tokio::test]
async fn a_standby_that_a_pooler_has_moved_to_is_not_read() {
    let mut primary = Postgres::start(&[]).await;
    let pooler = PgBouncer::before(&primary).await;
    let store = connect(pooler.url()).await;
    write(&store, "k", 0, "e").await;
    // The store's own connections stay open while the server behind them comes back as a standby.
    primary.kill();
    std::fs::write(primary.folder().join("standby.signal"), "").unwrap();
    primary.restart().await;
    // The pooler may first give errors of its own, if it tried the server while that was down.
    // The store then reconnects, and finds out at that point.
    let is_refusal = |text: String| text.contains("standby") || text.contains("does not allow writes");
    until(async || is_refusal(store.entries("k", 0).await.unwrap_err().to_string())).await;

    primary.promote().await;
    until(async || store.entries("k", 0).await.is_ok_and(|entries| entries == ["e"])).await;
}
